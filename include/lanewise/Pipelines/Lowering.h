//===- Lowering.h - Lowering inside another compiler ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_PIPELINES_LOWERING_H
#define LANEWISE_PIPELINES_LOWERING_H

#include "lanewise/Dialect/TargetLookup.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/Pass/Pass.h"
#include <array>
#include <functional>
#include <memory>

namespace mlir {
class RewritePatternSet;
} // namespace mlir

namespace mlir::lane {

/// What a compiler knows, and its IR need not say.
struct LoweringOptions {
  /// As the `target` and `wave` options of `lane-lower`.
  TargetRequest target;

  /// Says that each public function is a kernel, which runs in workgroups of
  /// this size. Inside a `gpu.module` or `gpu.launch`, the IR says so itself.
  /// Each such function gains the size as `gpu.known_block_size`.
  std::optional<std::array<int32_t, 3>> workgroupSize;

  /// Gives workgroup memory of `type`, aligned to `alignment` bytes, that
  /// nothing else uses while the kernel runs. The builder stands at the start
  /// of the kernel. Without this, lowering adds a workgroup attribution or a
  /// global.
  std::function<Value(OpBuilder &builder, Location location, MemRefType type,
                      unsigned alignment)>
      allocateWorkgroupMemory;

  /// Whether to remark on the instructions chosen for each op.
  bool explain = false;
};

/// Inserts the dialects that lowering and the patterns below create ops of.
void registerLoweringDialects(DialectRegistry &registry);

/// Loads those dialects, for the patterns below when they run outside a pass.
void loadLoweringDialects(MLIRContext &context);

/// Does to `root` what `lane-lower` does. Inside a pass, that pass must depend
/// on the dialects of `registerLoweringDialects`.
LogicalResult lowerLaneOps(Operation *root, const LoweringOptions &options);

/// `lane-lower`, with settings that no command line can give.
std::unique_ptr<Pass> createLoweringPass(LoweringOptions options);

/// Lowers each function that needs it. A pattern takes a whole function,
/// because lowering batches ops and follows branches. Unlike the pass it
/// inlines nothing, so a function that has callers, and whose ops depend on
/// which lanes call it, is an error.
void populateLaneLoweringPatterns(RewritePatternSet &patterns,
                                  const LoweringOptions &options);

/// Answers `lane.target_is`, `lane.workgroup_memory_limit` and
/// `gpu.subgroup_size`, for a compiler that needs them before it lowers.
void populateTargetQueryPatterns(RewritePatternSet &patterns,
                                 const Target &target);

/// Upstream's distribution of `gpu.warp_execute_on_lane_0` over the lanes, with
/// `lane.reduce` for its reductions and `lane.shuffle` for its extractions.
void populateVectorDistributionPatterns(RewritePatternSet &patterns);

} // namespace mlir::lane

#endif // LANEWISE_PIPELINES_LOWERING_H
