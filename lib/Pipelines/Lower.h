//===- Lower.h - Lowers all the kernels in an op ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PIPELINES_LOWER_H
#define LANEWISE_LIB_PIPELINES_LOWER_H

#include "Transforms/Trace.h"
#include "lanewise/Dialect/TargetLookup.h"
#include "llvm/ADT/StringSet.h"

namespace mlir::lane {

/// Collects what was chosen for each op, and reports it.
class Explainer {
public:
  Explainer(bool remarks, std::string svgPath)
      : remarks(remarks), svgPath(std::move(svgPath)) {}

  /// Null if nothing is to be explained.
  std::vector<Trace> *getTraces() {
    return remarks || !svgPath.empty() ? &traces : nullptr;
  }
  LogicalResult report(Location location) const;

private:
  bool remarks;
  std::string svgPath;
  std::vector<Trace> traces;
};

/// Warns once of each chip that the table lacks.
class UnknownChips {
public:
  void warn(Location location, const Target &target);

private:
  llvm::StringSet<> seen;
};

/// What `lane-lower` does.
LogicalResult lowerLanes(Operation *root, const TargetRequest &request,
                         Explainer &explainer, UnknownChips &unknownChips);

/// The `#nvvm.target` or `#rocdl.target` for `target`, with the other settings
/// of `attached` if that is given. Null for `generic`.
Attribute getUpstreamTarget(MLIRContext *context, const Target &target,
                            Attribute attached);

void registerLoweringDialects(DialectRegistry &registry);

} // namespace mlir::lane

#endif // LANEWISE_LIB_PIPELINES_LOWER_H
