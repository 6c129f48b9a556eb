//===- Codes.cpp - Matrices of quantized weights --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// At the rate of an H200's memory, a thread has under four instructions for a
// weight of 4 bits. Converting an integer alone takes the time of eight. So a
// code is put into the bits of a float by one shuffle of bytes, and then takes
// one multiply-add. For the matrix unit, a shift and a mask do that to two.
//
//===----------------------------------------------------------------------===//

#include "Offload/Emit/Codes.h"

#include "Offload/Analysis/Casts.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/SmallSet.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// A code of 4 bits becomes the third byte of this float, and so adds to it.
constexpr float kNibbleBase = 128;
/// Beside that much, one of 8 bits would lose too much. It becomes the first
/// byte of this one, which is then taken off.
constexpr float kByteBase = 0x1p23;

/// Other chips convert an integer as fast as they add.
static bool shuffles(KernelBuilder &b) {
  return b.target.getVendor() == Vendor::NVIDIA;
}

static Value recast(KernelBuilder &b, Value value, Type element) {
  auto type = dyn_cast<VectorType>(value.getType());
  if (!type)
    value = vector::BroadcastOp::create(
        b, type = VectorType::get(1, value.getType()), value);
  return vector::BitCastOp::create(
      b,
      VectorType::get(type.getNumElements() * type.getElementTypeBitWidth() /
                          element.getIntOrFloatBitWidth(),
                      element),
      value);
}

/// The code of the field `number` of one element of the point's vector.
Expression Codes::unpack(Point &point, size_t number, unsigned slot) const {
  KernelBuilder &b = point.b;
  Value all = point.get(words);
  if (fields.empty())
    return b.of(b.take(convertTo(b, all, b.getF32Type()), slot));
  auto [low, width, isSigned] = fields[number];
  int64_t byte = (slot * words.getType().getIntOrFloatBitWidth() + low) / 8;
  Expression word = b.of(b.take(recast(b, all, b.getI32Type()), byte / 4));
  if (!shuffles(b)) {
    unsigned above = 32 - width - (byte % 4 * 8 + low % 8);
    return isSigned ? (Expression(b, word << above) >> (32 - width))
                          .cast<arith::SIToFPOp>(b.getF32Type())
                    : (word << above >> (32 - width))
                          .cast<arith::UIToFPOp>(b.getF32Type());
  }
  if (width == 4)
    word = (word >> low % 8) & 0x0F0F0F0F;
  if (isSigned)
    word = word ^ (width == 4 ? 0x08080808 : 0x80808080);
  int64_t places[] = {4, 5, 6, 7};
  places[width == 4 ? 2 : 0] = byte % 4;
  Value base = word.of(
            llvm::bit_cast<int32_t>(width == 4 ? kNibbleBase : kByteBase)),
        bytes =
            vector::ShuffleOp::create(b, recast(b, word, b.getI8Type()),
                                      recast(b, base, b.getI8Type()), places);
  Expression code = b.of(b.take(recast(b, bytes, b.getF32Type()), 0));
  return width == 4 ? code : code - (kByteBase + (isSigned ? 128 : 0));
}

Value offload::findHalf(Value value) {
  auto widening = value.getDefiningOp<arith::ExtFOp>();
  return widening && isa<Float16Type, BFloat16Type>(widening.getIn().getType())
             ? widening.getIn()
             : nullptr;
}

Tuple offload::listElements(ArrayRef<Point *> points, Value value) {
  Tuple elements;
  for (unsigned slot : llvm::seq(points.front()->packet.width))
    for (Point *point : points)
      elements.push_back(point->b.take(point->get(value), slot));
  return elements;
}

bool Codes::fitIn(Type element) const {
  return !fields.empty() ||
         APFloat::isRepresentableBy(
             cast<FloatType>(words.getType()).getFloatSemantics(),
             cast<FloatType>(element).getFloatSemantics());
}

/// Whether the codes have 4 bits, and fill their elements.
bool Codes::areNibbles() const {
  llvm::SmallSet<unsigned, kMostFields> lows;
  for (Field own : fields)
    if (own.width == 4)
      lows.insert(own.low);
  return lows.size() == fields.size() &&
         4 * lows.size() == words.getType().getIntOrFloatBitWidth();
}

/// The last bit of this f16 counts 1, as that of `kNibbleBase` does in a bf16.
/// Beside so much, a sum would lose bits that f16 keeps, so it is taken off.
constexpr float kBaseOfF16 = 1024;
constexpr unsigned kNibblesInWord = 8;

double Codes::getBase(KernelBuilder &b, Type element) const {
  if (fields.empty() || fields[0].width != 4 ||
      !(areNibbles() ? element.isBF16() : shuffles(b)))
    return 0;
  return kNibbleBase + (fields[0].isSigned ? 8 : 0);
}

Tuple Codes::unpackPairs(ArrayRef<Point *> points, Type element) const {
  KernelBuilder &b = points.front()->b;
  Tuple all;
  if (!areNibbles()) {
    for (unsigned slot : llvm::seq(points.front()->packet.width))
      for (auto [field, point] : llvm::enumerate(points))
        all.push_back(convertTo(b, unpack(*point, field, slot), element));
    return packPairs(b, all);
  }
  Value packed = recast(b, points.front()->get(words), b.getI32Type());
  double number = (element.isF16() ? kBaseOfF16 : kNibbleBase) +
                  (fields[0].isSigned ? 8 : 0);
  Expression base = b.index(encodePair(element, number)).toI32();
  // A mask and a constant would be two instructions. The top bit of the grid's
  // size is clear, but ptxas cannot tell.
  if (shuffles(b))
    base = (b.of(gpu::GridDimOp::create(b, gpu::Dimension::x)).toI32() >> 30) |
           base;
  for (int64_t own :
       llvm::seq(cast<VectorType>(packed.getType()).getShape()[0]))
    for (unsigned shift : {0, 4, 8, 12}) {
      Value pair = ((b.of(b.take(packed, own)) >> shift) & 0x000F000F) ^ base;
      if (element.isF16())
        pair = b.take(
            recast(b, b.of(recast(b, pair, element)) - number, b.getI32Type()),
            0);
      all.push_back(pair);
    }
  return all;
}

