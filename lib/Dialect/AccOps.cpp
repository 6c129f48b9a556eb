//===- AccOps.cpp - Ops on accumulators -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Kinds.h"
#include "Dialect/TileElements.h"
#include "Dialect/TileOps.h"

using namespace mlir;
using namespace mlir::lane;

/// Whether the shapes agree, and `narrow` has the elements of `wide` or
/// narrower floats.
template <typename Wide, typename Narrow>
static bool isNarrowing(Wide wide, Narrow narrow) {
  Type from = wide.getElementType(), to = narrow.getElementType();
  return agree(wide.getShape(), narrow.getShape()) &&
         (from == to ||
          (isa<FloatType>(from) && isa<FloatType>(to) &&
           from.getIntOrFloatBitWidth() > to.getIntOrFloatBitWidth()));
}

template <typename To>
static LogicalResult verifyNarrowing(Operation *op, AccType from, To to) {
  if (isNarrowing(from, to))
    return success();
  return op->emitOpError() << "cannot store " << from << " in " << to
                           << "; it needs the same shape, and the same "
                              "elements or narrower floats";
}

template <typename From>
static LogicalResult verifyWidening(Operation *op, From from, AccType to) {
  if (isNarrowing(to, from))
    return success();
  return op->emitOpError() << "cannot read " << from << " as " << to
                           << "; it needs the same shape, and the same "
                              "elements or wider floats";
}

LogicalResult AccToTileOp::verify() {
  return verifyNarrowing(*this, getValue().getType(), getType());
}

LogicalResult TileToAccOp::verify() {
  return verifyWidening(*this, getTile().getType(), getType());
}

LogicalResult AccSplatOp::verify() {
  return verifySizes(*this, getSizes(), getType().getShape());
}

static Type getElement(Value value) {
  return cast<AccType>(value.getType()).getElementType();
}

/// If it `repeats`, an op also takes operands with sizes of 1.
static LogicalResult verifyShapes(Operation *op, bool repeats) {
  if (op->getNumOperands() == 0)
    return op->emitOpError("needs at least one accumulator");
  auto result = cast<AccType>(op->getResult(0).getType());
  for (Type type : op->getOperandTypes())
    for (auto [size, wanted] :
         llvm::zip(cast<AccType>(type).getShape(), result.getShape()))
      if (!agree(size, wanted) && (!repeats || size != 1))
        return op->emitOpError() << "makes " << result << " of " << type
                                 << "; use lane.acc_broadcast to match shapes";
  return success();
}

LogicalResult AccElementwiseOp::verify() {
  using Kind = MMAElementwiseOp;
  StringRef name = stringifyEnum(getKind());
  size_t arity =
      llvm::is_contained({Kind::NEGATEF, Kind::NEGATES, Kind::EXTF}, getKind())
          ? 1
          : 2;
  if (getValues().size() != arity)
    return emitOpError() << name << " takes " << arity
                         << " operand(s), but has " << getValues().size();
  Type to = getElement(getResult());
  bool onFloats = name.ends_with("f"), widens = getKind() == Kind::EXTF;
  for (Value value : getValues()) {
    Type from = getElement(value);
    if (isa<FloatType>(from) != onFloats || isa<FloatType>(to) != onFloats ||
        (widens ? from.getIntOrFloatBitWidth() >= to.getIntOrFloatBitWidth()
                : from != to))
      return emitOpError() << name << " cannot make " << to << " of " << from
                           << "; it takes "
                           << (onFloats ? "floats" : "integers")
                           << (widens ? " to wider ones" : " of one type");
  }
  return verifyShapes(*this, /*repeats=*/false);
}

/// The region of `op` gets an element of each operand, and then its place.
static LogicalResult verifyElements(Operation *op) {
  Block &body = op->getRegion(0).front();
  SmallVector<Type> types = llvm::map_to_vector(op->getOperands(), getElement);
  types.append(2, IndexType::get(op->getContext()));
  if (llvm::equal(body.getArgumentTypes(), types))
    return success();
  return op->emitOpError() << "region takes ("
                           << TypeRange(body.getArgumentTypes())
                           << "); it needs the elements, then m and n: ("
                           << types << ")";
}

