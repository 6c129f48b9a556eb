//===- Tiling.cpp - How a loop cuts dimensions into tiles -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Forall/Tiling.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

#include <map>
#include <set>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// The coefficient of each product of symbols and quotients. Upstream's own
/// normal form holds only where one of two factors is a number.
using Polynomial = std::map<std::multiset<const void *>, uint64_t>;

static Polynomial expand(AffineExpr expr) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return {{{}, uint64_t(constant.getValue())}};
  bool isSum = expr.getKind() == AffineExprKind::Add;
  if (!isSum && expr.getKind() != AffineExprKind::Mul)
    return {{{expr.getAsOpaquePointer()}, 1}};
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Polynomial lhs = expand(binary.getLHS()), rhs = expand(binary.getRHS()),
             result = isSum ? lhs : Polynomial();
  for (const auto &[factors, coefficient] : rhs) {
    if (isSum) {
      result[factors] += coefficient;
      continue;
    }
    for (const auto &[others, own] : lhs) {
      std::multiset<const void *> all = factors;
      all.insert(others.begin(), others.end());
      result[all] += coefficient * own;
    }
  }
  return result;
}

bool offload::isSame(AffineExpr lhs, AffineExpr rhs) {
  return llvm::all_of(llvm::make_second_range(expand(lhs - rhs)),
                      [](uint64_t coefficient) { return coefficient == 0; });
}

Tiling::Tiling(CodeBuilder &b, LoopLikeOpInterface loop) : b(b), loop(loop) {
  // NOLINTBEGIN(bugprone-unchecked-optional-access): both loops have them all.
  SmallVector<Value> variables = *loop.getLoopInductionVars();
  SmallVector<OpFoldResult> firsts = *loop.getLoopLowerBounds(),
                            ends = *loop.getLoopUpperBounds(),
                            steps = *loop.getLoopSteps();
  // NOLINTEND(bugprone-unchecked-optional-access)
  for (auto [variable, first, end, step] :
       llvm::zip_equal(variables, firsts, ends, steps)) {
    Cut cut = {variable, describeLeaf(variable), describe(first),
               describe(step)};
    cut.count = (describe(end) - cut.first).ceilDiv(cut.step);
    known[variable] = cut.first;
    if (cut.count == 1)
      continue;
    known[variable] = cut.first + cut.number * cut.step;
    cuts.push_back(cut);
  }
}

AffineExpr Tiling::describeLeaf(Value index) {
  Size size = sizes.of(index);
  AffineExpr product = b.getAffineConstantExpr(size.factor);
  for (unsigned number : size.symbols) {
    AffineExpr symbol = b.getAffineSymbolExpr(number);
    product = product * symbol;
    if (!loop.isDefinedOutsideOfLoop(index))
      varying[symbol] = b.getAffineConstantExpr(0);
  }
  return product;
}

SmallVector<AffineExpr> Tiling::describe(AffineMap map, ValueRange operands) {
  SmallVector<AffineExpr> own =
      llvm::map_to_vector(operands, [&](Value v) { return describe(v); });
  return llvm::map_to_vector(map.getResults(), [&](AffineExpr result) {
    return result.replaceDimsAndSymbols(
        ArrayRef(own).take_front(map.getNumDims()),
        ArrayRef(own).drop_front(map.getNumDims()));
  });
}

AffineExpr Tiling::describeLeast(Value index, SmallVector<AffineExpr> terms) {
  for (const auto &[symbol, others] : minima)
    if (std::is_permutation(terms.begin(), terms.end(), others.begin(),
                            others.end(), isSame))
      return symbol;
  return minima.emplace_back(describeLeaf(index), std::move(terms)).first;
}

