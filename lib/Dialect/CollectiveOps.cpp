//===- CollectiveOps.cpp - Reductions, scans and sorts --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Kinds.h"
#include "lanewise/Dialect/LaneOps.h"

using namespace mlir;
using namespace mlir::lane;

LogicalResult lane::verifyKind(Operation *op, AllReduceOperation kind,
                               Type type) {
  Type element = getElementTypeOrSelf(type);
  bool isFloat = isa<FloatType>(element);
  if (!isFloat && !element.isSignlessIntOrIndex())
    return op->emitOpError() << "cannot combine " << type
                             << "; use signless integers, as arith does";
  if (element.isInteger(0))
    return op->emitOpError() << "cannot combine " << type << "; it has no bits";
  if (accepts(kind, isFloat))
    return success();
  SmallVector<StringRef> accepted;
  for (unsigned i = 0; i <= getMaxEnumValForAllReduceOperation(); ++i)
    if (accepts(AllReduceOperation(i), isFloat))
      accepted.push_back(stringifyEnum(AllReduceOperation(i)));
  return op->emitOpError() << "kind '" << stringifyEnum(kind)
                           << "' does not apply to " << type
                           << "; use one of: " << accepted;
}

template <typename OpT>
static LogicalResult verifyScope(OpT op) {
  if (op.getWorkgroup() && op.getClusterAttr())
    return op.emitOpError("has both 'cluster' and 'workgroup'; keep one");
  return success();
}

LogicalResult lane::verifyPairRegion(Operation *op, Block &body,
                                     TypeRange types, TypeRange yielded) {
  SmallVector<Type> twice(types);
  llvm::append_range(twice, types);
  if (!llvm::equal(body.getArgumentTypes(), twice))
    return op->emitOpError()
           << "combiner takes (" << TypeRange(body.getArgumentTypes())
           << "); it needs the left values, then the right: (" << twice << ")";
  auto yield = body.empty() ? YieldOp() : dyn_cast<YieldOp>(body.back());
  if (!yield || !llvm::equal(yield.getOperandTypes(), yielded))
    return op->emitOpError()
           << "combiner must end in a lane.yield of (" << yielded << ")";
  for (Operation &inner : body)
    if (!isMemoryEffectFree(&inner))
      return inner.emitOpError("has side effects, so it cannot be in a "
                               "combiner; compute it before the collective");
  return success();
}

/// What `lane.reduce` and `lane.scan` share.
template <typename OpT>
static LogicalResult verifyCombining(OpT op) {
  if (failed(verifyScope(op)))
    return failure();
  if (op.getValues().empty())
    return op.emitOpError("needs at least one value");
  std::optional<AllReduceOperation> kind = op.getKind();
  if (kind.has_value() != op.getCombiner().empty())
    return op.emitOpError("needs either a kind or a combiner region, but has ")
           << (kind ? "both" : "neither");
  if (!kind)
    return verifyPairRegion(op, op.getCombiner().front(),
                            op.getValues().getTypes(),
                            op.getValues().getTypes());
  if (op.getValues().size() != 1)
    return op.emitOpError()
           << "a kind takes one value, but there are " << op.getValues().size()
           << "; write one op for each, or a combiner region";
  return verifyKind(op, *kind, op.getValues().front().getType());
}

static bool hasSingleLaneClusters(ClusterAttr cluster) {
  return cluster && cluster.getSize() == 1;
}

//===----------------------------------------------------------------------===//
// ReduceOp, ReduceScatterOp and ArgReduceOp
//===----------------------------------------------------------------------===//

LogicalResult ReduceOp::inferReturnTypes(MLIRContext *, std::optional<Location>,
                                         Adaptor adaptor,
                                         SmallVectorImpl<Type> &types) {
  llvm::append_range(types, adaptor.getValues().getTypes());
  return success();
}

LogicalResult ReduceOp::verifyRegions() { return verifyCombining(*this); }

