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

/// The steps along a row of `part`, if the matrix unit can take its packets of
/// `width`. Otherwise 0.
static int64_t countSteps(const Target &target, const Fusion &part,
                          unsigned width) {
  SmallVector<int> columns = orderColumns(part);
  SmallVector<Factors, 2> factors = Factors::findAll(part, columns.back());
  MatVecAxes axes(part);
  std::optional<Fragments> unit;
  if (axes.vectors && !factors.empty())
    unit = Fragments::find(target, factors.front().vector.getType());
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

/// A thread that holds more elements than this needs twice the registers.
constexpr unsigned kUsualHeld = 32;

unsigned offload::countResidentThreads(ArrayRef<Fusion> parts,
                                       MatVecPlan plan) {
  return Totals(parts).countHeld(plan.width) > kUsualHeld ? kUsualThreads
                                                          : kMostMatVecThreads;
}

bool MatVecPlan::fits(const Target &target, ArrayRef<Fusion> parts) const {
  constexpr int64_t kMostPartials = 10240;
  if (!llvm::isPowerOf2_32(width * rows) || threads % target.getWaveSize() != 0)
    return false;
  if (steps == 0)
    return rows <= kMostMatVecSums && rows * batches <= threads &&
           (batches == 1 || Totals(parts).length <= int64_t(threads) * width);
  return rows % Fragments::kRows == 0 && batches == 1 &&
         llvm::product_of(shapePartials(target, parts, *this)) <=
             kMostPartials &&
         llvm::all_of(parts, [&](const Fusion &part) {
           int64_t all = countSteps(target, part, width);
           return all % steps == 0 &&
                  all / steps >= threads / target.getWaveSize();
         });
}

/// Empty if the matrix unit cannot take these parts, with packets of `width`.
static std::optional<MatVecPlan>
planForAll(const Target &target, ArrayRef<Fusion> parts, unsigned width) {
  // A subgroup loads this many tiles of weights together. A few multiprocessors
  // may be idle, since the others can draw the rate of memory.
  constexpr unsigned kTogether = 4;
  constexpr double kIdle = 1.15, kCrowded = 1.3;
  unsigned wave = target.getWaveSize();
  auto fits = [&](unsigned threads, unsigned rows, unsigned steps) {
    return MatVecPlan{width, threads, rows, 1, steps}.fits(target, parts);
  };
  if (!fits(wave, Fragments::kRows, 1))
    return std::nullopt;
  Totals all(parts);
  double share = all.rows / Fragments::kRows / getRates(target).multiprocessors;
  unsigned tiles = llvm::bit_floor(
               bound(share * kIdle, 1, std::max(kTogether / all.sums, 1U))),
           resident = countResidentThreads(parts, {width}),
           held = kUsualHeld * (kMostMatVecThreads / resident) *
                  (parts.size() == 1 && all.sums == 1 ? 2 : 1);
  MatVecPlan plan = {
      width, share / tiles > kCrowded ? kUsualThreads : resident,
      tiles * Fragments::kRows, 1,
      llvm::bit_floor(std::max(
          std::min(kTogether / (tiles * all.sums), held / all.countHeld(width)),
          1U))};
  while (!fits(wave, plan.rows, 1))
    plan.rows /= 2;
  while (!fits(plan.threads, plan.rows, 1))
    plan.threads -= wave;
  while (!plan.fits(target, parts))
    plan.steps /= 2;
  return plan;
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
      return *plan;
  return planForEach(target, parts, width);
}
