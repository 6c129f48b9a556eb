//===- Siblings.cpp - Merges fusions that walk the same input -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Fusion.h"
#include "Offload/Fuse/Group.h"
#include "Offload/Fuse/Marks.h"
#include "Offload/Fuse/Steps.h"
#include "Offload/Offload.h"
#include "Offload/Schedules/Request.h"
#include "Offload/Schedules/Schedule.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// The earlier readers of a tensor that a fusion tries, and the ops that may
/// have to wait for it.
constexpr size_t kMostTries = 4, kMostMoved = 64, kMostOps = 1024;
/// Such a pair are no siblings, so this is not worth a remark.
constexpr StringLiteral kDepends = "it needs that one's result";

namespace {
class SiblingMerger {
public:
  /// If it `crosses`, it joins each reduction of rows with one of their columns
  /// instead.
  SiblingMerger(Editor &editor, bool crosses)
      : editor(editor), crosses(crosses) {}
  void run(Block &block);

private:
  Refusal findDependents(FusionOp early, FusionOp late,
                         SetVector<Operation *> &moved);
  Refusal merge(ReadOp first, FusionOp &late, ReadOp second);
  bool mergeWithEarlier(FusionOp &op);

  Editor &editor;
  bool crosses;
  /// The latest fusions that walk each tensor. Some may have been merged away.
  DenseMap<Value, SmallVector<FusionOp, 2>> readers;
  /// The last fusion so far that updates each origin.
  DenseMap<Value, FusionOp> updaters;
};
} // namespace

/// The reads of `op` whose loads are most of its work, or feed its tiles.
static SmallVector<ReadOp> findMainReads(FusionOp op) {
  if (op.getParts().size() != 1 || op.getNumResults() == 0 ||
      !admitsSiblings(op.getRequestAttr()) || holds(op, touchesMemory))
    return {};
  Fusion fusion(op.getPart());
  Axes needed =
      findSchedule(op).hasTiles() ? fusion.reduced : fusion.getAllAxes();
  SmallVector<ReadOp> reads;
  for (const Access &input : fusion.inputs)
    if (needed != 0 && contains(getAxes(input.axes), needed))
      reads.push_back(cast<ReadOp>(input.op));
  return reads;
}

/// Maps the axes of `late` to those of `early`, so that the two reads agree.
/// The others go by their order in the first write. Those of inner sums may be
/// left over.
static bool matchAxes(const Fusion &early, ReadOp first, const Fusion &late,
                      ReadOp second, bool crosses, IRMapping &mapping) {
  Axes taken = 0;
  auto pair = [&](Value own, Value other) {
    int from = late.findAxis(own), to = early.findAxis(other);
    if (from == kNoAxis || to == kNoAxis || mapping.contains(own))
      return mapping.lookupOrDefault(own) == other;
    mapping.map(own, other);
    return !(std::exchange(taken, taken | getAxes(to)) & getAxes(to)) &&
           late.sizes[from] == early.sizes[to] &&
           bool(late.kept & getAxes(from)) ==
               bool((crosses ? early.reduced : early.kept) & getAxes(to)) &&
           bool(late.reduced & getAxes(from)) ==
               bool((crosses ? early.kept : early.reduced) & getAxes(to));
  };
  auto agree = [&](const Subscript &own, const Subscript &other) {
    return own.constant == other.constant &&
           llvm::equal(own.terms, other.terms, [&](auto lhs, auto rhs) {
             return lhs.second == rhs.second && pair(lhs.first, rhs.first);
           });
  };
  // Results that lie in different orders would leave one with narrow stores.
  auto pairAxes = [&](int own, int other) {
    return pair(late.indices[own], early.indices[other]);
  };
  ArrayRef<int> own = late.outputs.front().axes,
                other = early.outputs.front().axes;
  auto pairReads = [&](ReadOp lhs, ReadOp rhs) {
    return llvm::equal(Spot::of(lhs).peelViews().subscripts,
                       Spot::of(rhs).peelViews().subscripts, agree);
  };
  auto findLeft = [&] {
    return llvm::filter_to_vector(listAxes(late.kept), [&](int axis) {
      return !mapping.contains(late.indices[axis]);
    });
  };
  // The stores of a sum over scores matter less than that both have one tile.
  auto pairScores = [&] {
    Axes heads = taken & ~early.kept & ~early.reduced;
    for (const Access &lhs : late.inputs)
      for (const Access &rhs : early.inputs)
        if ((getAxes(rhs.axes) & heads) &&
            llvm::any_of(lhs.axes,
                         [&](int axis) {
                           return !(getAxes(axis) &
                                    (late.kept | late.reduced)) &&
                                  mapping.contains(late.indices[axis]);
                         }) &&
            Spot::of(cast<ReadOp>(lhs.op)).peelViews().tensor ==
                Spot::of(cast<ReadOp>(rhs.op)).peelViews().tensor &&
            !pairReads(cast<ReadOp>(lhs.op), cast<ReadOp>(rhs.op)))
          return false;
    return llvm::equal(findLeft(), listAxes(early.kept & ~taken), pairAxes);
  };
  return pairReads(second, first) &&
         (!contains(early.kept | early.reduced, taken)
              ? pairScores()
              : (taken == early.getAllAxes() && early.reduced != 0) ||
                    llvm::equal(own, other, pairAxes)) &&
         contains(taken, early.kept | early.reduced) &&
         llvm::all_of(listAxes(late.kept | late.reduced), [&](int axis) {
           return mapping.contains(late.indices[axis]);
         });
}

