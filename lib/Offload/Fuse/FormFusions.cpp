//===- FormFusions.cpp - The pass lane-form-fusions -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Contraction.h"
#include "Offload/Analysis/Memories.h"
#include "Offload/Fuse/Formula.h"
#include "Offload/Fuse/Grouping.h"
#include "Offload/Fuse/Parts.h"
#include "Offload/Fuse/Steps.h"
#include "Offload/Fuse/TensorOps.h"
#include "Offload/Offload.h"
#include "Offload/Prepare/Steps.h"
#include "Support/Remarks.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include <map>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// The fill that `op` follows at once, if that sets all of its only output, and
/// no other operand could show the difference.
static linalg::FillOp findEarlierFill(linalg::GenericOp op,
                                      const Memories &memories) {
  if (!op.hasPureBufferSemantics() || op.getNumDpsInits() != 1)
    return {};
  Operation *earlier = op->getPrevNode();
  while (earlier && (isMemoryEffectFree(earlier) || isa<cf::AssertOp>(earlier)))
    earlier = earlier->getPrevNode();
  auto fill = dyn_cast_if_present<linalg::FillOp>(earlier);
  if (!findFiller(fill) || fill.output() != op.getDpsInits().front())
    return {};
  // The steps of a reduction would race with one another over a shared element.
  bool mayShare = op.getNumReductionLoops() == 0;
  Memory output = memories.find(fill.output());
  auto showsFill = [&](OpOperand &use) {
    if (!isa<BaseMemRefType>(use.get().getType()) ||
        &use == op.getDpsInitOperand(0))
      return false;
    Memory other = memories.find(use.get());
    return mayShare ? other.mayOverlap(output) : other.key == output.key;
  };
  return holds(op,
               [&](Operation *inner) {
                 return llvm::any_of(inner->getOpOperands(), showsFill);
               })
             ? nullptr
             : fill;
}

/// A view needs its source only when it is used itself.
static void sinkViews(Editor &editor, Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (!isView(&op))
      continue;
    Operation *first = &block.back();
    for (Operation *user : op.getUsers())
      if (Operation *own = block.findAncestorOpInBlock(*user);
          own && editor.isBefore(own, first))
        first = own;
    if (first != op.getNextNode())
      editor.moveBefore(&op, first);
  }
}

static LogicalResult setRequest(FusionOp op, const Formula &formula) {
  for (auto [member, request] : formula.requests) {
    if (request == formula.requests.front().second) {
      op.setRequestAttr(request);
      continue;
    }
    InFlightDiagnostic error =
        emitError(member->getLoc())
        << "this op shares its kernel with one that has another "
        << kScheduleAttrName << "; keep just one of them";
    error.attachNote(formula.requests.front().first->getLoc())
        << "the other is here";
    return error;
  }
  return success();
}

/// Whether `op` is a product that was written as a multiply and a sum, and is
/// large enough for tiles.
static bool isHiddenProduct(Editor &editor, FusionOp op) {
  constexpr double kLeastSize = 16;
  if (&findSchedule(op) != &getRowsSchedule() ||
      holds(op, llvm::IsaPred<cf::AssertOp, tensor::ExtractOp, memref::LoadOp>))
    return false;
  Fusion fusion(op.getPart(), editor.sizes);
  auto hasLongAxis = [&](Axes axes) {
    return llvm::any_of(listAxes(axes), [&](int axis) {
      return guess(fusion.sizes[axis]) >= kLeastSize;
    });
  };
  // Tiles would not round the terms to a narrow float.
  auto isWide = [](const Reduction &sum) {
    return widenFloat(sum.term.getType()) == sum.term.getType();
  };
  return fusion.getWindowAxes() == 0 &&
         llvm::all_of(fusion.reductions, isWide) &&
         getProductSchedule().accepts(fusion).empty() &&
         hasLongAxis(fusion.reduced) &&
         llvm::all_of(findProducts(fusion).front().own, hasLongAxis);
}

static LogicalResult replace(Editor &editor, const Group &group,
                             linalg::FillOp fill) {
  CodeBuilder b(group.getRoot().getLoc(), group.getRoot());
  Formula formula(group,
                  llvm::map_to_vector(group.sizes,
                                      [&](const Size &size) -> Value {
                                        return editor.sizes.build(b, size);
                                      }),
                  fill);
  Tuple outputs = llvm::map_to_vector<2>(formula.results, [&](Value result) {
    return createEmpty(b, editor.sizes, result);
  });
  auto op = FusionOp::create(b, group.schedule->name, outputs);
  op.getParts().front().push_back(formula.body.release());
  SmallVector<int32_t> lines;
  for (const Member &member : llvm::reverse(group.getMembers()))
    lines.push_back(getLine(member.op));
  op.setLines(lines);
  if (!group.reason.empty())
    op.addReason("It is stored, as " + group.reason);
  settleKind(op);
  if (formula.requests.empty() && isHiddenProduct(editor, op))
    op.setKind(getProductSchedule().name);
  if (!findSchedule(op).takesWindows())
    for (auto read : op.getPart().getOps<ReadOp>())
      read.setWindows({});
  if (findSchedule(op).gathers())
    liftLoads(op.getPart());
  for (auto [old, fresh] : llvm::zip_equal(formula.results, op.getResults()))
    old.replaceAllUsesWith(fresh);
  for (const Member &member : group.getMembers())
    editor.retire(member.op);
  if (fill)
    editor.retire(fill);
  return setRequest(op, formula);
}

