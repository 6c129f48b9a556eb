//===- MapRequest.h - What a tensor map is to describe ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_RUNTIME_MAPREQUEST_H
#define LANEWISE_LIB_RUNTIME_MAPREQUEST_H

#include <cstdint>

namespace mlir::lane::runtime {

/// Host code writes this where it wants a map, and calls `lanewise_encode_map`.
/// Dimensions count from the contiguous one, which has no stride. Strides are
/// in bytes, and the codes are those of CUDA's driver.
struct MapRequest {
  uint64_t address, rank, type, swizzle, fill, box[2], sizes[5], strides[4];
};
static_assert(sizeof(MapRequest) == 128);

} // namespace mlir::lane::runtime

#endif // LANEWISE_LIB_RUNTIME_MAPREQUEST_H
