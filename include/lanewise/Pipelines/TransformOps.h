//===- TransformOps.h - Lanewise in transform scripts -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_PIPELINES_TRANSFORMOPS_H
#define LANEWISE_PIPELINES_TRANSFORMOPS_H

namespace mlir {
class DialectRegistry;

namespace lane {

/// Adds the `transform.lane` ops to the transform dialect, which then also
/// loads all that offloading needs.
void registerTransformOps(DialectRegistry &registry);

} // namespace lane
} // namespace mlir

#endif // LANEWISE_PIPELINES_TRANSFORMOPS_H
