//===- TileConversion.h - Single instructions, as vendor ops ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_CONVERSION_TILECONVERSION_H
#define LANEWISE_LIB_CONVERSION_TILECONVERSION_H

#include "Support/ValueBuilder.h"
#include "Tiles/IR/TileDialect.h"

namespace mlir::lane {

/// Replaces the instructions of the `lane_tile` dialect by NVVM or ROCDL ops.
/// They all translate to LLVM IR as they are, so a stock pipeline needs no
/// further pass, nor to be told the chip.
void convertTiles(const Kernel &kernel);

/// Each of these builds one such instruction, and gives its results.
Tuple convertToNVVM(ValueBuilder &b, Operation *op);
Tuple convertToROCDL(ValueBuilder &b, Operation *op);
/// The same for NVIDIA's multiplies, and what moves their operands.
Tuple convertMultiplyToNVVM(ValueBuilder &b, Operation *op);

/// Gives the kernel's module a target with at least this version of PTX. Before
/// the default one, ptxas took the strides of a tensor map in other units.
/// MLIR's own check of that target is switched off, as it refuses tcgen05 on
/// most chips that have it.
void prepareTarget(Operation *op, StringRef version = "+ptx86");

/// Gives the kernel the size of its clusters.
void setClusterSize(Operation *kernel, unsigned workgroups);

/// The place in workgroup memory that the first two operands of `op` name, or
/// another `offset` there.
Value getSharedPointer(ValueBuilder &b, Operation *op, Value offset = {});

/// Between scalars and one-dimensional vectors of the same size.
Value bitcast(ValueBuilder &b, Value value, Type type);

/// That of an op that multiplies.
template <typename OpT>
const plan::MatrixInstruction &getInstruction(OpT op) {
  return *plan::findInstruction(
      op.getInstruction(), getElement(op.getElement(), /*allowsTf32=*/true));
}

} // namespace mlir::lane

#endif // LANEWISE_LIB_CONVERSION_TILECONVERSION_H
