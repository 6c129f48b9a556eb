//===- Recompute.cpp - Gives each sum its own scores ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Autograd computes the scores of an attention once, and uses them in several
// reductions. Stored, they would take the square of the length. So each of
// those reductions gets a copy of the ops that lead to it.
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Casts.h"
#include "Offload/Fuse/Editor.h"
#include "Offload/Fuse/Formula.h"
#include "Offload/Fuse/Grouping.h"
#include "Offload/Fuse/Marks.h"
#include "Offload/Schedules/Scores/Match.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;
using linalg::GenericOp;

/// On a product: that an earlier reduction has copied it, so that all do.
constexpr StringLiteral kCopiedAttrName = "lane_fuse.copied";

static unsigned countAxes(Axes axes) { return llvm::popcount(axes); }

namespace {
/// What becomes of the results of a product, through maps of their own size.
class Uses {
public:
  Uses(Grouping &grouping, GenericOp product);

  bool areStored = false;
  /// Whether a softmax is taken, and for more than one product of its own.
  bool areOfTraining() const {
    return hasSoftmax && (products > 1 || totals.empty() ||
                          llvm::any_of(totals, [&](Operation *total) {
                            return escapes(total);
                          }));
  }

private:
  bool escapes(Operation *total, unsigned depth = 0) const;

  SetVector<Operation *> maps, totals;
  unsigned products = 0;
  bool hasSoftmax = false;
};
} // namespace

/// Whether `op` takes the exponential of a difference.
static bool hasCentredPower(GenericOp op) {
  return llvm::any_of(
      op.getBody()->getOps<math::ExpOp>(), [&](math::ExpOp power) {
        Value value = peelRoundings(power.getOperand());
        for (GenericOp owner = op; owner;) {
          auto element = dyn_cast<BlockArgument>(value);
          if (!element || element.getOwner() != owner.getBody())
            break;
          owner = owner->getOperand(element.getArgNumber())
                      .getDefiningOp<GenericOp>();
          if (owner)
            value =
                peelRoundings(owner.getBody()->getTerminator()->getOperand(0));
        }
        return bool(value.getDefiningOp<arith::SubFOp>());
      });
}

Uses::Uses(Grouping &grouping, GenericOp product) {
  unsigned rank = countAxes(grouping.getAlone(product).kept);
  SetVector<Operation *> reached;
  reached.insert(product);
  for (size_t next = 0; next < reached.size() && !areStored; ++next) {
    auto op = dyn_cast<GenericOp>(reached[next]);
    if (!op || op->getBlock() != product->getBlock() ||
        next == 2 * kMostAncestors) {
      areStored = true;
      continue;
    }
    const Group &own = grouping.getAlone(op);
    if (op == product || (grouping.isMap(op) && countAxes(own.kept) == rank)) {
      maps.insert(op);
      hasSoftmax |= hasCentredPower(op);
      reached.insert_range(op->getUsers());
    } else if (own.schedule == &getProductSchedule()) {
      ++products;
    } else {
      totals.insert(op);
      areStored = own.schedule != &getRowsSchedule();
    }
    areStored |= countAxes(own.reduced) > 1;
  }
}

/// Whether a statistic of each row is needed by more than the maps.
bool Uses::escapes(Operation *total, unsigned depth) const {
  constexpr unsigned kDeepest = 3;
  return llvm::any_of(total->getUsers(), [&](Operation *user) {
    return !maps.contains(user) &&
           (depth == kDeepest || !isa<GenericOp>(user) ||
            escapes(user, depth + 1));
  });
}

/// Whether `op` makes a table of tensors with fewer axes, by cheap maps, as a
/// bias by distance does.
static bool isSpread(Grouping &grouping, GenericOp op, unsigned depth = 0) {
  constexpr unsigned kDeepest = 4;
  unsigned rank = countAxes(grouping.getAlone(op).kept);
  return rank > 1 && depth < kDeepest && grouping.isMap(op) &&
         hasCheapBody(op) &&
         llvm::all_of(
             op.getDpsInputOperands(),
             [&](OpOperand *use) {
               GenericOp producer = grouping.findProducer(use->get());
               return llvm::count_if(op.getShape(use),
                                     [](int64_t size) { return size != 1; }) <
                          int64_t(rank) ||
                      (producer && isSpread(grouping, producer, depth + 1));
             });
}

/// The maps of `rank` axes that lead to `sink`, and the products and spread
/// tables before those. The last op comes first.
static SmallVector<GenericOp> findChain(Grouping &grouping, GenericOp sink,
                                        unsigned rank, ValueRange terms) {
  SetVector<Operation *> chain;
  auto add = [&](ValueRange tensors) {
    for (Value tensor : tensors) {
      GenericOp op = grouping.findProducer(tensor);
      if (!op || !op.hasPureTensorSemantics() || !isArithmetic(op) ||
          !mayShareKernel(op, sink))
        continue;
      const Group &own = grouping.getAlone(op);
      if (countAxes(own.kept) == rank
              ? grouping.isMap(op) || own.schedule == &getProductSchedule()
              : isSpread(grouping, op))
        chain.insert(op);
    }
  };
  add(terms);
  for (size_t next = 0; next < chain.size(); ++next) {
    if (next == kMostAncestors)
      return {};
    if (auto op = cast<GenericOp>(chain[next]); grouping.isMap(op))
      add(op->getOperands());
  }
  auto ops = llvm::map_to_vector(chain, llvm::CastTo<GenericOp>);
  llvm::sort(ops, [](GenericOp lhs, GenericOp rhs) {
    return rhs->isBeforeInBlock(lhs);
  });
  return ops;
}

