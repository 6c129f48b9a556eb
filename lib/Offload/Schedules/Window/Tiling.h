//===- Tiling.h - The box of places that a thread takes ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_WINDOW_TILING_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_WINDOW_TILING_H

#include "Offload/Emit/HostBuilder.h"

namespace mlir::lane::offload {

/// One dimension of the memory of an access. Its subscript is a sum of axes
/// times steps, less `before`.
struct MemoryAxis {
  /// Its number in the view.
  int axis;
  SmallVector<std::pair<int, int64_t>, 2> terms;
  int64_t before = 0;
  bool isWindow = false;
};
/// The contiguous one last.
SmallVector<MemoryAxis, 5> listDimensions(const Access &access);

/// A size that is not known counts as that of a small image, or a large batch.
double guessCount(const Size &size);

/// What the axes of a fusion are to its windows.
struct WindowAxes {
  explicit WindowAxes(const Fusion &fusion);

  /// The largest input with windows.
  const Access *image;
  /// The innermost in the image first, as in all these lists.
  SmallVector<int> kept, reduced, places, taps;
  /// A kept axis of the image that lies within its windows, or else along which
  /// the result is contiguous; and a kept axis that the image lacks.
  int channel = kNoAxis, filter = kNoAxis;
  bool hasChannelsLast = false;
  /// Those along which a box may not pass the end, as something could fail
  /// there.
  Axes exact = 0;
};

struct WindowPlan {
  /// The box along the channels and the filters, and along the long axes of the
  /// two innermost windows. Those are the places, or in shared sums the taps.
  int64_t channels = 1, filters = 1, columns = 1, rows = 1;
  /// The most steps along the short axes that a box has.
  int64_t unroll = 1;
  /// The threads of a workgroup, and how many neighbours lie side by side along
  /// the channels. With 0, those go through all channels.
  int64_t threads = 128, lanes = 0;
  /// Whether the threads of a workgroup share the sums of `lanes` boxes.
  int64_t shares = 0;
  /// Whether the host has checked the sizes and addresses that vectors need.
  int64_t aligned = 0;
  /// Of the indices.
  int64_t bits = 32;
};

/// Neighbouring elements along a dimension, counted from the box's origin.
struct Piece {
  int64_t offset;
  unsigned width = 1;
};

/// Cuts all axes of a fusion into boxes.
class WindowTiling {
public:
  WindowTiling(const Fusion &fusion, const WindowAxes &axes,
               const WindowPlan &plan);

  int64_t getExtent(Axes set) const;
  bool isWhole(int axis) const { return fusion.sizes[axis] == extents[axis]; }
  double guessBoxes(Axes set) const;
  /// The boxes along the kept axes up to the channels, if that is known.
  std::optional<int64_t> countChannelBoxes() const;
  /// The neighbouring results that are computed as one vector.
  Packet getPacket() const;

  /// Of the widest vectors of `access`.
  unsigned getWidth(const Access &access) const;
  /// What a box needs of one dimension, in rising order.
  SmallVector<Piece> listPieces(const Access &access,
                                const MemoryAxis &dimension) const;
  /// Whether `piece` may lie before its dimension, and whether past it.
  std::pair<bool, bool> findOverhang(const Access &access,
                                     const MemoryAxis &dimension,
                                     Piece piece) const;
  /// Whether the place at `offset` in some box is past the end of `axis`.
  bool mayPassEnd(int axis, int64_t offset) const;

  const Fusion &fusion;
  const WindowAxes &axes;
  WindowPlan plan;
  /// With one more for the axis that counts the parts of a split sum.
  SmallVector<int64_t> extents;

private:
  void unroll(ArrayRef<int> order);
};

/// Whether a box moves `access` itself. The others have subscripts of their
/// own.
inline bool isRegular(const Access &access) { return access.lookups.empty(); }

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_WINDOW_TILING_H
