//===- Panels.cpp - Layouts of tiles in workgroup memory ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Plan/Panels.h"

#include "llvm/Support/MathExtras.h"

#include <numeric>

using namespace mlir::lane;
using namespace mlir::lane::plan;

Panels::Panels(TileLayout given, unsigned elementBytes)
    : layout(std::move(given)), elementBytes(elementBytes),
      innerDim(layout.dims[0].empty() || layout.dims[0].front().stride != 1),
      lines(layout.getSize(1 - innerDim)), length(layout.getSize(innerDim)),
      width(length == 1 ? 1 : layout.dims[innerDim].front().size),
      pitch(lines == 1 ? width : layout.dims[1 - innerDim].front().stride) {}

static TileLayout cutIntoPanels(Place shape, unsigned innerDim, unsigned width,
                                unsigned pitch) {
  unsigned lines = shape[1 - innerDim];
  return TileLayout()
      .append(innerDim, {Source::Offset, width, 1})
      .append(1 - innerDim, {Source::Offset, lines, pitch})
      .append(innerDim,
              {Source::Offset, shape[innerDim] / width, lines * pitch});
}

Panels Panels::getSwizzled(Place shape, unsigned innerDim,
                           unsigned elementBytes, unsigned widthBytes) {
  unsigned width = std::gcd(widthBytes / elementBytes, shape[innerDim]),
           shift = llvm::Log2_32(elementBytes);
  TileLayout layout = cutIntoPanels(shape, innerDim, width, width);
  for (unsigned bit = 0; kChunkBytes << bit < width * elementBytes; ++bit)
    layout.flips.push_back({7 + bit - shift, 4 + bit - shift});
  return {layout, elementBytes};
}

Panels Panels::getForTransposingRead(Place shape, unsigned innerDim,
                                     unsigned gap) {
  // Bits 4 to 6 of an element's offset pick the banks. They must tell apart
  // bits 0 and 1 of the line, and the bit of the gap.
  Panels tile = getSwizzled(shape, innerDim, /*elementBytes=*/2);
  unsigned far = llvm::Log2_32(tile.width * gap);
  if (tile.width == 64)
    tile.layout.flips = {{7, 4}, {far, 5}};
  else if (tile.width == 32)
    tile.layout.flips = {{far, 4}};
  else
    tile.layout.flips.assign(far != 6, {far, 6});
  return tile;
}

Place Panels::chooseBlock(unsigned threads) const {
  constexpr unsigned kLeastLoad = 8;
  unsigned side = kChunkBytes / elementBytes,
           share = side * std::min(side, llvm::bit_floor(llvm::divideCeil(
                                             getNumChunks(), threads))),
           run = 1U << llvm::Log2_32(share) / 2;
  return {std::max(share / run, kLeastLoad / elementBytes), run};
}

Panels Panels::getTurned(Place shape, unsigned innerDim, unsigned elementBytes,
                         unsigned threads) {
  // Eight lanes read neighbouring lines, and write lines that are a block
  // apart. Bits 4 to 6 of an offset pick the banks, and must tell both apart.
  Panels tile = getSwizzled(shape, innerDim, elementBytes);
  unsigned shift = llvm::Log2_32(elementBytes),
           span = std::gcd(8 * tile.chooseBlock(threads)[0], tile.lines) *
                  tile.getWidthBytes();
  tile.layout.flips.clear();
  for (unsigned bit = 7; 1U << bit < span; ++bit)
    tile.layout.flips.push_back({bit - shift, 4 + (bit - 7) % 3 - shift});
  return tile;
}

Panels Panels::getPadded(Place shape, unsigned innerDim, unsigned elementBytes,
                         unsigned padBytes, unsigned width) {
  return {
      cutIntoPanels(shape, innerDim, width, width + padBytes / elementBytes),
      elementBytes};
}

unsigned Panels::getFlippedBits() const {
  unsigned bits = 0;
  for (Flip flip : layout.flips)
    bits |= elementBytes << flip.to;
  return bits;
}

uint64_t plan::encodeMatrixDescriptor(const Panels &tile, bool isKMajor,
                                      unsigned start, bool forTcgen05) {
  // One of the two offsets steps over panels, and the other over eight lines.
  uint64_t leading = tile.getPanelBytes(), stride = 8 * tile.getWidthBytes();
  bool isSwizzled = tile.getWidthBytes() > kChunkBytes;
  if (isKMajor && isSwizzled)
    leading = kChunkBytes;
  if (!isKMajor && !isSwizzled)
    std::swap(leading, stride);
  // 1 for 128 bytes, 2 for 64 and 3 for 32.
  uint64_t swizzle = isSwizzled ? 8 - llvm::Log2_32(tile.getWidthBytes()) : 0;
  uint64_t version = forTcgen05;
  return start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | version << 46 |
         swizzle << 62;
}
