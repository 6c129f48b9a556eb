//===- Consumers.cpp - Maps that follow a scan or a sort ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Fusion.h"
#include "Offload/Fuse/Group.h"
#include "Offload/Fuse/Marks.h"
#include "Offload/Fuse/Reads.h"
#include "Offload/Fuse/Steps.h"
#include "Offload/Schedules/Schedule.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
class Absorber {
public:
  Absorber(Editor &editor, FusionOp op) : editor(editor), op(op) {}

  /// The fusion with its first user, or null if that cannot join.
  FusionOp run();

private:
  Refusal matchAxes();
  void merge();

  Editor &editor;
  FusionOp op, user;
  /// Each after its own users.
  SmallVector<Operation *> views;
  SmallVector<Operation *> users;
  /// The user's reads of the results, with the writes of those.
  SmallVector<std::pair<ReadOp, WriteOp>> pairs;
  DenseMap<Value, Subscript> known;
};
} // namespace

Refusal Absorber::matchAxes() {
  constexpr StringLiteral kElsewhere =
      "its first user reads it at other places";
  Fusion own(op.getPart(), editor.sizes), next(user.getPart(), editor.sizes);
  if (llvm::range_size(op.getPart().getOps<ReadOp>()) + next.inputs.size() +
          next.gathers.size() + own.outputs.size() + next.outputs.size() >
      kMostOperands)
    return "one kernel for it and its first user would be too large";
  for (Operation *each : users) {
    if (!user->isAncestor(each))
      continue;
    auto read = dyn_cast<ReadOp>(each);
    Spot spot = read ? Spot::of(read).peelViews() : Spot();
    if (!read || read.getMask() || spot.tensor.getDefiningOp() != op)
      return kElsewhere.str();
    WriteOp write =
        op.findWrites(cast<OpResult>(spot.tensor).getResultNumber()).front();
    pairs.emplace_back(read, write);
    for (auto [there, here] :
         llvm::zip_equal(spot.subscripts, getSubscripts(write))) {
      int from = next.findAxis(there.getValue()),
          to = own.findAxis(here.getValue());
      if (there == 0 && here == 0)
        continue;
      if (from == kNoAxis || to == kNoAxis ||
          next.sizes[from] != own.sizes[to] ||
          known.try_emplace(there.getValue(), here).first->second != here)
        return kElsewhere.str();
    }
    if (!write.getWhole() || known.size() != next.indices.size() ||
        known.size() != write.getIndices().size())
      return kElsewhere.str();
  }
  return {};
}

void Absorber::merge() {
  CodeBuilder b(user.getLoc(), user.getContext());
  b.setInsertionPointToEnd(&op.getPart());
  for (auto [read, write] : pairs) {
    read.replaceAllUsesWith(write.getElement());
    read.erase();
  }
  IRMapping mapping = cloneFormula(b, user.getPart(), known);
  for (Operation *view : views)
    if (view->use_empty())
      editor.retire(view);
  Tuple olds, outputs;
  SmallVector<WriteOp> writes(op.getPart().getOps<WriteOp>());
  auto keep = [&](FusionOp owner, WriteOp write) {
    uint32_t number = write.getOutput().value_or(0);
    olds.push_back(owner.getResult(number));
    outputs.push_back(owner.getOutputs()[number]);
    return outputs.size() - 1;
  };
  for (WriteOp write : writes)
    if (op.getResult(write.getOutput().value_or(0)).use_empty())
      write.erase();
    else
      write.setOutput(keep(op, write));
  for (auto write : user.getPart().getOps<WriteOp>())
    createWrite(b, mapping.lookupOrDefault(write.getElement()),
                keep(user, write), substitute(getSubscripts(write), known))
        .setWhole(true);
  b.setInsertionPoint(user);
  FusionOp merged = createLike(b, op, outputs, getParts(op));
  shareReads(merged.getPart());
  eraseUnused(merged.getPart());
  addLines(merged, user);
  merged.setReasonsAttr(user.getReasonsAttr());
  for (Operation *view : llvm::reverse(views))
    if (view->getBlock() == user->getBlock() && editor.isBefore(view, user))
      editor.moveBefore(view, user);
  for (auto [old, fresh] : llvm::zip_equal(olds, merged.getResults()))
    editor.replace(old, fresh);
  editor.retire(user);
  editor.retire(std::exchange(op, merged));
}

FusionOp Absorber::run() {
  for (Value result : op.getResults())
    users.append(collectUsers(result, views));
  Operation *first = nullptr;
  for (Operation *each : users)
    if (Operation *own = op->getBlock()->findAncestorOpInBlock(*each);
        own && (!first || editor.isBefore(own, first)))
      first = own;
  user = dyn_cast_if_present<FusionOp>(first);
  auto isUpdate = [](Operation *inner) {
    auto write = dyn_cast<WriteOp>(inner);
    return touchesMemory(inner) || (write && !write.getWhole());
  };
  if (!user || &findSchedule(user) != &getMapSchedule() || user.getRequest() ||
      !mayShareKernel(op, user) || holds(user, isUpdate) || holds(op, isUpdate))
    return {};
  if (Refusal refusal = matchAxes(); !refusal.empty())
    return op.addReason("It is stored, as " + refusal), nullptr;
  return merge(), op;
}

void offload::absorbConsumers(Editor &editor) {
  for (auto op : collectHostOps<FusionOp>(editor.function))
    while (op && op->getBlock() && findSchedule(op).takesConsumers())
      op = Absorber(editor, op).run();
}
