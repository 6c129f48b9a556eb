//===- Plan.cpp - The tiles of a sum over scores --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Scores/Plan.h"

#include "Offload/Analysis/Casts.h"
#include "Offload/Analysis/Subscripts.h"
#include "Offload/Schedules/Fields.h"
#include "Offload/Schedules/Product/Kernel.h"
#include "Plan/Footprint.h"
#include "Plan/MatrixPlan.h"
#include "Tiles/IR/TileDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// What `op` gives where `known` holds, if all that is unknown is finite. Truth
/// values count as 0 and 1.
static std::optional<double> evaluate(Operation *op, const Mask &mask,
                                      const DenseMap<Value, double> &known) {
  auto get = [&](unsigned number) {
    Value value = op->getOperand(number);
    return known.lookup_or(value, findNumber(value).value_or(NAN));
  };
  auto onlyIf = [](bool holds, double value) {
    return holds ? std::optional(value) : std::nullopt;
  };
  if (isa<arith::ExtFOp, arith::TruncFOp, arith::NegFOp>(op))
    return onlyIf(get(0) == 0 || std::isinf(get(0)),
                  isa<arith::NegFOp>(op) ? -get(0) : get(0));
  if (isa<math::ExpOp>(op))
    return onlyIf(get(0) == -INFINITY, 0);
  if (isa<arith::AddFOp, arith::SubFOp>(op)) {
    bool swaps = isa<arith::AddFOp>(op) && get(1) == -INFINITY;
    return get(swaps) == -INFINITY ? onlyIf(!std::isinf(get(!swaps)), -INFINITY)
                                   : onlyIf(get(0) == 0 && get(1) == 0, 0);
  }
  if (isa<arith::MulFOp, arith::DivFOp>(op))
    return get(0) == -INFINITY
               ? onlyIf(get(1) > 0 && !std::isinf(get(1)), -INFINITY)
               : onlyIf(get(0) == 0 || (isa<arith::MulFOp>(op) && get(1) == 0),
                        0);
  if (auto choice = dyn_cast<arith::SelectOp>(op)) {
    double hidden = get(
        choice.getCondition() == mask.condition && mask.isVisibleIf ? 2 : 1);
    return onlyIf(
        hidden == get(2) ||
            (choice.getCondition() == mask.condition && !std::isnan(hidden)),
        hidden);
  }
  if (auto test = dyn_cast<arith::CmpFOp>(op);
      test && !std::isnan(get(0)) && !std::isnan(get(1)))
    return arith::applyCmpPredicate(test.getPredicate(), APFloat(get(0)),
                                    APFloat(get(1)));
  return std::nullopt;
}

/// Whether no term changes its sum where `mask` hides the scores.
static bool hidesAll(const Fusion &fusion, const ScoreSums &sums,
                     const Mask &mask) {
  DenseMap<Value, double> known;
  for (Operation &op : *fusion.body)
    if (std::optional<double> value = evaluate(&op, mask, known))
      known[op.getResult(0)] = *value;
  for (auto [number, term] : llvm::enumerate(sums.terms)) {
    Kind kind = sums.totals.empty() ? Kind::ADD : sums.totals[number]->kind;
    double neutral = kind == Kind::ADD || kind == Kind::OR ? 0
                     : kind == Kind::AND                   ? 1
                     : isMax(kind)                         ? -INFINITY
                                                           : NAN;
    if (known.lookup_or(term, NAN) != neutral)
      return false;
  }
  return true;
}

static std::optional<Mask> findMask(const Fusion &fusion, const ScoreSums &sums,
                                    int row) {
  for (auto choice : fusion.body->getOps<arith::SelectOp>()) {
    Mask mask = {choice};
    mask.condition = choice.getCondition();
    mask.isVisibleIf = findNumber(choice.getFalseValue()) == -INFINITY;
    mask.visible = choice->getOperand(mask.isVisibleIf ? 1 : 2);
    if (findNumber(choice->getOperand(mask.isVisibleIf ? 2 : 1)) != -INFINITY ||
        !matchBounds(fusion, row, sums.across, mask) ||
        !hidesAll(fusion, sums, mask))
      continue;
    if (auto sum = dyn_cast<arith::AddFOp>(*choice->user_begin());
        sum && choice->hasOneUse() && findNumber(mask.visible) == 0)
      std::tie(mask.masked, mask.visible) =
          std::pair(sum, sum.getOperand(sum.getLhs() == choice));
    return mask;
  }
  return std::nullopt;
}

