//===- Box.cpp - The loads and stores of one box --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Window/Box.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

static SmallVector<const Access *> listRegular(const Fusion &fusion) {
  SmallVector<const Access *> all;
  for (const Access &access :
       llvm::concat<const Access>(fusion.inputs, fusion.outputs))
    if (isRegular(access))
      all.push_back(&access);
  return all;
}

/// The elements from the first of `access` to its last.
static Expression measure(HostBuilder &b, const Access &access) {
  Expression span = b.index(1);
  for (const MemoryAxis &dimension : listDimensions(access))
    span =
        (b.getSize(access.view.sizes[dimension.axis]).apply<arith::MaxUIOp>(1) -
         1) *
            b.getSize(access.view.strides[dimension.axis]) +
        span;
  return span;
}

Expression offload::fitsNarrowIndices(HostBuilder &b, const Fusion &fusion) {
  // This leaves room for the boxes and the threads that pass an end.
  constexpr int64_t kMostCount = 1 << 30, kLongestBox = 128;
  Expression fits =
      (b.getSize(fusion.getSize(fusion.kept)) < kMostCount) &
      (b.getSize(fusion.getSize(fusion.getAllAxes() & ~fusion.kept)) <
       kMostCount);
  for (const Access *access : listRegular(fusion)) {
    fits = (measure(b, *access) < INT32_MAX) & fits;
    for (const MemoryAxis &dimension : listDimensions(*access)) {
      fits =
          (b.getSize(access->view.strides[dimension.axis]) < INT32_MAX) & fits;
      if (!dimension.isWindow)
        continue;
      Expression reach = b.index(std::abs(dimension.before));
      for (auto [axis, step] : dimension.terms)
        reach = (b.getSize(fusion.sizes[axis]) + kLongestBox) * step + reach;
      fits = (reach < INT32_MAX) &
             (b.getSize(access->view.sizes[dimension.axis]) != 0) & fits;
    }
  }
  return fits;
}

Expression offload::fitsVectors(HostBuilder &b, const WindowTiling &tiling) {
  Expression fits = b.truth(true);
  for (const Access *access : listRegular(tiling.fusion))
    if (unsigned width = tiling.getWidth(*access); width > 1) {
      int axis = findContiguousAxis(*access, ~Axes(0));
      fits = b.isMultiple(access->view.sizes[axis], width) &
             b.isAligned(*access, axis, width) & fits;
    }
  return fits;
}

Box::Box(KernelBuilder &b, const WindowTiling &tiling, const Access *partial)
    : b(b), tiling(tiling), origins(tiling.extents.size()),
      indices(tiling.extents.size()) {
  SmallVector<const Access *> all = listRegular(tiling.fusion);
  if (partial)
    all.push_back(partial);
  for (const Access *access : all) {
    Footprint &own = footprints[access];
    own.dimensions = listDimensions(*access);
    for (const MemoryAxis &dimension : own.dimensions)
      own.pieces.push_back(tiling.listPieces(*access, dimension));
    if (tiling.plan.bits == 32 && access != partial)
      own.flat = b.views.toMemRef({access->view.memref,
                                   access->view.offset,
                                   {b.sizes.of(Value(measure(b, *access)))},
                                   {Size(1)}});
  }
}

Expression Box::narrow(Value index) const {
  return Expression(b, index).resize(b.getIntegerType(tiling.plan.bits));
}

Expression Box::count(ArrayRef<int> axes) const {
  Expression all = b.index(1);
  for (int axis : axes)
    all = divideUp(b.getSize(tiling.fusion.sizes[axis]), tiling.extents[axis]) *
          all;
  return all;
}

void Box::moveTo(Expression number, ArrayRef<int> axes) {
  number = b.of(number);
  for (int axis : axes) {
    Expression own = number;
    if (size_t(axis) < tiling.fusion.sizes.size() && tiling.isWhole(axis)) {
      own = number.of(0);
    } else if (axis != axes.back()) {
      // A loop over no boxes takes no step.
      Expression boxes = narrow(count(axis)).apply<arith::MaxUIOp>(1);
      own = number % boxes;
      number = number / boxes;
    }
    origins[axis] = own = own * tiling.extents[axis];
    indices[axis].clear();
    for (int64_t offset : llvm::seq(tiling.extents[axis]))
      indices[axis].push_back((own + offset).toIndex());
  }
}