/// Whether `use` only lets `late` write further parts of a concatenation.
static bool appends(FusionOp late, OpOperand &use) {
  auto isApart = [](FusionOp op, unsigned output) {
    return llvm::all_of(op.findWrites(output),
                        [](WriteOp write) { return write.getApart(); });
  };
  auto result = dyn_cast<OpResult>(use.get());
  auto early = result ? dyn_cast<FusionOp>(result.getOwner()) : nullptr;
  return early && use.getOwner() == late && result.hasOneUse() &&
         isApart(late, use.getOperandNumber()) &&
         isApart(early, result.getResultNumber());
}

/// `early`, and what needs it before `late`.
Refusal SiblingMerger::findDependents(FusionOp early, FusionOp late,
                                      SetVector<Operation *> &moved) {
  moved.insert(early);
  for (size_t next = 0; next < moved.size(); ++next) {
    Operation *op = moved[next];
    if (op == late.getOperation())
      return kDepends.str();
    if (moved.size() > kMostMoved || holds(op, touchesMemory) ||
        !llvm::all_of(op->getResultTypes(), llvm::IsaPred<TensorType>) ||
        op->getNumResults() == 0)
      return "that one's result is needed long before";
    for (Value origin : editor.findReadOrigins(op))
      if (FusionOp updater = updaters.lookup(origin);
          updater && updater->getBlock() && editor.isBefore(op, updater))
        return "a tensor that is read there is updated in between";
    for (OpOperand &use : op->getUses())
      if (Operation *own =
              late->getBlock()->findAncestorOpInBlock(*use.getOwner());
          own && !editor.isBefore(late, own) &&
          !(next == 0 && appends(late, use)))
        moved.insert(own);
  }
  SetVector<Value> read = editor.findReadOrigins(late);
  if (llvm::any_of(editor.findUpdatedOrigins(early),
                   [&](Value origin) { return read.contains(origin); }))
    return "it reads a tensor that that one updates";
  return {};
}

