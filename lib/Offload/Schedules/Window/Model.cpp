//===- Model.cpp - How long a kernel of windows takes ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A larger box loads and widens fewer elements for each result, but leaves
// fewer threads to hide the memory's latency. The model counts the instructions
// of a box, and the cache lines that a subgroup touches with each access.
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Window/Model.h"

#include "Offload/Fuse/Group.h"
#include "Offload/Schedules/Fields.h"
#include "Offload/Schedules/Window/Kernel.h"
#include "Target/Rates.h"
#include "llvm/Support/FormatVariadic.h"
#include <cmath>
#include <set>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

constexpr int64_t kSectorBytes = 32, kLanes = 32;

namespace {
/// What one thread does, once or in each step of its loop.
struct Work {
  double instructions = 0;
  /// Of the cache, for a whole subgroup.
  double lines = 0, sectors = 0;
  double loadedWords = 0;
};

struct Count {
  explicit Count(const WindowTiling &tiling);
  void addAccess(const Access &access, bool isStore);
  void addArithmetic();
  double countUnits(const Access &access, int64_t bytes) const;
  double countRegisters() const;

  const WindowTiling &tiling;
  const Fusion &fusion;
  Work once, step;
  double bytes = 0;
  /// For each lane of a subgroup, the origin of its box.
  SmallVector<SmallVector<int64_t, 8>, 0> origins;
};
} // namespace

Count::Count(const WindowTiling &tiling)
    : tiling(tiling), fusion(tiling.fusion) {
  const WindowPlan &plan = tiling.plan;
  int64_t channels = tiling.countChannelBoxes().value_or(kLanes),
          lanes = plan.lanes ? plan.lanes : channels;
  for (int64_t lane : llvm::seq(kLanes)) {
    auto &origin = origins.emplace_back(fusion.sizes.size(), 0);
    auto spread = [&](int64_t number, ArrayRef<int> axes) {
      for (int axis : axes) {
        auto boxes = int64_t(std::max(tiling.guessBoxes(getAxes(axis)), 1.0));
        origin[axis] = number % boxes * tiling.extents[axis];
        number /= boxes;
      }
    };
    spread(lane % lanes + (plan.shares ? 0 : lane / lanes * channels),
           tiling.axes.kept);
    if (plan.shares)
      spread(lane / lanes, tiling.axes.reduced);
  }
  for (const Access &input : fusion.inputs)
    addAccess(input, false);
  for (const Access &output : fusion.outputs)
    if (isRegular(output))
      addAccess(output, true);
  addArithmetic();
}

/// The aligned runs of `bytes` that the lanes of a subgroup touch together.
double Count::countUnits(const Access &access, int64_t bytes) const {
  SmallVector<int64_t, 8> strides(fusion.sizes.size(), 0);
  for (const MemoryAxis &dimension : listDimensions(access))
    for (auto [axis, step] : dimension.terms)
      strides[axis] +=
          step *
          int64_t(std::min(guessCount(access.view.strides[dimension.axis]),
                           double(INT32_MAX)));
  SmallVector<int64_t, kLanes> units;
  for (ArrayRef<int64_t> origin : origins) {
    int64_t offset = 0;
    for (auto [index, stride] : llvm::zip_equal(origin, strides))
      offset += index * stride;
    units.push_back(offset * getElementBytes(access) / bytes);
  }
  llvm::sort(units);
  return double(llvm::unique(units) - units.begin());
}

void Count::addAccess(const Access &access, bool isStore) {
  double pieces = 1, sure = 1, elements = 1, all = getElementBytes(access);
  for (const MemoryAxis &dimension : listDimensions(access)) {
    SmallVector<Piece> own = tiling.listPieces(access, dimension);
    pieces *= double(own.size());
    sure *= double(llvm::count_if(own, [&](Piece piece) {
      return tiling.findOverhang(access, dimension, piece) ==
             std::pair(false, false);
    }));
    double widths = 0;
    for (Piece piece : own)
      widths += piece.width;
    elements *= widths;
    all *= guessCount(access.view.sizes[dimension.axis]);
  }
  bytes += all;
  Work &work =
      !isStore && (fusion.getAxes(access.element) & ~fusion.kept) ? step : once;
  double words = std::max(elements * getElementBytes(access) / 4, pieces);
  work.instructions +=
      pieces + (pieces - sure) * (2 + (access.fill ? words / pieces : 0));
  if (isStore) {
    work.sectors += pieces * countUnits(access, kSectorBytes);
    return;
  }
  work.lines += std::max(pieces * countUnits(access, kLineBytes), words / 4);
  work.loadedWords += words;
}

