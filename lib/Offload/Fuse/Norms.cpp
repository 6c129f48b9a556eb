//===- Norms.cpp - Lets a matrix times vectors compute their norm ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A matrix times a few vectors takes as long as its matrix takes to load, and
// each launch beside it only adds a gap. So it computes its vectors itself, a
// norm included, and those of one vector move together to share a launch.
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/Group.h"
#include "Offload/Fuse/Marks.h"
#include "Offload/Fuse/Reads.h"
#include "Offload/Fuse/Steps.h"
#include "Offload/Schedules/MatVec/Match.h"
#include "Offload/Schedules/Schedule.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// Whether `read` takes each vector of `op` as one of its own, along its
/// columns.
static bool takesAsVectors(const Fusion &own, ReadOp read,
                           const Fusion &fusion) {
  auto op = cast<FusionOp>(fusion.body->getParentOp());
  std::optional<DenseMap<Value, Subscript>> place = findPlace(read, op);
  Axes vectors = MatVecAxes(own).vectors;
  return place && visitsEachOnce(read, op) &&
         own.getAxes(read) == (own.reduced | vectors) &&
         llvm::all_of(*place, [&](const auto &entry) {
           bool isKept = getAxes(fusion.findAxis(entry.first)) & fusion.kept;
           return llvm::all_of(entry.second.terms, [&](auto term) {
             return isKept == bool(getAxes(own.findAxis(term.first)) & vectors);
           });
         });
}

/// The reads of the one result of `op`, if that is a few vectors that only
/// products take.
static SmallVector<ReadOp> findTakers(Editor &editor, FusionOp op,
                                      SmallVectorImpl<Operation *> &views) {
  constexpr size_t kMostOps = 64;
  // With more vectors, a launch costs less than repeating them.
  constexpr double kMostComputed = 8;
  if (&findSchedule(op) != &getRowsSchedule() || op.getNumResults() != 1 ||
      op.getRequest() || !isWhole(op, 0) || holds(op, touchesMemory) ||
      !llvm::hasNItemsOrLess(op.getPart(), kMostOps))
    return {};
  Fusion fusion(op.getPart(), editor.sizes);
  if (guess(fusion.getSize(fusion.kept)) > kMostComputed ||
      !fusion.storesReducedAxes() ||
      fusion.getAxes(fusion.outputs.front().element) != fusion.getAllAxes() ||
      (fusion.kept | fusion.reduced) != fusion.getAllAxes() ||
      llvm::any_of(op.getPart(), [&](Operation &inner) {
        // Each workgroup repeats it, so only what is done once may be costly.
        return inner.getNumRegions() != 0 ||
               !(isa<AxisOp, ReadOp, WriteOp>(inner) || isCheap(&inner) ||
                 !(fusion.getAxes(inner.getResult(0)) & fusion.reduced));
      }))
    return {};
  SmallVector<ReadOp> reads;
  for (Operation *user : collectUsers(op.getResult(0), views)) {
    auto read = dyn_cast<ReadOp>(user);
    auto taker = read ? cast<FusionOp>(read->getParentOp()) : nullptr;
    if (!read || read.getMask() || taker->getBlock() != op->getBlock() ||
        &findSchedule(taker) != &getMatVecSchedule() ||
        !mayShareKernel(op, taker) || !editor.findUpdatedOrigins(taker).empty())
      return {};
    Fusion own(taker.getPart(), editor.sizes);
    // Codes leave no instructions over for several vectors.
    if (!takesAsVectors(own, read, fusion) ||
        (fusion.kept != 0 && !isa<Float16Type, BFloat16Type>(
                                 MatVecAxes(own).matrix.getElementType())) ||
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
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): each taker has one.
    IRMapping mapping = cloneFormula(b, op.getPart(), *findPlace(read, op));
    read.replaceAllUsesWith(
        mapping.lookupOrDefault(fusion.outputs.front().element));
    read.erase();
    addLines(taker, op);
    if (last && last != taker && isNear(last, taker))
      editor.hoist(taker, last->getNextNode());
    last = taker;
  }
}

/// A norm may also store the sum that it is taken of. If a product gives a term
/// of that, this lets a map store it, which can become that one's epilogue.
static FusionOp leaveResidual(Editor &editor, FusionOp op) {
  if (&findSchedule(op) != &getRowsSchedule() || op.getNumResults() != 2 ||
      op.getRequest() || !isWhole(op, 0) || !isWhole(op, 1) ||
      holds(op, touchesMemory))
    return op;
  Fusion fusion(op.getPart(), editor.sizes);
  const Access &sum = fusion.outputs.front();
  SetVector<Value> slice = fusion.getSlice(sum.element);
  auto isProduct = [&](Value value) {
    auto read = value.getDefiningOp<ReadOp>();
    Operation *source = read ? read.getSource().getDefiningOp() : nullptr;
    while (isView(source))
      source = source->getOperand(0).getDefiningOp();
    auto maker = dyn_cast_if_present<FusionOp>(source);
    SmallVector<Operation *> views;
    return maker && &findSchedule(maker) == &getMatVecSchedule() &&
           maker.getNumResults() == 1 &&
           collectUsers(maker.getResult(0), views).size() == 1;
  };
  if (fusion.outputs.size() != 2 || llvm::none_of(slice, isProduct) ||
      fusion.getAxes(sum.element) != fusion.getAllAxes() ||
      !llvm::all_of(slice, [&](Value value) {
        return !fusion.findReduction(value.getDefiningOp());
      }))
    return op;
  auto write = cast<WriteOp>(sum.op),
       other = cast<WriteOp>(fusion.outputs.back().op);
  Tuple olds = {op.getResult(write.getOutput().value_or(0)),
                op.getResult(other.getOutput().value_or(0))};
  CodeBuilder b(op.getLoc(), op);
  auto keepOnly = [&](Value old, std::unique_ptr<Block> part, WriteOp dropped) {
    dropped.erase();
    (*part->getOps<WriteOp>().begin()).setOutput(0);
    eraseUnused(*part);
    FusionOp fresh = createLike(
        b, op, op.getOutputs()[cast<OpResult>(old).getResultNumber()],
        part.release());
    editor.replace(old, fresh.getResult(0));
    return fresh;
  };
  std::unique_ptr<Block> part = clonePart(op.getPart());
  for (auto axis : part->getOps<AxisOp>())
    axis.setReduced(false);
  WriteOp second = *std::next(part->getOps<WriteOp>().begin());
  FusionOp map = keepOnly(olds[0], std::move(part), second);
  map.setKind(getMapSchedule().name);
  CodeBuilder there(write.getLoc(), sum.element.getDefiningOp());
  write.getElement().replaceAllUsesWith(
      createRead(there, map.getResult(0), getSubscripts(write)));
  part = clonePart(op.getPart());
  WriteOp first = *part->getOps<WriteOp>().begin();
  FusionOp norm = keepOnly(olds[1], std::move(part), first);
  editor.retire(op);
  return norm;
}

void offload::absorbNorms(Editor &editor) {
  for (auto op : collectHostOps<FusionOp>(editor.function)) {
    op = leaveResidual(editor, op);
    SmallVector<Operation *> views;
    SmallVector<ReadOp> reads = findTakers(editor, op, views);
    if (reads.empty())
      continue;
    computeInTakers(editor, op, reads);
    for (Operation *view : views)
      editor.retire(view);
    editor.retire(op);
  }
}