AffineExpr Tiling::describe(OpFoldResult index) {
  if (std::optional<int64_t> constant = getConstantIntValue(index))
    return b.getAffineConstantExpr(*constant);
  auto value = cast<Value>(index);
  if (AffineExpr found = known.lookup(value))
    return found;
  Operation *op = value.getDefiningOp();
  if (!op)
    return describeLeaf(value);
  auto operand = [&](unsigned number) {
    return describe(op->getOperand(number));
  };
  AffineExpr expr =
      TypeSwitch<Operation *, AffineExpr>(op)
          .Case([&](arith::AddIOp) { return operand(0) + operand(1); })
          .Case([&](arith::SubIOp) { return operand(0) - operand(1); })
          .Case([&](arith::MulIOp) { return operand(0) * operand(1); })
          .Case([&](affine::AffineApplyOp apply) {
            return describe(apply.getMap(), apply.getOperands()).front();
          })
          .Case([&](affine::AffineMinOp least) {
            return describeLeast(value,
                                 describe(least.getMap(), least.getOperands()));
          })
          // A tile past the end is empty, whichever way its size says so.
          .Case([&](affine::AffineMaxOp most) {
            SmallVector<AffineExpr> terms =
                describe(most.getMap(), most.getOperands());
            llvm::erase(terms, b.getAffineConstantExpr(0));
            bool isOfTile =
                terms.size() == 1 && !loop.isDefinedOutsideOfLoop(value) &&
                varying.contains(terms[0]) &&
                llvm::is_contained(llvm::make_first_range(minima), terms[0]);
            return isOfTile ? terms[0] : describeLeaf(value);
          })
          .Default([&](Operation *) { return describeLeaf(value); });
  return known[value] = expr;
}

/// `index` without the symbols that change in the loop, if those cancel.
AffineExpr Tiling::findInvariant(AffineExpr index) {
  AffineExpr fixed = index.replace(varying);
  return isSame(index, fixed) ? fixed : AffineExpr();
}

AffineExpr Tiling::findExtent(const Cut &cut, AffineExpr pitch,
                              AffineExpr size) {
  AffineExpr reach = cut.count * pitch;
  if (isSame(size, pitch))
    return reach;
  auto *least =
      llvm::find_if(minima, [&](const auto &own) { return own.first == size; });
  if (least == minima.end() || least->second.size() != 2)
    return {};
  AffineExpr full = least->second[0], rest = least->second[1];
  if (!isSame(full, pitch))
    std::swap(full, rest);
  AffineExpr end = findInvariant(rest + cut.number * pitch);
  if (!end || !isSame(full, pitch))
    return {};
  if (auto gap = dyn_cast<AffineConstantExpr>(reach - end))
    return gap.getValue() < 0 ? reach : end;
  return isSame(cut.count, end.ceilDiv(pitch)) ||
                 isSame(pitch, end.ceilDiv(cut.count))
             ? end
             : AffineExpr();
}

Place Tiling::findPlace(OpFoldResult offset, OpFoldResult size) {
  AffineExpr start = describe(offset), own = describe(size);
  for (Cut &cut : cuts) {
    AffineExpr pitch =
        findInvariant(start.replace(cut.number, cut.number + 1) - start);
    if (!pitch || isSame(pitch, b.getAffineConstantExpr(0)))
      continue;
    if (!cut.extent) {
      cut.extent = findExtent(cut, pitch, own);
      cut.pitch = pitch;
      cut.size = own;
    }
    if (cut.extent && isExact(size, {&cut, 1}))
      return {&cut, 1};
  }
  return {};
}

AffineExpr Tiling::findWholeOffset(OpFoldResult offset, Place place) {
  AffineExpr start = describe(offset);
  if (const Cut *cut = place.cut)
    start = start - cut->number * cut->pitch * place.scale;
  return findInvariant(start);
}

AffineExpr Tiling::findWholeSize(OpFoldResult size, Place place) {
  const Cut *cut = place.cut;
  if (!cut)
    return findInvariant(describe(size));
  AffineExpr margin = findInvariant(describe(size) - cut->size * place.scale);
  if (!margin)
    return {};
  AffineExpr all = cut->extent * place.scale;
  return isSame(margin, b.getAffineConstantExpr(0)) ? all : all + margin;
}

bool Tiling::isExact(OpFoldResult size, Place place) {
  return place.scale == 1 && isSame(describe(size), place.cut->size);
}

OpFoldResult Tiling::build(AffineExpr index) {
  SmallVector<OpFoldResult> operands;
  DenseMap<AffineExpr, AffineExpr> renamed;
  index.walk([&](AffineExpr part) {
    auto symbol = dyn_cast<AffineSymbolExpr>(part);
    if (!symbol || renamed.contains(part))
      return;
    renamed[part] = b.getAffineSymbolExpr(operands.size());
    Size size;
    size.symbols = {symbol.getPosition()};
    operands.push_back(sizes.buildMixed(b, size));
  });
  return affine::makeComposedFoldedAffineApply(
      b, b.getLoc(), index.replace(renamed), operands);
}