Tuple Codes::orderPairs(ArrayRef<Point *> points, Value value) const {
  Tuple given = listElements(points, value), ordered = given;
  if (areNibbles())
    for (auto [number, element] : llvm::enumerate(given)) {
      size_t field = number % fields.size(),
             nibble = number - field + fields[field].low / 4,
             own = nibble % kNibblesInWord;
      ordered[nibble - own + own % 4 * 2 + own / 4] = element;
    }
  return packPairs(points.front()->b, ordered);
}

/// In `mma.sync`, four neighbouring lanes hold two rows, and also the vector of
/// the first one's number. So a diagonal of the result has the sums of what
/// each four lanes hold, whatever that is. The rest is wasted, but a weight
/// then takes one instruction and not three.
Tuple Codes::sumByQuads(ArrayRef<Point *> points, const Fragments &unit) const {
  KernelBuilder &b = points.front()->b;
  size_t count = fields.size(), rows = points.size() / count;
  Tuple pairs = orderPairs(points.take_front(count), findHalf(vector)), sums;
  Expression own = unit.getVector(b) - unit.getResult(b);
  auto pick = [&](ArrayRef<Value> two) {
    return b.of(two[0]).unless(own == 1, two[1]);
  };
  auto unpackRow = [&](size_t row) {
    return unpackPairs(points.slice(std::min(row, rows - 1) * count, count),
                       unit.element);
  };
  for (size_t row = 0; row < rows; row += 2) {
    Tuple all = unit.multiply(b, {unpackRow(row), unpackRow(row + 1)}, pairs,
                              unit.createZeros(b));
    sums.append({pick(all), pick(ArrayRef(all).drop_front(2))});
  }
  sums.truncate(rows);
  Expression ofVector = pick(unit.sum(b, pairs));
  for (auto [row, sum] : llvm::enumerate(sums))
    sum = ofVector.of(0).unless(
        own < 2,
        finish(*points[row * count],
               ofVector.fma(-getBase(b, unit.element), sum), ofVector));
  return sums;
}

/// The rows go in step, so that each element of the vector is needed only once.
Tuple Codes::sum(ArrayRef<Point *> points) const {
  KernelBuilder &b = points.front()->b;
  Packet packet = points.front()->packet;
  if (Value half = findHalf(vector);
      half && areNibbles() && b.target.has(Feature::MmaSync))
    if (std::optional<Fragments> unit =
            Fragments::find(b.target, half.getType());
        unit &&
        fusion->sizes[packet.axis].isMultipleOf(unit->parts * packet.width))
      return sumByQuads(points, *unit);
  size_t count = std::max<size_t>(fields.size(), 1);
  Expression ofVector =
      b.of(arith::ConstantOp::create(b, b.getF32FloatAttr(-0.0)));
  Tuple sums(points.size() / count, ofVector);
  for (unsigned slot : llvm::seq(points.front()->packet.width))
    for (size_t field : llvm::seq(count)) {
      Expression x = b.of(b.take(points[field]->get(vector), slot));
      ofVector = ofVector + x;
      for (auto [row, sum] : llvm::enumerate(sums))
        sum = x.fma(unpack(*points[row * count + field], field, slot), sum);
    }
  for (auto [row, sum] : llvm::enumerate(sums)) {
    if (shuffles(b) && !fields.empty() && fields[0].width == 4)
      sum = ofVector.fma(-kNibbleBase - (fields[0].isSigned ? 8 : 0), sum);
    sum = finish(*points[row * count], b.of(sum), ofVector);
  }
  return sums;
}

Expression Codes::finish(Point &point, Expression ofCodes,
                         Expression ofVector) const {
  KernelBuilder &b = point.b;
  for (auto [op, number] : steps) {
    if (isa<arith::NegFOp>(op) || (isa<arith::SubFOp>(op) && number == 1))
      ofCodes = ofCodes.apply<arith::NegFOp>();
    if (isa<arith::NegFOp>(op))
      continue;
    Expression other = b.of(point.get(op->getOperand(1 - number)));
    if (isa<arith::SubIOp>(op))
      other = other.cast<arith::SIToFPOp>(b.getF32Type());
    if (isa<arith::SubFOp, arith::SubIOp>(op) && number == 0)
      other = other.apply<arith::NegFOp>();
    ofCodes =
        isa<arith::MulFOp>(op) ? ofCodes * other : ofVector.fma(other, ofCodes);
  }
  return ofCodes;
}

bool Codes::hasOffset() const {
  return llvm::any_of(steps, [](auto step) {
    return !isa<arith::MulFOp, arith::NegFOp>(step.first);
  });
}

bool Codes::hasGroups() const {
  return llvm::any_of(steps, [&](auto step) {
    return step.first->getNumOperands() == 2 &&
           (fusion->getAxes(step.first->getOperand(1 - step.second)) &
            fusion->reduced);
  });
}

std::array<Expression, 2> Codes::findFactors(Point &point, double base) const {
  Expression one = point.b.of(
      arith::ConstantOp::create(point.b, point.b.getF32FloatAttr(1)));
  return {finish(point, one, one.of(0)), finish(point, one.of(-base), one)};
}
