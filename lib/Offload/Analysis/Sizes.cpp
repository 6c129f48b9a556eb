//===- Sizes.cpp - Dynamic sizes, as products of symbols ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Sizes.h"

#include "Offload/IR/FuseDialect.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;
using Predicate = arith::CmpIPredicate;

Size Size::operator*(const Size &other) const {
  Size product(int64_t(uint64_t(factor) * uint64_t(other.factor)));
  if (product.factor != 0)
    std::merge(symbols.begin(), symbols.end(), other.symbols.begin(),
               other.symbols.end(), std::back_inserter(product.symbols));
  return product;
}

std::optional<Size> Size::divide(const Size &divisor) const {
  if (divisor.factor <= 0 || factor < 0 || !isMultipleOf(divisor.factor) ||
      !llvm::includes(symbols, divisor.symbols))
    return std::nullopt;
  Size quotient(factor / divisor.factor);
  std::set_difference(symbols.begin(), symbols.end(), divisor.symbols.begin(),
                      divisor.symbols.end(),
                      std::back_inserter(quotient.symbols));
  return quotient;
}

Size offload::multiply(ArrayRef<Size> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Size(1),
                         std::multiplies<>());
}

double offload::guess(const Size &size) {
  constexpr double kUsualSymbol = 1024;
  return double(size.factor) * std::pow(kUsualSymbol, size.symbols.size());
}

SmallVector<int64_t> offload::getStaticShape(ArrayRef<Size> shape) {
  return llvm::map_to_vector(shape,
                             [](const Size &size) { return size.getStatic(); });
}

/// The sum, if it is a product too.
static std::optional<Size> addLikeTerms(Size lhs, const Size &rhs) {
  if (lhs == 0 || rhs == 0)
    return lhs == 0 ? rhs : lhs;
  if (lhs.symbols != rhs.symbols ||
      llvm::AddOverflow(lhs.factor, rhs.factor, lhs.factor))
    return std::nullopt;
  return lhs.factor == 0 ? Size(0) : lhs;
}

Sizes::Sizes(FunctionOpInterface function) {
  for (Operation &op : function.front()) {
    auto claim = dyn_cast<cf::AssertOp>(op);
    if (!claim && (op.getNumRegions() != 0 || !wouldOpBeTriviallyDead(&op)))
      break;
    auto test = claim ? claim.getArg().getDefiningOp<arith::CmpIOp>() : nullptr;
    if (test && test.getPredicate() == Predicate::eq &&
        isOfArguments(of(test.getLhs())) && isOfArguments(of(test.getRhs())))
      equate(of(test.getLhs()), of(test.getRhs()));
  }
}

Size Sizes::get(Symbol symbol) {
  auto [entry, isNew] = numbers.try_emplace(symbol, symbols.size());
  if (isNew)
    symbols.push_back(symbol);
  if (auto fact = facts.find(entry->second); fact != facts.end())
    return update(fact->second);
  Size size;
  size.symbols = {entry->second};
  return size;
}

Size Sizes::update(const Size &old) {
  Size size = old.factor;
  for (unsigned number : old.symbols)
    size = size * get(symbols[number]);
  return size;
}

bool Sizes::isNonNegative(const Size &size) const {
  return size.factor >= 0 && llvm::all_of(size.symbols, [&](unsigned number) {
           return symbols[number].second >= 0;
         });
}

bool Sizes::isOfArguments(const Size &size) const {
  return llvm::all_of(size.symbols, [&](unsigned number) {
    auto argument = dyn_cast<BlockArgument>(symbols[number].first);
    return symbols[number].second >= 0 && argument &&
           argument.getOwner()->isEntryBlock() &&
           isa<FunctionOpInterface>(argument.getOwner()->getParentOp());
  });
}

void Sizes::equate(const Size &lhs, const Size &rhs) {
  auto mayReplace = [&](const Size &lone, const Size &other) {
    return lone.factor == 1 && lone.symbols.size() == 1 && other.factor >= 0 &&
           !llvm::is_contained(other.symbols, lone.symbols.front());
  };
  // The symbol that was met first stays.
  auto [first, second] = std::minmax(lhs, rhs);
  if (mayReplace(second, first))
    facts[second.symbols.front()] = first;
  else if (mayReplace(first, second))
    facts[first.symbols.front()] = second;
  else
    return;
  forget();
}

std::optional<bool> Sizes::decide(Value condition) {
  if (APInt value; matchPattern(condition, m_ConstantInt(&value)))
    return !value.isZero();
  auto op = condition.getDefiningOp<arith::CmpIOp>();
  if (!op || !op.getLhs().getType().isIntOrIndex())
    return std::nullopt;
  Size lhs = of(op.getLhs()), rhs = of(op.getRhs());
  auto compare = [&](int64_t left, int64_t right) {
    return arith::applyCmpPredicate(op.getPredicate(), APInt(64, left, true),
                                    APInt(64, right, true));
  };
  if (lhs == rhs || (lhs.getConstant() && rhs.getConstant()))
    return compare(lhs.factor, rhs.factor);
  if (rhs.getConstant() && rhs.factor <= 0 && isNonNegative(lhs) &&
      compare(0, rhs.factor) == compare(1, rhs.factor))
    return compare(0, rhs.factor);
  return std::nullopt;
}

