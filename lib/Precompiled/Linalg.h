//===- Linalg.h - The slow headers of offloading ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The build precompiles this. No source names it: each includes what it uses.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PRECOMPILED_LINALG_H
#define LANEWISE_LIB_PRECOMPILED_LINALG_H

#include "Precompiled/Mlir.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#endif // LANEWISE_LIB_PRECOMPILED_LINALG_H
