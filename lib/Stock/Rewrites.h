//===- Rewrites.h - The steps that Decompose.cpp takes ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_STOCK_REWRITES_H
#define LANEWISE_LIB_STOCK_REWRITES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::lane {

/// Gives each buffer that a kernel allocates a home that a GPU has: a global
/// for workgroup memory, and the function's own frame for a small temporary.
LogicalResult placeBuffers(Operation *module);

/// Turns each `memref.copy` that would call a host's library into loops.
void expandCopies(Operation *root, bool isHost);

/// Leaves only the atomics that upstream converts.
void populateAtomicPatterns(RewritePatternSet &patterns);

/// Leaves only the vector ops that upstream converts, nearly all of rank 1.
void populateVectorPatterns(RewritePatternSet &patterns);

/// Turns each `vector.print` into `gpu.printf`.
void printFromKernels(Operation *module);

/// Widens the floats that the host's runtime cannot print.
void populateHostPrintPatterns(RewritePatternSet &patterns);

/// Runs each task of the `async` dialect to its end where it is started.
void runTasksInPlace(ModuleOp module);

} // namespace mlir::lane

#endif // LANEWISE_LIB_STOCK_REWRITES_H
