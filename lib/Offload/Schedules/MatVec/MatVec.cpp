//===- MatVec.cpp - The schedule of matrices times a vector ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/Parts.h"
#include "Offload/Schedules/Chooser.h"
#include "Offload/Schedules/Fields.h"
#include "Offload/Schedules/MatVec/Kernel.h"
#include "Target/Rates.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

constexpr unsigned kUsualThreads = 256;

namespace {
/// Sums along the rows of matrices, whose vector may have reductions of its
/// own. No group has this schedule. A reduction gets it once its reads are
/// known.
class MatVecSchedule : public Schedule {
public:
  MatVecSchedule() : Schedule("matvec", "a matrix times a vector") {}

  Refusal accepts(const Fusion &fusion) const override;
  Refusal suits(linalg::GenericOp, const Fusion &) const override {
    return "it starts as a reduction";
  }
  Refusal admits(Joining &) const override { return "it has no groups"; }
  size_t countMostParts() const override { return 4; }
  bool overwrites(const Fusion &, const Access &) const override {
    return true;
  }

  llvm::Error choose(Chooser &b, Fusion &fusion,
                     Attribute request) const override;
  llvm::Error emit(KernelBuilder &b, Fusion &fusion,
                   DictionaryAttr chosen) const override;
};
} // namespace

Refusal MatVecSchedule::accepts(const Fusion &fusion) const {
  SmallVector<const Reduction *> sums = findRowSums(fusion);
  if (sums.empty() || sums.size() > kMostMatVecSums ||
      !findMatrix(fusion, *sums.front()))
    return "it multiplies no matrix by a vector";
  if (fusion.storesReducedAxes())
    return "it stores results along a reduced axis";
  for (const Reduction &each : fusion.reductions) {
    if (!each.term || each.isSearch || getAxes(each.loops) != fusion.reduced ||
        !llvm::is_contained({Axes(0), fusion.kept},
                            fusion.getAxes(each.getResult())))
      return "not all its reductions run along whole rows, in any order";
    for (Value source : fusion.getSlice(each.term))
      if (llvm::is_contained(sums,
                             fusion.findReduction(source.getDefiningOp())))
        return "the terms of a sum need another of their row";
  }
  return {};
}

static SmallVector<Fusion, 1> describeParts(HostBuilder &b) {
  return llvm::map_to_vector<1>(getParts(b.op),
                                [&](Block *part) { return b.describe(*part); });
}

/// The more rows a workgroup has, the less often the vector is computed.
static MatVecPlan choosePlan(const Target &target, ArrayRef<Fusion> parts,
                             unsigned width) {
  double rows = 0, length = 1;
  size_t sums = 1;
  for (const Fusion &part : parts) {
    rows += guess(part.getSize(part.kept));
    length = std::max(length,
                      guess(part.getSize(getAxes(orderColumns(part)))) / width);
    sums = std::max(sums, findRowSums(part).size());
  }
  auto bound = [](double number, unsigned least, unsigned most) {
    return unsigned(std::clamp<double>(number, least, most));
  };
  unsigned multiprocessors = getRates(target).multiprocessors;
  // With codes, the vector takes longer than a few rows do. So workgroups stay,
  // as many as the GPU runs at once.
  if (length <= kMostMatVecThreads &&
      llvm::all_of(parts, [&](const Fusion &part) {
        return part.getSize(part.reduced).getConstant() &&
               part.getSize(getAxes(findFieldAxis(part))).getStatic() * width >=
                   kVectorBytes;
      })) {
    constexpr unsigned kBatch = 4;
    unsigned threads = llvm::alignTo(unsigned(std::ceil(length)),
                                     target.getWaveSize()),
             each = llvm::bit_floor(
                 bound(rows / 2 / multiprocessors, 1,
                       std::min<unsigned>(kBatch, kMostMatVecSums / sums))),
             slots = multiprocessors * (kMostMatVecThreads / threads);
    return {width, threads, each,
            bound(std::ceil(rows / each / slots), 1, threads / each)};
  }
  return {width,
          llvm::bit_ceil(bound(length, target.getWaveSize(), kUsualThreads)),
          llvm::bit_floor(
              bound(rows / 2 / multiprocessors, 1, kMostMatVecSums / sums))};
}

llvm::Error MatVecSchedule::choose(Chooser &b, Fusion &fusion,
                                   Attribute request) const {
  if (request)
    return llvm::createStringError("a matrix times a vector takes none");
  SmallVector<Fusion, 1> parts = describeParts(b);
  auto pick = [&](unsigned width) {
    MatVecPlan plan = choosePlan(b.target, parts, width);
    b.note(llvm::formatv(
        "{0} threads share {1} row(s), loading {2} element(s) at a time",
        plan.threads, plan.rows * plan.batches, width));
    if (parts.size() > 1)
      b.note(Twine(parts.size()) + " parts share a launch");
    b.pick(spellFields(b, {{"width", width},
                           {"threads", plan.threads},
                           {"rows", plan.rows},
                           {"batches", plan.batches}}));
  };
  auto findWidths = [&](const Fusion &part) {
    return b.findWidths(part, orderColumns(part).back(), 0, part.kept);
  };
  if (parts.size() == 1) {
    b.withWidths(fusion, orderColumns(fusion).back(), pick, 0, fusion.kept);
  } else if (unsigned width = findWidths(fusion).sure;
             llvm::all_of(parts, [&](const Fusion &part) {
               HostBuilder::Widths own = findWidths(part);
               return !own.condition && own.sure == width;
             })) {
    pick(width);
  } else {
    for (Block *part : getParts(b.op))
      b.splitOff(clonePart(*part));
  }
  return llvm::Error::success();
}

llvm::Error MatVecSchedule::emit(KernelBuilder &b, Fusion &,
                                 DictionaryAttr chosen) const {
  int64_t width = 1, threads = kUsualThreads, rows = 1, batches = 1,
          wave = b.target.getWaveSize();
  if (llvm::Error error =
          readFields(chosen, {{"width", &width, 1, kVectorBytes},
                              {"threads", &threads, wave, kMostMatVecThreads},
                              {"rows", &rows, 1, kMostMatVecSums},
                              {"batches", &batches, 1, kMostMatVecThreads}}))
    return error;
  SmallVector<Fusion, 1> parts = describeParts(b);
  auto takesOneStep = [&](const Fusion &part) {
    return part.getSize(getAxes(orderColumns(part)))
               .getConstant()
               .value_or(INT64_MAX) <= threads * width;
  };
  if (!llvm::isPowerOf2_64(width * rows) || threads % wave != 0 ||
      rows * batches > threads ||
      (batches > 1 && !llvm::all_of(parts, takesOneStep)))
    return llvm::createStringError("its fields do not fit each other");
  launchMatVecs(
      b, parts,
      {unsigned(width), unsigned(threads), unsigned(rows), unsigned(batches)});
  return llvm::Error::success();
}

const Schedule &offload::getMatVecSchedule() {
  static const MatVecSchedule schedule;
  return schedule;
}
