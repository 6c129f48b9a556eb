//===- Rows.cpp - The schedule of reductions ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/PeerStride.h"
#include "Offload/Analysis/Contraction.h"
#include "Offload/Fuse/Grouping.h"
#include "Offload/Schedules/Chooser.h"
#include "Offload/Schedules/Fields.h"
#include "Offload/Schedules/Rows/Model.h"
#include "Target/Rates.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
/// Some threads share each row, and combine their totals.
class RowsSchedule : public Schedule {
public:
  RowsSchedule() : Schedule("rows", "a reduction") {}

  Refusal accepts(const Fusion &fusion) const override;
  Refusal suits(linalg::GenericOp op, const Fusion &fusion) const override;
  Refusal admits(Joining &joining) const override;
  bool storesRows() const override { return true; }
  bool widensSums(bool ofProducts) const override { return !ofProducts; }
  /// One thread stores a row's total, while others may still need its start.
  bool overwrites(const Fusion &fusion, const Access &output) const override {
    return contains(getAxes(output.axes), fusion.reduced) ||
           !fusion.storesReducedAxes();
  }

  SmallVector<DictionaryAttr> list(HostBuilder &b,
                                   Fusion &fusion) const override;
  llvm::Error choose(Chooser &b, Fusion &fusion,
                     Attribute request) const override;
  llvm::Error emit(KernelBuilder &b, Fusion &fusion,
                   DictionaryAttr chosen) const override;
};

/// The fields of a `lane.schedule`.
struct Request {
  llvm::Error read(HostBuilder &b, const Fusion &fusion, const RowAxes &axes,
                   Attribute given);

  int64_t threads = 0, peers = 1, parts = 1, rows = 1;
};
} // namespace

Refusal RowsSchedule::accepts(const Fusion &fusion) const {
  if (fusion.reduced == 0)
    return "it reduces nothing";
  return llvm::all_of(fusion.reductions,
                      [](const Reduction &each) { return each.term; })
             ? ""
             : "its reduction is of no kind that may be reordered";
}

Refusal RowsSchedule::suits(linalg::GenericOp, const Fusion &fusion) const {
  for (const Reduction &each : fusion.reductions)
    if (std::optional<Contraction> product = Contraction::match(fusion, each))
      return product->roundsTerms ? "it rounds each product before it adds it"
                                  : "tiles have no product of these types";
  return fusion.getWindowAxes() == 0
             ? ""
             : "there is no tuned schedule for these sliding windows";
}

Refusal RowsSchedule::admits(Joining &joining) const {
  Group &group = joining.group;
  // A vector that follows a reduction is best computed in that one's kernel.
  if (joining.isMap() && joining.kept == group.reduced &&
      (group.kept != 0 || joining.isStored))
    if (const Group *earlier =
            joining.grouping.findEarlierReduction(joining.member.op);
        earlier && earlier->schedule == this &&
        (group.kept | earlier->kept) != 0)
      return group.kept != 0
                 ? "its first user would compute it again for each row"
                 : "it is needed later too, and so stays with its own "
                   "reduction";
  if (joining.isMap())
    return joining.kept == (group.kept | group.reduced) ||
                   (!joining.isStored && contains(group.kept, joining.kept))
               ? ""
               : joining.admitMap();
  if (group.schedule == this)
    return joining.admitReduction();
  // A map that uses a row's total at each of its places shows the rows.
  if (!group.closeLoops(joining.own, joining.member,
                        group.kept & ~joining.kept))
    return "its first user spreads its totals over other sizes than it reduces";
  group.kept = joining.kept;
  return {};
}

static DictionaryAttr spell(Builder &b, const RowPlan &schedule) {
  return spellFields(b, {{"width", schedule.packet.width},
                         {"threads", schedule.threads},
                         {"block", schedule.block},
                         {"held", schedule.held},
                         {"peers", schedule.peers},
                         {"rows", schedule.rows}});
}

static void pick(Chooser &b, const RowPlan &schedule) {
  b.note(schedule.describe());
  b.pick(spell(b, schedule));
}

