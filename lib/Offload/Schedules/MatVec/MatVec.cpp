//===- MatVec.cpp - The schedule of matrices times a vector ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/Parts.h"
#include "Offload/Schedules/Chooser.h"
#include "Offload/Schedules/Fields.h"
#include "Offload/Schedules/MatVec/Kernel.h"
#include "Support/Remarks.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
/// Sums along the rows of matrices, whose few vectors may have reductions of
/// their own. No group has this schedule. A reduction or a product gets it once
/// its reads are known.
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
  if (!fusion.getSize(fusion.getAllAxes()).getConstant())
    return "it has a dynamic size";
  if (fusion.storesReducedAxes())
    return "it stores results along a reduced axis";
  for (const Reduction &each : fusion.reductions) {
    if (!each.term || each.isSearch || getAxes(each.loops) != fusion.reduced ||
        !llvm::is_contained({MatVecAxes(fusion).vectors, fusion.kept},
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

llvm::Error MatVecSchedule::choose(Chooser &b, Fusion &fusion,
                                   Attribute request) const {
  if (request)
    return llvm::createStringError("a matrix times a vector takes none");
  SmallVector<Fusion, 1> parts = describeParts(b);
  int64_t vectors = fusion.getSize(MatVecAxes(fusion).vectors).getStatic();
  bool takesUnit = false;
  auto pick = [&](unsigned width) {
    MatVecPlan plan = MatVecPlan::choose(b.target, parts, width);
    b.note(llvm::formatv(
        "{0} threads share {1} row(s), loading {2} element(s) at a time",
        plan.threads, plan.rows * plan.batches, plan.width));
    if (plan.steps != 0)
      b.note("the matrix unit takes all " + Twine(vectors) +
             " vectors at once");
    if (plan.splits != 0)
      b.note(Twine(plan.splits) +
             " workgroup(s) share the columns, and a further kernel merges "
             "their results in order");
    takesUnit |= plan.steps != 0;
    if (parts.size() > 1)
      b.note(Twine(parts.size()) + " parts share a launch");
    b.pick(spellFields(b, {{"width", plan.width},
                           {"threads", plan.threads},
                           {"rows", plan.rows},
                           {"batches", plan.batches},
                           {"steps", plan.steps},
                           {"splits", plan.splits}}));
  };
  auto findWidths = [&](const Fusion &part) {
    return b.findWidths(part, orderColumns(part).back(), 0,
                        MatVecAxes(part).rows);
  };
  // A product with several results could not store them over its inputs.
  if (HostBuilder::Widths widths = findWidths(fusion);
      parts.size() == 1 && vectors > 1 && fusion.outputs.size() == 1 &&
      getProductSchedule().accepts(fusion).empty() &&
      MatVecPlan::choose(b.target, parts, std::max(widths.sure, widths.hoped))
          .losesToTiles(b.target, fusion)) {
    b.splitOff(clonePart(*fusion.body));
    b.queue.back().setKind(getProductSchedule().name);
  } else if (parts.size() == 1) {
    b.withWidths(fusion, orderColumns(fusion).back(), pick, 0,
                 MatVecAxes(fusion).rows);
  } else if (unsigned width = findWidths(fusion).sure;
             llvm::all_of(parts, [&](const Fusion &part) {
               HostBuilder::Widths own = findWidths(part);
               return !own.condition && own.sure == width &&
                      part.getSize(MatVecAxes(part).vectors) == vectors;
             })) {
    pick(width);
  } else {
    for (Block *part : getParts(b.op))
      b.splitOff(clonePart(*part));
  }
  if (b.hasPicked && vectors > 1 && !takesUnit)
    emitFallback(b.getLoc(), Stage::Offload, "SingleVectors")
        << "this product reads its matrix once for each of its " << vectors
        << " vectors, as the matrix unit of " << b.target.getName()
        << " cannot take their type, or their rows are not aligned";
  return llvm::Error::success();
}

llvm::Error MatVecSchedule::emit(KernelBuilder &b, Fusion &,
                                 DictionaryAttr chosen) const {
  int64_t wave = b.target.getWaveSize(), width = 1, threads = wave, rows = 1,
          batches = 1, steps = 0, splits = 0;
  if (llvm::Error error =
          readFields(chosen, {{"width", &width, 1, kVectorBytes},
                              {"threads", &threads, wave, kMostMatVecThreads},
                              {"rows", &rows, 1, kMostMatVecThreads},
                              {"splits", &splits, 0, kMostMatVecThreads},
                              {"steps", &steps, 0, kMostMatVecSums},
                              {"batches", &batches, 1, kMostMatVecThreads}}))
    return error;
  SmallVector<Fusion, 1> parts = describeParts(b);
  MatVecPlan plan = {unsigned(width),   unsigned(threads), unsigned(rows),
                     unsigned(batches), unsigned(steps),   unsigned(splits)};
  if (!plan.fits(b.target, parts))
    return llvm::createStringError("its fields do not fit each other");
  (steps == 0    ? launchForEachVector
   : splits == 0 ? launchForAllVectors
                 : launchForStagedVectors)(b, parts, plan);
  return llvm::Error::success();
}

const Schedule &offload::getMatVecSchedule() {
  static const MatVecSchedule schedule;
  return schedule;
}
