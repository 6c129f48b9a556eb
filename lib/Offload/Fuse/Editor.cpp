//===- Editor.cpp - Moves the fusions of a function about -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/Editor.h"

#include "Offload/Fuse/Group.h"
#include "Offload/HostCode.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

Editor::~Editor() {
  for (Operation *op : retired)
    op->destroy();
}

/// New ops share out the time between their neighbours.
double Editor::getTime(Operation *op) {
  constexpr double kLeastStep = 1e-6;
  if (auto found = times.find(op); found != times.end())
    return found->second;
  Operation *first = op, *end = op;
  while (first->getPrevNode() && !times.contains(first->getPrevNode()))
    first = first->getPrevNode();
  double count = 1, time = times.lookup(first->getPrevNode());
  for (end = first; end && !times.contains(end); end = end->getNextNode())
    ++count;
  double step = end ? (times[end] - time) / count : 1;
  if (step < kLeastStep)
    std::tie(first, end, time, step) =
        std::tuple(&op->getBlock()->front(), nullptr, 0, 1);
  for (; first != end; first = first->getNextNode())
    times[first] = time += step;
  return times[op];
}

bool Editor::isBefore(Operation *lhs, Operation *rhs) {
  // Either may give all ops new times.
  getTime(lhs);
  double later = getTime(rhs);
  return getTime(lhs) < later;
}

void Editor::moveBefore(Operation *op, Operation *next) {
  op->moveBefore(next);
  times.erase(op);
}

/// Adds `op` to `moved`, after those that it needs and that follow `first`.
static bool collect(Editor &editor, Operation *op, Operation *first,
                    SetVector<Operation *> &moved) {
  bool fails = holds(op, [&](Operation *inner) {
    return llvm::any_of(inner->getOperands(), [&](Value operand) {
      if (auto type = dyn_cast<ShapedType>(operand.getType());
          type && !type.hasStaticShape())
        return true;
      Operation *own = operand.getDefiningOp();
      if (!own || own->getBlock() != first->getBlock() ||
          editor.isBefore(own, first))
        return false;
      return !(isView(own) || isa<arith::ConstantOp, tensor::EmptyOp>(own)) ||
             !collect(editor, own, first, moved);
    });
  });
  moved.insert(op);
  return !fails;
}

bool Editor::hoist(Operation *op, Operation *first) {
  SetVector<Operation *> moved;
  if (!collect(*this, op, first, moved))
    return false;
  for (Operation *own : moved)
    if (own == first)
      first = first->getNextNode();
    else
      moveBefore(own, first);
  return true;
}

void Editor::retire(Operation *op) {
  op->dropAllReferences();
  op->remove();
  retired.push_back(op);
}

void Editor::retireUnused() {
  SmallVector<Operation *> ops = collectHostOps(function);
  for (Operation *op : llvm::reverse(ops)) {
    if (!op->use_empty() || op->getNumResults() == 0)
      continue;
    bool isSimple = op->getNumRegions() == 0 || findFiller(op);
    if (isa<FusionOp>(op) ? !holds(op, touchesMemory)
                          : isSimple && isOpTriviallyDead(op))
      retire(op);
  }
}

Value Editor::findOrigin(Value tensor) {
  Tuple path;
  while (!origins.contains(tensor)) {
    path.push_back(tensor);
    Operation *op = tensor.getDefiningOp();
    if (isView(op))
      tensor = op->getOperand(0);
    else if (isa_and_present<FusionOp, tensor::InsertSliceOp>(op))
      tensor = cast<DestinationStyleOpInterface>(op)
                   .getTiedOpOperand(cast<OpResult>(tensor))
                   ->get();
    else
      origins[tensor] = tensor;
  }
  Value origin = origins[tensor];
  for (Value own : path)
    origins[own] = origin;
  return origin;
}

SetVector<Value> Editor::findReadOrigins(Operation *op) {
  SetVector<Value> found;
  op->walk([&](Operation *inner) {
    if (isa<ReadOp, tensor::ExtractOp>(inner))
      found.insert(findOrigin(inner->getOperand(0)));
  });
  return found;
}

SetVector<Value> Editor::findUpdatedOrigins(FusionOp op) {
  SetVector<Value> found;
  op.walk([&](WriteOp write) {
    if (std::optional<uint32_t> number = write.getOutput();
        number && !write.getWhole())
      found.insert(findOrigin(op.getOutputs()[*number]));
  });
  return found;
}

void Editor::replace(Value old, Value fresh) {
  Value origin = findOrigin(old);
  origins.try_emplace(fresh, origin);
  old.replaceAllUsesWith(fresh);
}