SmallVector<Offsets> Box::listPlaces(ArrayRef<int> axes, Packet packet) const {
  SmallVector<Offsets> all = {Offsets(origins.size(), 0)};
  for (int axis : axes) {
    size_t count = all.size();
    int64_t step = axis == packet.axis ? packet.width : 1;
    for (int64_t offset = step; offset < tiling.extents[axis]; offset += step)
      for (size_t number : llvm::seq(count)) {
        Offsets own = all[number];
        own[axis] = offset;
        all.push_back(own);
      }
  }
  return all;
}

Tuple Box::getPlace(const Offsets &at) const {
  Tuple place;
  for (auto [own, offset] : llvm::zip(llvm::drop_end(indices), at))
    place.push_back(own.empty() ? Value() : own[offset]);
  return place;
}

Expression Box::isInside(const Offsets &at, ArrayRef<int> axes) const {
  Expression all = b.truth(true);
  for (int axis : axes)
    if (tiling.mayPassEnd(axis, at[axis]))
      all = (b.of(origins[axis]) + at[axis] <
             narrow(b.getSize(tiling.fusion.sizes[axis]))) &
            all;
  return all;
}

Box::Address Box::locate(const Access &access, ArrayRef<Piece> pieces) {
  const View &view = access.view;
  const Footprint &footprint = footprints[&access];
  Address address = {Tuple(view.sizes.size()), b.truth(true), {}};
  // The constant stays apart, so that it becomes part of the instruction.
  Expression sum = narrow(b.index(0));
  int64_t constant = 0, divisor = view.offset.factor;
  for (auto [dimension, piece] :
       llvm::zip_equal(footprint.dimensions, pieces)) {
    const Size &stride = view.strides[dimension.axis];
    Expression index = sum.of(0);
    int64_t rest = piece.offset, multiple = rest;
    for (auto [axis, step] : dimension.terms) {
      index = index.of(origins[axis]) * step + index;
      if (!matchPattern(origins[axis], m_Zero()))
        multiple = std::gcd(multiple, tiling.extents[axis] * step);
    }
    auto [isEarly, isLate] = tiling.findOverhang(access, dimension, piece);
    if (isEarly || isLate || !stride.getConstant() || !footprint.flat)
      index = index + std::exchange(rest, 0);
    if (isEarly || isLate) {
      Expression size = narrow(b.getSize(view.sizes[dimension.axis]));
      address.isInside = (b.of(index) < size) & address.isInside;
      index = isEarly ? index.apply<arith::MaxSIOp>(0) : index;
      index = isLate ? index.apply<arith::MinSIOp>(size - piece.width) : index;
      multiple = piece.width;
    }
    address.indices[dimension.axis] = index.toIndex();
    sum = index * narrow(b.getSize(stride)) + sum;
    constant += rest * stride.factor;
    divisor = std::gcd(divisor, multiple * stride.factor);
  }
  if (footprint.flat)
    address.indices = {sum.toIndex() + constant};
  // LLVM joins neighbouring accesses whose alignment allows it.
  address.alignment = std::max(
      getAlignment(access, pieces.empty() ? 1 : pieces.back().width),
      getAlignment(access, startsAligned(view.memref)
                               ? std::gcd<int64_t>(divisor, kVectorBytes)
                               : 1));
  return address;
}

Value Box::load(const Access &input, ArrayRef<Piece> pieces) {
  const Footprint &footprint = footprints[&input];
  Address address = locate(input, pieces);
  Packet packet;
  if (!pieces.empty())
    packet = {footprint.dimensions.back().axis, pieces.back().width};
  auto take = [&]() -> Value {
    if (!footprint.flat)
      return b.load(input, address.indices, packet);
    if (packet.width == 1)
      return memref::LoadOp::create(b, footprint.flat, address.indices,
                                    /*nontemporal=*/false, address.alignment);
    return vector::LoadOp::create(
        b, VectorType::get(packet.width, input.getElementType()),
        footprint.flat, address.indices, /*nontemporal=*/false,
        address.alignment);
  };
  if (!input.fill)
    return take();
  Value fill = b.broadcast(arith::ConstantOp::create(b, input.fill), packet);
  // Wide indices also serve for an empty image, which has no nearest place.
  if (!footprint.flat || matchPattern(Value(address.isInside), m_Zero()))
    return b.choose(
        address.isInside, [&] { return Tuple{take()}; },
        [&] { return Tuple{fill}; })[0];
  return b.of(fill).unless(address.isInside, take());
}

