//===- CodeMatch.cpp - Finds the codes of quantized weights ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Emit/Codes.h"

#include "Offload/Analysis/Casts.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// How far a code may be from its element, and a shift from its axis.
constexpr unsigned kDeepest = 12;

static Attribute fold(Value value, Value index, int64_t step, unsigned depth) {
  Operation *op = value.getDefiningOp();
  if (value == index)
    return IntegerAttr::get(index.getType(), step);
  if (!op || depth == 0 || !isa<arith::ArithDialect>(op->getDialect()) ||
      op->getNumResults() != 1)
    return {};
  SmallVector<Attribute> operands;
  for (Value operand : op->getOperands())
    if (!operands.emplace_back(fold(operand, index, step, depth - 1)))
      return {};
  // A folder may change its op.
  OwningOpRef<Operation *> copy = op->clone();
  SmallVector<OpFoldResult> results;
  if (failed(copy->fold(operands, results)) || results.empty())
    return {};
  auto same = dyn_cast<Value>(results[0]);
  return same ? fold(same, index, step, depth - 1)
              : cast<Attribute>(results[0]);
}

/// What `value` is where `index` is `step`, if that is an integer that follows
/// from nothing else.
static std::optional<APInt> evaluateAt(Value value, Value index, int64_t step) {
  auto number =
      dyn_cast_if_present<IntegerAttr>(fold(value, index, step, kDeepest));
  return number ? std::optional(number.getValue()) : std::nullopt;
}

/// For each bit of an integer, the bit of the matrix's element that it is.
using Bits = SmallVector<int, 32>;
constexpr int kZero = -1;

/// Empty if `value` is more than a choice of the bits of `words`.
static Bits traceBits(Value value, Value words, Value index, int64_t step,
                      unsigned depth = kDeepest) {
  Operation *op = value.getDefiningOp();
  if (!op || depth == 0 || !value.getType().isSignlessInteger())
    return {};
  int width = int(value.getType().getIntOrFloatBitWidth());
  if (value == words)
    return llvm::to_vector<32>(llvm::seq(width));
  auto trace = [&](unsigned operand) {
    return traceBits(op->getOperand(operand), words, index, step, depth - 1);
  };
  if (isa<arith::SelectOp>(op)) {
    std::optional<APInt> holds = evaluateAt(op->getOperand(0), index, step);
    return holds ? trace(holds->isZero() ? 2 : 1) : Bits();
  }
  bool casts = isa<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>(op);
  if (!casts &&
      !isa<arith::AndIOp, arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(op))
    return {};
  Bits bits = trace(0);
  std::optional<APInt> other =
      casts ? APInt(1, 0) : evaluateAt(op->getOperand(1), index, step);
  if (bits.empty() || !other || (!isa<arith::AndIOp>(op) && other->uge(width)))
    return {};
  int top = isa<arith::ExtSIOp, arith::ShRSIOp>(op) ? bits.back() : kZero;
  if (isa<arith::AndIOp>(op)) {
    for (auto [number, bit] : llvm::enumerate(bits))
      bit = (*other)[number] ? bit : kZero;
  } else if (isa<arith::ShLIOp>(op)) {
    bits.insert(bits.begin(), other->getZExtValue(), kZero);
  } else {
    bits.erase(bits.begin(), bits.begin() + other->getZExtValue());
  }
  bits.resize(width, top);
  return bits;
}

bool Codes::findFields(Value integer, bool isSigned, int field) {
  Value index = field == kNoAxis ? Value() : fusion->indices[field];
  for (int64_t step : llvm::seq(fusion->getSize(getAxes(field)).getStatic())) {
    Bits bits = traceBits(integer, words, index, step);
    if (bits.empty())
      return false;
    bits.resize(std::max<size_t>(bits.size(), 8) + 1,
                isSigned ? bits.back() : kZero);
    int low = bits[0], width = bits[4] == low + 4 ? 8 : 4,
        top = bits.back() == kZero ? kZero : low + width - 1;
    if (low % width != 0 ||
        !llvm::all_of(llvm::seq(int(bits.size())), [&](int number) {
          return bits[number] == (number < width ? low + number : top);
        }))
      return false;
    fields.push_back({unsigned(low), unsigned(width), top != kZero});
  }
  return llvm::all_of(fields, [&](Field own) {
    return own.width == fields[0].width && own.isSigned == fields[0].isSigned;
  });
}

