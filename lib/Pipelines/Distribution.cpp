//===- Distribution.cpp - Vector distribution onto lane ops ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Dialect/LaneOps.h"
#include "lanewise/Pipelines/Lowering.h"
#include "mlir/Dialect/Vector/Transforms/VectorDistribution.h"

using namespace mlir;
using namespace mlir::lane;

/// Combines a lane's own elements, and then the first `lanes` lanes.
static Value reduce(Location location, OpBuilder &builder, Value share,
                    vector::CombiningKind kind, uint32_t lanes) {
  ImplicitLocOpBuilder b(location, builder);
  // The two enums have the same spellings.
  auto twin = b.getAttr<AllReduceOperationAttr>(
      symbolizeAllReduceOperation(stringifyCombiningKind(kind))
          .value_or(AllReduceOperation::ADD));
  return ReduceOp::create(b, twin,
                          Value(vector::ReductionOp::create(b, kind, share)),
                          b.getAttr<ClusterAttr>(lanes, 1))
      .getResult(0);
}

static Value read(Location location, OpBuilder &builder, Value value,
                  Value source, int64_t lanes) {
  ImplicitLocOpBuilder b(location, builder);
  return ShuffleOp::create(
             b, ShuffleMode::IDX, value,
             arith::IndexCastOp::create(b, b.getI32Type(), source),
             /*uniform=*/false, b.getAttr<ClusterAttr>(lanes, 1))
      .getResult();
}

/// The lanes share the last dimension, so that their accesses are neighbours.
static AffineMap getLastDimension(Value value) {
  auto type = dyn_cast<VectorType>(value.getType());
  unsigned rank = type ? type.getRank() : 0;
  return AffineMap::getMinorIdentityMap(rank, std::min(rank, 1U),
                                        value.getContext());
}

void lane::populateVectorDistributionPatterns(RewritePatternSet &patterns) {
  vector::populatePropagateWarpVectorDistributionPatterns(
      patterns, getLastDimension, read);
  vector::populateDistributeReduction(patterns, reduce);
  vector::populateDistributeTransferWriteOpPatterns(
      patterns, getLastDimension, /*maxNumElementsToExtract=*/1);
}