std::optional<Size> Sizes::analyse(AffineExpr expr, ValueRange operands,
                                   unsigned dimensions) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  if (auto dimension = dyn_cast<AffineDimExpr>(expr))
    return of(operands[dimension.getPosition()]);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return of(operands[dimensions + symbol.getPosition()]);
  auto binary = cast<AffineBinaryOpExpr>(expr);
  std::optional<Size> lhs = analyse(binary.getLHS(), operands, dimensions),
                      rhs = analyse(binary.getRHS(), operands, dimensions);
  if (!lhs || !rhs || expr.getKind() == AffineExprKind::Mod)
    return std::nullopt;
  if (expr.getKind() == AffineExprKind::Add)
    return addLikeTerms(*lhs, *rhs);
  return expr.getKind() == AffineExprKind::Mul ? *lhs * *rhs
                                               : lhs->divide(*rhs);
}

/// Narrower integers may wrap, so only those of 64 bits are followed.
static bool isWide(Type type) { return type.isIndex() || type.isInteger(64); }

std::optional<Size> Sizes::analyse(Operation *op) {
  using Result = std::optional<Size>;
  auto operand = [&](unsigned number) { return of(op->getOperand(number)); };
  return TypeSwitch<Operation *, Result>(op)
      .Case<tensor::DimOp, memref::DimOp>([&](auto dim) -> Result {
        auto type = cast<ShapedType>(dim.getSource().getType());
        int64_t number = dim.getConstantIndex().value_or(-1);
        if (!type.hasRank() || number < 0 || number >= type.getRank())
          return std::nullopt;
        return of(dim.getSource(), number);
      })
      .Case<arith::IndexCastOp, arith::IndexCastUIOp>([&](auto cast) {
        return isWide(cast.getIn().getType()) ? Result(operand(0))
                                              : std::nullopt;
      })
      .Case([&](arith::ExtUIOp cast) -> Result {
        if (!cast.getIn().getType().isInteger(1))
          return std::nullopt;
        return decide(cast.getIn());
      })
      .Case([&](arith::SelectOp select) -> Result {
        if (std::optional<bool> taken = decide(select.getCondition()))
          return operand(*taken ? 1 : 2);
        return operand(1) == operand(2) ? Result(operand(1)) : std::nullopt;
      })
      .Case([&](arith::AddIOp) { return addLikeTerms(operand(0), operand(1)); })
      .Case([&](arith::SubIOp) {
        return addLikeTerms(operand(0), operand(1) * -1);
      })
      .Case([&](arith::MulIOp) -> Result {
        // A larger factor is of a hash, which is meant to wrap.
        Size product = operand(0) * operand(1);
        return llvm::isInt<32>(operand(0).factor) &&
                       llvm::isInt<32>(operand(1).factor) &&
                       llvm::isInt<32>(product.factor)
                   ? Result(product)
                   : std::nullopt;
      })
      .Case<arith::DivSIOp, arith::FloorDivSIOp, arith::CeilDivSIOp>(
          [&](auto) { return operand(0).divide(operand(1)); })
      .Case<arith::DivUIOp, arith::CeilDivUIOp>([&](auto) {
        return isNonNegative(operand(0)) ? operand(0).divide(operand(1))
                                         : std::nullopt;
      })
      .Case<arith::MaxSIOp, arith::MaxUIOp, arith::MinSIOp, arith::MinUIOp>(
          [&](auto) {
            bool isIdle = isa<arith::MaxSIOp>(op) && operand(1) == 0 &&
                          isNonNegative(operand(0));
            return isIdle || operand(0) == operand(1) ? Result(operand(0))
                                                      : std::nullopt;
          })
      .Case([&](affine::AffineApplyOp apply) {
        return analyse(apply.getMap().getResult(0), apply.getOperands(),
                       apply.getMap().getNumDims());
      })
      .Default(std::nullopt);
}

Size Sizes::of(OpFoldResult number) {
  if (std::optional<int64_t> constant = getConstantIntValue(number))
    return *constant;
  auto value = cast<Value>(number);
  if (auto found = known.find({value, -1}); found != known.end())
    return found->second;
  std::optional<Size> size;
  if (Operation *op = value.getDefiningOp(); op && isWide(value.getType()))
    size = analyse(op);
  Size result = size ? *size : get({value, -1});
  return known[{value, -1}] = result;
}

