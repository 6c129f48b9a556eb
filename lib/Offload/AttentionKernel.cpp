//===- AttentionKernel.cpp - The kernel of attention ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The algorithm is FlashAttention's, and the schedule that of
// examples/attention.mlir, which is the easier one to read.
//
//===----------------------------------------------------------------------===//

#include "Offload/Attention.h"
#include "Offload/ProductKernel.h"
#include "llvm/Support/FormatVariadic.h"

#include <cfloat>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
struct AttentionSchedule {
  int64_t queries, keys, head, width;
  unsigned threads, stages;
  bool persists;
};

/// What a block of queries has gathered so far.
struct State {
  static State of(ValueRange all) { return {all[0], all[1], all[2], all[3]}; }
  operator Tuple() const { return {weights, largest, sum, result}; }

  /// The weights are still to be multiplied with their values.
  Value weights, largest, sum, result;
};

class AttentionKernel {
public:
  AttentionKernel(KernelBuilder &b, const Fusion &fusion);

  LogicalResult launch();

private:
  /// The axes of a tile, with their sizes in the schedule.
  Tiling getTiling(int rows, int columns) const;
  Tiling getRows() const { return {{query, key}, {schedule.queries, 1}}; }
  void tile();
  unsigned countBytes() const;
  bool chooseSchedule();

  void findVisibleKeys(Point &outer);
  Value computeLogits(Point &outer, Value scores);
  State takeSoftmax(Value logits, const State &old, Value &fade);
  Value wait(unsigned operand, Point &outer, Value stream);
  State attend(Point &outer, ArrayRef<Value> streams);
  void run(Point &root, Tuple place);

  KernelBuilder &b;
  const Fusion &fusion;
  Attention attention;
  int query, key, head, column;
  SmallVector<int> batch;
  Logit logit;
  AttentionSchedule schedule;

  /// Of the queries, the keys and the values.
  SmallVector<TileOperand, 3> operands;
  Tuple rings;
  std::unique_ptr<TileResults> logits;
  std::unique_ptr<Epilogue> epilogue;
  /// For the block of queries: its first key and its tiles of keys, and the
  /// most that each bound allows.
  Expression start, steps;
  SmallVector<Expression, 2> limits;
};
} // namespace

AttentionKernel::AttentionKernel(KernelBuilder &b, const Fusion &fusion)
    : b(b), fusion(fusion), attention(cantFail(Attention::match(fusion))),
      query(chooseTileAxis(fusion, attention.scores.sides[0],
                           attention.scores.own[0] & attention.values.own[0])),
      key(attention.key), head(attention.head),
      column(chooseTileAxis(fusion, attention.values.sides[1],
                            attention.values.own[1])),
      batch(listAxes(fusion.kept & ~getAxes({query, column}))),
      logit(fusion, attention, query) {}

Tiling AttentionKernel::getTiling(int rows, int columns) const {
  auto size = [&](int axis) {
    return axis == query  ? schedule.queries
           : axis == key  ? schedule.keys
           : axis == head ? schedule.head
                          : schedule.width;
  };
  return {{rows, columns}, {size(rows), size(columns)}};
}

void AttentionKernel::tile() {
  operands.clear();
  operands.emplace_back(fusion, attention.scores.sides[0],
                        getTiling(query, head));
  operands.emplace_back(fusion, attention.scores.sides[1],
                        getTiling(key, head));
  operands.emplace_back(fusion, attention.values.sides[1],
                        getTiling(column, key));
}

/// An upper bound on the workgroup memory.
unsigned AttentionKernel::countBytes() const {
  unsigned bytes = b.target.has(Feature::Tma) ? 4096 : 0,
           element = attention.values.element.getIntOrFloatBitWidth() / 8;
  const int64_t elements[] = {schedule.queries * schedule.head,
                              schedule.keys * schedule.head,
                              schedule.keys * schedule.width};
  for (auto [number, operand] : llvm::enumerate(operands)) {
    bytes += llvm::alignTo(operand.getBytes() + b.target.has(Feature::Tdm) *
                                                    operand.getBytes() / 2,
                           1024) *
             (number ? schedule.stages : 1);
    if (!operand.isDirect())
      bytes += 4 * elements[number] + 4096;
  }
  // The weights pass through it, unless the matrix unit takes them as they are.
  if (element == 4 ||
      findEngine(b, attention.values.element) == plan::Engine::Plain)
    bytes += schedule.queries * (schedule.keys + 8) * element + 2048;
  return bytes;
}