/// Whether `value` has at most 8 bits and a sign.
static bool isSmall(Value value) {
  constexpr unsigned kBits = 8;
  APInt number;
  if (auto mask = value.getDefiningOp<arith::AndIOp>())
    return matchPattern(mask.getRhs(), m_ConstantInt(&number)) &&
           number.isIntN(kBits);
  if (isa_and_present<arith::ExtSIOp, arith::ExtUIOp>(value.getDefiningOp()))
    return value.getDefiningOp()
               ->getOperand(0)
               .getType()
               .getIntOrFloatBitWidth() <= kBits;
  return matchPattern(value, m_ConstantInt(&number)) &&
         number.isSignedIntN(kBits + 1);
}

std::optional<Codes> Codes::match(const Fusion &fusion, const Reduction &sum,
                                  const Access &matrix, int field, int along) {
  auto product = sum.term.getDefiningOp<arith::MulFOp>();
  if (!product || !product.getType().isF32())
    return std::nullopt;
  bool side =
      llvm::is_contained(fusion.getSlice(product.getRhs()), matrix.element);
  Value weight = product->getOperand(side);
  Codes codes;
  codes.fusion = &fusion;
  codes.vector = product->getOperand(!side);
  codes.words = matrix.element;
  // A product widens its factors by itself, and has no way to say `contract`.
  auto rounding = peelFloatCasts(weight).getDefiningOp<arith::TruncFOp>();
  bool contracts = saysContract(rounding);
  weight = contracts ? rounding.getIn() : weight;
  // The offset cancels a few bits of the sum, which a rounding must hide.
  if (!contracts && !fusion.isCoarse())
    return std::nullopt;
  auto addStep = [&](Operation *op) {
    unsigned number = op->getNumOperands() == 2 &&
                      !(fusion.getAxes(op->getOperand(0)) & getAxes(along));
    codes.steps.insert(codes.steps.begin(), {op, number});
    weight = op->getOperand(number);
    return op->getNumOperands() == 1 ||
           !(fusion.getAxes(op->getOperand(1 - number)) &
             getAxes({along, field}));
  };
  for (Operation *op; op = (weight = peelFloatCasts(weight)).getDefiningOp(),
                      isa_and_present<arith::AddFOp, arith::SubFOp,
                                      arith::MulFOp, arith::NegFOp>(op);)
    if (!weight.getType().isF32() || !addStep(op))
      return std::nullopt;
  if (weight == matrix.element)
    return field == kNoAxis && !codes.steps.empty() ? std::optional(codes)
                                                    : std::nullopt;
  // Any float of 16 bits holds a code of 8.
  bool isBf16 = weight.getType().isBF16();
  if (rounding = weight.getDefiningOp<arith::TruncFOp>();
      rounding && rounding.getType().getIntOrFloatBitWidth() >= 16)
    weight = rounding.getIn();
  Operation *cast = weight.getDefiningOp();
  if (!isa_and_present<arith::SIToFPOp, arith::UIToFPOp>(cast) ||
      weight.getType().getIntOrFloatBitWidth() < 16)
    return std::nullopt;
  bool isSigned = isa<arith::SIToFPOp>(cast);
  weight = cast->getOperand(0);
  auto shift = weight.getDefiningOp<arith::SubIOp>();
  if (shift && (!isSigned || !isSmall(shift.getRhs()) || !addStep(shift) ||
                weight != shift.getLhs()))
    return std::nullopt;
  if (!codes.findFields(weight, isSigned, field))
    return std::nullopt;
  // The difference must neither wrap round, nor be too long for its float.
  APInt zero;
  bool isTiny = shift && codes.fields[0].width == 4 &&
                matchPattern(shift.getRhs(), m_ConstantInt(&zero)) &&
                zero.ule(16);
  if (shift && !isTiny &&
      (weight.getType().getIntOrFloatBitWidth() < 16 || isBf16))
    return std::nullopt;
  return codes;
}
