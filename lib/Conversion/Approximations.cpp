//===- Approximations.cpp - Math that may be approximate ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/Approximations.h"

#include "Conversion/LLVMCalls.h"
#include "Support/Expression.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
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
    {"math.sqrt", Feature::Shfl, "llvm.nvvm.sqrt.approx.ftz.f"},
    {"math.sqrt", Feature::Dpp, "llvm.amdgcn.sqrt"},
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

/// Exact, for two floats of 8 bits at a time.
static LogicalResult widenBytes(arith::ExtFOp op, PatternRewriter &rewriter) {
  Type from = getElementTypeOrSelf(op.getIn());
  auto vector = dyn_cast<VectorType>(op.getType());
  if (!isa<Float8E4M3FNType, Float8E5M2Type>(from) ||
      (vector && vector.getRank() != 1))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value bits = Expression(b, op.getIn()).cast<arith::BitcastOp>(b.getI8Type());
  int64_t count = vector ? vector.getNumElements() : 1;
  auto get = [&](int64_t slot) {
    return Expression::ofUnsigned(
               b, vector ? b.createOrFold<vector::ExtractOp>(bits, slot) : bits)
        .resize(b.getI16Type());
  };
  SmallVector<Value> elements;
  for (int64_t slot = 0; slot < count; slot += 2) {
    Value pair = callIntrinsic(
        b,
        Twine("llvm.nvvm.") + (isa<Float8E5M2Type>(from) ? "e5m2" : "e4m3") +
            "x2.to.f16x2.rn",
        Value(slot + 1 < count ? get(slot) | get(slot + 1) << 8 : get(slot)),
        VectorType::get(2, b.getF16Type()));
    for (int64_t half : llvm::seq(std::min<int64_t>(2, count - slot))) {
      Expression own(b, vector::ExtractOp::create(b, pair, half));
      Type to = getElementTypeOrSelf(op);
      elements.push_back(to.isF16()    ? own
                         : to.isBF16() ? own.cast<arith::ExtFOp>(b.getF32Type())
                                             .cast<arith::TruncFOp>(to)
                                       : own.cast<arith::ExtFOp>(to));
    }
  }
  rewriter.replaceOp(
      op, vector ? vector::FromElementsOp::create(b, vector, elements)
                 : elements.front());
  return success();
}

void lane::populateApproximationPatterns(RewritePatternSet &patterns,
                                         const Target &target) {
  for (const Approximation &row : kApproximations)
    if (target.has(row.feature))
      patterns.add<Approximate>(patterns.getContext(), row);
  if (target.has(Feature::MmaSyncF8))
    patterns.add(widenBytes, /*benefit=*/2);
}
