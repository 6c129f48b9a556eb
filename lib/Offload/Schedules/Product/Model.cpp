//===- Model.cpp - What a product's schedule costs ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Product/Model.h"

#include "Dialect/PeerStride.h"
#include "Offload/Schedules/Product/Thirds.h"
#include "Plan/Footprint.h"
#include "Target/Rates.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;
using plan::Engine;

std::string ProductSchedule::describe() const {
  return llvm::formatv(
      "tiles of {0} x {1} x {2} in {3} stages, on {4} threads"
      "{5}{6}{7}{8}",
      rows, columns, depth, stages, threads,
      getCluster() > 1
          ? llvm::formatv(", in clusters of {0} x {1} that share their loads",
                          peers[0], peers[1])
                .str()
          : "",
      swaps ? ", with the operands swapped" : "",
      splits ? ", with each sum split among workgroups" : "",
      takesThirds ? ", with each f32 cut in thirds of bf16" : "");
}

llvm::Expected<ProductSchedule>
offload::makeSchedule(const ProductFacts &facts, unsigned rows,
                      unsigned columns, unsigned depth, bool swaps,
                      unsigned stages) {
  const Target &target = facts.target;
  bool isAsync = isAsynchronous(facts.engine),
       hasMaps = target.has(Feature::Tma);
  unsigned limit = target.getWorkgroupMemoryLimit(),
           wave = target.getWaveSize(),
           height = facts.engine == Engine::Tcgen05 ? 128 : 64;
  ProductSchedule schedule = {rows, columns, depth};
  schedule.swaps = swaps;
  schedule.takesThirds = facts.takesThirds;
  bool isBare = facts.bareSide >= 0;
  if (swaps && facts.products != 1 && !isBare)
    return llvm::createStringError("several products cannot be swapped");
  if (facts.block % depth != 0)
    return llvm::createStringError("its depth must divide the " +
                                   Twine(facts.block) +
                                   " steps that share a scale or a group");
  schedule.persists = hasMaps && isAsync;
  unsigned down = schedule.swaps ? columns : rows;
  if (isAsync && down % height != 0)
    return llvm::createStringError(
        "%s takes a multiple of %u rows, or with swap = 1 of columns",
        stringify(facts.engine).data(), height);

  // With cp.async, registers need hold nothing but the sum and the operands.
  unsigned sums = rows * columns *
                  (facts.products * (1 + facts.promotes) + isBare) *
                  (facts.elementBytes == 8 ? 2 : 1),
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
  // The loaders of TMA give up their registers. With twice the sums, wide
  // elements are then read a quarter less from workgroup memory.
  if (hasMaps &&
      facts.elementBytes == (facts.engine == Engine::Plain ? 4 : 8) &&
      !facts.sides[0].isComputed && !facts.sides[1].isComputed)
    mostHeld = 128;
  if (sums > std::min(schedule.threads, 384U) * mostHeld ||
      (wave == 64 && schedule.threads > 256))
    return llvm::createStringError("its sums do not fit in the registers");
  if (!isAsync && rows * columns / 256 % (schedule.threads / wave) != 0)
    return llvm::createStringError(
        "%u subgroups cannot share it in squares of 16",
        schedule.threads / wave);

  unsigned stage = 0,
           reserved = plan::boundFixedBytes(target) +
                      plan::boundStagingBytes(target, schedule.threads);
  for (auto [number, side] : llvm::enumerate(facts.sides)) {
    unsigned lines = number == 0 ? rows : columns, elements = lines * depth;
    stage +=
        side.loads * plan::boundTileBytes(
                         elements * side.bytes / side.loads +
                         plan::boundPadding(target, std::max(lines, depth)));
    bool staysInRegisters =
        number == schedule.swaps && facts.engine != Engine::Plain;
    if (side.isComputed && !staysInRegisters)
      reserved += elements * facts.elementBytes * facts.fields * (1 + isBare) *
                  (number ? facts.products : 1) * (facts.takesThirds ? 3 : 1);
    if (side.isComputed)
      reserved += plan::boundExchangeBytes(128);
  }
  unsigned most = schedule.persists              ? 12
                  : target.has(Feature::CpAsync) ? 3
                  : target.has(Feature::LoadToLds) || target.has(Feature::Tdm)
                      ? 4
                      : 2;
  auto countStages = [&](unsigned taken) {
    return std::min(most, (limit - std::min(limit, taken)) /
                              std::max(stage, plan::kSwizzleAlignment));
  };
  most = countStages(reserved);
  if (most < 2)
    return llvm::createStringError(
        "two stages do not fit in the workgroup memory");
  if (stages > most)
    return llvm::createStringError("its stages must be from 2 to " +
                                   Twine(most));
  unsigned beside = facts.mayStream && schedule.persists
                        ? countStages(reserved + plan::kSwizzleAlignment +
                                      rows * columns * facts.residualBytes)
                        : 0;
  schedule.stages = stages ? stages : beside > 2 ? beside : most;
  schedule.streams = schedule.stages <= beside;
  return schedule;
}

