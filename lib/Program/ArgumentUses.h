//===- ArgumentUses.h - What a function does to a memref --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PROGRAM_ARGUMENTUSES_H
#define LANEWISE_LIB_PROGRAM_ARGUMENTUSES_H

#include "Launch/Signature.h"
#include "mlir/IR/SymbolTable.h"

namespace mlir::lane {

/// Fills in the alignment that `argument` needs, whether it may be written, and
/// by which side it is used. What cannot be followed counts as written.
void describeUses(BlockArgument argument, launch::Parameter &parameter,
                  SymbolTableCollection &symbols);

} // namespace mlir::lane

#endif // LANEWISE_LIB_PROGRAM_ARGUMENTUSES_H
