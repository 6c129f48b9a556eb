//===- DppFolds.cpp - DPP moves that LLVM must not fold -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A value is exposed if it is read by an op whose instruction may take no DPP,
// or if an op that LLVM may remove makes an exposed value of it. Unknown ops
// count as 64-bit ones: to hide a move costs one instruction at most.
//
//===----------------------------------------------------------------------===//

#include "Conversion/DppFolds.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::lane;

static bool isWiderThan(Type type, unsigned bits) {
  Type element = getElementTypeOrSelf(type);
  return !element.isIntOrFloat() || element.getIntOrFloatBitWidth() > bits;
}

static bool isIn(Operation *op, ArrayRef<StringRef> dialects) {
  return llvm::is_contained(dialects, op->getName().getDialectNamespace());
}

static bool isConstant(Value value) {
  return matchPattern(value, m_Constant());
}

/// Whether `op` only arranges bits, and needs no instruction of its own.
static bool arrangesBits(Operation *op) {
  static constexpr llvm::StringLiteral kVectorOps[] = {
      "vector.bitcast",       "vector.broadcast",
      "vector.extract",       "vector.extract_strided_slice",
      "vector.from_elements", "vector.to_elements",
      "vector.insert",        "vector.insert_strided_slice",
      "vector.shape_cast",    "vector.shuffle"};
  if (isa<arith::OrIOp>(op))
    return llvm::any_of(op->getOperands(), [](Value operand) {
      return operand.getDefiningOp<arith::ShLIOp>();
    });
  return isa<arith::BitcastOp, arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp,
             arith::NegFOp, UnrealizedConversionCastOp>(op) ||
         op->getName().getStringRef() == "math.absf" ||
         llvm::is_contained(kVectorOps, op->getName().getStringRef());
}

/// Whether the users of `op` may come to read its operands. LLVM removes an op
/// with a constant operand if that changes nothing, or moves it past its user.
static bool mayVanish(Operation *op) {
  return arrangesBits(op) ||
         (isIn(op, {"arith"}) && !isa<arith::CmpIOp, arith::CmpFOp>(op) &&
          llvm::any_of(op->getOperands(), isConstant));
}

static bool isStored(OpOperand &use) {
  return use.getOperandNumber() == 0 &&
         isIn(use.getOwner(), {"memref", "vector"}) &&
         use.getOwner()->getName().stripDialect() == "store";
}

static bool mayBeReadBy64BitInstruction(OpOperand &use) {
  Operation *op = use.getOwner();
  Type type = use.get().getType();
  if (isa<BaseMemRefType>(type) || isStored(use) || arrangesBits(op))
    return false;
  if (isa<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(op))
    return use.getOperandNumber() == 1 && isWiderThan(type, 32);
  // A 32-bit product joins the sum after it in a 64-bit multiply-add.
  if (isa<arith::MulIOp, arith::MulSIExtendedOp, arith::MulUIExtendedOp,
          arith::DivSIOp, arith::DivUIOp, arith::CeilDivSIOp,
          arith::CeilDivUIOp, arith::FloorDivSIOp, arith::RemSIOp,
          arith::RemUIOp>(op))
    return isWiderThan(type, 16);
  // These read whole register pairs, or work on each word.
  if (isa<arith::AddIOp, arith::SubIOp, arith::AndIOp, arith::OrIOp,
          arith::XOrIOp, arith::MaxSIOp, arith::MaxUIOp, arith::MinSIOp,
          arith::MinUIOp, arith::CmpIOp, arith::SelectOp, LLVM::InlineAsmOp,
          ROCDL::BallotOp>(op))
    return false;
  if (!isIn(op, {"arith", "math", "rocdl"}) &&
      !isa<LLVM::CallIntrinsicOp, LLVM::MaxNumOp, LLVM::MinNumOp>(op))
    return true;
  return llvm::any_of(op->getResultTypes(),
                      [](Type result) { return isWiderThan(result, 32); });
}

/// Whether the instruction for `op` may have a constant operand. A narrow
/// integer is extended by a `v_bfe` with constant bounds.
static bool mayHaveConstant(Operation *op) {
  auto isNarrow = [](Type type) {
    return getElementTypeOrSelf(type).isInteger() && !isWiderThan(type, 31);
  };
  if (isa<arith::ExtSIOp, arith::MaxSIOp, arith::MinSIOp, arith::CmpIOp>(op) &&
      isNarrow(op->getOperand(0).getType()))
    return true;
  return isIn(op, {"arith", "math"}) && !isa<arith::ShLIOp>(op) &&
         llvm::any_of(op->getOperands(), isConstant);
}

SmallVector<Value> lane::findUnfoldableMoves(Operation *function,
                                             bool takesConstants) {
  llvm::SetVector<Value> exposed;
  SmallVector<Value> stored, moves;
  function->walk([&](Operation *op) {
    for (OpOperand &use : op->getOpOperands()) {
      if (mayBeReadBy64BitInstruction(use) ||
          (!takesConstants && mayHaveConstant(op)))
        exposed.insert(use.get());
      else if (isStored(use))
        stored.push_back(use.get());
    }
  });
  for (size_t next = 0; next < exposed.size(); ++next) {
    Operation *op = exposed[next].getDefiningOp();
    if (!op)
      continue;
    if (isa<ROCDL::DPPUpdateOp>(op) && exposed[next].getType().isIntOrFloat())
      moves.push_back(exposed[next]);
    else if (mayVanish(op))
      exposed.insert_range(op->getOperands());
    // LLVM may replace a load by any value that was stored.
    else if (hasEffect<MemoryEffects::Read>(op))
      exposed.insert_range(std::exchange(stored, {}));
  }
  return moves;
}
