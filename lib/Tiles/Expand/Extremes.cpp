//===- Extremes.cpp - Dense multiplies of extreme values ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Expand/Extremes.h"

#include "Tiles/Expand/Extras.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

/// Whether `test` holds for one of this lane's share of the numbers below
/// `count`.
static Expression search(TileBuilder &b, unsigned count,
                         function_ref<Expression(Expression)> test) {
  Value none = b.boolean(false);
  auto step = [&](Expression round, const Tuple &found) -> Tuple {
    Expression number = (round * b.getWaveSize() + b.getLane()) % count;
    return {test(number) | found[0]};
  };
  return b.of(b.fold(llvm::divideCeil(count, b.getWaveSize()), none, step)[0]);
}

static Expression findNonFinite(TileBuilder &b, const Product &product) {
  SharedTile tile = product.getShared(1);
  const Panels &panels = tile.panels;
  bool isF16 = getElementType(MmaOp(product.op).getB()).isF16();
  // One more in an exponent of all ones carries into the sign.
  uint32_t exponents = isF16 ? 0x7C007C00 : 0x7F807F80, signs = 0x80008000;
  unsigned perChunk = kChunkBytes / panels.elementBytes,
           perLine = panels.length / perChunk;
  return search(b, panels.getNumChunks(), [&](Expression chunk) {
    Spot spot = {chunk / perLine, chunk % perLine * perChunk};
    if (panels.innerDim == 0)
      std::swap(spot[0], spot[1]);
    Expression carries = b.number(0);
    for (Value word :
         b.split(b.read(tile.start + getOffsetBytes(b, panels, spot),
                        VectorType::get(kChunkBytes / 4, b.getI32Type()))))
      carries = carries | ((b.of(word) & exponents) + (signs - exponents));
    return (carries & signs) != 0;
  });
}

static Expression findExtremeScale(TileBuilder &b, const Product &product,
                                   unsigned operand) {
  // Every element lies between 2^-16 and 2^16.
  constexpr unsigned kLeast = 1 + 16, kGreatest = 254 - 16;
  bool isFp4 = MmaOp(product.op).getFp4();
  const SharedTile &scales = product.extras[operand];
  unsigned blocks = scales.panels.layout.getSize(0),
           rows = scales.panels.layout.getSize(1),
           bytes = isFp4 ? kScaledDepth / 2 : kScaledDepth;
  return search(b, blocks * rows, [&](Expression number) {
    Expression block = number / rows, row = number % rows;
    Expression scale = readElement(b, scales, {block, row}).toI32();
    // A block of zeros, as past an edge, has the least scale and does no harm.
    auto addByte = [&](Expression k, const Tuple &bits) -> Tuple {
      return {
          readElement(b, product.getShared(operand), {row, block * bytes + k}) |
          bits[0]};
    };
    auto isNonzero = [&]() -> Tuple {
      Value zero = b.constant(b.getI8Type(), 0);
      return {(b.of(b.fold(bytes, zero, addByte)[0]) & (isFp4 ? 0x77 : 0x7F)) !=
              0};
    };
    return b.of(b.choose(scale - kLeast > kGreatest - kLeast, isNonzero,
                         [&] { return Tuple{b.boolean(false)}; })[0]);
  });
}

/// Adds the terms of the first `depth` places along K.
static Share addEachTerm(TileBuilder &b, const Product &product, Share sum,
                         Value depth) {
  MmaOp op = product.op;
  // A product of two scaled elements is exact in f64.
  Type wide = op.isScaled() ? b.getF64Type() : b.getF32Type();
  auto addStep = [&](Expression k, Tuple &sums) {
    Spot own = b.locate(sum.layout);
    ElementDecoder rows(b, product, 0, {own[0], k}, 1, op.isScaled()),
        columns(b, product, 1, {own[1], k}, 1, op.isScaled());
    auto getColumn = [&](unsigned column) {
      if (op.isScaled())
        return columns.get({column, 0});
      Value bits = readElement(b, product.getShared(1), {own[1] + column, k});
      return b.toElement(b.fromBits(bits, getElementType(op.getB())), wide);
    };
    SmallVector<unsigned> steps = sum.layout.getRegisterSteps(1);
    auto factors = llvm::map_to_vector(steps, getColumn);
    for (unsigned row : sum.layout.getRegisterSteps(0)) {
      Expression lhs = b.of(b.toElement(rows.get({row, 0}), wide));
      Value isKept = op.isScaled() ? b.boolean(true) : rows.isKept({row, 0});
      for (auto [column, rhs] : llvm::zip_equal(steps, factors)) {
        Value &total = sums[sum.layout.find(Source::Register, {row, column})];
        Value more = lhs.fma(rhs, b.toElement(total, wide));
        total = b.select(isKept, b.toElement(more, b.getF32Type()), total);
      }
    }
  };
  Value zero = b.i32(0), one = b.i32(1);
  sum.values =
      b.iterate(zero, depth, one, sum.values, [&](Expression k, Tuple sums) {
        b.confine([&] { addStep(k, sums); });
        return sums;
      });
  return sum;
}

Share lane::multiplyUnlessExtreme(TileBuilder &b, const Product &product,
                                  Share sum,
                                  Share (*multiply)(TileBuilder &,
                                                    const Product &, Share)) {
  if (!product.isDecoded(0))
    return multiply(b, product, sum);
  Expression isFound;
  if (product.isDecoded(1)) {
    isFound = findExtremeScale(b, product, 0);
    isFound = isFound | findExtremeScale(b, product, 1);
  } else {
    isFound = findNonFinite(b, product);
  }
  Expression isExtreme = b.of(AnyOp::create(b, isFound, ClusterAttr()));
  // With one branch for both, LLVM would hold the sums twice.
  sum.values = b.choose(
      b.likely(!isExtreme), [&] { return multiply(b, product, sum).values; },
      [&] { return sum.values; });
  return addEachTerm(b, product, sum,
                     b.number(0).unless(isExtreme, product.getK()));
}
