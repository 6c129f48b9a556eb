//===- Searches.cpp - Recognizes an argmax or an argmin -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Searches.h"

#include "Offload/Analysis/Casts.h"
#include "Offload/Analysis/Reductions.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// A key ends in this many bits, which order equal values by their step. The
/// very last tells in which direction.
constexpr unsigned kStepBits = 32;

/// Follows only ops whose result depends on the order of their operands alone.
static Attribute interpret(Value value, DenseMap<Value, Attribute> &known) {
  if (Attribute found = known.lookup(value))
    return found;
  Operation *op = value.getDefiningOp();
  std::optional<Kind> kind = findKind(op);
  bool isLogic = isa_and_present<arith::AndIOp, arith::OrIOp, arith::XOrIOp,
                                 arith::ConstantOp>(op);
  if (isLogic
          ? !value.getType().isInteger(1)
          : !(kind && isIdempotent(*kind)) &&
                !isa_and_present<arith::CmpFOp, arith::CmpIOp, arith::SelectOp>(
                    op))
    return {};
  SmallVector<Attribute> operands;
  for (Value operand : op->getOperands())
    if (!operands.emplace_back(interpret(operand, known)))
      return {};
  SmallVector<OpFoldResult> results;
  if (failed(op->fold(operands, results)) || results.empty())
    return {};
  auto same = dyn_cast<Value>(results[0]);
  Attribute result =
      same ? interpret(same, known) : cast<Attribute>(results[0]);
  return known[value] = result;
}

/// The other operand of a comparison or a choice that `old` takes part in.
template <typename... Ops>
static Value findRival(Value old, function_ref<bool(Value)> isFresh) {
  for (Operation *user : old.getUsers())
    if (isa<Ops...>(user))
      for (Value operand : user->getOperands().take_back(2))
        if (isFresh(operand))
          return operand;
  return {};
}

/// Whether `value` is `index`, in a type that holds any step of a search.
static bool isIndex(Value value, Value index) {
  while (
      isa_and_present<arith::IndexCastOp, arith::IndexCastUIOp, arith::TruncIOp,
                      arith::ExtSIOp, arith::ExtUIOp>(value.getDefiningOp()) &&
      (value.getType().isIndex() ||
       value.getType().getIntOrFloatBitWidth() >= kStepBits))
    value = value.getDefiningOp()->getOperand(0);
  return value == index;
}

namespace {
struct Search {
  Value candidate;
  bool wantsLargest, lastWins, isSigned;
};
} // namespace

static std::optional<Search> matchSearch(ValueRange olds, ValueRange nexts,
                                         Value index,
                                         function_ref<bool(Value)> isFresh) {
  Value candidate = findRival<arith::CmpFOp, arith::CmpIOp>(olds[0], isFresh),
        step = findRival<arith::SelectOp>(olds[1], isFresh);
  if (!candidate || !step || candidate == step || !isIndex(step, index) ||
      !candidate.getType().isIntOrFloat() ||
      !llvm::isPowerOf2_32(candidate.getType().getIntOrFloatBitWidth()) ||
      !llvm::is_contained({8U, 16U, 32U, 64U},
                          candidate.getType().getIntOrFloatBitWidth()))
    return std::nullopt;
  Builder b(index.getContext());
  auto number = [&](Value like, int value) -> Attribute {
    if (isa<FloatType>(like.getType()))
      return b.getFloatAttr(like.getType(), value);
    return b.getIntegerAttr(like.getType(), value);
  };
  bool isSound = true;
  auto wins = [&](int fresh, int old) {
    DenseMap<Value, Attribute> known = {{olds[0], number(candidate, old)},
                                        {candidate, number(candidate, fresh)},
                                        {olds[1], number(step, 3)},
                                        {step, number(step, 5)}};
    Attribute best = interpret(nexts[0], known),
              at = interpret(nexts[1], known);
    bool isNew = at == known[step];
    isSound &= at == known[isNew ? step : olds[1]] &&
               best == known[isNew ? candidate : olds[0]];
    return isNew;
  };
  Search search = {candidate, wins(2, 1), wins(1, 1)};
  search.isSigned = wins(1, -1) == search.wantsLargest;
  isSound &= wins(1, 2) != search.wantsLargest && wins(1, -1) != wins(-1, 1);
  return isSound ? std::optional(search) : std::nullopt;
}

Value offload::buildSearchKey(CodeBuilder &b, ValueRange olds, ValueRange nexts,
                              Value index, function_ref<bool(Value)> isFresh) {
  if (olds.size() != 2)
    return {};
  std::optional<Search> search = matchSearch(olds, nexts, index, isFresh);
  if (!search)
    search =
        matchSearch({olds[1], olds[0]}, {nexts[1], nexts[0]}, index, isFresh);
  if (!search)
    return {};

  // The value as an unsigned number, in which only a NaN has all bits set.
  Type type = widenFloat(search->candidate.getType());
  unsigned width = std::max(type.getIntOrFloatBitWidth(), 32U);
  Type bits = b.getIntegerType(width);
  int64_t sign = APInt::getSignedMinValue(width).getSExtValue();
  Expression rank(b, search->candidate), isNaN = b.truth(false);
  if (isa<FloatType>(type)) {
    Expression wide(b, convertTo(b, rank, type));
    isNaN = wide != wide;
    // The two zeros compare as equal.
    rank = wide.unless(wide == 0, 0).cast<arith::BitcastOp>(bits);
    rank = rank ^ ((rank >> (width - 1)) | sign);
  } else {
    rank =
        search->isSigned ? rank.resize(bits) ^ sign : b.of(rank).resize(bits);
  }
  if (!search->wantsLargest)
    rank = rank ^ -1;
  Type key = b.getIntegerType(2 * width);
  Expression step = b.of(index).toI32() << 1;
  step = search->lastWins ? step | 1 : step ^ -2;
  return ((b.of(rank).resize(key) << kStepBits) | step.resize(key))
      .unless(isNaN, -1);
}

std::pair<Value, Value> offload::findDecidingSteps(CodeBuilder &b, Value key,
                                                   Value count) {
  Expression low = b.of(key).toI32(),
             step = ((low ^ -2).unless((low & 1) == 1, low) >> 1).toIndex(),
             needsAll = (b.of(key) == -1) | (b.of(count) > INT32_MAX);
  return {step.unless(needsAll, 0),
          (step + 1).apply<arith::MinUIOp>(count).unless(needsAll, count)};
}