/// A dynamic length gets a kernel for each of a few ranges. Where a cluster
/// does not fit in the GPU, the next range's kernel or a smaller cluster
/// serves.
static void chooseAlong(Chooser &b, const Fusion &fusion, Packet packet,
                        unsigned mostPeers, int64_t least = 0) {
  Size elements = fusion.getSize(fusion.reduced);
  int64_t length = elements.getStatic() / packet.width;
  if (!elements.getConstant())
    length = least == 0         ? 32 / std::min(packet.width, 4U)
             : packet.width < 4 ? 4 * least
             : least < 128      ? 4 * least
                                : 2 * least;
  RowPlan schedule = planAlong(b.target, fusion, length, packet, mostPeers);
  auto take = [&] { pick(b, schedule); };
  Expression fits = b.truth(true);
  if (schedule.peers > kSafeCluster)
    fits =
        b.of(ResidentClustersOp::create(b, Value(b.index(schedule.peers)))) !=
        0;
  if (elements.getConstant() || schedule.held == 0)
    return b.when(fits, take, [&] {
      b.note(
          "where those clusters do not fit in the GPU, it takes smaller ones");
      chooseAlong(b, fusion, packet,
                  schedule.peers > kLargestCluster ? kLargestCluster
                                                   : kSafeCluster,
                  least);
    });
  // An empty row goes on to the loop.
  b.when((b.getSize(elements) - 1 < length * packet.width) & fits, take,
         [&] { chooseAlong(b, fusion, packet, mostPeers, length); });
}

static void pickSplit(Chooser &b, const RowPlan &schedule, Value parts,
                      const Size &bound) {
  b.note("few long rows are split among workgroups, whose totals a "
         "further kernel combines in order");
  b.pick(spell(b, schedule), {parts, b.getSize(bound)});
}

/// Calls `pickWhole`, unless the rows are so few and so long that each must
/// be split among workgroups, with one more kernel for each stage.
static void splitRows(Chooser &b, const Fusion &fusion, const RowPlan &schedule,
                      int64_t shortest, function_ref<void()> pickWhole) {
  // A split pays from the first number of steps on, and then leaves the second.
  constexpr unsigned kLongWalk = 32, kStepsOfThread = 4;
  unsigned width = schedule.packet.width,
           each = schedule.block / schedule.threads *
                  (schedule.isAcross ? width : 1),
           wanted = kResidentGroups * getRates(b.target).multiprocessors;
  Expression length = b.getSize(fusion.getSize(fusion.reduced)),
             groups = divideUp(b.getSize(fusion.getSize(fusion.kept)), each)
                          .apply<arith::MaxUIOp>(1),
             steps =
                 length / (schedule.threads * (schedule.isAcross ? 1 : width)),
             parts = (b.index(wanted) / groups)
                         .apply<arith::MinUIOp>(steps / kStepsOfThread);
  b.when((parts > 1) & (steps > kLongWalk - 1) & (length > shortest),
         [&] { pickSplit(b, schedule, parts, int64_t(wanted) * each); },
         pickWhole);
}

/// Only a search needs a loop of its own for each row.
static void withWidthsAcross(Chooser &b, const Fusion &fusion, int axis,
                             function_ref<void(unsigned)> use) {
  if (llvm::any_of(fusion.reductions,
                   [](const Reduction &each) { return each.isSearch; }))
    return use(1);
  b.withWidths(fusion, axis, use);
}

static void chooseByModel(Chooser &b, const Fusion &fusion,
                          const RowAxes &axes) {
  Size rows = fusion.getSize(fusion.kept);
  bool isSimple = findStages(fusion).size() <= 1;
  if (axes.isAcross)
    return withWidthsAcross(b, fusion, axes.kept.back(), [&](unsigned width) {
      RowPlan schedule = planAcross(fusion, estimate(rows),
                                    estimate(fusion.getSize(fusion.reduced)),
                                    {axes.kept.back(), width});
      splitRows(b, fusion, schedule, isSimple ? 0 : 8192,
                [&] { pick(b, schedule); });
    });

  b.withWidths(fusion, axes.reduced.back(), [&](unsigned width) {
    Packet packet = {axes.reduced.back(), width};
    auto pickWhole = [&] {
      chooseAlong(b, fusion, packet, countPeers(b.target, fusion));
    };
    bool isTotal = isSimple && !fusion.storesReducedAxes();
    if (!rows.getConstant() && !isTotal)
      return pickWhole();
    splitRows(b, fusion, {false, packet, kUsualThreads, kUsualThreads},
              isTotal && rows == 1 ? 1 << 16 : 1 << 20, pickWhole);
  });
}

