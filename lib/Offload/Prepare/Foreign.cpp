//===- Foreign.cpp - Ops on tensors that stay as they are -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Prepare/Foreign.h"

#include "Offload/IR/FuseDialect.h"
#include "Offload/Prepare/FrontEnds.h"
#include "Offload/Prepare/Selection.h"
#include "Offload/Prepare/Steps.h"
#include "Support/Remarks.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// Marks the call, and its function.
constexpr StringLiteral kHeldAttrName = "lane_fuse.held";

static bool hasTensors(TypeRange types) {
  return llvm::any_of(types, llvm::IsaPred<TensorType>);
}

bool offload::isForeign(Operation *op) {
  constexpr StringLiteral kKnown[] = {
      "bufferization", "lane", "lane_fuse", "linalg", "ml_program", "tensor"};
  // Nothing says how such regions run, and no symbol can be named in them.
  if (!op->isRegistered() && op->getNumRegions() != 0 &&
      op->getNumSuccessors() == 0 && op->getNextNode())
    return true;
  bool isOnTensors =
      hasTensors(op->getOperandTypes()) || hasTensors(op->getResultTypes());
  for (Region &region : op->getRegions())
    for (Block &block : region)
      isOnTensors |= hasTensors(block.getArgumentTypes()) ||
                     (block.mightHaveTerminator() &&
                      hasTensors(block.back().getOperandTypes()));
  return isOnTensors &&
         !llvm::is_contained(kKnown, op->getName().getDialectNamespace()) &&
         !op->hasTrait<OpTrait::IsTerminator>() &&
         op->getNumSuccessors() == 0 &&
         !isa<func::CallOp, FunctionOpInterface>(op) &&
         !OpTrait::hasElementwiseMappableTraits(op) &&
         !isa<bufferization::BufferizableOpInterface>(op);
}

bool offload::isHeld(Operation *op) { return op && op->hasAttr(kHeldAttrName); }

Operation *offload::findHeld(Operation *op, Operation *near) {
  if (!isHeld(op))
    return op;
  auto holder = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
      near, cast<func::CallOp>(op).getCalleeAttr());
  return holder.front().getTerminator()->getPrevNode();
}

/// Whether the op that uses `op` should see it, and not a buffer.
static bool staysWithUser(Operation *op) {
  return op->hasTrait<OpTrait::ConstantLike>() || isa<tensor::EmptyOp>(op) ||
         (isa<tensor::CastOp>(op) &&
          isa<UnrankedTensorType>(op->getResult(0).getType()));
}

/// What stands for `value` at `user`, in the function of `call`.
static Value bring(Value value, Operation *user, func::CallOp call,
                   IRMapping &mapping) {
  if (Value known = mapping.lookupOrNull(value))
    return known;
  if (Operation *op = value.getDefiningOp(); op && staysWithUser(op)) {
    for (Value operand : op->getOperands())
      bring(operand, user, call, mapping);
    OpBuilder(user).clone(*op, mapping);
  } else {
    call.getOperandsMutable().append(value);
    mapping.map(value,
                user->getBlock()->addArgument(value.getType(), value.getLoc()));
  }
  return mapping.lookup(value);
}

void offload::hold(Operation *op, SymbolTable &symbols) {
  IRRewriter rewriter(op);
  Location location = op->getLoc();
  auto call = func::CallOp::create(rewriter, location, "held",
                                   op->getResultTypes(), ValueRange());
  op->replaceAllUsesWith(call);
  // Each has the next number, as a name that is taken costs a search.
  auto last =
      symbols.getOp()->getRegion(0).front().back().getAttrOfType<IntegerAttr>(
          kHeldAttrName);
  int64_t number = last ? last.getInt() + 1 : 0;
  auto holder =
      func::FuncOp::create(location, ("lane_held_" + Twine(number)).str(),
                           rewriter.getFunctionType({}, {}));
  Block *body = rewriter.createBlock(&holder.getBody());
  op->moveBefore(body, body->end());
  func::ReturnOp::create(rewriter, location, op->getResults());
  IRMapping mapping;
  op->walk([&](Operation *inner) {
    for (OpOperand &use : inner->getOpOperands())
      if (!holder->isAncestor(use.get().getParentBlock()->getParentOp()))
        use.set(bring(use.get(), op, call, mapping));
  });
  symbols.insert(holder);
  call.setCallee(holder.getName());
  call->setAttr(kHeldAttrName, rewriter.getUnitAttr());
  holder.setType(call.getCalleeType());
  holder.setPrivate();
  holder->setAttr(kHeldAttrName, rewriter.getI64IntegerAttr(number));
  holder->setAttr(kLeftAttrName, rewriter.getUnitAttr());
}

void offload::holdForeignOps(func::FuncOp function, SymbolTable &symbols) {
  SmallVector<Operation *> foreign;
  for (Operation *op : collectHostOps(function))
    if ((foreign.empty() || !foreign.back()->isAncestor(op)) && isForeign(op))
      foreign.push_back(op);
  // Users come first, as they take copies of their constants.
  for (Operation *op : llvm::reverse(foreign)) {
    if (isOpTriviallyDead(op)) {
      op->erase();
      continue;
    }
    if (op->walk([](linalg::LinalgOp) {
            return WalkResult::interrupt();
          }).wasInterrupted())
      emitFallback(op->getLoc(), Stage::Offload, "ForeignRegion")
          << "the linalg ops within '" << op->getName().getStringRef()
          << "' are not offloaded, as that op stays as it is";
    hold(op, symbols);
  }
}

