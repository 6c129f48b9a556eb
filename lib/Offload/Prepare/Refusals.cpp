//===- Refusals.cpp - What cannot be offloaded ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/TensorOps.h"
#include "Offload/Fuse/Marks.h"
#include "Offload/Offload.h"
#include "Offload/Prepare/Foreign.h"
#include "Offload/Prepare/Steps.h"
#include "lanewise/Dialect/LaneOps.h"
#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

static LogicalResult checkTensors(Operation *op) {
  bool isCompound = isa<linalg::PackOp, linalg::UnPackOp>(op);
  if (isCompound && op->getNumResults() == 0)
    return op->emitOpError("is offloaded only on tensors; write it on those");
  for (Value result : op->getResults()) {
    Type type = result.getType();
    auto tensor = dyn_cast<TensorType>(type);
    if (!tensor || (op->use_empty() && isPure(op)) ||
        (isHeld(op) && llvm::all_of(result.getUsers(), isHeld)))
      continue;
    if (isa_and_present<linalg::LinalgOp>(findBodyOwner(op)) &&
        !op->hasTrait<OpTrait::ConstantLike>())
      return op->emitOpError("makes a tensor in the body of a linalg op; make "
                             "it before, and read it with tensor.extract");
    if (!tensor.hasRank() || cast<RankedTensorType>(type).getEncoding() ||
        !MemRefType::isValidElementType(tensor.getElementType()))
      return findHeld(op, op)->emitOpError()
             << "gives " << type
             << "; offloading needs ranked, dense tensors "
                "of numbers";
    if (!isHeld(op) && !isTensorOp(op) &&
        !isa<bufferization::BufferizableOpInterface, tensor::ConcatOp,
             tensor::GatherOp, tensor::ScatterOp, tensor::BitcastOp>(op) &&
        !isa_and_present<linalg::LinalgDialect>(op->getDialect()) &&
        !OpTrait::hasElementwiseMappableTraits(op))
      return op->emitOpError()
             << "computes a tensor, but cannot be offloaded; first lower '"
             << op->getName().getDialectNamespace() << "' to linalg";
  }
  return success();
}

/// A body computes one element, and knows nothing of the thread that runs it.
static LogicalResult checkElementwise(Operation *op) {
  constexpr StringLiteral kOfThreads[] = {"lane", "gpu",   "nvgpu",
                                          "nvvm", "rocdl", "amdgpu"};
  if (!llvm::is_contained(kOfThreads, op->getName().getDialectNamespace()) ||
      isa<TargetIsOp, WorkgroupMemoryLimitOp, IsLayoutOp, IsMajorOp,
          gpu::SubgroupSizeOp, gpu::PrintfOp, YieldOp>(op))
    return success();
  Operation *owner = findBodyOwner(op);
  if (!owner)
    return success();
  return op->emitOpError()
         << "is in the body of '" << owner->getName()
         << "', whose elements belong to no particular threads; write it with "
            "linalg's own reductions and linalg.index, or in a gpu.func";
}

static LogicalResult checkSchedule(Operation *op) {
  if (!op->getDiscardableAttr(kScheduleAttrName) || findBodyOwner(op) ||
      computesElements(op))
    return success();
  return op->emitOpError() << "computes no elements, and so takes no "
                           << kScheduleAttrName
                           << "; put that on the product or the reduction";
}

/// The verifier sees only one cast at a time.
static LogicalResult checkCast(Operation *op) {
  auto cast = dyn_cast<tensor::CastOp>(op);
  constexpr unsigned kLongestChain = 8;
  auto earlier = cast;
  for (unsigned steps = 0; earlier && steps < kLongestChain;
       ++steps, earlier = earlier.getSource().getDefiningOp<tensor::CastOp>())
    if (Type type = earlier.getSource().getType();
        failed(verifyCompatibleShape(type, cast.getType())))
      return op->emitOpError() << "makes " << cast.getType() << " of a " << type
                               << "; a cast may only hide sizes or show them";
  return success();
}

LogicalResult offload::checkOps(func::FuncOp function) {
  WalkResult result = function.getBody().walk([](Operation *op) {
    return WalkResult(
        failure(failed(checkTensors(op)) || failed(checkElementwise(op)) ||
                failed(checkCast(op)) || failed(checkSchedule(op))));
  });
  return failure(result.wasInterrupted());
}