LogicalResult ReduceOp::fold(FoldAdaptor adaptor,
                             SmallVectorImpl<OpFoldResult> &results) {
  std::optional<AllReduceOperation> kind = getKind();
  if (!hasSingleLaneClusters(getClusterAttr()) &&
      !(kind && isIdempotent(*kind) && adaptor.getValues().front()))
    return failure();
  llvm::append_range(results, getValues());
  return success();
}

LogicalResult ReduceScatterOp::verify() {
  return verifyKind(*this, getKind(), getValue().getType());
}

LogicalResult ArgReduceOp::verify() {
  if (!isMinOrMax(getKind()))
    return emitOpError() << "has the kind '" << stringifyEnum(getKind())
                         << "'; it needs a minimum or maximum, such as maxsi "
                            "or maxnumf";
  if (failed(verifyScope(*this)))
    return failure();
  return verifyKind(*this, getKind(), getValue().getType());
}

//===----------------------------------------------------------------------===//
// ScanOp
//===----------------------------------------------------------------------===//

LogicalResult ScanOp::inferReturnTypes(MLIRContext *, std::optional<Location>,
                                       Adaptor adaptor,
                                       SmallVectorImpl<Type> &types) {
  llvm::append_range(types, adaptor.getValues().getTypes());
  if (adaptor.getTotal())
    llvm::append_range(types, adaptor.getValues().getTypes());
  return success();
}

LogicalResult ScanOp::verifyRegions() {
  if (failed(verifyCombining(*this)))
    return failure();
  if (getKind() || !getExclusive()) {
    if (getIdentity().empty())
      return success();
    return emitOpError("has an 'identity', which only an exclusive scan with a "
                       "combiner region takes");
  }
  if (llvm::equal(getIdentity().getTypes(), getValues().getTypes()))
    return success();
  return emitOpError() << "is exclusive and has a combiner region, so it needs "
                          "identity(... : "
                       << TypeRange(getValues().getTypes()) << ")";
}

LogicalResult ScanOp::fold(FoldAdaptor,
                           SmallVectorImpl<OpFoldResult> &results) {
  if (!hasSingleLaneClusters(getClusterAttr()) || getExclusive())
    return failure();
  while (results.size() < getNumResults())
    llvm::append_range(results, getValues());
  return success();
}

//===----------------------------------------------------------------------===//
// SortOp and TopKOp
//===----------------------------------------------------------------------===//

template <typename OpT>
static LogicalResult verifyKeys(OpT op, bool payloadMayBeWider) {
  Type keys = op.getKeys().getType();
  Type element = getElementTypeOrSelf(keys);
  if (op.getIsUnsigned() && isa<FloatType>(element))
    return op.emitOpError() << "says 'unsigned', but its keys are " << keys
                            << "; that word is for integers";
  if (!element.isSignlessIntOrIndexOrFloat() || element.isInteger(0))
    return op.emitOpError() << "cannot order " << keys
                            << "; use floats or signless integers, with the "
                               "word 'unsigned' if need be";
  if (!op.getPayload() || (payloadMayBeWider && !isa<VectorType>(keys)))
    return success();
  Type payload = op.getPayload().getType();
  if (succeeded(verifyCompatibleShape(keys, payload)))
    return success();
  return op.emitOpError() << "has keys " << keys << " and payload " << payload
                          << "; the payload needs one element for each key";
}

LogicalResult SortOp::inferReturnTypes(MLIRContext *, std::optional<Location>,
                                       Adaptor adaptor,
                                       SmallVectorImpl<Type> &types) {
  llvm::append_range(types, adaptor.getOperands().getTypes());
  return success();
}

LogicalResult SortOp::verify() {
  return verifyKeys(*this, /*payloadMayBeWider=*/true);
}

LogicalResult TopKOp::inferReturnTypes(MLIRContext *, std::optional<Location>,
                                       Adaptor adaptor,
                                       SmallVectorImpl<Type> &types) {
  for (Value operand : adaptor.getOperands())
    types.push_back(getElementTypeOrSelf(operand));
  return success();
}

LogicalResult TopKOp::verify() {
  return verifyKeys(*this, /*payloadMayBeWider=*/false);
}
