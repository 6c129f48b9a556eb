//===- TilesToNVVM.cpp - NVIDIA's copies and signals ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/Assembly.h"
#include "Conversion/LLVMCalls.h"
#include "Conversion/TileConversion.h"
#include "Tiles/IR/TileDialect.h"
#include "Tiles/MapCodes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::tile;
using Space = NVVM::NVVMMemorySpace;

constexpr unsigned kMapAlignment = 128;

void lane::setClusterSize(Operation *kernel, unsigned workgroups) {
  kernel->setAttr(
      NVVM::NVVMDialect::getClusterDimAttrName(),
      Builder(kernel).getDenseI32ArrayAttr({int(workgroups), 1, 1}));
}

static Type getPointerType(ValueBuilder &b, Space space) {
  return LLVM::LLVMPointerType::get(b.getContext(), unsigned(space));
}

static Value getPointer(ValueBuilder &b, Value address, Space space) {
  return makePointer(b, address, unsigned(space));
}

static Value toCluster(ValueBuilder &b, Value pointer) {
  return LLVM::AddrSpaceCastOp::create(
      b, getPointerType(b, Space::SharedCluster), pointer);
}

//===----------------------------------------------------------------------===//
// Copies
//===----------------------------------------------------------------------===//

static void convert(ValueBuilder &b, CopyChunkOp op) {
  Value to = getSharedPointer(b, op);
  if (unsigned promotion = op.getPromotion())
    return copyAndPromote(b, to, op.getAddress(), op.getBytes(),
                          32 << promotion);
  NVVM::CpAsyncOp::create(
      b, to, getPointer(b, op.getAddress(), Space::Global), plan::kChunkBytes,
      NVVM::LoadCacheModifierKind::CG,
      getConstantIntValue(op.getBytes()) == plan::kChunkBytes ? Value()
                                                              : op.getBytes());
}

void lane::prepareTarget(Operation *op, StringRef version) {
  auto module = op->getParentOfType<gpu::GPUModuleOp>();
  if (!module || !module.getTargetsAttr())
    return;
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](NVVM::NVVMTargetAttr old) -> Attribute {
    std::string features = old.getFeatures().str();
    if (!old.getFeatures().contains(version))
      features += ((features.empty() ? "" : ",") + version).str();
    return NVVM::NVVMTargetAttr::get(
        op->getContext(), old.getO(), old.getTriple(), old.getChip(), features,
        old.getFlags(), old.getLink(), /*verifyTarget=*/false);
  });
  module.setTargetsAttr(
      cast<ArrayAttr>(replacer.replace(module.getTargetsAttr())));
}

static Value convert(ValueBuilder &b, MapPoolOp op) {
  Operation *table = SymbolTable::getNearestSymbolTable(op);
  prepareTarget(op);
  ImplicitLocOpBuilder detached(b.getLoc(), b.getContext());
  auto type = LLVM::LLVMArrayType::get(b.getI8Type(), op.getBytes());
  auto pool = LLVM::GlobalOp::create(detached, type, /*isConstant=*/false,
                                     LLVM::Linkage::Internal,
                                     "__lane_tensor_maps", Attribute(),
                                     kMapAlignment, unsigned(Space::Global));
  SymbolTable(table).insert(pool, table->getRegion(0).front().begin());
  detached.createBlock(&pool.getInitializerRegion());
  LLVM::ReturnOp::create(detached, LLVM::ZeroOp::create(detached, type));
  return LLVM::PtrToIntOp::create(b, b.getI64Type(),
                                  LLVM::AddressOfOp::create(b, pool));
}

static void setFields(ValueBuilder &b, MakeMapOp op, Value draft) {
  auto set = [&](StringRef field, ValueRange values) {
    Tuple operands = {draft};
    llvm::append_range(operands, values);
    callIntrinsic(b, "llvm.nvvm.tensormap.replace." + field, operands);
  };
  ValueRange measures = op.getSizesThenStrides();
  unsigned rank = measures.size() / 2 + 1, bytes = getBytes(op.getElement());
  std::array<unsigned, 2> box =
      getMapBox(op.getWidth(), op.getLines(), op.getInterleave());
  set("global.address", op.getAddress());
  set("rank", b.i32(rank - 1));
  for (unsigned number : llvm::seq(rank)) {
    Value dimension = b.i32(number);
    set("box.dim", {dimension, b.i32(number < 2 ? box[number] : 1)});
    set("global.dim", {dimension, b.resize(measures[number], b.getI32Type())});
    set("element.stride", {dimension, b.i32(1)});
    if (number + 1 != rank)
      set("global.stride", {dimension, measures[rank + number]});
  }
  set("elemtype",
      b.i32(getMapElementCode(op.getElement(), bytes, op.getFillsWithNan(),
                              op.getInterleave(), MapMaker::Kernel)));
  set("interleave.layout", b.i32(op.getInterleave()));
  set("swizzle.mode", b.i32(getMapSwizzleCode(op.getWidth() * bytes)));
  set("fill.mode", b.i32(op.getFillsWithNan()));
}

