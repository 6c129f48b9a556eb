//===- Plan.cpp - The workgroups of matrices times vectors ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/MatVec/Plan.h"

#include "Target/Rates.h"

#include <cmath>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

constexpr unsigned kUsualThreads = 256;

static unsigned bound(double number, unsigned least, unsigned most) {
  return unsigned(std::clamp<double>(number, least, most));
}

namespace {
/// The rows of all parts, and the most that any has of the rest.
struct Totals {
  explicit Totals(ArrayRef<Fusion> parts) {
    for (const Fusion &part : parts) {
      MatVecAxes axes(part);
      auto count = [&](Axes own) { return part.getSize(own).getStatic(); };
      rows += double(count(axes.rows));
      length = std::max(length, count(getAxes(orderColumns(part))));
      sums = std::max<unsigned>(sums, findRowSums(part).size());
      vectors = std::max<unsigned>(vectors, count(axes.vectors));
      fields = std::max(fields, axes.fields);
    }
  }
  /// The elements of the vectors that a lane holds for one step.
  unsigned countHeld(unsigned width) const {
    return width * fields * llvm::divideCeil(vectors, 8);
  }

  double rows = 0;
  int64_t length = 1;
  unsigned sums = 1, vectors = 1, fields = 1;
};
} // namespace

/// The more rows a workgroup has, the less often the vector is computed.
static MatVecPlan planForEach(const Target &target, ArrayRef<Fusion> parts,
                              unsigned width) {
  Totals all(parts);
  double length = double(all.length) / width;
  unsigned multiprocessors = getRates(target).multiprocessors;
  // With codes, the vector takes longer than a few rows do. So workgroups stay,
  // as many as the GPU runs at once.
  if (length <= kMostMatVecThreads &&
      llvm::all_of(parts, [&](const Fusion &part) {
        return MatVecAxes(part).fields * width >= kVectorBytes;
      })) {
    constexpr unsigned kBatch = 4;
    unsigned threads = llvm::alignTo(unsigned(std::ceil(length)),
                                     target.getWaveSize()),
             each = llvm::bit_floor(
                 bound(all.rows / 2 / multiprocessors, 1,
                       std::min<unsigned>(kBatch, kMostMatVecSums / all.sums))),
             slots = multiprocessors * (kMostMatVecThreads / threads);
    return {width, threads, each,
            bound(std::ceil(all.rows / each / slots), 1, threads / each)};
  }
  return {width,
          llvm::bit_ceil(bound(length, target.getWaveSize(), kUsualThreads)),
          llvm::bit_floor(bound(all.rows / 2 / multiprocessors, 1,
                                kMostMatVecSums / all.sums))};
}

static std::optional<Fragments> findUnit(const Target &target,
                                         const Fusion &part) {
  SmallVector<Factors, 2> factors =
      Factors::findAll(part, orderColumns(part).back());
  if (!MatVecAxes(part).vectors || factors.empty())
    return std::nullopt;
  return Fragments::find(target, factors.front().vector.getType());
}

/// The steps along a row of `part`, if the matrix unit can take its packets of
/// `width`. Otherwise 0.
static int64_t countSteps(const Target &target, const Fusion &part,
                          unsigned width) {
  SmallVector<int> columns = orderColumns(part);
  MatVecAxes axes(part);
  std::optional<Fragments> unit = findUnit(target, part);
  return unit && width * axes.fields % unit->depth == 0 &&
                 width * getElementBytes(axes.matrix) % 4 == 0 &&
                 part.sizes[columns.back()].isMultipleOf(int64_t(unit->parts) *
                                                         width)
             ? part.getSize(getAxes(columns)).getStatic() / unit->parts / width
             : 0;
}

SmallVector<int64_t, 4> offload::shapePartials(const Target &target,
                                               ArrayRef<Fusion> parts,
                                               MatVecPlan plan) {
  // The padding keeps the vectors of neighbouring lanes in different banks.
  constexpr unsigned kPadding = 4;
  Totals all(parts);
  return {all.sums, plan.threads / target.getWaveSize(), all.vectors,
          plan.rows + kPadding};
}

SmallVector<int64_t, 4> offload::shapeStages(const Target &target,
                                             ArrayRef<Fusion> parts,
                                             MatVecPlan plan) {
  constexpr int64_t kWords = kVectorBytes / 4;
  Totals all(parts);
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it has steps.
  Fragments unit = *findUnit(target, parts.front());
  return {
      2,
      plan.steps * llvm::divideCeilSigned<int64_t>(all.vectors, unit.vectors),
      llvm::divideCeilSigned<int64_t>(
          plan.width * all.fields / 2 + int64_t(unit.results.size()), kWords),
      target.getWaveSize() * kWords};
}

/// A thread that holds more elements than this needs twice the registers.
constexpr unsigned kUsualHeld = 32;
/// With splits, more vectors than this need all the registers of a thread.
constexpr unsigned kFewVectors = 16;

bool MatVecPlan::doublesLoads(const Fusion &part) const {
  Totals all(part);
  return all.vectors > kFewVectors && all.countHeld(width) <= 3 * kUsualHeld;
}

