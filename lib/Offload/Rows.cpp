//===- Rows.cpp - Chooses the schedule of reductions ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/PeerStride.h"
#include "Offload/Overrule.h"
#include "Offload/RowKernel.h"
#include "Target/Rates.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

constexpr unsigned kUsualThreads = 256, kMostThreads = 1024;
/// The elements that a thread can hold, if the largest workgroup is to fit.
constexpr unsigned kMostHeld = 32, kUsualHeld = 16, kMostRows = 8;
/// Enough workgroups for each multiprocessor to keep the memory busy.
constexpr unsigned kResidentGroups = 4;

Partials::Partials(KernelBuilder &b, const Fusion &fusion, Value parts,
                   Size bound, Type element)
    : parts(parts), axis(int(fusion.sizes.size())) {
  Size count = b.sizes.of(parts), all = fusion.getSize(fusion.kept) * count;
  for (const Reduction &reduction : fusion.reductions) {
    Access &access = totals.emplace_back();
    access.buffer = b.buffers.allocate(
        {all.getConstant() ? all : bound},
        element ? element : Combiner::widen(reduction.term.getType()));
    access.buffer.sizes = fusion.sizes;
    access.buffer.sizes.push_back(count);
    access.buffer.strides.assign(axis + 1, 0);
    access.axes = {axis};
    // A product's tiles are stored along the same axis as its result.
    access.axes.append(element ? orderAxes(fusion.outputs.front(), fusion.kept)
                               : RowAxes(fusion).kept);
    Size stride;
    for (int own : llvm::reverse(access.axes)) {
      access.buffer.strides[own] = stride;
      stride = stride * access.buffer.sizes[own];
    }
  }
}

static int64_t estimate(const Size &size) {
  return size.getConstant().value_or(INT32_MAX);
}

static unsigned roundUp(int64_t number, unsigned most) {
  return llvm::bit_ceil(unsigned(std::clamp<int64_t>(number, 1, most)));
}

/// Whether a thread's accesses are under 16 bytes, so that it takes more
/// neighbours to move whole sectors.
static bool isNarrow(const Fusion &fusion, Lanes lanes) {
  return llvm::none_of(fusion.inputs, [&](const Access &input) {
    return llvm::is_contained(input.axes, lanes.axis) &&
           lanes.width * getElementBytes(input) >= kVectorBytes;
  });
}

/// For `rows` that lie side by side, of about `length` elements each.
static RowSchedule scheduleAcross(const Fusion &fusion, int64_t rows,
                                  int64_t length, Lanes lanes) {
  constexpr unsigned kStepsOfThread = 4;
  unsigned threads = std::min(
      kUsualThreads /
          roundUp(rows / lanes.width, isNarrow(fusion, lanes) ? 32 : 16),
      roundUp(llvm::divideCeil(length, kStepsOfThread), kUsualThreads));
  return {/*isAcross=*/true, lanes, threads, kUsualThreads};
}

/// The most workgroups that can share a row of `fusion`.
static unsigned countPeers(const KernelBuilder &b, const Fusion &fusion) {
  bool travels = llvm::all_of(fusion.reductions, [](const Reduction &each) {
    Type type = Combiner::widen(each.term.getType());
    return type.isF32() || type.isF64() || type.isInteger(32) ||
           type.isInteger(64);
  });
  if (!b.target.has(Feature::Tma) || !travels)
    return 1;
  // Only chips for data centres have larger clusters, and not all of those.
  return b.target.has(Feature::Multicast) ? 16 : kLargestCluster;
}

/// Rows of `length` vectors stay in registers if they fit there.
static RowSchedule shareRows(const KernelBuilder &b, int64_t length,
                             Lanes lanes, unsigned threads, unsigned peers) {
  int64_t held = llvm::divideCeil(length, threads * peers);
  bool fits =
      held * lanes.width <= (threads > kMostThreads / 2 ? 1 : 2) * kMostHeld;
  return {/*isAcross=*/false,
          lanes,
          threads,
          threads > b.target.getWaveSize()
              ? threads
              : std::max(kUsualThreads / 2, 4 * b.target.getWaveSize()),
          fits ? unsigned(held) : 0,
          peers};
}

