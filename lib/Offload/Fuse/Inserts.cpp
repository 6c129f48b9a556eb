//===- Inserts.cpp - Writes slices where they belong ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/Group.h"
#include "Offload/Fuse/Steps.h"
#include "Offload/Schedules/Schedule.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
class InsertFolder {
public:
  InsertFolder(Editor &editor, const DeviceNumbers &onDevice,
               tensor::InsertSliceOp insert, bool isApart)
      : editor(editor), onDevice(onDevice), insert(insert), isApart(isApart) {}

  void run();

private:
  bool isFirstUser(FusionOp producer);
  Refusal fold(OpResult source);

  Editor &editor;
  const DeviceNumbers &onDevice;
  tensor::InsertSliceOp insert;
  bool isApart;
  /// The reshapes from the source to the insertion, and then that.
  SmallVector<Operation *> path;
};
} // namespace

bool InsertFolder::isFirstUser(FusionOp producer) {
  Block *block = insert->getBlock();
  auto comesLater = [&](Operation *user) {
    Operation *own = block->findAncestorOpInBlock(*user);
    return llvm::is_contained(path, user) || !own ||
           editor.isBefore(insert, own);
  };
  return producer->getBlock() == block &&
         insert.getDest().getDefiningOp() != producer.getOperation() &&
         llvm::all_of(producer->getUsers(), comesLater) &&
         llvm::all_of(llvm::drop_end(path), [&](Operation *view) {
           return view->getBlock() == block &&
                  view->getResult(0) != insert.getDest() &&
                  llvm::all_of(view->getUsers(), comesLater);
         });
}

/// Moves the fusion that gives `source` to the insertion, and lets it write
/// there.
Refusal InsertFolder::fold(OpResult source) {
  auto producer = cast<FusionOp>(source.getOwner());
  WriteOp old = producer.findWrites(source.getResultNumber()).front();
  Spot target = {insert.getDest(), getSubscripts(old)};
  if (!old.getWhole())
    return "it is itself an update of another tensor";
  if (holds(producer, touchesMemory))
    return "it reads a memref, which could change before then";
  if (!isFirstUser(producer))
    return "something else needs it first";
  if (!findSchedule(producer).gathers() &&
      onDevice.containsAny(insert.getOffsets()))
    return "tiles cannot be stored at a position that only the GPU knows";
  for (Operation *op : path) {
    std::optional<Subscripts> next = followForward(op, target.subscripts);
    if (!next)
      return "it takes another shape first";
    target.subscripts = *next;
  }
  // A read of any other element would make all of the tensor be copied.
  Value origin = editor.findOrigin(target.tensor);
  SmallVector<ReadOp> ownPlace;
  if (holds(producer, [&](Operation *op) {
        if (!isa<ReadOp, tensor::ExtractOp>(op) ||
            editor.findOrigin(op->getOperand(0)) != origin)
          return false;
        auto read = dyn_cast<ReadOp>(op);
        return !ownPlace.emplace_back(read) || !mayOverwrite(old, read) ||
               !(Spot::of(read).peelViews(target.tensor) == target);
      }))
    return "it reads other elements of the tensor that it goes into";
  for (ReadOp read : ownPlace) {
    read.getSourceMutable().assign(target.tensor);
    setSubscripts(read, target.subscripts);
  }

  for (Operation *view : llvm::drop_end(path))
    editor.moveBefore(view, insert);
  CodeBuilder b(insert.getLoc(), old);
  bool isReplaced = source.hasOneUse() &&
                    llvm::all_of(llvm::drop_end(path),
                                 [](Operation *op) { return op->hasOneUse(); });
  Tuple outputs = producer.getOutputs();
  unsigned number = isReplaced ? source.getResultNumber() : outputs.size();
  outputs.resize(outputs.size() + !isReplaced);
  outputs[number] = target.tensor;
  createWrite(b, old.getElement(), number, target.subscripts).setApart(isApart);
  if (isReplaced)
    old.erase();
  b.setInsertionPoint(path.front());
  FusionOp fresh = createLike(b, producer, outputs, getParts(producer));
  if (isReplaced)
    fresh.removeReasonsAttr();
  editor.replace(insert, fresh.getResult(number));
  editor.retire(insert);
  for (Operation *view : llvm::reverse(ArrayRef(path).drop_back()))
    if (view->use_empty())
      editor.retire(view);
  for (auto [result, own] :
       llvm::zip(producer.getResults(), fresh.getResults()))
    if (!result.use_empty())
      editor.replace(result, own);
  editor.retire(producer);
  return {};
}

