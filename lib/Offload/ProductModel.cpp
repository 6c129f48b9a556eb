//===- ProductModel.cpp - What a product's schedule costs -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/ProductModel.h"

#include "Target/Rates.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;
using plan::Engine;

std::string ProductSchedule::describe() const {
  return llvm::formatv("tiles of {0} x {1} x {2} in {3} stages, on {4} threads"
                       "{5}{6}{7}",
                       rows, columns, depth, stages, threads,
                       peers[0] > 1 ? ", in pairs that share their columns" : peers[1] > 1 ? ", in pairs that share their rows" : "",
                       swaps ? ", with the operands swapped" : "",
                       splits ? ", with each sum split among workgroups" : "");
}

llvm::Expected<ProductSchedule> offload::makeSchedule(const ProductFacts &facts,
                                                      unsigned rows,
                                                      unsigned columns,
                                                      unsigned depth, bool swaps) {
  constexpr unsigned kTileAlignment = 1024;
  const Target &target = facts.target;
  bool isAsync = isAsynchronous(facts.engine),
       hasMaps = target.has(Feature::Tma);
  unsigned limit = target.getWorkgroupMemoryLimit(),
           wave = target.getWaveSize(),
           height = facts.engine == Engine::Tcgen05 ? 128 : 64;
  ProductSchedule schedule = {rows, columns, depth};
  schedule.swaps = swaps;
  if (swaps && facts.products != 1)
    return llvm::createStringError("a pair of products cannot be swapped");
  schedule.persists = hasMaps && isAsync;
  unsigned down = schedule.swaps ? columns : rows;
  if (isAsync && down % height != 0)
    return llvm::createStringError(
        "%s takes a multiple of %u rows, or with swap = 1 of columns",
        stringify(facts.engine).data(), height);

  // With cp.async, registers need hold nothing but the sum and the operands.
  unsigned sums = rows * columns * facts.products * (1 + facts.promotes),
           mostHeld = isAsync || (facts.engine == Engine::MmaSync &&
                                  target.has(Feature::CpAsync) && !hasMaps)
                          ? 128
                          : 64;
  if (facts.engine == Engine::Wgmma)
    schedule.threads = down == 192 ? 384 : std::min(2 * down, 256U);
  else
    schedule.threads = sums > 4 * wave * mostHeld ? 8 * wave : 4 * wave;
  if (schedule.threads == 384)
    mostHeld = 96;
  if (sums > std::min(schedule.threads, 384U) * mostHeld ||
      (wave == 64 && schedule.threads > 256))
    return llvm::createStringError("its sums do not fit in the registers");
  if (!isAsync && rows * columns / 256 % (schedule.threads / wave) != 0)
    return llvm::createStringError(
        "%u subgroups cannot share it in squares of 16", schedule.threads / wave);

  unsigned stage = 0, reserved = hasMaps ? 4096 + 64 * schedule.threads : 0;
  for (auto [number, side] : llvm::enumerate(facts.sides)) {
    unsigned elements = (number == 0 ? rows : columns) * depth;
    stage += llvm::alignTo(elements * side.bytes, kTileAlignment);
    bool staysInRegisters =
        number == schedule.swaps && facts.engine != Engine::Plain;
    if (side.isComputed && !staysInRegisters)
      reserved += elements * facts.elementBytes * (number ? facts.products : 1);
    if (side.isComputed)
      reserved += 8 * kTileAlignment;
  }
  unsigned most = schedule.persists              ? 12
                  : target.has(Feature::CpAsync) ? 3
                  : target.has(Feature::LoadToLds) || target.has(Feature::Tdm)
                      ? 4
                      : 2;
  schedule.stages = std::min(most, (limit - std::min(limit, reserved)) /
                                       std::max(stage, kTileAlignment));
  if (schedule.stages < 2)
    return llvm::createStringError(
        "two stages do not fit in the workgroup memory");
  return schedule;
}