static double roundUp(double x) { return std::ceil(x); }
static double roundDown(double x) { return std::floor(x); }
static double cubeRoot(double x) { return std::cbrt(x); }
/// Stock pipelines cannot convert a `math.cbrt` in host code.
static Expression cubeRoot(Expression x) {
  return x.apply<math::PowFOp>(1.0 / 3);
}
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
  return atLeast(
      roundUp(shape.rows / (schedule.rows * schedule.peers[0])) *
          roundUp(shape.columns / (schedule.columns * schedule.peers[1])) *
          shape.batch * schedule.getCluster(),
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
  T slots = shape.usable[llvm::Log2_32(schedule.getCluster())] *
            (schedule.persists ? 1 : 2);
  // With too many tiles for one round, two or three parts fill more rounds
  // evenly.
  T share = slots / countTiles(schedule, shape),
    parts = atLeast(atLeast(share, atMost(share * 2, 3)), 2);
  return atLeast(
      roundDown(atMost(parts, countSteps(schedule, shape) / kFewestSteps)), 1);
}

template <typename T>
T offload::rateAlignment(T bytes, const ProductFit &fit) {
  auto misses = [&](double unit) {
    return roundUp(bytes / unit) - roundDown(bytes / unit);
  };
  return misses(128) * fit.offLine + misses(32) * fit.offSector + 1;
}

/// The bytes that a row of a tile costs as much as. Through a window, TMA is
/// slow with the shortest rows, and slower with one that it must fill out.
static double weighRow(const ProductFacts &facts,
                       const ProductSchedule &schedule, unsigned side) {
  constexpr double kShortest = 32, kOfShortest = 96, kOfPartial = 210;
  double bytes = schedule.depth * facts.sides[side].bytes;
  int64_t channels = facts.channels[side];
  if (channels == 0 || !facts.target.has(Feature::Tma))
    return bytes;
  bytes = bytes > kShortest ? bytes : kOfShortest;
  return channels % schedule.depth == 0
             ? bytes
             : bytes + std::max(kOfPartial - bytes, 0.0) /
                           double(llvm::divideCeil(channels, schedule.depth));
}

/// Work that overlaps takes a little longer than its slowest part.
template <typename T>
static T overlap(T first, T second, double others = 0) {
  return cubeRoot(first * first * first + second * second * second + others);
}

