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

/// Runs passes on an op, in a pass manager that may have instruments.
using PassRunner = function_ref<LogicalResult(OpPassManager &, Operation *)>;

/// Lowers any number of ops, and explains them together.
class Lowering {
public:
  explicit Lowering(LoweringOptions options, std::string svgPath = "")
      : options(std::move(options)), svgPath(std::move(svgPath)) {}

  /// Lowers what is in `root`. With `runPasses`, each step is a pass. Without,
  /// globals may be added within `scope`, which is `root` by default.
  LogicalResult run(Operation *root, PassRunner runPasses,
                    Operation *scope = nullptr);

  /// One step of that, on the same `root` as the step before. Tells whether it
  /// had anything to do.
  FailureOr<bool> runStep(Step step, Operation *root, Operation *scope);

  /// Makes the remarks and the picture that were asked for.
  LogicalResult report(Location location) const;

  LoweringOptions options;
  /// Sees the tile ops of each kernel, once their types are final.
  function_ref<void(const Kernel &)> onTilesSettled;
  /// Whether a stock pipeline comes next. It would not take all the ops that
  /// offloading puts in its kernels, so those are broken down here.
  bool isForStock = true;

private:
  /// A kernel that is between its steps.
  struct Work {
    Kernel kernel;
    bool hasTiles;
    std::vector<Trace> traces;
  };

  LogicalResult runSteps(Operation *root, PassRunner runPasses,
                         Operation *scope);
  LogicalResult begin(Step step, Operation *root, Operation *scope);
  LogicalResult inlineAndAnswer(Operation *root, Operation *scope);
  LogicalResult runStep(Step step, Work &work, Operation *scope);
  /// The kernels in `root` that have a target. One that needs it must have one.
  FailureOr<SmallVector<Kernel, 0>> findKernels(Operation *root,
                                                Operation *scope) const;
  /// Warns once of each chip that the table lacks.
  void warnIfUnknown(const Kernel &kernel);

  std::string svgPath;
  /// Those from `firstOpen` on are in the op that is being lowered.
  std::vector<Work> works;
  std::optional<size_t> firstOpen;
  llvm::StringSet<> unknownChips;
};

/// Adds the pass of each step, to work for `lowering`.
void addStepPasses(OpPassManager &passes, Lowering &lowering);

/// Runs `lowering` on `root`, which holds the launches too, and reports.
LogicalResult lowerAndReport(Operation *root, Lowering lowering,
                             PassRunner runPasses = nullptr);

/// Gives the host code that `lane-offload` has made the form that stock
/// pipelines take. Other functions stay as they were written.
LogicalResult legalizeOffloadedCode(Operation *root);

/// Whether `op` cannot be lowered without a target.
bool needsTarget(Operation *op);

} // namespace mlir::lane

#endif // LANEWISE_LIB_PIPELINES_LOWER_H
