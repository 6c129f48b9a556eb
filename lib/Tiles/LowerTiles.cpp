//===- LowerTiles.cpp - Lowers the tile ops of one kernel -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/LowerTiles.h"

#include "Tiles/Accumulators.h"
#include "Tiles/Choices.h"
#include "Tiles/Multiplier.h"
#include "Tiles/Ptx.h"
#include "Tiles/Store.h"
#include "Tiles/TileTypes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;
using plan::Engine;

namespace {
class TileLowering {
public:
  TileLowering(const Kernel &kernel, const EngineChoice &choice,
               std::vector<Trace> *traces)
      : barriers(kernel.collect<gpu::BarrierOp>()),
        tiles(kernel, choice.engine, choice.layout), maps(tiles),
        traces(traces) {}

  LogicalResult run();

private:
  std::unique_ptr<Multiplier> createMultiplier();
  LogicalResult lower(Operation *op);
  LogicalResult lowerRing(RingOp op);
  Value lowerMultiply(TileBuilder &b, MmaOp op);
  void explain(Operation *op, std::string text);

  /// The user's own.
  SmallVector<gpu::BarrierOp> barriers;
  TileKernel tiles;
  TensorMaps maps;
  std::vector<Trace> *traces;
  std::unique_ptr<Multiplier> multiplier;
  AccumulatorLowering accumulators;
  DenseMap<Value, std::unique_ptr<Tensor>> tensors;
  DenseMap<Value, std::unique_ptr<Ring>> rings;
  /// Each tile's part, and its offset.
  DenseMap<Value, std::pair<const Part *, Value>> places;
};
} // namespace

void TileLowering::explain(Operation *op, std::string text) {
  if (traces)
    traces
        ->emplace_back(op->getLoc(), op->getName().getStringRef().str(),
                       tiles.getTarget())
        .summary = std::move(text);
}

std::unique_ptr<Multiplier> TileLowering::createMultiplier() {
  switch (tiles.engine) {
  case Engine::Tcgen05:
    return createTcgen05Multiplier(tiles);
  case Engine::Wgmma:
    return createWgmmaMultiplier();
  case Engine::Plain:
    return createPlainMultiplier();
  default:
    return createFragmentMultiplier();
  }
}

LogicalResult TileLowering::lowerRing(RingOp op) {
  auto sources = llvm::map_to_vector(
      op.getDescriptors(),
      [&](Value value) -> const Tensor * { return tensors[value].get(); });
  std::unique_ptr<Ring> &ring = rings[op] =
      createRing(tiles, op, sources, maps);
  if (!ring)
    return failure();
  explain(op, (ring->describe() +
               ", for tiles whose start and strides are multiples of 16 bytes")
                  .str());
  return success();
}

Value TileLowering::lowerMultiply(TileBuilder &b, MmaOp op) {
  auto getFactor = [&](unsigned operand) -> Factor {
    auto [part, start] = places.lookup(op.getOperand(operand));
    return {part->layout, start,
            part->getContiguousDimension() == op.getKDimension(operand)};
  };
  plan::Element element = getElement(op.getA().getType());
  Product product = {op,
                     element,
                     findInstruction(tiles.getTarget(), tiles.engine, element),
                     {getFactor(0), getFactor(1)}};
  explain(
      op,
      llvm::formatv(
          "{0}, on {1} x {2} subgroups; in workgroup memory A is {3}-major and "
          "B {4}-major",
          stringify(tiles.engine), tiles.layout[0].subgroups.size,
          tiles.layout[1].subgroups.size,
          product.factors[0].isKMajor ? "K" : "M",
          product.factors[1].isKMajor ? "K" : "N"));
  return multiplier->multiply(b, product, op.getAcc());
}

