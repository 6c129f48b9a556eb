//===- LowerTiles.h - Lowers the tile ops of one kernel ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_LOWERTILES_H
#define LANEWISE_LIB_TILES_LOWERTILES_H

#include "Transforms/Kernel.h"
#include "Transforms/Trace.h"

namespace mlir::lane {

/// On a kernel whose tiles need that many bytes of dynamic workgroup memory.
constexpr StringLiteral kDynamicBytesAttrName = "lanewise.dynamic_bytes";

/// Leaves lane ops behind, for `lowerKernel`.
/// `onSettled`, if given, sees the tile ops once their types are final.
LogicalResult lowerTiles(const Kernel &kernel, std::vector<Trace> *traces,
                         function_ref<void(const Kernel &)> onSettled);

/// Makes the launches in `host` ask for what the kernels in `kernels` need.
void reserveDynamicMemory(Operation *kernels, Operation *host);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_LOWERTILES_H
