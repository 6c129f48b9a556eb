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
#include "Offload/Fuse/Reads.h"
#include "Offload/Fuse/Steps.h"
#include "Offload/Schedules/MatVec/Kernel.h"
#include "Offload/Schedules/Schedule.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

static bool runsAlongRows(const Fusion &fusion, const Access &matrix) {
  Spot spot = Spot::of(cast<ReadOp>(matrix.op)).peelViews();
  for (const Subscript &subscript : llvm::reverse(spot.subscripts))
    for (auto [index, factor] : subscript.terms)
      if (factor == 1)
        return getAxes(fusion.findAxis(index)) & fusion.reduced;
  return false;
}

/// Reads a constant whose rows lie side by side from a transposed copy, which
/// is then made while compiling.
static bool repack(Editor &editor, const Fusion &fusion, const Access &matrix) {
  auto read = cast<ReadOp>(matrix.op);
  if (!isConstant(Spot::of(read).peelViews().tensor))
    return false;
  SmallVector<int> axes = listAxes(fusion.kept);
  axes.append(listAxes(getAxes(matrix.axes) & fusion.reduced));
  Shape shape =
      llvm::map_to_vector(axes, [&](int axis) { return fusion.sizes[axis]; });
  CodeBuilder b(read.getLoc(), read->getParentOp());
  FusionOp copy = createFusion(
      b, editor.sizes, getMapSchedule().name, shape,
      createEmpty(b, editor.sizes, shape, read.getType()),
      [&](ArrayRef<Subscript> place) {
        DenseMap<Value, Subscript> known;
        for (auto [axis, own] : llvm::zip_equal(axes, place))
          known[fusion.indices[axis]] = own;
        createWrite(b,
                    createRead(b, read.getSource(),
                               substitute(getSubscripts(read), known)),
                    0U, place)
            .setWhole(true);
      });
  copy.setCopies(true);
  read.getSourceMutable().assign(copy.getResult(0));
  setSubscripts(read, llvm::map_to_vector(axes, [&](int axis) {
                  return Subscript(fusion.indices[axis]);
                }));
  return true;
}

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
  // A read that runs backwards will become a gather.
  for (const Subscript &subscript : getSubscripts(matrix->op))
    if (llvm::any_of(subscript.terms,
                     [](auto term) { return term.second < 0; }))
      return false;
  if (!runsAlongRows(fusion, *matrix) && !repack(editor, fusion, *matrix))
    return false;
  for (const Reduction *sum : llvm::drop_begin(findRowSums(fusion)))
    if (const Access *other = findMatrix(fusion, *sum);
        other && other != matrix && !runsAlongRows(fusion, *other))
      repack(editor, fusion, *other);
  return true;
}

/// The reads of the one result of `op`, if that is a vector that only products
/// take, each along its own columns.
static SmallVector<ReadOp> findTakers(Editor &editor, FusionOp op,
                                      SmallVectorImpl<Operation *> &views) {
  constexpr size_t kMostOps = 64;
  if (&findSchedule(op) != &getRowsSchedule() || op.getNumResults() != 1 ||
      op.getRequest() || !isWhole(op, 0) || holds(op, touchesMemory) ||
      !llvm::hasNItemsOrLess(op.getPart(), kMostOps))
    return {};
  Fusion fusion(op.getPart(), editor.sizes);
  if (fusion.kept != 0 || !fusion.storesReducedAxes() ||
      fusion.getAxes(fusion.outputs.front().element) != fusion.getAllAxes() ||
      fusion.reduced != fusion.getAllAxes() ||
      llvm::any_of(op.getPart(), [&](Operation &inner) {
        // Each workgroup repeats it, so only what is done once may be costly.
        return inner.getNumRegions() != 0 ||
               !(isa<AxisOp, ReadOp, WriteOp>(inner) || isCheap(&inner) ||
                 fusion.getAxes(inner.getResult(0)) == 0);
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
    if (own.getAxes(read) != own.reduced || !findPlace(read, op) ||
        !visitsEachOnce(read, op) ||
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
    Tuple columns;
    for (auto axis : taker.getPart().getOps<AxisOp>())
      if (axis.getReduced())
        columns.push_back(axis);
    for (const Reduction &reduction : fusion.reductions)
      cast<fuse::ReduceOp>(mapping.lookup(reduction.op))
          .getOverMutable()
          .assign(columns);
    read.replaceAllUsesWith(
        mapping.lookupOrDefault(fusion.outputs.front().element));
    read.erase();
    addLines(taker, op);
    if (last && last != taker && isNear(last, taker))
      editor.hoist(taker, last->getNextNode());
    last = taker;
  }
}

void offload::formMatVecs(Editor &editor) {
  SmallVector<FusionOp> ops = collectHostOps<FusionOp>(editor.function);
  for (FusionOp op : ops)
    if (isMatVec(editor, op))
      op.setKind(getMatVecSchedule().name);
  for (FusionOp op : ops) {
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
