//===- Kernel.cpp - A body of code that lanes run -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/Kernel.h"

#include "Support/MemRefs.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::lane;

static SmallVector<int64_t> findBlockSize(Operation *op) {
  if (auto launch = dyn_cast<gpu::LaunchOp>(op))
    return getConstantIntValues(
               getAsOpFoldResult(ValueRange{launch.getBlockSizeX(),
                                            launch.getBlockSizeY(),
                                            launch.getBlockSizeZ()}))
        .value_or(SmallVector<int64_t>());
  for (StringRef name : {"known_block_size", "gpu.known_block_size",
                         "rocdl.reqd_work_group_size", "nvvm.reqntid"})
    if (auto sizes = op->getAttrOfType<DenseI32ArrayAttr>(name))
      return llvm::to_vector_of<int64_t>(sizes.asArrayRef());
  return {};
}

Kernel::Kernel(Operation *op, Target target, Operation *root,
               WorkgroupAllocator allocator)
    : op(op), target(std::move(target)), root(root), allocator(allocator),
      entry(isa<gpu::LaunchOp>(op) || op->hasAttr("gpu.kernel") ||
            op->hasAttr("nvvm.kernel") || op->hasAttr("rocdl.kernel")) {
  readBlockSize();
}

void Kernel::readBlockSize() {
  SmallVector<int64_t> sizes = findBlockSize(op);
  auto isPossible = [](int64_t size) {
    return size > 0 && size <= kMaxThreads;
  };
  if (sizes.empty() || !llvm::all_of(sizes, isPossible))
    return;
  sizes.resize(3, 1);
  if (isPossible(sizes[0] * sizes[1] * sizes[2]))
    blockSize = {unsigned(sizes[0]), unsigned(sizes[1]), unsigned(sizes[2])};
}

bool Kernel::isKernel(Operation *op) {
  return isa<FunctionOpInterface, gpu::LaunchOp>(op);
}

SmallVector<Operation *> Kernel::collectOps(Operation *op) {
  SmallVector<Operation *> ops;
  op->getRegion(0).walk<WalkOrder::PreOrder>([&](Operation *inner) {
    if (isKernel(inner))
      return WalkResult::skip();
    ops.push_back(inner);
    return WalkResult::advance();
  });
  return ops;
}

bool Kernel::canAddGlobals() const {
  Operation *table = SymbolTable::getNearestSymbolTable(op);
  return root && table && root->isAncestor(table);
}

uint64_t Kernel::getWorkgroupBytes() const {
  DenseMap<const void *, Type> buffers;
  auto add = [&](ValueRange values) {
    for (Value value : values)
      buffers[value.getAsOpaquePointer()] = value.getType();
  };
  add(getBody().getArguments());
  SymbolTableCollection symbols;
  SetVector<Operation *> functions;
  functions.insert(op);
  for (size_t next = 0; next < functions.size(); ++next) {
    if (auto function = dyn_cast<gpu::GPUFuncOp>(functions[next]))
      add(function.getWorkgroupAttributions());
    for (Operation *inner : collectOps(functions[next])) {
      if (isa<memref::AllocOp, memref::AllocaOp>(inner))
        add(inner->getResults());
      else if (auto global = dyn_cast<memref::GetGlobalOp>(inner))
        buffers[global.getNameAttr().getAsOpaquePointer()] = global.getType();
      else if (auto call = dyn_cast<CallOpInterface>(inner))
        if (Operation *callee = call.resolveCallableInTable(&symbols);
            callee && isKernel(callee))
          functions.insert(callee);
    }
  }
  uint64_t bytes = 0;
  for (Type type : llvm::make_second_range(buffers))
    if (auto memref = dyn_cast<MemRefType>(type);
        memref && memref.hasStaticShape() && isInWorkgroupMemory(memref))
      bytes = llvm::SaturatingAdd(bytes, getBufferBytes(op, memref));
  return std::min<uint64_t>(bytes, std::numeric_limits<int64_t>::max());
}

Value Kernel::declareWorkgroupMemory(Location location, MemRefType type,
                                     unsigned alignment) const {
  OpBuilder entry = OpBuilder::atBlockBegin(&getBody().front());
  if (allocator) {
    Value memory = allocator(entry, location, type, alignment);
    if (memory && memory.getType() == type)
      return memory;
    InFlightDiagnostic error = emitError(location)
                               << "this op needs " << type
                               << ", but allocateWorkgroupMemory gave ";
    memory ? error << memory.getType() : error << "nothing";
    return {};
  }
  if (auto launch = dyn_cast<gpu::LaunchOp>(op))
    return launch.addWorkgroupAttribution(type, location);
  IntegerAttr aligned = entry.getI64IntegerAttr(alignment);
  if (auto function = dyn_cast<gpu::GPUFuncOp>(op)) {
    Value memory = function.addWorkgroupAttribution(type, location);
    function.setWorkgroupAttributionAttr(
        function.getNumWorkgroupAttributions() - 1,
        entry.getStringAttr("llvm.align"), aligned);
    return memory;
  }
  Operation *module = op->getParentOp();
  if (!canAddGlobals() || !module->hasTrait<OpTrait::SymbolTable>()) {
    emitError(location,
              "a workgroup op outside a gpu.func needs a global for its "
              "scratch memory; run lane-lower on the enclosing module");
    return {};
  }
  OpBuilder detached(op->getContext());
  auto global = memref::GlobalOp::create(
      detached, location, "__lane_scratch", entry.getStringAttr("private"),
      type, Attribute(), /*constant=*/false, aligned);
  StringAttr name = SymbolTable(module).insert(global, op->getIterator());
  return memref::GetGlobalOp::create(entry, location, type, name);
}

std::optional<Dimension> lane::getThreadDimension(Value value) {
  if (auto id = value.getDefiningOp<gpu::ThreadIdOp>())
    return Dimension(id.getDimension());
  auto launch = dyn_cast<gpu::LaunchOp>(value.getParentRegion()->getParentOp());
  if (!launch)
    return std::nullopt;
  gpu::KernelDim3 ids = launch.getThreadIds();
  for (auto [dimension, id] : llvm::enumerate(std::array{ids.x, ids.y, ids.z}))
    if (id == value)
      return Dimension(dimension);
  return std::nullopt;
}

Location lane::markImported(Operation *op) {
  return FusedLoc::get({op->getLoc()},
                       StringAttr::get(op->getContext(), getSourceName(op)),
                       op->getContext());
}

StringRef lane::getSourceName(Operation *op) {
  auto mark = dyn_cast<FusedLocWith<StringAttr>>(op->getLoc());
  if (mark &&
      RegisteredOperationName::lookup(mark.getMetadata(), op->getContext()))
    return mark.getMetadata();
  return op->getName().getStringRef();
}

unsigned Kernel::getNumThreads() const {
  return blockSize ? (*blockSize)[0] * (*blockSize)[1] * (*blockSize)[2] : 0;
}
