//===- Kernel.cpp - The kernel of attention -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The algorithm is FlashAttention's, and the schedule that of
// examples/attention.mlir, which is the easier one to read.
//
// If skipping the tiles that a mask hides needs a check, there are two kernels.
// The first skips them, except in the last block of queries of each head, whose
// result thus shows any NaN or infinity along the keys. It notes for each block
// whether it is in doubt. The second computes those again, and skips nothing.
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Attention/Blocks.h"
#include "Offload/Schedules/Attention/Plan.h"
#include "Offload/Schedules/Rows/Partials.h"

#include <cfloat>
#include <cmath>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
/// What a block of queries has gathered so far.
struct State {
  static State of(ValueRange all) { return {all[0], all[1], all[2], all[3]}; }
  operator Tuple() const { return {weights, largest, sum, result}; }

  /// The weights are still to be multiplied with their values.
  Value weights, largest, sum, result;
};

class AttentionKernel : AttentionPlan {
public:
  AttentionKernel(KernelBuilder &b, const AttentionPlan &plan, bool repairs)
      : AttentionPlan(plan), b(b), repairs(repairs) {
    if (schedule.parts > 1)
      partials = std::make_unique<Partials>(b, fusion, b.getF32Type());
    else if (ValueRange extras = b.op.getExtras(); !extras.empty())
      std::tie(doubts, magnitudes) =
          std::pair(extras[0], Tuple(extras.drop_front()));
  }

  void launch();

private:
  Expression isLastBlock(Point &outer) const;
  void findVisibleKeys(Point &outer);
  Value computeLogits(Point &outer, Value scores);
  float getScale() const { return float(logit.scale * llvm::numbers::log2e); }
  Expression exp2(Value exponent) const;
  Expression getLowering() const;
  Expression getFactor(Expression largest) const;
  Expression negate(Expression largest, Expression factor) const;
  Expression getFade(Expression old, Expression largest) const;
  Expression invert(Expression sum) const;
  void launchMerge();
  State takeSoftmax(Value logits, const State &old, Value &fade);
  Value wait(unsigned operand, Point &outer, Value stream);
  Tuple startStreams(const Tuple &place);
  State attend(Point &outer);
  void noteDoubt(Point &outer, const State &state, ValueRange at);
  void storeStatistics(Point &outer, const State &state);
  void run(Point &root, Tuple place, ValueRange doubtAt);

  KernelBuilder &b;
  Tuple rings;
  std::unique_ptr<TileResults> logits;
  std::unique_ptr<Epilogue> epilogue;
  /// For the block of queries: its first key, and its tiles of keys.
  Expression start, steps;
  Band band;
  /// If the mask needs a check: a number for each head and block of queries,
  /// which is zero unless that is in doubt, and a descriptor of those.
  Value doubts, doubtTarget;
  /// If the mask bounds the scores, the largest magnitudes of Q and of K.
  Tuple magnitudes;
  /// Whether the kernel is the second of two.
  bool repairs;
  /// If the keys are split: the result, the largest logit and the sum of each
  /// part are the first three of these, and have these descriptors.
  std::unique_ptr<Partials> partials;
  Tuple partialTargets;
};
} // namespace

Expression AttentionKernel::isLastBlock(Point &outer) const {
  return b.getSize(fusion.sizes[query]) - outer.place[query] <
         schedule.queries + 1;
}

void AttentionKernel::findVisibleKeys(Point &outer) {
  Expression keys(b, b.getSize(fusion.sizes[key])), end = keys;
  start = keys.of(0);
  if (logit.mask)
    band = Band(outer, *logit.mask, query, key);
  if (logit.mask && !repairs) {
    std::tie(start, end) = band.findKeys(outer, getTiling(query, key));
    if (needsCheck()) {
      start = start.unless(isLastBlock(outer), 0);
      end = end.unless(isLastBlock(outer), keys);
    }
  }
  start = b.of(start) / schedule.keys * schedule.keys;
  steps = divideUp(b.of((end - start).apply<arith::MaxSIOp>(1)), schedule.keys);
  if (!partials)
    return;
  // A part that has no keys takes a tile past the last, which hides them all.
  Expression each = divideUp(steps, schedule.parts),
             before = each * outer.place[partials->axis],
             isIdle = !(before < steps);
  start =
      (before * schedule.keys + start)
          .unless(isIdle, divideUp(b.of(keys), schedule.keys) * schedule.keys);
  steps = (steps - before).apply<arith::MinUIOp>(each).unless(isIdle, 1);
}