template <typename T>
T offload::estimateTime(const ProductFacts &facts,
                        const ProductSchedule &schedule,
                        const ProductShape<T> &shape, const ProductFit &fit) {
  // A byte that a thread loads and waits for, over one at the cache's rate.
  constexpr double kOfResidual = 2;
  // In microseconds: what a loader takes to start a step through a window.
  constexpr double kOfWindowStep = 0.26;
  // For thirds: the plain multiplies that cutting an element and adding one to
  // its sum cost as much as, and the microseconds that a step waits besides.
  constexpr double kOfCut = 9, kOfAdding = 1.2, kOfCutStep = 0.2;
  // The plain multiplies that unpacking a bare code costs as much as.
  constexpr double kOfCode = 2;
  unsigned cluster = schedule.getCluster();
  const Rates &rates = getRates(facts.target);
  double rows = schedule.rows, columns = schedule.columns,
         depth = schedule.depth,
         ofByte = rates.multiprocessors / rates.cacheBytes;
  // A subgroup reads its operands from workgroup memory, which a narrow tile
  // keeps busier than the matrix unit.
  double rate = facts.engine == Engine::Plain ? rates.plainMultiplyAdds
                : facts.elementBytes == 4 && facts.engine == Engine::Mfma
                    ? rates.matrixMultiplyAdds / 8
                : facts.elementBytes == 8
                    ? rates.matrixMultiplyAdds / 16
                    : rates.matrixMultiplyAdds * 2 / facts.elementBytes,
         across = schedule.swaps ? rows : columns,
         slowdown = isAsynchronous(facts.engine)
                        ? fit.asyncMultiply + fit.asyncNarrowness / across
                        : fit.multiply + fit.narrowness / rows +
                              fit.narrowness / columns,
         received = depth *
                        (rows * facts.sides[0].bytes +
                         columns * facts.sides[1].bytes) *
                        ofByte * fit.receive +
                    fit.step,
         waited =
             fit.latency / (schedule.stages - 1) / (schedule.persists ? 1 : 2);
  // Threads cut the operands and add up the steps while no multiply runs.
  double cutting = 0;
  if (facts.takesThirds) {
    slowdown *= kMultipliesOfThirds;
    cutting = kOfCutStep + (kOfCut * depth * (rows + columns * facts.products) +
                            kOfAdding * rows * columns * facts.products) /
                               rates.plainMultiplyAdds;
  }
  if (facts.bareSide >= 0) {
    slowdown *= 1 + 1.0 / facts.products;
    cutting =
        facts.products *
        (kOfCode * depth * facts.fields * (facts.bareSide ? columns : rows) +
         2 * rows * columns) /
        rates.plainMultiplyAdds;
  }
  if (facts.hasWindows && schedule.persists)
    received = std::max(received, kOfWindowStep);

  T tasks = countTiles(schedule, shape), steps = countSteps(schedule, shape),
    parts = countParts(facts, schedule, shape);
  if (schedule.splits) {
    tasks = tasks * parts;
    steps = roundUp(steps / parts);
  }
  // Where no such cluster fits, this and the time are infinite.
  T rounds = roundUp(tasks / shape.usable[llvm::Log2_32(cluster)]),
    busy = tasks / rounds / shape.usable[0];
  auto request = [&](unsigned side, unsigned size, T whole) {
    const ProductFacts::Side &own = facts.sides[side];
    double panel =
        own.isKMajor ? 128 : std::gcd(size * facts.elementBytes, 128U);
    // Busy multiprocessors compete for the cache, and TMA is slow to fill in
    // the lines that do not exist.
    double share = double(size) / schedule.peers[1 - side];
    T lines = atMost(whole, share);
    return (lines * shape.slowness[side] *
                (1 + fit.furtherPanel * (128 / panel - 1)) *
                (busy * fit.busyRequest + fit.request) +
            (lines - share) * (-fit.fillIn * schedule.persists)) *
           (weighRow(facts, schedule, side) * ofByte);
  };
  auto getFreshBytes = [&](unsigned side) {
    return facts.sides[side].bytes / double(facts.rereads[side]);
  };
  // TMA stores pieces of lines, which are as wide as divides a tile's.
  unsigned stored = schedule.splits ? 4 * facts.products : facts.resultBytes,
           piece = std::gcd(schedule.columns * (schedule.splits ? 4 : 2), 128U);
  // Busy multiprocessors also lower the clock.
  T step = overlap((busy * fit.busyClock + 1) *
                           (rows * columns * facts.products * facts.fields *
                            depth / rate * slowdown) +
                       cutting,
                   request(0, schedule.rows, shape.rows) +
                       request(1, schedule.columns, shape.columns),
                   std::pow(received, 3) + std::pow(waited, 3)),
    storing = atMost(shape.rows, rows) *
              (columns * stored * ofByte *
                   (schedule.swaps ? fit.swappedStore
                                   : fit.store + fit.storePiece * 128 / piece) +
               columns * facts.residualBytes * ofByte *
                   (schedule.splits    ? 0
                    : schedule.streams ? fit.receive
                                       : kOfResidual)),
    results = shape.rows * shape.columns,
    streaming =
        ((shape.rows * getFreshBytes(0) + shape.columns * getFreshBytes(1)) *
             shape.depth * shape.outer +
         results * (facts.resultBytes + facts.residualBytes)) *
        shape.batch / (fit.streaming * rates.memoryBytes),
    // The peers of a cluster wait for each other.
      time = overlap(rounds * (steps * step + storing) *
                         (1 + fit.peerWait * std::log2(cluster)),
                     streaming) -
             busy * (fit.earlyStart * schedule.leavesRoom) +
             (fit.launch + fit.cluster * (cluster > 1));
  if (!schedule.splits)
    return time;
  return (results * shape.batch *
              (4 * facts.products / (fit.mergeStreaming * rates.memoryBytes)) +
          fit.part) *
             parts +
         time + fit.merge;
}

template double offload::rateAlignment(double, const ProductFit &);
template Expression offload::rateAlignment(Expression, const ProductFit &);
template double offload::estimateTime(const ProductFacts &,
                                      const ProductSchedule &,
                                      const ProductShape<double> &,
                                      const ProductFit &);
template double offload::countParts(const ProductFacts &,
                                    const ProductSchedule &,
                                    const ProductShape<double> &);
template Expression offload::countParts(const ProductFacts &,
                                        const ProductSchedule &,
                                        const ProductShape<Expression> &);
template Expression offload::estimateTime(const ProductFacts &,
                                          const ProductSchedule &,
                                          const ProductShape<Expression> &,
                                          const ProductFit &);
