//===- Simplify.cpp - Clears the way between generics ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Upstream's patterns do the work. Afterwards two ops that could share a kernel
// are joined by a tensor and an indexing map, with no reshape between.
//
//===----------------------------------------------------------------------===//

#include "Math/Powers.h"
#include "Offload/Fuse/Marks.h"
#include "Offload/Prepare/Reshapes.h"
#include "Offload/Prepare/Soundness.h"
#include "Offload/Prepare/Spellings.h"
#include "Offload/Prepare/Steps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/Transforms/Transforms.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// The most ops of a body that is repeated in each of its users.
constexpr size_t kMostRepeatedOps = 32;

/// Whether the reshape on either side of `use` splits a dimension in earnest.
static bool splitsLoop(OpOperand *use) {
  auto splits = [](auto reshape, ShapedType fine) {
    return llvm::any_of(reshape.getReassociationIndices(), [&](auto group) {
      return llvm::count_if(group, [&](int64_t dimension) {
               return fine.getDimSize(dimension) != 1;
             }) > 1;
    });
  };
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(use->getOwner()))
    return !findFiller(use->get().getDefiningOp()) &&
           splits(expand, expand.getResultType());
  auto collapse = use->get().getDefiningOp<tensor::CollapseShapeOp>();
  return collapse && splits(collapse, collapse.getSrcType());
}

/// A choice between two constants widens a bit.
static bool widens(Operation &op) {
  if (isa<arith::SelectOp>(op))
    return llvm::all_of(op.getOperands().drop_front(), [](Value choice) {
      return matchPattern(choice, m_Constant());
    });
  return isa<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(op);
}

/// Whether the op that gives `use` costs less to repeat than to store: it only
/// moves or widens elements, or computes from their place.
static bool isRepeatable(OpOperand *use) {
  auto op = use->get().getDefiningOp<linalg::GenericOp>();
  if (!op)
    return true;
  auto body = op.getBody()->without_terminator();
  if (!mayShareKernel(op, use->getOwner()) && (findMark(op) || !body.empty()))
    return false;
  if (op.getNumResults() != 1 ||
      op.payloadUsesValueFromOperand(op.getDpsInitOperand(0)) ||
      !op.hasPureTensorSemantics())
    return false;
  if (llvm::any_of(op.getDpsInputs(), [](Value input) {
        return isa<ShapedType>(input.getType());
      }))
    return llvm::all_of(body, widens);
  return llvm::hasNItemsOrLess(body, kMostRepeatedOps) &&
         llvm::all_of(body, [](Operation &inner) {
           return isa<linalg::IndexOp>(inner) ||
                  (isPure(&inner) && inner.getNumRegions() == 0 &&
                   !isa<tensor::ExtractOp>(inner) &&
                   !isa_and_present<math::MathDialect>(inner.getDialect()));
         });
}

void offload::simplifyGenerics(func::FuncOp function, Sizes &sizes) {
  MLIRContext *context = function.getContext();
  auto getCleanups = [&] {
    RewritePatternSet patterns = getExactCanonicalizations(context);
    populateReshapePatterns(patterns, sizes);
    tensor::populateFoldTensorEmptyPatterns(patterns);
    return patterns;
  };

  findBroadcasts(function, sizes);
  roundConstants(function);
  linalg::ControlDropUnitDims dropping;
  // On a memref, a reshape may need strides that its type leaves open.
  dropping.controlFn = [&, all = dropping.controlFn](Operation *op) {
    auto generic = dyn_cast<linalg::GenericOp>(op);
    return op->getNumResults() == 0 ||
                   (generic && !mayDropUnitLoops(generic, sizes))
               ? SmallVector<unsigned>()
               : all(op);
  };
  trimWindows(function, sizes);
  auto dropUnitLoops = [&] {
    RewritePatternSet units(context);
    linalg::populateFoldUnitExtentDimsPatterns(units, dropping);
    apply(function, std::move(units));
    apply(function, getCleanups());
  };
  dropUnitLoops();

  RewritePatternSet reshapes = getCleanups();
  linalg::populateFoldReshapeOpsByExpansionPatterns(reshapes, splitsLoop);
  apply(function, std::move(reshapes));
  // A reshape may have given an op further loops of one step.
  sizes.forget();
  dropUnitLoops();

  for (;;) {
    RewritePatternSet copies = getCleanups();
    linalg::populateElementwiseOpsFusionPatterns(copies, isRepeatable);
    populatePowerPatterns(copies);
    apply(function, std::move(copies));
    unpinOldElements(function);
    if (!narrowProducts(function))
      break;
    pinOldElements(function);
  }
  RewritePatternSet unused(context);
  linalg::populateEraseUnusedOperandsAndResultsPatterns(unused);
  apply(function, std::move(unused));
  sizes.forget();
}
