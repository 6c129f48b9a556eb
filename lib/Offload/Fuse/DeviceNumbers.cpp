//===- DeviceNumbers.cpp - Positions that only the GPU knows --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/Steps.h"
#include "Offload/Prepare/Steps.h"
#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

DeviceNumbers::DeviceNumbers(func::FuncOp function) {
  for (Operation *op : collectHostOps(function))
    if (op->getNumResults() == 1 && op->getNumRegions() == 0 &&
        op->getResult(0).getType().isIntOrIndexOrFloat() &&
        isMemoryEffectFree(op) &&
        (isa<tensor::ExtractOp>(op) ||
         (containsAny(op->getOperands()) &&
          !isa<tensor::DimOp, memref::DimOp>(op))))
      numbers.insert(op->getResult(0));
}

/// Whether the host knows all of `slice` but where it starts.
static bool startsOnDevice(OffsetSizeAndStrideOpInterface slice,
                           const DeviceNumbers &numbers) {
  return numbers.containsAny(slice.getOffsets()) &&
         !numbers.containsAny(slice.getSizes()) &&
         llvm::all_of(slice.getStaticStrides(),
                      [](int64_t step) { return step > 0; });
}

void DeviceNumbers::liftSubviews(func::FuncOp function) const {
  for (auto slice : collectHostOps<memref::SubViewOp>(function)) {
    if (!startsOnDevice(slice, *this))
      continue;
    for (Operation *user : llvm::make_early_inc_range(slice->getUsers())) {
      auto store = dyn_cast<bufferization::MaterializeInDestinationOp>(user);
      if (!store && !isa<bufferization::ToTensorOp>(user))
        continue;
      CodeBuilder b(user->getLoc(), user);
      Value whole = readTensor(b, slice.getSource());
      auto type = cast<RankedTensorType>(
          memref::getTensorTypeFromMemRefType(slice.getType()));
      if (store)
        writeTensor(b,
                    tensor::InsertSliceOp::create(
                        b,
                        b.createOrFold<tensor::CastOp>(type, store.getSource()),
                        whole, slice.getMixedOffsets(), slice.getMixedSizes(),
                        slice.getMixedStrides()),
                    slice.getSource());
      else
        user->replaceAllUsesWith(tensor::ExtractSliceOp::create(
            b, type, whole, slice.getMixedOffsets(), slice.getMixedSizes(),
            slice.getMixedStrides()));
      user->erase();
    }
  }
}

void DeviceNumbers::copySlices(Editor &editor) const {
  for (auto slice : collectHostOps<tensor::ExtractSliceOp>(editor.function)) {
    if (!startsOnDevice(slice, *this))
      continue;
    CodeBuilder b(slice.getLoc(), slice);
    FusionOp copy =
        createCopy(b, editor.sizes, slice, createEmpty(b, editor.sizes, slice));
    for (auto read : copy.getPart().getOps<ReadOp>()) {
      Spot spot = Spot::of(read).peelViews(slice.getSource());
      read.getSourceMutable().assign(spot.tensor);
      setSubscripts(read, spot.subscripts);
    }
    slice.replaceAllUsesWith(copy.getResult(0));
    editor.retire(slice);
  }
}

void DeviceNumbers::sinkInto(Block &body) const {
  SmallVector<OpOperand *> uses;
  SetVector<Operation *> needed;
  body.walk([&](Operation *op) {
    for (OpOperand &use : op->getOpOperands())
      if (numbers.contains(use.get()) && !isa<AxisOp>(op))
        needed.insert(uses.emplace_back(&use)->get().getDefiningOp());
  });
  for (size_t next = 0; next < needed.size(); ++next)
    for (Value operand : needed[next]->getOperands())
      if (numbers.contains(operand))
        needed.insert(operand.getDefiningOp());
  SmallVector<Operation *> ops = needed.takeVector();
  computeTopologicalSorting(ops);
  auto b = OpBuilder::atBlockBegin(&body);
  IRMapping mapping;
  for (Operation *op : ops)
    b.clone(*op, mapping);
  for (OpOperand *use : uses)
    use->set(mapping.lookup(use->get()));
}

void DeviceNumbers::sinkIntoKernels(func::FuncOp function) const {
  for (Operation *op : collectHostOps(function))
    if (!numbers.empty() && isa<FusionOp, linalg::LinalgOp>(op))
      for (Region &region : op->getRegions())
        sinkInto(region.front());
}
