//===- FrontEndAttention.cpp - Their attention, as linalg -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Casts.h"
#include "Offload/Fuse/Parts.h"
#include "Offload/Prepare/FrontEnds.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <cmath>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
using LoopList = SmallVector<unsigned>;

/// A tensor, and the loop of each of its dimensions.
struct Term {
  Value tensor;
  LoopList loops;
};

class Formulas {
public:
  Formulas(CodeBuilder &b, ArrayRef<Term> operands) : b(b) {
    for (const Term &term : operands)
      for (auto [dimension, loop] : llvm::enumerate(term.loops))
        sizes.try_emplace(
            loop, tensor::getMixedSize(b, b.getLoc(), term.tensor, dimension));
  }

  /// Reduces from `start` over the loops that only the inputs have.
  Term compute(ArrayRef<Term> inputs, const LoopList &loops, Type element,
               std::optional<double> start,
               function_ref<Value(ArrayRef<Expression>)> body);

  DenseMap<unsigned, OpFoldResult> sizes;

private:
  CodeBuilder &b;
};
} // namespace

Term Formulas::compute(ArrayRef<Term> inputs, const LoopList &loops,
                       Type element, std::optional<double> start,
                       function_ref<Value(ArrayRef<Expression>)> body) {
  Value output = tensor::EmptyOp::create(
      b,
      llvm::map_to_vector(loops, [&](unsigned own) { return sizes.at(own); }),
      element);
  if (start) {
    Value first = arith::ConstantOp::create(
        b, isa<FloatType>(element) ? TypedAttr(b.getFloatAttr(element, *start))
                                   : b.getBoolAttr(*start != 0));
    output = linalg::FillOp::create(b, first, output).getResult(0);
  }
  SmallVector<Term> terms(inputs);
  terms.push_back({output, loops});
  SetVector<unsigned> all(llvm::from_range, loops);
  for (const Term &term : inputs)
    all.insert_range(term.loops);
  SmallVector<AffineMap> maps;
  Tuple tensors;
  for (const Term &term : terms) {
    LoopList own = llvm::map_to_vector(term.loops, [&](unsigned loop) {
      return unsigned(llvm::find(all, loop) - all.begin());
    });
    maps.push_back(
        AffineMap::getMultiDimMapWithTargets(all.size(), own, b.getContext()));
    tensors.push_back(term.tensor);
  }
  SmallVector<utils::IteratorType> kinds(loops.size(),
                                         utils::IteratorType::parallel);
  kinds.resize(all.size(), utils::IteratorType::reduction);
  auto op = linalg::GenericOp::create(
      b, output.getType(), ArrayRef(tensors).drop_back(), output, maps, kinds);
  OpBuilder::InsertionGuard guard(b);
  Block *block = b.createBlock(&op.getRegion());
  SmallVector<Expression> elements;
  for (Value tensor : tensors)
    elements.push_back(
        b.of(block->addArgument(getElementTypeOrSelf(tensor), b.getLoc())));
  linalg::YieldOp::create(b, body(elements));
  return {op.getResult(0), loops};
}

/// The loops of each operand. Those of torch-mlir go by position.
static SmallVector<Term> findTerms(const FrontEndOp &op) {
  SmallVector<Term> terms;
  auto maps = dyn_cast_if_present<ArrayAttr>(op.find("indexing_maps"));
  auto rank = unsigned(cast<ShapedType>(op.outputs[0].getType()).getRank());
  unsigned query = rank, key = rank + 1, head = rank + 2, column = rank + 3;
  const LoopList lasts[] = {
      {query, head}, {key, head}, {key, column}, {query, key}, {query, column}};
  for (auto [number, tensor] : llvm::enumerate(op.op->getOperands())) {
    LoopList &loops = terms.emplace_back(Term{tensor}).loops;
    if (maps) {
      auto map = number < maps.size() ? dyn_cast<AffineMapAttr>(maps[number])
                                      : nullptr;
      if (!map || !map.getValue().isProjectedPermutation())
        return {};
      for (unsigned result : llvm::seq(map.getValue().getNumResults()))
        loops.push_back(map.getValue().getDimPosition(result));
    } else if (rank >= 2 && number < std::size(lasts)) {
      llvm::append_range(loops, llvm::seq(rank - 2));
      loops.append(lasts[number < op.inputs.size() ? number : 4]);
    }
    auto type = dyn_cast<ShapedType>(tensor.getType());
    Type element = getElementTypeOrSelf(tensor);
    if (int64_t(loops.size()) != (type ? type.getRank() : 0) ||
        !(isa<FloatType>(element) ||
          (element.isSignlessInteger() && type && number >= 3 &&
           number < op.inputs.size())))
      return {};
  }
  return terms;
}

