//===- Sites.h - The source ops that carry a schedule -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_TUNING_SITES_H
#define LANEWISE_LIB_OFFLOAD_TUNING_SITES_H

#include "mlir/IR/BuiltinOps.h"
#include <map>

namespace mlir::lane::offload {

/// The ops of a program that can take a `lane.schedule`, by their lines.
class Sites {
public:
  explicit Sites(ModuleOp module);

  /// The best of `lines` to carry their fusion's schedule, or 0 if none can.
  int32_t choose(ArrayRef<int32_t> lines) const;
  /// Null removes the schedule. Fails if no op at `line` takes one.
  LogicalResult set(int32_t line, Attribute schedule);
  bool contains(int32_t line) const { return ops.count(line); }

private:
  std::map<int32_t, Operation *> ops;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_TUNING_SITES_H