static Value elect(ValueBuilder &b) {
  return NVVM::ElectSyncOp::create(b, b.getI1Type(), Value());
}

static void convert(ValueBuilder &b, MakeMapOp op) {
  Value draft = getSharedPointer(b, op), all = b.i32(-1);
  NVVM::SyncWarpOp::create(b, all);
  scf::IfOp::create(b, elect(b), [&](OpBuilder &, Location) {
    setFields(b, op, draft);
    scf::YieldOp::create(b);
  });
  NVVM::SyncWarpOp::create(b, all);
  publishTensorMap(b, op.getMap(), draft);
}

static void convert(ValueBuilder &b, AcquireMapOp op) {
  NVVM::FenceProxyAcquireOp::create(b, NVVM::MemScopeKind::GPU,
                                    getPointer(b, op.getMap(), Space::Generic),
                                    b.i32(kMapAlignment));
}

static void convert(ValueBuilder &b, PrefetchMapOp op) {
  prepareTarget(op);
  callIntrinsic(b, "llvm.nvvm.prefetch.tensormap",
                getPointer(b, op.getMap(), Space::Generic));
}

static void convert(ValueBuilder &b, WriteToPeerOp op) {
  prepareTarget(op);
  auto map = [&](Value offset) {
    return NVVM::MapaOp::create(b, getPointerType(b, Space::SharedCluster),
                                getSharedPointer(b, op, offset), op.getPeer());
  };
  Value to = map(op.getOffset());
  storeAndSignal(b, to, op.getWord(), map(b.i32(0)));
}

static void convert(ValueBuilder &b, LoadBoxOp op) {
  Value mask;
  if (!isZeroInteger(op.getPeers()))
    mask = b.createOrFold<arith::TruncIOp>(b.getI16Type(), op.getPeers());
  // A chip without multicast is slow to write to a cluster's address.
  bool isOwn = !b.getTarget().has(Feature::Multicast);
  Value to = getSharedPointer(b, op);
  auto offsets = llvm::map_to_vector(op.getOffsets(), [&](Value offset) {
    return b.createOrFold<arith::TruncIOp>(b.getI16Type(), offset);
  });
  NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
      b, isOwn ? to : toCluster(b, to),
      getPointer(b, op.getMap(), Space::Generic), op.getCoordinates(),
      getSharedPointer(b, op, op.getSignal()), offsets, mask, Value(),
      offsets.empty() ? NVVM::TMALoadMode::TILE : NVVM::TMALoadMode::IM2COL,
      /*isCTAOnly=*/isOwn, nullptr, Value());
}

static void convert(ValueBuilder &b, StoreBoxOp op) {
  NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(
      b, getPointer(b, op.getMap(), Space::Generic), getSharedPointer(b, op),
      op.getCoordinates(), Value(),
      op.getIsWindow() ? NVVM::TMAStoreMode::IM2COL : NVVM::TMAStoreMode::TILE,
      Value());
}

//===----------------------------------------------------------------------===//
// Order
//===----------------------------------------------------------------------===//

static void convert(ValueBuilder &b, CommitOp op) {
  if (op.getQueue() == Queue::Chunks)
    NVVM::CpAsyncCommitGroupOp::create(b);
  else if (op.getQueue() == Queue::Stores)
    NVVM::CpAsyncBulkCommitGroupOp::create(b);
  else
    NVVM::WgmmaGroupSyncAlignedOp::create(b);
}

static void convert(ValueBuilder &b, WaitOp op) {
  switch (Queue queue = op.getQueue()) {
  case Queue::Chunks:
    NVVM::CpAsyncWaitGroupOp::create(b, op.getPending());
    return;
  case Queue::Stores:
  case Queue::StoreReads:
    NVVM::CpAsyncBulkWaitGroupOp::create(
        b, op.getPendingAttr(),
        queue == Queue::Stores ? nullptr : b.getUnitAttr());
    return;
  case Queue::Multiplies:
    NVVM::WgmmaWaitGroupSyncOp::create(b, op.getPending());
    return;
  default:
    NVVM::Tcgen05WaitOp::create(b, queue == Queue::TensorLoads
                                       ? NVVM::Tcgen05WaitKind::LOAD
                                       : NVVM::Tcgen05WaitKind::STORE);
  }
}

