//===- Memories.cpp - Which memrefs may share elements --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Memories.h"

#include "Offload/Analysis/Views.h"
#include "Offload/HostCode.h"
#include "Offload/IR/FuseDialect.h"
#include "Offload/Offload.h"
#include "lanewise/Dialect/LaneOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;
using Reach = Memory::Reach;

bool Memory::mayOverlap(const Memory &other) const {
  auto [nearer, farther] = std::minmax(reach, other.reach);
  if (key == other.key || nearer == Reach::Private)
    return key == other.key;
  return farther == Reach::Unknown ||
         (farther == Reach::Shared && nearer != Reach::Allocated);
}

static Attribute findGlobal(Value memref) {
  Operation *op = memref.getDefiningOp();
  if (auto use = dyn_cast_if_present<DeviceGlobalOp>(op))
    return use.getNameAttr();
  auto use = dyn_cast_if_present<memref::GetGlobalOp>(op);
  return use ? use.getNameAttr() : Attribute();
}

Memories::Memories(func::FuncOp function) {
  for (Operation *op : collectHostOps(function)) {
    if (auto load = dyn_cast<bufferization::ToTensorOp>(op);
        load && load.getRestrict())
      restricted.insert(find(load.getBuffer()).key);
    if (auto store = dyn_cast<bufferization::MaterializeInDestinationOp>(op);
        store && store.getRestrict())
      restricted.insert(find(store.getDest()).key);
  }
}

Memory Memories::find(Value memref) const {
  while (auto view = memref.getDefiningOp<ViewLikeOpInterface>())
    memref = view.getViewSource();
  Operation *op = memref.getDefiningOp();
  Attribute global = findGlobal(memref);
  const void *key =
      global ? global.getAsOpaquePointer() : memref.getAsOpaquePointer();
  if (hasAttribute(memref, kTensorAttrName) ||
      hasAttribute(memref, kResultAttrName))
    return {Reach::Private, key};
  if (isa_and_present<memref::AllocOp, memref::AllocaOp, gpu::AllocOp,
                      DeviceGlobalOp, fuse::ExposeOp>(op))
    return {Reach::Allocated, key};
  bool isArgument = !op && memref.getParentBlock()->isEntryBlock() &&
                    isa<func::FuncOp>(memref.getParentBlock()->getParentOp());
  if (!global && !isArgument)
    return {Reach::Unknown, key};
  return {restricted.contains(key) ? Reach::Restricted : Reach::Shared, key};
}

bool offload::isSameMemRef(Value lhs, Value rhs) {
  return lhs == rhs || (findGlobal(lhs) && findGlobal(lhs) == findGlobal(rhs));
}
