//===- Trial.h - One fusion as a function of its own ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_TUNING_TRIAL_H
#define LANEWISE_LIB_OFFLOAD_TUNING_TRIAL_H

#include "Offload/Analysis/Sizes.h"
#include "Offload/IR/FuseDialect.h"
#include "Offload/Tuning/Call.h"

namespace mlir::lane::offload {

/// A function that runs just one fusion. It takes a flat memref for each
/// allocation, and an index for each number that the compiler does not know, so
/// the fusion gets the kernels that it would get in its place.
struct Trial {
  /// `sizes` and `call` are of the function around `op`.
  Trial(FusionOp op, Sizes &sizes, Call &call);

  /// The same for two trials that do the same work.
  std::string getKey() const;
  /// A clone, in which the indices are constants.
  OwningOpRef<func::FuncOp> specialize() const;

  OwningOpRef<func::FuncOp> function;
  /// For each argument that is an index, its value in the call.
  DenseMap<unsigned, int64_t> numbers;
  /// Whether the fusion has no places in the call.
  bool isEmpty = true;
};

FusionOp findFusion(func::FuncOp trial);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_TUNING_TRIAL_H