/// Whether the sums of `part` are all of codes, and it has no other reduction.
static bool sumsOnlyCodes(const Fusion &part) {
  SmallVector<Factors, 2> factors =
      Factors::findAll(part, orderColumns(part).back());
  return factors.size() == part.reductions.size() && factors.front().codes;
}

unsigned offload::countResidentThreads(ArrayRef<Fusion> parts,
                                       MatVecPlan plan) {
  if (plan.splits != 0)
    return std::max(plan.threads, Totals(parts).vectors > kFewVectors
                                      ? kUsualThreads
                                      : kUsualThreads * 3 / 2);
  return Totals(parts).countHeld(plan.width) > kUsualHeld ? kUsualThreads
                                                          : kMostMatVecThreads;
}

bool MatVecPlan::fits(const Target &target, ArrayRef<Fusion> parts) const {
  constexpr int64_t kMostWords = 10240;
  if (!llvm::isPowerOf2_32(width) || threads % target.getWaveSize() != 0)
    return false;
  if (steps == 0)
    return llvm::isPowerOf2_32(rows) && rows <= kMostMatVecSums &&
           rows * batches <= threads &&
           (batches == 1 || Totals(parts).length <= int64_t(threads) * width);
  unsigned subgroups = threads / target.getWaveSize();
  if (rows % (Fragments::kRows * (splits == 0 ? 1 : subgroups)) != 0 ||
      batches != 1 || llvm::any_of(parts, [&](const Fusion &part) {
        return llvm::divideCeil(countSteps(target, part, width), steps) <
               (splits == 0 ? subgroups : splits);
      }))
    return false;
  if (splits == 0)
    return llvm::product_of(shapePartials(target, parts, *this)) <= kMostWords;
  SmallVector<int64_t, 4> stages = shapeStages(target, parts, *this);
  return llvm::all_of(parts, sumsOnlyCodes) && stages[1] <= subgroups &&
         llvm::product_of(stages) <= kMostWords;
}

/// The microseconds in which memory gives the matrices.
static double estimateLoads(const Target &target, ArrayRef<Fusion> parts) {
  double bytes = 0;
  for (const Fusion &part : parts) {
    const Access &matrix = MatVecAxes(part).matrix;
    bytes += guess(part.getSize(getAxes(matrix.axes))) *
             getElementBytes(matrix) * double(findRowSums(part).size());
  }
  return bytes / getRates(target).memoryBytes;
}

/// The workgroups of the busiest multiprocessor, and the rounds that they take.
static std::pair<double, double> shareOut(const Target &target,
                                          ArrayRef<Fusion> parts,
                                          MatVecPlan plan, double groups) {
  double most = std::ceil(groups / getRates(target).multiprocessors);
  return {most, std::ceil(most /
                          std::floor(double(countResidentThreads(parts, plan)) /
                                     plan.threads))};
}

static double overlap(double busy, double loads) {
  return std::cbrt(std::pow(busy, 3) + std::pow(loads, 3));
}

/// In microseconds, for a plan with steps. The busiest multiprocessor issues
/// its work and waits for each trip's loads, while memory serves them all. The
/// constants are fitted to an H200, and scaled to the slower memory of an H100.
static double estimate(const Target &target, ArrayRef<Fusion> parts,
                       MatVecPlan plan) {
  constexpr double kOfTile = 2.7e-3, kOfCodes = 1.5e-3, kOfVectors = 1.2e-4,
                   kOfTrip = 0.9, kOfHalfLines = 1.1;
  double groups = 0, work = 0, trips = 0;
  bool hasNorm = false;
  for (const Fusion &part : parts) {
    MatVecAxes axes(part);
    auto sums = double(findRowSums(part).size());
    // Each reduction of the vectors loads them once more, and adds to their
    // formula.
    double own = std::ceil(guess(part.getSize(axes.rows)) / plan.rows),
           steps = double(countSteps(target, part, plan.width)),
           elements = plan.width * axes.fields,
           passes = 1 + 2 * (double(part.reductions.size()) - sums);
    groups += own;
    hasNorm |= passes > 1;
    work +=
        own * steps *
        (sums * plan.rows / Fragments::kRows *
             (kOfTile + kOfCodes * std::max(elements - 8, 0.0)) +
         kOfVectors * passes * elements * guess(part.getSize(axes.vectors)));
    trips = std::max(trips, std::ceil(steps * target.getWaveSize() /
                                      plan.threads / plan.steps) +
                                passes - 1);
  }
  auto [most, rounds] = shareOut(target, parts, plan, groups);
  return overlap(work / groups * most + rounds * trips * kOfTrip,
                 estimateLoads(target, parts) *
                     (plan.steps == 1 && !hasNorm ? kOfHalfLines : 1));
}

