//===- Memories.h - Which memrefs may share elements ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_ANALYSIS_MEMORIES_H
#define LANEWISE_LIB_OFFLOAD_ANALYSIS_MEMORIES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::lane::offload {

/// The memory behind a memref and all its views.
struct Memory {
  enum class Reach : uint8_t {
    /// That of a tensor argument or result, which nothing else may reach.
    Private,
    /// An allocation, or memory that the program says is `restrict`.
    Allocated,
    Restricted,
    /// Any other argument or global.
    Shared,
    /// That of a memref which could be any, or of an op of unknown effects.
    Unknown,
  };

  bool mayOverlap(const Memory &other) const;

  Reach reach = Reach::Unknown;
  /// The first memref, or the name of the global.
  const void *key = nullptr;
};

class Memories {
public:
  explicit Memories(func::FuncOp function);
  Memory find(Value memref) const;

private:
  DenseSet<const void *> restricted;
};

/// Whether two memrefs surely have the same element at each place.
bool isSameMemRef(Value lhs, Value rhs);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_ANALYSIS_MEMORIES_H
