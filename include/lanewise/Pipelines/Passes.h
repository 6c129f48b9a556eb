//===- Passes.h - The passes of Lanewise ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_PIPELINES_PASSES_H
#define LANEWISE_PIPELINES_PASSES_H

#include "lanewise/Dialect/LaneDialect.h"
#include "mlir/Pass/Pass.h"

namespace mlir {
class ModuleOp;

namespace lane {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "lanewise/Pipelines/Passes.h.inc"

} // namespace lane
} // namespace mlir

#endif // LANEWISE_PIPELINES_PASSES_H