std::optional<Size> Sizes::findDimension(Operation *op, unsigned dimension) {
  return TypeSwitch<Operation *, std::optional<Size>>(op)
      .Case<tensor::EmptyOp, memref::AllocOp, memref::AllocaOp>([&](auto made) {
        return of(made.getDynamicSizes()[made.getType().getDynamicDimIndex(
            dimension)]);
      })
      .Case<tensor::ExpandShapeOp, memref::ExpandShapeOp>([&](auto expand) {
        Builder b(op);
        return of(getMixedValues(expand.getStaticOutputShape(),
                                 expand.getOutputShape(), b)[dimension]);
      })
      .Case<tensor::CollapseShapeOp, memref::CollapseShapeOp>(
          [&](auto collapse) {
            Size size;
            auto groups = collapse.getReassociationIndices();
            for (int64_t part : groups[dimension])
              size = size * of(collapse.getSrc(), part);
            return size;
          })
      .Case<tensor::ExtractSliceOp, memref::SubViewOp>([&](auto slice) {
        llvm::SmallBitVector kept = ~slice.getDroppedDims();
        return of(slice.getMixedSizes()[*std::next(kept.set_bits_begin(),
                                                   dimension)]);
      })
      .Case([&](memref::ReinterpretCastOp cast) {
        return of(cast.getMixedSizes()[dimension]);
      })
      .Default(std::nullopt);
}

/// A value whose shape `shaped` has. Null if there is none.
static Value findLike(Value shaped) {
  Operation *op = shaped.getDefiningOp();
  if (auto tied = dyn_cast_if_present<DestinationStyleOpInterface>(op))
    return tied.getTiedOpOperand(cast<OpResult>(shaped))->get();
  if (isa_and_present<tensor::CastOp, memref::CastOp, bufferization::ToTensorOp,
                      bufferization::ToBufferOp, fuse::ExposeOp>(op) &&
      cast<ShapedType>(op->getOperand(0).getType()).hasRank())
    return op->getOperand(0);
  return {};
}

Size Sizes::of(Value shaped, unsigned dimension) {
  // A chain of ops in destination style may be as long as the program.
  Tuple alike;
  auto remember = [&](Size size) {
    for (Value own : alike)
      known[{own, dimension}] = size;
    return size;
  };
  for (Value next = shaped; next; next = findLike(shaped)) {
    shaped = next;
    if (auto type = cast<ShapedType>(shaped.getType());
        !type.isDynamicDim(dimension))
      return remember(type.getDimSize(dimension));
    if (auto found = known.find({shaped, dimension}); found != known.end())
      return remember(found->second);
    alike.push_back(shaped);
  }
  std::optional<Size> size;
  if (auto loop = shaped.getDefiningOp<scf::ForOp>()) {
    OpOperand *init = loop.getTiedLoopInit(cast<OpResult>(shaped));
    BlockArgument old = loop.getTiedLoopRegionIterArg(init);
    Size first = of(init->get(), dimension),
         next = of(loop.getTiedLoopYieldedValue(old)->get(), dimension);
    if (next == first || next == of(old, dimension))
      size = first;
  } else if (auto branch = shaped.getDefiningOp<scf::IfOp>()) {
    unsigned number = cast<OpResult>(shaped).getResultNumber();
    if (Size own = of(branch.thenYield().getOperand(number), dimension);
        own == of(branch.elseYield().getOperand(number), dimension))
      size = own;
  } else if (Operation *op = shaped.getDefiningOp()) {
    size = findDimension(op, dimension);
  }
  return remember(size ? *size : get({shaped, dimension}));
}

Shape Sizes::getShape(Value shaped) {
  return llvm::map_to_vector<4>(
      llvm::seq<unsigned>(cast<ShapedType>(shaped.getType()).getRank()),
      [&](unsigned dimension) { return of(shaped, dimension); });
}

Expression Sizes::build(CodeBuilder &b, const Size &size) const {
  Expression product = b.index(size.factor);
  for (unsigned number : size.symbols) {
    auto [value, dimension] = symbols[number];
    if (dimension >= 0)
      value = linalg::createOrFoldDimOp(b, b.getLoc(), value, dimension);
    product = b.of(Expression(b, value).toIndex()) * product;
  }
  return product;
}

OpFoldResult Sizes::buildMixed(CodeBuilder &b, const Size &size) const {
  if (size.getConstant())
    return b.getIndexAttr(size.factor);
  return Value(build(b, size));
}

SmallVector<OpFoldResult> Sizes::buildMixed(CodeBuilder &b,
                                            ArrayRef<Size> shape) const {
  return llvm::map_to_vector(
      shape, [&](const Size &size) { return buildMixed(b, size); });
}

Size Sizes::add(CodeBuilder &b, const Size &lhs, const Size &rhs) {
  if (std::optional<Size> sum = addLikeTerms(lhs, rhs))
    return *sum;
  int64_t shared = std::gcd(lhs.factor, rhs.factor);
  auto buildRest = [&](Size term) {
    term.factor /= shared;
    return build(b, term);
  };
  Expression first = buildRest(lhs);
  return of(Value(first + buildRest(rhs))) * shared;
}
