//===- Launch.cpp - A workgroup for each iteration of a loop --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// All the threads of a workgroup run the body alike, on memrefs. They share the
// elements of each linalg op, with a barrier on either side of it.
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Views.h"
#include "Offload/Forall/Forall.h"
#include "Offload/IR/FuseDialect.h"
#include "Offload/Prepare/Steps.h"
#include "Offload/Schedules/Loops/Loops.h"
#include "Support/MemRefs.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

constexpr int64_t kThreads = 256;

namespace {
/// The points of some nested loops, numbered in order.
class Space {
public:
  void add(CodeBuilder &b, Value first, Value end, Value step) {
    Expression count = Expression(b, end) - first;
    sides.push_back(
        {first, step,
         count.apply<arith::CeilDivSIOp>(step).apply<arith::MaxSIOp>(
             b.index(0))});
  }
  Expression count(CodeBuilder &b) const {
    Expression product = b.index(1);
    for (const Side &side : sides)
      product = product * side.count;
    return product;
  }
  Tuple findPoint(CodeBuilder &b, Expression number) const {
    Tuple point;
    for (const Side &side : llvm::reverse(sides)) {
      point.insert(point.begin(), number % side.count * side.step + side.first);
      number = number / side.count;
    }
    return point;
  }

private:
  struct Side {
    Value first, step, count;
  };
  SmallVector<Side> sides;
};

/// Builds before the loop, which it leaves as it is.
class Launcher {
public:
  explicit Launcher(scf::ForallOp loop) : b(loop.getLoc(), loop), loop(loop) {}
  Obstacle run();

  Tuple results;

private:
  void fillBody();
  bool repeatOnHost(Value value, IRMapping &mapping);
  bool placeTemporary(Operation *alloc);

  CodeBuilder b;
  scf::ForallOp loop;
  Space space;
  gpu::LaunchOp launch;
  /// The memory of each result.
  Tuple outputs;
};
} // namespace

static Value wrap(CodeBuilder &b, Value memref) {
  Value tensor = readTensor(b, memref);
  tensor.getDefiningOp<bufferization::ToTensorOp>().setRestrict(true);
  return tensor;
}

/// An iteration writes only to tensors of its own, which it stores at its end.
void Launcher::fillBody() {
  CodeBuilder host(b.getLoc(), launch);
  IRMapping mapping;
  mapping.map(loop.getInductionVars(),
              space.findPoint(b, b.of(launch.getBlockIds().x)));
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(loop.getRegion(), captured);
  auto open = [&](Value tensor) {
    if (tensor.getDefiningOp<tensor::EmptyOp>())
      return Value(b.clone(*tensor.getDefiningOp())->getResult(0));
    auto type = cast<TensorType>(tensor.getType());
    return wrap(b, fuse::ExposeOp::create(
                       host,
                       bufferization::getMemRefTypeWithFullyDynamicLayout(type),
                       tensor, /*read_only=*/true));
  };
  for (Value value : captured)
    if (isa<TensorType>(value.getType()))
      mapping.map(value, open(value));
  for (auto [shared, output] :
       llvm::zip_equal(loop.getRegionIterArgs(), outputs))
    mapping.map(shared, wrap(b, output));
  for (Operation &op : loop.getBody()->without_terminator())
    b.clone(op, mapping);
  for (Operation &op : loop.getTerminator().getYieldingOps()) {
    auto store = cast<tensor::ParallelInsertSliceOp>(b.clone(op, mapping));
    Value output =
        store.getDest().getDefiningOp<bufferization::ToTensorOp>().getBuffer();
    SmallVector<OpFoldResult> offsets = store.getMixedOffsets(),
                              sizes = store.getMixedSizes(),
                              strides = store.getMixedStrides();
    MemRefType part = memref::SubViewOp::inferRankReducedResultType(
        store.getSourceType().getShape(), cast<MemRefType>(output.getType()),
        offsets, sizes, strides);
    writeTensor(
        b, store.getSource(),
        memref::SubViewOp::create(b, part, output, offsets, sizes, strides));
    store.erase();
  }
  gpu::TerminatorOp::create(b);
}

bool Launcher::repeatOnHost(Value value, IRMapping &mapping) {
  if (mapping.contains(value) ||
      !launch.getBody().isAncestor(value.getParentRegion()))
    return true;
  Operation *op = value.getDefiningOp();
  if (!op || op->getParentOp() != launch || op->getNumRegions() != 0 ||
      !isMemoryEffectFree(op) ||
      !llvm::all_of(op->getOperands(), [&](Value operand) {
        return repeatOnHost(operand, mapping);
      }))
    return false;
  b.clone(*op, mapping);
  return true;
}

