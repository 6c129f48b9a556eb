//===- Strides.cpp - Gives each access a stride for each axis -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Fusion.h"
#include "Offload/Buffers/Steps.h"
#include "Offload/Fuse/Parts.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// Asserts that a write whose subscript is not known beforehand stays within
/// its dimension. `start` is that subscript at the first place. Gives that
/// again, as a value that follows the assertion.
static Value checkBounds(CodeBuilder &b, Value start, Value last, Value size) {
  Expression first(b, start);
  cf::AssertOp::create(b, (first > -1) & (first + last < size),
                       "a slice must lie within the tensor that it is inserted "
                       "into");
  return start;
}

/// Leaves each subscript of `access` at most one value of the formula that is
/// no axis. Beside that it keeps its axes only if it is the same at all places,
/// and so cannot be negative.
static void settleLookups(CodeBuilder &b, Sizes &sizes, const Fusion &fusion,
                          const Access &access) {
  CodeBuilder there(access.op->getLoc(), access.op);
  auto write = dyn_cast<WriteOp>(access.op);
  Subscripts subscripts = getSubscripts(access.op);
  for (auto [dimension, subscript] : llvm::enumerate(subscripts)) {
    Subscript along, rest = subscript.constant;
    bool isOwn = false, varies = false, runsBack = false;
    for (auto [value, factor] : subscript.terms) {
      bool isAxis = fusion.findAxis(value) != kNoAxis;
      Subscript &part = isAxis ? along : rest;
      part = part + Subscript(value) * factor;
      isOwn |= !isAxis && fusion.isOwn(value);
      varies |= !isAxis && fusion.getAxes(value) != 0;
      runsBack |= isAxis && factor < 0;
    }
    // Under a mask, only the shift of a lone axis may be negative.
    Value lone = along.getValue();
    bool startsBefore =
        access.mask && (rest.constant < 0 || !rest.terms.empty()) &&
        (isOwn || !lone ||
         llvm::count_if(subscripts, [&](const Subscript &other) {
           return llvm::is_contained(llvm::make_first_range(other.terms), lone);
         }) > 1);
    if (runsBack || varies || startsBefore) {
      subscript = Subscript(subscript.build(there));
      continue;
    }
    if (!write || rest.terms.empty()) {
      subscript = isOwn ? Subscript(rest.build(there)) + along : subscript;
      continue;
    }
    Expression last = b.index(0);
    for (auto [value, factor] : along.terms)
      last =
          (sizes.build(b, fusion.sizes[fusion.findAxis(value)]) - 1) * factor +
          last;
    // An empty slice may start just past the end.
    last = last.unless(sizes.build(b, fusion.getSize(fusion.kept)) == 0, -1);
    Value size = sizes.build(b, sizes.of(write.getMemory(), dimension));
    if (!isOwn) {
      checkBounds(b, rest.build(b), last, size);
      continue;
    }
    OpBuilder::InsertionGuard guard(there);
    auto checked = scf::ExecuteRegionOp::create(there, b.getIndexType());
    there.createBlock(&checked.getRegion());
    scf::YieldOp::create(there,
                         checkBounds(there, rest.build(there), last, size));
    subscript = Subscript(checked.getResult(0)) + along;
  }
  setSubscripts(access.op, subscripts);
}

static bool mayMerge(const Fusion &fusion, int outer, int inner) {
  auto treatsAlike = [&](Axes set) {
    return bool(set & getAxes(outer)) == bool(set & getAxes(inner));
  };
  if (!treatsAlike(fusion.kept) ||
      (fusion.getWindowAxes() & getAxes({outer, inner})) ||
      llvm::any_of(fusion.indices[outer].getUses(), isComputedWith) ||
      llvm::any_of(fusion.indices[inner].getUses(), isComputedWith))
    return false;
  for (const Reduction &reduction : fusion.reductions) {
    const int *found = llvm::find(reduction.loops, outer);
    if (!treatsAlike(getAxes(reduction.loops)) ||
        !treatsAlike(fusion.getAxes(reduction.getResult())) ||
        (found != reduction.loops.end() && !reduction.term &&
         (found + 1 == reduction.loops.end() || found[1] != inner)))
      return false;
  }
  return llvm::all_of(
      llvm::concat<const Access>(fusion.inputs, fusion.gathers, fusion.outputs),
      [&](const Access &access) {
        return treatsAlike(getAxes(access.axes)) &&
               !access.shifts.contains(outer) &&
               !access.shifts.contains(inner) &&
               access.view.strides[outer] ==
                   access.view.strides[inner] * fusion.sizes[inner];
      });
}

