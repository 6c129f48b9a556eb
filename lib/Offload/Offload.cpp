//===- Offload.cpp - From linalg to kernels and launches ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Offload.h"

#include "Offload/KernelBuilder.h"
#include "Offload/Steps.h"
#include "mlir/Dialect/Arith/Transforms/BufferViewFlowOpInterfaceImpl.h"
#include "mlir/Dialect/Arith/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Func/Extensions/InlinerExtension.h"
#include "mlir/Dialect/Linalg/Transforms/AllInterfaces.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/IR/TensorInferTypeOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/Transforms/SubsetInsertionOpInterfaceImpl.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Transforms/CSE.h"

#include <list>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

void lane::registerOffloadDialects(DialectRegistry &registry) {
  registry.insert<affine::AffineDialect, arith::ArithDialect,
                  bufferization::BufferizationDialect, cf::ControlFlowDialect,
                  func::FuncDialect, gpu::GPUDialect, LaneDialect,
                  linalg::LinalgDialect, math::MathDialect,
                  memref::MemRefDialect, scf::SCFDialect, tensor::TensorDialect,
                  ub::UBDialect, vector::VectorDialect>();
  arith::registerBufferizableOpInterfaceExternalModels(registry);
  arith::registerBufferViewFlowOpInterfaceExternalModels(registry);
  cf::registerBufferizableOpInterfaceExternalModels(registry);
  func::registerInlinerExtension(registry);
  linalg::registerAllDialectInterfaceImplementations(registry);
  scf::registerBufferizableOpInterfaceExternalModels(registry);
  tensor::registerBufferizableOpInterfaceExternalModels(registry);
  tensor::registerInferTypeOpInterfaceExternalModels(registry);
  tensor::registerSubsetOpInterfaceExternalModels(registry);
}

/// The functions that a `gpu.launch` may call.
static DenseSet<Operation *> findDeviceFunctions(ModuleOp module) {
  SymbolTable symbols(module);
  SetVector<Operation *> reached;
  module.walk([&](gpu::LaunchOp launch) { reached.insert(launch); });
  for (size_t next = 0; next < reached.size(); ++next)
    reached[next]->walk([&](func::CallOp call) {
      if (Operation *callee = symbols.lookup(call.getCallee()))
        reached.insert(callee);
    });
  return {reached.begin(), reached.end()};
}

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

static bool hasWork(func::FuncOp function) {
  auto isTensor = llvm::IsaPred<TensorType>;
  return llvm::any_of(function.getArgumentTypes(), isTensor) ||
         llvm::any_of(collectHostOps(function), [&](Operation *op) {
           return isa_and_present<linalg::LinalgDialect>(op->getDialect()) ||
                  llvm::any_of(op->getResultTypes(), isTensor);
         });
}

namespace {
class Offloader {
public:
  Offloader(ModuleOp module, const OffloadOptions &options)
      : options(options), symbols(module) {}

  LogicalResult run(func::FuncOp function);

  std::list<KernelModule> modules;
  SmallVector<func::FuncOp> companions;

private:
  KernelModule *findModule(func::FuncOp function);

  const OffloadOptions &options;
  SymbolTable symbols;
};
} // namespace

KernelModule *Offloader::findModule(func::FuncOp function) {
  llvm::Expected<std::optional<Target>> found =
      lookupTarget(function, options.request);
  if (found && !*found && !options.defaultChip.empty())
    found =
        lookupTarget(function, {options.defaultChip, options.request.waveSize});
  if (!found)
    return emitError(function.getLoc(), toString(found.takeError())), nullptr;
  const std::optional<Target> &target = *found;
  if (!target)
    return emitError(function.getLoc(),
                     "no target; give the option target=gfx942, or the "
                     "attribute lane.target = #lane.target<\"gfx942\">"),
           nullptr;
  for (KernelModule &module : modules)
    if (module.target == *target)
      return &module;
  return &modules.emplace_back(symbols, *target);
}

/// The steps are verified, as an op that a pattern has broken would otherwise
/// become a wrong kernel.
LogicalResult Offloader::run(func::FuncOp function) {
  KernelModule *kernels = findModule(function);
  Sizes early, sizes;
  if (!kernels || failed(checkOps(function)) ||
      failed(rewriteAsGenerics(function, early)) || failed(verify(function)))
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
    companions.push_back(*companion);
    if (hasWork(*companion) && failed(run(*companion)))
      return failure();
  }
  checkSizes(function, sizes);
  simplifyGenerics(function, sizes);
  widenSums(function, sizes);
  if (failed(verify(function)))
    return failure();

  KernelBuilder b(*kernels, options, sizes);
  if (failed(launchLinalgOps(function, b)) ||
      failed(bufferizeRest(function, sizes)))
    return failure();
  // A product may ask for a copy of an operand.
  while (
      llvm::any_of(collectHostOps(function), llvm::IsaPred<linalg::LinalgOp>))
    if (failed(launchLinalgOps(function, b)))
      return failure();
  simplify(function);
  return verify(function);
}

LogicalResult lane::offloadLinalg(ModuleOp module,
                                  const OffloadOptions &options) {
  if (failed(convertGlobals(module)) || failed(removeTensorCalls(module)))
    return failure();
  DenseSet<Operation *> onDevice = findDeviceFunctions(module);
  if (module
          .walk([&](linalg::LinalgOp op) {
            Operation *parent = op->getParentOp();
            while (parent && !onDevice.contains(parent) &&
                   !isa<gpu::GPUModuleOp, linalg::LinalgOp>(parent))
              parent = parent->getParentOp();
            return WalkResult(parent ? expandInKernel(op) : success());
          })
          .wasInterrupted())
    return failure();
  for (auto inner : module.getOps<ModuleOp>())
    if (failed(offloadLinalg(inner, options)))
      return failure();

  auto functions = llvm::filter_to_vector(
      module.getOps<func::FuncOp>(), [&](func::FuncOp function) {
        return !function.isExternal() && !onDevice.contains(function);
      });
  Offloader offloader(module, options);
  SmallVector<func::FuncOp> changed =
      llvm::filter_to_vector(functions, hasWork);
  for (func::FuncOp function : changed)
    if (failed(offloader.run(function)))
      return failure();
  for (KernelModule &kernels : offloader.modules)
    kernels.finish();
  if (WalkResult left = module.walk([](linalg::LinalgOp op) -> WalkResult {
        return op.emitOpError("is outside any func.func; move it into one");
      });
      left.wasInterrupted())
    return failure();
  if (changed.empty())
    return success();

  llvm::append_range(functions, offloader.companions);
  llvm::append_range(changed, offloader.companions);
  placeBuffers(module, functions);
  for (func::FuncOp function : changed) {
    IRRewriter rewriter(function);
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, function);
    simplify(function);
    queueLaunches(function);
  }
  return success();
}
