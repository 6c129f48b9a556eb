//===- ValueBuilder.cpp - Shorthands for per-lane arithmetic --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/ValueBuilder.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/DataLayoutInterfaces.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::arith;
using plan::LaneSet;

unsigned ValueBuilder::getElementWidth(Type type) {
  Type element = getElementTypeOrSelf(type);
  if (!element.isIndex())
    return element.getIntOrFloatBitWidth();
  return DataLayout::closest(kernel->getOp()).getTypeSizeInBits(element);
}

Type ValueBuilder::getBitsType(Type type) {
  return withElement(type, getIntegerType(getElementWidth(type)));
}

Value ValueBuilder::constant(Type type, TypedAttr element) {
  if (auto vector = dyn_cast<VectorType>(type))
    element = DenseElementsAttr::get(vector, Attribute(element));
  return ConstantOp::create(*this, element);
}

Value ValueBuilder::constant(Type type, const APInt &value) {
  return constant(type, getIntegerAttr(getElementTypeOrSelf(type), value));
}

Value ValueBuilder::constant(Type type, int64_t value) {
  Type element = getElementTypeOrSelf(type);
  unsigned width = element.isIndex() ? IndexType::kInternalStorageBitWidth
                                     : element.getIntOrFloatBitWidth();
  return constant(type, APInt(64, value).sextOrTrunc(width));
}

Tuple ValueBuilder::select(Value condition, const Tuple &onTrue,
                           const Tuple &onFalse) {
  Tuple results;
  for (auto [lhs, rhs] : llvm::zip_equal(onTrue, onFalse))
    results.push_back(select(condition, lhs, rhs));
  return results;
}

Value ValueBuilder::resize(Value value, Type type, bool isSigned) {
  if (value.getType() == type)
    return value;
  if (getElementTypeOrSelf(value).isIndex() ||
      getElementTypeOrSelf(type).isIndex())
    return isSigned ? createOrFold<IndexCastOp>(type, value)
                    : createOrFold<IndexCastUIOp>(type, value);
  if (getElementWidth(type) < getElementWidth(value.getType()))
    return createOrFold<TruncIOp>(type, value);
  return isSigned ? createOrFold<ExtSIOp>(type, value)
                  : createOrFold<ExtUIOp>(type, value);
}

/// Between two types of one width, of which one is a signless integer.
static Value reinterpret(ValueBuilder &builder, Value value, Type type) {
  Type from = getElementTypeOrSelf(value), to = getElementTypeOrSelf(type);
  if (from.isSignlessIntOrIndex() && to.isSignlessIntOrIndex())
    return builder.resize(value, type, /*isSigned=*/true);
  if (isa<FloatType>(from) || isa<FloatType>(to))
    return builder.createOrFold<BitcastOp>(type, value);
  // `si32` and `i32` become the same LLVM type, and the cast then folds.
  return UnrealizedConversionCastOp::create(builder, type, value).getResult(0);
}

Value ValueBuilder::toBits(Value value) {
  return reinterpret(*this, value, getBitsType(value.getType()));
}

Value ValueBuilder::fromBits(Value bits, Type type) {
  return reinterpret(*this, bits, type);
}

Tuple ValueBuilder::split(Value value) {
  auto type = dyn_cast<VectorType>(value.getType());
  if (!type)
    return {value};
  Tuple elements;
  for (int64_t number : llvm::seq(type.getNumElements()))
    elements.push_back(
        createOrFold<vector::ExtractOp>(value, getPosition(type, number)));
  return elements;
}

Value ValueBuilder::join(ArrayRef<Value> elements, Type result) {
  auto type = dyn_cast<VectorType>(result);
  if (!type)
    return elements.front();
  if (type.getRank() <= 1)
    return createOrFold<vector::FromElementsOp>(type, elements);
  Value joined = zero(type);
  for (auto [number, element] : llvm::enumerate(elements))
    joined = vector::InsertOp::create(*this, element, joined,
                                      getPosition(type, int64_t(number)));
  return joined;
}

Tuple ValueBuilder::regroup(ArrayRef<Value> values, Type type) {
  Type given = values.front().getType();
  if (given == type)
    return Tuple(values);
  unsigned from = getElementWidth(given), to = getElementWidth(type),
           wider = std::max(from, to);
  Tuple results;
  for (; !values.empty(); values = values.drop_front(wider / from))
    results.append(split(createOrFold<vector::BitCastOp>(
        VectorType::get(wider / to, type),
        toVector(values.take_front(wider / from)))));
  return results;
}

Value ValueBuilder::laneId() {
  return resize(gpu::LaneIdOp::create(*this, getIndexAttr(getWaveSize())),
                getI32Type());
}

Value ValueBuilder::position(Cluster cluster) {
  return make<ShRUIOp>(make<AndIOp>(laneId(), cluster.getBits()),
                       llvm::Log2_32(cluster.stride));
}

Value ValueBuilder::laneAt(Cluster cluster, Value position) {
  return make<OrIOp>(
      make<AndIOp>(laneId(), (getWaveSize() - 1) & ~cluster.getBits()),
      make<ShLIOp>(position, llvm::Log2_32(cluster.stride)));
}

Value ValueBuilder::blockSize(unsigned dimension) {
  if (const auto &sizes = kernel->getBlockSize())
    return i32((*sizes)[dimension]);
  return resize(gpu::BlockDimOp::create(*this, gpu::Dimension(dimension)),
                getI32Type());
}

