//===- OffloadPasses.cpp - lane-offload, and each of its steps ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Offload.h"
#include "Offload/Tuning/Tuning.h"
#include "Pipelines/Spelling.h"
#include "Support/Statistics.h"
#include "lanewise/Pipelines/Passes.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::lane {
#define GEN_PASS_DEF_LANEOFFLOADPASS
#define GEN_PASS_DEF_LANEPREPARETENSORSPASS
#define GEN_PASS_DEF_LANEFORMFUSIONSPASS
#define GEN_PASS_DEF_LANEMERGESIBLINGSPASS
#define GEN_PASS_DEF_LANEASSIGNBUFFERSPASS
#define GEN_PASS_DEF_LANECHOOSESCHEDULESPASS
#define GEN_PASS_DEF_LANEEMITKERNELSPASS
#define GEN_PASS_DEF_LANEPLACEBUFFERSPASS
#define GEN_PASS_DEF_LANEMAKETRIALSPASS
#define GEN_PASS_DEF_LANESETSCHEDULESPASS
#include "lanewise/Pipelines/Passes.h.inc"
} // namespace mlir::lane

using namespace mlir;
using namespace mlir::lane;

// `RUN` works on `module`, with the options of the pass.
#define LANEWISE_PASS(NAME, RUN)                                               \
  struct NAME##Pass : lane::impl::Lane##NAME##PassBase<NAME##Pass> {           \
    using Base::Base;                                                          \
    void getDependentDialects(DialectRegistry &registry) const override {      \
      registerOffloadDialects(registry);                                       \
    }                                                                          \
    void runOnOperation() override {                                           \
      ModuleOp module = getOperation();                                        \
      if (failed(RUN))                                                         \
        return signalPassFailure();                                            \
      reportStatistics(*this, module);                                         \
    }                                                                          \
  };

namespace {
struct OffloadPass : lane::impl::LaneOffloadPassBase<OffloadPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registerOffloadDialects(registry);
  }

  void runOnOperation() override {
    OpPassManager steps(ModuleOp::getOperationName());
    addOffloadPasses(steps,
                     {{target, wave}, defaultTarget, explain, tf32, functions});
    if (failed(runPipeline(steps, getOperation())))
      signalPassFailure();
  }
};

LANEWISE_PASS(PrepareTensors,
              failure(failed(checkSpelling(module)) ||
                      failed(offload::prepareTensors(module, *functions))))
LANEWISE_PASS(FormFusions, offload::formFusions(module))
LANEWISE_PASS(MergeSiblings, offload::mergeSiblings(module))
LANEWISE_PASS(AssignBuffers, offload::assignBuffers(module))
LANEWISE_PASS(ChooseSchedules,
              offload::chooseSchedules(
                  module, {{target, wave}, defaultTarget, explain, tf32}))
LANEWISE_PASS(EmitKernels, offload::emitKernels(module))
LANEWISE_PASS(PlaceBuffers, offload::placeBuffers(module, explain))
LANEWISE_PASS(MakeTrials,
              offload::makeTrials(
                  module,
                  {{{target, wave}}, entry, *arguments, candidates, listing}))
LANEWISE_PASS(SetSchedules, offload::setSchedules(module, schedules))
#undef LANEWISE_PASS
} // namespace

void lane::addOffloadPasses(OpPassManager &passes,
                            const OffloadOptions &options) {
  passes.addPass(createLanePrepareTensorsPass(
      {SmallVector<std::string>(ArrayRef(options.functions))}));
  passes.addPass(createLaneFormFusionsPass());
  passes.addPass(createLaneMergeSiblingsPass());
  passes.addPass(createLaneAssignBuffersPass());
  passes.addPass(createLaneChooseSchedulesPass(
      {options.request.chip, options.request.waveSize, options.defaultChip,
       options.explain, options.allowsTf32}));
  passes.addPass(createLaneEmitKernelsPass());
  passes.addPass(createLanePlaceBuffersPass({options.explain}));
}