static double roundUp(double x) { return std::ceil(x); }
static double roundDown(double x) { return std::floor(x); }
static double atLeast(double x, double y) { return std::max(x, y); }
static double atMost(double x, double y) { return std::min(x, y); }
static Expression roundUp(Expression x) { return x.apply<math::CeilOp>(); }
static Expression roundDown(Expression x) { return x.apply<math::FloorOp>(); }
template <typename U>
static Expression atLeast(Expression x, U y) {
  return x.apply<arith::MaxNumFOp>(y);
}
template <typename U>
static Expression atMost(Expression x, U y) {
  return x.apply<arith::MinNumFOp>(y);
}

template <typename T>
static T countTiles(const ProductSchedule &schedule,
                    const ProductShape<T> &shape) {
  return atLeast(roundUp(shape.rows / (schedule.rows * schedule.peers[0])) *
                     roundUp(shape.columns / (schedule.columns * schedule.peers[1])) * shape.batch *
                     (schedule.peers[0] * schedule.peers[1]),
                 1);
}

template <typename T>
static T countSteps(const ProductSchedule &schedule,
                    const ProductShape<T> &shape) {
  return roundUp(shape.depth / schedule.depth) * shape.outer;
}

template <typename T>
T offload::countParts(const ProductFacts &, const ProductSchedule &schedule,
                      const ProductShape<T> &shape) {
  constexpr double kFewestSteps = 4;
  T slots = shape.multiprocessors * (schedule.persists ? 1 : 2);
  return atLeast(roundDown(atMost(slots / countTiles(schedule, shape),
                                  countSteps(schedule, shape) / kFewestSteps)),
                 1);
}

template <typename T>
T offload::estimateTime(const ProductFacts &facts,
                        const ProductSchedule &schedule,
                        const ProductShape<T> &shape) {
  // What a further launch, a load from memory, and a step of a loop take.
  constexpr double kLaunch = 2.0, kLatency = 0.8, kStep = 0.02;
  const Rates &rates = getRates(facts.target);
  double rows = schedule.rows, columns = schedule.columns * facts.products,
         depth = schedule.depth;
  // A subgroup reads its operands from workgroup memory, which a narrow tile
  // keeps busier than the matrix unit.
  double rate = facts.engine == Engine::Plain ? rates.plainMultiplyAdds
                : facts.elementBytes == 4 && facts.engine == Engine::Mfma
                    ? rates.matrixMultiplyAdds / 8
                    : rates.matrixMultiplyAdds * 2 / facts.elementBytes,
         across = schedule.swaps ? rows : schedule.columns,
         slowdown = isAsynchronous(facts.engine)
                        ? std::max(1.0, (64 + across) / (1.6 * across))
                        : 0.7 + 24 / rows + 24 / columns;
  double multiplying = rows * columns * depth / rate * slowdown + kStep,
         ofRows = rows * depth * facts.sides[0].bytes,
         ofColumns = schedule.columns * depth * facts.sides[1].bytes,
         fetched = ofRows / schedule.peers[1] + ofColumns / schedule.peers[0],
         inFlight = kLatency / (schedule.stages - 1) /
                    (schedule.persists ? 1 : 2),
         storing = rows * schedule.columns *
                   (schedule.splits ? 4 * facts.products : facts.resultBytes),
         ownCacheRate = 2 * rates.cacheBytes / rates.multiprocessors;

  T tasks = countTiles(schedule, shape), steps = countSteps(schedule, shape),
    parts = countParts(facts, schedule, shape);
  if (schedule.splits) {
    tasks = tasks * parts;
    steps = roundUp(steps / parts);
  }
  T rounds = roundUp(tasks / shape.multiprocessors), busy = tasks / rounds,
    step = atLeast(busy * (fetched / rates.cacheBytes),
                   std::max({multiplying, inFlight,
                             (ofRows + ofColumns) / ownCacheRate})),
    working = rounds * (steps * step + (storing / ownCacheRate + kLatency / 2)),
    streaming = (shape.rows * facts.sides[0].bytes +
                 shape.columns * facts.sides[1].bytes) *
                shape.depth * shape.outer * shape.batch / rates.memoryBytes,
    time = atLeast(working, streaming) + atMost(working, streaming) * 0.1;
  if (!schedule.splits)
    return time;
  return shape.rows * shape.columns * shape.batch * parts *
             (4 * facts.products / rates.memoryBytes) +
         time + kLaunch;
}

template double offload::countParts(const ProductFacts &,
                                    const ProductSchedule &,
                                    const ProductShape<double> &);
