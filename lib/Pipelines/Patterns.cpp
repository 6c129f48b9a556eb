//===- Patterns.cpp - Lowering as rewrite patterns ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Collectives/LowerKernel.h"
#include "Pipelines/Lower.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::lane;

namespace {

struct LowerFunction : OpInterfaceRewritePattern<FunctionOpInterface> {
  LowerFunction(MLIRContext *context, LoweringOptions options)
      : OpInterfaceRewritePattern(context), options(std::move(options)) {}

  LogicalResult matchAndRewrite(FunctionOpInterface function,
                                PatternRewriter &rewriter) const override {
    if (!function
             ->walk([](Operation *op) {
               return needsTarget(op) || isa<IsLayoutOp, IsMajorOp>(op)
                          ? WalkResult::interrupt()
                          : WalkResult::advance();
             })
             .wasInterrupted())
      return rewriter.notifyMatchFailure(function, "has nothing to lower");
    if (failed(checkCallers(function)))
      return failure();
    // Lowering tells no listener what it does, so it works on a draft.
    Operation *draft = function->clone();
    function->getBlock()->getOperations().insert(function->getIterator(),
                                                 draft);
    Lowering lowering(options);
    bool isLowered =
        succeeded(lowering.run(draft, nullptr, function->getParentOp())) &&
        succeeded(lowering.report(function.getLoc()));
    if (isLowered) {
      adjustLaunches(draft, draft);
      rewriter.replaceOp(function, rewriter.clone(*draft));
    }
    draft->erase();
    return success(isLowered);
  }

  LogicalResult checkCallers(FunctionOpInterface function) const {
    std::optional<Target> target =
        llvm::expectedToOptional(lookupTarget(function, options.target))
            .value_or(std::nullopt);
    if (!target ||
        findCallerUse(Kernel(function, *target)) != CallerUse::Correctness ||
        SymbolTable::symbolKnownUseEmpty(function, function->getParentOp()))
      return success();
    return function.emitError(
        "the cross-lane ops of this function depend on which lanes call it; "
        "inline it first, or use the lane-lower pass");
  }

  LoweringOptions options;
};

template <typename QueryOp>
struct AnswerQuery : OpRewritePattern<QueryOp> {
  AnswerQuery(MLIRContext *context, Target target)
      : OpRewritePattern<QueryOp>(context), target(std::move(target)) {}

  LogicalResult matchAndRewrite(QueryOp op,
                                PatternRewriter &rewriter) const override {
    rewriter.replaceOpWithNewOp<arith::ConstantOp>(
        op, answerTargetQuery(op, target));
    return success();
  }

  Target target;
};

} // namespace

void lane::populateLaneLoweringPatterns(RewritePatternSet &patterns,
                                        const LoweringOptions &options) {
  patterns.add<LowerFunction>(patterns.getContext(), options);
}

void lane::populateTargetQueryPatterns(RewritePatternSet &patterns,
                                       const Target &target) {
  patterns.add<AnswerQuery<TargetIsOp>, AnswerQuery<WorkgroupMemoryLimitOp>,
               AnswerQuery<gpu::SubgroupSizeOp>>(patterns.getContext(), target);
}