ScoresPlan::ScoresPlan(const Target &target, const Fusion &fusion)
    : target(target), fusion(fusion),
      // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it was accepted.
      sums(*ScoreSums::match(fusion)),
      row(chooseTileAxis(fusion, sums.scores.front().sides[0], sums.rows)),
      batch(listAxes(fusion.kept & ~getAxes(row) & ~sums.columns)),
      mask(findMask(fusion, sums, row)) {
  if (sums.columns)
    column = listAxes(sums.columns).front();
  if (isAsynchronous())
    findLines();
  weighTerms();
}

void ScoresPlan::weighTerms() {
  // A scale, a mask, a softmax and its gradient take seven.
  constexpr int64_t kMostLightOps = 8;
  int64_t plain = 0, costly = 0;
  for (Value value : fusion.getSlice(sums.terms)) {
    Operation *op = value.getDefiningOp();
    if (!contains(fusion.getAxes(value), getAxes({row, sums.across})))
      continue;
    plain += isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp,
                 arith::MulIOp, math::FmaOp>(op);
    costly += isa<math::MathDialect>(op->getDialect()) &&
              !isa<math::FmaOp, math::AbsFOp>(op);
  }
  isHeavy = plain + costly > kMostLightOps;
  furtherTiles = costly > 1;
}

/// Loaded by the workers, they would wait for memory in each step.
void ScoresPlan::findLines() {
  constexpr size_t kMostLines = 4;
  for (Value value : fusion.getSlice(sums.terms)) {
    const Access *input = fusion.findInput(value);
    if (!input || !value.getType().isF32() || lines.size() == kMostLines ||
        (getAxes(input->axes) & getAxes({row, sums.across})) !=
            getAxes(sums.across) ||
        !takesAlignedVectors(*input, {sums.across, 4}))
      continue;
    Access &line = lines.emplace_back(*input);
    line.axes.push_back(row);
    line.view.sizes[row] = 1;
    line.view.strides[row] = 4;
  }
}

Tiling ScoresPlan::getTiling(int first, int second) const {
  auto size = [&](int axis) {
    return axis == row ? rows
           : axis == sums.across
               ? step
               : int64_t(llvm::alignTo(
                     std::max<int64_t>(
                         fusion.sizes[axis].getConstant().value_or(0), 1),
                     16));
  };
  return {{first, second}, {size(first), size(second)}};
}

/// Whether two factors are one input, but for the name of an axis.
static bool areSame(const Fusion &fusion, Value lhs, int ofLhs, Value rhs,
                    int ofRhs) {
  auto first = lhs.getDefiningOp<ReadOp>(),
       second = rhs.getDefiningOp<ReadOp>();
  if (!fusion.findInput(lhs) || !fusion.findInput(rhs) ||
      fusion.sizes[ofLhs] != fusion.sizes[ofRhs])
    return false;
  View own = fusion.findInput(lhs)->view, other = fusion.findInput(rhs)->view;
  std::swap(own.strides[ofLhs], own.strides[ofRhs]);
  return first.getType() == second.getType() && own.memref == other.memref &&
         own.offset == other.offset && own.strides == other.strides;
}

void ScoresPlan::tile() {
  kept.clear();
  streamed.clear();
  sources.clear();
  for (const Contraction &score : sums.scores) {
    int head = score.reduction->loops.front();
    kept.emplace_back(fusion, score.sides[0], getTiling(row, head));
    streamed.emplace_back(fusion, score.sides[1], getTiling(sums.across, head));
  }
  for (const Contraction &product : sums.products) {
    const Contraction *same =
        llvm::find_if(sums.scores, [&](const Contraction &score) {
          return areSame(fusion, score.sides[1], score.reduction->loops.front(),
                         product.sides[1], column);
        });
    sources.push_back(same == sums.scores.end() ? streamed.size()
                                                : same - sums.scores.begin());
    if (same == sums.scores.end())
      streamed.emplace_back(fusion, product.sides[1],
                            getTiling(column, sums.across));
  }
}

bool ScoresPlan::isAsynchronous() const {
  return llvm::all_of(
      llvm::concat<const Contraction>(sums.scores, sums.products),
      [&](const Contraction &product) {
        return plan::isAsynchronous(
            plan::findEngine(target, getElement(product.element)));
      });
}

bool ScoresPlan::takesWgmma() const {
  return isAsynchronous() && !target.has(Feature::Tcgen05);
}

/// Each subgroup has whole rows, and 16 of them where its lanes are few.
unsigned ScoresPlan::countThreads() const {
  constexpr int64_t kMostThreads = 256;
  return std::min(rows / 16 * target.getWaveSize(), kMostThreads);
}