/// The same, for a plan with splits. Fitted to the same card.
static double estimateStaged(const Target &target, ArrayRef<Fusion> parts,
                             MatVecPlan plan) {
  constexpr double kOfTile = 8.5e-3, kOfHeld = 3.3e-4, kOfTrip = 0.92,
                   kOfRound = 1.9, kOfMerge = 1.6, kOfPartial = 5.2e-7;
  Totals all(parts);
  double groups = 0, trips = 0;
  for (const Fusion &part : parts) {
    groups += plan.splits *
              std::ceil(guess(part.getSize(MatVecAxes(part).rows)) / plan.rows);
    trips =
        std::max(trips, std::ceil(double(countSteps(target, part, plan.width)) /
                                  plan.steps / plan.splits));
  }
  auto [most, rounds] = shareOut(target, parts, plan, groups);
  double tiles = double(all.sums * plan.steps * plan.rows) / Fragments::kRows,
         busy = most * trips * tiles *
                    (kOfTile + kOfHeld * all.countHeld(plan.width)) +
                rounds * (trips * kOfTrip + kOfRound);
  return overlap(busy, estimateLoads(target, parts)) + kOfMerge +
         kOfPartial * plan.splits * all.sums * all.vectors * all.rows;
}

bool MatVecPlan::losesToTiles(const Target &target, const Fusion &part) const {
  // Tiles start later, may need a merge, and have no bare codes of 8 bits.
  constexpr double kOfTiles = 2.5;
  return steps == 0 || (getElementBytes(MatVecAxes(part).matrix) == 2 &&
                        MatVecAxes(part).fields == 1 &&
                        estimate(target, part, *this) >
                            1.03 * estimateLoads(target, part) + kOfTiles);
}

/// Empty if the matrix unit cannot take these parts, with packets of `width`.
static std::optional<MatVecPlan>
planForAll(const Target &target, ArrayRef<Fusion> parts, unsigned width) {
  // A subgroup has registers to load this many tiles of weights together.
  constexpr unsigned kTogether = 4;
  Totals all(parts);
  unsigned wave = target.getWaveSize(),
           resident = countResidentThreads(parts, {width}),
           held = kUsualHeld * (kMostMatVecThreads / resident) *
                  (parts.size() == 1 && all.sums == 1 ? 2 : 1);
  std::optional<MatVecPlan> best;
  for (unsigned tiles :
       llvm::seq_inclusive(1U, std::max(kTogether / all.sums, 1U)))
    for (unsigned threads : {kUsualThreads, resident}) {
      MatVecPlan plan = {width, threads, tiles * Fragments::kRows, 1, 1};
      while (plan.threads > wave && !plan.fits(target, parts))
        plan.threads -= wave;
      plan.steps = llvm::bit_floor(std::max(
          std::min(kTogether / (tiles * all.sums), held / all.countHeld(width)),
          1U));
      while (plan.steps > 1 && !plan.fits(target, parts))
        plan.steps /= 2;
      if (plan.fits(target, parts) &&
          (!best ||
           estimate(target, parts, plan) < estimate(target, parts, *best)))
        best = plan;
    }
  return best;
}

/// Gives `other`, unless a plan with splits is faster.
static MatVecPlan planStaged(const Target &target, ArrayRef<Fusion> parts,
                             MatVecPlan other) {
  // A subgroup has two tiles of weights, and loads whole lines of those.
  constexpr unsigned kTiles = 2, kSteps = 2, kMostSplits = 32;
  // Fewer vectors gain too little for a further launch.
  constexpr unsigned kLeastVectors = 9, kLeastSubgroups = 4;
  Totals all(parts);
  if (all.vectors < kLeastVectors || all.sums > kTiles)
    return other;
  MatVecPlan plan = {other.width, 0, 0, 1, kSteps}, best = other;
  // Each prepares at most one operand of a trip.
  auto subgroups = std::max<unsigned>(
      kLeastSubgroups, llvm::PowerOf2Ceil(shapeStages(target, parts, plan)[1]));
  plan.threads = subgroups * target.getWaveSize();
  plan.rows = subgroups * kTiles / all.sums * Fragments::kRows;
  double least = estimate(target, parts, other);
  while (++plan.splits <= kMostSplits && plan.fits(target, parts))
    if (double time = estimateStaged(target, parts, plan); time < least)
      std::tie(least, best) = std::pair(time, plan);
  return best;
}

/// A step must lie within one group of codes, so its packets may be narrower.
/// Where a lane has a whole row of a multiply, they are twice as wide.
MatVecPlan MatVecPlan::choose(const Target &target, ArrayRef<Fusion> parts,
                              unsigned width) {
  SmallVector<unsigned> widths;
  for (unsigned own = width; own != 0; own /= 2)
    widths.push_back(own);
  if (2 * width <= kVectorBytes && llvm::all_of(parts, [&](const Fusion &part) {
        int along = orderColumns(part).back();
        return llvm::all_of(part.inputs, [&](const Access &input) {
          return !takesVectors(input, along) ||
                 takesAlignedVectors(input, {along, 2 * width});
        });
      }))
    widths.push_back(2 * width);
  for (unsigned own : widths)
    if (std::optional<MatVecPlan> plan = planForAll(target, parts, own))
      return planStaged(target, parts, *plan);
  return planForEach(target, parts, width);
}