/// The logits of a tile, without their scale. Only a tile at the last key or at
/// the edge of the mask pays for those.
Value AttentionKernel::computeLogits(Point &outer, Value scores) {
  /// What a tile does about the mask.
  enum Way : uint8_t { IsWhole, HidesByBounds, HidesAsWritten };
  const std::optional<Mask> &mask = logit.mask;
  Expression first(b, outer.place[key]),
      left = Expression(b, b.getSize(fusion.sizes[key])) - first,
      isCut = fusion.sizes[key].isMultipleOf(schedule.keys) && !mask
                  ? b.truth(false)
                  : left < schedule.keys;
  if (mask)
    isCut = isCut | band.cuts(outer, getTiling(query, key));
  auto hide = [&](Way way, Value value, Expression i, Expression j) -> Value {
    value = convertTo(b, value, b.getF32Type());
    if (way == IsWhole)
      return value;
    Expression own(b, j), last = left - 1, never = b.of(value).of(-INFINITY);
    if (way == HidesByBounds)
      for (auto [bound, edge] :
           band.findEdges(outer, getTiling(query, key), i)) {
        if (bound.sign > 0)
          last = last.apply<arith::MinSIOp>(edge);
        else
          value = b.of(value).unless(own < edge, never);
      }
    return b.of(value).unless(own > last, never);
  };
  Tuple inputs = logits->load(outer, scores);
  // ptxas serializes all multiplies if a sum is rounded while others are in
  // flight, but not once a zero has been added to it.
  Value sum = attention.scores.reduction->getResult();
  bool isRounded = !sum.getType().isF32() ||
                   llvm::any_of(sum.getUsers(), llvm::IsaPred<arith::TruncFOp>);
  auto compute = [&](Way way) -> Tuple {
    if (way == IsWhole && hasPlainScores())
      return {scores};
    return {logits->formula.compute(
        outer, attention.logit, inputs,
        [&](Point &point, ArrayRef<Expression> arguments) {
          point.finish(*attention.scores.reduction, arguments[0],
                       /*startsAtZero=*/!isRounded);
          if (logit.scaled != logit.unscaled)
            point.bind(logit.scaled, point.get(logit.unscaled));
          if (mask && way != HidesAsWritten)
            point.bind(mask->masked, point.get(mask->visible));
        },
        [&](Value value, Expression i, Expression j) {
          return hide(way, value, i, j);
        },
        way == IsWhole ? getAxes(key) : 0)};
  };
  auto computeCut = [&] {
    return b.choose(
        logit.hidesByBounds() ? band.isExact : b.truth(false),
        [&] { return compute(HidesByBounds); },
        [&] { return compute(HidesAsWritten); });
  };
  return b.choose(isCut, computeCut, [&] { return compute(IsWhole); }).front();
}

Expression AttentionKernel::exp2(Value exponent) const {
  return b.of(math::Exp2Op::create(b, exponent, arith::FastMathFlags::afn));
}

/// Values with the range of f32 could overflow their sum before its division,
/// so their weights are lowered by this power until they add up to less than 1.
Expression AttentionKernel::getLowering() const {
  Expression zeros =
      b.getSize(fusion.sizes[key]).toI32().apply<math::CountLeadingZerosOp>();
  return (zeros - 32).cast<arith::SIToFPOp>(b.getF32Type());
}

