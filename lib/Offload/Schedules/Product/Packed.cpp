//===- Packed.cpp - Weights with several codes in an element --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// With few rows, memory leaves a thread about three instructions for a weight
// of 4 bits, and scaling each would take seven. So a code goes into the lowest
// bits of a float of 16, two at a time, and the matrix unit multiplies those.
// A further multiply, with ones, gives the sum that the zero points apply to.
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Product/Packed.h"

#include "Dialect/TileElements.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// With more, the matrix unit sets the pace, and has no time for the ones.
constexpr int64_t kMostRows = 64;
/// The floats whose last bit counts one, and their bits.
constexpr int kBaseOfBf16 = 128, kBitsOfBf16 = 0x4300, kBaseOfF16 = 1024,
              kBitsOfF16 = 0x6400;

/// The integers that `value` is unpacked from. They vary along `own`, and along
/// all axes of the sum but one, which no other input along `own` has either.
static const Access *findWords(const Fusion &fusion, Value value, int own,
                               Axes sum) {
  const Access *words = nullptr;
  Axes lacked = sum;
  for (Value source : fusion.getSlice(value))
    if (const Access *input = fusion.findInput(source);
        input && llvm::is_contained(input->axes, own)) {
      lacked &= ~fusion.getAxes(source);
      if (llvm::has_single_bit(sum & ~fusion.getAxes(source)) &&
          input->getElementType().isInteger())
        words = input;
    }
  int64_t count = fusion.getSize(lacked).getConstant().value_or(0);
  return lacked != sum && count > 1 && count <= kMostFields ? words : nullptr;
}

static SmallVector<Codes, 0> matchCodes(const Fusion &fusion,
                                        ArrayRef<Contraction> products,
                                        const Packed &packed, int own) {
  if ((!packed.element.isF16() && !packed.element.isBF16()) ||
      (packed.side == 0 && products.size() > 1) ||
      fusion.sizes[packed.other].getConstant().value_or(INT64_MAX) > kMostRows)
    return {};
  SmallVector<Codes, 0> all;
  for (const Contraction &product : products) {
    Value value = product.sides[packed.side];
    const Access *words =
        findWords(fusion, value, own, getAxes(product.reduction->loops));
    std::optional<Codes> codes;
    if (words && fitsRing(words->getElementType()) &&
        product.element == packed.element &&
        !llvm::is_contained(words->axes, packed.field))
      codes = Codes::match(fusion, *product.reduction, *words, packed.field,
                           packed.depth);
    if (!codes || codes->fields.empty() || codes->fields[0].width != 4)
      return {};
    all.push_back(*codes);
  }
  return all;
}

std::optional<Packed> Packed::match(const Fusion &fusion,
                                    ArrayRef<Contraction> products,
                                    std::array<int, 2> axes) {
  const Contraction &first = products.front();
  Axes sum = getAxes(first.reduction->loops);
  for (unsigned side : {1, 0}) {
    const Access *words = findWords(fusion, first.sides[side], axes[side], sum);
    if (!words)
      continue;
    int field = listAxes(sum & ~getAxes(words->axes)).front();
    Packed packed = {side,           unsigned(fusion.sizes[field].factor),
                     field,          orderAxes(*words, sum).back(),
                     axes[1 - side], first.element};
    packed.codes = matchCodes(fusion, products, packed, axes[side]);
    return packed;
  }
  return std::nullopt;
}

Value Packed::unpack(KernelBuilder &b, Tiling tiling, size_t product,
                     unsigned number, Value words) const {
  Codes::Field own = codes[product].fields[number];
  Value all = TileToAccOp::create(
      b, tiling.getType(cast<TileType>(words.getType()).getElementType()),
      words);
  // A map whose operands have 16 bits works on pairs.
  Value halves = mapElements(b, tiling, all, [&](ArrayRef<Expression> given) {
    return (b.of(given[0]) >> own.low / 16 * 16).resize(b.getI16Type());
  });
  auto convert = [&](ArrayRef<Expression> given) {
    Expression code =
        ((b.of(given[0]) >> own.low % 16) & 15) ^
        ((element.isF16() ? kBitsOfF16 : kBitsOfBf16) + (own.isSigned ? 8 : 0));
    code = code.cast<arith::BitcastOp>(element);
    // Beside so large a base, the sum would lose bits that f16 keeps.
    return element.isF16() ? code - kBaseOfF16 : code;
  };
  return toTile(b, mapElements(b, tiling, halves, convert));
}

Tuple Packed::computeFactors(Point &step, Tiling tiling, size_t product) const {
  KernelBuilder &b = step.b;
  const Codes &own = codes[product];
  tiling.sizes[tiling.axes[1] == other] = 1;
  int base =
      (element.isF16() ? 0 : kBaseOfBf16) + (own.fields[0].isSigned ? 8 : 0);
  Value term = step.fusion.reductions[product].term;
  TileFormula formula(step.fusion, term, tiling, [](Type) { return false; });
  return llvm::map_to_vector<2>(llvm::seq(2), [&](int number) {
    return formula.compute(step, term, splat(b, tiling, b.getF32FloatAttr(0)),
                           [&](Point &point, ArrayRef<Expression>) {
                             point.bind(term,
                                        own.findFactors(point, base)[number]);
                           });
  });
}
