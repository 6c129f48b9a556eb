//===- TargetLookup.h - Finds the target of an op ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_DIALECT_TARGETLOOKUP_H
#define LANEWISE_DIALECT_TARGETLOOKUP_H

#include "lanewise/Dialect/LaneDialect.h"

#include <optional>
#include <string>

namespace mlir::lane {

/// The `target=` and `wave=` options of a pass. Empty and 0 mean not given.
struct TargetRequest {
  std::string chip;
  unsigned waveSize = 0;
};

/// The target that `op` is compiled for: what the nearest `lane.target`, the
/// targets attached to the enclosing `gpu.module`, and `request` say. Empty if
/// all are silent; an error that shows both sides if two disagree.
llvm::Expected<std::optional<Target>>
lookupTarget(Operation *op, const TargetRequest &request = {});

} // namespace mlir::lane

#endif // LANEWISE_DIALECT_TARGETLOOKUP_H