Tuple offload::importAttention(CodeBuilder &b, const FrontEndOp &op) {
  SmallVector<Term> terms = findTerms(op);
  Value scale;
  if (terms.size() > 4 && !isa<ShapedType>(terms[3].tensor.getType())) {
    scale = terms[3].tensor;
    terms.erase(terms.begin() + 3);
  }
  auto refuse = [&] {
    return op.refuse("Q, K and V of floats, perhaps a scale and a mask, and "
                     "one output, whose dimensions agree");
  };
  if (op.outputs.size() != 1 || terms.size() < 4 || terms.size() > 5)
    return refuse();
  const Term &q = terms[0], &k = terms[1], &v = terms[2], &out = terms.back();
  auto has = [](const Term &term, unsigned loop) {
    return llvm::is_contained(term.loops, loop);
  };
  LoopList rows = llvm::filter_to_vector(
               out.loops,
               [&](unsigned loop) { return has(q, loop) || has(k, loop); }),
           all = rows;
  for (unsigned loop : k.loops)
    if (has(v, loop) && !has(out, loop))
      all.push_back(loop);
  Block *region = op.op->getNumRegions() == 1 && !op.op->getRegion(0).empty()
                      ? &op.op->getRegion(0).front()
                      : nullptr;
  if ((region &&
       (region->getNumArguments() != 1 || region->empty() ||
        !isa<FloatType>(region->getArgument(0).getType()) ||
        region->back().getOperandTypes() != region->getArgumentTypes())) ||
      (terms.size() == 5 && !llvm::all_of(terms[3].loops, [&](unsigned loop) {
         return llvm::is_contained(all, loop);
       })))
    return refuse();

  Formulas formulas(b, terms);
  Type result = getElementTypeOrSelf(out.tensor), wide = widenFloat(result);
  auto widen = [&](Value value) { return b.of(convertTo(b, value, wide)); };
  auto multiply = [&](ArrayRef<Expression> x) {
    Expression lhs = widen(x[0]);
    return x[2] + lhs * widen(x[1]);
  };
  if (auto given = dyn_cast_if_present<FloatAttr>(op.find("scale")))
    scale = arith::ConstantOp::create(b, given);
  if (!scale && !q.loops.empty()) {
    Expression size =
        b.of(b.createOrFold<tensor::DimOp>(q.tensor, q.loops.size() - 1));
    scale = size.toI64().cast<arith::SIToFPOp>(wide).apply<math::RsqrtOp>();
  }
  if (!scale)
    return refuse();
  scale = widen(scale);
  SmallVector<Term> inputs = {formulas.compute({q, k}, all, wide, 0, multiply)};
  llvm::append_range(inputs, ArrayRef(terms).drop_front(3).drop_back());
  Term logits = formulas.compute(inputs, all, wide, {}, [&](auto x) {
    Expression logit = x[0] * scale;
    if (region)
      logit = widen(cloneRegion(
          b, *region->getParent(),
          convertTo(b, logit, region->getArgument(0).getType()))[0]);
    if (inputs.size() == 1)
      return logit;
    return isa<FloatType>(Value(x[1]).getType())
               ? logit + widen(x[1])
               : logit.of(-INFINITY).unless(x[1] != 0, logit);
  });
  Term largest = formulas.compute(logits, rows, wide, -INFINITY, [](auto x) {
    return x[1].template apply<arith::MaximumFOp>(x[0]);
  });
  Term powers = formulas.compute({logits, largest}, all, wide, {}, [](auto x) {
    return (x[0] - x[1]).template apply<math::ExpOp>();
  });
  Term sum = formulas.compute(powers, rows, wide, 0,
                              [](auto x) { return x[1] + x[0]; });
  Type narrow = getElementTypeOrSelf(v.tensor);
  Term isHidden = formulas.compute(logits, rows, b.getI1Type(), 1, [](auto x) {
    return x[1] & (x[0] == -INFINITY);
  });
  Term weights =
      formulas.compute({powers, sum, isHidden}, all, narrow, {}, [&](auto x) {
        return convertTo(b, (x[0] / x[1]).unless(x[2], 0), narrow);
      });
  Term product = formulas.compute({weights, v}, out.loops, wide, 0, multiply);
  return {b.createOrFold<tensor::CastOp>(
      out.tensor.getType(),
      formulas
          .compute(product, out.loops, result, {},
                   [&](auto x) { return convertTo(b, x[0], result); })
          .tensor)};
}
