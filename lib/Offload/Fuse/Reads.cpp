//===- Reads.cpp - Where a fusion's result is read ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/Reads.h"

#include "Offload/HostCode.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

SmallVector<Operation *>
offload::collectUsers(Value tensor, SmallVectorImpl<Operation *> &views) {
  SmallVector<Operation *> users;
  for (Operation *user : tensor.getUsers()) {
    if (!isView(user)) {
      users.push_back(user);
      continue;
    }
    users.append(collectUsers(user->getResult(0), views));
    views.push_back(user);
  }
  return users;
}

std::optional<std::pair<int64_t, int64_t>>
offload::findRange(const Subscript &subscript) {
  std::pair range(subscript.constant, subscript.constant);
  for (auto [value, factor] : subscript.terms) {
    auto axis = value.getDefiningOp<AxisOp>();
    std::optional<int64_t> size =
        axis ? getConstantIntValue(axis.getSize()) : std::nullopt;
    if (!size)
      return std::nullopt;
    (factor < 0 ? range.first : range.second) += (*size - 1) * factor;
  }
  return range;
}

std::optional<Subscript> offload::findOffset(ReadOp read, FusionOp op) {
  Spot spot = Spot::of(read).peelViews();
  Value tensor = spot.tensor;
  while (isa_and_present<tensor::ExpandShapeOp, tensor::CollapseShapeOp>(
      tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  auto type = cast<ShapedType>(spot.tensor.getType());
  if (tensor != op.getResult(0) || !type.hasStaticShape() ||
      !cast<ShapedType>(tensor.getType()).hasStaticShape())
    return std::nullopt;
  Subscript offset;
  for (auto [subscript, stride] :
       llvm::zip_equal(spot.subscripts, computeStrides(type.getShape())))
    offset = offset + subscript * stride;
  return offset;
}

std::optional<DenseMap<Value, Subscript>> offload::findPlace(ReadOp read,
                                                             FusionOp op) {
  std::optional<Subscript> offset = findOffset(read, op);
  if (!offset)
    return std::nullopt;
  ArrayRef<int64_t> shape =
      cast<ShapedType>(op.getResult(0).getType()).getShape();
  DenseMap<Value, Subscript> place;
  Subscript rest = *offset;
  for (auto [axis, size, stride] :
       llvm::zip_equal(getSubscripts(op.findWrites(0).front()), shape,
                       computeStrides(shape))) {
    Subscript digit = rest.constant / stride;
    for (auto [value, factor] : rest.terms)
      if (factor % stride == 0)
        digit = digit + Subscript(value) * (factor / stride);
    rest = rest + digit * -stride;
    if (auto range = findRange(digit); !range || range->first < 0 ||
                                       range->second >= size ||
                                       (size != 1 && !axis.getValue()))
      return std::nullopt;
    if (axis.getValue())
      place[axis.getValue()] = digit;
  }
  return place;
}

bool offload::visitsEachOnce(ReadOp read, FusionOp op) {
  Subscript offset = findOffset(read, op).value_or(1);
  llvm::sort(offset.terms, llvm::less_second());
  int64_t count = 1;
  for (auto [index, factor] : offset.terms) {
    auto range = findRange(Subscript(index));
    if (!range || factor != count)
      return false;
    count *= range->second + 1;
  }
  return offset.constant == 0 &&
         count == cast<ShapedType>(op.getResult(0).getType()).getNumElements();
}
