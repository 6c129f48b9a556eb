//===- SharedLayout.h - How a tile lies in workgroup memory -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A tile has `outer` rows of `inner` contiguous elements. The rows are cut into
// panels, which follow each other and each hold a piece of every row. Then some
// bits of the byte offset are flipped by others, to spread rows over the banks.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PLAN_SHAREDLAYOUT_H
#define LANEWISE_LIB_PLAN_SHAREDLAYOUT_H

#include "llvm/ADT/SmallVector.h"

#include <cstdint>

namespace mlir::lane::plan {

/// The bytes that a swizzle keeps together, and that one lane copies at once.
constexpr unsigned kChunkBytes = 16;

/// Bit `to` of an offset is flipped if bit `from` is set. No bit is both, so a
/// swizzle is its own inverse.
struct Flip {
  unsigned from, to;
};

struct SharedLayout {
  /// NVIDIA's layout for a swizzle of `width` bytes, which is 16 for none. The
  /// default is the widest that a row fills.
  static SharedLayout getSwizzled(unsigned outer, unsigned inner,
                                  unsigned elementBytes, unsigned width = 0);
  /// For gfx950's transposing read, which takes 32 bytes from each of the rows
  /// 0 to 3 and 8 to 11 at once.
  static SharedLayout getForTransposingRead(unsigned outer, unsigned inner);
  /// Whole rows, each followed by `padBytes`.
  static SharedLayout getPadded(unsigned outer, unsigned inner,
                                unsigned elementBytes, unsigned padBytes);

  unsigned getRowPitch() const { return panelBytes + padBytes; }
  unsigned getPanelPitch() const { return outer * getRowPitch(); }
  unsigned getNumPanels() const { return inner * elementBytes / panelBytes; }
  unsigned getBytes() const { return getNumPanels() * getPanelPitch(); }
  unsigned getNumChunks() const {
    return outer * inner * elementBytes / kChunkBytes;
  }

  /// The byte offset of an element before the swizzle.
  unsigned getLinear(unsigned row, unsigned column) const;
  unsigned swizzle(unsigned offset) const;
  unsigned getFlippedBits() const;

  unsigned outer, inner, elementBytes, panelBytes, padBytes = 0;
  llvm::SmallVector<Flip, 3> flips;
};

/// The 64 bits by which wgmma or tcgen05 finds an operand that starts `start`
/// bytes into workgroup memory.
uint64_t encodeMatrixDescriptor(const SharedLayout &layout, bool isKMajor,
                                unsigned start, bool forTcgen05);

} // namespace mlir::lane::plan

#endif // LANEWISE_LIB_PLAN_SHAREDLAYOUT_H