void InsertFolder::run() {
  if (!llvm::all_of(insert.getStaticStrides(),
                    [](int64_t step) { return step > 0; }))
    return;
  Value source = insert.getSource();
  for (path = {insert}; isReshape(source.getDefiningOp());
       source = path.front()->getOperand(0))
    path.insert(path.begin(), source.getDefiningOp());
  if (auto producer = source.getDefiningOp<FusionOp>()) {
    Refusal refusal = fold(cast<OpResult>(source));
    if (refusal.empty())
      return;
    producer.removeReasonsAttr();
    producer.addReason("It is stored before it is inserted, as " + refusal);
  }
  // What overlaps its own destination must pass through other memory.
  CodeBuilder b(insert.getLoc(), insert);
  path = {insert};
  while (true) {
    source = insert.getSource();
    FusionOp copy = createCopy(b, editor.sizes, source,
                               createEmpty(b, editor.sizes, source));
    copy.setLines({getLine(insert)});
    copy.setCopies(false);
    insert.getSourceMutable().assign(copy.getResult(0));
    if (fold(cast<OpResult>(copy.getResult(0))).empty())
      return;
  }
}

static void writeParts(Editor &editor, const DeviceNumbers &onDevice,
                       tensor::ConcatOp op) {
  CodeBuilder b(op.getLoc(), op);
  Sizes &sizes = editor.sizes;
  Shape shape = sizes.getShape(op.getInputs().front());
  SmallVector<Size> starts = {0};
  for (Value part : op.getInputs())
    starts.push_back(sizes.add(b, starts.back(), sizes.of(part, op.getDim())));
  shape[op.getDim()] = starts.back();
  Tuple open;
  for (auto [dimension, size] : llvm::enumerate(shape))
    if (op.getResultType().isDynamicDim(dimension))
      open.push_back(sizes.build(b, size));
  Value whole = tensor::EmptyOp::create(b, op.getResultType(), open);
  SmallVector<OpFoldResult> offsets(shape.size(), b.getIndexAttr(0)),
      steps(shape.size(), b.getIndexAttr(1));
  SmallVector<tensor::InsertSliceOp> inserts;
  for (auto [part, start] : llvm::zip(op.getInputs(), starts)) {
    offsets[op.getDim()] = sizes.buildMixed(b, start);
    SmallVector<OpFoldResult> own = sizes.buildMixed(b, sizes.getShape(part));
    whole = inserts.emplace_back(
        tensor::InsertSliceOp::create(b, part, whole, offsets, own, steps));
  }
  op.replaceAllUsesWith(whole);
  editor.retire(op);
  for (tensor::InsertSliceOp insert : inserts)
    InsertFolder(editor, onDevice, insert, /*isApart=*/true).run();
}

void offload::writeInPlace(Editor &editor, const DeviceNumbers &onDevice) {
  for (Operation *op : collectHostOps(editor.function)) {
    if (auto insert = dyn_cast<tensor::InsertSliceOp>(op))
      InsertFolder(editor, onDevice, insert, /*isApart=*/false).run();
    else if (auto concat = dyn_cast<tensor::ConcatOp>(op))
      writeParts(editor, onDevice, concat);
  }
}
