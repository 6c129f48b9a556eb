//===- Attention.cpp - The schedule of attention --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/Formula.h"
#include "Offload/Fuse/Marks.h"
#include "Offload/Fuse/Parts.h"
#include "Offload/Schedules/Attention/Plan.h"
#include "Offload/Schedules/Chooser.h"
#include "Offload/Schedules/Fields.h"
#include "Offload/Schedules/Product/Tiles.h"
#include "Support/Remarks.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// With fewer, one query is as fast in reductions.
constexpr double kLeastKeys = 128;

namespace {
class AttentionSchedule : public TileSchedule {
public:
  AttentionSchedule() : TileSchedule("attention", "attention") {}

  Refusal accepts(const Fusion &fusion) const override {
    return llvm::errorToBool(Attention::match(fusion).takeError())
               ? "it is no product with a softmax of another"
               : checkAccesses(fusion);
  }
  void takeOver(Grouping &grouping, Group &group) const override {
    linalg::GenericOp op = group.getMembers().back().op;
    for (OpOperand *operand : op.getDpsInputOperands())
      if (group.schedule == &getProductSchedule()
              ? group.claims.size() == 1
              : group.schedule == &getRowsSchedule() &&
                    op.getNumDpsInputs() == 2)
        absorb(grouping, group, *operand);
  }

  SmallVector<DictionaryAttr> list(HostBuilder &b,
                                   Fusion &fusion) const override;
  llvm::Error choose(Chooser &b, Fusion &fusion,
                     Attribute request) const override;
  llvm::Error emit(KernelBuilder &b, Fusion &fusion,
                   DictionaryAttr chosen) const override;

private:
  void absorb(Grouping &grouping, Group &product, OpOperand &weights) const;
};
} // namespace

static bool isNeededOnlyLater(const Group &group, Operation *op) {
  return llvm::all_of(op->getUsers(), [&](Operation *user) {
    return group.find(user) ||
           group.getRoot()->isBeforeInBlock(
               op->getBlock()->findAncestorOpInBlock(*user));
  });
}

/// Tries to add all the ops from the group's product back to an earlier one, if
/// its operand `weights` is a softmax of that.
void AttentionSchedule::absorb(Grouping &grouping, Group &product,
                               OpOperand &weights) const {
  Group group = product;
  size_t known = group.getMembers().size();
  std::optional<SmallVector<int>> place =
      group.getMembers().back().locate(weights);
  if (!llvm::has_single_bit(group.reduced) || !place ||
      !grouping.findProducer(weights.get()))
    return;
  // With one query, both products multiply a vector, and are reductions so far.
  bool hasOneQuery = group.schedule == &getRowsSchedule();
  if (hasOneQuery &&
      (contains(getAxes(*place), group.kept) ||
       guess(group.sizes[listAxes(group.reduced).front()]) < kLeastKeys))
    return;
  Axes ofWeights = getAxes(*place);
  auto isLater = [](Operation *lhs, Operation *rhs) {
    return rhs->isBeforeInBlock(lhs);
  };
  std::set<Operation *, decltype(isLater)> pending(isLater);
  auto addProducers = [&](ValueRange operands) {
    for (Value operand : operands)
      if (linalg::GenericOp producer = grouping.findProducer(operand))
        pending.insert(producer);
  };
  addProducers(cast<linalg::GenericOp>(weights.getOwner()).getInputs());
  Axes hidden = 0;
  while (!pending.empty() &&
         group.getMembers().size() < known + kMostAncestors) {
    auto op = cast<linalg::GenericOp>(pending.extract(pending.begin()).value());
    const Group &own = grouping.getAlone(op);
    bool isMap = grouping.isMap(op),
         isRows = own.schedule == &getRowsSchedule(),
         isProduct = own.schedule == &getProductSchedule();
    if ((!isMap && !isRows && !isProduct) || !op.hasPureTensorSemantics() ||
        !isArithmetic(op) || !mayShareKernel(op, group.getRoot()))
      continue;
    std::optional<Member> member = group.mapLoops(own);
    if (!member)
      continue;
    // The values, queries and keys are operands of a product like any other.
    Axes kept = own.translate(*member, own.kept);
    if (hasOneQuery && isRows && contains(kept, group.reduced))
      std::swap(isRows, isProduct);
    if (group.storesAny(op) &&
        ((kept & (group.reduced | hidden)) ||
         !(isRows || (isMap && grouping.findEarlierReduction(op))) ||
         !isNeededOnlyLater(group, op)))
      continue;
    bool isOperand = (kept & hidden) || !contains(ofWeights, kept);
    if (isOperand
            ? !isMap || grouping.findEarlierReduction(op)
            : isProduct && (hidden != 0 || !contains(kept, group.reduced)))
      continue;
    if (!group.closeLoops(own, *member, isRows ? group.reduced : 0))
      return;
    hidden |= getAxes(member->axes) & ~(group.kept | group.reduced);
    group.add(*member);
    addProducers(op->getOperands());
  }
  if (hidden == 0 || group.countOperands() > kMostOperands)
    return;
  if (hasOneQuery) {
    group.query = int(group.sizes.size());
    group.kept |= getAxes(group.query);
    group.sizes.push_back(1);
  }
  Draft draft(group);
  if (!draft.fusion)
    return;
  llvm::Expected<Attention> attention = Attention::match(*draft.fusion);
  if (!attention) {
    std::string reason = toString(attention.takeError());
    product.obstacle += hasOneQuery ? "" : reason;
    return;
  }
  // Without a matrix unit, the empty rows of a tile would cost too much.
  if (hasOneQuery && attention->values.element.isF32())
    return;
  group.schedule = this;
  product = std::move(group);
}

