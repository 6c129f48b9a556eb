//===- TileKernel.cpp - What the tile ops of one kernel share -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/TileKernel.h"

#include "Tiles/LowerTiles.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::lane;

/// What NVIDIA's chips before sm90 let a kernel declare. Its launch must ask
/// for any more.
constexpr unsigned kMostStaticBytes = 48 * 1024;

/// Left for the `workgroup` ops, which are lowered later, and for alignment.
constexpr unsigned kReservedBytes = 2048;

static MemRefType getArenaType(Builder &b, int64_t bytes) {
  return MemRefType::get(
      bytes, b.getI8Type(), AffineMap(),
      b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup));
}

TileKernel::TileKernel(const Kernel &kernel, plan::Engine engine,
                       plan::AccLayout layout)
    : kernel(kernel), engine(engine), layout(layout) {
  Block &body = kernel.getBody().front();
  TileBuilder b(*this, &body.front());
  b.setLoc(kernel.getOp()->getLoc());
  arena = UnrealizedConversionCastOp::create(
              b, getArenaType(b, ShapedType::kDynamic), ValueRange())
              .getResult(0);
  thread = b.threadId();
  lane = b.laneId();
  subgroup = b.subgroupId();
  if (getTarget().getVendor() != Vendor::Generic)
    subgroup = ShuffleOp::create(b, ShuffleMode::IDX, subgroup, b.i32(0),
                                 /*uniform=*/true, nullptr)
                   .getResult();
  start = gpu::BarrierOp::create(b);
  b.setInsertionPoint(body.getTerminator());
  end = gpu::BarrierOp::create(b);
}

unsigned TileKernel::allocate(unsigned more, unsigned aligned) {
  unsigned offset = llvm::alignTo(bytes, aligned);
  alignment = std::max(alignment, aligned);
  bytes = offset + more;
  return offset;
}

unsigned TileKernel::getSpareBytes() const {
  uint64_t used = kernel.getWorkgroupBytes() + bytes + kReservedBytes,
           limit = getTarget().getWorkgroupMemoryLimit();
  return limit - std::min(used, limit);
}

TileBuilder TileKernel::beforeStart(bool needsBarrier) {
  keepsStart |= needsBarrier;
  return {*this, start};
}

TileBuilder TileKernel::afterStart() {
  TileBuilder b = beforeStart();
  b.setInsertionPointAfter(start);
  return b;
}

TileBuilder TileKernel::beforeEnd(bool needsBarrier) {
  keepsEnd |= needsBarrier;
  return {*this, end};
}

TileBuilder TileKernel::afterEnd() {
  TileBuilder b = beforeEnd();
  b.setInsertionPointAfter(end);
  return b;
}

Matrix TileKernel::getShare(AccType type) const {
  return {unsigned(layout[0].getOffsets(type.getShape()[0]).size()),
          unsigned(layout[1].getOffsets(type.getShape()[1]).size())};
}

VectorType TileKernel::getRegisterType(AccType type) const {
  // LLVM splits the outer dimension into separate values, and AMD's
  // instructions want neighbouring registers.
  Matrix share = getShare(type);
  unsigned run = engine == plan::Engine::Mfma || engine == plan::Engine::Wmma
                     ? std::min(layout[1].run, share.columns)
                     : 1;
  return VectorType::get({share.rows * share.columns / run, run},
                         type.getElementType());
}

Value TileKernel::declareArena(TileBuilder &b) {
  Operation *op = kernel.getOp();
  uint64_t own = kernel.getWorkgroupBytes();
  bool isDynamic = has(Feature::Shfl) && !has(Feature::Tma) &&
                   !kernel.hasAllocator() &&
                   own + bytes + kReservedBytes > kMostStaticBytes;
  // Only NVIDIA's tiles need more alignment than a vector access.
  bool alignsItself =
      has(Feature::CpAsync) && (isDynamic || isa<gpu::LaunchOp>(op));
  unsigned total = bytes + (alignsItself ? alignment : 0);
  if (own + total > getTarget().getWorkgroupMemoryLimit()) {
    b.emitError() << "this kernel needs " << own + total
                  << " bytes of workgroup memory, but " << getTarget().getName()
                  << " has " << getTarget().getWorkgroupMemoryLimit()
                  << "; use fewer stages or smaller tiles";
    return {};
  }

  Value memory;
  if (isDynamic) {
    if (!kernel.collect<gpu::DynamicSharedMemoryOp>().empty()) {
      b.emitError() << "the tiles of this kernel need its dynamic workgroup "
                       "memory on "
                    << getTarget().getName()
                    << "; declare its own as a workgroup attribution";
      return {};
    }
    op->setDiscardableAttr(kDynamicBytesAttrName, b.getI32IntegerAttr(total));
    memory = gpu::DynamicSharedMemoryOp::create(b, arena.getType());
  } else {
    memory = kernel.declareWorkgroupMemory(b.getLoc(), getArenaType(b, total),
                                           alignment);
    if (!memory)
      return {};
  }
  Value skip = b.constant(b.getIndexType(), 0);
  if (alignsItself)
    skip = b.rem(
        b.sub(skip, memref::ExtractAlignedPointerAsIndexOp::create(b, memory)
                        .getResult()),
        alignment);
  return memref::ViewOp::create(b, arena.getType(), memory, skip,
                                b.constant(b.getIndexType(), bytes));
}

void TileKernel::convertAccumulators() {
  auto convert = [&](Value value) {
    if (auto type = dyn_cast<AccType>(value.getType()))
      value.setType(getRegisterType(type));
  };
  for (Operation *op : kernel.collect()) {
    llvm::for_each(op->getResults(), convert);
    for (Region &region : op->getRegions())
      llvm::for_each(region.getArguments(), convert);
  }
  for (auto op : kernel.collect<UnrealizedConversionCastOp>()) {
    if (llvm::equal(op.getOperandTypes(), op.getResultTypes())) {
      op.replaceAllUsesWith(op.getOperands());
      op.erase();
    }
  }
}

LogicalResult TileKernel::finish() {
  TileBuilder b(*this, arena.getDefiningOp());
  if (!arena.use_empty()) {
    Value memory = declareArena(b);
    if (!memory)
      return failure();
    arena.replaceAllUsesWith(memory);
  }
  arena.getDefiningOp()->erase();
  if (!keepsStart)
    start->erase();
  if (!keepsEnd)
    end->erase();
  convertAccumulators();
  return success();
}
