//===- Orderings.cpp - The order that atomics ask for ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// LLVM 22's back end for NVIDIA obeys the ordering of loads, stores, fences and
// `cmpxchg`, but takes each `atomicrmw` for relaxed. So that op gets fences.
// They are made while lowering, for the sake of stock pipelines.
//
//===----------------------------------------------------------------------===//

#include "Stock/Orderings.h"

#include "Stock/Decompose.h"
#include "Support/MemRefs.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::lane;
using Ordering = LLVM::AtomicOrdering;

namespace {
/// A name of a scope, and the narrowest scope of each vendor that holds it.
struct Scope {
  StringLiteral name, amd, nvidia;
};
} // namespace

constexpr Scope kScopes[] = {{"singlethread", "singlethread", "block"},
                             {"wavefront", "wavefront", "block"},
                             {"workgroup", "workgroup", "block"},
                             {"block", "workgroup", "block"},
                             {"cluster", "cluster", "cluster"},
                             {"agent", "agent", "device"},
                             {"device", "agent", "device"},
                             {"", "", ""}};

/// Each back end stops the process at the other's name for a scope.
static LogicalResult respellScope(Operation *op, const Target &target) {
  constexpr StringLiteral kProperty = "syncscope";
  auto given = op->getAttrOfType<StringAttr>(kProperty);
  if (!given)
    return success();
  // AMD's suffix narrows the order to one address space.
  StringRef name = given;
  bool isNarrowed = name.consume_back("-one-as") || name.consume_back("one-as");
  const Scope *scope = llvm::find_if(
      kScopes, [&](const Scope &row) { return row.name == name; });
  if (scope == std::end(kScopes))
    return op->emitOpError()
           << "has the unknown syncscope " << given
           << "; use \"workgroup\", \"cluster\" or \"agent\", or none for the "
              "whole system";
  if (target.getVendor() == Vendor::AMD && isNarrowed && name == scope->amd)
    return success();
  name = target.getVendor() == Vendor::AMD ? scope->amd : scope->nvidia;
  if (name == "cluster" && target.getVendor() == Vendor::NVIDIA &&
      !target.has(Feature::Tma))
    name = "block";
  op->setAttr(kProperty, StringAttr::get(op->getContext(), name));
  return success();
}

/// Puts fences around `op`, unless they are there.
static void fence(Operation *op, Ordering ordering, StringRef scope) {
  OpBuilder b(op);
  auto put = [&](Operation *neighbour, Ordering wanted) {
    auto old = dyn_cast_if_present<LLVM::FenceOp>(neighbour);
    if (!old || old.getOrdering() != wanted ||
        old.getSyncscope().value_or("") != scope)
      LLVM::FenceOp::create(b, op->getLoc(), wanted, scope);
  };
  if (ordering >= Ordering::release)
    put(op->getPrevNode(),
        ordering == Ordering::seq_cst ? ordering : Ordering::release);
  b.setInsertionPointAfter(op);
  if (ordering == Ordering::acquire || ordering >= Ordering::acq_rel)
    put(op->getNextNode(), Ordering::acquire);
}

static bool mapsToPeer(Operation *op) {
  if (auto assembly = dyn_cast<LLVM::InlineAsmOp>(op))
    return assembly.getAsmString().contains("mapa");
  auto call = dyn_cast<LLVM::CallIntrinsicOp>(op);
  return call ? call.getIntrin().contains("mapa") : isa<NVVM::MapaOp>(op);
}

/// The scope of all who can reach the workgroup memory of `kernel`.
static StringRef getWorkgroupMemoryScope(const Kernel &kernel) {
  Operation *module = kernel.getOp()->getParentOfType<gpu::GPUModuleOp>();
  return holds(module ? module : kernel.getOp(), mapsToPeer) ? "cluster"
                                                             : "block";
}

LogicalResult lane::orderAtomics(const Kernel &kernel) {
  const Target &target = kernel.getTarget();
  if (target.getVendor() == Vendor::Generic)
    return success();
  for (Operation *op : kernel.collect()) {
    if (isa<LLVM::AtomicRMWOp, LLVM::AtomicCmpXchgOp, LLVM::FenceOp,
            LLVM::LoadOp, LLVM::StoreOp>(op) &&
        failed(respellScope(op, target)))
      return failure();
    if (target.getVendor() != Vendor::NVIDIA)
      continue;
    if (auto update = dyn_cast<LLVM::AtomicRMWOp>(op)) {
      fence(op, update.getOrdering(), update.getSyncscope().value_or(""));
      update.setOrdering(Ordering::monotonic);
    } else if (auto update = dyn_cast<memref::AtomicRMWOp>(op)) {
      // Upstream's conversion asks for this order, among all who can see it.
      fence(op, Ordering::acq_rel,
            isInWorkgroupMemory(update.getMemRefType())
                ? getWorkgroupMemoryScope(kernel)
                : "");
    }
  }
  return success();
}
