//===- MatrixBuilder.cpp - One subgroup's matrices ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Subgroup/MatrixBuilder.h"

#include "Dialect/TileElements.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

const MatrixInstruction *MatrixBuilder::findInstruction(Type element,
                                                        bool allowsTf32) const {
  if (!fitsTile(element))
    return nullptr;
  for (Engine engine : {Engine::MmaSync, Engine::Mfma, Engine::Wmma})
    if (const MatrixInstruction *found = plan::findInstruction(
            getTarget(), engine, getElement(element, allowsTf32)))
      return found;
  return nullptr;
}

TileLayout MatrixBuilder::getLayout(const MatrixInstruction *instruction,
                                    unsigned operand, Place shape) const {
  TileLayout layout =
      instruction ? instruction->getFragment(operand, getWaveSize())
                  : planResult(Engine::Plain, getWaveSize(), 1, {16, 16}, false)
                        .value_or(TileLayout());
  for (unsigned dim : {0, 1})
    layout.repeat(dim, llvm::divideCeil(shape[dim], layout.getSize(dim)));
  return layout;
}

Spot MatrixBuilder::locate(const TileLayout &layout, unsigned number) {
  Place step = layout.locate(Source::Register, number);
  Spot spot = locateDigits(layout, Source::Lane, of(laneId()));
  return {spot[0] + step[0], spot[1] + step[1]};
}

Share MatrixBuilder::gather(const TileLayout &layout, Place shape,
                            function_ref<Value(Spot, unsigned)> get) {
  Share share = {layout};
  for (unsigned number : llvm::seq(layout.getNumRegisters())) {
    Spot spot = locate(layout, number);
    for (unsigned dim : {0, 1})
      if (shape[dim] < layout.getSize(dim))
        spot[dim] = spot[dim].apply<arith::MinUIOp>(shape[dim] - 1);
    share.values.push_back(get(spot, number));
  }
  return share;
}

void MatrixBuilder::scatter(const Share &share, Place shape,
                            function_ref<void(Spot, Value, unsigned)> put) {
  for (unsigned number : llvm::seq<unsigned>(share.values.size())) {
    Spot spot = locate(share.layout, number);
    Expression isInside = truth(true);
    for (unsigned dim : {0, 1})
      if (shape[dim] < share.layout.getSize(dim))
        isInside = (spot[dim] < shape[dim]) & isInside;
    when(isInside, [&] { put(spot, share.values[number], number); });
  }
}

Share MatrixBuilder::cut(Share share, unsigned dim, unsigned size, Value fill) {
  if (size < share.layout.getSize(dim))
    for (auto [number, value] : llvm::enumerate(share.values))
      value = select(locate(share.layout, number)[dim] < size, value, fill);
  return share;
}

Value MatrixBuilder::fetch(const Share &share, Place place) {
  return ShuffleOp::create(*this, ShuffleMode::IDX, share.at(place),
                           i32(share.layout.find(Source::Lane, place)),
                           /*uniform=*/true, nullptr)
      .getResult();
}

Value MatrixBuilder::convert(Value value, Type element, bool isSigned) {
  Type own = value.getType();
  if (own == element || !isa<FloatType>(element))
    return resize(value, element, isSigned);
  if (own.getIntOrFloatBitWidth() < element.getIntOrFloatBitWidth())
    return arith::ExtFOp::create(*this, element, value);
  return arith::TruncFOp::create(*this, element, value);
}

/// In this layout a lane's number is its row within 16, and then its columns.
Share MatrixBuilder::multiplyPlainly(const Share &lhs, const Share &rhs,
                                     Share sum, unsigned depth, bool isSigned) {
  Spot own = locateDigits(sum.layout, Source::Lane, of(laneId()));
  Type wide = sum.values.front().getType();
  for (unsigned k : llvm::seq(depth)) {
    auto readLines = [&](const Share &operand, unsigned dim) {
      Share lines = {sum.layout.drop(1 - dim)};
      for (unsigned step : lines.layout.getRegisterSteps(dim)) {
        Expression lane =
            own[dim] + operand.layout.find(Source::Lane, {step, k});
        lines.values.push_back(convert(
            ShuffleOp::create(*this, ShuffleMode::IDX, operand.at({step, k}),
                              lane, /*uniform=*/false, nullptr)
                .getResult(),
            wide, isSigned));
      }
      return lines;
    };
    Share rows = readLines(lhs, 0), columns = readLines(rhs, 1);
    for (auto [number, total] : llvm::enumerate(sum.values)) {
      Place step = sum.layout.locate(Source::Register, number);
      Expression left = of(rows.at(step));
      total = wide.isInteger() ? left * columns.at(step) + total
                               : left.fma(columns.at(step), total);
    }
  }
  return sum;
}

Share MatrixBuilder::multiply(const MatrixInstruction *instruction, Share lhs,
                              Share rhs, Share sum, unsigned depth,
                              bool isSigned) {
  Type element = lhs.values.front().getType(), given = sum.values[0].getType(),
       wide = given.getIntOrFloatBitWidth() >= 32 ? given
              : given.isInteger()                 ? Type(getI32Type())
                                                  : getF32Type();
  for (Value &value : sum.values)
    value = convert(value, wide);
  if (!instruction) {
    sum = multiplyPlainly(lhs, rhs, sum, depth, isSigned);
  } else {
    Share operands[] = {cut(lhs, 1, depth, zero(element)),
                        cut(rhs, 1, depth, zero(element))};
    auto getWords = [&](unsigned operand, Place step) {
      return toWords(operands[operand].gather(
          instruction->getFragment(operand, getWaveSize()), step));
    };
    TileLayout piece = instruction->getFragment(2, getWaveSize());
    for (unsigned k = 0; k < depth; k += instruction->k)
      for (unsigned row : findPieces(sum.layout, 0, instruction->m))
        for (unsigned column : findPieces(sum.layout, 1, instruction->n)) {
          Value old = toVector(sum.gather(piece, {row, column})),
                left = getWords(0, {row, k}), right = getWords(1, {column, k});
          sum.update(piece, {row, column},
                     split(tile::MultiplyOp::create(
                         *this, old.getType(), left, right, old,
                         instruction->name, element, ValueRange())));
        }
  }
  for (Value &value : sum.values)
    value = convert(value, given);
  return sum;
}
