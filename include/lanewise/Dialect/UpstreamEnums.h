//===- UpstreamEnums.h - To and from gpu and nvgpu enums --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_DIALECT_UPSTREAMENUMS_H
#define LANEWISE_DIALECT_UPSTREAMENUMS_H

#include "lanewise/Dialect/LaneDialect.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"

namespace mlir::lane {

#define LANEWISE_UPSTREAM_ENUM(UPSTREAM, ENUM)                                 \
  inline UPSTREAM::ENUM toUpstream(ENUM value) {                               \
    return static_cast<UPSTREAM::ENUM>(value);                                 \
  }                                                                            \
  inline ENUM fromUpstream(UPSTREAM::ENUM value) {                             \
    return static_cast<ENUM>(value);                                           \
  }
#include "lanewise/Dialect/UpstreamEnums.def"

/// The upstream twin of a lane enum attribute, or null for any other attribute.
/// The gpu and nvgpu dialects must be loaded. Upstream spells
/// `CompilationTarget`, `MappingId` and `Processor` as plain integers.
Attribute toUpstream(Attribute attr);

/// The lane twin of a gpu or nvgpu enum attribute, or null. Plain integers give
/// null, since nothing tells which enum they stand for.
Attribute fromUpstream(Attribute attr);

} // namespace mlir::lane

#endif // LANEWISE_DIALECT_UPSTREAMENUMS_H
