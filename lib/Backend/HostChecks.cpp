//===- HostChecks.cpp - Assertions in host code ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend/HostChecks.h"

#include "Instrumentation/SimulatorChecks.h"
#include "Stock/Decompose.h"
#include "Support/Expression.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Index/IR/IndexOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::lane;

/// A vector must hold in each element.
static void require(ImplicitLocOpBuilder &b, Value condition,
                    const Twine &message) {
  if (matchPattern(condition, m_One()))
    return;
  if (auto type = dyn_cast<VectorType>(condition.getType())) {
    Value flat = b.createOrFold<vector::ShapeCastOp>(
        VectorType::get(type.getNumElements(), b.getI1Type()), condition);
    condition =
        vector::ReductionOp::create(b, vector::CombiningKind::AND, flat);
  }
  cf::AssertOp::create(b, condition, message.str());
}

static Expression toIndex(ImplicitLocOpBuilder &b, OpFoldResult value) {
  return Expression::ofUnsigned(
      b, getValueOrCreateConstantIndexOp(b, b.getLoc(), value));
}

static Expression getSize(ImplicitLocOpBuilder &b, Value memref,
                          int64_t dimension) {
  return toIndex(b, memref::getMixedSize(b, b.getLoc(), memref, dimension));
}

static void checkView(memref::SubViewOp view) {
  ImplicitLocOpBuilder b(view.getLoc(), view);
  Expression isEmpty(b, arith::ConstantIntOp::create(b, 0, /*width=*/1));
  for (OpFoldResult count : view.getMixedSizes())
    isEmpty = isEmpty | (toIndex(b, count) == 0);
  for (auto [dimension, offset, count, stride] :
       llvm::enumerate(view.getMixedOffsets(), view.getMixedSizes(),
                       view.getMixedStrides())) {
    Expression size = getSize(b, view.getSource(), int64_t(dimension)),
               first = toIndex(b, offset),
               last = first + (toIndex(b, count) - 1) * toIndex(b, stride);
    require(b, isEmpty | ((first < size) & (last < size)),
            "the subview reaches outside dimension " + Twine(dimension) +
                " of its source");
  }
}

/// Whether host code itself loads or stores through `view`.
static bool isAccessed(Operation *view) {
  return llvm::any_of(view->getUsers(), [](Operation *user) {
    if (isa<ViewLikeOpInterface>(user))
      return isAccessed(user);
    return isa<memref::LoadOp, memref::StoreOp, memref::CopyOp,
               memref::AtomicRMWOp, vector::LoadOp, vector::StoreOp>(user);
  });
}

static void checkIndex(ImplicitLocOpBuilder &b, IndexUse use) {
  Expression size = getSize(b, use.memref, use.dimension),
             first = toIndex(b, use.index);
  require(b, (first < size) & (first + (use.extent - 1) < size),
          "the index is outside dimension " + Twine(use.dimension) +
              " of the memref");
}

static void checkCopy(memref::CopyOp op) {
  auto type = dyn_cast<MemRefType>(op.getSource().getType());
  if (!type || !isa<MemRefType>(op.getTarget().getType()))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  for (int64_t dimension : llvm::seq(type.getRank()))
    require(b,
            getSize(b, op.getSource(), dimension) ==
                getSize(b, op.getTarget(), dimension),
            "the two sides of the copy differ in dimension " +
                Twine(dimension));
}

static void checkDivision(Operation *op) {
  bool isSigned =
      isa<arith::DivSIOp, arith::RemSIOp, arith::CeilDivSIOp,
          arith::FloorDivSIOp, index::DivSOp, index::RemSOp, index::CeilDivSOp,
          index::FloorDivSOp, LLVM::SDivOp, LLVM::SRemOp>(op);
  if (!isSigned &&
      !isa<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp, index::DivUOp,
           index::RemUOp, index::CeilDivUOp, LLVM::UDivOp, LLVM::URemOp>(op))
    return;
  // Neither a global's initializer nor an atomic update can branch.
  if (isa<LLVM::GlobalOp, memref::GenericAtomicRMWOp>(op->getParentOp()))
    return;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Expression dividend(b, op->getOperand(0)), divisor(b, op->getOperand(1));
  require(b, divisor != 0, "a division by zero");
  // Besides zero, only the least integer is its own negative.
  if (isSigned)
    require(b,
            (divisor != -1) | (dividend == 0) |
                (dividend != dividend.of(0) - dividend),
            "the quotient of the least integer and -1 overflows");
}

LogicalResult lane::insertHostChecks(ModuleOp host) {
  // An affine map may divide by a symbol.
  if (failed(runIfNeeded(host, createLowerAffinePass, [](Operation *op) {
        return isa_and_present<affine::AffineDialect>(op->getDialect());
      })))
    return failure();
  host.getContext()
      ->loadDialect<cf::ControlFlowDialect, vector::VectorDialect>();
  walkIndices(host, checkIndex);
  host.walk([](memref::SubViewOp view) {
    if (isAccessed(view))
      checkView(view);
  });
  host.walk(checkCopy);
  host.walk(checkDivision);
  return success();
}
