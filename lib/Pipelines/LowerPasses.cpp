//===- LowerPasses.cpp - lane-lower, and each of its steps ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Pipelines/Lower.h"
#include "Support/Statistics.h"
#include "lanewise/Pipelines/Passes.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::lane {
#define GEN_PASS_DEF_LANELOWERPASS
#define GEN_PASS_DEF_LANESETTLEPASS
#define GEN_PASS_DEF_LANEASSIGNLAYOUTSPASS
#define GEN_PASS_DEF_LANESPLITROLESPASS
#define GEN_PASS_DEF_LANEPLANMEMORYPASS
#define GEN_PASS_DEF_LANEEXPANDTILESPASS
#define GEN_PASS_DEF_LANECONVERTTILESPASS
#define GEN_PASS_DEF_LANELOWERCOLLECTIVESPASS
#include "lanewise/Pipelines/Passes.h.inc"
} // namespace mlir::lane

using namespace mlir;
using namespace mlir::lane;

namespace {
struct LowerPass : lane::impl::LaneLowerPassBase<LowerPass> {
  using Base::Base;

  explicit LowerPass(LoweringOptions options)
      : Base({options.target.chip, options.target.waveSize, options.explain}),
        settings(std::move(options)) {}

  void getDependentDialects(DialectRegistry &registry) const override {
    registerLoweringDialects(registry);
  }

  void runOnOperation() override {
    settings.target = {target, wave};
    settings.explain = explain;
    auto runPasses = [this](OpPassManager &passes, Operation *op) {
      return runPipeline(passes, op);
    };
    if (failed(lowerAndReport(getOperation(), Lowering(settings, explainSvg),
                              runPasses)))
      signalPassFailure();
  }

  LoweringOptions settings;
};

/// A step, on its own or as a part of a whole lowering.
template <Step Own, template <typename> class Generated>
struct StepPass : Generated<StepPass<Own, Generated>> {
  using Generated<StepPass>::Generated;

  /// The options are for a reproducer, which runs the step on its own.
  explicit StepPass(Lowering &whole)
      : Generated<StepPass>(
            {whole.options.target.chip, whole.options.target.waveSize}),
        whole(&whole) {}

  void getDependentDialects(DialectRegistry &registry) const override {
    registerLoweringDialects(registry);
  }

  void runOnOperation() override {
    Operation *root = this->getOperation();
    Lowering alone({{this->target, this->wave}, {}, {}, this->explain},
                   this->explainSvg);
    std::optional<bool> hasRun =
        (whole ? *whole : alone).runStep(Own, root, root);
    if (!hasRun || failed(alone.report(root->getLoc())))
      return this->signalPassFailure();
    if (!whole && Own == Step::LowerCollectives)
      adjustLaunches(root, root);
    // This spares the verifier.
    if (!*hasRun)
      this->markAllAnalysesPreserved();
    reportStatistics(*this, root);
  }

  Lowering *whole = nullptr;
};
} // namespace

void lane::addStepPasses(OpPassManager &passes, Lowering &lowering) {
#define LANEWISE_STEP(NAME)                                                    \
  passes.addPass(                                                              \
      std::make_unique<StepPass<Step::NAME, impl::Lane##NAME##PassBase>>(      \
          lowering))
  LANEWISE_STEP(Settle);
  LANEWISE_STEP(AssignLayouts);
  LANEWISE_STEP(SplitRoles);
  LANEWISE_STEP(PlanMemory);
  LANEWISE_STEP(ExpandTiles);
  LANEWISE_STEP(ConvertTiles);
  LANEWISE_STEP(LowerCollectives);
#undef LANEWISE_STEP
}

std::unique_ptr<Pass> lane::createLoweringPass(LoweringOptions options) {
  return std::make_unique<LowerPass>(std::move(options));
}
