//===- Launch.cpp - Launches a function's groups --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules.h"
#include "Offload/Steps.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// The fill that `op` follows at once, if that sets all of its only output.
static linalg::FillOp findEarlierFill(linalg::GenericOp op) {
  Operation *earlier = op->getPrevNode();
  while (earlier && (isMemoryEffectFree(earlier) || isa<cf::AssertOp>(earlier)))
    earlier = earlier->getPrevNode();
  auto fill = dyn_cast_if_present<linalg::FillOp>(earlier);
  bool isInit = findFiller(fill) && op.getNumDpsInits() == 1 &&
                fill.hasPureBufferSemantics() &&
                fill.output() == op.getDpsInits().front();
  return isInit && !llvm::is_contained(op.getDpsInputs(), fill.output())
             ? fill
             : nullptr;
}

static StringRef describe(offload::Kind kind) {
  constexpr const char *kinds[] = {"a map",       "a map with loops",
                                   "a reduction", "a product",
                                   "attention",   "loops"};
  return kinds[unsigned(kind)];
}

/// A group may have one schedule, if it is of a kind that takes any.
static LogicalResult checkSchedules(const Group &group) {
  Operation *first = nullptr;
  for (Member member : llvm::reverse(group.members))
    for (Operation &op : *member.op.getBody()) {
      Attribute own = op.getDiscardableAttr(kScheduleAttrName);
      if (!own)
        continue;
      if (group.kind != Kind::Product && group.kind != Kind::Rows)
        return emitError(member.op.getLoc())
               << "this op runs as " << describe(group.kind)
               << ", which takes no " << kScheduleAttrName
               << "; only products and reductions do, so remove it";
      first = first ? first : &op;
      if (own == first->getDiscardableAttr(kScheduleAttrName))
        continue;
      InFlightDiagnostic error =
          emitError(member.op.getLoc())
          << "this op shares its kernel with one that has another "
          << kScheduleAttrName << "; keep just one of them";
      error.attachNote(first->getParentOp()->getLoc()) << "the other is here";
      return error;
    }
  return success();
}

static void explain(KernelBuilder &b, const Group &group) {
  SetVector<unsigned> lines;
  for (const Member &member : llvm::reverse(group.members))
    if (auto place = member.op->getLoc()->findInstanceOf<FileLineColLoc>())
      lines.insert(place.getLine());
  InFlightDiagnostic remark = b.emitRemark();
  remark << "offloaded to " << b.target.getName() << " as "
         << describe(group.kind);
  if (group.members.size() > 1)
    remark << " that fuses " << group.members.size() << " ops (lines "
           << lines.getArrayRef() << ")";
  if (!b.notes.empty())
    remark << ": " << llvm::join(b.notes, "; ");
  if (!group.reason.empty())
    remark << ". It is stored, as " << group.reason;
}

static LogicalResult launchFusion(KernelBuilder &b, Group &group,
                                  linalg::FillOp fill) {
  Fusion fusion(group);
  if (fill)
    fusion.replaceInput(fill.output(), fill.value());
  fusion.place(b.buffers);
  if (fusion.outputs.empty() || fusion.getSize(fusion.kept) == 0)
    return success();
  shortenQuotients(fusion, group.kind == Kind::Rows);
  if (group.kind == Kind::Product)
    return launchProduct(b, fusion);
  if (group.kind == Kind::Attention)
    return launchAttention(b, fusion);
  bool isMap =
      fusion.reductions.empty() &&
      llvm::all_of(fusion.outputs, [&](const Access &output) {
        return getAxes(output.axes) == getAxes(fusion.outputs.front().axes);
      });
  if (isMap) {
    group.kind = Kind::Map;
    fusion.kept = getAxes(fusion.outputs.front().axes);
  }
  if (group.kind == Kind::Rows)
    return launchRows(b, fusion);
  if (fusion.getSize(fusion.kept) != 0)
    launchMap(b, fusion);
  return success();
}

static LogicalResult launch(KernelBuilder &b, Group &group, linalg::FillOp fill,
                            bool explains) {
  linalg::GenericOp root = group.getRoot();
  b.setInsertionPoint(root);
  b.setLoc(root.getLoc());
  b.notes.clear();
  if (failed(checkSchedules(group)))
    return failure();
  if (group.kind == Kind::Ordered || group.kind == Kind::Loops)
    emitRemark(group.slowOp.getLoc())
        << "this runs as a plain parallel kernel, as " << group.obstacle;
  else if (!group.obstacle.empty())
    b.emitRemark(group.obstacle);
  if (group.kind == Kind::Loops)
    launchLoops(b, root);
  else if (failed(launchFusion(b, group, fill)))
    return failure();
  b.setLoc(root.getLoc());
  if (explains)
    explain(b, group);
  return success();
}

LogicalResult offload::launchLinalgOps(func::FuncOp function,
                                       KernelBuilder &b) {
  DenseMap<Operation *, linalg::FillOp> fills;
  SmallVector<Operation *> replaced;
  for (Operation *op : collectHostOps(function))
    if (auto structured = dyn_cast<linalg::LinalgOp>(op);
        structured && !findFiller(op))
      generalize(structured);
  for (Operation *op : collectHostOps(function))
    if (auto generic = dyn_cast<linalg::GenericOp>(op))
      if (linalg::FillOp fill = findEarlierFill(generic);
          fill && findKind(generic, b.sizes) != Kind::Loops)
        replaced.push_back(fills[op] = fill);
  DenseSet<Operation *> absorbed(replaced.begin(), replaced.end());
  for (Operation *op : collectHostOps(function))
    if (auto fill = dyn_cast<linalg::FillOp>(op);
        fill && fill.hasPureBufferSemantics() && !absorbed.contains(op))
      generalize(fill);

  SmallVector<Operation *> ops = collectHostOps(function);
  SetVector<Block *> blocks;
  for (Operation *op : ops)
    if (isa<linalg::GenericOp>(op))
      blocks.insert(op->getBlock());
  DenseMap<Operation *, Group> groups;
  for (Block *block : blocks)
    for (Group &group : formGroups(*block, b.sizes))
      groups[group.getRoot()] = std::move(group);
  for (Operation *op : ops) {
    auto found = groups.find(op);
    if (found == groups.end())
      continue;
    if (failed(launch(b, found->second, fills.lookup(op), b.options.explain)))
      return failure();
    for (const Member &member : found->second.members)
      replaced.push_back(member.op);
  }
  b.buffers.finish(function, replaced);
  return success();
}
