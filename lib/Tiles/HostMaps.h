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
/// kernel is internal, and what `op` describes follows from its arguments.
Value askHostForMap(DescriptorOpInterface op, unsigned width, unsigned lines);

/// Why no tensor map can serve the loads, or the stores, through `descriptor`;
/// empty if one may. Only the host can make the map of a window.
std::string findMapObstacle(Value descriptor, bool stores = false);

/// How far the last place of a window is from the last element of the image.
template <typename Number>
Number getUpperCorner(Number places, Number size, int64_t stride,
                      int64_t before) {
  return (places - 1) * stride - size + (1 - before);
}

/// They are its last arguments.
unsigned countHostMaps(gpu::GPUFuncOp kernel);

/// Gives `launch` those maps, and lets it start while the kernel before it
/// ends. Only the binary of `kernel` matches the launch from then on.
void prepareInternalLaunch(gpu::LaunchFuncOp launch, gpu::GPUFuncOp kernel);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_HOSTMAPS_H
