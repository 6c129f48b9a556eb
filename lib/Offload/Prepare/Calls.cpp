//===- Calls.cpp - Removes the calls that pass tensors --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Prepare/Steps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/Inliner.h"
#include "mlir/Transforms/InliningUtils.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// The ops that inlining may add to a module.
constexpr size_t kMostInlinedOps = 2'000'000;
constexpr auto kIsTensor = llvm::IsaPred<TensorType>;

static bool hasTensors(FunctionType type) {
  return llvm::any_of(type.getInputs(), kIsTensor) ||
         llvm::any_of(type.getResults(), kIsTensor);
}

static LogicalResult passHostCopies(func::CallOp call) {
  if (llvm::any_of(call.getResultTypes(), kIsTensor))
    return call.emitOpError("takes a tensor from a function with no body; "
                            "pass that function a memref to fill");
  CodeBuilder b(call.getLoc(), call);
  for (OpOperand &use : call->getOpOperands()) {
    Value tensor = use.get();
    if (auto erased = tensor.getDefiningOp<tensor::CastOp>())
      tensor = erased.getSource();
    auto type = dyn_cast<RankedTensorType>(tensor.getType());
    if (!type)
      continue;
    Value buffer = bufferization::ToBufferOp::create(b, toMemRef(type), tensor,
                                                     /*read_only=*/true),
          copy = memref::AllocOp::create(
              b, tensor::getMixedSizes(b, b.getLoc(), tensor),
              type.getElementType());
    gpu::MemcpyOp::create(b, Type(), ValueRange(), copy, buffer);
    use.set(
        b.createOrFold<memref::CastOp>(toMemRef(use.get().getType()), copy));
    OpBuilder after(call->getBlock(), std::next(call->getIterator()));
    memref::DeallocOp::create(after, b.getLoc(), copy);
  }
  return success();
}

namespace {
class CallRemover {
public:
  explicit CallRemover(ModuleOp module) : symbols(module) {}

  /// Callees are done before their callers, so each is inlined whole.
  LogicalResult run(func::FuncOp function, bool inlinesAll);

private:
  LogicalResult remove(func::CallOp call, func::FuncOp callee, bool isInBody);

  SymbolTable symbols;
  DenseSet<Operation *> active;
  size_t inlinedOps = 0;
};
} // namespace

LogicalResult CallRemover::remove(func::CallOp call, func::FuncOp callee,
                                  bool isInBody) {
  if (callee.isExternal())
    return isInBody ? call.emitOpError("is in a linalg op, but its function "
                                       "has no body that a kernel could run")
                    : passHostCopies(call);
  if (active.contains(callee))
    return call.emitOpError("is recursive, and so cannot be inlined for "
                            "offloading; write the recursion as an scf loop");
  if (failed(run(callee, isInBody)))
    return failure();
  callee.walk([&](Operation *) { ++inlinedOps; });
  if (inlinedOps > kMostInlinedOps)
    return call.emitOpError() << "makes inlining add over " << kMostInlinedOps
                              << " ops; put repeated calls in an scf.for";
  InlinerInterface interface(call.getContext());
  if (failed(inlineCall(interface, InlinerConfig().getCloneCallback(), call,
                        callee, &callee.getBody())))
    return call.emitOpError("must be inlined for offloading, but cannot be; "
                            "give its function one block, with scf branches");
  call.erase();
  return success();
}

LogicalResult CallRemover::run(func::FuncOp function, bool inlinesAll) {
  active.insert(function);
  SmallVector<func::CallOp> calls;
  function.walk([&](func::CallOp call) { calls.push_back(call); });
  for (func::CallOp call : calls) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    bool isInBody = inlinesAll || findBodyOwner(call);
    if ((isInBody || hasTensors(call.getCalleeType())) &&
        failed(remove(call, callee, isInBody)))
      return failure();
  }
  active.erase(function);
  return success();
}

LogicalResult
offload::removeTensorCalls(ModuleOp module,
                           SmallVectorImpl<func::FuncOp> &functions) {
  CallRemover remover(module);
  for (func::FuncOp function : functions)
    if (failed(remover.run(function, /*inlinesAll=*/false)))
      return failure();
  SymbolTableCollection tables;
  SymbolUserMap users(tables, module);
  for (func::FuncOp &function : functions) {
    FunctionType type = function.getFunctionType();
    if (!hasTensors(type))
      continue;
    if (function.isExternal())
      function.setType(
          type.clone(llvm::map_to_vector(type.getInputs(), toMemRef),
                     llvm::map_to_vector(type.getResults(), toMemRef)));
    else if (!users.useEmpty(function))
      return users.getUsers(function).front()->emitOpError()
             << "names '" << function.getName()
             << "', which has tensors; call that with func.call";
    else if (function.isPrivate())
      std::exchange(function, {}).erase();
  }
  llvm::erase(functions, func::FuncOp());
  return success();
}
