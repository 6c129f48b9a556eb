//===- Model.cpp - How many threads share a row ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Rows/Model.h"

#include "Dialect/PeerStride.h"
#include "Target/Rates.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// The elements that a thread can hold, if the largest workgroup is to fit.
constexpr unsigned kMostHeld = 32, kUsualHeld = 16;

int64_t offload::estimate(const Size &size) {
  return size.getConstant().value_or(INT32_MAX);
}

static unsigned roundUp(int64_t number, unsigned most) {
  return llvm::bit_ceil(unsigned(std::clamp<int64_t>(number, 1, most)));
}

/// Whether a thread's accesses are under 16 bytes, so that it takes more
/// neighbours to move whole sectors.
static bool isNarrow(const Fusion &fusion, Packet packet) {
  return llvm::none_of(fusion.inputs, [&](const Access &input) {
    return llvm::is_contained(input.axes, packet.axis) &&
           packet.width * getElementBytes(input) >= kVectorBytes;
  });
}

RowPlan offload::planAcross(const Fusion &fusion, int64_t rows, int64_t length,
                            Packet packet) {
  constexpr unsigned kStepsOfThread = 4;
  unsigned threads = std::min(
      kUsualThreads /
          roundUp(rows / packet.width, isNarrow(fusion, packet) ? 32 : 16),
      roundUp(llvm::divideCeil(length, kStepsOfThread), kUsualThreads));
  return {/*isAcross=*/true, packet, threads, kUsualThreads};
}

unsigned offload::countPeers(const Target &target, const Fusion &fusion) {
  bool travels = llvm::all_of(fusion.reductions, [](const Reduction &each) {
    Type type = widenFloat(each.term.getType());
    return type.isF32() || type.isF64() || type.isInteger(32) ||
           type.isInteger(64);
  });
  if (!target.has(Feature::Tma) || !travels)
    return 1;
  // Only chips for data centres have larger clusters, and not all of those.
  return target.has(Feature::Multicast) ? 16 : kLargestCluster;
}

RowPlan offload::shareRows(const Target &target, int64_t length, Packet packet,
                           unsigned threads, unsigned peers) {
  int64_t held = llvm::divideCeil(length, threads * peers);
  bool fits =
      held * packet.width <= (threads > kMostThreads / 2 ? 1 : 2) * kMostHeld;
  return {/*isAcross=*/false,
          packet,
          threads,
          threads > target.getWaveSize()
              ? threads
              : std::max(kUsualThreads / 2, 4 * target.getWaveSize()),
          fits ? unsigned(held) : 0,
          peers};
}

/// What one access moves of the largest input that has an element for each
/// place of each row.
static unsigned getAccessBytes(const Fusion &fusion, Packet packet) {
  unsigned bytes = 0;
  for (const Access &input : fusion.inputs)
    if (llvm::is_contained(input.axes, packet.axis) &&
        getAxes(input.axes) & fusion.kept)
      bytes = std::max(bytes, getElementBytes(input));
  return packet.width * (bytes ? bytes : sizeof(float));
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

RowPlan offload::planAlong(const Target &target, const Fusion &fusion,
                           int64_t length, Packet packet, unsigned mostPeers) {
  unsigned wave = target.getWaveSize(), most = kMostHeld / packet.width,
           usual = std::clamp(kUsualHeld / packet.width, 2U, most),
           multiprocessors = getRates(target).multiprocessors;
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
    return {false, packet, threads, threads, 0, peers};
  }
  if (length <= most * wave) {
    // With few rows, the time is that of one thread's work.
    if (rows < multiprocessors * kUsualThreads / wave)
      return shareRows(target, length, packet, roundUp(length, wave), 1);
    unsigned bytes = getAccessBytes(fusion, packet),
             threads = chooseLanes(length, bytes, usual, most, wave);
    RowPlan schedule = shareRows(target, length, packet, threads, 1);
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
  return shareRows(target, length, packet, llvm::alignTo(threads, wave), peers);
}