static LogicalResult formFusions(Editor &editor, Block &block,
                                 const Memories &memories) {
  DenseMap<Operation *, linalg::FillOp> fills;
  DenseSet<Operation *> absorbed;
  for (auto op : block.getOps<linalg::GenericOp>())
    if (linalg::FillOp fill = findEarlierFill(op, memories);
        fill && startGroup(op, editor.sizes).schedule != &getLoopsSchedule())
      absorbed.insert(fills[op] = fill);
  for (auto fill : llvm::make_early_inc_range(block.getOps<linalg::FillOp>()))
    if (fill.hasPureBufferSemantics() && !absorbed.contains(fill))
      generalize(fill);
  sinkViews(editor, block);
  Grouping grouping(block, editor);
  for (const Group &group : llvm::reverse(grouping.groups)) {
    if (group.schedule->isFallback())
      emitFallback(group.slowOp->getLoc(), Stage::Offload, "PlainKernel")
          << "this runs as a plain parallel kernel, as " << group.obstacle;
    else if (!group.obstacle.empty())
      emitFallback(group.getRoot().getLoc(), Stage::Offload, "NotFused")
          << group.obstacle;
    // Loops are no formula of places, so they wait for their buffers.
    if (group.schedule != &getLoopsSchedule() &&
        failed(replace(editor, group, fills.lookup(group.getRoot()))))
      return failure();
  }
  return success();
}

/// A fill is still there if something needs it in memory.
static void storeFills(Editor &editor) {
  for (auto fill : collectHostOps<linalg::FillOp>(editor.function)) {
    CodeBuilder b(fill.getLoc(), fill);
    Value result = fill.getResult(0);
    FusionOp op = createCopy(b, editor.sizes, result,
                             createEmpty(b, editor.sizes, result));
    op.setLines({getLine(fill)});
    editor.replace(result, op.getResult(0));
    editor.retire(fill);
  }
}

/// Each step builds its sizes and positions afresh. Upstream's CSE would also
/// give two fusions one `tensor.empty`.
static void shareNumbers(Editor &editor, Block &block) {
  std::map<std::vector<const void *>, Operation *> known;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (op.getNumResults() != 1 || !op.getResult(0).getType().isIndex() ||
        op.getNumRegions() != 0 || !isMemoryEffectFree(&op))
      continue;
    std::vector<const void *> key = {
        op.getName().getAsOpaquePointer(),
        op.getAttrDictionary().getAsOpaquePointer()};
    for (Value operand : op.getOperands())
      key.push_back(operand.getAsOpaquePointer());
    if (auto [first, isNew] = known.try_emplace(key, &op); !isNew) {
      op.replaceAllUsesWith(first->second);
      editor.retire(&op);
    }
  }
}

static LogicalResult formFusions(func::FuncOp function) {
  {
    Sizes sizes(function);
    widenSums(function, sizes);
  }
  for (auto op : collectHostOps<linalg::LinalgOp>(function))
    if (!findFiller(op))
      generalize(op);
  Editor editor(function);
  SetVector<Block *> blocks = collectHostBlocks(function);
  for (Block *block : blocks)
    shareNumbers(editor, *block);
  DeviceNumbers onDevice(function);
  onDevice.liftSubviews(function);
  Memories memories(function);
  for (Block *block : blocks)
    sinkStores(*block, memories);
  for (Block *block : blocks)
    if (failed(formFusions(editor, *block, memories)))
      return failure();
  editor.retireUnused();
  foldPadding(editor);
  packChannels(editor);
  editor.retireUnused();
  // An insertion must see which elements of its own tensor it is computed from.
  onDevice.copySlices(editor);
  SmallVector<OpenScatter, 0> scatters = replaceTensorOps(editor);
  inlineMaps(editor);
  for (const OpenScatter &scatter : scatters)
    closeScatter(editor, scatter);
  absorbConsumers(editor);
  writeInPlace(editor, onDevice);
  editor.retireUnused();
  inlineMaps(editor);
  editor.retireUnused();
  storeFills(editor);
  onDevice.sinkIntoKernels(function);
  editor.retireUnused();
  chooseLayouts(editor);
  editor.retireUnused();
  shareOutputs(editor);
  editor.retireUnused();
  for (auto op : collectHostOps<FusionOp>(function))
    shareReads(op.getPart());
  formMatVecs(editor);
  absorbNorms(editor);
  absorbEpilogues(editor);
  hoistPreparations(editor);
  foldConstants(editor);
  padRowsOfOperands(editor);
  for (Block *block : blocks) {
    sinkUpdates(editor, *block);
    shareNumbers(editor, *block);
  }
  return success();
}

LogicalResult offload::formFusions(ModuleOp module) {
  return forEachFunction(
      module, [](func::FuncOp function) { return ::formFusions(function); });
}
