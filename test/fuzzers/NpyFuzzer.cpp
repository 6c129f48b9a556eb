//===- NpyFuzzer.cpp - .npy files under libFuzzer -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launch/Npy.h"
#include <sstream>

using namespace mlir::lane::launch;

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  std::istringstream file({data, size});
  try {
    Array array = parseNpy(file);
    if (countBytes(array.shape, array.type.bytes) != int64_t(array.data.size()))
      std::abort();
  } catch (const Error &) {
    return 0;
  }
  return 0;
}
