//===- Soundness.cpp - Keeps upstream's patterns to where they hold -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Prepare/Soundness.h"

#include "Offload/Prepare/Steps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

constexpr StringLiteral kPinAttrName = "lane.pin";

/// Whether `op` surely writes each element of `init`.
static bool writesAll(linalg::LinalgOp op, OpOperand &init) {
  SmallVector<int64_t, 4> loops = op.getStaticLoopRanges();
  llvm::SmallBitVector isUsed(loops.size());
  for (auto [index, size] : llvm::zip_equal(
           op.getMatchingIndexingMap(&init).getResults(), op.getShape(&init))) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    if (loop ? isUsed.test(loop.getPosition()) : index != 0 || size != 1)
      return false;
    if (loop)
      isUsed.set(loop.getPosition());
  }
  return llvm::all_of(llvm::seq(loops.size()), [&](size_t loop) {
    return isUsed.test(loop) || loops[loop] > 0;
  });
}

void offload::pinOldElements(func::FuncOp function) {
  function.walk([](linalg::LinalgOp op) {
    if (op->getNumResults() == 0)
      return;
    for (OpOperand &init : op.getDpsInitsMutable()) {
      if (writesAll(op, init))
        continue;
      OpOperand *yielded = op.getMatchingYieldValue(&init);
      Value old = op.getMatchingBlockArgument(&init);
      OpBuilder b(yielded->getOwner());
      auto pin = UnrealizedConversionCastOp::create(
          b, op.getLoc(), old.getType(), ValueRange{yielded->get(), old});
      pin->setDiscardableAttr(kPinAttrName, b.getUnitAttr());
      yielded->set(pin.getResult(0));
    }
  });
}

void offload::unpinOldElements(func::FuncOp function) {
  function.walk([](UnrealizedConversionCastOp pin) {
    if (!pin->getDiscardableAttr(kPinAttrName))
      return;
    pin->replaceAllUsesWith(pin.getInputs().take_front());
    pin.erase();
  });
}

/// The shape that `use` must have for the loops of one step to go.
static Shape getTrimmedShape(linalg::GenericOp op, OpOperand &use,
                             Sizes &sizes) {
  SmallVector<AffineExpr> steps;
  for (auto [loop, count] : llvm::enumerate(op.getStaticLoopRanges()))
    steps.push_back(count == 1 ? getAffineConstantExpr(0, op.getContext())
                               : getAffineDimExpr(loop, op.getContext()));
  Shape shape = sizes.getShape(use.get());
  for (auto [index, size] :
       llvm::zip_equal(op.getMatchingIndexingMap(&use).getResults(), shape))
    if (auto loop = dyn_cast<AffineDimExpr>(
            simplifyAffineExpr(index.replaceDims(steps), steps.size(), 0));
        loop && loop != index)
      size = getLoopSizes(op, sizes)[loop.getPosition()];
  return shape;
}

bool offload::mayDropUnitLoops(linalg::GenericOp op, Sizes &sizes) {
  sizes.forget();
  return llvm::all_of(op->getOpOperands(), [&](OpOperand &use) {
    return !isa<ShapedType>(use.get().getType()) ||
           op.getMatchingIndexingMap(&use).isProjectedPermutation() ||
           getTrimmedShape(op, use, sizes) == sizes.getShape(use.get());
  });
}

void offload::trimWindows(func::FuncOp function, Sizes &sizes) {
  function.walk([&](linalg::GenericOp op) {
    for (OpOperand *use : op.getDpsInputOperands()) {
      if (!isa<TensorType>(use->get().getType()) ||
          op.getMatchingIndexingMap(use).isProjectedPermutation())
        continue;
      Shape shape = sizes.getShape(use->get()),
            trimmed = getTrimmedShape(op, *use, sizes);
      // An op that takes no step may have an input that is too small.
      auto fits = [](const Size &part, const Size &whole) {
        return !part.getConstant() || !whole.getConstant() ||
               part.factor <= whole.factor;
      };
      if (trimmed == shape || !llvm::equal(trimmed, shape, fits))
        continue;
      CodeBuilder b(op.getLoc(), op);
      SmallVector<OpFoldResult> zeros(shape.size(), b.getIndexAttr(0)),
          ones(shape.size(), b.getIndexAttr(1));
      use->set(tensor::ExtractSliceOp::create(
          b, use->get(), zeros, sizes.buildMixed(b, trimmed), ones));
    }
  });
}
