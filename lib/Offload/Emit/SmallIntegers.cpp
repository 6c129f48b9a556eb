//===- SmallIntegers.cpp - Cheap floats of quantized codes ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Emit/SmallIntegers.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::lane;

/// The sum of this and a number of 22 bits has that number in its lowest bits.
constexpr float kBase = 0x1.8p23;
constexpr unsigned kMostBits = 22;

/// An upper bound on the bits of the magnitude of `value`.
static unsigned countBits(Value value, bool isSigned, unsigned depth = 8) {
  unsigned width = value.getType().getIntOrFloatBitWidth();
  Operation *op = value.getDefiningOp();
  if (APInt number; matchPattern(value, m_ConstantInt(&number)))
    return isSigned ? number.getSignificantBits() : number.getActiveBits();
  if (!op || depth == 0)
    return width;
  auto of = [&](unsigned operand, bool asSigned) {
    return countBits(op->getOperand(operand), asSigned, depth - 1);
  };
  unsigned bits = width;
  APInt shift;
  if (isa<arith::AndIOp>(op))
    bits = std::min(of(0, false), of(1, false));
  else if (isa<arith::ExtUIOp>(op))
    bits = of(0, false);
  else if (isa<arith::SelectOp>(op))
    bits = std::max(of(1, isSigned), of(2, isSigned));
  else if (isSigned && isa<arith::ExtSIOp>(op))
    bits = of(0, true);
  else if (isSigned && isa<arith::AddIOp, arith::SubIOp>(op))
    bits = std::max(of(0, true), of(1, true)) + 1;
  else if ((isa<arith::ShRUIOp>(op) || (isSigned && isa<arith::ShRSIOp>(op))) &&
           matchPattern(op->getOperand(1), m_ConstantInt(&shift)))
    bits = width - shift.getLimitedValue(width);
  return std::min(bits, width);
}

void offload::convertSmallIntegersByBits(Operation *op) {
  op->walk([](Operation *cast) {
    bool isSigned = isa<arith::SIToFPOp>(cast);
    if (!isSigned && !isa<arith::UIToFPOp>(cast))
      return;
    auto type = dyn_cast<FloatType>(cast->getResult(0).getType());
    if (!type || type.getWidth() > 32)
      return;
    unsigned bits = countBits(cast->getOperand(0), isSigned);
    if (bits > kMostBits)
      return;
    ImplicitLocOpBuilder b(cast->getLoc(), cast);
    Expression code = isSigned ? Expression(b, cast->getOperand(0))
                               : Expression::ofUnsigned(b, cast->getOperand(0)),
               exact =
                   (code.toI32() + llvm::bit_cast<int32_t>(kBase)).toFloat() -
                   kBase;
    for (Operation *user : llvm::to_vector(cast->getUsers()))
      if (isa<arith::ExtFOp>(user) && user->getResult(0).getType().isF32() &&
          type.getWidth() == 16 && bits <= type.getFPMantissaWidth())
        user->getResult(0).replaceAllUsesWith(exact);
    cast->getResult(0).replaceAllUsesWith(
        type.isF32() ? exact : exact.cast<arith::TruncFOp>(type));
  });
}
