//===- HostBuilder.cpp - Host code about a fusion's memory ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Emit/HostBuilder.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

HostBuilder::HostBuilder(FusionOp op, const Target &target, bool allowsTf32,
                         Sizes &sizes)
    : CodeBuilder(op.getLoc(), op), op(op), target(target),
      allowsTf32(allowsTf32), sizes(sizes), views(*this, sizes) {}

Fusion HostBuilder::describe(Block &part) {
  Fusion fusion(part, sizes);
  fusion.describe(*this, sizes);
  return fusion;
}

Value HostBuilder::onHost(function_ref<Value()> build) {
  InsertionGuard guard(*this);
  if (host.isSet())
    restoreInsertionPoint(host);
  return build();
}

Expression HostBuilder::getSize(const Size &size) {
  if (!host.isSet())
    return sizes.build(*this, size);
  Value &known = sizeValues[size];
  if (!known)
    known = onHost([&] { return sizes.build(*this, size); });
  return of(known);
}

Expression HostBuilder::isMultiple(const Size &size, unsigned number) {
  if (size.isMultipleOf(number))
    return truth(true);
  return of(onHost([&] { return sizes.build(*this, size) % number == 0; }));
}

Size HostBuilder::addSizes(const Size &lhs, const Size &rhs) {
  Size sum;
  onHost([&] { return sum = sizes.add(*this, lhs, rhs), Value(); });
  return sum;
}

Value HostBuilder::getView(const Access &access, ArrayRef<int> axes) {
  View own = {access.view.memref, access.view.offset};
  for (int axis : axes) {
    own.sizes.push_back(access.view.sizes[axis]);
    own.strides.push_back(access.view.strides[axis]);
  }
  Value &view = viewValues[{own.memref.getAsOpaquePointer(), own.offset,
                            own.sizes, own.strides}];
  if (view && host.isSet())
    return view;
  return view = getView(own, /*hidesStrides=*/false);
}

Value HostBuilder::getView(const View &view, bool hidesStrides) {
  return onHost([&]() -> Value {
    Value memref = views.toMemRef(view);
    if (!hidesStrides)
      return memref;
    MemRefType open =
        MemRefType::Builder(cast<MemRefType>(memref.getType()))
            .setLayout(getAttr<StridedLayoutAttr>(
                ShapedType::kDynamic,
                SmallVector(view.sizes.size(), ShapedType::kDynamic)));
    return createOrFold<memref::CastOp>(open, memref);
  });
}

int offload::findContiguousAxis(const Access &access, Axes axes) {
  for (int axis : llvm::reverse(access.axes))
    if ((getAxes(axis) & axes) && access.view.strides[axis] == 1)
      return axis;
  return kNoAxis;
}

SmallVector<int> offload::orderAxes(const Access &access, Axes axes) {
  int last = findContiguousAxis(access, axes);
  SmallVector<int> order = llvm::filter_to_vector(access.axes, [&](int axis) {
    return (getAxes(axis) & axes) && axis != last;
  });
  if (last != kNoAxis)
    order.push_back(last);
  return order;
}

SmallVector<int> offload::orderAllAxes(const Access &access, Axes axes) {
  SmallVector<int> order = listAxes(axes & ~getAxes(access.axes));
  order.append(orderAxes(access, axes));
  return order;
}

unsigned offload::getElementBytes(const Access &access) {
  Type type = getElementTypeOrSelf(access.view.memref);
  return type.isIntOrFloat() ? llvm::divideCeil(type.getIntOrFloatBitWidth(), 8)
                             : 8;
}

/// Elements that do not fill their bytes are packed in a vector, but not in a
/// memref.
bool offload::takesVectors(const Access &access, int axis) {
  Type type = getElementTypeOrSelf(access.view.memref);
  return axis != kNoAxis && findContiguousAxis(access, ~Axes(0)) == axis &&
         type.isIntOrFloat() &&
         llvm::is_contained({8U, 16U, 32U, 64U}, type.getIntOrFloatBitWidth());
}

llvm::Align offload::getAlignment(const Access &access, unsigned elements) {
  return llvm::Align(
      std::min(elements * getElementBytes(access), kVectorBytes));
}

bool offload::takesAlignedVectors(const Access &access, Packet packet) {
  const View &view = access.view;
  return takesVectors(access, packet.axis) && startsAligned(view.memref) &&
         view.offset.isMultipleOf(packet.width) &&
         access.shifts.lookup_or(packet.axis, 0).isMultipleOf(packet.width) &&
         llvm::all_of(access.axes, [&](int axis) {
           return axis == packet.axis ||
                  view.strides[axis].isMultipleOf(packet.width);
         });
}

Expression HostBuilder::isAligned(const Access &access, int axis,
                                  unsigned elements) {
  Expression result = isMultiple(access.view.offset, elements);
  for (int other : access.axes)
    if (other != axis)
      result = isMultiple(access.view.strides[other], elements) & result;
  if (startsAligned(access.view.memref) || elements == 1)
    return result;
  return of(onHost([&] {
    Expression address = of(memref::ExtractAlignedPointerAsIndexOp::create(
        *this, access.view.memref));
    return (address % getAlignment(access, elements).value() == 0) & result;
  }));
}

HostBuilder::Widths HostBuilder::findWidths(const Fusion &fusion,
                                            ArrayRef<int> axes, Axes unread,
                                            Axes sizing) {
  SmallVector<std::pair<const Access *, int>> runs;
  unsigned bytes = 0;
  for (const Access &access : llvm::concat<const Access>(
           fusion.inputs, fusion.gathers, fusion.outputs))
    for (int axis : axes) {
      if (!takesVectors(access, axis) || (getAxes(access.axes) & unread))
        continue;
      // A gather takes single elements where it must, and holds no other back.
      if (!fusion.findGather(access.element) || isa<WriteOp>(access.op))
        runs.emplace_back(&access, axis);
      if (contains(getAxes(access.axes), sizing))
        bytes = std::max(bytes, getElementBytes(access));
    }
  auto isScalar = [](Type type) { return type.isIntOrIndexOrFloat(); };
  if (bytes == 0 ||
      !llvm::all_of(ValueRange(fusion.getResults()).getTypes(), isScalar) ||
      !llvm::all_of(*fusion.body, [&](Operation &inner) {
        return llvm::all_of(inner.getResultTypes(), isScalar);
      }))
    return {};
  for (Widths widths = {kVectorBytes / bytes};; widths.sure /= 2) {
    Expression fits = truth(true);
    for (int axis : axes)
      fits = isMultiple(fusion.sizes[axis], widths.sure) & fits;
    for (auto [access, axis] : runs)
      fits = isAligned(*access, axis, widths.sure) & fits;
    if (matchPattern(Value(fits), m_One()))
      return widths;
    if (!widths.condition && !matchPattern(Value(fits), m_Zero()))
      std::tie(widths.hoped, widths.condition) = std::pair(widths.sure, fits);
  }
}

void HostBuilder::withWidths(const Fusion &fusion, ArrayRef<int> axes,
                             function_ref<void(unsigned)> use, Axes unread,
                             Axes sizing) {
  Widths widths = findWidths(fusion, axes, unread, sizing);
  if (!widths.condition)
    return use(widths.sure);
  when(widths.condition, [&] { use(widths.hoped); }, [&] { use(widths.sure); });
}
