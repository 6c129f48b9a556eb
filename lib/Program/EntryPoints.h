//===- EntryPoints.h - What a caller can call -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PROGRAM_ENTRYPOINTS_H
#define LANEWISE_LIB_PROGRAM_ENTRYPOINTS_H

#include "Launch/Signature.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::lane {

/// For each function, a letter for each result: `t` for a tensor, and `v` for
/// any other value. Offloading moves the tensors away.
llvm::StringMap<std::string> listResults(ModuleOp module);

/// Describes the public host functions and the kernels. Each kernel K gains a
/// host function `K_launch`, which takes the grid and block sizes and then the
/// kernel's own arguments.
FailureOr<std::vector<launch::Signature>>
addEntryPoints(ModuleOp module, const llvm::StringMap<std::string> &results);

/// Gives each function that returns scalars a companion that stores them.
void addValueStorers(ModuleOp module,
                     std::vector<launch::Signature> &signatures);

} // namespace mlir::lane

#endif // LANEWISE_LIB_PROGRAM_ENTRYPOINTS_H
