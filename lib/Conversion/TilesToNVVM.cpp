//===- TilesToNVVM.cpp - NVIDIA's tile instructions -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/Assembly.h"
#include "Conversion/LLVMCalls.h"
#include "Conversion/TileConversion.h"
#include "Plan/Panels.h"
#include "Tiles/IR/TileDialect.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::tile;
using Space = NVVM::NVVMMemorySpace;

/// Before this version, ptxas took the strides of a tensor map in other units.
constexpr StringLiteral kPtxOfMaps = "+ptx86";
/// The first with `mma.sync` of 8-bit floats, and with tcgen05's `.block32`.
constexpr StringLiteral kPtxOfFloats8 = "+ptx84", kPtxOfBlocks = "+ptx88";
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

/// Gives the kernel's module a target with at least this version of PTX. MLIR's
/// own check of that target is switched off, as it refuses tcgen05 on most
/// chips that have it.
static void prepareTarget(Operation *op, StringRef version = kPtxOfMaps) {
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
  unsigned rank = measures.size() / 2 + 1, bytes = getBytes(op.getElement()),
           box[] = {op.getWidth(), op.getLines()};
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
  // Unsigned integers serve for all types that are not filled with NaN.
  constexpr unsigned kU64 = 4, kF16 = 6, kBF16 = 10;
  unsigned floatType = op.getElement().isF16() ? kF16 : kBF16;
  set("elemtype", b.i32(op.getFillsWithNan() ? floatType
                        : bytes == 8         ? kU64
                                             : llvm::Log2_32(bytes)));
  set("interleave.layout", b.i32(0));
  set("swizzle.mode",
      b.i32(llvm::Log2_32(op.getWidth() * bytes / plan::kChunkBytes)));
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
  NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
      b, isOwn ? to : toCluster(b, to),
      getPointer(b, op.getMap(), Space::Generic), op.getCoordinates(),
      getSharedPointer(b, op, op.getSignal()), ValueRange(), mask, Value(),
      NVVM::TMALoadMode::TILE, /*isCTAOnly=*/isOwn, nullptr, Value());
}

static void convert(ValueBuilder &b, StoreBoxOp op) {
  NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(
      b, getPointer(b, op.getMap(), Space::Generic), getSharedPointer(b, op),
      op.getCoordinates(), Value(), NVVM::TMAStoreMode::TILE, Value());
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

static void convert(ValueBuilder &b, FenceOp op) {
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

//===----------------------------------------------------------------------===//
// Multiplies
//===----------------------------------------------------------------------===//

static NVVM::MMALayout getLayout(bool transposes) {
  return transposes ? NVVM::MMALayout::col : NVVM::MMALayout::row;
}

static Type getStruct(ValueBuilder &b, VectorType like) {
  return LLVM::LLVMStructType::getLiteral(
      b.getContext(),
      SmallVector<Type>(like.getNumElements(), like.getElementType()));
}

static Value convert(ValueBuilder &b, ReadOp op) {
  VectorType type = op.getType();
  unsigned count = type.getNumElements();
  Value words = NVVM::LdMatrixOp::create(
      b, count == 1 ? b.getI32Type() : getStruct(b, type),
      getSharedPointer(b, op), count, getLayout(op.getTransposes()),
      b.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8), NVVM::LdStMatrixEltType::B16);
  return b.join(count == 1 ? Tuple{words} : getFields(b, words), type);
}

static void convert(ValueBuilder &b, WriteMatrixOp op) {
  NVVM::StMatrixOp::create(b, getSharedPointer(b, op), b.split(op.getWords()),
                           getLayout(op.getTransposes()),
                           b.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8),
                           NVVM::LdStMatrixEltType::B16);
}

static NVVM::MMABlockScaleKind getScaledKind(Type element) {
  return isa<Float4E2M1FNType>(element) ? NVVM::MMABlockScaleKind::MXF4
                                        : NVVM::MMABlockScaleKind::MXF8F6F4;
}