void Box::store(const Access &output, ArrayRef<Piece> pieces, Value value) {
  const Footprint &footprint = footprints[&output];
  Address address = locate(output, pieces);
  b.when(address.isInside, [&] {
    if (!footprint.flat)
      b.store(output, value, address.indices,
              pieces.empty() ? Packet()
                             : Packet{footprint.dimensions.back().axis,
                                      pieces.back().width});
    else if (isa<VectorType>(value.getType()))
      vector::StoreOp::create(b, value, footprint.flat, address.indices,
                              /*nontemporal=*/false, address.alignment);
    else
      memref::StoreOp::create(b, value, footprint.flat, address.indices,
                              /*nontemporal=*/false, address.alignment);
  });
}

std::pair<Value, int64_t> Box::find(const Access &input, const Offsets &at,
                                    Type element) {
  const Footprint &footprint = footprints[&input];
  SmallVector<Piece> pieces;
  Offsets key;
  int64_t slot = 0;
  for (auto [dimension, all] :
       llvm::zip_equal(footprint.dimensions, footprint.pieces)) {
    int64_t offset = -dimension.before;
    for (auto [axis, step] : dimension.terms)
      offset += at[axis] * step;
    pieces.push_back(*llvm::partition_point(
        all, [&](Piece own) { return own.offset + own.width <= offset; }));
    key.push_back(pieces.back().offset);
    slot = offset - key.back();
  }
  Value &own = loaded[{&input, nullptr, key}];
  own = own ? own : load(input, pieces);
  Value &wide = loaded[{&input, element.getAsOpaquePointer(), key}];
  wide = wide ? wide : convertTo(b, own, element);
  return {wide, slot};
}

Value Box::extract(Value vector, int64_t slot) {
  if (!isa<VectorType>(vector.getType()))
    return vector;
  Value &known = extracted[{vector, slot}];
  return known =
             known ? known : b.createOrFold<vector::ExtractOp>(vector, slot);
}

/// The vector of the elements at some slots of other vectors, or the only one.
static Value assemble(KernelBuilder &b,
                      ArrayRef<std::pair<Value, int64_t>> parts,
                      function_ref<Value(Value, int64_t)> extract) {
  Value first = parts.front().first;
  if (parts.size() == 1)
    return extract(first, parts.front().second);
  auto type =
      VectorType::get(int64_t(parts.size()), getElementTypeOrSelf(first));
  if (first.getType() == type &&
      llvm::all_of(llvm::enumerate(parts), [&](auto each) {
        return each.value() == std::pair(first, int64_t(each.index()));
      }))
    return first;
  return vector::FromElementsOp::create(
      b, type, llvm::map_to_vector(parts, [&](auto part) {
        return extract(part.first, part.second);
      }));
}

Value Box::read(const Access &input, Offsets at, Packet packet, Type element) {
  SmallVector<std::pair<Value, int64_t>> parts = {find(input, at, element)};
  if (tiling.fusion.getAxes(input.element) & getAxes(packet.axis))
    while (parts.size() < packet.width) {
      ++at[packet.axis];
      parts.push_back(find(input, at, element));
    }
  return assemble(b, parts,
                  [&](Value own, int64_t slot) { return extract(own, slot); });
}

void Box::write(const Access &output, Packet packet,
                function_ref<Value(const Offsets &)> get) {
  const Footprint &footprint = footprints[&output];
  SmallVector<int> axes = llvm::map_to_vector(
      llvm::reverse(footprint.dimensions),
      [](const MemoryAxis &dimension) { return dimension.axis; });
  Packet run;
  if (!axes.empty())
    run = {axes.front(), footprint.pieces.back().front().width};
  for (Offsets at : listPlaces(axes, run)) {
    SmallVector<Piece> pieces;
    for (int axis : llvm::reverse(axes))
      pieces.push_back({at[axis], axis == run.axis ? run.width : 1});
    SmallVector<std::pair<Value, int64_t>> parts;
    for (unsigned number : llvm::seq(run.width)) {
      Offsets first = at;
      if (number != 0)
        first[run.axis] += number;
      int64_t slot = packet.width == 1 ? 0 : first[packet.axis] % packet.width;
      if (slot != 0)
        first[packet.axis] -= slot;
      parts.emplace_back(get(first), slot);
    }
    store(output, pieces, assemble(b, parts, [&](Value own, int64_t slot) {
            return extract(own, slot);
          }));
  }
}
