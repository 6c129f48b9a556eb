//===- ArgumentFuzzer.cpp - --arg under libFuzzer -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launch/Argument.h"
#include <sstream>

using namespace mlir::lane::launch;

constexpr size_t kMostBytes = 1 << 12;

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  std::string text(data, size);
  // Files are NpyFuzzer's.
  if (text.find(".npy") != std::string::npos)
    return -1;
  static const Parameter parameters[] = {
      {"", "i1", 1},
      {"", "i24", 24},
      {"", "index", 64},
      {"", "f8E5M2", 8},
      {"", "f16", 16},
      {"", "bf16", 16},
      {"", "f32", 32},
      {"", "f64", 64},
      {"", "f32", 32, true},
      {"", "i1", 1, true, {kDynamic}, {-3}, 7},
      {"", "f16", 16, true, {kDynamic, kDynamic}, {1, kDynamic}, kDynamic},
      {"", "i64", 64, true, {kDynamic, 2, kDynamic}, {kDynamic, 5, kDynamic}}};
  for (const Parameter &parameter : parameters) {
    std::vector<char> memory;
    try {
      Argument argument(text, parameter, [&](size_t bytes) {
        if (bytes > kMostBytes)
          throw Error("too large");
        memory.resize(bytes);
        return memory.data();
      });
      if (std::ostringstream sink; argument.isMemRef())
        argument.print(sink);
    } catch (const Error &) {
      continue;
    }
  }
  return 0;
}