template Expression offload::countParts(const ProductFacts &,
                                        const ProductSchedule &,
                                        const ProductShape<Expression> &);
template Expression offload::estimateTime(const ProductFacts &,
                                          const ProductSchedule &,
                                          const ProductShape<Expression> &);

static SmallVector<ProductSchedule> listSchedules(const ProductFacts &facts) {
  constexpr unsigned kLargest = 256, kRoomyBytes = 128 << 10;
  bool isAsync = isAsynchronous(facts.engine),
       isRoomy = facts.target.getWorkgroupMemoryLimit() > kRoomyBytes && facts.engine != Engine::Plain;
  int64_t longest = llvm::PowerOf2Ceil(std::max<int64_t>(facts.depth, std::max(16U, 32 / facts.elementBytes)));
  SmallVector<ProductSchedule> schedules;
  auto add = [&](unsigned rows, unsigned columns, unsigned bytes, bool swaps) {
    std::optional<ProductSchedule> schedule = llvm::expectedToOptional(makeSchedule(
        facts, rows, columns, std::min<int64_t>(bytes / facts.elementBytes, longest), swaps));
    if (!schedule)
      return;
    for (bool splits : {false, true}) {
      schedule->splits = splits;
      schedules.push_back(*schedule);
      for (unsigned side : {0, 1})
        if (schedule->persists && !facts.sides[1 - side].isComputed && (side ? rows : columns) >= 64)
          schedules.emplace_back(*schedule).peers[side] = 2;
    }
  };
  for (unsigned rows = kLargest; rows != 0; rows -= 16) {
    for (unsigned columns = kLargest; columns != 0; columns -= 16) {
      if (!isAsync && llvm::isPowerOf2_32(rows * columns))
        add(rows, columns, isRoomy ? 128 : 64, false);
      for (bool swaps : {false, true})
        for (unsigned bytes : {128, 256})
          if (isAsync && (bytes == 128 || rows + columns <= 160))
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
  auto vary = [&](Field field, std::initializer_list<double> values) {
    if (shape.*field >= 0)
      return;
    for (const ProductShape<double> &old : std::exchange(shapes, {}))
      for (double value : values)
        shapes.emplace_back(old).*field = value;
  };
  vary(&ProductShape<double>::batch, {1, 24});
  vary(&ProductShape<double>::outer, {4});
  vary(&ProductShape<double>::rows,
       {8, 40, 120, 280, 600, 1100, 2500, 6000, 20000});
  vary(&ProductShape<double>::columns, {120, 400, 1100, 2500, 6000, 20000});
  vary(&ProductShape<double>::depth, {400, 2000, 8000, 50000});
  return shapes;
}

SmallVector<ProductSchedule>
offload::chooseSchedules(const ProductFacts &facts,
                         const ProductShape<double> &shape) {
  // Each further kernel must save this share of the time, over all the shapes.
  constexpr double kLeastGain = 0.02, kLaunch = 3;
  constexpr size_t kMostKernels = 8;
  SmallVector<ProductShape<double>, 0> shapes = sampleShapes(shape);
  SmallVector<ProductSchedule> all = listSchedules(facts), chosen;
  auto costs = llvm::map_to_vector(all, [&](const ProductSchedule &schedule) {
    return llvm::map_to_vector<0>(shapes, [&](const ProductShape<double> &own) {
      return std::log(estimateTime(facts, schedule, own) + kLaunch) /
             double(shapes.size());
    });
  });
  SmallVector<double, 0> best(shapes.size(), HUGE_VAL);
  auto getTotal = [&](ArrayRef<double> more) {
    double total = 0;
    for (auto [old, own] : llvm::zip_equal(best, more))
      total += std::min(old, own);
    return total;
  };
  while (!all.empty() && chosen.size() < kMostKernels) {
    const auto *next = llvm::min_element(costs, [&](auto &lhs, auto &rhs) {
      return getTotal(lhs) < getTotal(rhs);
    });
    if (getTotal(*next) + kLeastGain > getTotal(best))
      break;
    chosen.push_back(all[next - costs.begin()]);
    for (auto [old, own] : llvm::zip_equal(best, *next))
      old = std::min(old, own);
  }
  return chosen;
}