void Count::addArithmetic() {
  constexpr double kOfCostlyOp = 12, kOfIndices = 40, kOfLoop = 12;
  once.instructions += kOfIndices;
  step.instructions += kOfLoop;
  for (Operation &op : *fusion.body) {
    if (op.getNumResults() == 0 || isa<AxisOp>(op) ||
        fusion.findInput(op.getResult(0)))
      continue;
    Value result = op.getResult(0);
    Axes axes = fusion.getAxes(result);
    auto count = double(tiling.getExtent(axes));
    if (const Reduction *reduction = fusion.findReduction(&op)) {
      // The product that a sum adds is counted in its place.
      double each = isa<fuse::FoldOp>(op)
                        ? double(op.getRegion(0).front().getOperations().size())
                        : !reduction->term.getDefiningOp<arith::MulFOp>();
      for (int axis : reduction->loops)
        each += tiling.mayPassEnd(axis, tiling.extents[axis] - 1) ? 0.5 : 0;
      step.instructions +=
          each * count * double(tiling.getExtent(getAxes(reduction->loops)));
      continue;
    }
    const Access *input =
        isa<arith::ExtFOp>(op) ? fusion.findInput(op.getOperand(0)) : nullptr;
    if (input) {
      count = 1;
      for (const MemoryAxis &dimension : listDimensions(*input)) {
        int64_t span = 1, product = 1;
        for (auto [axis, distance] : dimension.terms) {
          span += (tiling.extents[axis] - 1) * distance;
          product *= tiling.extents[axis];
        }
        count *= double(std::min(span, product));
      }
    }
    (axes & ~fusion.kept ? step : once).instructions +=
        count * (isCheap(&op) ? 1 : kOfCostlyOp);
  }
}

double Count::countRegisters() const {
  constexpr double kOfAddresses = 24;
  double totals = 0;
  for (const Reduction &reduction : fusion.reductions)
    totals += reduction.op->getNumResults();
  return kOfAddresses + totals * double(tiling.getExtent(fusion.kept)) +
         std::min(step.loadedWords, 16 + step.loadedWords / 2);
}

static double countResidentThreads(const Count &count) {
  constexpr double kRegisters = 65536, kMostThreads = 2048;
  return std::min(kRegisters / count.countRegisters(), kMostThreads);
}

int64_t offload::countResident(const Target &target,
                               const WindowTiling &tiling) {
  return getRates(target).multiprocessors *
         std::max<int64_t>(int64_t(countResidentThreads(Count(tiling))) /
                               tiling.plan.threads,
                           1);
}

int64_t offload::countParts(const Target &target, const WindowTiling &tiling) {
  const WindowPlan &plan = tiling.plan;
  Axes kept = tiling.fusion.kept;
  double groups = std::ceil(tiling.guessBoxes(kept) / double(plan.lanes)),
         rounds = tiling.guessBoxes(tiling.fusion.getAllAxes() & ~kept) *
                  double(plan.lanes) / double(plan.threads);
  return int64_t(std::clamp(
      std::min(double(countResident(target, tiling)) / groups, rounds / 2), 1.0,
      double(kMostParts)));
}

int64_t offload::chooseLanes(const Target &target, const WindowTiling &tiling) {
  const WindowAxes &axes = tiling.axes;
  if (!axes.hasChannelsLast)
    return tiling.plan.shares;
  int64_t bytes = tiling.extents[axes.channel] * getElementBytes(*axes.image);
  if (tiling.plan.shares)
    return std::clamp<int64_t>(
        std::min(int64_t(llvm::bit_ceil(uint64_t(2 * kSectorBytes / bytes))),
                 int64_t(llvm::bit_floor(
                     uint64_t(tiling.guessBoxes(getAxes(axes.channel)))))),
        1, target.getWaveSize());
  // Whole sectors, and at least a line.
  int64_t channels = tiling.countChannelBoxes().value_or(0);
  for (int64_t lanes = 1; lanes < std::min(channels, 2 * kLanes + 1); ++lanes)
    if (channels % lanes == 0 && lanes * bytes >= kLineBytes &&
        lanes * bytes % kSectorBytes == 0)
      return lanes;
  return 0;
}