bool AttentionKernel::chooseSchedule() {
  auto bound = [&](int axis, int64_t most, int64_t unit) {
    int64_t size = fusion.sizes[axis].getConstant().value_or(most);
    return std::clamp<int64_t>(llvm::alignTo(size, unit), unit, most);
  };
  schedule.head = bound(head, 256, 16);
  schedule.width = bound(column, 256, 16);
  int64_t wider = std::max(schedule.head, schedule.width);
  plan::Engine engine = findEngine(b, attention.values.element);
  bool isAsync = isAsynchronous(engine) && !attention.values.element.isF32(),
       isLean =
           engine == plan::Engine::MmaSync && b.target.has(Feature::CpAsync);
  unsigned wave = b.target.getWaveSize();
  schedule.persists = isAsync;
  schedule.stages = 2;
  if (isAsync) {
    schedule.queries =
        bound(query, 128, engine == plan::Engine::Wgmma ? 64 : 128);
    // Three groups that take turns on small heads are a sixth faster than two.
    // But their taller tile wastes more past the last query, and at a mask.
    int64_t count = fusion.sizes[query].getConstant().value_or(0);
    if (engine == plan::Engine::Wgmma && wider <= 64 && logit.scale &&
        llvm::divideCeil(count, 128) * 148 >
            llvm::divideCeil(count, 192) * 192 + (logit.condition ? 384 : 0))
      schedule.queries = 192;
    // A logit that loads needs registers for what it loads.
    bool loads =
        llvm::any_of(fusion.getSlice(attention.logit), [&](Value value) {
          return fusion.findInput(value) &&
                 (fusion.getAxes(value) & getAxes(key));
        });
    schedule.keys =
        bound(key, wider > 128 || (loads && wider > 64) ? 64 : 128, 16);
  } else {
    bool isTall = !attention.values.element.isF32() &&
                  engine != plan::Engine::Plain && wider <= (isLean ? 64 : 128);
    schedule.queries = bound(query, isTall ? 128 : 64, 64);
    schedule.keys = llvm::PowerOf2Ceil(
        bound(key, wider <= (isLean ? 128 : 64) ? 64 : 32, 16));
  }
  for (tile(); countBytes() > b.target.getWorkgroupMemoryLimit(); tile()) {
    if (schedule.stages == 2 && !isAsync)
      schedule.stages = 1;
    else if (schedule.keys > 16 &&
             (isAsync || 2 * schedule.keys > schedule.queries))
      schedule.keys = llvm::PowerOf2Ceil(schedule.keys) / 2;
    else if (schedule.queries > 16 && !isAsync)
      schedule.queries /= 2;
    else
      return false;
  }
  // Each subgroup has whole rows.
  unsigned most = isAsync ? 12 : isLean || wave == 64 ? 4 : 8;
  schedule.threads = wave * std::min<int64_t>(schedule.queries / 16, most);
  return true;
}

void AttentionKernel::findVisibleKeys(Point &outer) {
  Expression first(b, outer.place[query]),
      keys(b, b.getSize(fusion.sizes[key])), end = keys;
  start = first.of(0);
  limits.clear();
  Point corner(outer, getAxes({query, key}), Tuple(outer.place.size(), start));
  for (const Logit::Bound &bound : logit.bounds) {
    auto get = [&](Value value) {
      return Expression(b, corner.get(value)).toIndex();
    };
    Expression rhs = get(bound.rhs),
               limit = limits.emplace_back(rhs - get(bound.lhs) + bound.slack);
    if (bound.sign < 0) {
      start = start.apply<arith::MaxSIOp>(first - limit);
      continue;
    }
    Expression own =
        end.apply<arith::MinSIOp>(first + limit + schedule.queries);
    // If a query sees no key, then all its finite logits count alike.
    end = logit.hidesFinitely ? own.unless(first + limit < 0, end) : own;
  }
  start = b.of(start) / schedule.keys * schedule.keys;
  steps = divideUp(b.of((end - start).apply<arith::MaxSIOp>(1)), schedule.keys);
}

