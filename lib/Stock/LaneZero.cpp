//===- LaneZero.cpp - Regions that only the first lane runs ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Stock/Decompose.h"
#include "Support/Remarks.h"
#include "lanewise/Dialect/LaneOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/Transforms/VectorDistribution.h"

using namespace mlir;
using namespace mlir::lane;

namespace {
/// Moves values between the first lane and the others, by shuffles.
class Distributor {
public:
  explicit Distributor(gpu::WarpExecuteOnLane0Op op)
      : b(op.getLoc(), op), lane(op.getLaneid()),
        lanes(int64_t(op.getWarpSize())) {}

  Value isLane(int64_t number) {
    return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, lane,
                                 arith::ConstantIndexOp::create(b, number));
  }

  /// The vector of type `type` whose shares the lanes hold.
  Value gather(Value share, Type type) {
    if (type == share.getType())
      return share;
    Value whole = ub::PoisonOp::create(b, type);
    for (int64_t number : llvm::seq(lanes)) {
      SmallVector<int64_t> start = getStart(type, share.getType(), number);
      whole = vector::InsertStridedSliceOp::create(
          b, read(share, number), whole, start,
          SmallVector<int64_t>(start.size(), 1));
    }
    return whole;
  }

  /// Each lane's share, of type `type`, of what the first lane holds.
  Value scatter(Value whole, Type type) {
    whole = read(whole, 0);
    if (type == whole.getType())
      return whole;
    Value own;
    for (int64_t number : llvm::seq(lanes)) {
      SmallVector<int64_t> start = getStart(whole.getType(), type, number);
      Value share = vector::ExtractStridedSliceOp::create(
          b, whole, start, cast<VectorType>(type).getShape(),
          SmallVector<int64_t>(start.size(), 1));
      own =
          own ? arith::SelectOp::create(b, isLane(number), share, own) : share;
    }
    return own;
  }

  ImplicitLocOpBuilder b;

private:
  Value read(Value value, int64_t source) {
    return ShuffleOp::create(b, ShuffleMode::IDX, value,
                             arith::ConstantIntOp::create(b, source, 32),
                             /*uniform=*/true, b.getAttr<ClusterAttr>(lanes, 1))
        .getResult();
  }

  /// The lanes tile the whole in row-major order.
  static SmallVector<int64_t> getStart(Type whole, Type share, int64_t number) {
    ArrayRef<int64_t> sizes = cast<VectorType>(share).getShape();
    auto tiles = llvm::map_to_vector(
        llvm::zip(cast<VectorType>(whole).getShape(), sizes),
        [](auto pair) { return std::get<0>(pair) / std::get<1>(pair); });
    return computeElementwiseMul(delinearize(number, computeStrides(tiles)),
                                 sizes);
  }

  Value lane;
  int64_t lanes;
};
} // namespace

static LogicalResult expand(gpu::WarpExecuteOnLane0Op op) {
  if (!llvm::isPowerOf2_64(op.getWarpSize()) || op.getWarpSize() > 64)
    return op.emitOpError("has a warp size of ")
           << op.getWarpSize() << "; use a power of two up to the wave size";
  vector::moveScalarUniformCode(op);
  Operation *end = op.getTerminator();
  for (Type type : op.getResultTypes()) {
    if (!type.isIntOrIndexOrFloat() && !isa<VectorType>(type))
      return op.emitOpError("cannot give the other lanes a value of type ")
             << type << "; make that value before the region";
  }
  if (op.getNumResults() != 0 || !op.getArgs().empty())
    emitFallback(op.getLoc(), Stage::Compile, "OneLane")
        << "this region runs in one lane, and its values move by shuffles; "
           "populateVectorDistributionPatterns spreads it over the lanes";

  Distributor lanes(op);
  ImplicitLocOpBuilder &b = lanes.b;
  SmallVector<Value> arguments;
  for (auto [share, type] :
       llvm::zip(op.getArgs(), op.getBody()->getArgumentTypes()))
    arguments.push_back(lanes.gather(share, type));
  SmallVector<Value> zeros;
  for (Type type : end->getOperandTypes())
    zeros.push_back(arith::ConstantOp::create(b, b.getZeroAttr(type)));
  auto branch = scf::IfOp::create(b, end->getOperandTypes(), lanes.isLane(0),
                                  /*addThenBlock=*/true, /*addElseBlock=*/true);
  for (auto [result, whole] : llvm::zip(op.getResults(), branch.getResults()))
    result.replaceAllUsesWith(lanes.scatter(whole, result.getType()));

  IRRewriter rewriter(op);
  rewriter.mergeBlocks(op.getBody(), branch.thenBlock(), arguments);
  rewriter.setInsertionPoint(end);
  rewriter.replaceOpWithNewOp<scf::YieldOp>(end, end->getOperands());
  rewriter.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(rewriter, op.getLoc(), zeros);
  op.erase();
  return success();
}

LogicalResult lane::expandLaneZeroRegions(Operation *root) {
  return failure(root->walk([](gpu::WarpExecuteOnLane0Op op) {
                       return WalkResult(expand(op));
                     })
                     .wasInterrupted());
}