std::string offload::findFlaw(const Target &target,
                              const WindowTiling &tiling) {
  constexpr int64_t kMostSharedBytes = 48 << 10, kMostResults = 256;
  const WindowPlan &plan = tiling.plan;
  const Fusion &fusion = tiling.fusion;
  int64_t wave = target.getWaveSize();
  if (plan.threads % wave != 0)
    return llvm::formatv("its threads must be a multiple of {0}", wave);
  if (int64_t results = tiling.getExtent(fusion.kept),
      steps = tiling.getExtent(fusion.getAllAxes());
      results > kMostResults || steps > kMostSteps)
    return llvm::formatv("a thread may take {0} results and {1} unrolled "
                         "terms, but would take {2} and {3}",
                         kMostResults, kMostSteps, results, steps);
  if (!plan.shares)
    return {};
  if (!mayShareSums(fusion))
    return "only a single reduction that may be reordered can be split";
  if (!llvm::isPowerOf2_64(plan.lanes) || plan.lanes > wave)
    return llvm::formatv(
        "with a split, its lanes must be a power of 2 up to {0}", wave);
  if (int64_t bytes = countSharedBytes(target, tiling);
      bytes > kMostSharedBytes)
    return llvm::formatv("it needs {0} bytes of workgroup memory, but may have "
                         "{1}; take fewer threads, lanes or channels",
                         bytes, kMostSharedBytes);
  return {};
}

/// In microseconds.
static double estimate(const Target &target, const WindowTiling &tiling) {
  // In cycles, of which a multiprocessor needs one for 128 instructions at
  // best. These were fitted to poolings and depthwise convolutions on an H200.
  constexpr double kIssued = 128, kOfIssue = 1.7, kOfLine = 0.26,
                   kOfSector = 1.8, kOfMemory = 750, kOfCache = 180,
                   kOfInstruction = 1.5, kOfLaunch = 3000, kMostRegisters = 200;
  const Rates &rates = getRates(target);
  const WindowPlan &plan = tiling.plan;
  const Fusion &fusion = tiling.fusion;
  Count count(tiling);
  double threads = tiling.guessBoxes(fusion.kept),
         steps = tiling.guessBoxes(fusion.getAllAxes() & ~fusion.kept),
         further = 0, cycle = kIssued / rates.plainMultiplyAdds;
  if (plan.shares) {
    int64_t parts = countParts(target, tiling),
            sharers = parts * plan.threads / plan.lanes;
    threads =
        std::ceil(threads / double(plan.lanes)) * double(plan.lanes * sharers);
    steps = std::ceil(steps / double(sharers));
    count.once = {double(tiling.getExtent(fusion.kept)) *
                  (4 + 2 * std::log2(double(kLanes) /
                                     double(std::min(plan.lanes, kLanes))))};
    further = parts > 1 ? kOfLaunch : 0;
  }
  threads /= rates.multiprocessors;
  double instructions =
             count.once.instructions + steps * count.step.instructions,
         cache = kOfLine * (count.once.lines + steps * count.step.lines) +
                 kOfSector * count.once.sectors,
         latency = kOfMemory * (plan.shares ? steps + 1 : 2),
         // Nothing overlaps the work of the last threads.
      tail = kOfInstruction * instructions + kOfCache * (steps - 1),
         rounds = std::max(threads / countResidentThreads(count), 1.0);
  // Each of these bounds the time, and they overlap only in part.
  double sum = 0;
  for (double cycles :
       {threads * instructions * kOfIssue / kIssued, threads * cache / kLanes,
        count.bytes / rates.memoryBytes / cycle, rounds * latency})
    sum += cycles * cycles;
  double spills = std::max(count.countRegisters() / kMostRegisters, 1.0);
  return ((std::sqrt(sum) + tail) * spills * spills + further) * cycle;
}

