//===- Scores.cpp - The schedule of sums over scores ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Casts.h"
#include "Offload/Fuse/Grouping.h"
#include "Offload/Fuse/Parts.h"
#include "Offload/Schedules/Chooser.h"
#include "Offload/Schedules/Fields.h"
#include "Offload/Schedules/Product/Tiles.h"
#include "Offload/Schedules/Scores/Plan.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
class ScoresSchedule : public TileSchedule {
public:
  ScoresSchedule() : TileSchedule("scores", "a sum over scores") {}

  Refusal accepts(const Fusion &fusion) const override {
    std::optional<ScoreSums> sums = ScoreSums::match(fusion);
    if (!sums)
      return "it is no sum over a function of products, or has too many";
    return checkAccesses(fusion, /*storesTiles=*/sums->totals.empty());
  }
  void takeOver(Grouping &grouping, Group &group) const override {
    if (!recomputeScores(grouping, group))
      return;
    group.schedule = this;
    group.obstacle.clear();
  }
  SmallVector<DictionaryAttr> list(HostBuilder &b,
                                   Fusion &fusion) const override;
  llvm::Error choose(Chooser &b, Fusion &fusion,
                     Attribute request) const override;
  llvm::Error emit(KernelBuilder &b, Fusion &fusion,
                   DictionaryAttr chosen) const override {
    ScoresPlan plan(b.target, fusion);
    if (llvm::Error error = plan.read(chosen))
      return error;
    return launchScores(b, plan), llvm::Error::success();
  }
};
} // namespace

static DictionaryAttr spell(Builder &b, int64_t rows, int64_t step,
                            int64_t stages) {
  return spellFields(b, {{"rows", rows}, {"step", step}, {"stages", stages}});
}

SmallVector<DictionaryAttr> ScoresSchedule::list(HostBuilder &b,
                                                 Fusion &fusion) const {
  ScoresPlan plan(b.target, fusion);
  SmallVector<DictionaryAttr> all;
  for (int64_t rows : {128, 64})
    for (int64_t step : {64, 128, 32})
      for (int64_t stages : {2, 3})
        if (DictionaryAttr own = spell(b, rows, step, stages);
            !llvm::errorToBool(plan.read(own)))
          all.push_back(own);
  return all;
}

/// A softmax multiplies by the reciprocal of its sum, which a whole row shares.
static void shortenSoftmax(Block &part) {
  for (auto power : part.getOps<math::ExpOp>()) {
    if (!peelRoundings(power.getOperand()).getDefiningOp<arith::SubFOp>() ||
        !power.getType().isF32())
      continue;
    for (Operation *user : llvm::to_vector(power->getUsers())) {
      auto quotient = dyn_cast<arith::DivFOp>(user);
      if (!quotient || !quotient.getRhs().getDefiningOp<ReadOp>())
        continue;
      CodeBuilder b(quotient.getLoc(), quotient);
      Value inverse = arith::DivFOp::create(
          b, b.of(power).of(1), quotient.getRhs(), arith::FastMathFlags::afn);
      quotient.replaceAllUsesWith(Value(b.of(power) * inverse));
      quotient.erase();
    }
  }
}

/// A constant may scale the sum instead of each term of bf16, if it changes no
/// digit of those, or their rounding says `contract`.
static void moveScale(const Contraction &product) {
  constexpr double kLeastScale = 0x1p-12;
  auto rounding = product.sides[0].getDefiningOp<arith::TruncFOp>();
  if (!rounding || !rounding.getType().isBF16() || !rounding->hasOneUse() ||
      !rounding->user_begin()->hasOneUse() ||
      findNumber(product.reduction->getInits().front()) != 0)
    return;
  auto scaling = rounding.getIn().getDefiningOp<arith::MulFOp>();
  double scale = scaling ? findNumber(scaling.getRhs()).value_or(0) : 0;
  if (!(scale >= kLeastScale && scale <= 1) ||
      !(saysContract(rounding) || findExactScaling(scaling)))
    return;
  rounding.getInMutable().set(scaling.getLhs());
  Value sum = product.reduction->getResult();
  CodeBuilder b(sum.getLoc(), sum.getContext());
  b.setInsertionPointAfterValue(sum);
  Value scaled = b.of(sum) * scale;
  sum.replaceAllUsesExcept(scaled, scaled.getDefiningOp());
}

llvm::Error ScoresSchedule::choose(Chooser &b, Fusion &fusion,
                                   Attribute request) const {
  if (ScoresPlan first(b.target, fusion);
      !first.sums.scores.front().element.isF32()) {
    coarsenLogits(fusion, first.getScores().getAxes());
    llvm::for_each(first.sums.products, moveScale);
  }
  // The gradient of a mask has a copy of its condition.
  shareValues(b.op.getPart());
  fusion = b.describe(b.op.getPart());
  ScoresPlan plan(b.target, fusion);
  if (llvm::Error error = plan.read(request))
    return error;
  b.note(llvm::formatv(
      "it computes {0} product(s) again, in tiles of {1} x {2} on {3} threads",
      plan.sums.scores.size(), plan.rows, plan.step, plan.countThreads()));
  if (plan.mask)
    b.note("tiles that the mask hides are skipped");
  shortenSoftmax(b.op.getPart());
  b.pick(spell(b, plan.rows, plan.step, plan.stages));
  return llvm::Error::success();
}

const Schedule &offload::getScoresSchedule() {
  static const ScoresSchedule schedule;
  return schedule;
}
