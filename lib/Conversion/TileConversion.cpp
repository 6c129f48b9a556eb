//===- TileConversion.cpp - Single instructions, as vendor ops ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/TileConversion.h"

#include "Conversion/LLVMCalls.h"
#include "Tiles/Notes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::lane;

Value lane::getSharedPointer(ValueBuilder &b, Operation *op, Value offset) {
  // Both vendors' back ends give workgroup memory this number.
  constexpr unsigned kSpace = 3;
  Value start =
      makePointer(b,
                  b.resize(memref::ExtractAlignedPointerAsIndexOp::create(
                               b, op->getOperand(0)),
                           b.getI64Type()),
                  kSpace);
  return LLVM::GEPOp::create(b, start.getType(), b.getI8Type(), start,
                             offset ? offset : op->getOperand(1),
                             LLVM::GEPNoWrapFlags::inbounds |
                                 LLVM::GEPNoWrapFlags::nuw);
}

Value lane::bitcast(ValueBuilder &b, Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (!isa<VectorType>(value.getType()))
    value = b.join(value, VectorType::get(1, value.getType()));
  if (isa<VectorType>(type))
    return b.createOrFold<vector::BitCastOp>(type, value);
  return b.split(bitcast(b, value, VectorType::get(1, type))).front();
}

void lane::convertTiles(const Kernel &kernel) {
  if (unsigned peers = notes::kCluster.take(kernel.getOp()))
    setClusterSize(kernel.getOp(), peers);
  bool isAmd = kernel.getTarget().getVendor() == Vendor::AMD;
  for (Operation *op : kernel.collect()) {
    if (!isa_and_present<tile::TileDialect>(op->getDialect()))
      continue;
    ValueBuilder b(kernel, op);
    op->replaceAllUsesWith((isAmd ? convertToROCDL : convertToNVVM)(b, op));
    op->erase();
  }
}