/// Gives the axes that are merged away.
static Axes mergeAxes(Fusion &fusion) {
  Axes gone = 0;
  for (bool changed = true; std::exchange(changed, false);)
    for (int outer : listAxes(fusion.getAllAxes()))
      for (int inner : listAxes(fusion.getAllAxes())) {
        if (outer == inner || (gone & getAxes({outer, inner})) ||
            !mayMerge(fusion, outer, inner))
          continue;
        fusion.sizes[inner] = fusion.sizes[inner] * fusion.sizes[outer];
        for (Access &access : llvm::concat<Access>(
                 fusion.inputs, fusion.gathers, fusion.outputs))
          access.view.sizes[inner] = fusion.sizes[inner];
        for (Reduction &reduction : fusion.reductions)
          llvm::erase(reduction.loops, outer);
        gone |= getAxes(outer);
        changed = true;
      }
  return gone;
}

static void replaceAccess(CodeBuilder &b, Sizes &sizes, const Fusion &fusion,
                          const Access &access, Axes gone) {
  View view = {access.view.memref, access.view.offset};
  Subscripts subscripts;
  SmallVector<int32_t> windows;
  for (auto [number, axis] : llvm::enumerate(access.axes)) {
    bool isLookup = number < access.lookups.size();
    if (getAxes(axis) & gone)
      continue;
    if (!isLookup && windows.size() < access.windows.size()) {
      view.sizes.push_back(access.view.sizes[axis]);
      view.strides.push_back(access.view.strides[axis]);
      subscripts.push_back(getSubscripts(
          access.op)[cast<ReadOp>(access.op).getWindows()[windows.size()]]);
      windows.push_back(int32_t(number));
      continue;
    }
    view.sizes.push_back(access.view.sizes[axis]);
    view.strides.push_back(access.view.strides[axis]);
    subscripts.emplace_back(isLookup ? access.lookups[number]
                                     : fusion.indices[axis]);
    subscripts.back() =
        subscripts.back() +
        Subscript::of(sizes.buildMixed(b, access.shifts.lookup_or(axis, 0)));
  }
  access.op->setOperand(isa<WriteOp>(access.op),
                        Views(b, sizes).toMemRef(view));
  setSubscripts(access.op, subscripts);
  if (!windows.empty())
    cast<ReadOp>(access.op).setWindows(windows);
}

static void assignStrides(CodeBuilder &b, Sizes &sizes, Block &part) {
  Fusion given(part, sizes);
  for (const Access &access :
       llvm::concat<Access>(given.inputs, given.gathers, given.outputs))
    settleLookups(b, sizes, given, access);
  eraseUnused(part);
  Fusion fusion(part, sizes);
  fusion.describe(b, sizes);
  Axes gone = mergeAxes(fusion);
  for (const Access &access :
       llvm::concat<Access>(fusion.inputs, fusion.gathers, fusion.outputs))
    replaceAccess(b, sizes, fusion, access, gone);
  for (auto [axis, index] : llvm::enumerate(fusion.indices))
    if (getAxes(int(axis)) & gone)
      eraseAxis(index);
    else if (gone != 0)
      index.getDefiningOp()->setOperand(0, sizes.build(b, fusion.sizes[axis]));
}

void offload::assignStrides(CodeBuilder &b, Sizes &sizes, FusionOp op) {
  for (Block *part : getParts(op))
    if (!part->getOps<WriteOp>().empty())
      ::assignStrides(b, sizes, *part);
  // A kernel is the faster, the more the type of a memref says.
  Views views(b, sizes);
  DenseMap<Value, Value> known;
  op.walk([&](Operation *inner) {
    if (!isa<memref::LoadOp, memref::StoreOp>(inner))
      return;
    OpOperand &use = inner->getOpOperand(isa<memref::StoreOp>(inner));
    auto type = cast<MemRefType>(use.get().getType());
    if (!type.isStrided() ||
        op->isAncestor(use.get().getParentBlock()->getParentOp()))
      return;
    Value &view = known[use.get()];
    use.set(view = view ? view : views.toMemRef(views.describe(use.get())));
  });
}