/// The scales are in the lowest bytes of the first lanes that can have them.
static Value convertScaled(ValueBuilder &b, MultiplyOp op) {
  Type element = op.getElement();
  bool isFp4 = isa<Float4E2M1FNType>(element);
  NVVM::MMATypes type = isFp4                            ? NVVM::MMATypes::e2m1
                        : isa<Float8E4M3FNType>(element) ? NVVM::MMATypes::e4m3
                                                         : NVVM::MMATypes::e5m2;
  Value first = b.constant(b.getI16Type(), 0);
  Tuple lhs = b.split(op.getA()), rhs = b.split(op.getB()),
        sums = b.split(op.getSum());
  Value results = NVVM::MmaBlockScaleOp::create(
      b, getStruct(b, op.getType()), lhs, rhs, sums, op.getExtras()[0], first,
      first, op.getExtras()[1], first, first,
      ArrayRef<int64_t>{16, 8, isFp4 ? 64 : 32}, std::array{type, type},
      isFp4 ? NVVM::ScaleVecSize::X2 : NVVM::ScaleVecSize::X1,
      NVVM::BlockScaleFormat::UE8M0, getScaledKind(element));
  return b.join(getFields(b, results), op.getType());
}

static Value convert(ValueBuilder &b, MultiplyOp op) {
  if (getInstruction(op).form == plan::Form::Scaled)
    return convertScaled(b, op);
  Type element = op.getElement();
  Tuple lhs = b.split(op.getA()), rhs = b.split(op.getB()),
        sums = b.split(op.getSum());
  if (isa<Float8E4M3FNType, Float8E5M2Type>(element)) {
    prepareTarget(op, kPtxOfFloats8);
    return b.join(mmaSyncOfFloats8(b, element, lhs, rhs, sums), op.getType());
  }
  if (element.isF16())
    for (Value &word : llvm::concat<Value>(lhs, rhs))
      word = bitcast(b, word, VectorType::get(2, element));
  if (element.isF64()) {
    lhs = b.regroup(lhs, element);
    rhs = b.regroup(rhs, element);
  }
  const plan::MatrixInstruction &instruction = getInstruction(op);
  NVVM::MMATypes type = element.isF16()    ? NVVM::MMATypes::f16
                        : element.isBF16() ? NVVM::MMATypes::bf16
                        : element.isF32()  ? NVVM::MMATypes::tf32
                        : element.isF64()  ? NVVM::MMATypes::f64
                                           : NVVM::MMATypes::s8;
  if (instruction.isSparse()) {
    auto sparse = NVVM::MmaSpOp::create(
        b, getStruct(b, op.getType()), lhs, rhs, sums, op.getExtras()[0],
        b.i32(op.getSelector()),
        ArrayRef<int64_t>{instruction.m, instruction.n, instruction.k},
        std::nullopt, std::array{type, type});
    // The other form is slow from sm90 on, but needs no PTX 8.5.
    sparse.setOrderedMetadata(b.getTarget().has(Feature::StMatrix));
    if (sparse.getOrderedMetadata())
      prepareTarget(op);
    return b.join(getFields(b, sparse), op.getType());
  }
  Value results = NVVM::MmaOp::create(
      b, getStruct(b, op.getType()), lhs, rhs, sums,
      {instruction.m, instruction.n, instruction.k}, std::nullopt,
      element.isInteger() ? std::optional(NVVM::MMAIntOverflow::wrapped)
                          : std::nullopt,
      std::array{type, type},
      std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
  return b.join(getFields(b, results), op.getType());
}

static Value convert(ValueBuilder &b, StartMultiplyOp op) {
  Value meta = op.getExtras().empty() ? Value() : op.getExtras()[0];
  if (meta)
    prepareTarget(op);
  return b.join(wgmma(b, op.getElement(), b.split(op.getA()), op.getB(),
                      op.getSum() ? b.split(op.getSum()) : Tuple(),
                      op.getType(), op.getKMajor(), op.getAdds(), meta,
                      op.getSelector()),
                op.getType());
}

static void convert(ValueBuilder &b, StartTensorMultiplyOp op) {
  constexpr unsigned kRows = 128;
  Type element = op.getElement();
  auto kind = element.isInteger()      ? NVVM::Tcgen05MMAKind::I8
              : getBytes(element) == 2 ? NVVM::Tcgen05MMAKind::F16
                                       : NVVM::Tcgen05MMAKind::F8F6F4;
  Value lhs = op.getA();
  if (lhs.getType().isInteger(32))
    lhs = getPointer(b, lhs, Space::Tensor);
  Value sum = getPointer(b, op.getSum(), Space::Tensor),
        descriptor = b.i32(encodeInstructionDescriptor(
            getInstruction(op), kRows, op.getN(),
            {op.getKMajor()[0], op.getKMajor()[1]}, op.getSelector()));
  Tuple extras;
  for (Value address : op.getExtras())
    extras.push_back(getPointer(b, address, Space::Tensor));
  if (extras.size() == 2) {
    prepareTarget(op, kPtxOfBlocks);
    NVVM::Tcgen05MMABlockScaleOp::create(
        b, getScaledKind(element), NVVM::CTAGroupKind::CTA_1,
        NVVM::Tcgen05MMABlockScale::DEFAULT,
        NVVM::Tcgen05MMACollectorOp::DISCARD, sum, lhs, op.getB(), descriptor,
        b.boolean(op.getAdds()), extras[0], extras[1]);
    return;
  }
  if (extras.size() == 1) {
    NVVM::Tcgen05MMASparseOp::create(b, kind, NVVM::CTAGroupKind::CTA_1,
                                     NVVM::Tcgen05MMACollectorOp::DISCARD,
                                     /*aShift=*/false, sum, lhs, op.getB(),
                                     descriptor, b.boolean(op.getAdds()),
                                     extras[0], Value(), Value());
    return;
  }
  NVVM::Tcgen05MMAOp::create(b, kind, NVVM::CTAGroupKind::CTA_1,
                             NVVM::Tcgen05MMACollectorOp::DISCARD,
                             /*aShift=*/false, sum, lhs, op.getB(), descriptor,
                             b.boolean(op.getAdds()), Value(), Value());
}

static void convert(ValueBuilder &b, AllocateTensorOp op) {
  prepareTarget(op);
  NVVM::Tcgen05AllocOp::create(b, getSharedPointer(b, op),
                               b.i32(op.getColumns()));
  NVVM::Tcgen05RelinquishAllocPermitOp::create(b);
}

static void convert(ValueBuilder &b, FreeTensorOp op) {
  NVVM::Tcgen05DeallocOp::create(b, getPointer(b, op.getStart(), Space::Tensor),
                                 b.i32(op.getColumns()));
}

static Value convert(ValueBuilder &b, LoadTensorOp op) {
  return NVVM::Tcgen05LdOp::create(
      b, op.getType(), /*pack=*/false, NVVM::Tcgen05LdStShape::SHAPE_32X32B,
      getPointer(b, op.getStart(), Space::Tensor), Value());
}

static void convert(ValueBuilder &b, StoreTensorOp op) {
  NVVM::Tcgen05StOp::create(
      b, /*unpack=*/false, NVVM::Tcgen05LdStShape::SHAPE_32X32B,
      getPointer(b, op.getStart(), Space::Tensor), op.getWords(), Value());
}

Tuple lane::convertToNVVM(ValueBuilder &b, Operation *op) {
  return TypeSwitch<Operation *, Tuple>(op)
      .Case([&](PinOp pin) { return pinRegisters(b, pin.getValues()); })
      .Case([&](ElectOp) { return Tuple{elect(b)}; })
      .Case<LoadTensorOp, MapPoolOp, MultiplyOp, ReadOp, StartMultiplyOp,
            TestSignalOp>([&](auto typed) { return Tuple{convert(b, typed)}; })
      .Case<AcquireMapOp, AllocateTensorOp, ArriveAfterMultipliesOp, ArriveOp,
            CommitOp, CopyChunkOp, ExpectOp, FenceOp, FreeTensorOp,
            InitSignalOp, LoadBoxOp, MakeMapOp, NamedBarrierOp, PrefetchMapOp,
            SetRegistersOp, StartTensorMultiplyOp, StoreBoxOp, StoreTensorOp,
            SyncOp, WaitOp, WriteMatrixOp, WriteToPeerOp>([&](auto typed) {
        convert(b, typed);
        return Tuple();
      })
      .DefaultUnreachable("NVIDIA has no such instruction");
}