/// Each workgroup gets as much of the workspace as any iteration needs.
bool Launcher::placeTemporary(Operation *alloc) {
  auto type = cast<MemRefType>(alloc->getResult(0).getType());
  if (!type.getLayout().isIdentity() || type.getMemorySpace())
    return false;
  b.setInsertionPoint(launch);
  bool isKnown = true;
  Expression most = b.index(1), count = space.count(b);
  if (!type.hasStaticShape())
    most = b.of(b.iterate(b.index(0), count, b.index(1), Value(most),
                          [&](Expression number, Tuple old) {
                            IRMapping mapping;
                            mapping.map(launch.getBlockIds().x, Value(number));
                            Expression own = b.index(1);
                            for (Value size : alloc->getOperands()) {
                              isKnown = isKnown && repeatOnHost(size, mapping);
                              if (isKnown)
                                own = own * mapping.lookupOrDefault(size);
                            }
                            return Tuple{own.apply<arith::MaxSIOp>(old[0])};
                          })[0]);
  if (!isKnown)
    return false;
  for (int64_t size :
       llvm::make_filter_range(type.getShape(), ShapedType::isStatic))
    most = most * size;
  auto element = int64_t(llvm::PowerOf2Ceil(
      getBufferBytes(alloc, MemRefType::get({}, type.getElementType()))));
  int64_t unit = std::max<int64_t>(element, kVectorBytes);
  Expression bytes = (most * element + (unit - 1)) & -unit;
  Value all = memref::AllocOp::create(
      b, ArrayRef<OpFoldResult>{getAsOpFoldResult(Value(bytes * count))},
      b.getI8Type());
  b.setInsertionPoint(alloc);
  alloc->replaceAllUsesWith(memref::ViewOp::create(
      b, type, all, bytes * launch.getBlockIds().x, alloc->getOperands()));
  alloc->erase();
  return true;
}

/// Spreads over the threads the loops whose steps write different elements.
static void shareElements(linalg::LinalgOp op, gpu::LaunchOp launch) {
  CodeBuilder b(op.getLoc(), op);
  gpu::BarrierOp::create(b);
  Space space;
  SmallVector<unsigned> shared;
  for (auto [loop, range] : llvm::enumerate(op.createLoopRanges(b, b.getLoc())))
    if (writesApart(op, loop)) {
      shared.push_back(loop);
      space.add(b, b.index(0),
                getValueOrCreateConstantIndexOp(b, b.getLoc(), range.size),
                b.index(1));
    }
  b.iterate(launch.getThreadIds().x, space.count(b), launch.getBlockSizeX(), {},
            [&](Expression number, Tuple) {
              Tuple indices(op.getNumLoops());
              for (auto [loop, index] :
                   llvm::zip_equal(shared, space.findPoint(b, number)))
                indices[loop] = index;
              buildSteps(b, op, indices);
              return Tuple();
            });
  gpu::BarrierOp::create(b);
  op.erase();
}

/// An op that the GPU cannot run, or that speaks of threads itself.
static Operation *findHostOp(scf::ForallOp loop) {
  constexpr StringLiteral kPortable[] = {
      "affine", "arith",  "bufferization", "builtin", "cf",  "complex",
      "index",  "linalg", "math",          "memref",  "scf", "tensor",
      "ub",     "vector"};
  Operation *found = nullptr;
  loop.walk([&](Operation *op) {
    if (!llvm::is_contained(kPortable, op->getName().getDialectNamespace()) ||
        isa<memref::DeallocOp, memref::GetGlobalOp, bufferization::ToTensorOp>(
            op))
      found = op;
  });
  return found;
}

Obstacle Launcher::run() {
  if (Operation *op = findHostOp(loop))
    return {op, "cannot move into a kernel"};
  for (auto [first, end, step] : llvm::zip_equal(
           loop.getLowerBound(b), loop.getUpperBound(b), loop.getStep(b)))
    space.add(b, first, end, step);
  for (Value init : loop.getOutputs()) {
    outputs.push_back(
        memref::AllocOp::create(b, tensor::getMixedSizes(b, b.getLoc(), init),
                                getElementTypeOrSelf(init)));
    if (!init.getDefiningOp<tensor::EmptyOp>())
      writeTensor(b, init, outputs.back());
  }
  Value one = b.index(1), count = space.count(b);
  launch =
      gpu::LaunchOp::create(b, count, one, one, b.index(kThreads), one, one);
  b.setInsertionPointToStart(&launch.getBody().front());
  fillBody();

  bufferization::OneShotBufferizationOptions options;
  bufferization::BufferizationState state;
  {
    ScopedDiagnosticHandler quiet(b.getContext(), [](Diagnostic &) {});
    if (failed(runOneShotBufferize(launch, options, state)))
      return {loop, "cannot be bufferized in place"};
  }
  SmallVector<Operation *> ops;
  launch.getBody().walk([&](Operation *op) { ops.push_back(op); });
  bool isAlone = false;
  for (Operation *op : ops) {
    if (auto copy = dyn_cast<memref::CopyOp>(op)) {
      b.setInsertionPoint(op);
      linalg::makeMemRefCopyOp(b, op->getLoc(), copy.getSource(),
                               copy.getTarget());
      op->erase();
    } else if (isa<memref::AllocOp, memref::AllocaOp>(op) &&
               !findBodyOwner(op)) {
      if (!placeTemporary(op))
        return {loop, "needs memory whose size the host cannot tell"};
    } else if (!isa<linalg::LinalgOp>(op) && !findBodyOwner(op)) {
      isAlone |= hasEffect<MemoryEffects::Write>(op);
    }
  }
  // Any other write must happen only once.
  if (isAlone)
    launch.getBlockSizeXMutable().set(one);
  launch.walk([&](linalg::LinalgOp op) { shareElements(op, launch); });
  b.setInsertionPoint(loop);
  for (auto [output, result] : llvm::zip_equal(outputs, loop.getResults()))
    results.push_back(b.createOrFold<tensor::CastOp>(result.getType(),
                                                     readTensor(b, output)));
  return {};
}

Obstacle offload::launchIterations(scf::ForallOp loop) {
  return replaceLoop(loop, [&](SmallVectorImpl<Value> &results) {
    Launcher launcher(loop);
    Obstacle obstacle = launcher.run();
    results.assign(launcher.results);
    return obstacle;
  });
}
