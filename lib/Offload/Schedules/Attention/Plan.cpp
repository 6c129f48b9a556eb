//===- Plan.cpp - The axes and tiles of attention -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Attention/Plan.h"

#include "Offload/Schedules/Fields.h"
#include "Offload/Schedules/Product/Kernel.h"
#include "Plan/Footprint.h"
#include "Target/Rates.h"
#include "Tiles/IR/TileDialect.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// A thread of the merge loads them all at once.
constexpr int64_t kMostKeyParts = 32;

AttentionPlan::AttentionPlan(const Target &target, const Fusion &fusion)
    : target(target), fusion(fusion),
      attention(cantFail(Attention::match(fusion))),
      query(chooseTileAxis(fusion, attention.scores.sides[0],
                           attention.scores.own[0] & attention.values.own[0])),
      key(attention.key), head(attention.head),
      column(chooseTileAxis(fusion, attention.values.sides[1],
                            attention.values.own[1])),
      batch(listAxes(fusion.kept & ~getAxes({query, column}))),
      logit(fusion, attention, query) {}

Tiling AttentionPlan::getTiling(int rows, int columns) const {
  auto size = [&](int axis) {
    return axis == query  ? schedule.queries
           : axis == key  ? schedule.keys
           : axis == head ? schedule.head
                          : schedule.width;
  };
  return {{rows, columns}, {size(rows), size(columns)}};
}

void AttentionPlan::tile() {
  operands.clear();
  operands.emplace_back(fusion, attention.scores.sides[0],
                        getTiling(query, head));
  operands.emplace_back(fusion, attention.scores.sides[1],
                        getTiling(key, head));
  operands.emplace_back(fusion, attention.values.sides[1],
                        getTiling(column, key));
}

/// An upper bound on the workgroup memory.
unsigned AttentionPlan::countBytes() const {
  unsigned bytes = plan::boundFixedBytes(target),
           element = attention.values.element.getIntOrFloatBitWidth() / 8;
  const int64_t elements[] = {schedule.queries * schedule.head,
                              schedule.keys * schedule.head,
                              schedule.keys * schedule.width};
  for (auto [number, operand] : llvm::enumerate(operands)) {
    bytes +=
        plan::boundTileBytes(operand.getBytes() + target.has(Feature::Tdm) *
                                                      operand.getBytes() / 2) *
        (number ? schedule.stages : 1);
    if (!operand.isDirect())
      bytes += 4 * elements[number] + plan::boundExchangeBytes(64);
  }
  if (needsCheck())
    bytes += 256;
  // The weights pass through it, unless the matrix unit takes them as they are.
  if (element == 4 || getEngine() == plan::Engine::Plain)
    bytes += schedule.queries * (schedule.keys + 8) * element +
             plan::kSmallScratchBytes;
  return bytes;
}

bool AttentionPlan::hasPlainScores() const {
  const Reduction &sum = *attention.scores.reduction;
  return peelFloatCasts(logit.unscaled) == sum.getResult() &&
         sum.getResult().getType().isF32() &&
         findNumber(sum.getInits().front()) == 0;
}

plan::Engine AttentionPlan::getEngine() const {
  return plan::findEngine(target, getElement(attention.values.element));
}

bool AttentionPlan::isAsynchronous() const {
  return plan::isAsynchronous(getEngine());
}

static bool isLean(const Target &target, plan::Engine engine) {
  return engine == plan::Engine::MmaSync && target.has(Feature::CpAsync);
}

/// As in decoding.
constexpr int64_t kFewQueries = 32;

/// The tiles that are fastest, if they fit.
void AttentionPlan::propose() {
  auto bound = [&](int axis, int64_t most, int64_t unit) {
    int64_t size = fusion.sizes[axis].getConstant().value_or(most);
    return std::clamp<int64_t>(llvm::alignTo(size, unit), unit, most);
  };
  schedule.head = bound(head, 256, 16);
  schedule.width = bound(column, 256, 16);
  int64_t wider = std::max(schedule.head, schedule.width);
  plan::Engine engine = getEngine();
  bool isAsync = isAsynchronous(), lean = isLean(target, engine);
  schedule.persists = isAsync;
  schedule.stages = 2;
  if (isAsync) {
    schedule.queries =
        bound(query, 128, engine == plan::Engine::Wgmma ? 64 : 128);
    // Three groups that take turns on small heads are a sixth faster than two.
    // But their taller tile wastes more past the last query, and at a mask.
    int64_t count = fusion.sizes[query].getConstant().value_or(0);
    // A logit that loads needs registers for what it loads.
    SetVector<Value> slice = fusion.getSlice(
        {attention.logit, attention.scores.reduction->getInits().front()});
    bool loads = llvm::any_of(slice, [&](Value value) {
      return fusion.findInput(value) && (fusion.getAxes(value) & getAxes(key));
    });
    bool isLight =
        llvm::all_of(fusion.getSlice(logit.unscaled), [&](Value own) {
          Operation *op = own.getDefiningOp();
          return isa_and_present<arith::ConstantOp, arith::ExtFOp,
                                 arith::TruncFOp, arith::MulFOp>(op) ||
                 op == attention.scores.reduction->op;
        });
    if (engine == plan::Engine::Wgmma && wider <= 64 && isLight && !loads &&
        llvm::divideCeil(count, 128) * 148 >
            llvm::divideCeil(count, 192) * 192 + (logit.mask ? 384 : 0))
      schedule.queries = 192;
    // With short tiles, two small workgroups fit in the registers. But few
    // queries only wait for memory, which serves one workgroup with long tiles
    // of wide heads better.
    bool isCrowded = schedule.queries == 64 &&
                     (wider <= 64 || count > kFewQueries) &&
                     guess(fusion.getSize(getAxes(batch) | getAxes(key))) >
                         128 * getRates(target).multiprocessors,
         isShort = wider > 128 || (loads && wider > 64) || isCrowded;
    schedule.keys = bound(key, isShort ? 64 : 128, 16);
  } else {
    bool isTall = !attention.values.element.isF32() &&
                  engine != plan::Engine::Plain && wider <= (lean ? 64 : 128);
    schedule.queries = bound(query, isTall ? 128 : 64, 64);
    schedule.keys = llvm::PowerOf2Ceil(
        bound(key, wider <= (lean ? 128 : 64) ? 64 : 32, 16));
  }
}

