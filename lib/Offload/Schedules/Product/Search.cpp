//===- Search.cpp - Finds the best schedules of a product -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Product/Model.h"

#include "Dialect/PeerStride.h"
#include "Target/Rates.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;
using plan::Engine;

/// Only the workers of `wgmma` have room for a residual beside the largest
/// sums. Two groups of workers share an accumulator of `tcgen05` by halves, or
/// else each holds all of it.
static bool tendsToSpill(const ProductFacts &facts,
                         const ProductSchedule &schedule) {
  constexpr unsigned kMostWords = 160;
  unsigned each = schedule.rows * schedule.columns / schedule.threads;
  return (facts.engine != Engine::Wgmma &&
          each + each * facts.residualBytes / 4 > kMostWords) ||
         (facts.engine == Engine::Tcgen05 && schedule.threads == 256 &&
          (schedule.swaps ? schedule.columns : schedule.rows) == 128 &&
          (schedule.swaps ? schedule.rows : schedule.columns) % 32 != 0);
}

SmallVector<ProductSchedule>
offload::listSchedules(const ProductFacts &facts,
                       const ProductShape<double> &shape) {
  constexpr unsigned kLargest = 256, kRoomyBytes = 128 << 10;
  bool isAsync = isAsynchronous(facts.engine),
       isRoomy = facts.target.getWorkgroupMemoryLimit() > kRoomyBytes &&
                 facts.engine != Engine::Plain;
  int64_t longest = llvm::PowerOf2Ceil(
      std::max(facts.depth, getLeastDepth(facts.elementBytes)));
  // The bytes of a step. The last of each tap should not be half empty.
  SmallVector<unsigned> steps = {128, 256};
  if (facts.takesThirds)
    steps = {64, 128, 256};
  int64_t row =
      std::max(facts.channels[0], facts.channels[1]) * facts.elementBytes;
  if (row > 64 && row < 512 && (row - 1) % 128 < 64 && !facts.takesThirds)
    steps.append({64, 192});
  unsigned usual = !isRoomy || facts.takesThirds ? 64
                   : facts.elementBytes == 8 && facts.target.has(Feature::Tma)
                       ? 256
                       : 128;
  SmallVector<ProductSchedule> schedules;
  auto add = [&](unsigned rows, unsigned columns, unsigned bytes, bool swaps) {
    // Bare codes are the operand that stays in registers.
    if (facts.bareSide >= 0 && isAsync && swaps != facts.bareSide)
      return;
    std::optional<ProductSchedule> schedule =
        llvm::expectedToOptional(makeSchedule(
            facts, rows, columns,
            std::gcd(facts.block,
                     std::clamp<int64_t>(bytes / facts.elementBytes /
                                             std::max(facts.fields / 2, 1U),
                                         16, longest)),
            swaps));
    if (!schedule || tendsToSpill(facts, *schedule))
      return;
    size_t first = schedules.size();
    schedules.push_back(*schedule);
    // Each of these adds a changed copy of all the schedules of this tile so
    // far.
    auto vary = [&](bool isPossible,
                    function_ref<bool(ProductSchedule &)> change) {
      for (size_t number :
           llvm::seq(first, isPossible ? schedules.size() : first))
        if (ProductSchedule copy = schedules[number]; change(copy))
          schedules.push_back(copy);
    };
    vary(true, [](ProductSchedule &own) { return own.splits = true; });
    std::array tiles = {std::ceil(shape.rows / rows),
                        std::ceil(shape.columns / columns)};
    for (unsigned side : {0, 1})
      for (unsigned peers : {2, 4})
        vary(schedule->persists && !facts.sides[1 - side].isComputed &&
                 (side ? rows : columns) >= 32 &&
                 ((side ? shape.columns : shape.rows) < 0 ||
                  peers <= tiles[side]),
             [&](ProductSchedule &own) {
               return std::exchange(own.peers[side], peers) == 1 &&
                      own.getCluster() <= kLargestCluster;
             });
    vary(facts.engine == Engine::Wgmma && schedule->threads == 128 &&
             !facts.sides[0].isComputed && !facts.sides[1].isComputed,
         [&](ProductSchedule &own) {
           unsigned half = facts.target.getWorkgroupMemoryLimit() / 2 - 3584,
                    staged = std::min(llvm::bit_ceil(2 * rows * columns),
                                      32U << 10) +
                             own.streams * rows * columns * facts.residualBytes;
           own.stages = (half - std::min(half, staged)) /
                        (own.depth * (rows * facts.sides[0].bytes +
                                      columns * facts.sides[1].bytes));
           return own.leavesRoom =
                      own.stages > 2 && own.stages < schedule->stages;
         });
  };
  for (unsigned rows = kLargest; rows != 0; rows -= 16) {
    for (unsigned columns = kLargest; columns != 0; columns -= 16) {
      if (!isAsync && llvm::isPowerOf2_32(rows * columns))
        add(rows, columns, usual, facts.bareSide == 1);
      for (bool swaps : {false, true})
        for (unsigned bytes : steps)
          if (isAsync && (bytes < 256 || rows + columns <= 160))
            add(rows, columns, bytes, swaps);
    }
  }
  return schedules;
}

