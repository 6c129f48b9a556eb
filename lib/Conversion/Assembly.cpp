//===- Assembly.cpp - Instructions that stay inline assembly --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/Assembly.h"

#include "Conversion/LLVMCalls.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;

static std::string getConstraint(ValueBuilder &b, Type type) {
  if (b.getTarget().getVendor() == Vendor::AMD)
    return "v";
  if (type.isF32())
    return "f";
  if (type.isF64())
    return "d";
  return type.isInteger(64) ? "l" : "r";
}

/// The operands `$0`, `$1`, ... are `outputs`, then the `tied` inputs that give
/// their old values, then `inputs`.
static Tuple assemble(ValueBuilder &b, const Twine &text, TypeRange outputs,
                      ValueRange tied, ValueRange inputs,
                      bool touchesMemory = true) {
  SmallVector<std::string> constraints;
  for (Type type : outputs)
    constraints.push_back("=" + getConstraint(b, type));
  for (size_t number : llvm::seq(tied.size()))
    constraints.push_back(std::to_string(number));
  for (Type type : inputs.getTypes())
    constraints.push_back(getConstraint(b, type));
  if (touchesMemory)
    constraints.emplace_back("~{memory}");
  Tuple all(tied);
  llvm::append_range(all, inputs);
  return callAssembly(b, text, llvm::join(constraints, ","), all, outputs);
}

/// `{$first, ...}`.
static std::string list(size_t first, size_t count) {
  auto names =
      llvm::map_to_vector(llvm::seq(first, first + count),
                          [](size_t n) { return "$" + std::to_string(n); });
  return "{" + llvm::join(names, ", ") + "}";
}

static StringRef spell(Type element) {
  if (element.isInteger())
    return "s8";
  if (element.isF32())
    return "tf32";
  if (element.isF64())
    return "f64";
  if (element.getIntOrFloatBitWidth() == 16)
    return element.isF16() ? "f16" : "bf16";
  return isa<Float8E4M3FNType>(element) ? "e4m3" : "e5m2";
}

static Value toAddress(ValueBuilder &b, Value sharedPointer) {
  return LLVM::PtrToIntOp::create(b, b.getI32Type(), sharedPointer);
}

Tuple lane::pinRegisters(ValueBuilder &b, ValueRange values) {
  return assemble(b, "", values.getTypes(), values, {},
                  /*touchesMemory=*/false);
}

Tuple lane::wgmma(ValueBuilder &b, Type element, ValueRange a,
                  Value descriptorOfB, ValueRange sums, VectorType result,
                  ArrayRef<bool> isKMajor, bool adds, Value meta,
                  unsigned selector) {
  size_t registers = result.getNumElements(), first = registers + sums.size();
  unsigned bits = element.getIntOrFloatBitWidth();
  bool inRegisters = a.size() > 1;
  std::string text = llvm::formatv(
      "wgmma.mma_async{7}.sync.aligned.m64n{0}k{1}.{2}.{3}.{3} {4}, {5}, ${6}",
      2 * registers, (meta ? 512 : 256) / bits,
      element.isInteger() ? "s32" : "f32", spell(element), list(0, registers),
      inRegisters ? list(first, a.size()) : "$" + std::to_string(first),
      first + a.size(), meta ? ".sp" : "");
  if (meta)
    text += llvm::formatv(", ${0}, {1}", first + a.size() + 1, selector);
  text += adds ? ", 1" : ", 0";
  // Floats have a sign for each operand, and 16-bit ones in memory a major.
  if (!element.isInteger())
    text += ", 1, 1";
  if (bits == 16)
    for (bool own : isKMajor.drop_front(inRegisters))
      text += own ? ", 0" : ", 1";
  Tuple inputs(a);
  inputs.push_back(descriptorOfB);
  if (meta)
    inputs.push_back(meta);
  return assemble(b, text + ";",
                  SmallVector<Type>(registers, result.getElementType()), sums,
                  inputs);
}

Tuple lane::mmaSync(ValueBuilder &b, StringRef name, Type element,
                    ValueRange lhs, ValueRange rhs, ValueRange sums) {
  Tuple inputs(lhs);
  llvm::append_range(inputs, rhs);
  return assemble(
      b,
      llvm::formatv(
          "mma.sync.aligned.{0}.row.col.{1}.{2}.{2}.{1} {3}, {4}, {5}, {3};",
          name.rsplit('.').second, sums.front().getType(), spell(element),
          list(0, 4), list(8, 4), list(12, 2)),
      sums.getTypes(), sums, inputs, /*touchesMemory=*/false);
}

void lane::copyAndPromote(ValueBuilder &b, Value to, Value from, Value bytes,
                          unsigned fetchedBytes) {
  assemble(b,
           "cp.async.cg.shared.global.L2::" + Twine(fetchedBytes) +
               "B [$0], [$1], 16, $2;",
           {}, {}, {toAddress(b, to), from, bytes});
}

void lane::storeAndSignal(ValueBuilder &b, Value to, Value word, Value signal) {
  assemble(b,
           "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 "
           "[$0], $1, [$2];",
           {}, {}, {toAddress(b, to), word, toAddress(b, signal)});
}

void lane::publishTensorMap(ValueBuilder &b, Value address, Value draft) {
  assemble(b,
           "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic."
           "release.gpu.sync.aligned [$0], [$1], 128;",
           {}, {}, {address, toAddress(b, draft)});
}