llvm::Error Request::read(HostBuilder &b, const Fusion &fusion,
                          const RowAxes &axes, Attribute given) {
  int64_t wave = b.target.getWaveSize();
  if (llvm::Error error =
          readFields(given, {{"threads", &threads, 1,
                              axes.isAcross ? kUsualThreads : kMostThreads},
                             {"peers", &peers, 1,
                              axes.isAcross ? 1 : countPeers(b.target, fusion)},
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
  return llvm::Error::success();
}

static void chooseAsTold(Chooser &b, const Fusion &fusion, const RowAxes &axes,
                         const Request &told) {
  int axis = (axes.isAcross ? axes.kept : axes.reduced).back();
  auto use = [&](unsigned width) {
    int64_t length =
        told.parts > 1
            ? 0
            : fusion.getSize(fusion.reduced).getConstant().value_or(0);
    RowPlan schedule = shareRows(b.target, length / width, {axis, width},
                                 told.threads, told.peers);
    schedule.rows = told.rows;
    if (axes.isAcross)
      schedule = {true, {axis, width}, unsigned(told.threads), kUsualThreads};
    if (told.parts == 1)
      return pick(b, schedule);
    b.note(schedule.describe());
    pickSplit(b, schedule, b.index(told.parts),
              fusion.getSize(fusion.kept) * told.parts);
  };
  axes.isAcross ? withWidthsAcross(b, fusion, axis, use)
                : b.withWidths(fusion, axis, use);
}

SmallVector<DictionaryAttr> RowsSchedule::list(HostBuilder &b,
                                               Fusion &fusion) const {
  RowAxes axes(fusion);
  int64_t length = estimate(fusion.getSize(fusion.reduced));
  SmallVector<DictionaryAttr> all;
  auto add = [&](int64_t threads, StringRef name, int64_t number) {
    DictionaryAttr own = spellFields(b, {{"threads", threads}, {name, number}});
    if (threads < 2 * length &&
        !llvm::errorToBool(Request().read(b, fusion, axes, own)))
      all.push_back(own);
  };
  for (int64_t rows : {1, 2, 4})
    for (int64_t threads = 1; threads <= kMostThreads; threads *= 2)
      add(threads, "rows", rows);
  for (StringRef how : {"peers", "split"})
    for (int64_t number : {2, 4, 8, 16})
      if (number * kUsualThreads <= length)
        add(axes.isAcross ? 16 : kUsualThreads, how, number);
  return all;
}

llvm::Error RowsSchedule::choose(Chooser &b, Fusion &fusion,
                                 Attribute request) const {
  RowAxes axes(fusion);
  if (!request)
    return chooseByModel(b, fusion, axes), llvm::Error::success();
  Request told;
  if (llvm::Error error = told.read(b, fusion, axes, request))
    return error;
  chooseAsTold(b, fusion, axes, told);
  return llvm::Error::success();
}

llvm::Error RowsSchedule::emit(KernelBuilder &b, Fusion &fusion,
                               DictionaryAttr chosen) const {
  int64_t width = 1, threads = 1, block = kMostThreads, held = 0, peers = 1,
          rows = 1;
  if (llvm::Error error = readFields(
          chosen, {{"width", &width, 1, kVectorBytes},
                   {"threads", &threads, 1, kMostThreads},
                   {"block", &block, 1, kMostThreads},
                   {"held", &held, 0, kMostThreads},
                   {"peers", &peers, 1, countPeers(b.target, fusion)},
                   {"rows", &rows, 1, kMostRows}}))
    return error;
  if (block % threads != 0)
    return llvm::createStringError("its threads must divide its block");
  RowAxes axes(fusion);
  RowPlan schedule = {
      axes.isAcross,
      {(axes.isAcross ? axes.kept : axes.reduced).back(), unsigned(width)},
      unsigned(threads),
      unsigned(block),
      unsigned(held),
      unsigned(peers),
      unsigned(rows)};
  if (b.op.getExtras().size() != 2)
    return launchRowKernel(b, fusion, axes, schedule), llvm::Error::success();
  Partials partials(b, fusion);
  for (size_t stage : llvm::seq(findStages(fusion).size() + 1))
    launchRowKernel(b, fusion, axes, schedule, &partials, stage);
  return llvm::Error::success();
}

const Schedule &offload::getRowsSchedule() {
  static const RowsSchedule schedule;
  return schedule;
}