/// What one access moves of the largest input that has an element for each
/// place of each row.
static unsigned getAccessBytes(const Fusion &fusion, Lanes lanes) {
  unsigned bytes = 0;
  for (const Access &input : fusion.inputs)
    if (llvm::is_contained(input.axes, lanes.axis) &&
        getAxes(input.axes) & fusion.kept)
      bytes = std::max(bytes, getElementBytes(input));
  return lanes.width * (bytes ? bytes : sizeof(float));
}

/// How many lanes of a subgroup share a row of `length` vectors of `bytes`:
/// those that leave the fewest places empty, and then hold about `usual`
/// vectors each. Together they move whole sectors, unless the row is so short
/// that the cache can join its pieces.
static unsigned chooseLanes(unsigned length, unsigned bytes, unsigned usual,
                            unsigned most, unsigned wave) {
  constexpr unsigned kSectorBytes = 32, kMostPieces = 6;
  auto rate = [&](unsigned lanes) {
    unsigned held = llvm::divideCeil(length, lanes);
    bool isShort =
             held <= kMostPieces && (lanes == 1 ? held * bytes < kSectorBytes
                                                : held * bytes <= kSectorBytes),
         isScattered =
             !isShort && lanes < wave && lanes * bytes < 2 * kSectorBytes;
    return std::tuple(held > most, isScattered, held * lanes,
                      llvm::AbsoluteDifference(held, usual));
  };
  unsigned best = 1;
  for (unsigned lanes = 2; lanes <= wave; lanes *= 2)
    best = rate(lanes) < rate(best) ? lanes : best;
  return best;
}

/// For rows of up to `length` vectors.
static RowSchedule scheduleAlong(const KernelBuilder &b, const Fusion &fusion,
                                 int64_t length, Lanes lanes,
                                 unsigned mostPeers) {
  unsigned wave = b.target.getWaveSize(), most = kMostHeld / lanes.width,
           usual = std::clamp(kUsualHeld / lanes.width, 2U, most),
           multiprocessors = getRates(b.target).multiprocessors;
  int64_t rows = estimate(fusion.getSize(fusion.kept));
  bool readsOnce =
      findStages(fusion).size() == 1 && !fusion.storesReducedAxes();
  // Few rows are spread over more multiprocessors than they need for room.
  unsigned peers = std::min(
      llvm::bit_floor(unsigned(std::max<int64_t>(multiprocessors / rows, 1))),
      roundUp(length / (usual * kUsualThreads), mostPeers));
  if (length == 0 || length > (readsOnce ? kUsualThreads * 4
                                         : kMostThreads * most * mostPeers)) {
    bool hasManyRows = rows >= kResidentGroups * multiprocessors;
    unsigned threads = readsOnce && hasManyRows ? kUsualThreads : kMostThreads;
    return {false, lanes, threads, threads, 0, peers};
  }
  if (length <= most * wave) {
    // With few rows, the time is that of one thread's work.
    if (rows < multiprocessors * kUsualThreads / wave)
      return shareRows(b, length, lanes, roundUp(length, wave), 1);
    unsigned bytes = getAccessBytes(fusion, lanes),
             threads = chooseLanes(length, bytes, usual, most, wave);
    RowSchedule schedule = shareRows(b, length, lanes, threads, 1);
    schedule.rows = roundUp(
        llvm::divideCeil(kVectorBytes * threads, length * bytes), kMostRows);
    return schedule;
  }
  // While one workgroup waits for its peers, others must keep the memory busy.
  if (length > most * kMostThreads / 2)
    peers =
        std::max(peers, roundUp(llvm::divideCeil(length, most * kUsualThreads),
                                mostPeers));
  int64_t own = llvm::divideCeil(length, peers),
          threads =
              llvm::divideCeil(own, own > usual * kUsualThreads ? most : usual);
  return shareRows(b, length, lanes, llvm::alignTo(threads, wave), peers);
}