/// Whether an upper bound on the workgroup memory is within the chip's.
bool ScoresPlan::fits() {
  tile();
  unsigned bytes = plan::boundFixedBytes(target) + plan::kSmallScratchBytes;
  auto add = [&](ArrayRef<TileOperand> operands, unsigned count) {
    for (const TileOperand &operand : operands) {
      bytes += count * plan::boundTileBytes(operand.getBytes() +
                                            target.has(Feature::Tdm) *
                                                operand.getBytes() / 2);
      if (!operand.isDirect())
        bytes += 4 * llvm::product_of(operand.getTiling().sizes) +
                 plan::boundExchangeBytes(64);
    }
  };
  add(kept, keptStages);
  add(streamed, stages);
  bytes += stages * lines.size() * plan::boundTileBytes(4 * step);
  if (stages > 2 || keptStages > 1)
    bytes += plan::boundStagingBytes(target, countThreads());
  // The terms pass through it, unless the matrix unit takes them as they are.
  for (const Contraction &product : sums.products)
    if (product.element.isF32() ||
        plan::findEngine(target, getElement(product.element)) ==
            plan::Engine::Plain)
      bytes += rows * (step + 8) * product.element.getIntOrFloatBitWidth() / 8;
  return bytes + plan::boundExchangeBytes(step) <=
         target.getWorkgroupMemoryLimit();
}

/// Of the columns of f32 that 16 rows may keep in the registers of a subgroup,
/// and of those that leave room to keep multiplies in flight.
constexpr int64_t kMostColumns = 448, kRoomyColumns = 384;
/// A shorter step reads workgroup memory faster than wgmma can.
constexpr int64_t kShortStep = 64;

/// A step keeps its scores, and half as much for each term of a product.
int64_t ScoresPlan::countColumns() const {
  auto products = int64_t(sums.products.size());
  return (products == 0 ? 0 : getTiling(row, column).sizes[1] * products) +
         step * (int64_t(sums.scores.size()) + furtherTiles) +
         step * products / 2;
}

void ScoresPlan::propose() {
  constexpr int64_t kMostStages = 4;
  auto bound = [&](int axis, int64_t least, int64_t most) {
    return std::clamp<int64_t>(
        llvm::PowerOf2Ceil(fusion.sizes[axis].getConstant().value_or(most)),
        least, most);
  };
  bool isAsync = isAsynchronous();
  rows = isAsync ? bound(row, target.has(Feature::Tcgen05) ? 128 : 64, 128)
                 : bound(row, 16, 64);
  step = bound(sums.across, 16, isAsync && !isHeavy ? 128 : 64);
  if (takesWgmma() && countColumns() > kRoomyColumns)
    step = std::min(step, kShortStep);
  // Only the asynchronous units take their operands without registers.
  while (step > 16 && countColumns() > kMostColumns - (isAsync ? 0 : 96))
    step /= 2;
  keptStages = 1;
  for (stages = takesWgmma() ? kMostStages : 2; stages > 2 && !fits();)
    --stages;
  while (!fits() && (rows > 16 || step > 16 || stages == 2)) {
    if (stages == 2 && (!isAsync || step == 16))
      stages = 1;
    else if (step > 16 && (isAsync || 2 * step > rows))
      step /= 2;
    else
      rows /= 2;
  }
}

/// Spends the registers and the memory that the tiles leave.
void ScoresPlan::arrange() {
  keptStages = 2;
  if (!takesWgmma() || !fits())
    keptStages = 1;
  bool isPlain = takesWgmma() && rows >= 64 &&
                 llvm::all_of(llvm::concat<TileOperand>(kept, streamed),
                              std::mem_fn(&TileOperand::isDirect));
  int64_t spare = kRoomyColumns - countColumns();
  overlaps = isPlain && !isHeavy && stages > 2 && spare >= 0;
  for (const TileOperand &operand : kept)
    spare -= operand.getBytes() / rows / 4;
  holdsKept = isPlain && step <= kShortStep && spare >= 0;
}

llvm::Error ScoresPlan::read(Attribute given) {
  propose();
  if (given)
    if (llvm::Error error = readFields(given, {{"rows", &rows, 16, 128},
                                               {"step", &step, 16, 128},
                                               {"stages", &stages, 1, 4}}))
      return error;
  if (!llvm::isPowerOf2_64(rows) || !llvm::isPowerOf2_64(step))
    return llvm::createStringError("its rows and its step must be powers of 2");
  if (!fits())
    return llvm::createStringError(
        "its tiles take more workgroup memory than " + target.getName() +
        " has");
  arrange();
  return llvm::Error::success();
}