/// Shapes that cover what the open sizes of `shape` are likely to be.
static SmallVector<ProductShape<double>, 0>
sampleShapes(const ProductShape<double> &shape) {
  using Field = double ProductShape<double>::*;
  SmallVector<ProductShape<double>, 0> shapes = {shape};
  SmallVector<Field> fields;
  auto vary = [&](Field field, std::initializer_list<double> values) {
    if (shape.*field >= 0)
      return;
    for (const ProductShape<double> &old : std::exchange(shapes, {}))
      for (double value : values)
        shapes.emplace_back(old).*field = value;
    fields.push_back(field);
  };
  vary(&ProductShape<double>::batch, {1, 24});
  vary(&ProductShape<double>::outer, {4});
  vary(&ProductShape<double>::rows,
       {8, 40, 120, 280, 600, 1100, 2500, 6000, 20000});
  vary(&ProductShape<double>::columns, {120, 400, 1100, 2500, 6000, 20000});
  vary(&ProductShape<double>::depth, {400, 2000, 8000, 50000});
  if (fields.empty())
    return shapes;
  // Each value comes many times, and is spread over an octave, so that no tile
  // wins by dividing it.
  size_t fewest = fields.size() > 2 ? 800 : 64;
  do
    shapes.append(SmallVector<ProductShape<double>, 0>(shapes));
  while (shapes.size() < fewest);
  double phase = 0;
  for (ProductShape<double> &own : shapes)
    for (Field field : fields)
      own.*field =
          std::round(own.*field *
                     std::exp2(std::remainder(phase += llvm::numbers::phi, 1)));
  return shapes;
}

double offload::estimateMean(const ProductFacts &facts,
                             ArrayRef<ProductSchedule> schedules,
                             const ProductShape<double> &shape) {
  SmallVector<ProductShape<double>, 0> shapes = sampleShapes(shape);
  double sum = 0;
  for (const ProductShape<double> &own : shapes) {
    double least = HUGE_VAL;
    for (const ProductSchedule &schedule : schedules)
      least = std::min(least, estimateTime(facts, schedule, own));
    sum += std::log(least);
  }
  return std::exp(sum / double(shapes.size()));
}

SmallVector<ProductSchedule>
offload::chooseSchedules(const ProductFacts &facts,
                         const ProductShape<double> &shape) {
  // Each further kernel must lower the mean cost by this much.
  bool isOpen = shape.rows < 0 && shape.columns < 0 && shape.depth < 0;
  double leastGain = isOpen ? 0.0001 : shape.columns < 0 ? 0.003 : 0.015;
  size_t most = isOpen && isAsynchronous(facts.engine) ? 48 : 16;
  SmallVector<ProductShape<double>, 0> shapes = sampleShapes(shape);
  SmallVector<ProductSchedule> all = listSchedules(facts, shape), chosen;
  auto costs = llvm::map_to_vector(all, [&](const ProductSchedule &schedule) {
    return llvm::map_to_vector<0>(shapes, [&](const ProductShape<double> &own) {
      return std::log(estimateTime(facts, schedule, own));
    });
  });
  // The cost is the share of the time that is lost, and counts more if large.
  for (size_t number : llvm::seq(shapes.size())) {
    double least = HUGE_VAL;
    for (ArrayRef<double> own : costs)
      least = std::min(least, own[number]);
    for (MutableArrayRef<double> own : costs) {
      double lost = own[number] - least;
      own[number] = lost * (1 + 8 * lost) / double(shapes.size());
    }
  }
  SmallVector<double, 0> best(shapes.size(), HUGE_VAL);
  auto getTotal = [&](ArrayRef<double> more) {
    double total = 0;
    for (auto [old, own] : llvm::zip_equal(best, more))
      total += std::min(old, own);
    return total;
  };
  while (!all.empty() && chosen.size() < most) {
    const auto *next = llvm::min_element(costs, [&](auto &lhs, auto &rhs) {
      return getTotal(lhs) < getTotal(rhs);
    });
    if (getTotal(*next) + leastGain > getTotal(best))
      break;
    chosen.push_back(all[next - costs.begin()]);
    for (auto [old, own] : llvm::zip_equal(best, *next))
      old = std::min(old, own);
  }
  return chosen;
}