/// A dynamic length gets a kernel for each of a few ranges. Where a cluster
/// does not fit in the GPU, the next range's kernel or a smaller cluster
/// serves.
static void launchAlong(KernelBuilder &b, const Fusion &fusion,
                        const RowAxes &axes, Lanes lanes, unsigned mostPeers,
                        int64_t least = 0) {
  Size elements = fusion.getSize(fusion.reduced);
  int64_t length = elements.getStatic() / lanes.width;
  if (!elements.getConstant())
    length = least == 0        ? 32 / std::min(lanes.width, 4U)
             : lanes.width < 4 ? 4 * least
             : least < 128     ? 4 * least
                               : 2 * least;
  RowSchedule schedule = scheduleAlong(b, fusion, length, lanes, mostPeers);
  auto launch = [&] {
    b.note(schedule.describe());
    launchRowKernel(b, fusion, axes, schedule);
  };
  Expression fits = b.truth(true);
  if (schedule.peers > kSafeCluster)
    fits =
        b.of(ResidentClustersOp::create(b, Value(b.index(schedule.peers)))) !=
        0;
  if (elements.getConstant() || schedule.held == 0)
    return b.when(fits, launch, [&] {
      b.note(
          "where those clusters do not fit in the GPU, it takes smaller ones");
      launchAlong(b, fusion, axes, lanes,
                  schedule.peers > kLargestCluster ? kLargestCluster
                                                   : kSafeCluster,
                  least);
    });
  // An empty row goes on to the loop.
  b.when((b.getSize(elements) - 1 < length * lanes.width) & fits, launch,
         [&] { launchAlong(b, fusion, axes, lanes, mostPeers, length); });
}

static void launchSplit(KernelBuilder &b, const Fusion &fusion,
                        const RowAxes &axes, const RowSchedule &schedule,
                        Value parts, Size bound) {
  b.note("few long rows are split among workgroups, whose totals a "
         "further kernel combines in order");
  Partials partials(b, fusion, parts, bound);
  for (size_t stage : llvm::seq(findStages(fusion).size() + 1))
    launchRowKernel(b, fusion, axes, schedule, &partials, stage);
}

/// Calls `launchWhole`, unless the rows are so few and so long that each must
/// be split among workgroups, with one more kernel for each stage.
static void splitRows(KernelBuilder &b, const Fusion &fusion,
                      const RowAxes &axes, const RowSchedule &schedule,
                      int64_t shortest, function_ref<void()> launchWhole) {
  constexpr unsigned kStepsOfThread = 16;
  unsigned width = schedule.lanes.width,
           each = schedule.block / schedule.threads *
                  (schedule.isAcross ? width : 1),
           wanted = kResidentGroups * getRates(b.target).multiprocessors;
  Expression length = b.getSize(fusion.getSize(fusion.reduced)),
             groups = divideUp(b.getSize(fusion.getSize(fusion.kept)), each)
                          .apply<arith::MaxUIOp>(1),
             parts = (b.index(wanted) / groups)
                         .apply<arith::MinUIOp>(
                             length / (schedule.threads * kStepsOfThread *
                                       (schedule.isAcross ? 1 : width)));
  b.when((parts > 1) & (length > shortest),
         [&] {
           launchSplit(b, fusion, axes, schedule, parts,
                       int64_t(wanted) * each);
         },
         launchWhole);
}

/// Only a search needs a loop of its own for each row.
static void withWidthsAcross(KernelBuilder &b, const Fusion &fusion, int axis,
                             function_ref<void(unsigned)> launch) {
  if (llvm::any_of(fusion.reductions,
                   [](const Reduction &each) { return each.isSearch; }))
    return launch(1);
  b.withWidths(fusion, axis, launch);
}

