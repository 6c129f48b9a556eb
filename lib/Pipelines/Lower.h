//===- Lower.h - The stages of lane-lower, in order -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PIPELINES_LOWER_H
#define LANEWISE_LIB_PIPELINES_LOWER_H

#include "Tiles/Steps.h"
#include "lanewise/Pipelines/Lowering.h"
#include "llvm/ADT/StringSet.h"

namespace mlir::lane {

/// The steps of lowering, in order.
enum class Step : uint8_t {
  Settle,
  AssignLayouts,
  SplitRoles,
  PlanMemory,
  ExpandTiles,
  ConvertTiles,
  LowerCollectives,
};

/// Lowers any number of ops, and explains them together.
class Lowering {
public:
  explicit Lowering(LoweringOptions options, std::string svgPath = "")
      : options(std::move(options)), svgPath(std::move(svgPath)) {}

  /// Lowers what is in `root`. Globals may be added within `scope`, which is
  /// `root` by default.
  LogicalResult run(Operation *root, Operation *scope = nullptr);

  /// Makes the remarks and the picture that were asked for.
  LogicalResult report(Location location) const;

  LoweringOptions options;
  /// Sees the tile ops of each kernel, once their types are final.
  function_ref<void(const Kernel &)> onTilesSettled;
  /// The one step to run; all of them by default.
  std::optional<Step> only;

private:
  LogicalResult runSteps(Operation *root, Operation *scope);
  LogicalResult inlineAndAnswer(Operation *root, Operation *scope);
  LogicalResult runStep(Step step, const Kernel &kernel, Operation *scope,
                        bool hasTiles);
  /// The kernels in `root` that have a target. One that needs it must have one.
  FailureOr<SmallVector<Kernel, 0>> findKernels(Operation *root,
                                                Operation *scope) const;
  /// Warns once of each chip that the table lacks.
  void warnIfUnknown(const Kernel &kernel);

  std::string svgPath;
  std::vector<Trace> traces;
  llvm::StringSet<> unknownChips;
};

/// Runs `lowering` on `root`, which holds the launches too, and reports.
LogicalResult lowerAndReport(Operation *root, Lowering lowering);

/// Whether `op` cannot be lowered without a target.
bool needsTarget(Operation *op);

} // namespace mlir::lane

#endif // LANEWISE_LIB_PIPELINES_LOWER_H