SmallVector<DictionaryAttr> AttentionSchedule::list(HostBuilder &b,
                                                    Fusion &fusion) const {
  AttentionPlan plan(b.target, fusion);
  plan.chooseSchedule();
  SmallVector<int64_t> heights = plan.listSizes(plan.query),
                       widths = plan.listSizes(plan.key);
  SmallVector<DictionaryAttr> all;
  for (int64_t queries : llvm::reverse(heights))
    for (int64_t keys : llvm::reverse(widths))
      for (int64_t stages : {2, 1})
        if (DictionaryAttr own = spellFields(
                b, {{"queries", queries}, {"keys", keys}, {"stages", stages}});
            !llvm::errorToBool(plan.read(own)))
          all.push_back(own);
  return all;
}

/// A memref of the largest magnitude in `input`, or of a NaN.
static Value findLargest(Chooser &b, const Access &input) {
  Value all = b.getView(input, input.axes),
        largest = b.views.allocate({}, b.getF32Type()).memref,
        zero = arith::ConstantOp::create(b, b.getF32FloatAttr(0));
  b.enqueue(createFusion(
      b, b.sizes, getRowsSchedule().name, b.sizes.getShape(all), {},
      [&](ArrayRef<Subscript> place) {
        Tuple over;
        for (auto axis : b.getInsertionBlock()->getOps<AxisOp>()) {
          axis.setReduced(true);
          over.push_back(axis);
        }
        Value term =
            b.of(convertTo(b, createRead(b, all, place), b.getF32Type())).abs();
        createWrite(b,
                    fuse::ReduceOp::create(b, term.getType(), Kind::MAXIMUMF,
                                           term, zero, over, ValueRange()),
                    largest, {});
      }));
  return largest;
}

llvm::Error AttentionSchedule::choose(Chooser &b, Fusion &fusion,
                                      Attribute request) const {
  if (AttentionPlan first(b.target, fusion);
      !first.attention.scores.element.isF32()) {
    coarsenLogits(fusion, getAxes({first.query, first.key}));
    fusion = b.describe(b.op.getPart());
  }
  AttentionPlan plan(b.target, fusion);
  if (request) {
    if (llvm::Error error = plan.read(request))
      return error;
  } else if (!plan.chooseSchedule()) {
    return llvm::createStringError(
        "this attention takes more workgroup memory than " +
        b.target.getName() + " has; compute its operands in ops of their own");
  }
  const AttentionTiles &tiles = plan.schedule;
  const Logit &logit = plan.logit;
  auto pick = [&](bool repairs, ValueRange extras) {
    b.pick(spellFields(b, {{"queries", tiles.queries},
                           {"keys", tiles.keys},
                           {"stages", tiles.stages},
                           {"split", tiles.parts},
                           {"repairs", repairs}}),
           extras);
  };
  b.note(llvm::formatv("the scores stay on the chip, in tiles of {0} queries x "
                       "{1} keys, on {2} threads",
                       tiles.queries, tiles.keys, tiles.threads));
  if (logit.mask)
    b.note("tiles that the mask hides are skipped");
  else if (!logit.obstacle.empty())
    emitFallback(b.getLoc(), Stage::Offload, "HiddenTiles")
        << "this attention also computes the tiles that its mask hides, as "
        << logit.obstacle;
  if (tiles.parts > 1) {
    b.note(Twine(tiles.parts) + " workgroups share the keys, and a further "
                                "kernel merges their results in order");
    pick(/*repairs=*/false,
         {b.index(tiles.parts),
          b.getSize(fusion.getSize(fusion.kept) * tiles.parts)});
    return llvm::Error::success();
  }
  if (!plan.needsCheck())
    return pick(/*repairs=*/false, {}), llvm::Error::success();

  b.note("a second kernel repairs any block in which they turn out to matter");
  const Size &queries = fusion.sizes[plan.query];
  Expression blocks = divideUp(b.getSize(queries), tiles.queries);
  // The workspace is sized from the arguments' shapes alone.
  Size room = queries.getConstant() ? b.sizes.of(Value(blocks)) : queries;
  Tuple extras = {
      b.views
          .allocate({fusion.getSize(getAxes(plan.batch)), room}, b.getF32Type())
          .memref};
  pick(/*repairs=*/false, extras);
  b.when(blocks > 1, [&] {
    if (logit.mask->largestScore)
      for (Value side : plan.attention.scores.sides)
        extras.push_back(findLargest(b, *fusion.findInput(side)));
    pick(/*repairs=*/true, extras);
  });
  return llvm::Error::success();
}

llvm::Error AttentionSchedule::emit(KernelBuilder &b, Fusion &fusion,
                                    DictionaryAttr chosen) const {
  AttentionPlan plan(b.target, fusion);
  int64_t repairs = 0;
  if (llvm::Error error = plan.read(chosen, &repairs))
    return error;
  size_t extras = b.op.getExtras().size();
  if (plan.schedule.parts > 1 ? extras != 2
                              : plan.needsCheck() == (extras == 0))
    return llvm::createStringError(
        "it has extras only for a split, or for a check of its mask");
  launchAttention(b, plan, repairs);
  return llvm::Error::success();
}

const Schedule &offload::getAttentionSchedule() {
  static const AttentionSchedule schedule;
  return schedule;
}
