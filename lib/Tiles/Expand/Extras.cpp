//===- Extras.cpp - Metadata and scales of multiplies ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Expand/Extras.h"

#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

/// The K that an element of metadata serves, and that two values share.
constexpr unsigned kWordDepth = 16, kGroupDepth = 4;

Extras::Extras(TileBuilder &b, const Product &product,
               const TileLayout &result) {
  const MatrixInstruction &instruction = *getInstruction(product.op);
  if (instruction.form == Form::Dense)
    return;
  for (auto [operand, given] : llvm::enumerate(product.extras)) {
    SharedTile tile = given;
    if (instruction.isSparse()) {
      layouts.push_back(
          planMetadata(instruction, b.getWaveSize(), result, product.getK()));
      perWord = instruction.engine <= Engine::MmaSync ? 2 : 1;
      columns = layouts.back().count(Source::Lane, 1);
      uses = columns * kWordDepth / instruction.k;
    } else {
      tile.panels = {tile.panels.layout.transpose(), 1};
      layouts.push_back(planScales(instruction, result, operand,
                                   tile.panels.layout.getSize(1)));
      columns =
          instruction.engine == Engine::Tcgen05 ? 4 : instruction.countScales();
      perWord = columns / layouts.back().count(Source::Lane, 1);
    }
    unsigned bits = 8 * tile.panels.elementBytes;
    words.push_back(b.regroup(
        readShare(b, layouts.back(), tile, b.getIntegerType(bits)).values,
        b.getIntegerType(bits * perWord)));
    for (Value &word : words.back())
      word = b.resize(word, b.getI32Type());
  }
}

Tuple Extras::get(Place first, unsigned number) const {
  Tuple own;
  for (auto [operand, layout, all] : llvm::enumerate(layouts, words))
    own.push_back(all[layout.find(Source::Register,
                                  {first[operand], number / uses * columns}) /
                      perWord]);
  return own;
}

Expression lane::readElement(TileBuilder &b, const SharedTile &tile,
                             Spot spot) {
  return b.of(b.read(tile.start + getOffsetBytes(b, tile.panels, spot),
                     b.getIntegerType(8 * tile.panels.elementBytes)));
}

ElementDecoder::ElementDecoder(TileBuilder &b, const Product &product,
                               unsigned operand, Spot own, unsigned run,
                               bool inF64)
    : b(b), product(product), operand(operand), own(own),
      together(std::gcd(run, kGroupDepth)),
      wide(inF64 ? b.getF64Type() : b.getF32Type()) {}

std::array<Expression, 2> ElementDecoder::getPlaces(Spot first) {
  auto [row, k] = first;
  Expression bits = readElement(b, product.extras[0], {row, k / kWordDepth})
                        .toI32() >>
                    (k & (kWordDepth - kGroupDepth)),
             start = k % kGroupDepth;
  return {(bits & 3) - start, (bits >> 2 & 3) - start};
}

Expression ElementDecoder::isKept(Place step) {
  auto [first, second] = getPlaces({own[0] + step[0], own[1] + step[1]});
  Expression isFirst = first == 0;
  return isFirst | (second == 0);
}

Tuple ElementDecoder::decodeSparse(Spot first) {
  auto [row, k] = first;
  Tuple elements(together, b.constant(b.getI16Type(), 0));
  for (auto [number, place] : llvm::enumerate(getPlaces(first))) {
    Expression value = readElement(b, product.getShared(0),
                                   {row, k / kGroupDepth * 2 + number});
    for (auto [step, element] : llvm::enumerate(elements))
      element = b.of(element).unless(place == step, value);
  }
  for (Value &element : elements)
    element = b.fromBits(element, getElementType(MmaOp(product.op).getA()));
  return elements;
}

Tuple ElementDecoder::decodeScaled(Spot first) {
  MmaOp op = product.op;
  auto [row, k] = first;
  auto widen = [&](Value bits, Type type) {
    return b.of(b.toElement(b.fromBits(bits, type), wide));
  };
  // The least scale is subnormal in f32, and the bits of the greatest are NaN.
  Expression exponent = readElement(b, product.extras[operand],
                                    {k / kScaledDepth, row})
                            .toI32(),
             scale = widen((exponent << 23)
                               .unless(exponent == 0, 1 << 22)
                               .unless(exponent == 255, -1),
                           b.getF32Type());
  Tuple elements;
  for (unsigned step : llvm::seq(together)) {
    Expression byte =
        readElement(b, product.getShared(operand),
                    {row, op.getFp4() ? k / 2 + step / 2 : k + step});
    if (!op.getFp4()) {
      elements.push_back(scale * widen(byte, getElementType(op.getA())));
      continue;
    }
    Expression half =
        together == 1 ? (k % 2).resize(b.getI8Type()) : byte.of(step % 2);
    elements.push_back(scale * widen((byte >> half * 4).resize(b.getI4Type()),
                                     b.getType<Float4E2M1FNType>()));
  }
  return elements;
}

Value ElementDecoder::get(Place step) {
  Place first = {step[0], step[1] / together * together};
  Tuple &elements = known[first];
  if (elements.empty()) {
    Spot spot = {own[0] + first[0], own[1] + first[1]};
    elements =
        product.extras.size() == 1 ? decodeSparse(spot) : decodeScaled(spot);
  }
  return elements[step[1] - first[1]];
}
