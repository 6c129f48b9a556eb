//===- Sparse.cpp - The operands of sparse multiplies ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Expand/Sparse.h"

#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

/// The K that a word of a tile of metadata serves, and that of a group.
constexpr unsigned kWordDepth = 16, kGroupDepth = 4;

Metadata::Metadata(TileBuilder &b, const Product &product,
                   const TileLayout &result) {
  const MatrixInstruction &instruction = *getInstruction(product.op);
  if (!instruction.isSparse || !product.meta)
    return;
  layout = planMetadata(instruction, b.getWaveSize(), result, product.getK());
  words = readShare(b, layout, *product.meta, b.getI16Type()).values;
  if (instruction.engine <= Engine::MmaSync) {
    perWord = 2;
    words = b.regroup(words, b.getI32Type());
  }
  for (Value &word : words)
    word = b.resize(word, b.getI32Type());
}

std::pair<Value, unsigned> Metadata::get(unsigned first,
                                         unsigned number) const {
  if (words.empty())
    return {};
  // An instruction takes two columns, and the lanes may hold four at once.
  unsigned columns = layout.count(Source::Lane, 1), uses = columns / 2;
  return {
      words[layout.find(Source::Register, {first, number / uses * columns}) /
            perWord],
      number % uses};
}

Decompressor::Decompressor(TileBuilder &b, const Product &product, Spot own,
                           unsigned run)
    : b(b), product(product), own(own), together(std::gcd(run, kGroupDepth)) {}

Expression Decompressor::read(const SharedTile &tile, Spot spot) {
  return b.of(b.read(tile.start + getOffsetBytes(b, tile.panels, spot),
                     b.getI16Type()));
}

Value Decompressor::get(Place step) {
  Place first = {step[0], step[1] / together * together};
  auto [entry, isNew] = groups.try_emplace(first);
  Group &group = entry->second;
  if (isNew && product.meta) {
    Expression row = own[0] + first[0], k = own[1] + first[1],
               bits = read(*product.meta, {row, k / kWordDepth}).toI32() >>
                      (k & (kWordDepth - kGroupDepth));
    for (unsigned number : {0, 1}) {
      group.values[number] =
          read(product.getShared(0), {row, k / kGroupDepth * 2 + number});
      group.places[number] = (bits >> 2 * number & 3) - k % kGroupDepth;
    }
  }
  Expression element = b.of(b.constant(b.getI16Type(), 0));
  for (auto [value, place] : llvm::zip_equal(group.values, group.places))
    element = element.unless(place == step[1] - first[1], value);
  return b.fromBits(element, getElementType(MmaOp(product.op).getA()));
}
