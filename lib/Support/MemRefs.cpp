//===- MemRefs.cpp - Where a memref lies, and its size --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/MemRefs.h"

#include "Support/Shapes.h"
#include "lanewise/Dialect/LaneOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::lane;

bool lane::isInWorkgroupMemory(Type type) {
  // Both vendors' back ends give it this number.
  constexpr unsigned kNumber = 3;
  auto memref = dyn_cast<BaseMemRefType>(type);
  Attribute space = memref ? memref.getMemorySpace() : nullptr;
  if (auto own = dyn_cast_if_present<AddressSpaceAttr>(space))
    return own.getValue() == AddressSpace::Workgroup;
  if (auto number = dyn_cast_if_present<IntegerAttr>(space))
    return number.getValue() == kNumber;
  if (auto nvvm = dyn_cast_if_present<NVVM::NVVMMemorySpaceAttr>(space))
    return nvvm.getValue() == NVVM::NVVMMemorySpace::Shared;
  return gpu::GPUDialect::isWorkgroupMemoryAddressSpace(space);
}

uint64_t lane::getBufferBytes(Operation *site, MemRefType type) {
  // DataLayout aborts on any other element, so that counts as a byte.
  Type element = type.getElementType();
  bool hasSize = element.isIntOrIndexOrFloat() ||
                 isa<VectorType, ComplexType, DataLayoutTypeInterface>(element);
  return llvm::SaturatingMultiply<uint64_t>(
      countElements(type),
      hasSize
          ? DataLayout::closest(site).getTypeSize(element).getKnownMinValue()
          : 1);
}