/// For 16 bits, an exponent is one fused multiply-add, which takes a rounded
/// maximum from an exact product. Below 2^28, the rounding scales all weights
/// of a row alike, by at most 2^8. Beyond, the next lower logit has under 2^-16
/// of the weight, also with a power of 2 as the factor, which rounds nothing.
Expression AttentionKernel::getFactor(Expression largest) const {
  float coarse = std::ldexp(1.0F, std::ilogb(getScale()));
  return largest.of(getScale())
      .unless(largest.abs() > 0x1p27F / coarse, coarse);
}

Expression AttentionKernel::negate(Expression largest,
                                   Expression factor) const {
  Expression less = largest.apply<arith::NegFOp>();
  return attention.values.element.isF16() ? less * factor
                                          : less.fma(factor, getLowering());
}

/// The factor by which weights shrink when the largest logit grows.
Expression AttentionKernel::getFade(Expression old, Expression largest) const {
  if (attention.values.element.isF32())
    return exp2((old - largest) * getScale());
  Expression factor = getFactor(largest), less = negate(largest, factor);
  return exp2(less - negate(old, factor));
}

Expression AttentionKernel::invert(Expression sum) const {
  Value inverse =
      arith::DivFOp::create(b, sum.of(1), sum, arith::FastMathFlags::afn);
  return b.of(inverse).unless(
      attention.isGuarded ? sum == 0 : b.getSize(fusion.sizes[key]) == 0, 0);
}

/// One step of the online softmax, in powers of 2. `fade` is the factor by
/// which all that was added before must shrink.
State AttentionKernel::takeSoftmax(Value given, const State &old, Value &fade) {
  Tiling scores = getTiling(query, key), rows = getRows();
  Type element = attention.values.element;
  auto reduce = [&](AllReduceOperation kind, Value value) -> Value {
    return AccReduceOp::create(b, rows.getType(b.getF32Type()), kind, value,
                               MatrixDim::N);
  };
  using Elements = ArrayRef<Expression>;
  State next = old;
  next.largest = mapElements(
      b, rows, {old.largest, reduce(AllReduceOperation::MAXNUMF, given)},
      [&](Elements x) { return x[0].apply<arith::MaxNumFOp>(x[1]); });

  if (element.isF32()) {
    Expression lowered = exp2(getLowering());
    next.weights =
        mapElements(b, scores, {given, next.largest}, [&](Elements x) {
          // The exponential would flush a weight that the product keeps.
          return getFade(x[0], x[1]) * lowered;
        });
  } else {
    Value factor = mapElements(b, rows, next.largest,
                               [&](Elements x) { return getFactor(x[0]); }),
          less = mapElements(b, rows, {next.largest, factor},
                             [&](Elements x) { return negate(x[0], x[1]); });
    next.weights =
        mapElements(b, scores, {given, factor, less},
                    [&](Elements x) { return exp2(x[0].fma(x[1], x[2])); });
  }
  fade = mapElements(b, rows, {old.largest, next.largest},
                     [&](Elements x) { return getFade(x[0], x[1]); });
  next.sum = mapElements(
      b, rows, {old.sum, fade, reduce(AllReduceOperation::ADD, next.weights)},
      [&](Elements x) { return x[0].fma(x[1], x[2]); });
  return next;
}

Value AttentionKernel::wait(unsigned operand, Point &outer, Value stream) {
  ValueRange tiles;
  if (stream)
    tiles = RingWaitOp::create(b, stream).getTiles();
  return operands[operand].get(outer, tiles);
}

Tuple AttentionKernel::startStreams(const Tuple &place) {
  Tuple streams;
  for (auto [number, ring] : llvm::enumerate(rings))
    streams.push_back(
        !ring ? Value()
              : createStream(b, ring, number ? steps : b.index(1),
                             [&, number = number](Expression step) {
                               Tuple at = place;
                               at[key] = step * schedule.keys + start;
                               return operands[number].locate(b, at);
                             }));
  return streams;
}

