//===- Views.cpp - Memrefs as strided memory ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Views.h"

#include "Offload/Offload.h"
#include "lanewise/Dialect/LaneOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

View View::getDense(Value memref, const Shape &shape) {
  View view = {memref, 0, shape, shape};
  for (size_t dimension : llvm::seq(shape.size()))
    view.strides[dimension] =
        multiply(ArrayRef(shape).drop_front(dimension + 1));
  return view;
}

bool View::isDense() const {
  Shape dense = getDense(memref, sizes).strides;
  return llvm::all_of(llvm::seq(sizes.size()), [&](size_t dimension) {
    return sizes[dimension] == 1 || strides[dimension] == dense[dimension];
  });
}

bool offload::hasAttribute(Value memref, StringRef name) {
  auto argument = dyn_cast<BlockArgument>(memref);
  if (!argument || !argument.getOwner()->isEntryBlock())
    return false;
  auto function = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp());
  return function && function.getArgAttr(argument.getArgNumber(), name);
}

Value offload::findBase(Value memref) {
  while (isa_and_present<memref::CastOp, memref::SubViewOp,
                         memref::ReinterpretCastOp, memref::ExpandShapeOp,
                         memref::CollapseShapeOp>(memref.getDefiningOp()) &&
         isa<MemRefType>(memref.getDefiningOp()->getOperand(0).getType()))
    memref = memref.getDefiningOp()->getOperand(0);
  return memref;
}

bool offload::startsAligned(Value memref) {
  memref = findBase(memref);
  Operation *op = memref.getDefiningOp();
  if (auto promise = dyn_cast_if_present<memref::AssumeAlignmentOp>(op))
    return promise.getAlignment() % kVectorBytes == 0;
  return isa_and_present<memref::AllocOp, DeviceGlobalOp>(op) ||
         (cast<MemRefType>(memref.getType()).getLayout().isIdentity() &&
          (hasAttribute(memref, kTensorAttrName) ||
           hasAttribute(memref, kResultAttrName)));
}

/// The stride of the dimension into which `group` merges, if it has one.
static std::optional<Size> mergeStrides(const View &view,
                                        ArrayRef<int64_t> group) {
  std::optional<Size> first, next;
  for (int64_t part : llvm::reverse(group)) {
    if (view.sizes[part] == 1)
      continue;
    if (next && view.strides[part] != *next)
      return std::nullopt;
    first = first.value_or(view.strides[part]);
    next = view.strides[part] * view.sizes[part];
  }
  return first.value_or(1);
}

/// The offset and the strides of the result of `op`, from those of its source.
std::optional<View> Views::follow(Operation *op) {
  using Result = std::optional<View>;
  return TypeSwitch<Operation *, Result>(op)
      .Case([&](memref::CastOp cast) { return describe(cast.getSource()); })
      .Case([&](memref::ReinterpretCastOp cast) {
        return View{findBase(cast),
                    sizes.of(cast.getMixedOffsets().front()),
                    {},
                    llvm::map_to_vector<4>(
                        cast.getMixedStrides(),
                        [&](OpFoldResult stride) { return sizes.of(stride); })};
      })
      .Case([&](memref::ExpandShapeOp expand) {
        View view = describe(expand.getSrc());
        Shape shape = sizes.getShape(expand), strides(shape.size(), 1);
        for (auto [group, stride] :
             llvm::zip(expand.getReassociationIndices(), view.strides))
          for (int64_t part : group)
            strides[part] =
                stride *
                multiply(ArrayRef(shape).slice(part + 1, group.back() - part));
        view.strides = strides;
        return view;
      })
      .Case([&](memref::CollapseShapeOp collapse) -> Result {
        View source = describe(collapse.getSrc()),
             view = {source.memref, source.offset};
        for (ArrayRef<int64_t> group : collapse.getReassociationIndices()) {
          std::optional<Size> stride = mergeStrides(source, group);
          if (!stride)
            return std::nullopt;
          view.strides.push_back(*stride);
        }
        return view;
      })
      .Case([&](memref::SubViewOp slice) {
        View source = describe(slice.getSource()),
             view = {source.memref, source.offset};
        llvm::SmallBitVector dropped = slice.getDroppedDims();
        for (auto [dimension, stride, first, step] :
             llvm::enumerate(source.strides, slice.getMixedOffsets(),
                             slice.getMixedStrides())) {
          view.offset = sizes.add(b, view.offset, sizes.of(first) * stride);
          if (!dropped[dimension])
            view.strides.push_back(stride * sizes.of(step));
        }
        return view;
      })
      .Default(std::nullopt);
}

View Views::describe(Value memref) {
  auto type = cast<MemRefType>(memref.getType());
  View view = View::getDense(findBase(memref), sizes.getShape(memref));
  if (type.getLayout().isIdentity())
    return view;
  auto [strides, offset] = type.getStridesAndOffset();
  std::optional<View> followed =
      view.memref == memref ? std::nullopt : follow(memref.getDefiningOp());
  if (!followed) {
    auto parts = memref::ExtractStridedMetadataOp::create(b, memref);
    followed = View{{}, sizes.of(parts.getOffset())};
    for (Value stride : parts.getStrides())
      followed->strides.push_back(sizes.of(stride));
  }
  view.offset = ShapedType::isStatic(offset) ? offset : followed->offset;
  for (auto [stride, given, own] :
       llvm::zip_equal(view.strides, strides, followed->strides))
    stride = ShapedType::isStatic(given) ? given : own;
  return view;
}

View Views::allocate(const Shape &shape, Type element) {
  return View::getDense(
      memref::AllocOp::create(b, sizes.buildMixed(b, shape), element), shape);
}

Value Views::toMemRef(const View &view) {
  auto source = cast<MemRefType>(view.memref.getType());
  SmallVector<int64_t> strides = getStaticShape(view.strides);
  auto type =
      MemRefType::get(getStaticShape(view.sizes), source.getElementType(),
                      MemRefLayoutAttrInterface(), source.getMemorySpace());
  bool isDense = view.offset == 0 &&
                 view.strides == View::getDense({}, view.sizes).strides;
  if (isDense && type == source && sizes.getShape(view.memref) == view.sizes)
    return view.memref;
  // The strides that a dense type implies are not those of an empty shape.
  if (!isDense || type.getStridesAndOffset().first != strides)
    type = MemRefType::Builder(type).setLayout(
        b.getAttr<StridedLayoutAttr>(view.offset.getStatic(), strides));
  // Upstream folds a view of static shape away if it has the type of its
  // source, even where the strides that the type leaves open are others.
  if (type.hasStaticShape() && ShapedType::isDynamicShape(strides))
    type = MemRefType::Builder(type).setLayout(
        b.getAttr<StridedLayoutAttr>(ShapedType::kDynamic, strides));
  OpFoldResult offset = sizes.buildMixed(b, view.offset);
  SmallVector<OpFoldResult> shape = sizes.buildMixed(b, view.sizes);
  return memref::ReinterpretCastOp::create(b, type, view.memref, offset, shape,
                                           sizes.buildMixed(b, view.strides));
}
