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
  bool isIm2col() const { return slides[0].stride != 0; }

  uint64_t address, rank, type, swizzle, fill, interleave, box[2], sizes[5],
      strides[4];
  /// For each spatial dimension of an im2col map, and else zeros: how far the
  /// window moves, and the corners of the bounding box.
  struct {
    int64_t stride, lower, upper;
  } slides[3];
};

/// The corners of an im2col map are at least minus this, and less than this.
/// Its offsets are less than twice this.
constexpr int64_t getCornerLimit(uint64_t rank) {
  return int64_t(1) << (16 / (rank - 2) - 1);
}

} // namespace mlir::lane::runtime

#endif // LANEWISE_LIB_RUNTIME_MAPREQUEST_H
