//===- Places.h - Axes that a tile runs along as one ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_EMIT_PLACES_H
#define LANEWISE_LIB_OFFLOAD_EMIT_PLACES_H

#include "Offload/Analysis/Convolution.h"
#include "Offload/Emit/KernelBuilder.h"

namespace mlir::lane::offload {

/// The places of a convolution. The lines of a tile count through the `folded`
/// ones, across rows and images. The last of those stands for them all.
struct Places {
  Places(const Fusion &fusion, const Convolution &convolution);

  int getAxis() const { return folded.back(); }
  /// The folded axes, in runs that lie one after the other in `access`. Each is
  /// given by its last axis and its size.
  SmallVector<std::pair<int, Size>> findRuns(const Access &access) const;
  /// Whether a descriptor can cut `access` into tiles of the places.
  bool fits(const Access &access) const;
  /// The axes of the windowed input that are added to the index of its
  /// channels, such as its groups. A tile may so reach past its own channels.
  SmallVector<int> getShifting() const;
  /// Sets the index of each folded axis, from the count in the last.
  void unfold(KernelBuilder &b, Tuple &place) const;

  const Fusion &fusion;
  Convolution convolution;
  /// The axes that the input's descriptor counts through, the outermost first,
  /// and the last ones of them.
  SmallVector<int> counted, folded;
  Size count;
};

/// A `lane.descriptor` or a `lane.window_descriptor`, before it is built.
class TileSource {
public:
  /// `axes` are those of a tile. `places` may be null.
  TileSource(const Access &access, std::array<int, 2> axes,
             const Places *places);

  /// `peers` may be null.
  Operation *describe(KernelBuilder &b, std::array<int64_t, 2> sizes,
                      Value peers) const;
  Tuple locate(KernelBuilder &b, ArrayRef<Value> place) const;

private:
  /// Of the descriptor's memref. Its index is a sum of multiples of axes.
  struct Dimension {
    Size size, step;
    SmallVector<std::pair<int, Size>, 1> terms;
    /// For a spatial dimension of a window.
    Size places = 1;
    int64_t stride = 1, before = 0;
  };

  bool isRowMajor() const;
  Dimension getDimension(int axis) const;
  void addMatrix(const Places *places);
  void addRuns(const Places &places, int channel);
  void addWindows(const Places &places);

  const Access &access;
  std::array<int, 2> axes;
  SmallVector<Dimension> dimensions;
  /// The axes that only shift the index of the dimension `shifted`.
  SmallVector<int> shifting;
  size_t shifted = 0;
  /// For a window descriptor: the axis of the tile that has the places.
  int lines = kNoAxis;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_EMIT_PLACES_H
