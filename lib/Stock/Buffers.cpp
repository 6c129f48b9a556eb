//===- Buffers.cpp - Where a kernel's allocations live --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Stock/Decompose.h"
#include "Stock/Rewrites.h"
#include "Support/MemRefs.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::lane;

/// The driver reserves a frame for every thread that the chip can hold.
constexpr uint64_t kMostFrameBytes = 4096;

/// Enough for the widest access that a lane can make.
constexpr uint64_t kWorkgroupAlignment = 16;

namespace {
/// What becomes of a buffer and of its views.
struct Uses {
  explicit Uses(Value buffer) { follow(buffer); }

  void follow(Value view, bool isInCallee = false) {
    if (!seen.insert(view).second)
      return;
    for (OpOperand &use : view.getUses()) {
      Operation *user = use.getOwner();
      auto store = dyn_cast<memref::StoreOp>(user);
      if (isa<memref::DeallocOp>(user) && isInCallee)
        mayBeFreed = true;
      else if (isa<memref::DeallocOp>(user))
        deallocations.push_back(user);
      else if (isa<ViewLikeOpInterface, memref::ExtractStridedMetadataOp>(user))
        follow(user->getResult(0), isInCallee);
      else if (user->hasTrait<OpTrait::IsTerminator>() ||
               (store && store.getValue() == view) ||
               llvm::any_of(user->getResultTypes(),
                            llvm::IsaPred<BaseMemRefType>))
        escapes = true;
      else if (auto call = dyn_cast<CallOpInterface>(user))
        followCall(call, use.getOperandNumber());
    }
  }

  void followCall(CallOpInterface call, unsigned operand) {
    auto callee =
        dyn_cast_if_present<FunctionOpInterface>(call.resolveCallable());
    if (callee && !callee.isExternal())
      follow(callee.getArgument(operand), /*isInCallee=*/true);
    else
      mayBeFreed = true;
  }

  DenseSet<Value> seen;
  SmallVector<Operation *> deallocations;
  /// Whether it may outlive its block.
  bool escapes = false;
  /// Whether a callee might free it.
  bool mayBeFreed = false;
};
} // namespace

static Block &getEntryBlock(Operation *op) {
  return op->getParentOfType<FunctionOpInterface>().getFunctionBody().front();
}

template <typename OpT>
static LogicalResult moveToGlobal(OpT op, SymbolTable &symbols) {
  MemRefType type = op.getType();
  if (!type.hasStaticShape() || !type.getLayout().isIdentity())
    return op.emitOpError("in workgroup memory needs a static shape and no "
                          "layout, but has ")
           << type
           << "; take a view of a static buffer, or use "
              "gpu.dynamic_shared_memory";
  auto kernel = dyn_cast<gpu::GPUFuncOp>(op->getParentOp());
  bool runsOnce = kernel && kernel.isKernel() && op->getBlock()->isEntryBlock();
  if (!runsOnce && Uses(op).escapes)
    return op.emitOpError(
        "in workgroup memory gives the same buffer each time that it runs, so "
        "that buffer must not leave its block; allocate it at the start of the "
        "kernel");
  OpBuilder b(op.getContext());
  auto global = memref::GlobalOp::create(
      b, op.getLoc(), "__lane_buffer", b.getStringAttr("private"), type,
      b.getUnitAttr(), /*constant=*/false,
      b.getI64IntegerAttr(
          std::max(op.getAlignment().value_or(1), kWorkgroupAlignment)));
  StringAttr name = symbols.insert(global);
  b.setInsertionPoint(op);
  op->replaceAllUsesWith(
      memref::GetGlobalOp::create(b, op.getLoc(), type, name));
  op.erase();
  return success();
}

/// Bufferization leaves an allocation for each temporary.
static void moveToFrame(memref::AllocOp op) {
  Uses uses(op);
  MemRefType type = op.getType();
  if (op->getNumOperands() != 0 || uses.escapes || uses.mayBeFreed ||
      getBufferBytes(op, type) > kMostFrameBytes ||
      (type.getMemorySpace() &&
       type.getMemorySpace() !=
           gpu::AddressSpaceAttr::get(op.getContext(),
                                      gpu::AddressSpace::Private)))
    return;
  for (Operation *deallocation : uses.deallocations)
    deallocation->erase();
  auto b = OpBuilder::atBlockBegin(&getEntryBlock(op));
  op->replaceAllUsesWith(
      memref::AllocaOp::create(b, op.getLoc(), type, op.getAlignmentAttr()));
  op.erase();
}

/// Only the entry block's allocations are part of a frame of fixed size.
static void hoist(memref::AllocaOp op) {
  Block &entry = getEntryBlock(op);
  if (op->getBlock() != &entry && op->getNumOperands() == 0 &&
      (op->getParentOfType<memref::AllocaScopeOp>() || !Uses(op).escapes))
    op->moveBefore(&entry.front());
}

static LogicalResult dissolve(memref::AllocaScopeOp op) {
  if (holds(op, llvm::IsaPred<memref::AllocaOp>))
    return op.emitOpError("cannot free a buffer of dynamic size in a kernel; "
                          "give its memref.alloca a static shape");
  IRRewriter rewriter(op);
  Operation *end = op.getBody()->getTerminator();
  rewriter.inlineBlockBefore(op.getBody(), op);
  rewriter.replaceOp(op, end->getOperands());
  end->erase();
  return success();
}

LogicalResult lane::placeBuffers(Operation *module) {
  SymbolTable symbols(module);
  bool anyFailed = false;
  module->walk([](memref::DeallocOp op) {
    if (isInWorkgroupMemory(op.getMemref().getType()))
      op.erase();
  });
  // Moving a buffer erases ops after it, which a walk may be about to visit.
  SmallVector<Operation *> ops;
  module->walk([&](Operation *op) {
    if (isa<memref::AllocOp, memref::AllocaOp, memref::AllocaScopeOp>(op))
      ops.push_back(op);
  });
  for (Operation *op : ops) {
    auto heap = dyn_cast<memref::AllocOp>(op);
    auto stack = dyn_cast<memref::AllocaOp>(op);
    if (!heap && !stack)
      anyFailed |= failed(dissolve(cast<memref::AllocaScopeOp>(op)));
    else if (isInWorkgroupMemory(op->getResult(0).getType()))
      anyFailed |= failed(heap ? moveToGlobal(heap, symbols)
                               : moveToGlobal(stack, symbols));
    else
      heap ? moveToFrame(heap) : hoist(stack);
  }
  return failure(anyFailed);
}

void lane::expandCopies(Operation *root, bool isHost) {
  root->walk([&](memref::CopyOp op) {
    auto from = dyn_cast<MemRefType>(op.getSource().getType()),
         to = dyn_cast<MemRefType>(op.getTarget().getType());
    if (!from || !to ||
        (isHost && from.getLayout().isIdentity() &&
         to.getLayout().isIdentity()))
      return;
    ImplicitLocOpBuilder b(op.getLoc(), op);
    SmallVector<Value> zeros(from.getRank(),
                             arith::ConstantIndexOp::create(b, 0)),
        ones(from.getRank(), arith::ConstantIndexOp::create(b, 1)),
        sizes = getValueOrCreateConstantIndexOp(
            b, op.getLoc(),
            memref::getMixedSizes(b, op.getLoc(), op.getSource()));
    scf::buildLoopNest(
        b, op.getLoc(), zeros, sizes, ones,
        [&](OpBuilder &, Location, ValueRange at) {
          Value element = memref::LoadOp::create(b, op.getSource(), at);
          memref::StoreOp::create(b, element, op.getTarget(), at);
        });
    op.erase();
  });
}
