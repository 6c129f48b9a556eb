//===- AtomicOps.cpp - Atomic lane ops, as those of LLVM ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/AtomicOps.h"

#include "Conversion/LLVMCalls.h"
#include "Support/CodeBuilder.h"
#include "Support/MemRefs.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;
using Ordering = LLVM::AtomicOrdering;

static Ordering getOrdering(bool acquires, bool releases) {
  if (acquires)
    return releases ? Ordering::acq_rel : Ordering::acquire;
  return releases ? Ordering::release : Ordering::monotonic;
}

static unsigned getBytes(Value number) {
  return getElementTypeOrSelf(number).getIntOrFloatBitWidth() / 8;
}

template <typename OpT>
static Value locate(CodeBuilder &b, OpT op) {
  constexpr unsigned kWorkgroupSpace = 3;
  Value memory = op.getMemory();
  auto parts = memref::ExtractStridedMetadataOp::create(b, memory);
  Expression offset = b.of(parts.getOffset());
  for (auto [index, stride] :
       llvm::zip_equal(op.getIndices(), parts.getStrides()))
    offset = b.of(index) * stride + offset;
  Expression start =
      b.of(memref::ExtractAlignedPointerAsIndexOp::create(b, memory));
  Value pointer =
      makePointer(b, start.toI64(),
                  isInWorkgroupMemory(memory.getType()) ? kWorkgroupSpace : 0);
  return LLVM::GEPOp::create(b, pointer.getType(), getElementTypeOrSelf(memory),
                             pointer, ValueRange(offset.toI64()));
}

void lane::convertAtomicOps(const Kernel &kernel) {
  for (Operation *op : llvm::filter_to_vector(kernel.collect(), isAtomicOp)) {
    CodeBuilder b(op->getLoc(), op);
    // Only the widest scope has the same name in all back ends.
    auto getScope = [&](auto typed) -> StringRef {
      if (kernel.getTarget().getVendor() == Vendor::Generic)
        return "";
      return typed.getWorkgroup() ? "workgroup" : "agent";
    };
    op->replaceAllUsesWith(
        TypeSwitch<Operation *, Operation *>(op)
            .Case([&](AtomicLoadOp load) {
              return LLVM::LoadOp::create(
                  b, load.getType(), locate(b, load), getBytes(load), false,
                  false, false, false, getOrdering(load.getAcquire(), false),
                  getScope(load));
            })
            .Case([&](AtomicStoreOp store) {
              return LLVM::StoreOp::create(
                  b, store.getValue(), locate(b, store),
                  getBytes(store.getValue()), false, false, false,
                  getOrdering(false, store.getRelease()), getScope(store));
            })
            .Case([&](AtomicAddOp add) {
              return LLVM::AtomicRMWOp::create(
                  b,
                  isa<FloatType>(add.getType()) ? LLVM::AtomicBinOp::fadd
                                                : LLVM::AtomicBinOp::add,
                  locate(b, add), add.getValue(),
                  getOrdering(add.getAcquire(), add.getRelease()),
                  getScope(add));
            })
            .Case([&](FenceOp fence) {
              return LLVM::FenceOp::create(
                  b, getOrdering(fence.getAcquire(), fence.getRelease()),
                  getScope(fence));
            }));
    op->erase();
  }
}
