//===- Tuning.h - The passes behind bench/tune.py ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_TUNING_TUNING_H
#define LANEWISE_LIB_OFFLOAD_TUNING_TUNING_H

#include "Offload/Offload.h"

namespace mlir::lane::offload {

struct TrialOptions {
  OffloadOptions offload;
  std::string entry;
  /// As `96x512xf16` or `index=7`.
  ArrayRef<std::string> arguments;
  /// The most candidates for one fusion.
  unsigned candidates;
  /// The file that says what the trials are.
  std::string listing;
};

/// What the passes `lane-make-trials` and `lane-set-schedules` do.
LogicalResult makeTrials(ModuleOp module, const TrialOptions &options);
LogicalResult setSchedules(ModuleOp module, StringRef path);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_TUNING_TUNING_H
