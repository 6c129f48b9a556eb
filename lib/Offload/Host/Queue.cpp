//===- Queue.cpp - Launches that follow without a wait --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Host/Steps.h"
#include "lanewise/Dialect/LaneOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

constexpr auto kIsLaunch = llvm::IsaPred<gpu::LaunchFuncOp, gpu::LaunchOp>;

static bool isWaitedLaunch(Operation *op) {
  auto named = dyn_cast<gpu::LaunchFuncOp>(op);
  return op->getNumResults() == 0 &&
         cast<gpu::AsyncOpInterface>(op).getAsyncDependencies().empty() &&
         !(named && named.getAsyncObject());
}

/// Whether `op` may run while earlier kernels still do.
static bool mayQueue(Operation *op) {
  if (isa<scf::IfOp, scf::ForOp>(op))
    return llvm::all_of(op->getRegions(), [](Region &region) {
      return llvm::all_of(llvm::make_pointer_range(region.getOps()), mayQueue);
    });
  if (kIsLaunch(op))
    return isWaitedLaunch(op);
  return isa<cf::AssertOp, DeviceConstantOp>(op) || isMemoryEffectFree(op);
}

static bool launches(Operation *op) {
  return op
      ->walk<WalkOrder::PreOrder>([](Operation *inner) {
        return WalkResult(failure(kIsLaunch(inner)));
      })
      .wasInterrupted();
}

static Value chain(Operation *op, Value token);

/// Gives the terminator of `block` the token of its last launch.
static void chain(Block &block, Value token) {
  for (Operation &op : llvm::make_early_inc_range(block))
    if (launches(&op))
      token = chain(&op, token);
  Operation *yield = block.getTerminator();
  yield->insertOperands(yield->getNumOperands(), token);
}

/// Replaces `op` by one that starts after `token`, and gives its own.
static Value chain(Operation *op, Value token) {
  OpBuilder b(op);
  if (auto launch = dyn_cast<gpu::LaunchFuncOp>(op))
    launch.getAsyncDependenciesMutable().assign(token);
  if (auto launch = dyn_cast<gpu::LaunchOp>(op))
    launch.getAsyncDependenciesMutable().assign(token);
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    loop.getInitArgsMutable().append(token);
    chain(*loop.getBody(),
          loop.getBody()->addArgument(token.getType(), op->getLoc()));
  }
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    if (!branch.elseBlock())
      scf::IfOp::ensureTerminator(branch.getElseRegion(), b, op->getLoc());
    chain(*branch.thenBlock(), token);
    chain(*branch.elseBlock(), token);
  }
  OperationState state(op->getLoc(), op->getName(), op->getOperands(),
                       op->getResultTypes(),
                       op->getAttrDictionary().getValue());
  state.addTypes(token.getType());
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  Operation *fresh = b.create(state);
  op->replaceAllUsesWith(fresh->getResults().drop_back());
  op->erase();
  return fresh->getResults().back();
}

static void queue(Block &block) {
  Value token;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    ImplicitLocOpBuilder b(op.getLoc(), &op);
    if (mayQueue(&op) && !op.hasTrait<OpTrait::IsTerminator>()) {
      if (!launches(&op))
        continue;
      if (!token)
        token = gpu::WaitOp::create(b, b.getType<gpu::AsyncTokenType>(),
                                    ValueRange())
                    .getAsyncToken();
      token = chain(&op, token);
      continue;
    }
    if (token)
      gpu::WaitOp::create(b, Type(), std::exchange(token, {}));
    if (!isa<gpu::LaunchOp>(op))
      for (Region &region : op.getRegions())
        for (Block &inner : region)
          queue(inner);
  }
}

void offload::queueLaunches(func::FuncOp function) {
  for (Block &block : function)
    queue(block);
}
