//===- Schedule.cpp - The table of schedules ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Schedule.h"

#include "Offload/Analysis/Fusion.h"
#include "Offload/Fuse/Group.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

ArrayRef<const Schedule *> offload::getSchedules() {
  static const Schedule *const schedules[] = {
      &getMapSchedule(),       &getWindowSchedule(),  &getProductSchedule(),
      &getAttentionSchedule(), &getScoresSchedule(),  &getScanSchedule(),
      &getSortSchedule(),      &getMatVecSchedule(),  &getCrossSchedule(),
      &getRowsSchedule(),      &getOrderedSchedule(), &getLoopsSchedule()};
  return schedules;
}

Refusal Schedule::suits(linalg::GenericOp, const Fusion &) const { return {}; }

const Schedule &offload::findSchedule(FusionOp op) {
  return **llvm::find_if(getSchedules().drop_back(), [&](const Schedule *own) {
    return own->name == op.getKind();
  });
}

LogicalResult offload::checkFusion(FusionOp op, Sizes &sizes) {
  const Schedule &schedule = findSchedule(op);
  if (schedule.name != op.getKind())
    return op.emitOpError()
           << "is of the unknown kind '" << op.getKind() << "'";
  if (op.getNumResults() != 0 || holds(op, [](Operation *inner) {
        return llvm::any_of(inner->getOperandTypes(),
                            llvm::IsaPred<TensorType>);
      }))
    return op.emitOpError("is on tensors; run lane-assign-buffers first");
  if (op.getParts().size() > schedule.countMostParts())
    return op.emitOpError() << "has too many parts, as " << schedule.noun
                            << " takes " << schedule.countMostParts();
  for (Region &part : op.getParts()) {
    Fusion fusion(part.front(), sizes);
    Refusal refusal = schedule.accepts(fusion);
    if (fusion.outputs.empty() && &schedule != &getLoopsSchedule())
      refusal = "it writes nothing";
    for (auto read : part.getOps<ReadOp>())
      if (!read.getWindows().empty() &&
          !(read.getFill() ? schedule.takesFill(read.getFillAttr())
                           : schedule.takesWindows()))
        refusal = "it cannot read through these windows";
    if (!refusal.empty())
      return op.emitOpError()
             << "cannot run as " << schedule.noun << ", as " << refusal;
  }
  return success();
}

bool offload::mayOverwrite(WriteOp write, ReadOp read) {
  if (write->getBlock() != read->getBlock() || !read.getWindows().empty())
    return false;
  // A thread past the end repeats another's loads, and drops what it computes.
  // It may see the new element, which must not lead it astray.
  SetVector<Operation *> users;
  users.insert(read);
  for (size_t next = 0; next < users.size(); ++next)
    for (Operation *user : users[next]->getUsers()) {
      Operation *own = read->getBlock()->findAncestorOpInBlock(*user);
      if (holds(own, llvm::IsaPred<ReadOp, tensor::ExtractOp>) ||
          !(isa<WriteOp>(own) || isMemoryEffectFree(own)) ||
          (own->getNumRegions() != 0 && !isPure(own)))
        return false;
      users.insert(own);
    }
  Fusion fusion(*write->getBlock());
  const Access *output = llvm::find_if(
      fusion.outputs, [&](const Access &own) { return own.op == write; });
  return findSchedule(cast<FusionOp>(write->getParentOp()))
      .overwrites(fusion, *output);
}
