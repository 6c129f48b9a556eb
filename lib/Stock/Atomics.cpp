//===- Atomics.cpp - Atomics that have no instruction ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Stock/Rewrites.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::lane;

/// An atomic that stores `update` of the old value, and gives that old value.
static Value createUpdate(ImplicitLocOpBuilder &b, Value memref,
                          ValueRange indices,
                          function_ref<Value(Value)> update) {
  auto atomic = memref::GenericAtomicRMWOp::create(b, memref, indices);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(atomic.getBody());
  memref::AtomicYieldOp::create(b, update(atomic.getCurrentValue()));
  return atomic;
}

static bool isSmallFloat(Type type) {
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() <= 8;
}

/// LLVM has no atomic product, and takes floats of up to 8 bits for integers.
static LogicalResult expandKind(memref::AtomicRMWOp op,
                                PatternRewriter &rewriter) {
  using Kind = arith::AtomicRMWKind;
  if (op.getKind() != Kind::mulf && op.getKind() != Kind::muli &&
      (!isSmallFloat(op.getType()) || op.getKind() == Kind::assign))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  rewriter.replaceOp(
      op, createUpdate(b, op.getMemref(), op.getIndices(), [&](Value old) {
        return arith::getReductionOp(op.getKind(), b, op.getLoc(), old,
                                     op.getValue());
      }));
  return success();
}

/// Upstream converts only a region without branches that yields a value of its
/// own, in a type that LLVM has. Any other region moves into a loop around a
/// compare-and-swap.
static LogicalResult expandRegion(memref::GenericAtomicRMWOp op,
                                  PatternRewriter &rewriter) {
  Block *body = op.getBody();
  Value yielded = body->getTerminator()->getOperand(0);
  if (yielded.getParentBlock() == body && !isSmallFloat(op.getType()) &&
      llvm::all_of(*body,
                   [](Operation &inner) { return inner.getNumRegions() == 0; }))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  // Both memrefs convert to the same descriptor, and the cast then goes.
  Type bits = b.getIntegerType(op.getType().getIntOrFloatBitWidth());
  Value words =
      UnrealizedConversionCastOp::create(
          b, Type(op.getMemref().getType().clone(bits)), op.getMemref())
          .getResult(0);
  auto attempt = [&](OpBuilder &, Location, ValueRange guess) {
    IRMapping copies;
    copies.map(op.getCurrentValue(),
               arith::BitcastOp::create(b, op.getType(), guess[0]));
    for (Operation &inner : body->without_terminator())
      b.clone(inner, copies);
    Value wanted =
        arith::BitcastOp::create(b, bits, copies.lookupOrDefault(yielded));
    auto differs = [&](Value value) -> Value {
      return arith::CmpIOp::create(b, arith::CmpIPredicate::ne, value,
                                   guess[0]);
    };
    Value seen = createUpdate(b, words, op.getIndices(), [&](Value current) {
      return arith::SelectOp::create(b, differs(current), current, wanted);
    });
    scf::ConditionOp::create(b, differs(seen), seen);
  };
  // Any first guess will do, as a failed attempt brings the true value.
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(bits));
  auto loop = scf::WhileOp::create(b, bits, zero, attempt,
                                   [&](OpBuilder &, Location, ValueRange seen) {
                                     scf::YieldOp::create(b, seen);
                                   });
  rewriter.replaceOpWithNewOp<arith::BitcastOp>(op, op.getType(),
                                                loop.getResult(0));
  return success();
}

void lane::populateAtomicPatterns(RewritePatternSet &patterns) {
  patterns.add(expandKind);
  patterns.add(expandRegion);
}