/// Whether only other such calls use `result`. It may be a view of one of our
/// buffers, so no kernel may run before they do, if it could have its own.
static bool passesStraightOn(Value result) {
  auto type = dyn_cast<RankedTensorType>(result.getType());
  if (!type || type.getEncoding() ||
      !MemRefType::isValidElementType(type.getElementType()))
    return true;
  return llvm::all_of(result.getUsers(), [&](Operation *user) {
    Operation *op = user;
    while (op && op != result.getDefiningOp() && op->getNumRegions() == 0)
      op = op->getPrevNode();
    return isHeld(user) && op == result.getDefiningOp();
  });
}

/// The operands are not `writable`, and the results are not `read_only`. So
/// whoever bufferizes the op must keep the two apart, as later steps assume.
static void join(Operation *call) {
  CodeBuilder b(call->getLoc(), call);
  for (OpOperand &use : call->getOpOperands()) {
    Value tensor = use.get();
    if (!isa<TensorType>(tensor.getType()) || isHeld(tensor.getDefiningOp()))
      continue;
    Type type = bufferization::getMemRefTypeWithFullyDynamicLayout(
        cast<TensorType>(tensor.getType()));
    use.set(bufferization::ToTensorOp::create(
        b, tensor.getType(),
        bufferization::ToBufferOp::create(b, type, tensor, /*read_only=*/true),
        /*restrict=*/true, /*writable=*/false));
  }
  b.setInsertionPointAfter(call);
  for (Value result : call->getResults()) {
    Type type = result.getType();
    if (passesStraightOn(result))
      continue;
    auto memory =
        fuse::ExposeOp::create(b, toMemRef(type), result, /*read_only=*/false);
    result.replaceAllUsesExcept(
        bufferization::ToTensorOp::create(b, type, memory, /*restrict=*/true,
                                          /*writable=*/true),
        memory);
  }
}

void offload::joinHeldOps(func::FuncOp function,
                          bufferization::BufferizationOptions &options) {
  options.opFilter.denyOperation(isHeld);
  for (Operation *op : collectHostOps(function))
    if (isHeld(op)) {
      options.allowUnknownOps = true;
      join(op);
    }
}

/// The layout of a tensor's memory was left open until it was known.
static void showLayout(Value tensor) {
  auto load = tensor.getDefiningOp<bufferization::ToTensorOp>();
  auto open = load ? load.getBuffer().getDefiningOp<memref::CastOp>() : nullptr;
  if (!open || memref::getTensorTypeFromMemRefType(
                   open.getSource().getType()) != tensor.getType())
    return;
  load.getBufferMutable().assign(open.getSource());
  if (open->use_empty())
    open.erase();
}

void offload::releaseHeldOps(ModuleOp module) {
  SymbolTable symbols(module);
  for (auto function : module.getOps<func::FuncOp>())
    function.getBody().walk([&](Operation *op) {
      IRRewriter rewriter(op);
      if (auto memory = dyn_cast<fuse::ExposeOp>(op)) {
        rewriter.replaceOpWithNewOp<bufferization::ToBufferOp>(
            op, memory.getType(), memory.getTensor(), memory.getReadOnly());
      } else if (isHeld(op)) {
        auto holder =
            symbols.lookup<func::FuncOp>(cast<func::CallOp>(op).getCallee());
        llvm::for_each(op->getOperands(), showLayout);
        IRMapping mapping;
        mapping.map(holder.getArguments(), op->getOperands());
        for (Operation &inner : holder.front().without_terminator())
          rewriter.clone(inner, mapping);
        rewriter.replaceOp(op,
                           llvm::map_to_vector(
                               holder.front().back().getOperands(),
                               [&](Value own) { return mapping.lookup(own); }));
      }
    });
  for (Operation &op : llvm::make_early_inc_range(module))
    if (isHeld(&op))
      op.erase();
}

LogicalResult offload::refuseForeignOps(ModuleOp module) {
  WalkResult result =
      module.walk<WalkOrder::PreOrder>([](Operation *op) -> WalkResult {
        if (isa<func::CallOp>(op) && hasTensors(op->getResultTypes()))
          return op->emitOpError("takes a tensor from a function with no body; "
                                 "pass that function a memref to fill");
        if (std::string advice = adviseOnFrontEndOp(op->getName());
            !advice.empty())
          return op->emitOpError("cannot be offloaded. ") << advice;
        if (!isForeign(op))
          return success();
        return op->emitOpError()
               << (hasTensors(op->getResultTypes()) ? "computes" : "uses")
               << " a tensor, but cannot be offloaded; first lower '"
               << op->getName().getDialectNamespace() << "' to linalg";
      });
  return failure(result.wasInterrupted());
}
