//===- CallSites.cpp - Calls from code that keeps its tensors -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Such code may yet be bufferized into any memory, so its tensors are copied to
// the GPU and back.
//
//===----------------------------------------------------------------------===//

#include "Offload/Offload.h"
#include "Offload/Prepare/Selection.h"
#include "Offload/Prepare/Steps.h"
#include "Support/Remarks.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
class CallAdapter {
public:
  CallAdapter(func::CallOp call, func::FuncOp callee)
      : b(call.getLoc(), call), call(call), callee(callee),
        homes(call.getNumResults()) {}

  LogicalResult run(func::FuncOp sizes);

private:
  Value allocate(Type type, ValueRange open, bool isShared = false);
  LogicalResult pass(Value operand);
  LogicalResult passArguments();
  LogicalResult passResults(func::FuncOp sizes);
  Value fetch(Value memref, Type tensor);

  CodeBuilder b;
  func::CallOp call;
  func::FuncOp callee;
  Tuple operands, allocated;
  /// The memory of each result that is a tensor.
  Tuple homes;
};
} // namespace

Value CallAdapter::allocate(Type type, ValueRange open, bool isShared) {
  return allocated.emplace_back(gpu::AllocOp::create(b, toMemRef(type), Type(),
                                                     ValueRange(), open,
                                                     ValueRange(), isShared)
                                    .getMemref());
}

LogicalResult CallAdapter::pass(Value operand) {
  Type wanted = callee.getArgumentTypes()[operands.size()];
  if (operand.getType() != wanted) {
    if (!memref::CastOp::areCastCompatible(operand.getType(), wanted))
      return call.emitOpError()
             << "passes dense tensors, but '" << callee.getName() << "' takes "
             << wanted << "; offload this function too, or use dynamic strides";
    operand = memref::CastOp::create(b, wanted, operand);
  }
  operands.push_back(operand);
  return success();
}

LogicalResult CallAdapter::passArguments() {
  for (auto [number, given] : llvm::enumerate(call.getOperands())) {
    Value operand = given;
    if (Type type = given.getType(); isa<TensorType>(type)) {
      operand =
          allocate(type, tensor::createDynamicDimValues(b, b.getLoc(), given));
      Value old = bufferization::ToBufferOp::create(b, toMemRef(type), given,
                                                    /*read_only=*/true);
      gpu::MemcpyOp::create(b, Type(), ValueRange(), operand, old);
    }
    if (auto result =
            callee.getArgAttrOfType<IntegerAttr>(number, kDonateAttrName))
      homes[result.getValue().getZExtValue()] = operand;
    if (failed(pass(operand)))
      return failure();
  }
  return success();
}

LogicalResult CallAdapter::passResults(func::FuncOp sizes) {
  Value list;
  if (sizes) {
    list = allocate(sizes.getArgumentTypes().back(), {}, /*isShared=*/true);
    Tuple own = operands;
    own.push_back(list);
    func::CallOp::create(b, sizes, own);
  }
  int64_t next = 0;
  for (auto [type, home] : llvm::zip_equal(call.getResultTypes(), homes)) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!tensor || home)
      continue;
    Tuple open(tensor.getNumDynamicDims());
    for (Value &size : open)
      size = memref::LoadOp::create(b, list, Value(b.index(next++)));
    home = allocate(type, open);
    if (failed(pass(home)))
      return failure();
  }
  return success();
}

Value CallAdapter::fetch(Value memref, Type tensor) {
  Value copy =
      memref::AllocOp::create(b, memref::getMixedSizes(b, b.getLoc(), memref),
                              getElementTypeOrSelf(tensor));
  gpu::MemcpyOp::create(b, Type(), ValueRange(), copy, memref);
  return bufferization::ToTensorOp::create(b, tensor, copy, /*restrict=*/true,
                                           /*writable=*/true);
}

LogicalResult CallAdapter::run(func::FuncOp sizes) {
  if (failed(passArguments()) || failed(passResults(sizes)))
    return failure();
  emitFallback(call.getLoc(), Stage::Offload, "CallCopies")
      << "this call copies its tensors to the GPU and back, as the code around "
         "it is not offloaded";
  auto others = func::CallOp::create(b, callee, operands)->result_begin();
  for (auto [result, home] : llvm::zip_equal(call.getResults(), homes))
    result.replaceAllUsesWith(home ? fetch(home, result.getType()) : *others++);
  for (Value memory : allocated)
    gpu::DeallocOp::create(b, Type(), ValueRange(), memory);
  call.erase();
  return success();
}

LogicalResult offload::adaptCall(func::CallOp call, func::FuncOp callee,
                                 func::FuncOp sizes) {
  return CallAdapter(call, callee).run(sizes);
}