/// The powers of 2, and the divisors of its size, which leave no box ragged.
static SmallVector<int64_t> listExtents(const Fusion &fusion, int axis,
                                        int64_t most, bool isVector) {
  SmallVector<int64_t> all = {1};
  if (axis == kNoAxis)
    return all;
  const Size &size = fusion.sizes[axis];
  for (int64_t extent = 2;
       extent <= std::min(most, size.getConstant().value_or(most)); ++extent)
    if (bool isPower = llvm::isPowerOf2_64(extent),
        divides = size.isMultipleOf(extent);
        isVector ? isPower && (divides || !size.getConstant())
                 : isPower || divides)
      all.push_back(extent);
  return all;
}

/// The innermost few of `axes`, or part of the next.
static SmallVector<int64_t> listUnrolled(const Fusion &fusion,
                                         ArrayRef<int> axes) {
  constexpr int64_t kMostWhole = 64;
  SmallVector<int64_t> all;
  int64_t product = 1;
  for (int axis : axes) {
    int64_t size = fusion.sizes[axis].getConstant().value_or(0);
    if (size == 0)
      break;
    if (size > kMostWhole / product) {
      all.append({std::max<int64_t>(product, 8), 32});
      break;
    }
    all.push_back(product *= size);
  }
  return all.empty() ? SmallVector<int64_t>{1} : all;
}

SmallVector<RankedPlan, 0> offload::rankPlans(const Target &target,
                                              const Fusion &fusion,
                                              const WindowAxes &axes,
                                              const WindowPlan &like) {
  constexpr int64_t kShortestShared = 128, kMostUsualSteps = 2400;
  SmallVector<WindowPlan, 0> plans;
  for (bool shares : {false, true}) {
    if (shares && (!mayShareSums(fusion) ||
                   guessCount(fusion.getSize(fusion.getAllAxes() &
                                             ~fusion.kept)) < kShortestShared))
      continue;
    SmallVector<WindowPlan, 0> own = {like};
    own.front().shares = shares;
    auto vary = [&](int64_t WindowPlan::*field, ArrayRef<int64_t> values) {
      for (WindowPlan plan : std::exchange(own, {}))
        for (int64_t value : values) {
          plan.*field = value;
          own.push_back(plan);
        }
    };
    SmallVector<int> sliding = shares ? axes.taps : axes.places;
    sliding.resize(2, kNoAxis);
    vary(&WindowPlan::channels,
         listExtents(fusion, axes.channel,
                     kVectorBytes / getElementBytes(*axes.image), true));
    vary(&WindowPlan::filters, listExtents(fusion, axes.filter, 8, false));
    vary(&WindowPlan::columns, listExtents(fusion, sliding[0], 16, false));
    vary(&WindowPlan::rows, listExtents(fusion, sliding[1], 8, false));
    vary(&WindowPlan::unroll,
         listUnrolled(fusion, shares ? axes.places : axes.reduced));
    plans.append(own);
  }
  // Windows that share no element gain nothing from a large box, and a thread
  // waits for its many loads in several rounds.
  constexpr int64_t kMostApart = 4;
  bool overlap = llvm::any_of(axes.image->windows, [&](const WindowAxis &own) {
    return guessCount(fusion.getSize(getAxes(own.tap))) * double(own.dilation) >
           double(own.stride);
  });
  SmallVector<RankedPlan, 0> ranked;
  std::set<std::pair<int64_t, SmallVector<int64_t>>> seen;
  for (const WindowPlan &plan : plans) {
    WindowTiling tiling(fusion, axes, plan);
    tiling.plan.lanes = chooseLanes(target, tiling);
    if (tiling.getExtent(fusion.getAllAxes()) <= kMostUsualSteps &&
        (overlap || plan.shares ||
         tiling.getExtent(getAxes(axes.places)) <= kMostApart) &&
        findFlaw(target, tiling).empty() &&
        seen.emplace(plan.shares, tiling.extents).second)
      ranked.push_back({tiling.plan, estimate(target, tiling)});
  }
  llvm::stable_sort(ranked, [](const RankedPlan &lhs, const RankedPlan &rhs) {
    return lhs.microseconds < rhs.microseconds;
  });
  return ranked;
}
