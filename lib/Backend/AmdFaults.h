//===- AmdFaults.h - Ways around faults of LLVM's AMD back end --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_BACKEND_AMDFAULTS_H
#define LANEWISE_LIB_BACKEND_AMDFAULTS_H

#include "llvm/ADT/StringRef.h"

namespace llvm {
class Module;
class TargetMachine;
} // namespace llvm

namespace mlir::lane {

/// LLVM 22's search for a `v_perm_b32` takes each narrow element of a vector
/// for 8 or 16 bits, and crashes on 24. Empty assembly stops that search.
void hideElementsOf24Bits(llvm::Module &module);

/// LLVM 22 makes a product that is rounded to f16 a `v_fma_mix` that adds +0,
/// which loses the sign of a zero. This spells such a product as one that adds
/// -0, and fences off any other f32 that is so rounded. If the chip `mixesAll`,
/// those take that instruction too, as it needs no other to pack two halves.
void keepSignsOfHalves(llvm::Module &module, bool mixesAll);

/// Whether LLVM's assembler refuses a DPP instruction in `assembly`. Its back
/// end folds moves into instructions that cannot take them.
bool hasIllegalDpp(llvm::StringRef assembly, llvm::TargetMachine &machine);

bool hasDppMoves(llvm::Module &module);

/// Keeps each DPP move an instruction of its own.
void hideDppMoves(llvm::Module &module);

} // namespace mlir::lane

#endif // LANEWISE_LIB_BACKEND_AMDFAULTS_H
