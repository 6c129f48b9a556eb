//===- Forall.cpp - Chooses how an scf.forall runs ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Forall/Forall.h"

#include "Support/Remarks.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

Obstacle::Obstacle(Operation *op, StringRef reason)
    : text(("'" + op->getName().getStringRef() + "' ").str()) {
  if (auto place = op->getLoc()->findInstanceOf<FileLineColLoc>())
    text += "at line " + std::to_string(place.getLine()) + " ";
  text += reason;
}

Obstacle
offload::replaceLoop(Operation *loop,
                     function_ref<Obstacle(SmallVectorImpl<Value> &)> build) {
  Operation *last = loop->getPrevNode();
  SmallVector<Value> results;
  if (Obstacle obstacle = build(results)) {
    while (loop->getPrevNode() != last)
      loop->getPrevNode()->erase();
    return obstacle;
  }
  loop->replaceAllUsesWith(results);
  loop->erase();
  return {};
}

static bool holdsLinalg(Operation *loop) {
  return loop->walk([](linalg::LinalgOp) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

static bool isMapped(scf::ForallOp loop) {
  return loop.getMappingAttr() &&
         llvm::any_of(loop.getMappingAttr(), [](Attribute mapping) {
           return isa<gpu::GPUDialect>(mapping.getDialect());
         });
}

/// Inner loops come first. Gives whether any loop has gone.
static bool untileAll(func::FuncOp function,
                      DenseMap<Operation *, Obstacle> &obstacles) {
  bool changed = false;
  SmallVector<Operation *> ops = collectHostOps(function);
  for (Operation *op : llvm::reverse(ops))
    if (isa<scf::ForallOp>(op) ||
        (isa<scf::ForOp>(op) && op->getParentOfType<scf::ForallOp>()))
      changed |= !(obstacles[op] = untile(cast<LoopLikeOpInterface>(op)));
  return changed;
}

/// The outermost loop of a sequential tiling that `op` writes a tile of, if
/// any.
static Operation *findTiledLoop(linalg::LinalgOp op) {
  auto slice =
      op.getNumDpsInits() == 0
          ? nullptr
          : op.getDpsInits()[0].getDefiningOp<OffsetSizeAndStrideOpInterface>();
  if (!slice || op->getParentOfType<scf::ForallOp>())
    return nullptr;
  Operation *found = nullptr;
  for (auto loop = op->getParentOfType<LoopLikeOpInterface>(); loop;
       loop = loop->getParentOfType<LoopLikeOpInterface>())
    if (llvm::any_of(slice.getOffsets(), [&](Value offset) {
          return offset.getParentRegion()->getParentOp() == loop;
        }))
      found = loop;
  return found;
}

static void reportTiledLoops(func::FuncOp function) {
  SetVector<Operation *> loops;
  for (auto op : collectHostOps<linalg::LinalgOp>(function))
    if (Operation *loop = findTiledLoop(op))
      loops.insert(loop);
  for (Operation *loop : loops)
    emitFallback(loop->getLoc(), Stage::Offload, "HostLoop")
        << "this loop stays on the host, and each iteration launches its own "
           "kernels for its tile; leave the ops whole, or tile them with "
           "scf.forall";
}

void offload::convertForalls(func::FuncOp function) {
  DenseMap<Operation *, Obstacle> obstacles;
  while (untileAll(function, obstacles))
    simplify(function);

  // A loop goes to the GPU with all that it holds.
  DenseSet<Operation *> onHost(llvm::from_range,
                               collectHostOps<scf::ForallOp>(function));
  function.walk<WalkOrder::PreOrder>([&](scf::ForallOp loop) {
    if (!onHost.contains(loop) || (!isMapped(loop) && !holdsLinalg(loop)))
      return WalkResult::skip();
    Location place = loop.getLoc();
    std::string why = obstacles.lookup(loop).text;
    Obstacle obstacle = isMapped(loop)
                            ? launchIterations(loop)
                            : Obstacle{loop, "is not mapped to #gpu.block"};
    if (!obstacle) {
      emitFallback(place, Stage::Offload, "PlainForall")
          << "each iteration runs as plain loops in one workgroup, which is "
             "slower than whole ops; those cannot be had, as "
          << why;
      return WalkResult::skip();
    }
    emitFallback(place, Stage::Offload, "HostLoop")
        << "this loop stays on the host, and each iteration launches its own "
           "kernels, as "
        << why << ", and " << obstacle.text;
    return WalkResult::advance();
  });
  reportTiledLoops(function);
}
