//===- OwnKernels.cpp - Memory that the program's kernels write -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Buffers/OwnKernels.h"

#include "Offload/Analysis/Views.h"
#include "Offload/HostCode.h"
#include "Offload/IR/FuseDialect.h"
#include "Offload/Offload.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

void offload::allocateExposedEmpties(func::FuncOp function) {
  for (auto op : collectHostOps<fuse::ExposeOp>(function)) {
    auto empty = op.getTensor().getDefiningOp<tensor::EmptyOp>();
    if (!empty || op.getReadOnly())
      continue;
    auto type = MemRefType::get(empty.getType().getShape(),
                                empty.getType().getElementType());
    if (!memref::CastOp::areCastCompatible(type, op.getType()))
      continue;
    CodeBuilder b(op.getLoc(), op);
    op.replaceAllUsesWith(b.createOrFold<memref::CastOp>(
        op.getType(),
        memref::AllocOp::create(b, type, empty.getDynamicSizes())));
    op.erase();
  }
}

/// Whether only the GPU uses `memref`, and nothing writes it after `last`.
static bool isFinishedBy(Value memref, memref::CopyOp last) {
  return llvm::all_of(memref.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner(),
              *outer = last->getBlock()->findAncestorOpInBlock(*user);
    if (user->getParentOfType<gpu::LaunchOp>() || findBodyOwner(user) ||
        isa<gpu::LaunchFuncOp>(user))
      return outer && outer->isBeforeInBlock(last);
    if (isa<memref::CopyOp>(user))
      return use.getOperandNumber() == 0 ||
             (outer && outer->isBeforeInBlock(last));
    if (isa<ViewLikeOpInterface>(user))
      return isFinishedBy(user->getResult(0), last);
    return isa<memref::DimOp>(user);
  });
}

/// Whether `op` is all that touches the elements of `memref`.
static bool isUsedOnlyBy(Value memref, Operation *op) {
  return llvm::all_of(memref.getUsers(), [&](Operation *user) {
    return user == op ||
           isa<memref::DimOp, memref::ExtractAlignedPointerAsIndexOp>(user) ||
           (isa<memref::CastOp>(user) && isUsedOnlyBy(user->getResult(0), op));
  });
}

void offload::allocateInResults(func::FuncOp function) {
  for (auto copy : collectHostOps<memref::CopyOp>(function)) {
    Value result = findBase(copy.getTarget());
    auto alloc = findBase(copy.getSource()).getDefiningOp<memref::AllocOp>();
    if (!alloc || !hasAttribute(result, kResultAttrName) ||
        alloc->getBlock() != &function.front() ||
        copy->getBlock() != alloc->getBlock() ||
        !alloc.getType().getLayout().isIdentity() ||
        alloc.getType().getMemorySpace() || !startsAligned(result) ||
        !isUsedOnlyBy(result, copy) || !isFinishedBy(alloc, copy))
      continue;
    Sizes sizes(function);
    CodeBuilder atCopy(copy.getLoc(), copy), b(alloc.getLoc(), alloc);
    View from = Views(atCopy, sizes).describe(copy.getSource());
    Shape shape = sizes.getShape(alloc);
    if (from.offset != 0 || !from.isDense() ||
        multiply(from.sizes) != multiply(shape))
      continue;
    Value memory = Views(b, sizes).toMemRef(View::getDense(result, shape));
    if (!memref::CastOp::areCastCompatible(memory.getType(), alloc.getType()))
      continue;
    copy.erase();
    alloc.replaceAllUsesWith(
        b.createOrFold<memref::CastOp>(alloc.getType(), memory));
    alloc.erase();
  }
}
