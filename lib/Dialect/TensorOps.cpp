//===- TensorOps.cpp - Scans, sorts and scatters of tensors ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/TensorOps.h"

#include "Dialect/Kinds.h"
#include "llvm/ADT/SmallSet.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;

static int64_t getRank(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getRank();
}

static SmallVector<Type> getElementTypes(ValueRange tensors) {
  return llvm::map_to_vector(
      tensors, [](Value tensor) { return getElementTypeOrSelf(tensor); });
}

std::string SizeRule::describe() const {
  return llvm::formatv(
      "dimension {0} of operand {1} must {2} dimension {3} of operand {4}",
      dimension, own->getOperandNumber(), mayBeLess ? "not exceed" : "equal",
      otherDimension, other->getOperandNumber());
}

SmallVector<SizeRule> lane::listSizeRules(Operation *op) {
  SmallVector<SizeRule> rules;
  OpOperand *first = &op->getOpOperand(0);
  int64_t rank = getRank(first->get());
  if (auto scatter = dyn_cast<TensorScatterOp>(op)) {
    int64_t shift = getRank(scatter.getOutput()) - rank;
    for (int64_t dimension : llvm::seq(rank)) {
      if (dimension >= scatter.getBatchRank()) {
        rules.push_back({first, dimension, &scatter.getOutputMutable(),
                         dimension + shift, /*mayBeLess=*/true});
        continue;
      }
      for (OpOperand &use : op->getOpOperands().drop_front().drop_back())
        rules.push_back({&use, dimension, first, dimension});
    }
    return rules;
  }
  int64_t along = op->getAttrOfType<IntegerAttr>("dimension").getInt();
  unsigned count = op->getNumResults();
  for (OpOperand &use : op->getOpOperands().drop_front()) {
    unsigned number = use.getOperandNumber();
    for (int64_t dimension : llvm::seq(getRank(use.get()))) {
      SizeRule &rule =
          rules.emplace_back(SizeRule{&use, dimension, first, dimension});
      if (number >= 2 * count && dimension >= along)
        ++rule.otherDimension;
      if (!isa<TensorTopKOp>(op) || dimension != along)
        continue;
      rule.mayBeLess = number == count;
      if (number > count)
        rule.other = &op->getOpOperand(count);
    }
  }
  return rules;
}

static LogicalResult verifySizes(Operation *op) {
  auto getSize = [](OpOperand *use, int64_t dimension) {
    return cast<ShapedType>(use->get().getType()).getDimSize(dimension);
  };
  for (const SizeRule &rule : listSizeRules(op)) {
    int64_t own = getSize(rule.own, rule.dimension),
            other = getSize(rule.other, rule.otherDimension);
    if (ShapedType::isStatic(own) && ShapedType::isStatic(other) &&
        (rule.mayBeLess ? own > other : own != other))
      return op->emitOpError()
             << rule.describe() << ", but they are " << own << " and " << other;
  }
  return success();
}

static LogicalResult verifyRanks(Operation *op, ValueRange tensors,
                                 int64_t rank) {
  for (Value tensor : tensors)
    if (getRank(tensor) != rank)
      return op->emitOpError() << "has the operand " << tensor.getType()
                               << ", where it needs one of rank " << rank;
  return success();
}

/// What a scan, a sort and a top-k share.
template <typename OpT>
static LogicalResult verifyAlong(OpT op, TypeRange yielded) {
  SmallVector<Type> elements = getElementTypes(op.getInputs());
  if (elements.empty() || elements != getElementTypes(op.getOutputs()))
    return op.emitOpError("needs one or more inputs, and for each an output "
                          "with the same element type");
  int64_t rank = getRank(op.getInputs().front());
  if (op.getDimension() >= uint64_t(rank))
    return op.emitOpError()
           << "runs along dimension " << int64_t(op.getDimension())
           << ", but its inputs have " << rank << ", counted from 0";
  return failure(
      failed(verifyRanks(op, op->getOperands().take_front(2 * elements.size()),
                         rank)) ||
      failed(verifyPairRegion(op, op.getRegion().front(), elements, yielded)) ||
      failed(verifySizes(op)));
}

LogicalResult TensorScanOp::verifyRegions() {
  SmallVector<Type> elements = getElementTypes(getInputs());
  for (Type element : elements)
    if (auto pair = dyn_cast<ComplexType>(element);
        !(pair ? pair.getElementType() : element).isSignlessIntOrIndexOrFloat())
      return emitOpError() << "cannot combine " << element
                           << "; use signless integers, floats or complex "
                              "numbers";
  if (getStarts().empty() ? getExclusive()
                          : elements != getElementTypes(getStarts()))
    return emitOpError("needs a tensor to start 'from' for each input, with "
                       "the same element type");
  if (!getStarts().empty() &&
      failed(verifyRanks(*this, getStarts(), getRank(getOperand(0)) - 1)))
    return failure();
  return verifyAlong(*this, elements);
}

LogicalResult TensorSortOp::verifyRegions() {
  return verifyAlong(*this, Builder(getContext()).getI1Type());
}

LogicalResult TensorTopKOp::verifyRegions() {
  return verifyAlong(*this, Builder(getContext()).getI1Type());
}

LogicalResult TensorScatterOp::verifyRegions() {
  int64_t rank = getRank(getOutput());
  llvm::SmallSet<int64_t, 4> seen;
  if (getIndices().empty() || getIndices().size() != getDimensions().size() ||
      !llvm::all_of(getDimensions(), [&](int64_t dimension) {
        return dimension >= 0 && dimension < rank &&
               seen.insert(dimension).second;
      }))
    return emitOpError() << "needs one or more distinct dimensions below "
                         << rank << ", and a tensor of indices for each";
  int64_t batch = getBatchRank(), window = getRank(getUpdates()) - batch;
  if (window < 0 || window > rank)
    return emitOpError() << "has updates of rank " << batch + window
                         << "; with these indices it needs " << batch << " to "
                         << batch + rank;
  Type element = getElementTypeOrSelf(getOutput());
  if (getElementTypeOrSelf(getUpdates()) != element)
    return emitOpError() << "needs updates of " << element;
  return failure(
      failed(
          verifyRanks(*this, getOperands().drop_front().drop_back(), batch)) ||
      failed(verifyPairRegion(*this, getRegion().front(), element, element)) ||
      failed(verifySizes(*this)));
}

#define LANEWISE_RESULTS(OP)                                                   \
  LogicalResult OP::inferReturnTypes(MLIRContext *, std::optional<Location>,   \
                                     Adaptor adaptor,                          \
                                     SmallVectorImpl<Type> &types) {           \
    for (Value output : adaptor.getOutputs())                                  \
      types.push_back(output.getType());                                       \
    return success();                                                          \
  }
LANEWISE_RESULTS(TensorScanOp)
LANEWISE_RESULTS(TensorSortOp)
LANEWISE_RESULTS(TensorTopKOp)
#undef LANEWISE_RESULTS

LogicalResult TensorScatterOp::inferReturnTypes(MLIRContext *,
                                                std::optional<Location>,
                                                Adaptor adaptor,
                                                SmallVectorImpl<Type> &types) {
  types.push_back(adaptor.getOutput().getType());
  return success();
}
