//===- SharedLayout.cpp - How a tile lies in workgroup memory -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Plan/SharedLayout.h"

#include "llvm/Support/MathExtras.h"

using namespace mlir::lane;
using namespace mlir::lane::plan;

constexpr unsigned kWidestSwizzle = 128;

SharedLayout SharedLayout::getSwizzled(unsigned outer, unsigned inner,
                                       unsigned elementBytes, unsigned width) {
  if (width == 0)
    width = std::min(kWidestSwizzle, inner * elementBytes);
  SharedLayout layout = {outer, inner, elementBytes, width};
  for (unsigned bit = 0; kChunkBytes << bit < width; ++bit)
    layout.flips.push_back({7 + bit, 4 + bit});
  return layout;
}

SharedLayout SharedLayout::getForTransposingRead(unsigned outer,
                                                 unsigned inner) {
  // Bits 5 to 7 pick the banks. They must tell apart bits 0, 1 and 3 of the
  // row.
  SharedLayout layout = getSwizzled(outer, inner, /*elementBytes=*/2);
  if (layout.panelBytes == 128)
    layout.flips = {{8, 5}, {10, 6}};
  else
    layout.flips = {layout.panelBytes == 64 ? Flip{9, 5} : Flip{8, 7}};
  return layout;
}

SharedLayout SharedLayout::getPadded(unsigned outer, unsigned inner,
                                     unsigned elementBytes, unsigned padBytes) {
  return {outer, inner, elementBytes, inner * elementBytes, padBytes};
}

unsigned SharedLayout::getLinear(unsigned row, unsigned column) const {
  unsigned byte = column * elementBytes;
  return byte / panelBytes * getPanelPitch() + row * getRowPitch() +
         byte % panelBytes;
}

unsigned SharedLayout::swizzle(unsigned offset) const {
  for (Flip flip : flips)
    offset ^= (offset >> flip.from & 1) << flip.to;
  return offset;
}

unsigned SharedLayout::getFlippedBits() const {
  unsigned bits = 0;
  for (Flip flip : flips)
    bits |= 1U << flip.to;
  return bits;
}

uint64_t plan::encodeMatrixDescriptor(const SharedLayout &layout, bool isKMajor,
                                      unsigned start, bool forTcgen05) {
  // One of the two offsets steps over panels, and the other over eight rows.
  uint64_t leading = layout.getPanelPitch(), stride = 8 * layout.panelBytes;
  bool isSwizzled = layout.panelBytes > kChunkBytes;
  if (isKMajor && isSwizzled)
    leading = kChunkBytes;
  if (!isKMajor && !isSwizzled)
    std::swap(leading, stride);
  // 1 for 128 bytes, 2 for 64 and 3 for 32.
  uint64_t swizzle = isSwizzled ? 8 - llvm::Log2_32(layout.panelBytes) : 0;
  uint64_t version = forTcgen05;
  return start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | version << 46 |
         swizzle << 62;
}
