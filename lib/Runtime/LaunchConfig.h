//===- LaunchConfig.h - How CUDA is told of a launch ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_RUNTIME_LAUNCHCONFIG_H
#define LANEWISE_LIB_RUNTIME_LAUNCHCONFIG_H

namespace mlir::lane::runtime {

/// Attributes of a kernel.
constexpr int kMaxDynamicSharedBytes = 8, kAllowsLargeClusters = 14;

/// CUDA's `CUlaunchAttribute`.
struct LaunchAttribute {
  // NOLINTNEXTLINE(performance-enum-size)
  enum : unsigned { ClusterSize = 4, StartsEarly = 6 } id;
  alignas(8) unsigned values[16];
};

/// CUDA's `CUlaunchConfig`.
struct LaunchConfig {
  unsigned grid[3], block[3], sharedBytes;
  void *stream;
  LaunchAttribute *attributes;
  unsigned numAttributes;
};

} // namespace mlir::lane::runtime

#endif // LANEWISE_LIB_RUNTIME_LAUNCHCONFIG_H