State AttentionKernel::attend(Point &outer) {
  findVisibleKeys(outer);
  Tuple streams = startStreams(outer.place);
  Tiling scores = getTiling(query, key), results = getTiling(query, column);
  Type element = attention.values.element;
  auto fill = [&](Tiling tiling, float value) {
    return splat(b, tiling, b.getF32FloatAttr(value));
  };
  auto narrow = [&](Value weights) {
    return element.isF32() ? weights
                           : mapElements(b, scores, weights, [&](auto x) {
                               return convertTo(b, x[0], element);
                             });
  };
  auto moveTo = [&](Expression step) {
    outer.place[key] = step * schedule.keys + start;
  };
  Value queries = wait(0, outer, streams[0]), none = fill(scores, 0), fade;
  auto score = [&](Value keys) { return multiply(b, queries, keys, none); };

  moveTo(b.index(0));
  Value raw = MmaWaitOp::create(b, score(wait(1, outer, streams[1])), 0);
  State state = takeSoftmax(
      computeLogits(outer, raw),
      {{}, fill(getRows(), -FLT_MAX), fill(getRows(), 0), fill(results, 0)},
      fade);
  state.weights = narrow(state.weights);

  // Each step multiplies the values of the step before, while it takes its own
  // softmax.
  auto addStep = [&](Expression step, Tuple olds) -> Tuple {
    State old = State::of(olds);
    Value weights = toTile(b, old.weights);
    moveTo(step);
    Value keys = wait(1, outer, streams[1]), values;
    moveTo(step - 1);
    if (!operands[2].isDirect())
      values = wait(2, outer, streams[2]);
    auto turn = InTurnOp::create(b, {none.getType(), old.result.getType()});
    {
      OpBuilder::InsertionGuard guard(b);
      b.createBlock(&turn.getBody());
      Value first = score(keys);
      values = values ? values : wait(2, outer, streams[2]);
      YieldOp::create(b, {first, multiply(b, weights, values, old.result)});
    }
    moveTo(step);
    State next = takeSoftmax(
        computeLogits(outer, MmaWaitOp::create(b, turn.getResult(0), 1)), old,
        fade);
    next.result = mapElements(
        b, results, {MmaWaitOp::create(b, turn.getResult(1), 0), fade},
        [](auto x) { return x[0] * x[1]; });
    next.weights = narrow(next.weights);
    return next;
  };
  state = State::of(
      b.iterate(b.index(1), steps, b.index(1), Tuple(state), addStep));
  moveTo(steps - 1);
  Value weights = toTile(b, state.weights), values = wait(2, outer, streams[2]);
  state.result =
      MmaWaitOp::create(b, multiply(b, weights, values, state.result), 0);
  return state;
}

/// The last block of a head is in doubt if its result is not finite, and then
/// all others are too. Another block is if a hidden key has weight in any row.
void AttentionKernel::noteDoubt(Point &outer, const State &state,
                                ValueRange at) {
  // The exponential of this is zero in f32.
  constexpr double kWeightless = -200;
  Type f32 = b.getF32Type();
  Tuple ofRows = b.choose(
      isLastBlock(outer),
      [&] {
        Value zeros = mapElements(b, getTiling(query, column), state.result,
                                  [](auto x) { return x[0] * 0; });
        return Tuple{AccReduceOp::create(b, getRows().getType(f32),
                                         AllReduceOperation::ADD, zeros,
                                         MatrixDim::N)};
      },
      [&] {
        return Tuple{mapElements(b, getRows(), state.largest, [&](auto x) {
          return x[0].of(1).unless(
              x[0].of(logit.mask->hidden) - x[0] < kWeightless, 0);
        })};
      });
  Value doubt = AccReduceOp::create(
      b, AccType::get(b.getContext(), {1, 1}, f32), AllReduceOperation::ADD,
      ofRows.front(), MatrixDim::M);
  AccStoreOp::create(b, doubt, doubtTarget, at);
}