/// Follows a `lane.schedule`.
static llvm::Error launchAsTold(KernelBuilder &b, const Fusion &fusion,
                                const RowAxes &axes) {
  int64_t threads = 0, peers = 1, parts = 1, rows = 1,
          wave = b.target.getWaveSize();
  if (llvm::Error error = readFields(
          fusion.schedule,
          {{"threads", &threads, 1,
            axes.isAcross ? kUsualThreads : kMostThreads},
           {"peers", &peers, 1, axes.isAcross ? 1 : countPeers(b, fusion)},
           {"rows", &rows, 1, kMostRows},
           {"split", &parts, 1, kMostParts}}))
    return error;
  if (!llvm::isPowerOf2_64(threads) &&
      (threads == 0 || axes.isAcross || threads % wave != 0))
    return llvm::createStringError("it needs threads = the number that share a "
                                   "row, which is a power of 2, "
                                   "or for contiguous rows a multiple of %u",
                                   unsigned(wave));
  if (peers > 1 &&
      (!llvm::isPowerOf2_64(peers) || threads <= wave || parts > 1))
    return llvm::createStringError(
        "peers must be a power of 2, with more than %u threads and no split",
        unsigned(wave));
  if (rows > 1 && (axes.isAcross || threads > wave || parts > 1))
    return llvm::createStringError(
        "rows above 1 need contiguous rows, at most %u threads and no split",
        unsigned(wave));
  int axis = (axes.isAcross ? axes.kept : axes.reduced).back();
  auto launch = [&](unsigned width) {
    int64_t length =
        parts > 1 ? 0
                  : fusion.getSize(fusion.reduced).getConstant().value_or(0);
    RowSchedule schedule =
        shareRows(b, length / width, {axis, width}, threads, peers);
    schedule.rows = rows;
    if (axes.isAcross)
      schedule = {true, {axis, width}, unsigned(threads), kUsualThreads};
    b.note(schedule.describe());
    if (parts == 1)
      return launchRowKernel(b, fusion, axes, schedule);
    launchSplit(b, fusion, axes, schedule, b.index(parts),
                fusion.getSize(fusion.kept) * parts);
  };
  axes.isAcross ? withWidthsAcross(b, fusion, axis, launch)
                : b.withWidths(fusion, axis, launch);
  return llvm::Error::success();
}

static void launchByModel(KernelBuilder &b, const Fusion &fusion,
                          const RowAxes &axes) {
  Size rows = fusion.getSize(fusion.kept);
  bool isSimple = findStages(fusion).size() <= 1;
  if (axes.isAcross)
    return withWidthsAcross(b, fusion, axes.kept.back(), [&](unsigned width) {
      RowSchedule schedule = scheduleAcross(
          fusion, estimate(rows), estimate(fusion.getSize(fusion.reduced)),
          {axes.kept.back(), width});
      splitRows(b, fusion, axes, schedule, isSimple ? 0 : 8192, [&] {
        b.note(schedule.describe());
        launchRowKernel(b, fusion, axes, schedule);
      });
    });

  b.withWidths(fusion, axes.reduced.back(), [&](unsigned width) {
    Lanes lanes = {axes.reduced.back(), width};
    auto launchWhole = [&] {
      launchAlong(b, fusion, axes, lanes, countPeers(b, fusion));
    };
    bool isTotal = isSimple && !fusion.storesReducedAxes();
    if (!rows.getConstant() && !isTotal)
      return launchWhole();
    splitRows(b, fusion, axes, {false, lanes, kUsualThreads, kUsualThreads},
              isTotal && rows == 1 ? 1 << 16 : 1 << 20, launchWhole);
  });
}

LogicalResult offload::launchRows(KernelBuilder &b, const Fusion &fusion) {
  RowAxes axes(fusion);
  if (!fusion.schedule)
    return launchByModel(b, fusion, axes), success();
  llvm::Error error = launchAsTold(b, fusion, axes);
  return error ? refuseSchedule(b, std::move(error)) : success();
}

void offload::launchMerge(KernelBuilder &b, const Fusion &fusion,
                          const Partials &partials) {
  RowAxes axes(fusion);
  axes.kept = orderAxes(fusion.outputs.front(), fusion.kept);
  int64_t parts = getConstantIntValue(partials.parts).value_or(16);
  b.withWidths(
      fusion, axes.kept.back(),
      [&](unsigned width) {
        launchRowKernel(
            b, fusion, axes,
            scheduleAcross(fusion, INT32_MAX, parts, {axes.kept.back(), width}),
            &partials, /*stage=*/1);
      },
      fusion.reduced);
}
