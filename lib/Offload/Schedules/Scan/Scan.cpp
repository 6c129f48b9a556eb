//===- Scan.cpp - The schedule of scans -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Chooser.h"
#include "Offload/Schedules/Fields.h"
#include "Offload/Schedules/Scan/Kernel.h"
#include "Target/Rates.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

constexpr int64_t kUsualThreads = 256, kMostThreads = 1024, kMostSteps = 16;

namespace {
class ScanSchedule : public Schedule {
public:
  ScanSchedule() : Schedule("scan", "a scan") {}

  Refusal accepts(const Fusion &fusion) const override {
    return fusion.findSole<fuse::RunningOp>() ? "" : "it is not one scan";
  }
  Refusal admits(Joining &) const override { return "a scan is no group"; }
  bool takesConsumers() const override { return true; }
  bool overwrites(const Fusion &, const Access &) const override {
    return true;
  }
  SmallVector<DictionaryAttr> list(HostBuilder &b,
                                   Fusion &fusion) const override;
  llvm::Error choose(Chooser &b, Fusion &fusion,
                     Attribute request) const override;
  llvm::Error emit(KernelBuilder &b, Fusion &fusion,
                   DictionaryAttr chosen) const override;
};
} // namespace

static llvm::Error read(HostBuilder &b, const Fusion &fusion, Attribute given,
                        ScanPlan &plan, bool isComplete) {
  SmallVector<Field> fields = {{"threads", &plan.threads, 1, kMostThreads},
                               {"block", &plan.block, 64, kMostThreads},
                               {"steps", &plan.steps, 1, kMostSteps},
                               {"linked", &plan.linked, 0, 1}};
  if (isComplete)
    fields.push_back({"width", &plan.width, 1, kVectorBytes});
  if (llvm::Error error = readFields(given, fields))
    return error;
  plan.block = plan.block ? plan.block : std::max(plan.threads, kUsualThreads);
  if (!llvm::isPowerOf2_64(plan.threads) || !llvm::isPowerOf2_64(plan.block) ||
      plan.threads > plan.block)
    return llvm::createStringError(
        "it needs threads = the number that share a "
        "row, which is a power of 2 up to its block");
  unsigned most = ScanAxes(fusion).isAcross ? b.target.getWaveSize() / 2 : 1;
  if (plan.linked && plan.getRows() > most)
    return llvm::createStringError(
        "with linked, its block may have at most %u times its threads", most);
  return llvm::Error::success();
}

static void pick(Chooser &b, const ScanPlan &plan) {
  b.note(llvm::formatv(
      "{0} thread(s) share each row, with {1} x {2} elements each{3}",
      plan.threads, plan.steps, plan.width,
      plan.linked
          ? ", and each workgroup waits for the totals of those before it"
          : ""));
  b.pick(spellFields(b, {{"width", plan.width},
                         {"threads", plan.threads},
                         {"block", plan.block},
                         {"steps", plan.steps},
                         {"linked", plan.linked}}));
}

static int64_t roundUp(int64_t number) {
  return int64_t(llvm::PowerOf2Ceil(std::max<int64_t>(number, 1)));
}

/// The steps for which a thread holds about `elements` of 32 bits.
static int64_t countSteps(const Fusion &fusion, int64_t width,
                          int64_t elements) {
  int64_t bits = 0;
  for (Type type : fusion.reductions.front().op->getResultTypes())
    bits += type.isIndex() ? 64 : std::max(type.getIntOrFloatBitWidth(), 8U);
  return std::clamp<int64_t>(
      elements / (width * std::max<int64_t>(bits / 32, 1)), 1, kMostSteps);
}

/// For contiguous rows of about `length` vectors.
static ScanPlan planAlong(Chooser &b, const Fusion &fusion, int64_t width,
                          int64_t length) {
  int64_t rows = fusion.getSize(fusion.kept).getConstant().value_or(INT32_MAX),
          wanted = getRates(b.target).multiprocessors * kMostThreads;
  ScanPlan plan = {width};
  plan.steps = countSteps(fusion, width, 16);
  plan.threads = std::clamp(roundUp(llvm::divideCeilSigned(length, plan.steps)),
                            std::min(roundUp(length), 8L), kUsualThreads);
  // A workgroup that has a multiprocessor nearly to itself needs more loads in
  // flight.
  if (rows * plan.threads < wanted / 2) {
    plan.steps = countSteps(fusion, width, 32);
    while (plan.threads < kUsualThreads && 2 * plan.threads < length &&
           rows * plan.threads < wanted / 2)
      plan.threads *= 2;
    if (plan.threads == kUsualThreads && plan.threads * plan.steps < length)
      plan.threads *= 2;
  }
  plan.block = std::max(plan.threads, kUsualThreads);
  // Tiles of equal length leave the fewest threads idle.
  int64_t all = llvm::divideCeilSigned(length, plan.threads);
  plan.steps =
      llvm::divideCeilSigned(all, llvm::divideCeilSigned(all, plan.steps));
  return plan;
}

