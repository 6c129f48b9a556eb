//===- LowerPasses.cpp - lane-lower, and each of its steps ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Pipelines/Lower.h"
#include "lanewise/Pipelines/Passes.h"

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
    if (failed(lowerAndReport(getOperation(), Lowering(settings, explainSvg))))
      signalPassFailure();
  }

  LoweringOptions settings;
};

#define LANEWISE_STEP(NAME)                                                    \
  struct NAME##Pass : lane::impl::Lane##NAME##PassBase<NAME##Pass> {           \
    using Base::Base;                                                          \
    void getDependentDialects(DialectRegistry &registry) const override {      \
      registerLoweringDialects(registry);                                      \
    }                                                                          \
    void runOnOperation() override {                                           \
      Lowering lowering({{target, wave}, {}, {}, explain}, explainSvg);        \
      lowering.only = Step::NAME;                                              \
      if (failed(lowerAndReport(getOperation(), std::move(lowering))))         \
        signalPassFailure();                                                   \
    }                                                                          \
  };
LANEWISE_STEP(Settle)
LANEWISE_STEP(AssignLayouts)
LANEWISE_STEP(SplitRoles)
LANEWISE_STEP(PlanMemory)
LANEWISE_STEP(ExpandTiles)
LANEWISE_STEP(ConvertTiles)
LANEWISE_STEP(LowerCollectives)
#undef LANEWISE_STEP
} // namespace

std::unique_ptr<Pass> lane::createLoweringPass(LoweringOptions options) {
  return std::make_unique<LowerPass>(std::move(options));
}