LogicalResult TileLowering::lower(Operation *op) {
  TileBuilder b(tiles, op);
  if (auto descriptor = dyn_cast<DescriptorOp>(op)) {
    tensors[descriptor] = std::make_unique<Tensor>(tiles, descriptor);
  } else if (auto ring = dyn_cast<RingOp>(op)) {
    return lowerRing(ring);
  } else if (auto load = dyn_cast<RingLoadOp>(op)) {
    Ring &own = *rings[load.getRing()];
    std::vector<Window> windows;
    for (auto [part, indices] : llvm::zip(own.getParts(), load.getIndices()))
      windows.emplace_back(b, part.tensor, indices);
    own.load(b, windows);
  } else if (auto wait = dyn_cast<RingWaitOp>(op)) {
    Ring &own = *rings[wait.getRing()];
    Value stage = own.wait(b);
    for (auto [tile, part] : llvm::zip(wait.getTiles(), own.getParts()))
      places[tile] = {&part, b.add(stage, part.offset)};
  } else if (auto multiply = dyn_cast<MmaOp>(op)) {
    multiply.replaceAllUsesWith(lowerMultiply(b, multiply));
  } else if (auto finish = dyn_cast<MmaWaitOp>(op)) {
    finish.replaceAllUsesWith(
        multiplier->wait(b, finish.getAcc(), finish.getPending()));
  } else if (!isa<AccStoreOp>(op)) {
    op->getResult(0).replaceAllUsesWith(accumulators.lower(b, op));
  }
  return success();
}

LogicalResult TileLowering::run() {
  SmallVector<TileOpInterface> ops = tiles.kernel.collect<TileOpInterface>();
  // What the user's barriers order in global memory, they order for TMA too.
  if (tiles.has(Feature::Tma))
    for (gpu::BarrierOp barrier : barriers) {
      TileBuilder b(tiles, barrier);
      ptx(b, "fence.proxy.async.global");
    }
  multiplier = createMultiplier();
  if (!multiplier ||
      llvm::any_of(ops, [&](Operation *op) { return failed(lower(op)); }))
    return failure();
  TmaStores stores(tiles, maps);
  for (auto op : tiles.kernel.collect<AccStoreOp>())
    lowerStore(op, *tensors[op.getDescriptor()], stores);
  for (Operation *op : llvm::reverse(ops))
    op->erase();
  maps.finish();
  return tiles.finish();
}

LogicalResult lane::lowerTiles(const Kernel &kernel, std::vector<Trace> *traces,
                               function_ref<void(const Kernel &)> onSettled) {
  SmallVector<TileOpInterface> ops = kernel.collect<TileOpInterface>();
  if (ops.empty())
    return success();
  Operation *first = ops.front();
  if (!kernel.isEntry())
    return first->emitOpError(
        "must be in a gpu.launch or a kernel, or in a private function that "
        "one of those calls");
  if (!kernel.canAddGlobals())
    return first->emitOpError(
        "may need a global; run lane-lower on the enclosing module");
  if (!kernel.hasOnlyFullSubgroups() ||
      !llvm::isPowerOf2_32(kernel.getNumThreads()))
    return first->emitOpError()
           << "needs a known block size that is a power of two, and at least "
           << kernel.getWaveSize() << " on " << kernel.getTarget().getName();
  if (failed(settleTileTypes(kernel)))
    return failure();
  if (onSettled)
    onSettled(kernel);
  std::optional<EngineChoice> choice = chooseEngine(kernel);
  return choice ? TileLowering(kernel, *choice, traces).run() : failure();
}

template <typename LaunchOp>
static void reserve(LaunchOp launch, IntegerAttr bytes) {
  ImplicitLocOpBuilder b(launch.getLoc(), launch);
  Value size = arith::ConstantOp::create(b, bytes);
  if (Value old = launch.getDynamicSharedMemorySize())
    size = b.createOrFold<arith::MaxUIOp>(old, size);
  launch.getDynamicSharedMemorySizeMutable().assign(size);
}

void lane::reserveDynamicMemory(Operation *kernels, Operation *host) {
  kernels->walk([&](Operation *kernel) {
    auto bytes = kernel->getAttrOfType<IntegerAttr>(kDynamicBytesAttrName);
    if (!bytes)
      return;
    kernel->removeDiscardableAttr(kDynamicBytesAttrName);
    if (auto launch = dyn_cast<gpu::LaunchOp>(kernel))
      return reserve(launch, bytes);
    bool isLaunched = false;
    host->walk([&](gpu::LaunchFuncOp launch) {
      if (launch.getKernelName() != SymbolTable::getSymbolName(kernel) ||
          launch.getKernelModuleName() !=
              SymbolTable::getSymbolName(kernel->getParentOp()))
        return;
      reserve(launch, bytes);
      isLaunched = true;
    });
    if (!isLaunched)
      emitRemark(kernel->getLoc())
          << "launch this kernel with " << bytes.getInt()
          << " bytes of dynamic workgroup memory";
  });
}
