//===- Bufferize.cpp - Buffers for the other tensors ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Steps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// The host cannot read a tensor's memory, so it takes a copy.
static void fetchElement(tensor::ExtractOp op) {
  CodeBuilder b(op.getLoc(), op);
  b.emitRemark("the host waits for the GPU here, to read one element of a "
               "tensor; a linalg op could read it without a wait");
  Type element = op.getType();
  SmallVector<OpFoldResult> offsets = ValueRange(op.getIndices()),
                            ones(offsets.size(), b.getIndexAttr(1));
  Value one = tensor::ExtractSliceOp::create(
            b, RankedTensorType::get({}, element), op.getTensor(), offsets,
            ones, ones),
        buffer = bufferization::ToBufferOp::create(
            b,
            MemRefType::get({}, element,
                            b.getAttr<StridedLayoutAttr>(ShapedType::kDynamic,
                                                         ArrayRef<int64_t>())),
            one, /*read_only=*/true),
        copy = memref::AllocOp::create(b, MemRefType::get({}, element));
  gpu::MemcpyOp::create(b, Type(), ValueRange(), copy, buffer);
  op.replaceAllUsesWith(Value(memref::LoadOp::create(b, copy)));
  memref::DeallocOp::create(b, copy);
  op.erase();
}

/// Copies what a kernel computed for the next iteration into the last one's
/// place, so that a long loop needs no more memory than a short one.
static void iterateInPlace(ValueRange olds, Operation *yield, Sizes &sizes) {
  OpBuilder b(yield);
  for (auto [old, use] : llvm::zip(olds, yield->getOpOperands())) {
    Value source = use.get();
    while (isa_and_present<tensor::CastOp, tensor::ExpandShapeOp,
                           tensor::CollapseShapeOp>(source.getDefiningOp()))
      source = source.getDefiningOp()->getOperand(0);
    if (isa_and_present<bufferization::ToTensorOp, linalg::FillOp>(
            source.getDefiningOp()) &&
        sizes.getShape(old) == sizes.getShape(use.get()))
      use.set(linalg::CopyOp::create(b, yield->getLoc(), use.get(), old)
                  .getResult(0));
  }
}

LogicalResult offload::bufferizeRest(func::FuncOp function, Sizes &sizes) {
  simplify(function);
  sizes.forget();
  bool hasTensors = false;
  for (Operation *op : collectHostOps(function)) {
    hasTensors |= llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>);
    if (auto read = dyn_cast<tensor::ExtractOp>(op)) {
      fetchElement(read);
      sizes.forget();
    } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
      iterateInPlace(loop.getRegionIterArgs(), loop.getBody()->getTerminator(),
                     sizes);
    } else if (auto repeat = dyn_cast<scf::WhileOp>(op);
               repeat &&
               repeat.getAfterArguments().size() == repeat.getInits().size() &&
               llvm::equal(repeat.getResultTypes(),
                           repeat.getInits().getTypes())) {
      iterateInPlace(repeat.getAfterArguments(), repeat.getYieldOp(), sizes);
    }
  }
  bufferization::OneShotBufferizationOptions options;
  options.allowReturnAllocsFromLoops = true;
  bufferization::BufferizationState state;
  if (hasTensors && failed(runOneShotBufferize(function, options, state)))
    return failure();
  if (hasTensors)
    simplify(function);
  sizes.forget();

  // The host may not be able to reach either side of a copy.
  for (Operation *op : collectHostOps(function))
    if (auto copy = dyn_cast<memref::CopyOp>(op);
        copy &&
        llvm::all_of(op->getOperandTypes(), llvm::IsaPred<MemRefType>)) {
      OpBuilder b(op);
      linalg::CopyOp::create(b, op->getLoc(), copy.getSource(),
                             copy.getTarget());
      op->erase();
    }
  return success();
}
