//===- Alignment.cpp - Copies to and from aligned rows --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Product/Alignment.h"

#include "Offload/Fuse/Parts.h"
#include "Offload/Schedules/Product/Plan.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

void offload::alignOperand(Chooser &b, Access &input, ArrayRef<int> order,
                           unsigned bytes, Value maySuit) {
  int inner = order.back();
  unsigned each = getElementBytes(input);
  int64_t elements = std::clamp<int64_t>(
      llvm::PowerOf2Ceil(
          input.view.sizes[inner].getConstant().value_or(kLineBytes)),
      kVectorBytes / each, kLineBytes / each);
  Expression isAligned =
      input.view.strides[inner] == 1
          ? b.isAligned(input, inner,
                        std::min<int64_t>(bytes / each, elements)) &
                maySuit
          : b.truth(false);
  if (matchPattern(Value(isAligned), m_One()))
    return;
  b.note("an operand whose rows do not start at multiples of " + Twine(bytes) +
         " bytes is "
         "first copied into rows that do");
  View padded = {{}, 0, {}, Shape(order.size())};
  Size stride;
  for (auto [axis, own] :
       llvm::reverse(llvm::zip_equal(order, padded.strides))) {
    Size size = input.view.sizes[axis];
    padded.sizes.insert(padded.sizes.begin(), size);
    if (axis == inner)
      size = b.sizes.of(Value(divideUp(b.getSize(size), elements))) * elements;
    own = std::exchange(stride, stride * size);
  }
  Size needed = b.sizes.of(Value(b.getSize(stride).unless(isAligned, 0)));
  padded.memref = b.views.allocate({needed}, input.getElementType()).memref;
  Value from = b.getView(input, order), to = b.views.toMemRef(padded);
  b.when(!isAligned, [&] { b.enqueue(createCopy(b, b.sizes, from, to)); });

  if (!matchPattern(Value(isAligned), m_Zero())) {
    SmallVector<int64_t> strides(order.size(), ShapedType::kDynamic);
    strides.back() = 1;
    MemRefType either = MemRefType::Builder(cast<MemRefType>(from.getType()))
                            .setLayout(b.getAttr<StridedLayoutAttr>(
                                ShapedType::kDynamic, strides));
    auto open = [&](Value view) {
      return b.createOrFold<memref::CastOp>(either, view);
    };
    View chosen =
        b.views.describe(b.of(open(to)).unless(isAligned, open(from)));
    std::tie(padded.memref, padded.offset) =
        std::tie(chosen.memref, chosen.offset);
    // The schedule follows the strides, and must be known before there is
    // memory.
    for (auto [axis, own] : llvm::zip_equal(order, padded.strides))
      if (own != input.view.strides[axis])
        own = b.sizes.of(Value(b.getSize(own).unless(
            isAligned, b.getSize(input.view.strides[axis]))));
  }
  input.view.memref = padded.memref;
  input.view.offset = padded.offset;
  for (auto [axis, own] : llvm::zip_equal(order, padded.strides))
    input.view.strides[axis] = own;
  input.op->setOperand(0, b.getView(input, input.axes));
}

std::optional<std::array<Value, 2>> offload::alignResult(Chooser &b,
                                                         Access &output) {
  constexpr double kLeastElements = 1 << 20;
  constexpr unsigned kBytes = 2, kRun = kVectorBytes / kBytes;
  SmallVector<int> order = orderAxes(output, ~Axes(0));
  View &view = output.view;
  Shape shape =
      llvm::map_to_vector(order, [&](int axis) { return view.sizes[axis]; });
  if (!b.target.has(Feature::Tma) || getElementBytes(output) != kBytes ||
      order.size() < 2 || !takesVectors(output, order.back()) ||
      !shape.back().getConstant() || shape.back().isMultipleOf(kRun) ||
      shape.back().factor < 2 * kRun || guess(multiply(shape)) < kLeastElements)
    return std::nullopt;
  b.note("results whose rows are no multiples of " + Twine(kVectorBytes) +
         " bytes go to padded rows, and are then copied");
  Value to = b.getView(output, order);
  Size length = std::exchange(
      shape.back(), padRow(shape.back().factor, output.getElementType()));
  View padded = b.views.allocate(shape, output.getElementType());
  view.memref = padded.memref;
  view.offset = padded.offset;
  for (auto [axis, size, stride] :
       llvm::zip_equal(order, shape, padded.strides))
    std::tie(view.sizes[axis], view.strides[axis]) = std::tie(size, stride);
  auto write = cast<WriteOp>(output.op);
  write.getMemoryMutable().assign(b.getView(output, output.axes));
  write.setPadded(shape.back().factor);
  padded.sizes.back() = length;
  return std::array{b.views.toMemRef(padded), to};
}