/// Gives the reductions of each row the values that they have in the source.
void AttentionKernel::storeStatistics(Point &outer, const State &state) {
  auto bind = [&](Point &row, ArrayRef<Expression> x) {
    Expression largest = x[0], sum = x[1], isHidden = sum == 0;
    auto evaluate = [&](Value value, Value given, Value number) {
      Point point(row, getAxes(key), Tuple(row.place.size(), b.index(0)));
      point.bind(given, convertTo(b, number, given.getType()));
      return b.of(convertTo(b, point.get(value), b.getF32Type()));
    };
    for (const Reduction &reduction : fusion.reductions) {
      if (&reduction == attention.values.reduction ||
          &reduction == attention.scores.reduction)
        continue;
      if (reduction.term.getType().isInteger(1)) {
        row.finish(reduction,
                   reduction.kind == Kind::AND ? isHidden : !isHidden);
      } else if (!reduction.isSum()) {
        Expression most = evaluate(logit.scaled, logit.unscaled, largest)
                              .unless(isHidden, -INFINITY);
        // A logit of infinity also makes the sum a NaN.
        row.finish(reduction,
                   skipsNaN(reduction.kind)
                       ? most
                       : most.unless((sum != sum) & (most < INFINITY), sum));
      } else {
        // The weight of the largest logit is 1 in the source.
        Expression factor = getFactor(largest),
                   one =
                       exp2(attention.values.element.isF32()
                                ? getLowering()
                                : largest.fma(factor, negate(largest, factor))),
                   ofHidden = evaluate(reduction.term, attention.logit,
                                       sum.of(-INFINITY));
        row.finish(reduction,
                   (sum / one)
                       .unless(isHidden, ofHidden)
                       .unless(b.getSize(fusion.sizes[key]) == 0, 0));
      }
    }
  };
  storeRows(outer, query, {state.largest, state.sum},
            llvm::filter_to_vector(listOutputs(fusion),
                                   [&](const Access *output) {
                                     return llvm::is_contained(
                                         attention.statistics, output->element);
                                   }),
            bind);
}

void AttentionKernel::run(Point &root, Tuple place, ValueRange doubtAt) {
  place[head] = place[column] = place[key] = b.index(0);
  Point outer(root, getAxes(batch), place);
  outer.place = place;
  // With no keys at all, there is nothing to divide. Tiles are then filled, but
  // a formula would have no element to read.
  Expression isEmpty = b.getSize(fusion.sizes[key]) == 0;
  bool mayOverrun =
      !fusion.getSize(fusion.kept).divide(fusion.sizes[key]) &&
      !(hasPlainScores() && operands[1].isDirect() && operands[2].isDirect());
  Tuple totals = b.choose(
      mayOverrun ? isEmpty : b.truth(false),
      [&] {
        TypedAttr zero = b.getF32FloatAttr(0);
        return Tuple{splat(b, getTiling(query, column), zero),
                     splat(b, getRows(), zero), splat(b, getRows(), zero)};
      },
      [&] {
        State state = attend(outer);
        return Tuple{state.result, state.largest, state.sum};
      });
  State state = {{}, totals[1], totals[2], totals[0]};
  if (needsCheck() && !repairs)
    noteDoubt(outer, state, doubtAt);
  if (partials) {
    Tiling whole = getTiling(query, column);
    for (auto [total, access, target] :
         llvm::zip(totals, partials->totals, partialTargets))
      AccStoreOp::create(
          b,
          AccBroadcastOp::create(b, totals[0].getType(), total, ValueRange()),
          target, locate(b, access, whole, place));
    return;
  }
  if (!attention.statistics.empty())
    storeStatistics(outer, state);
  Value share = mapElements(b, getRows(), state.sum,
                            [&](auto x) { return invert(x[0]); });
  epilogue->store(
      outer, {state.result, share}, [&](Point &point, ArrayRef<Expression> x) {
        point.finish(*attention.values.reduction, x[0] * x[1], true);
      });
}

