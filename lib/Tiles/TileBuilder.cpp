//===- TileBuilder.cpp - Builds the code of a tile op ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/LLVMCalls.h"
#include "Tiles/TileKernel.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::arith;
using plan::SharedLayout;

TileBuilder::TileBuilder(TileKernel &tiles, Operation *op)
    : ValueBuilder(tiles.kernel, op), tiles(tiles) {}

Value TileBuilder::both(Value lhs, Value rhs) {
  if (matchPattern(lhs, m_Constant()))
    std::swap(lhs, rhs);
  return make<AndIOp>(lhs, rhs);
}

Value TileBuilder::bitcast(Value value, Type type) {
  if (!isa<VectorType>(value.getType()))
    value = toVector(value);
  if (isa<VectorType>(type))
    return createOrFold<vector::BitCastOp>(type, value);
  return split(bitcast(value, VectorType::get(1, type))).front();
}

Value TileBuilder::round(Value value, Type element) {
  if (getElementTypeOrSelf(value) == element)
    return value;
  return arith::TruncFOp::create(*this, withElement(value.getType(), element),
                                 value);
}

Value TileBuilder::pin(Value word) {
  // ptxas decides for itself.
  if (getTarget().getVendor() != Vendor::AMD)
    return word;
  return callAssembly(*this, "", "=v,0", word, word.getType()).front();
}

Value TileBuilder::likely(Value condition) {
  if (getTarget().getVendor() == Vendor::Generic ||
      matchPattern(condition, m_Constant()))
    return condition;
  return LLVM::ExpectOp::create(*this, condition, boolean(true));
}

void TileBuilder::when(Value condition, function_ref<void()> onTrue,
                       function_ref<void()> onFalse) {
  if (APInt known; matchPattern(condition, m_ConstantInt(&known))) {
    if (function_ref<void()> taken = known.isOne() ? onTrue : onFalse)
      taken();
    return;
  }
  auto op = scf::IfOp::create(*this, condition, bool(onFalse));
  InsertionGuard guard(*this);
  setInsertionPoint(op.thenYield());
  onTrue();
  if (!onFalse)
    return;
  setInsertionPoint(op.elseYield());
  onFalse();
}

void TileBuilder::loop(Value from, Value to, unsigned step,
                       function_ref<void(Value)> body) {
  auto op = scf::ForOp::create(*this, from, to, i32(step));
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  body(op.getInductionVar());
}

void TileBuilder::barrier() { gpu::BarrierOp::create(*this); }

static Value view(TileBuilder &b, Value offset, Type type) {
  Value arena = b.tiles.arena;
  auto viewed = MemRefType::get(
      countElements(type), getElementTypeOrSelf(type), AffineMap(),
      cast<MemRefType>(arena.getType()).getMemorySpace());
  return memref::ViewOp::create(b, viewed, arena, b.toIndex(offset),
                                ValueRange());
}

static llvm::Align getSize(VectorType type) {
  return llvm::Align(type.getNumElements() * type.getElementTypeBitWidth() / 8);
}

Value TileBuilder::read(Value offset, Type type) {
  Value source = view(*this, offset, type), first = constant(getIndexType(), 0);
  if (auto vector = dyn_cast<VectorType>(type))
    return vector::LoadOp::create(*this, vector, source, first,
                                  /*nontemporal=*/false, getSize(vector));
  return memref::LoadOp::create(*this, source, first);
}

void TileBuilder::write(Value offset, Value value) {
  Value target = view(*this, offset, value.getType()),
        first = constant(getIndexType(), 0);
  if (auto vector = dyn_cast<VectorType>(value.getType()))
    vector::StoreOp::create(*this, value, target, first, /*nontemporal=*/false,
                            getSize(vector));
  else
    memref::StoreOp::create(*this, value, target, first);
}

Value TileBuilder::getAddress(Value offset) {
  return add(
      toI64(memref::ExtractAlignedPointerAsIndexOp::create(*this, tiles.arena)),
      toI64(offset));
}

Value TileBuilder::getLinear(const SharedLayout &layout, Value row,
                             Value column) {
  Value byte = mul(column, layout.elementBytes);
  Value offset = mul(row, layout.getRowPitch());
  if (layout.getNumPanels() == 1)
    return add(offset, byte);
  offset = add(offset, rem(byte, layout.panelBytes));
  return add(offset, mul(div(byte, layout.panelBytes), layout.getPanelPitch()));
}

Value TileBuilder::swizzle(const SharedLayout &layout, Value offset) {
  // Bits that move equally far move together.
  std::map<unsigned, unsigned> bitsByDistance;
  for (plan::Flip flip : layout.flips)
    bitsByDistance[flip.from - flip.to] |= 1U << flip.to;
  for (auto [distance, bits] : bitsByDistance)
    offset = make<XOrIOp>(offset,
                          make<AndIOp>(make<ShRUIOp>(offset, distance), bits));
  return offset;
}

Value TileBuilder::advance(const SharedLayout &layout, Value start, Value own,
                           unsigned rows, unsigned columns) {
  // What is added last becomes the instruction's immediate offset.
  unsigned step = layout.swizzle(layout.getLinear(rows, columns)),
           flipped = layout.getFlippedBits();
  return add(add(start, make<XOrIOp>(own, step & flipped)), step & ~flipped);
}

Value TileBuilder::getSubgroupPosition(unsigned dimension) {
  Cluster subgroups = tiles.layout[dimension].subgroups;
  return rem(div(tiles.subgroup, subgroups.stride), subgroups.size);
}

Value TileBuilder::getSubgroupStart(unsigned dimension, unsigned extent) {
  return mul(getSubgroupPosition(dimension),
             tiles.layout[dimension].getSubgroupStep(extent));
}

Value TileBuilder::getThreadStart(unsigned dimension, unsigned extent) {
  const plan::Axis &axis = tiles.layout[dimension];
  if (extent == 1)
    return i32(0);
  return add(getSubgroupStart(dimension, extent),
             mul(position(axis.lanes), axis.run));
}

Matrix TileBuilder::unpack(Value acc) {
  if (auto known = tiles.packed.find(acc); known != tiles.packed.end())
    return known->second;
  auto type = cast<AccType>(acc.getType());
  Matrix matrix = tiles.getShare(type);
  matrix.values = split(UnrealizedConversionCastOp::create(
                            *this, tiles.getRegisterType(type), acc)
                            .getResult(0));
  return matrix;
}

Value TileBuilder::pack(const Matrix &matrix, Type acc) {
  Value registers =
      join(matrix.values, tiles.getRegisterType(cast<AccType>(acc)));
  Value result =
      UnrealizedConversionCastOp::create(*this, acc, registers).getResult(0);
  tiles.packed[result] = matrix;
  return result;
}

Variable::Variable(TileKernel &tiles, Type type) {
  TileBuilder b = tiles.beforeStart(/*needsBarrier=*/false);
  // LLVM makes a register of it only if no branch comes before.
  b.setInsertionPointToStart(b.getInsertionBlock());
  memory = memref::AllocaOp::create(
      b, MemRefType::get(
             {}, type, AffineMap(),
             b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Private)));
  set(b, b.zero(type));
}

Value Variable::get(TileBuilder &b) const {
  return memref::LoadOp::create(b, memory);
}

void Variable::set(TileBuilder &b, Value value) const {
  memref::StoreOp::create(b, value, memory);
}

Value Variable::step(TileBuilder &b) const {
  Value old = get(b);
  set(b, b.add(old, 1));
  return old;
}
