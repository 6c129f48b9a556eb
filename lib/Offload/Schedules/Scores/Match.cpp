//===- Match.cpp - Sums over a function of products -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Scores/Match.h"

#include "Offload/Analysis/Casts.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// More would not fit in the registers.
constexpr size_t kMostScores = 3, kMostProducts = 2;

static bool takesTiles(const Contraction &product) {
  return product.reduction->loops.size() == 1 &&
         isa_and_present<Float16Type, BFloat16Type, Float32Type>(
             product.element);
}

std::optional<ScoreSums> ScoreSums::match(const Fusion &fusion) {
  if (!llvm::has_single_bit(fusion.reduced))
    return std::nullopt;
  ScoreSums sums = {
      {},          {},         {}, {}, listAxes(fusion.reduced).front(),
      fusion.kept, fusion.kept};
  auto needsReduction = [&](ValueRange values, Axes over) {
    return llvm::any_of(fusion.getSlice(values), [&](Value value) {
      const Reduction *own = fusion.findReduction(value.getDefiningOp());
      return own && (getAxes(own->loops) & over);
    });
  };
  auto getLength = [&](Axes axes) {
    return fusion.getSize(axes).getConstant().value_or(kWidest + 1);
  };
  Axes heads = fusion.getAllAxes() & ~fusion.kept & ~fusion.reduced;
  for (const Reduction &reduction : fusion.reductions) {
    std::optional<Contraction> product = Contraction::match(fusion, reduction);
    if (product && !takesTiles(*product))
      product.reset();
    Axes over = getAxes(reduction.loops);
    if (!reduction.term || reduction.isSearch ||
        needsReduction(reduction.getInits(), ~Axes(0)))
      return std::nullopt;
    if (contains(heads, over)) {
      if (!product)
        return std::nullopt;
      if (product->own[0] & fusion.reduced)
        product->swap();
      if (!(product->own[1] & fusion.reduced) || getLength(over) > kWidest ||
          needsReduction(product->sides, ~Axes(0)))
        return std::nullopt;
      sums.rows &= product->own[0];
      sums.scores.push_back(*product);
    } else if (product) {
      if (!needsReduction(product->sides[0], heads))
        product->swap();
      if (needsReduction(product->sides[1], ~Axes(0)))
        return std::nullopt;
      sums.rows &= product->own[0];
      sums.columns &= product->own[1];
      sums.products.push_back(*product);
      sums.terms.push_back(product->sides[0]);
    } else if (Type type = widenFloat(reduction.term.getType());
               type.isF32() || type.isInteger(1)) {
      sums.totals.push_back(&reduction);
      sums.terms.push_back(reduction.term);
    } else {
      return std::nullopt;
    }
    if (!contains(heads, over) && over != fusion.reduced)
      return std::nullopt;
  }
  if (sums.products.empty())
    sums.columns = 0;
  bool fits =
      sums.products.empty()
          ? llvm::all_of(sums.totals,
                         [&](const Reduction *total) {
                           return fusion.getAxes(total->getResult()) ==
                                  fusion.kept;
                         })
          : sums.totals.empty() && llvm::has_single_bit(sums.columns) &&
                sums.products.size() <= kMostProducts &&
                getLength(sums.columns) * int64_t(sums.products.size()) <=
                    kWidest;
  if (!fits || sums.rows == 0 || sums.scores.empty() ||
      sums.scores.size() > kMostScores || sums.terms.empty() ||
      needsReduction(sums.terms, fusion.reduced) ||
      llvm::any_of(sums.terms,
                   [&](Value term) { return !needsReduction(term, heads); }) ||
      needsReduction(fusion.getResults(), heads))
    return std::nullopt;
  return sums;
}
