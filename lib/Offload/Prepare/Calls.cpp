//===- Calls.cpp - Removes the calls that pass tensors --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/Marks.h"
#include "Offload/Prepare/Foreign.h"
#include "Offload/Prepare/FrontEnds.h"
#include "Offload/Prepare/Selection.h"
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

static void passHostCopies(func::CallOp call) {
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
}

namespace {
class CallRemover {
public:
  explicit CallRemover(ModuleOp module) : symbols(module) {}

  /// Callees are done before their callers, so each is inlined whole.
  LogicalResult run(func::FuncOp function, bool inlinesAll);

  SymbolTable symbols;
  SetVector<Operation *> inlined;

private:
  LogicalResult remove(func::CallOp call, func::FuncOp callee, bool isInBody);

  /// What is inlined in place of a function that must stay as it is.
  DenseMap<Operation *, OwningOpRef<func::FuncOp>> copies;
  DenseSet<Operation *> active;
  size_t inlinedOps = 0;
};
} // namespace

LogicalResult CallRemover::remove(func::CallOp call, func::FuncOp callee,
                                  bool isInBody) {
  if (callee.isExternal())
    return isInBody ? call.emitOpError("is in a linalg op, but its function "
                                       "has no body that a kernel could run")
                    : success();
  if (inlined.insert(callee) && isLeft(callee))
    copies[callee] = callee.clone();
  if (isLeft(callee))
    callee = *copies[callee];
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
  moveMarksToLocations(function);
  if (failed(importFrontEndOps(function)))
    return failure();
  if (!inlinesAll)
    holdForeignOps(function, symbols);
  SmallVector<func::CallOp> calls;
  function.walk([&](func::CallOp call) { calls.push_back(call); });
  for (func::CallOp call : calls) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    bool isInBody = inlinesAll || findBodyOwner(call);
    if (!isHeld(call) && (isInBody || hasTensors(call.getCalleeType())) &&
        failed(remove(call, callee, isInBody)))
      return failure();
  }
  active.erase(function);
  return success();
}

/// One that only reads tensors, and only for offloaded code, gets memrefs.
static void settleExternal(func::FuncOp function, ArrayRef<Operation *> users,
                           SymbolTable &symbols) {
  FunctionType type = function.getFunctionType();
  bool keepsTensors = users.empty()
                          ? isLeft(function)
                          : llvm::any_of(type.getResults(), kIsTensor) ||
                                llvm::any_of(users, isLeft);
  if (!keepsTensors)
    function.setType(
        type.clone(llvm::map_to_vector(type.getInputs(), toMemRef),
                   llvm::map_to_vector(type.getResults(), toMemRef)));
  for (Operation *user : users)
    if (auto call = dyn_cast<func::CallOp>(user); call && !isLeft(call))
      keepsTensors ? hold(call, symbols) : passHostCopies(call);
}

LogicalResult
offload::removeTensorCalls(ModuleOp module,
                           SmallVectorImpl<func::FuncOp> &functions) {
  CallRemover remover(module);
  for (func::FuncOp function : functions)
    if (failed(remover.run(function, /*inlinesAll=*/false)))
      return failure();
  SymbolUsers users(module);
  SetVector<Operation *> unused;
  auto findUsers = [&](Operation *function) {
    return llvm::filter_to_vector(users.of(function), [&](Operation *op) {
      return !unused.contains(op->getParentOfType<func::FuncOp>());
    });
  };
  for (size_t known = SIZE_MAX;
       std::exchange(known, unused.size()) != unused.size();)
    for (auto function : module.getOps<func::FuncOp>())
      if (function.isPrivate() && !function.isExternal() &&
          !function->hasAttr(kPendingAttrName) &&
          (isLeft(function) ? remover.inlined.contains(function)
                            : hasTensors(function.getFunctionType())) &&
          findUsers(function).empty())
        unused.insert(function);
  for (func::FuncOp function : llvm::to_vector(module.getOps<func::FuncOp>())) {
    if (!hasTensors(function.getFunctionType()))
      continue;
    if (function.isExternal())
      settleExternal(function, findUsers(function), remover.symbols);
    else if (!isLeft(function))
      for (Operation *user : findUsers(function))
        if (!isa<func::CallOp>(user))
          return user->emitOpError()
                 << "names '" << function.getName()
                 << "', which has tensors; call that with func.call";
  }
  llvm::erase_if(functions,
                 [&](func::FuncOp own) { return unused.contains(own); });
  for (Operation *function : unused)
    function->erase();
  return success();
}