static bool isWorthIt(Grouping &grouping, ArrayRef<GenericOp> chain) {
  bool isOfTraining = false;
  for (GenericOp op : chain) {
    if (grouping.isMap(op))
      continue;
    const Group &own = grouping.getAlone(op);
    if (!llvm::has_single_bit(own.reduced) ||
        own.sizes[listAxes(own.reduced).front()].getConstant().value_or(
            INT64_MAX) > ScoreSums::kWidest)
      return false;
    Uses uses(grouping, op);
    if (uses.areStored)
      return false;
    isOfTraining |= op->hasAttr(kCopiedAttrName) || uses.areOfTraining();
  }
  return isOfTraining;
}

/// Whether `tensor` is only scaled and summed before it is rounded to bf16.
static bool endsInBf16(Value tensor, unsigned depth = 0) {
  constexpr unsigned kDeepest = 4;
  return depth < kDeepest &&
         llvm::all_of(
             tensor.getUsers(),
             [&](Operation *user) {
               auto op = dyn_cast<GenericOp>(user);
               if (op &&
                   (op.getNumDpsInputs() != 1 || op.getNumResults() != 1 ||
                    !llvm::all_of(op.getBody()->without_terminator(),
                                  [](Operation &inner) {
                                    return isa<arith::AddFOp, arith::MulFOp,
                                               arith::TruncFOp>(inner);
                                  })))
                 return false;
               return (op ||
                       isa<tensor::ExpandShapeOp, tensor::CollapseShapeOp>(
                           user)) &&
                      (getElementTypeOrSelf(user->getResult(0)).isBF16() ||
                       endsInBf16(user->getResult(0), depth + 1));
             });
}

/// A factor of f32 may be rounded to bf16, if the other has that type and the
/// result gets it. Gradients are too small for f16.
static void narrowTerms(GenericOp sink, OpOperand &terms) {
  BlockArgument wide = sink.getMatchingBlockArgument(&terms);
  if (sink.getNumDpsInputs() != 2 || !wide.getType().isF32() ||
      !sink.getBody()
           ->getArgument(1 - wide.getArgNumber())
           .getType()
           .isBF16() ||
      !endsInBf16(sink.getResult(0)))
    return;
  CodeBuilder b(sink.getLoc(), sink.getContext());
  b.setInsertionPointToStart(sink.getBody());
  auto narrow = arith::TruncFOp::create(b, b.getBF16Type(), wide);
  narrow.setFastmath(arith::FastMathFlags::contract);
  wide.replaceAllUsesExcept(convertTo(b, narrow, wide.getType()), narrow);
}

/// `group`, with the copies that `sink` now takes.
static std::optional<Group> addCopies(Grouping &grouping, Group group,
                                      ArrayRef<GenericOp> copies) {
  // A workgroup takes at least this many rows, and walks all their scores.
  constexpr double kRows = 64;
  for (GenericOp copy : copies) {
    const Group &own = grouping.getAlone(copy);
    std::optional<Member> member = group.mapLoops(own);
    if (!member || !group.closeLoops(own, *member, 0))
      return std::nullopt;
    group.add(*member);
  }
  Draft draft(group);
  if (!draft.fusion || group.countOperands() > kMostOperands ||
      !getScoresSchedule().accepts(*draft.fusion).empty() ||
      guess(draft.fusion->getSize(group.reduced)) >
          kRows * guess(draft.fusion->getSize(group.kept)))
    return std::nullopt;
  return group;
}

bool offload::recomputeScores(Grouping &grouping, Group &group) {
  const Member &last = group.getMembers().back();
  GenericOp sink = last.op;
  bool isProduct = group.schedule == &getProductSchedule();
  if ((!isProduct && group.schedule != &getRowsSchedule()) ||
      !sink.hasPureTensorSemantics() || !llvm::has_single_bit(group.reduced))
    return false;
  for (OpOperand *terms : sink.getDpsInputOperands()) {
    std::optional<SmallVector<int>> place = last.locate(*terms);
    if (!place || !contains(getAxes(*place), group.reduced))
      continue;
    SmallVector<GenericOp> chain =
        findChain(grouping, sink, countAxes(getAxes(*place)),
                  isProduct ? terms->get() : ValueRange(sink.getInputs()));
    if (!isWorthIt(grouping, chain))
      continue;
    OpBuilder b(sink);
    IRMapping mapping;
    SmallVector<GenericOp> copies(chain.size());
    for (auto [op, copy] : llvm::reverse(llvm::zip_equal(chain, copies)))
      copy = cast<GenericOp>(b.clone(*op, mapping));
    Tuple old = sink->getOperands();
    for (OpOperand *use : sink.getDpsInputOperands())
      use->set(mapping.lookupOrDefault(use->get()));
    std::optional<Group> larger = addCopies(grouping, group, copies);
    if (!larger) {
      sink->setOperands(old);
      for (GenericOp copy : copies)
        grouping.editor.retire(copy);
      continue;
    }
    if (isProduct)
      narrowTerms(sink, *terms);
    // As attention does, a softmax takes the hardware's exponential.
    for (GenericOp copy : llvm::make_filter_range(copies, hasCentredPower))
      for (auto power : copy.getBody()->getOps<math::ExpOp>())
        power.setFastmath(power.getFastmath() | arith::FastMathFlags::afn);
    for (GenericOp op : chain)
      if (op->use_empty())
        grouping.editor.retire(op);
      else if (!grouping.isMap(op))
        op->setAttr(kCopiedAttrName, b.getUnitAttr());
    group = std::move(*larger);
    return true;
  }
  return false;
}
