//===- Support.cpp - What MLIR's test programs call -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Support.h"

#include "mlir/ExecutionEngine/RunnerUtils.h"

#include <cstring>
#include <map>
#include <tuple>

#define LANEWISE_MEMREF_PRINTERS(FN)                                           \
  FN(I8, int8_t)                                                               \
  FN(I16, int16_t)                                                             \
  FN(I32, int32_t)                                                             \
  FN(I64, int64_t) FN(Ind, impl::index_type) FN(F32, float) FN(F64, double)

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage)
extern "C" {

#define LANEWISE_DEFINE(SUFFIX, TYPE)                                          \
  void _mlir_ciface_printMemref##SUFFIX(UnrankedMemRefType<TYPE> *m) {         \
    impl::printMemRef(*m);                                                     \
  }                                                                            \
  void printMemref##SUFFIX(int64_t rank, void *ptr) {                          \
    UnrankedMemRefType<TYPE> memref = {rank, ptr};                             \
    impl::printMemRef(memref);                                                 \
  }
LANEWISE_MEMREF_PRINTERS(LANEWISE_DEFINE)
#undef LANEWISE_DEFINE

void printI64(int64_t i) { std::cout << i; }
void printU64(uint64_t u) { std::cout << u; }
void printF32(float f) { std::cout << f; }
void printF64(double d) { std::cout << d; }
void printString(const char *s) { std::cout << s; }
void printOpen() { std::cout << "( "; }
void printClose() { std::cout << " )"; }
void printComma() { std::cout << ", "; }
void printNewline() { std::cout << '\n'; }

void memrefCopy(int64_t elemSize, UnrankedMemRefType<char> *src,
                UnrankedMemRefType<char> *dst) {
  DynamicMemRefType<char> from(*src), to(*dst);
  int64_t count = 1;
  for (int64_t dimension = 0; dimension < from.rank; ++dimension)
    count *= from.sizes[dimension];
  for (int64_t number = 0; number < count; ++number) {
    int64_t read = from.offset, write = to.offset;
    for (int64_t dimension = from.rank, rest = number; dimension-- > 0;
         rest /= from.sizes[dimension]) {
      read += rest % from.sizes[dimension] * from.strides[dimension];
      write += rest % from.sizes[dimension] * to.strides[dimension];
    }
    std::memcpy(to.data + write * elemSize, from.data + read * elemSize,
                elemSize);
  }
}

} // extern "C"
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

template <typename... Arguments>
static void callWithWords(void (*function)(Arguments...),
                          const uint64_t *words) {
  std::tuple<Arguments...> values;
  std::apply(
      [&](Arguments &...value) {
        (std::memcpy(static_cast<void *>(&value), words++, sizeof(Arguments)),
         ...);
      },
      values);
  std::apply(function, values);
}

mlir::lane::SupportFunction
mlir::lane::findSupportFunction(std::string_view name) {
#define LANEWISE_ENTRY(NAME)                                                   \
  {#NAME, [](const uint64_t *words) { callWithWords(NAME, words); }},
#define LANEWISE_ENTRIES(SUFFIX, TYPE)                                         \
  LANEWISE_ENTRY(printMemref##SUFFIX)                                          \
  LANEWISE_ENTRY(_mlir_ciface_printMemref##SUFFIX)
  // clang-format off
  static const std::map<std::string_view, SupportFunction> functions = {
      LANEWISE_MEMREF_PRINTERS(LANEWISE_ENTRIES)
      LANEWISE_ENTRY(printI64) LANEWISE_ENTRY(printU64) LANEWISE_ENTRY(printF32)
      LANEWISE_ENTRY(printF64) LANEWISE_ENTRY(printString) LANEWISE_ENTRY(printOpen)
      LANEWISE_ENTRY(printClose) LANEWISE_ENTRY(printComma)
      LANEWISE_ENTRY(printNewline) LANEWISE_ENTRY(memrefCopy)};
  // clang-format on
  auto found = functions.find(name);
  return found == functions.end() ? nullptr : found->second;
}