Refusal SiblingMerger::merge(ReadOp first, FusionOp &late, ReadOp second) {
  auto early = cast<FusionOp>(first->getParentOp());
  Attribute request = early.getRequest().value_or(late.getRequestAttr());
  if (late.getRequest().value_or(request) != request)
    return "it has another lane.schedule";
  SetVector<Operation *> moved;
  if (Refusal refusal = findDependents(early, late, moved); !refusal.empty())
    return refusal;
  IRMapping pairs, mapping;
  Fusion ofEarly(early.getPart(), editor.sizes),
      ofLate(late.getPart(), editor.sizes);
  if (!matchAxes(ofEarly, first, ofLate, second, crosses, pairs))
    return "their axes differ in size or in order";

  // The number that each result of either gets.
  Tuple outputs = early.getOutputs();
  auto numbers = llvm::to_vector(llvm::seq<unsigned>(outputs.size()));
  for (Value output : late.getOutputs())
    if (output.getDefiningOp() == early) {
      numbers.push_back(cast<OpResult>(output).getResultNumber());
    } else {
      numbers.push_back(outputs.size());
      outputs.push_back(output);
    }
  auto part = std::make_unique<Block>();
  for (Operation &op : early.getPart())
    part->push_back(op.clone(mapping));
  for (Value index : ofLate.indices)
    if (pairs.contains(index))
      mapping.map(index, mapping.lookup(pairs.lookup(index)));
    else
      part->push_front(index.getDefiningOp()->clone(mapping));
  for (Operation &op : late.getPart()) {
    if (isa<AxisOp>(op))
      continue;
    part->push_back(op.clone(mapping));
    if (auto write = dyn_cast<WriteOp>(part->back()))
      write.setOutput(
          numbers[write.getOutput().value_or(0) + early.getNumResults()]);
  }
  shareValues(*part);
  // The rows run along the last dimension.
  if (crosses &&
      llvm::none_of(
          Spot::of(first).peelViews().subscripts.back().terms, [&](auto term) {
            return term.second == 1 &&
                   (ofEarly.reduced & getAxes(ofEarly.findAxis(term.first)));
          }))
    for (auto axis : part->getOps<AxisOp>())
      axis.setReduced(!axis.getReduced());
  const Schedule &schedule = crosses ? getCrossSchedule() : findSchedule(late);
  Fusion both(*part, editor.sizes);
  if (both.inputs.size() + both.gathers.size() + both.outputs.size() >
          kMostOperands ||
      !llvm::hasNItemsOrLess(*part, kMostOps))
    return "one kernel for both would be too large";
  if (Refusal refusal = schedule.accepts(both); !refusal.empty())
    return "together, " + refusal;

  OpBuilder b(late);
  FusionOp merged = createLike(b, late, outputs, part.release());
  merged.setKind(schedule.name);
  merged.setRequestAttr(request);
  addLines(merged, early);
  if (std::optional<StringRef> reasons = early.getReasons())
    merged.addReason(*reasons);
  SmallVector<Operation *> later(llvm::drop_begin(moved));
  llvm::sort(later, [&](Operation *lhs, Operation *rhs) {
    return editor.isBefore(lhs, rhs);
  });
  for (Operation *op : later)
    editor.moveBefore(op, late);
  Tuple olds = early.getResults();
  llvm::append_range(olds, late.getResults());
  for (auto [old, number] : llvm::zip_equal(olds, numbers))
    editor.replace(old, merged.getResult(number));
  editor.retire(std::exchange(late, merged));
  editor.retire(early);
  return {};
}

bool SiblingMerger::mergeWithEarlier(FusionOp &op) {
  if (crosses && (&findSchedule(op) != &getRowsSchedule() || op.getRequest()))
    return false;
  std::string reason;
  for (ReadOp second : findMainReads(op)) {
    Value tensor = Spot::of(second).peelViews().tensor;
    for (FusionOp early : llvm::reverse(readers[tensor])) {
      if (!early->getBlock() || early.getKind() != op.getKind() ||
          (crosses && early.getRequest()) || !editor.isBefore(early, op) ||
          !mayShareKernel(early, op))
        continue;
      for (ReadOp first : findMainReads(early)) {
        if (Spot::of(first).peelViews().tensor != tensor)
          continue;
        Refusal refusal = merge(first, op, second);
        if (refusal.empty())
          return true;
        if (reason.empty() && refusal != kDepends)
          reason = ("It shares an input with the kernel of line " +
                    Twine(getLine(early)) + ", but " + refusal)
                       .str();
      }
    }
  }
  if (!reason.empty() && !crosses)
    op.addReason(reason);
  return false;
}

void SiblingMerger::run(Block &block) {
  for (FusionOp op : llvm::to_vector(block.getOps<FusionOp>())) {
    if (!op->getBlock())
      continue;
    for (Value origin : editor.findUpdatedOrigins(op))
      updaters[origin] = op;
    if (mergeWithEarlier(op))
      for (Value origin : editor.findUpdatedOrigins(op))
        updaters[origin] = op;
    for (ReadOp read : findMainReads(op)) {
      auto &list = readers[Spot::of(read).peelViews().tensor];
      llvm::erase_if(
          list, [&](FusionOp own) { return !own->getBlock() || own == op; });
      if (list.size() == kMostTries)
        list.erase(list.begin());
      list.push_back(op);
    }
  }
}

LogicalResult offload::mergeSiblings(ModuleOp module) {
  return forEachFunction(module, [](func::FuncOp function) {
    Editor editor(function);
    for (Block *block : collectHostBlocks(function)) {
      for (bool crosses : {false, true})
        SiblingMerger(editor, crosses).run(*block);
      batchParts(editor, *block);
    }
    editor.retireUnused();
    return checkMarks(function);
  });
}