/// Each thread takes one element of the result.
void AttentionKernel::launchMerge() {
  constexpr unsigned kThreads = 128;
  Expression count = b.getSize(fusion.getSize(fusion.kept));
  b.launch("merge", {divideUp(count, kThreads)}, kThreads, [&] {
    Expression number = b.getWorkgroup() * kThreads + b.getThread();
    b.when(number < count, [&] {
      Tuple place;
      b.delinearize(fusion, number,
                    orderAllAxes(fusion.outputs.front(), fusion.kept), {},
                    place);
      Point root(b, fusion), point(root, fusion.kept, place);
      place.emplace_back();
      SmallVector<Expression> all[3];
      for (int64_t part : llvm::seq(schedule.parts)) {
        place.back() = b.index(part);
        for (auto [list, access] : llvm::zip(all, partials->totals))
          list.push_back(b.of(b.load(access, place, {})));
      }
      auto &[results, largests, sums] = all;
      Expression largest = largests[0], result = largest.of(0), sum = result;
      for (Expression other : llvm::drop_begin(largests))
        largest = largest.apply<arith::MaxNumFOp>(other);
      for (int64_t part : llvm::seq(schedule.parts)) {
        Expression fade = getFade(largests[part], largest);
        result = results[part].fma(fade, result);
        sum = sums[part].fma(fade, sum);
      }
      point.finish(*attention.values.reduction, result * invert(sum), true);
      for (const Access &output : fusion.outputs)
        point.store(output);
    });
  });
}

void AttentionKernel::launch() {
  Expression blocks =
      divideUp(b.getSize(fusion.sizes[query]), schedule.queries);
  Blocks all(b, b.getSize(fusion.getSize(getAxes(batch))) * schedule.parts,
             blocks, logit.mask, schedule.persists);
  Value grid = all.countWorkgroups(schedule.residents);
  b.launch(repairs ? "repair" : "attention", {grid}, schedule.threads, [&] {
    SmallVector<Tuple> descriptors;
    for (const TileOperand &operand : operands)
      descriptors.push_back(operand.describe(b));
    logits = std::make_unique<TileResults>(b, fusion, attention.logit,
                                           getTiling(query, key));
    if (partials)
      for (const Access &total : ArrayRef(partials->totals).take_front(3))
        partialTargets.push_back(describe(b, total, getTiling(query, column)));
    else
      epilogue =
          std::make_unique<Epilogue>(b, fusion, getTiling(query, column),
                                     /*streams=*/false, attention.statistics);
    if (needsCheck() && !repairs)
      doubtTarget = DescriptorOp::create(
          b,
          DescriptorType::get(b.getContext(), {1, 1}, b.getF32Type(),
                              Layout::RowMajor),
          doubts, ValueRange(), Value(), TensorMapSwizzleKindAttr());
    rings.clear();
    for (auto [number, own] : llvm::enumerate(descriptors))
      rings.push_back(
          own.empty()
              ? Value()
              : RingOp::create(b, b.index(number ? schedule.stages : 1), own));
    Expression areSmall = b.truth(true);
    if (!magnitudes.empty()) {
      Expression most = b.of(memref::LoadOp::create(b, magnitudes[0]));
      areSmall = most * Value(memref::LoadOp::create(b, magnitudes[1])) <
                 *logit.mask->largestScore / double(schedule.head);
    }
    Point root(b, fusion);
    all.forEach([&](Expression task, Expression block) {
      Value own = task;
      Tuple place(fusion.sizes.size());
      if (partials)
        place.push_back(takeDigit(task, b.index(schedule.parts)));
      for (int axis : llvm::reverse(batch))
        place[axis] = takeDigit(task, b.getSize(fusion.sizes[axis]));
      place[query] = block * schedule.queries;
      auto isInDoubt = [&](Value number) {
        return b.of(memref::LoadOp::create(b, doubts, {own, number})) != 0;
      };
      Expression isWanted = b.truth(true);
      if (repairs) {
        isWanted = isInDoubt(block);
        isWanted = isWanted | isInDoubt(blocks - 1) | !areSmall;
        isWanted = isWanted & (block < blocks - 1);
      }
      b.when(isWanted, [&] { run(root, place, {own, block}); });
    });
  });
  if (partials)
    launchMerge();
}

void offload::launchAttention(KernelBuilder &b, const AttentionPlan &plan,
                              bool repairs) {
  AttentionKernel(b, plan, repairs).launch();
}
