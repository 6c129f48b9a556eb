//===- PrepareTensors.cpp - The pass lane-prepare-tensors -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Buffers/OwnKernels.h"
#include "Offload/Forall/Forall.h"
#include "Offload/IR/FuseDialect.h"
#include "Offload/Offload.h"
#include "Offload/Prepare/Selection.h"
#include "Offload/Prepare/Steps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// Of the ops on tensors and the linalg ops in one module.
constexpr size_t kMostOps = 200'000;

/// In a kernel, each thread runs all of a linalg op.
static LogicalResult expandInKernel(linalg::LinalgOp op) {
  if (!op.hasPureBufferSemantics())
    return op.emitOpError("is on tensors, but inside a kernel; move it to host "
                          "code, or bufferize it first");
  IRRewriter rewriter(op);
  if (failed(linalg::linalgOpToLoops(rewriter, op)))
    return op.emitOpError("cannot be written as loops");
  op.erase();
  return success();
}

static size_t countWork(func::FuncOp function) {
  auto isTensor = llvm::IsaPred<TensorType>;
  return llvm::any_of(function.getArgumentTypes(), isTensor) +
         llvm::count_if(collectHostOps(function), [&](Operation *op) {
           return isa_and_present<linalg::LinalgDialect>(op->getDialect()) ||
                  llvm::any_of(op->getResultTypes(), isTensor);
         });
}

static void hideExposures(func::FuncOp function) {
  for (auto op : collectHostOps<bufferization::ToBufferOp>(function)) {
    IRRewriter rewriter(op);
    rewriter.replaceOpWithNewOp<fuse::ExposeOp>(
        op, op.getType(), op.getTensor(), op.getReadOnly());
  }
}

/// The steps are verified, as an op that a pattern has broken would otherwise
/// become a wrong kernel.
static LogicalResult prepare(func::FuncOp function, SymbolTable &symbols,
                             ArrayRef<func::CallOp> calls = {}) {
  Sizes early, sizes;
  if (failed(checkOps(function)))
    return failure();
  hideExposures(function);
  allocateExposedEmpties(function);
  removeDisguises(function);
  splitZeroPoints(function);
  if (failed(rewriteAsGenerics(function, early)))
    return failure();
  convertForalls(function);
  if (failed(verify(function)))
    return failure();
  std::optional<func::FuncOp> companion = convertSignature(function, sizes);
  if (!companion)
    return failure();
  if (*companion) {
    if (Operation *other = symbols.lookup(companion->getName())) {
      companion->erase();
      return emitError(other->getLoc())
             << "this name is needed for the function that gives the sizes of "
                "the results of '"
             << function.getName() << "'; choose another";
    }
    symbols.insert(*companion, std::next(function->getIterator()));
    if (countWork(*companion) != 0 && failed(prepare(*companion, symbols)))
      return failure();
  }
  for (func::CallOp call : calls)
    if (call.getCalleeType() != function.getFunctionType() &&
        failed(adaptCall(call, function, *companion)))
      return failure();
  function->setAttr(kPendingAttrName, UnitAttr::get(function.getContext()));
  checkSizes(function, sizes);
  simplifyGenerics(function, sizes);
  return success();
}

/// Those of `module` itself that `isWanted` picks.
static LogicalResult expandInKernels(ModuleOp module,
                                     function_ref<bool(Operation *)> isWanted,
                                     const DenseSet<Operation *> &onDevice) {
  WalkResult result = module.walk([&](linalg::LinalgOp op) -> WalkResult {
    if (!isWanted(op))
      return success();
    Operation *parent = op->getParentOp();
    while (parent && !onDevice.contains(parent) &&
           !isa<gpu::GPUModuleOp, linalg::LinalgOp>(parent))
      parent = parent->getParentOp();
    if (parent)
      return expandInKernel(op);
    if (!op->getParentOfType<func::FuncOp>())
      return op.emitOpError("is outside any func.func; move it into one");
    return success();
  });
  return failure(result.wasInterrupted());
}

/// Takes the names that it finds out of `missing`.
static LogicalResult prepare(ModuleOp module, ArrayRef<std::string> names,
                             llvm::StringSet<> &missing) {
  auto functions = llvm::filter_to_vector(
      module.getOps<func::FuncOp>(), [&](func::FuncOp function) {
        missing.erase(function.getName());
        return names.empty() || llvm::is_contained(names, function.getName());
      });
  // A function that is asked for is kept, even if it is private and unused.
  if (!names.empty())
    for (Operation &op : module)
      if (isa<func::FuncOp, ml_program::GlobalOp>(op))
        op.setAttr(llvm::is_contained(functions, dyn_cast<func::FuncOp>(op))
                       ? kPendingAttrName
                       : kLeftAttrName,
                   UnitAttr::get(module.getContext()));
  if (failed(removeTensorCalls(module, functions)) ||
      failed(convertGlobals(module)))
    return failure();
  DenseSet<Operation *> onDevice = findDeviceCode(module);
  DenseSet<Operation *> reached = findReached(functions);
  auto isWanted = [&](Operation *op) {
    return names.empty()
               ? !isLeft(op)
               : reached.contains(op->getParentOfType<FunctionOpInterface>());
  };
  if (failed(expandInKernels(module, isWanted, onDevice)))
    return failure();
  size_t ops = 0;
  llvm::erase_if(functions, [&](func::FuncOp function) {
    size_t own = function.isExternal() || onDevice.contains(function)
                     ? 0
                     : countWork(function);
    ops += own;
    function->removeAttr(kPendingAttrName);
    return own == 0;
  });
  if (ops > kMostOps)
    return emitError(module.getLoc())
           << "this module has " << ops << " ops to offload, but the limit is "
           << kMostOps << "; put repeated layers in an scf.for";
  SymbolTable symbols(module);
  llvm::StringMap<SmallVector<func::CallOp>> calls;
  for (auto function : module.getOps<func::FuncOp>())
    if (isLeft(function))
      function.walk(
          [&](func::CallOp call) { calls[call.getCallee()].push_back(call); });
  return success(llvm::all_of(functions, [&](func::FuncOp function) {
    return succeeded(prepare(function, symbols, calls[function.getName()]));
  }));
}

LogicalResult offload::prepareTensors(ModuleOp module,
                                      ArrayRef<std::string> functions) {
  llvm::StringSet<> missing(llvm::from_range, functions);
  if (failed(forEachModule(module, [&](ModuleOp own) {
        return prepare(own, functions, missing);
      })))
    return failure();
  for (const std::string &name : functions)
    if (missing.contains(name))
      return emitError(module.getLoc())
             << "the option functions names '" << name
             << "', but this module has no such func.func";
  return success();
}
