//===- OffloadPass.cpp - The pass lane-offload ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Offload.h"
#include "Pipelines/Spelling.h"
#include "lanewise/Pipelines/Passes.h"

namespace mlir::lane {
#define GEN_PASS_DEF_LANEOFFLOADPASS
#include "lanewise/Pipelines/Passes.h.inc"
} // namespace mlir::lane

using namespace mlir;
using namespace mlir::lane;

namespace {
struct OffloadPass : lane::impl::LaneOffloadPassBase<OffloadPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registerOffloadDialects(registry);
  }

  void runOnOperation() override {
    if (failed(checkSpelling(getOperation())) ||
        failed(
            offloadLinalg(getOperation(), {{target, wave}, "", explain, tf32})))
      signalPassFailure();
  }
};
} // namespace