/// Only a tile at the last key or at the edge of the mask pays for those.
Value AttentionKernel::computeLogits(Point &outer, Value scores) {
  Tiling tiling = getTiling(query, key);
  Expression first(b, outer.place[key]),
      distance = first - outer.place[query],
      left = Expression(b, b.getSize(fusion.sizes[key])) - first,
      isCut =
          fusion.sizes[key].isMultipleOf(schedule.keys) && logit.bounds.empty()
              ? b.truth(false)
              : left < schedule.keys;
  for (auto [bound, limit] : llvm::zip_equal(logit.bounds, limits))
    isCut = isCut |
            ((bound.sign > 0 ? distance + (schedule.keys - 1)
                             : distance * -1 + (schedule.queries - 1)) > limit);
  auto hide = [&](Value value, Expression i, Expression j) -> Value {
    Expression row(b, i), own(b, j), last = left - 1,
                                     never = b.of(value).of(-INFINITY);
    if (logit.scale)
      for (auto [bound, limit] : llvm::zip_equal(logit.bounds, limits)) {
        if (bound.sign > 0)
          last = last.apply<arith::MinSIOp>(limit - distance + row);
        else
          value = b.of(value).unless(own < row - (limit + distance), never);
      }
    return b.of(value).unless(own > last, never);
  };
  auto widen = [&](Value value) {
    return Combiner::convert(b, value, b.getF32Type());
  };
  Tuple inputs = logits->load(outer, scores);
  // ptxas serializes all multiplies if a sum is rounded while others are in
  // flight, but not once a zero has been added to it.
  Value sum = attention.scores.reduction->getResult();
  bool isRounded = !sum.getType().isF32() ||
                   llvm::any_of(sum.getUsers(), llvm::IsaPred<arith::TruncFOp>);
  auto compute = [&](bool isWhole) -> Value {
    if (logit.scale)
      return isWhole ? scores
                     : mapElements(b, tiling, scores, [&](auto arguments) {
                         return hide(arguments[0], arguments[1], arguments[2]);
                       });
    return logits->formula.compute(
        outer, attention.logit, inputs,
        [&](Point &point, ArrayRef<Expression> arguments) {
          point.finish(*attention.scores.reduction, arguments[0],
                       /*startsAtZero=*/!isRounded);
          if (isWhole && logit.condition)
            point.bind(logit.condition, b.truth(logit.isVisibleIf));
        },
        [&](Value value, Expression i, Expression j) {
          return isWhole ? widen(value) : hide(widen(value), i, j);
        },
        isWhole ? getAxes(key) : 0);
  };
  return b
      .choose(
          isCut, [&] { return Tuple{compute(false)}; },
          [&] { return Tuple{compute(true)}; })
      .front();
}

