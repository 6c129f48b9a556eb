//===- Panels.h - Layouts of tiles in workgroup memory ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A tile in memory is some lines of contiguous elements: its rows, or its
// columns. The lines are cut into panels, which follow each other and each hold
// a piece of every line. The width of a panel divides a line, so a line of 96
// halves makes three panels of 64 bytes.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PLAN_PANELS_H
#define LANEWISE_LIB_PLAN_PANELS_H

#include "Plan/TileLayout.h"

namespace mlir::lane::plan {

/// The bytes that a swizzle keeps together, and that one lane copies at once.
constexpr unsigned kChunkBytes = 16;

/// A view of a layout in memory, by the measures that copies speak of. All
/// count elements, unless their name says bytes.
struct Panels {
  Panels(TileLayout layout, unsigned elementBytes);

  /// NVIDIA's layout for a swizzle of `widthBytes`, which is 16 for none. If
  /// that does not divide a line, the widest that does is taken.
  static Panels getSwizzled(Place shape, unsigned innerDim,
                            unsigned elementBytes, unsigned widthBytes = 128);

  /// For gfx950's transposing read, which takes 32 bytes from each of the
  /// lines 0 to 3, and of four more that are `gap` further on.
  static Panels getForTransposingRead(Place shape, unsigned innerDim,
                                      unsigned gap);

  /// For a tile that `threads` load along the other dimension, and transpose in
  /// blocks of `chooseBlock`.
  static Panels getTurned(Place shape, unsigned innerDim, unsigned elementBytes,
                          unsigned threads);
  /// The lines that a thread writes at once, and its elements of each.
  Place chooseBlock(unsigned threads) const;

  /// Panels of `width`, in which `padBytes` follow each line.
  static Panels getPadded(Place shape, unsigned innerDim, unsigned elementBytes,
                          unsigned padBytes, unsigned width);

  unsigned getWidthBytes() const { return width * elementBytes; }
  unsigned getPanelBytes() const { return lines * pitch * elementBytes; }
  unsigned getNumPanels() const { return length / width; }
  unsigned getBytes() const { return getNumPanels() * getPanelBytes(); }
  unsigned getNumChunks() const {
    return lines * length * elementBytes / kChunkBytes;
  }

  /// The place of element `inner` of a line.
  Place getPlace(unsigned line, unsigned inner) const {
    return along(1 - innerDim, line) + along(innerDim, inner);
  }
  /// Where an element is, before the swizzle and after it.
  unsigned getLinearBytes(Place place) const {
    return layout.find(Source::Offset, place) * elementBytes;
  }
  unsigned getOffsetBytes(Place place) const {
    return layout.swizzle(layout.find(Source::Offset, place)) * elementBytes;
  }
  /// The bits of a byte offset that the swizzle can flip.
  unsigned getFlippedBits() const;

  TileLayout layout;
  unsigned elementBytes;
  /// The dimension along which the lines run.
  unsigned innerDim;
  unsigned lines, length, width, pitch;
};

/// The 64 bits by which wgmma or tcgen05 finds an operand that starts `start`
/// bytes into workgroup memory.
uint64_t encodeMatrixDescriptor(const Panels &tile, bool isKMajor,
                                unsigned start, bool forTcgen05);

} // namespace mlir::lane::plan

#endif // LANEWISE_LIB_PLAN_PANELS_H