bool AttentionPlan::chooseSchedule() {
  propose();
  bool isAsync = isAsynchronous();
  for (tile(); countBytes() > target.getWorkgroupMemoryLimit(); tile()) {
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
  finish();
  schedule.parts = chooseParts();
  return true;
}

/// Enough to fill the GPU, and more if a last round would leave much of it
/// idle.
int64_t AttentionPlan::chooseParts() const {
  // The merge takes about as long as this many tiles of keys.
  constexpr int64_t kOfMerge = 2;
  constexpr double kLeastGain = 1.1;
  int64_t steps = countMostParts();
  if (steps == 1 || fusion.sizes[query].getStatic() > kFewQueries)
    return 1;
  int64_t heads =
              std::max<int64_t>(fusion.getSize(getAxes(batch)).getStatic(), 1),
          slots =
              int64_t(getRates(target).multiprocessors) * schedule.residents;
  auto estimate = [&](int64_t parts) {
    return double(llvm::divideCeil(heads * parts, slots) *
                      (llvm::divideCeil(steps, parts) + 1) +
                  (parts > 1 ? kOfMerge : 0));
  };
  int64_t filling = std::clamp<int64_t>(slots / heads, 1, kMostKeyParts),
          best = estimate(filling) < estimate(1) ? filling : 1;
  for (int64_t parts : llvm::seq_inclusive(filling, kMostKeyParts))
    if (estimate(parts) * kLeastGain < estimate(best))
      best = parts;
  return int64_t(llvm::divideCeil(steps, llvm::divideCeil(steps, best)));
}

/// Each needs a tile of keys.
int64_t AttentionPlan::countMostParts() const {
  if (needsCheck() || !attention.statistics.empty() ||
      !fusion.getSize(fusion.kept).getConstant())
    return 1;
  return llvm::divideCeil(
      std::max<int64_t>(fusion.sizes[key].getConstant().value_or(1), 1),
      schedule.keys);
}

void AttentionPlan::finish() {
  // Each subgroup has whole rows.
  unsigned wave = target.getWaveSize(),
           most = isAsynchronous()                            ? 12
                  : isLean(target, getEngine()) || wave == 64 ? 4
                                                              : 8;
  schedule.threads = wave * std::min<int64_t>(schedule.queries / 16, most);
  // One group alone waits for each of its steps, and leaves room for another.
  schedule.residents =
      schedule.queries == 64 && schedule.keys <= 64 && isAsynchronous() &&
              2 * countBytes() < target.getWorkgroupMemoryLimit()
          ? 2
          : 1;
  // A block that is alone is the last, and would skip nothing.
  if (needsCheck() &&
      fusion.sizes[query].getConstant().value_or(INT64_MAX) <= schedule.queries)
    logit.mask.reset();
}

SmallVector<int64_t> AttentionPlan::listSizes(int axis) const {
  if (axis == key || !isAsynchronous())
    return {16, 32, 64, 128};
  if (getEngine() != plan::Engine::Wgmma)
    return {128};
  if (std::max(schedule.head, schedule.width) > 64)
    return {64, 128};
  return {64, 128, 192};
}

llvm::Error AttentionPlan::read(Attribute given, int64_t *repairs) {
  std::optional<Mask> mask = logit.mask;
  chooseSchedule();
  logit.mask = mask;
  AttentionTiles usual = schedule;
  int64_t stages = schedule.stages, parts = 0;
  SmallVector<Field> fields = {{"queries", &schedule.queries, 16, 192},
                               {"keys", &schedule.keys, 16, 128},
                               {"stages", &stages, 1 + isAsynchronous(), 2},
                               {"split", &parts, 1, kMostKeyParts}};
  if (repairs)
    fields.push_back({"repairs", repairs, 0, 1});
  if (llvm::Error error = readFields(given, fields))
    return error;
  schedule.stages = stages;
  for (auto [name, axis, own, other] :
       {std::tuple("queries", query, schedule.queries, usual.queries),
        std::tuple("keys", key, schedule.keys, usual.keys)})
    if (SmallVector<int64_t> sizes = listSizes(axis);
        own != other && !llvm::is_contained(sizes, own))
      return llvm::createStringError(
          llvm::formatv("its {0} must be one of {1}", name,
                        llvm::make_range(sizes.begin(), sizes.end())));
  tile();
  if (countBytes() > target.getWorkgroupMemoryLimit())
    return llvm::createStringError(
        "its tiles do not fit in the workgroup memory");
  finish();
  int64_t steps = countMostParts();
  if (parts > steps)
    return llvm::createStringError(
        "a split needs static sizes, no mask that needs a check, no stored "
        "statistics, and a tile of "
        "keys for each part");
  schedule.parts = llvm::divideCeil(
      steps, llvm::divideCeil(steps, parts ? parts : schedule.parts));
  return llvm::Error::success();
}
