//===- Match.cpp - Sums of a matrix times a few vectors -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/MatVec/Match.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

const Access *offload::findMatrix(const Fusion &fusion, const Reduction &sum) {
  Operation *product = sum.isSum() ? sum.term.getDefiningOp() : nullptr;
  if (!isa_and_present<arith::MulFOp, arith::MulIOp>(product))
    return nullptr;
  auto count = [&](Axes axes) {
    return fusion.getSize(axes).getConstant().value_or(INT64_MAX);
  };
  const Access *found = nullptr;
  for (unsigned side : {0, 1}) {
    Axes other = fusion.getAxes(product->getOperand(1 - side)),
         vectors = other & fusion.kept, rows = fusion.kept & ~vectors;
    if ((other & ~vectors) != fusion.reduced || rows == 0 ||
        (fusion.getAxes(product->getOperand(side)) & vectors) ||
        (vectors &&
         (count(vectors) > kMostVectors || count(rows) <= kMostVectors)))
      continue;
    for (Value source : fusion.getSlice(product->getOperand(side))) {
      const Access *input = fusion.findInput(source);
      Axes lacked = (rows | fusion.reduced) & ~fusion.getAxes(source);
      if (input && lacked == 0)
        return input;
      if (input && !found && llvm::has_single_bit(lacked) &&
          lacked != fusion.reduced && (lacked & fusion.reduced) &&
          count(lacked) <= kMostFields)
        found = input;
    }
  }
  return found;
}

SmallVector<const Reduction *> offload::findRowSums(const Fusion &fusion) {
  SmallVector<const Reduction *> sums;
  for (const Reduction &reduction : fusion.reductions)
    if (fusion.getAxes(reduction.getResult()) == fusion.kept)
      sums.push_back(&reduction);
  return sums;
}

SmallVector<int> offload::orderColumns(const Fusion &fusion) {
  return orderAxes(MatVecAxes(fusion).matrix, fusion.reduced);
}

MatVecAxes::MatVecAxes(const Fusion &fusion)
    : matrix(*findMatrix(fusion, *findRowSums(fusion).front())),
      rows(fusion.kept & fusion.getAxes(matrix.element)),
      vectors(fusion.kept & ~rows) {
  Axes lacked = fusion.reduced & ~fusion.getAxes(matrix.element);
  field = lacked ? listAxes(lacked).front() : kNoAxis;
  fields = fusion.getSize(lacked).getStatic();
}

static std::optional<Factors> findFactors(const Fusion &fusion,
                                          const Reduction &sum, int along) {
  MatVecAxes axes(fusion);
  const Access *matrix = findMatrix(fusion, sum);
  if (!matrix || !sum.term.getType().isF32() ||
      fusion.getAxes(matrix->element) != fusion.getAxes(axes.matrix.element) ||
      matrix->getElementType() != axes.matrix.getElementType())
    return std::nullopt;
  Operation *product = sum.term.getDefiningOp();
  bool side = fusion.getAxes(product->getOperand(1)) & axes.rows;
  Factors own = {findHalf(product->getOperand(!side)),
                 {},
                 Codes::match(fusion, sum, *matrix, axes.field, along)};
  if (!own.vector)
    return std::nullopt;
  if (own.codes && own.codes->fitIn(own.vector.getType()))
    return own;
  own.codes.reset();
  own.weight = findHalf(product->getOperand(side));
  return own.weight && own.weight.getType() == own.vector.getType()
             ? std::optional(own)
             : std::nullopt;
}

static bool haveOneOrder(const Factors &lhs, const Factors &rhs) {
  if (!lhs.codes || !rhs.codes)
    return !lhs.codes && !rhs.codes;
  return llvm::equal(lhs.codes->fields, rhs.codes->fields,
                     [](Codes::Field own, Codes::Field other) {
                       return own.low == other.low && own.width == other.width;
                     });
}

SmallVector<Factors, 2> Factors::findAll(const Fusion &fusion, int along) {
  SmallVector<Factors, 2> all;
  for (const Reduction *sum : findRowSums(fusion)) {
    std::optional<Factors> own = findFactors(fusion, *sum, along);
    if (!own || (!all.empty() &&
                 (own->vector != all[0].vector || !haveOneOrder(*own, all[0]))))
      return {};
    all.push_back(*own);
  }
  return all;
}