/// For rows that lie side by side.
static ScanPlan planAcross(Chooser &b, const Fusion &fusion, int64_t width,
                           int64_t length) {
  int64_t rows = fusion.getSize(fusion.kept).getConstant().value_or(1 << 14) /
                 width,
          wanted = getRates(b.target).multiprocessors * kMostThreads;
  ScanPlan plan = {width, 1, kUsualThreads, countSteps(fusion, width, 32)};
  // A row of the tile keeps whole sectors of the cache, if the rows allow.
  int64_t fewest = std::min(roundUp(rows), std::clamp(16 / width, 4L, 16L));
  while (plan.getRows() > fewest && rows * plan.threads < wanted &&
         plan.threads * plan.steps < length)
    plan.threads *= 2;
  plan.steps =
      std::min(plan.steps, llvm::divideCeilSigned(length, plan.threads));
  return plan;
}

static void chooseByModel(Chooser &b, const Fusion &fusion, int64_t width) {
  ScanAxes axes(fusion);
  const Size &size = fusion.sizes[axes.scanned];
  int64_t each = axes.isAcross ? 1 : width;
  Expression length = b.getSize(size) / each;
  auto plan = [&](int64_t likely) {
    return (axes.isAcross ? planAcross : planAlong)(
        b, fusion, width, size.getConstant() ? size.factor / each : likely);
  };
  auto chooseForLong = [&] {
    ScanPlan walked = plan(INT32_MAX), linked = walked;
    linked.linked = 1;
    linked.block = kUsualThreads;
    linked.steps = countSteps(fusion, width, width > 4 ? 64 : 32);
    int64_t rows =
        fusion.getSize(fusion.kept).getConstant().value_or(INT32_MAX);
    linked.threads = kUsualThreads /
                     (axes.isAcross ? std::min(roundUp(rows / width), 8L) : 1);
    Expression threads = b.getSize(fusion.getSize(fusion.kept)) /
                         (axes.isAcross ? width : 1) * walked.threads;
    b.when(
        (threads < getRates(b.target).multiprocessors * kMostThreads * 3 / 8) &
            (length > 3 * walked.threads * walked.steps),
        [&] { pick(b, linked); }, [&] { pick(b, walked); });
  };
  if (size.getConstant() || axes.isAcross)
    return chooseForLong();
  b.when(
      length < 65, [&] { pick(b, plan(32)); },
      [&] {
        b.when(length < 1025, [&] { pick(b, plan(128)); }, chooseForLong);
      });
}

SmallVector<DictionaryAttr> ScanSchedule::list(HostBuilder &b,
                                               Fusion &fusion) const {
  int64_t length =
      fusion.getSize(fusion.reduced).getConstant().value_or(INT32_MAX);
  SmallVector<DictionaryAttr> all;
  for (int64_t linked : {0, 1})
    for (int64_t steps : {4, 8, 2})
      for (int64_t threads = 1; threads <= kMostThreads; threads *= 2) {
        DictionaryAttr own = spellFields(
            b, {{"threads", threads}, {"steps", steps}, {"linked", linked}});
        ScanPlan plan;
        if (threads * steps < (linked ? length : 2 * length) &&
            !llvm::errorToBool(read(b, fusion, own, plan, false)))
          all.push_back(own);
      }
  return all;
}

llvm::Error ScanSchedule::choose(Chooser &b, Fusion &fusion,
                                 Attribute request) const {
  ScanPlan told;
  if (request)
    if (llvm::Error error = read(b, fusion, request, told, false))
      return error;
  b.when(b.getSize(fusion.getSize(fusion.reduced)) != 0, [&] {
    b.withWidths(fusion, ScanAxes(fusion).getContiguous(), [&](unsigned width) {
      told.width = width;
      request ? pick(b, told) : chooseByModel(b, fusion, width);
    });
  });
  return llvm::Error::success();
}

llvm::Error ScanSchedule::emit(KernelBuilder &b, Fusion &fusion,
                               DictionaryAttr chosen) const {
  ScanPlan plan;
  if (llvm::Error error = read(b, fusion, chosen, plan, true))
    return error;
  return launchScan(b, fusion, plan), llvm::Error::success();
}

const Schedule &offload::getScanSchedule() {
  static const ScanSchedule schedule;
  return schedule;
}
