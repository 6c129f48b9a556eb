//===- HostMaps.h - The launches of internal kernels ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_HOSTMAPS_H
#define LANEWISE_LIB_TILES_HOSTMAPS_H

// A kernel takes about 1.5 microseconds to make its tensor maps. Where all its
// launches are known, the host makes them instead, and they travel as further
// arguments.
#include "Support/Kernel.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::lane {

/// A new argument, which points to a map of boxes of that size. Null unless the
/// kernel is internal, and `op` describes one of its arguments.
Value askHostForMap(const Kernel &kernel, DescriptorOpInterface op,
                    unsigned width, unsigned lines);

/// They are its last arguments.
unsigned countHostMaps(gpu::GPUFuncOp kernel);

/// Gives `launch` those maps, and lets it start while the kernel before it
/// ends. Only the binary of `kernel` matches the launch from then on.
void prepareInternalLaunch(gpu::LaunchFuncOp launch, gpu::GPUFuncOp kernel);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_HOSTMAPS_H