/// One step of the online softmax, in powers of 2. `fade` is the factor by
/// which all that was added before must shrink.
State AttentionKernel::takeSoftmax(Value given, const State &old, Value &fade) {
  Tiling scores = getTiling(query, key), rows = getRows();
  double scale = logit.scale.value_or(1) * llvm::numbers::log2e;
  auto reduce = [&](AllReduceOperation kind, Value value) -> Value {
    return AccReduceOp::create(b, rows.getType(b.getF32Type()), kind, value,
                               MatrixDim::N);
  };
  auto exp2 = [&](Value exponent) -> Value {
    return math::Exp2Op::create(b, exponent, arith::FastMathFlags::afn);
  };
  using Elements = ArrayRef<Expression>;
  State next = old;
  // Other logits may be too large to scale before the largest is taken away.
  next.largest = mapElements(
      b, rows, {old.largest, reduce(AllReduceOperation::MAXNUMF, given)},
      [&](Elements x) {
        return x[0].apply<arith::MaxNumFOp>(logit.scale ? x[1] * scale : x[1]);
      });
  next.weights = mapElements(b, scores, {given, next.largest}, [&](Elements x) {
    return exp2(logit.scale ? x[0].fma(scale, x[1].apply<arith::NegFOp>())
                            : (x[0] - x[1]) * scale);
  });
  fade = mapElements(b, rows, {old.largest, next.largest}, [&](Elements x) {
    return exp2(logit.scale ? x[0] - x[1] : (x[0] - x[1]) * scale);
  });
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

State AttentionKernel::attend(Point &outer, ArrayRef<Value> streams) {
  Tiling scores = getTiling(query, key), results = getTiling(query, column);
  Type element = attention.values.element;
  auto fill = [&](Tiling tiling, float value) {
    return splat(b, tiling, b.getF32FloatAttr(value));
  };
  auto narrow = [&](Value weights) {
    return element.isF32() ? weights
                           : mapElements(b, scores, weights, [&](auto x) {
                               return Combiner::convert(b, x[0], element);
                             });
  };
  auto toTile = [&](Value weights) -> Value {
    return AccToTileOp::create(
        b, TileType::get(b.getContext(), scores.sizes, element, {}), weights);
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
    Value weights = toTile(old.weights);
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
  Value weights = toTile(state.weights), values = wait(2, outer, streams[2]);
  state.result =
      MmaWaitOp::create(b, multiply(b, weights, values, state.result), 0);
  return state;
}

void AttentionKernel::run(Point &root, Tuple place) {
  place[head] = place[column] = place[key] = b.index(0);
  Point outer(root, getAxes(batch), place);
  outer.place = place;
  findVisibleKeys(outer);
  Tuple streams;
  for (auto [number, ring] : llvm::enumerate(rings))
    streams.push_back(
        !ring ? Value()
              : createStream(b, ring, number ? steps : b.index(1),
                             [&, number = number](Expression step) {
                               Tuple at = place;
                               at[key] = step * schedule.keys + start;
                               return operands[number].locate(at);
                             }));
  State state = attend(outer, streams);
  // With no keys at all, there is nothing to divide.
  Expression isEmpty = b.getSize(fusion.sizes[key]) == 0;
  Value share = mapElements(b, getRows(), state.sum, [&](auto x) {
    Value inverse =
        arith::DivFOp::create(b, x[0].of(1), x[0], arith::FastMathFlags::afn);
    return b.of(inverse).unless(isEmpty, 0);
  });
  epilogue->store(
      outer, {state.result, share}, [&](Point &point, ArrayRef<Expression> x) {
        point.finish(*attention.values.reduction, x[0] * x[1], true);
      });
}

LogicalResult AttentionKernel::launch() {
  if (!chooseSchedule())
    return b.emitError() << "this attention takes more workgroup memory than "
                         << b.target.getName()
                         << " has; compute its operands in ops of their own";
  b.note(llvm::formatv("the scores stay on the chip, in tiles of {0} queries x "
                       "{1} keys, on {2} threads",
                       schedule.queries, schedule.keys, schedule.threads));
  if (logit.condition)
    b.note("tiles that the mask hides are skipped");

  // A workgroup that stays takes blocks of queries in pairs, one from the end
  // and one from the start. Under a causal mask, all pairs take equally long.
  Expression blocks =
                 divideUp(b.getSize(fusion.sizes[query]), schedule.queries),
             heads = b.getSize(fusion.getSize(getAxes(batch))), each = blocks;
  bool pairs = schedule.persists && logit.bounds.size() == 1;
  if (pairs)
    each = each.unless(heads * blocks > Value(MultiprocessorsOp::create(b)),
                       divideUp(blocks, 2));
  Expression tasks = heads * each;
  Value grid = countWorkgroups(b, tasks, schedule.persists);
  b.launch("attention", {grid}, schedule.threads, [&] {
    SmallVector<Tuple> descriptors;
    for (const TileOperand &operand : operands)
      descriptors.push_back(operand.describe(b));
    logits = std::make_unique<TileResults>(b, fusion, attention.logit,
                                           getTiling(query, key));
    epilogue = std::make_unique<Epilogue>(b, fusion, getTiling(query, column));
    for (auto [number, own] : llvm::enumerate(descriptors))
      rings.push_back(
          own.empty()
              ? Value()
              : RingOp::create(b, b.index(number ? schedule.stages : 1), own));
    Point root(b, fusion);
    forEachTask(b, tasks, schedule.persists, [&](Expression task) {
      Expression early = takeDigit(task, each), late = blocks - 1 - early;
      Tuple place(fusion.sizes.size());
      for (int axis : llvm::reverse(batch))
        place[axis] = takeDigit(task, b.getSize(fusion.sizes[axis]));
      auto runBlock = [&](Expression block) {
        place[query] = block * schedule.queries;
        run(root, place);
      };
      if (!pairs)
        return runBlock(late);
      b.iterate(b.index(0), b.index(2).unless(late < each, 1), b.index(1), {},
                [&](Expression part, Tuple) {
                  return runBlock(early.unless(part == 0, late)), Tuple();
                });
    });
  });
  return success();
}

LogicalResult offload::launchAttention(KernelBuilder &b, const Fusion &fusion) {
  return AttentionKernel(b, fusion).launch();
}
