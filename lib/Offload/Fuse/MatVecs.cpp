//===- MatVecs.cpp - Gives matrices times a vector their schedule ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Such a product takes as long as its matrix takes to load, and each launch
// beside it only adds a gap. So it computes its vector itself, a norm included,
// and those of one vector move together to share a launch.
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/Group.h"
#include "Offload/Fuse/Marks.h"
#include "Offload/Fuse/Steps.h"
#include "Offload/Schedules/MatVec/Kernel.h"
#include "Offload/Schedules/Schedule.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// Fewer rows need to be split, and shorter ones leave most threads idle.
static bool isMatVec(Editor &editor, FusionOp op) {
  constexpr double kLeastRows = 128, kLeastLength = 128;
  if (&findSchedule(op) != &getRowsSchedule() || op.getRequest())
    return false;
  Fusion fusion(op.getPart(), editor.sizes);
  if (!getMatVecSchedule().accepts(fusion).empty() ||
      !fusion.getSize(fusion.getAllAxes()).getConstant() ||
      guess(fusion.getSize(fusion.kept)) < kLeastRows ||
      guess(fusion.getSize(fusion.reduced)) < kLeastLength)
    return false;
  const Access *matrix = findMatrix(fusion, *findRowSums(fusion).front());
  Subscripts subscripts =
      Spot::of(cast<ReadOp>(matrix->op)).peelViews().subscripts;
  // A read that runs backwards will become a gather.
  for (const Subscript &subscript : getSubscripts(matrix->op))
    if (llvm::any_of(subscript.terms,
                     [](auto term) { return term.second < 0; }))
      return false;
  for (const Subscript &subscript : llvm::reverse(subscripts))
    for (auto [index, factor] : subscript.terms)
      if (factor == 1)
        return getAxes(fusion.findAxis(index)) & fusion.reduced;
  return false;
}

/// The reads of the one result of `op`, if that is a vector that only products
/// take, each along its own columns.
static SmallVector<ReadOp> findTakers(Editor &editor, FusionOp op) {
  constexpr size_t kMostOps = 64;
  if (&findSchedule(op) != &getRowsSchedule() || op.getNumResults() != 1 ||
      op.getRequest() || !isWhole(op, 0) || holds(op, touchesMemory) ||
      !llvm::hasNItemsOrLess(op.getPart(), kMostOps))
    return {};
  Fusion fusion(op.getPart(), editor.sizes);
  if (fusion.indices.size() != 1 || !fusion.storesReducedAxes() ||
      fusion.getAxes(fusion.outputs.front().element) == 0 ||
      llvm::any_of(op.getPart(), [&](Operation &inner) {
        // Each workgroup repeats it, so only what is done once may be costly.
        return inner.getNumRegions() != 0 ||
               !(isa<AxisOp, ReadOp, WriteOp>(inner) || isCheap(&inner) ||
                 fusion.getAxes(inner.getResult(0)) == 0);
      }))
    return {};
  SmallVector<ReadOp> reads;
  for (Operation *user : op->getUsers()) {
    auto read = dyn_cast<ReadOp>(user);
    auto taker = read ? cast<FusionOp>(read->getParentOp()) : nullptr;
    if (!read || read.getMask() || taker->getBlock() != op->getBlock() ||
        &findSchedule(taker) != &getMatVecSchedule() ||
        !mayShareKernel(op, taker) || !editor.findUpdatedOrigins(taker).empty())
      return {};
    Fusion own(taker.getPart(), editor.sizes);
    Subscripts place = getSubscripts(read);
    llvm::erase(place, Subscript(0));
    int axis = place.size() == 1 ? own.findAxis(place[0].getValue()) : kNoAxis;
    if (getAxes(axis) != own.reduced || own.sizes[axis] != fusion.sizes[0] ||
        own.inputs.size() + fusion.inputs.size() > kMostOperands)
      return {};
    reads.push_back(read);
  }
  return reads;
}

/// Whether few ops lie between two, and none that could change a memory.
static bool isNear(Operation *early, Operation *late) {
  constexpr unsigned kFarthest = 64;
  for (unsigned steps = 0; early && steps < kFarthest;
       early = early->getNextNode(), ++steps)
    if (early == late || holds(early, touchesMemory))
      return early == late;
  return false;
}

static void computeInTakers(Editor &editor, FusionOp op,
                            MutableArrayRef<ReadOp> reads) {
  Fusion fusion(op.getPart());
  llvm::sort(reads, [&](ReadOp lhs, ReadOp rhs) {
    return editor.isBefore(lhs->getParentOp(), rhs->getParentOp());
  });
  Operation *last = nullptr;
  for (ReadOp read : reads) {
    auto taker = cast<FusionOp>(read->getParentOp());
    CodeBuilder b(read.getLoc(), read);
    IRMapping mapping =
        cloneFormula(b, op.getPart(),
                     {{fusion.indices[0], Subscript(read.getIndices()[0])}});
    read.replaceAllUsesWith(
        mapping.lookupOrDefault(fusion.outputs.front().element));
    read.erase();
    addLines(taker, op);
    if (last && last != taker && isNear(last, taker))
      editor.hoist(taker, last->getNextNode());
    last = taker;
  }
  editor.retire(op);
}

void offload::formMatVecs(Editor &editor) {
  SmallVector<FusionOp> ops = collectHostOps<FusionOp>(editor.function);
  for (FusionOp op : ops)
    if (isMatVec(editor, op))
      op.setKind(getMatVecSchedule().name);
  for (FusionOp op : ops)
    if (SmallVector<ReadOp> reads = findTakers(editor, op); !reads.empty())
      computeInTakers(editor, op, reads);
}
