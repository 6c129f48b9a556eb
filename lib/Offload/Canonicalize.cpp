//===- Canonicalize.cpp - Folds that keep each value ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/HostCode.h"
#include "Offload/IR/FuseDialect.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
/// A round trip between `index` and an integer of as many bits changes nothing.
template <typename OpT>
struct FoldWideRoundTrip : OpRewritePattern<OpT> {
  using OpRewritePattern<OpT>::OpRewritePattern;

  LogicalResult matchAndRewrite(OpT op,
                                PatternRewriter &rewriter) const override {
    auto inner = op.getIn().template getDefiningOp<OpT>();
    auto getBits = [](Value value) {
      Type type = getElementTypeOrSelf(value);
      return type.isIndex() ? IndexType::kInternalStorageBitWidth
                            : type.getIntOrFloatBitWidth();
    };
    if (!inner || inner.getIn().getType() != op.getType() ||
        getBits(inner) < getBits(op))
      return failure();
    rewriter.replaceOp(op, inner.getIn());
    return success();
  }
};
} // namespace

RewritePatternSet offload::getExactCanonicalizations(MLIRContext *context) {
  constexpr StringLiteral kInexact[] = {
      // These forget that the first cast may drop bits.
      "::IndexCastOfIndexCast", "::IndexCastUIOfIndexCastUI",
      // These round once where the program rounds twice.
      "::TruncFSIToFPToSIToFP", "::TruncFUIToFPToUIToFP",
      // This forgets that a copy may cast.
      "::FoldFillWithCopy"};
  RewritePatternSet patterns(context);
  for (Dialect *dialect : context->getLoadedDialects())
    dialect->getCanonicalizationPatterns(patterns);
  for (RegisteredOperationName op : context->getRegisteredOperations())
    op.getCanonicalizationPatterns(patterns, context);
  llvm::erase_if(patterns.getNativePatterns(), [&](const auto &pattern) {
    return llvm::any_of(kInexact, [&](StringRef name) {
      return pattern->getDebugName().ends_with(name);
    });
  });
  patterns.add<FoldWideRoundTrip<arith::IndexCastOp>,
               FoldWideRoundTrip<arith::IndexCastUIOp>>(context);
  memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
  return patterns;
}

/// Merging blocks would change which lanes run an op together.
static GreedyRewriteConfig getConfig() {
  return GreedyRewriteConfig()
      .setUseTopDownTraversal()
      .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Normal);
}

void offload::apply(Operation *root, RewritePatternSet patterns) {
  (void)applyPatternsGreedily(root, std::move(patterns), getConfig());
}

void offload::simplify(Operation *root) {
  apply(root, getExactCanonicalizations(root->getContext()));
}

void offload::simplifyAroundFusions(func::FuncOp function) {
  (void)applyOpPatternsGreedily(
      collectHostOps(function),
      getExactCanonicalizations(function.getContext()),
      getConfig()
          .setScope(&function.getBody())
          .setStrictness(GreedyRewriteStrictness::ExistingAndNewOps));
}
