//===- Offload.h - From linalg to kernels and launches ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_OFFLOAD_H
#define LANEWISE_LIB_OFFLOAD_OFFLOAD_H

#include "lanewise/Dialect/TargetLookup.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace mlir::lane {

struct OffloadOptions {
  TargetRequest request;
  /// The chip for a function whose target is named nowhere. Empty for an error.
  std::string defaultChip;
  bool explain = false;
  /// Whether a product of f32 may keep only 10 bits of each operand's fraction.
  bool allowsTf32 = false;
  /// The names of the functions to offload. Empty for all.
  std::vector<std::string> functions;
};

/// Marks an argument that stands for a tensor, and one that stands for a
/// result.
constexpr StringLiteral kTensorAttrName = "lane.tensor",
                        kResultAttrName = "lane.result";
/// On a tensor argument, the number of the result that is stored over it.
constexpr StringLiteral kDonateAttrName = "lane.donate";
/// Overrules the schedule that would be chosen for a linalg op.
constexpr StringLiteral kScheduleAttrName = "lane.schedule";
/// With a function's name before it, this names the function that gives the
/// dynamic sizes of its results.
constexpr StringLiteral kSizesSuffix = "_sizes";

void registerOffloadDialects(DialectRegistry &registry);
/// Lets `tm_tensor` and `iree_linalg_ext` be parsed, unless `context` has them.
void registerFrontEndSyntax(DialectRegistry &registry,
                            MLIRContext *context = nullptr);

/// Adds the passes that `lane-offload` runs, to a pass manager for modules.
void addOffloadPasses(OpPassManager &passes, const OffloadOptions &options);

/// What those passes do, in their order. The first marks the functions that the
/// others work on.
namespace offload {
LogicalResult prepareTensors(ModuleOp module, ArrayRef<std::string> functions);
LogicalResult formFusions(ModuleOp module);
LogicalResult mergeSiblings(ModuleOp module);
LogicalResult assignBuffers(ModuleOp module);
LogicalResult chooseSchedules(ModuleOp module, const OffloadOptions &options);
LogicalResult emitKernels(ModuleOp module);
LogicalResult placeBuffers(ModuleOp module, bool explains);
} // namespace offload

} // namespace mlir::lane

#endif // LANEWISE_LIB_OFFLOAD_OFFLOAD_H