LogicalResult AccForEachOp::verifyRegions() {
  if (getValues().empty())
    return emitOpError("needs at least one accumulator");
  auto first = cast<AccType>(getValues().front().getType());
  for (Type type : getValues().getTypes())
    if (!agree(cast<AccType>(type).getShape(), first.getShape()))
      return emitOpError() << "takes " << first << " and " << type
                           << "; use lane.acc_broadcast to match shapes";
  if (getBody().front().back().getNumOperands() != 0)
    return emitOpError("region yields a value; lane.acc_map takes one");
  return failure(failed(verifyElements(*this)) ||
                 failed(verifyIsPerThread(*this)));
}

LogicalResult AccMapOp::verifyRegions() {
  if (failed(verifyElements(*this)))
    return failure();
  Type element = getElement(getResult());
  YieldOp yield = findYield(getBody());
  if (!yield || !llvm::equal(yield.getOperandTypes(), ArrayRef(element)))
    return emitOpError() << "region must end in a lane.yield of " << element;
  return failure(failed(verifyIsPerThread(*this)) ||
                 failed(verifyShapes(*this, /*repeats=*/true)));
}

/// `op` must give the elements of its operand in `shape`.
static LogicalResult verifyResult(Operation *op, ArrayRef<int64_t> shape) {
  auto type = cast<AccType>(op->getResult(0).getType());
  Type element = getElement(op->getOperand(0));
  if (agree(shape, type.getShape()) && element == type.getElementType())
    return success();
  return op->emitOpError() << "gives " << type << "; it should give "
                           << AccType::get(op->getContext(), shape, element);
}

template <typename OpT>
static LogicalResult verifyAlong(OpT op) {
  if (op.getDim() == MatrixDim::K)
    return op.emitOpError("is over k, but an accumulator has only m and n");
  return verifyKind(op, op.getKind(), getElement(op.getValue()));
}

LogicalResult AccReduceOp::verify() {
  SmallVector<int64_t> shape(getValue().getType().getShape());
  shape[getDim() == MatrixDim::N] = 1;
  return failure(failed(verifyAlong(*this)) ||
                 failed(verifyResult(*this, shape)));
}

LogicalResult AccScanOp::verify() { return verifyAlong(*this); }

LogicalResult AccTransposeOp::verify() {
  ArrayRef<int64_t> shape = getValue().getType().getShape();
  return verifyResult(*this, {shape[1], shape[0]});
}

LogicalResult AccBroadcastOp::verify() {
  AccType from = getValue().getType();
  for (auto [size, wanted] : llvm::zip(from.getShape(), getType().getShape()))
    if ((size != 1 && !agree(size, wanted)) ||
        from.getElementType() != getType().getElementType())
      return emitOpError() << "cannot make " << getType() << " of " << from
                           << "; only a size of 1 can change";
  return verifySizes(*this, getSizes(), getType().getShape());
}

LogicalResult AccExtractOp::verify() {
  AccType from = getValue().getType();
  if (llvm::all_equal({from.getShape()[0], from.getShape()[1], int64_t(1)}))
    return success();
  return emitOpError() << "takes a 1 x 1 accumulator, but got " << from
                       << "; reduce it over m and n first";
}

LogicalResult AccLoadOp::verify() {
  if (failed(verifyWidening(*this, getDescriptor().getType(), getType())))
    return failure();
  return verifyIndices(*this, getDescriptor(), getIndices());
}

LogicalResult AccStoreOp::verify() {
  if (failed(verifyNarrowing(*this, getValue().getType(),
                             getDescriptor().getType())))
    return failure();
  return verifyIndices(*this, getDescriptor(), getIndices());
}

LogicalResult AccAddOp::verify() {
  Type element = getElement(getValue());
  if (!element.isF32() && !element.isF64() && !element.isInteger(32))
    return emitOpError() << "adds " << element << "; it takes f32, f64 or i32";
  if (getDescriptor().getType().getElementType() != element)
    return emitOpError() << "adds " << element << " to "
                         << getDescriptor().getType().getElementType()
                         << "; they must be the same";
  if (bool(getTurn()) != bool(getCounters()))
    return emitOpError("needs both a turn and a counter, or neither");
  size_t rank = getCounters() ? getCounters().getType().getRank() : 0;
  if (getCounterIndices().size() != rank)
    return emitOpError() << "has " << getCounterIndices().size()
                         << " indices for its counter; that needs " << rank;
  return failure(failed(verifyNarrowing(*this, getValue().getType(),
                                        getDescriptor().getType())) ||
                 failed(verifyIndices(*this, getDescriptor(), getIndices())));
}