static void convert(ValueBuilder &b, tile::FenceOp op) {
  switch (Fence kind = op.getKind()) {
  case Fence::WorkgroupMemory:
    NVVM::FenceProxyOp::create(
        b, NVVM::ProxyKind::async_shared,
        b.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
    return;
  case Fence::GlobalMemory:
    NVVM::FenceProxyOp::create(b, NVVM::ProxyKind::async_global, nullptr);
    return;
  case Fence::Signals:
    NVVM::FenceMbarrierInitOp::create(b);
    return;
  case Fence::Registers:
    NVVM::WgmmaFenceAlignedOp::create(b);
    return;
  case Fence::BeforeSync:
  case Fence::AfterSync:
    NVVM::Tcgen05FenceOp::create(
        b, kind == Fence::BeforeSync
               ? NVVM::Tcgen05FenceKind::BEFORE_THREAD_SYNC
               : NVVM::Tcgen05FenceKind::AFTER_THREAD_SYNC);
  }
}

static void convert(ValueBuilder &b, SyncOp op) {
  switch (op.getKind()) {
  case Sync::ClusterArrive:
    NVVM::ClusterArriveRelaxedOp::create(b, b.getUnitAttr());
    return;
  case Sync::ClusterRelease:
    NVVM::ClusterArriveOp::create(b, b.getUnitAttr());
    return;
  case Sync::ClusterWait:
    NVVM::ClusterWaitOp::create(b, b.getUnitAttr());
    return;
  case Sync::EarlierKernel:
    // In this order, at most one kernel waits behind the one that runs.
    NVVM::GriddepcontrolOp::create(b, NVVM::GridDepActionKind::wait);
    NVVM::GriddepcontrolOp::create(b,
                                   NVVM::GridDepActionKind::launch_dependents);
    return;
  default:
    NVVM::SyncWarpOp::create(b, b.i32(-1));
  }
}

static void convert(ValueBuilder &b, NamedBarrierOp op) {
  Value threads = b.i32(op.getThreads());
  if (op.getWaits())
    NVVM::BarrierOp::create(b, Type(), op.getName(), threads, nullptr, Value());
  else
    // The op for this needs a further pass.
    callIntrinsic(b, "llvm.nvvm.barrier.cta.arrive.aligned.count",
                  {op.getName(), threads});
}

static void convert(ValueBuilder &b, InitSignalOp op) {
  NVVM::MBarrierInitOp::create(b, getSharedPointer(b, op),
                               b.i32(op.getArrivals()), Value());
}

static void convert(ValueBuilder &b, ArriveOp op) {
  Value signal = getSharedPointer(b, op);
  if (op.getPeer())
    signal = NVVM::MapaOp::create(b, getPointerType(b, Space::SharedCluster),
                                  signal, op.getPeer());
  NVVM::MBarrierArriveOp::create(b, Type(), signal, Value());
}

static void convert(ValueBuilder &b, ExpectOp op) {
  NVVM::MBarrierArriveExpectTxOp::create(b, Type(), getSharedPointer(b, op),
                                         op.getBytes(), NVVM::MemScopeKind::CTA,
                                         /*relaxed=*/false, Value());
}

static void convert(ValueBuilder &b, ArriveAfterMultipliesOp op) {
  NVVM::Tcgen05CommitOp::create(b, getSharedPointer(b, op), Value());
}

static Value convert(ValueBuilder &b, TestSignalOp op) {
  return NVVM::MBarrierTryWaitOp::create(
      b, b.getI1Type(), getSharedPointer(b, op), op.getParity(), Value());
}

static void convert(ValueBuilder &b, SetRegistersOp op) {
  NVVM::SetMaxRegisterOp::create(b, op.getCount(),
                                 op.getGrows()
                                     ? NVVM::SetMaxRegisterAction::increase
                                     : NVVM::SetMaxRegisterAction::decrease);
  // ptxas ignores this unless it knows how many registers a thread starts with.
  b.getKernel().getOp()->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                                 b.getI32IntegerAttr(1));
}

Tuple lane::convertToNVVM(ValueBuilder &b, Operation *op) {
  return TypeSwitch<Operation *, Tuple>(op)
      .Case([&](PinOp pin) { return pinRegisters(b, pin.getValues()); })
      .Case([&](ElectOp) { return Tuple{elect(b)}; })
      .Case<MapPoolOp, TestSignalOp>(
          [&](auto typed) { return Tuple{convert(b, typed)}; })
      .Case<AcquireMapOp, ArriveAfterMultipliesOp, ArriveOp, CommitOp,
            CopyChunkOp, ExpectOp, tile::FenceOp, InitSignalOp, LoadBoxOp,
            MakeMapOp, NamedBarrierOp, PrefetchMapOp, SetRegistersOp,
            StoreBoxOp, SyncOp, WaitOp, WriteToPeerOp>([&](auto typed) {
        convert(b, typed);
        return Tuple();
      })
      .Default([&](Operation *) { return convertMultiplyToNVVM(b, op); });
}
