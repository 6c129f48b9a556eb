//===- TensorMap.h - What tells the TMA of a tensor -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_NVIDIA_TENSORMAP_H
#define LANEWISE_LIB_SIMULATOR_NVIDIA_TENSORMAP_H

#include <cstdint>
#include <iterator>

namespace mlir::lane::sim {

constexpr unsigned kMapBytes = 128, kMostDimensions = 5;

/// The bytes of a tensor map are opaque, so this format is the simulator's own.
struct TensorMap {
  uint64_t address, strides[kMostDimensions];
  uint32_t sizes[kMostDimensions];
  uint16_t box[kMostDimensions];
  uint8_t steps[kMostDimensions], lastDimension, type, interleave, swizzle,
      fill;
  /// 1 for an im2col map, which only the host can make. Its box is channels by
  /// pixels. Its corners are W first, and count from the two ends of the
  /// tensor.
  uint8_t mode;
  int32_t lower[kMostDimensions - 2], upper[kMostDimensions - 2];

  bool isIm2col() const { return mode == 1; }
  unsigned getElementBytes() const {
    constexpr unsigned bytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2, 4, 4};
    return type < std::size(bytes) ? bytes[type] : 0;
  }
  /// What one step along dimension 0 takes. With an interleave, that is a slice
  /// of channels, and the dimensions are W, H, D, the slices and the images.
  unsigned getUnitBytes() const {
    return interleave ? 8U << interleave : getElementBytes();
  }
  /// The bits of each corner and offset of an im2col map.
  unsigned getSpatialBits() const { return 16 / (lastDimension - 1); }
  /// The first rule that the map breaks, or null.
  const char *findFault(unsigned rank) const;
};
static_assert(sizeof(TensorMap) <= kMapBytes);

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_NVIDIA_TENSORMAP_H
