//===- Accumulators.cpp - Ops that compute on accumulators ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Accumulators.h"

#include "lanewise/Dialect/UpstreamEnums.h"
#include "mlir/Dialect/GPU/Utils/GPUUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;

static AccType getAccType(Operation *op) {
  return cast<AccType>(op->getResult(0).getType());
}

/// Calls `fn` with the operands' elements at each place of this thread.
static Matrix
mapElements(TileBuilder &b, Operation *op,
            function_ref<Value(Tuple, unsigned row, unsigned column)> fn) {
  auto operands = llvm::map_to_vector(op->getOperands(),
                                      [&](Value acc) { return b.unpack(acc); });
  Matrix result = b.tiles.getShare(getAccType(op));
  for (unsigned row : llvm::seq(result.rows)) {
    for (unsigned column : llvm::seq(result.columns)) {
      Tuple elements = llvm::map_to_vector<2>(operands, [&](Matrix &operand) {
        return operand.at(row % operand.rows, column % operand.columns);
      });
      result.values.push_back(fn(elements, row, column));
    }
  }
  return result;
}

static Matrix applyOperator(TileBuilder &b, AccElementwiseOp op) {
  constexpr const char *names[] = {
      "addf", "mulf", "subf",  "maximumf", "minimumf", "divf", "addi",
      "muli", "subi", "divsi", "divui",    "negf",     "subi", "extf"};
  static_assert(std::size(names) == getMaxEnumValForMMAElementwiseOp() + 1);
  StringAttr name =
      b.getStringAttr(Twine("arith.") + names[unsigned(op.getKind())]);
  Type type = op.getType().getElementType();
  return mapElements(b, op, [&](Tuple operands, unsigned, unsigned) {
    if (op.getKind() == MMAElementwiseOp::NEGATES)
      operands.insert(operands.begin(), b.zero(type));
    return b.OpBuilder::create(b.getLoc(), name, operands, type)->getResult(0);
  });
}

static Matrix applyRegion(TileBuilder &b, AccMapOp op) {
  Tuple places[2];
  for (auto [dimension, extent] : llvm::enumerate(op.getType().getShape())) {
    Value first = b.getThreadStart(dimension, extent);
    for (unsigned offset : b.tiles.layout[dimension].getOffsets(extent))
      places[dimension].push_back(b.toIndex(b.add(first, offset)));
  }
  Block &body = op.getBody().front();
  return mapElements(
      b, op, [&](Tuple arguments, unsigned row, unsigned column) {
        arguments.append({places[0][row], places[1][column]});
        IRMapping mapping;
        mapping.map(body.getArguments(), arguments);
        for (Operation &inner : body.without_terminator())
          b.clone(inner, mapping);
        return mapping.lookupOrDefault(body.getTerminator()->getOperand(0));
      });
}

static Value combine(TileBuilder &b, AccReduceOp op, Value lhs, Value rhs) {
  return vector::makeArithReduction(
      b, b.getLoc(), gpu::convertReductionKind(toUpstream(op.getKind())), lhs,
      rhs);
}

void AccumulatorLowering::combineSubgroups(TileBuilder &b, AccReduceOp op,
                                           Tuple &totals) {
  unsigned over = op.getDim() == MatrixDim::N, kept = 1 - over,
           subgroups = b.tiles.layout[over].subgroups.size,
           extent = op.getType().getShape()[kept];
  Type type = op.getType().getElementType();
  unsigned bytes = b.getElementWidth(type) / 8, pitch = subgroups * bytes;
  if (extent * pitch > scratchBytes) {
    scratchBytes = extent * pitch;
    scratchOffset = b.tiles.allocate(scratchBytes);
  }
  Value first =
            b.add(b.mul(b.getThreadStart(kept, extent), pitch), scratchOffset),
        own = b.add(first, b.mul(b.getSubgroupPosition(over), bytes));
  SmallVector<unsigned> offsets = b.tiles.layout[kept].getOffsets(extent);
  for (auto [total, offset] : llvm::zip(totals, offsets))
    b.write(b.add(own, offset * pitch), total);
  b.barrier();
  for (auto [total, offset] : llvm::zip(totals, offsets)) {
    for (unsigned subgroup : llvm::seq(subgroups)) {
      Value part =
          b.read(b.add(first, offset * pitch + subgroup * bytes), type);
      total = subgroup == 0 ? part : combine(b, op, total, part);
    }
  }
  b.barrier();
}

Matrix AccumulatorLowering::reduce(TileBuilder &b, AccReduceOp op) {
  unsigned over = op.getDim() == MatrixDim::N;
  Matrix source = b.unpack(op.getValue()),
         result = b.tiles.getShare(op.getType());
  if (op.getValue().getType().getShape()[over] == 1)
    return source;
  result.values.resize(result.rows * result.columns);
  for (unsigned row : llvm::seq(source.rows)) {
    for (unsigned column : llvm::seq(source.columns)) {
      Value &total = result.values[over ? row : column],
            own = source.at(row, column);
      total = total ? combine(b, op, total, own) : own;
    }
  }
  const plan::Axis &axis = b.tiles.layout[over];
  for (Value &total : result.values)
    if (axis.lanes.size != 1)
      total = ReduceOp::create(
                  b, op.getKindAttr(), total,
                  b.getAttr<ClusterAttr>(axis.lanes.size, axis.lanes.stride))
                  .getResult(0);
  if (axis.subgroups.size != 1)
    combineSubgroups(b, op, result.values);
  return result;
}

Value AccumulatorLowering::lower(TileBuilder &b, Operation *op) {
  Matrix result =
      TypeSwitch<Operation *, Matrix>(op)
          .Case([&](AccElementwiseOp typed) { return applyOperator(b, typed); })
          .Case([&](AccMapOp typed) { return applyRegion(b, typed); })
          .Case([&](AccReduceOp typed) { return reduce(b, typed); })
          .Case([&](AccBroadcastOp) {
            return mapElements(
                b, op, [](Tuple one, unsigned, unsigned) { return one[0]; });
          })
          .Case([&](AccSplatOp typed) {
            Matrix all = b.tiles.getShare(typed.getType());
            all.values.assign(all.rows * all.columns, typed.getValue());
            return all;
          });
  return b.pack(result, getAccType(op));
}
