//===- Halves.h - The two 16-bit floats -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_LAUNCH_HALVES_H
#define LANEWISE_LIB_LAUNCH_HALVES_H

#include <cstdint>
#include <string>

namespace mlir::lane::launch {

/// `element` is `f16` or `bf16`. This rounds to the nearest even.
uint64_t encodeHalf(double value, const std::string &element);
double decodeHalf(uint64_t bits, const std::string &element);

} // namespace mlir::lane::launch

#endif // LANEWISE_LIB_LAUNCH_HALVES_H