Value ValueBuilder::threadId() {
  Value id = i32(0);
  const auto &sizes = kernel->getBlockSize();
  for (unsigned dimension : {2, 1, 0}) {
    if (sizes && (*sizes)[dimension] == 1)
      continue;
    Value part = gpu::ThreadIdOp::create(*this, gpu::Dimension(dimension));
    id = make<MulIOp>(id, blockSize(dimension));
    id = make<AddIOp>(resize(part, getI32Type()), id);
  }
  return id;
}

Value ValueBuilder::numThreads() {
  Value count = blockSize(0);
  for (unsigned dimension : {1, 2})
    count = make<MulIOp>(count, blockSize(dimension));
  return count;
}

Value ValueBuilder::subgroupId() {
  return make<ShRUIOp>(threadId(), llvm::Log2_32(getWaveSize()));
}

Value ValueBuilder::numSubgroups() {
  return make<ShRUIOp>(make<AddIOp>(numThreads(), getWaveSize() - 1),
                       llvm::Log2_32(getWaveSize()));
}

Value ValueBuilder::evaluate(const plan::LaneFormula &formula) {
  using Op = plan::LaneFormula::Op;
  SmallVector<Value> values;
  auto build = [&](const plan::LaneFormula::Node &node) -> Value {
    switch (node.op) {
    case Op::Lane:
      return laneId();
    case Op::Constant:
      return i32(int64_t(node.bits));
    case Op::And:
      return make<AndIOp>(values[node.lhs], values[node.rhs]);
    case Op::Or:
      return make<OrIOp>(values[node.lhs], values[node.rhs]);
    case Op::Xor:
      return make<XOrIOp>(values[node.lhs], values[node.rhs]);
    case Op::Add:
      return make<AddIOp>(values[node.lhs], values[node.rhs]);
    case Op::Mul:
      return make<MulIOp>(values[node.lhs], values[node.rhs]);
    case Op::Shl:
      return make<ShLIOp>(values[node.lhs], values[node.rhs]);
    case Op::Shr:
      return make<ShRUIOp>(values[node.lhs], values[node.rhs]);
    case Op::Lookup: {
      Value table = constant(getI64Type(), int64_t(node.bits));
      return resize(
          make<ShRUIOp>(table, resize(values[node.lhs], getI64Type())),
          getI32Type());
    }
    case Op::Pick:
      return select(isLaneIn(node.bits), values[node.lhs], i32(0));
    }
    llvm_unreachable("unknown formula node");
  };
  for (const plan::LaneFormula::Node &node : formula.getNodes())
    values.push_back(build(node));
  return values.back();
}

/// The stock conversion to NVVM leaves these `math` ops behind.
template <typename MathOp, typename LLVMOp, typename... Flags>
static Value count(ValueBuilder &builder, Value mask, Flags... flags) {
  Value result = builder.getTarget().getVendor() == Vendor::Generic ||
                         matchPattern(mask, m_Constant())
                     ? builder.createOrFold<MathOp>(mask)
                     : LLVMOp::create(builder, mask.getType(), mask, flags...);
  return builder.resize(result, builder.getI32Type());
}

Value ValueBuilder::countBits(Value mask) {
  return count<math::CtPopOp, LLVM::CtPopOp>(*this, mask);
}

Value ValueBuilder::lowestBit(Value mask) {
  return count<math::CountTrailingZerosOp, LLVM::CountTrailingZerosOp>(
      *this, mask, /*flags=*/false);
}

Value ValueBuilder::highestBit(Value mask) {
  Value zeros = count<math::CountLeadingZerosOp, LLVM::CountLeadingZerosOp>(
      *this, mask, /*flags=*/false);
  return make<SubIOp>(i32(getWaveSize() - 1), zeros);
}

Value ValueBuilder::isLaneIn(LaneSet lanes) {
  unsigned waveSize = getWaveSize();
  LaneSet all = plan::allLanes(waveSize);
  lanes &= all;
  if (lanes == 0 || lanes == all)
    return boolean(lanes != 0);
  // The bits of the lane id that matter.
  unsigned bits = 0;
  for (unsigned bit = 1; bit < waveSize; bit *= 2) {
    LaneSet upper = plan::lanesWithBit(waveSize, bit);
    bits |= (lanes & upper) >> bit != (lanes & ~upper) ? bit : 0;
  }
  Value key = make<AndIOp>(laneId(), bits);
  unsigned firstIn = llvm::countr_zero(lanes),
           firstOut = llvm::countr_one(lanes);
  for (auto test : {std::pair(Predicate::eq, firstIn),
                    {Predicate::ne, firstOut},
                    {Predicate::uge, firstIn},
                    {Predicate::ult, firstOut}})
    if (lanes == plan::lanesWhere(waveSize, [&](unsigned lane) {
          return applyCmpPredicate(test.first, APInt(32, lane & bits),
                                   APInt(32, test.second));
        }))
      return compare(test.first, key, test.second);
  Value shifted = make<ShRUIOp>(mask(lanes), resize(key, getMaskType()));
  return compare(Predicate::ne, make<AndIOp>(shifted, 1), 0);
}

Value ValueBuilder::maskAround(Value lane, unsigned bits) {
  LaneSet first = plan::lanesWhere(
      getWaveSize(), [&](unsigned other) { return !(other & ~bits); });
  Value base = make<AndIOp>(lane, (getWaveSize() - 1) & ~bits);
  return make<ShLIOp>(mask(first), resize(base, getMaskType()));
}

Value ValueBuilder::maskBefore(bool reverse) {
  Value lane = resize(laneId(), getMaskType());
  return reverse ? make<ShLIOp>(mask(~LaneSet(1)), lane)
                 : invert(make<ShLIOp>(mask(~LaneSet(0)), lane));
}
