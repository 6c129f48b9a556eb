//===- Boundary.cpp - Tensors that enter and leave a function -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Offload.h"
#include "Offload/Steps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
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

/// The dense memref that stands for a tensor. Other types stay.
static Type toMemRef(Type type) {
  if (auto ranked = dyn_cast<RankedTensorType>(type))
    return MemRefType::get(ranked.getShape(), ranked.getElementType());
  auto unranked = dyn_cast<UnrankedTensorType>(type);
  return unranked ? UnrankedMemRefType::get(unranked.getElementType(), {})
                  : type;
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

LogicalResult offload::removeTensorCalls(ModuleOp module) {
  CallRemover remover(module);
  auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
  for (func::FuncOp function : functions)
    if (failed(remover.run(function, /*inlinesAll=*/false)))
      return failure();
  SymbolTableCollection tables;
  SymbolUserMap users(tables, module);
  for (func::FuncOp function : functions) {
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
      function.erase();
  }
  return success();
}

/// Keeps only the ops that the dynamic sizes of the results depend on.
static FailureOr<func::FuncOp> extractSizes(func::FuncOp source,
                                            int64_t count) {
  func::FuncOp function = source.clone();
  function.setName((source.getName() + kSizesSuffix).str());
  CodeBuilder b(function.getLoc(), function.getContext());
  unsigned number = function.getNumArguments();
  function.removeResAttrsAttr();
  function.setType(b.getFunctionType(function.getArgumentTypes(), {}));
  (void)function.insertArgument(
      number, MemRefType::get(count, b.getIndexType()), {}, b.getLoc());

  Sizes sizes;
  function.walk([&](Operation *op) {
    if (llvm::hasSingleElement(op->getResults()) &&
        op->getResult(0).getType().isIntOrIndex())
      sizes.of(op->getResult(0));
  });
  DenseSet<Operation *> stores;
  for (Block &block : function) {
    auto exit = dyn_cast<func::ReturnOp>(block.getTerminator());
    if (!exit)
      continue;
    b.setInsertionPoint(exit);
    int64_t next = 0;
    for (Value result : exit.getOperands())
      if (auto type = dyn_cast<RankedTensorType>(result.getType()))
        for (unsigned dimension : llvm::seq(type.getRank()))
          if (type.isDynamicDim(dimension)) {
            Value size = sizes.build(b, sizes.of(result, dimension));
            stores.insert(memref::StoreOp::create(
                b, size, function.getArgument(number), Value(b.index(next++))));
          }
    exit->setOperands({});
  }

  // Nothing may be written twice, so a size must not depend on what is written.
  Operation *writer = nullptr, *reader = nullptr;
  function.getBody().walk([&](Operation *op) {
    if (op->use_empty() && !stores.contains(op) && !isMemoryEffectFree(op) &&
        !op->hasTrait<OpTrait::IsTerminator>() &&
        !hasEffect<MemoryEffects::Allocate>(op)) {
      if (!isa<cf::AssertOp>(op))
        writer = function;
      op->erase();
    }
  });
  simplify(function);
  function.getBody().walk([&](Operation *op) {
    if (isa<func::CallOp>(op) ||
        (writer && isa<memref::LoadOp, bufferization::ToTensorOp>(op)))
      reader = op;
  });
  if (!reader)
    return function;
  InFlightDiagnostic error =
      reader->emitOpError()
      << "decides the size of a result of '" << source.getName()
      << "', which the caller must know first; compute that size from the "
         "arguments, with no call and no memory that the function writes";
  error.report();
  function.erase();
  return failure();
}

static LogicalResult checkType(func::FuncOp function, Type type) {
  auto tensor = dyn_cast<TensorType>(type);
  if (!tensor ||
      (tensor.hasRank() && !cast<RankedTensorType>(type).getEncoding() &&
       MemRefType::isValidElementType(tensor.getElementType())))
    return success();
  return emitError(function.getLoc())
         << "'" << function.getName() << "' takes or gives " << type
         << "; offloading needs ranked, dense tensors of numbers";
}

static void assertAligned(CodeBuilder &b, BlockArgument memref) {
  Expression address =
      b.of(memref::ExtractAlignedPointerAsIndexOp::create(b, memref));
  cf::AssertOp::create(b, (address & 15) == 0,
                       ("argument " + Twine(memref.getArgNumber()) +
                        " must start at a multiple of 16 bytes")
                           .str());
}

static void convertResults(func::FuncOp function, CodeBuilder &b,
                           Sizes &sizes) {
  BitVector isTensor(function.getNumResults());
  Tuple destinations;
  for (auto [number, type] : llvm::enumerate(function.getResultTypes())) {
    isTensor[number] = kIsTensor(type);
    if (!isTensor[number])
      continue;
    (void)function.insertArgument(
        function.getNumArguments(), toMemRef(type),
        b.getDictionaryAttr({{kResultAttrName, b.getUnitAttr()}}), b.getLoc());
    destinations.push_back(function.getArguments().back());
    assertAligned(b, function.getArguments().back());
  }
  (void)function.eraseResults(isTensor);
  function.walk([&](func::ReturnOp exit) {
    CodeBuilder b(exit.getLoc(), exit);
    for (auto [number, destination] :
         llvm::zip_equal(isTensor.set_bits(), destinations)) {
      Value result = exit.getOperand(number);
      for (auto [wanted, given] : llvm::zip_equal(
               sizes.getShape(result), sizes.getShape(destination))) {
        Expression size = sizes.build(b, wanted);
        cf::AssertOp::create(b, size == sizes.build(b, given),
                             ("result " + Twine(number) +
                              " must have the sizes that " +
                              function.getName() + kSizesSuffix + " gives")
                                 .str());
      }
      bufferization::MaterializeInDestinationOp::create(
          b, Type(), result, destination, /*restrict=*/true, /*writable=*/true);
    }
    exit->eraseOperands(isTensor);
  });
}

FailureOr<func::FuncOp> offload::convertSignature(func::FuncOp function,
                                                  Sizes &sizes) {
  FunctionType type = function.getFunctionType();
  int64_t open = 0;
  for (Type each :
       llvm::concat<const Type>(type.getInputs(), type.getResults()))
    if (failed(checkType(function, each)))
      return failure();
  for (Type result : llvm::make_filter_range(type.getResults(), kIsTensor))
    open += int64_t(cast<TensorType>(result).getNumDynamicDims());
  std::optional<func::FuncOp> companion =
      open == 0 ? func::FuncOp() : extractSizes(function, open);
  if (!companion)
    return failure();

  auto b = CodeBuilder(function.getLoc(), &function.front(),
                       function.front().begin());
  for (BlockArgument argument : function.getArguments()) {
    Type tensor = argument.getType();
    if (!kIsTensor(tensor))
      continue;
    argument.setType(toMemRef(tensor));
    function.setArgAttr(argument.getArgNumber(), kTensorAttrName,
                        b.getUnitAttr());
    auto wrapper = bufferization::ToTensorOp::create(b, tensor, argument,
                                                     /*restrict=*/true);
    argument.replaceAllUsesExcept(wrapper, wrapper);
    assertAligned(b, argument);
  }
  function.setType(
      type.clone(function.front().getArgumentTypes(), type.getResults()));
  sizes.forget();
  convertResults(function, b, sizes);
  return *companion;
}
