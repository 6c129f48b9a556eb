//===- Approximations.cpp - Math that may be approximate ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/Approximations.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::lane;

namespace {
struct Approximation {
  StringLiteral op;
  /// One that all the chips with this instruction have, and no others.
  Feature feature;
  StringLiteral intrinsic;
};

/// All but `tanh` take and give zero in place of a subnormal, which saves three
/// instructions. A division has one only for a reciprocal.
constexpr Approximation kApproximations[] = {
    {"math.exp2", Feature::Shfl, "llvm.nvvm.ex2.approx.ftz"},
    {"math.exp2", Feature::Dpp, "llvm.amdgcn.exp2"},
    {"math.log2", Feature::Shfl, "llvm.nvvm.lg2.approx.ftz.f"},
    {"math.log2", Feature::Dpp, "llvm.amdgcn.log"},
    {"arith.divf", Feature::Shfl, "llvm.nvvm.rcp.approx.ftz.f"},
    {"arith.divf", Feature::Dpp, "llvm.amdgcn.rcp"},
    {"math.tanh", Feature::MovMatrix, "llvm.tanh"}};

struct Approximate : RewritePattern {
  Approximate(MLIRContext *context, const Approximation &row)
      : RewritePattern(row.op, /*benefit=*/2, context), row(row) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    Type type = op->getResult(0).getType();
    if (!type.isF32() ||
        (isa<arith::DivFOp>(op) &&
         !matchPattern(op->getOperand(0), m_OneFloat())) ||
        !bitEnumContainsAll(cast<arith::ArithFastMathInterface>(op)
                                .getFastMathFlagsAttr()
                                .getValue(),
                            arith::FastMathFlags::afn))
      return failure();
    rewriter.replaceOpWithNewOp<LLVM::CallIntrinsicOp>(
        op, type, rewriter.getStringAttr(row.intrinsic),
        op->getOperands().back(),
        rewriter.getAttr<LLVM::FastmathFlagsAttr>(LLVM::FastmathFlags::afn));
    return success();
  }

  const Approximation &row;
};
} // namespace

void lane::populateApproximationPatterns(RewritePatternSet &patterns,
                                         const Target &target) {
  for (const Approximation &row : kApproximations)
    if (target.has(row.feature))
      patterns.add<Approximate>(patterns.getContext(), row);
}
