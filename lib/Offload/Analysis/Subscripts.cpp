//===- Subscripts.cpp - Where a read or a write goes ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Subscripts.h"

#include "Offload/HostCode.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

Subscript Subscript::operator+(const Subscript &other) const {
  Subscript sum = *this;
  sum.constant += other.constant;
  for (const auto &term : other.terms) {
    auto *same = llvm::find_if(
        sum.terms, [&](const auto &own) { return own.first == term.first; });
    if (same == sum.terms.end())
      sum.terms.push_back(term);
    else if (same->second == -term.second)
      sum.terms.erase(same);
    else
      same->second += term.second;
  }
  return sum;
}

Subscript Subscript::operator*(int64_t factor) const {
  Subscript product = factor == 0 ? Subscript() : *this;
  product.constant *= factor;
  for (auto &term : product.terms)
    term.second *= factor;
  return product;
}

bool Subscript::operator==(const Subscript &other) const {
  return constant == other.constant && (*this + other * -1).terms.empty();
}

Value Subscript::getValue() const {
  return constant == 0 && terms.size() == 1 && terms[0].second == 1
             ? terms[0].first
             : Value();
}

Value Subscript::build(CodeBuilder &b) const {
  Expression sum = b.index(constant);
  for (auto [value, factor] : terms)
    sum = b.of(value) * factor + sum;
  return sum;
}

/// Larger numbers are of a hash, which is meant to wrap.
static bool isSmall(const Subscript &subscript) {
  return llvm::isInt<32>(subscript.constant) &&
         llvm::all_of(subscript.terms, [](const auto &term) {
           return llvm::isInt<32>(term.second);
         });
}

static std::optional<Subscript> multiply(const Subscript &lhs,
                                         const Subscript &rhs) {
  if (!rhs.terms.empty())
    return lhs.terms.empty() ? std::optional(rhs * lhs.constant) : std::nullopt;
  return lhs * rhs.constant;
}

static std::optional<Subscript>
expand(AffineExpr expr, unsigned dimensions,
       function_ref<Subscript(unsigned)> getOperand) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  if (auto dimension = dyn_cast<AffineDimExpr>(expr))
    return getOperand(dimension.getPosition());
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return getOperand(dimensions + symbol.getPosition());
  auto binary = cast<AffineBinaryOpExpr>(expr);
  std::optional<Subscript> lhs =
                               expand(binary.getLHS(), dimensions, getOperand),
                           rhs =
                               expand(binary.getRHS(), dimensions, getOperand);
  if (lhs && rhs && expr.getKind() == AffineExprKind::Add)
    return *lhs + *rhs;
  return lhs && rhs && expr.getKind() == AffineExprKind::Mul
             ? multiply(*lhs, *rhs)
             : std::nullopt;
}

/// Narrower integers may wrap, so only those of 64 bits are followed.
static Subscript expand(Value value, unsigned depth) {
  using Result = std::optional<Subscript>;
  if (std::optional<int64_t> constant = getConstantIntValue(value);
      constant && isSmall(*constant))
    return *constant;
  Operation *op = value.getDefiningOp();
  if (!op || depth == 0)
    return Subscript(value);
  auto operand = [&](unsigned number) {
    return expand(op->getOperand(number), depth - 1);
  };
  Result result =
      TypeSwitch<Operation *, Result>(op)
          .Case([&](arith::AddIOp) { return operand(0) + operand(1); })
          .Case([&](arith::SubIOp) { return operand(0) + operand(1) * -1; })
          .Case([&](arith::MulIOp) { return multiply(operand(0), operand(1)); })
          .Case([&](arith::IndexCastOp cast) -> Result {
            if (!cast.getIn().getType().isInteger(64) &&
                !cast.getType().isInteger(64))
              return std::nullopt;
            Subscript inner = operand(0);
            return llvm::all_of(
                       llvm::make_first_range(inner.terms),
                       [](Value own) { return own.getType().isIndex(); })
                       ? Result(inner)
                       : std::nullopt;
          })
          .Case([&](affine::AffineApplyOp apply) {
            return expand(apply.getMap().getResult(0),
                          apply.getMap().getNumDims(), operand);
          })
          .Default(std::nullopt);
  return result && isSmall(*result) ? *result : Subscript(value);
}

Subscript Subscript::of(OpFoldResult number) {
  constexpr unsigned kDepth = 8;
  if (std::optional<int64_t> constant = getConstantIntValue(number))
    return *constant;
  return expand(cast<Value>(number), kDepth);
}

std::optional<Subscripts> offload::expandRising(AffineMap map,
                                                ArrayRef<Subscript> loops) {
  Subscripts results;
  for (AffineExpr index : map.getResults()) {
    std::optional<Subscript> own = expand(
        index, map.getNumDims(), [&](unsigned loop) { return loops[loop]; });
    if (!own || !isSmall(*own) ||
        llvm::any_of(own->terms, [](auto term) { return term.second < 0; }))
      return std::nullopt;
    results.push_back(*own);
  }
  return results;
}

Subscripts offload::getSubscripts(Operation *access) {
  return TypeSwitch<Operation *, Subscripts>(access).Case<ReadOp, WriteOp>(
      [](auto op) {
        AffineMap map = op.getMap();
        return llvm::map_to_vector<4>(map.getResults(), [&](AffineExpr index) {
          return expand(index, map.getNumDims(),
                        [&](unsigned number) {
                          return Subscript(op.getIndices()[number]);
                        })
              .value_or(0);
        });
      });
}

void offload::setSubscripts(Operation *access, ArrayRef<Subscript> subscripts) {
  MLIRContext *context = access->getContext();
  Tuple axes, others;
  SmallVector<AffineExpr> results;
  for (const Subscript &subscript : subscripts) {
    AffineExpr sum = getAffineConstantExpr(0, context);
    for (auto [value, factor] : subscript.terms) {
      bool isAxis = value.getDefiningOp<AxisOp>();
      Tuple &list = isAxis ? axes : others;
      unsigned number = llvm::find(list, value) - list.begin();
      if (number == list.size())
        list.push_back(value);
      sum = sum + (isAxis ? getAffineDimExpr(number, context)
                          : getAffineSymbolExpr(number, context)) *
                      factor;
    }
    results.push_back(sum + subscript.constant);
  }
  AffineMap map = AffineMap::get(axes.size(), others.size(), results, context);
  axes.append(others);
  TypeSwitch<Operation *>(access).Case<ReadOp, WriteOp>([&](auto op) {
    op.setMap(map);
    op.getIndicesMutable().assign(axes);
  });
}

Subscripts offload::substitute(ArrayRef<Subscript> subscripts,
                               const DenseMap<Value, Subscript> &known) {
  return llvm::map_to_vector<4>(subscripts, [&](const Subscript &old) {
    Subscript sum = old.constant;
    for (auto [value, factor] : old.terms)
      sum = sum + known.lookup_or(value, Subscript(value)) * factor;
    return sum;
  });
}

Value offload::createRead(CodeBuilder &b, Value source,
                          ArrayRef<Subscript> subscripts, Value mask) {
  if (Value element = findSplat(source))
    return element;
  auto op = ReadOp::create(b, getElementTypeOrSelf(source.getType()), source,
                           b.getEmptyAffineMap(), ValueRange(), mask,
                           ArrayRef<int32_t>(), TypedAttr(), IntegerAttr());
  setSubscripts(op, subscripts);
  return op;
}

WriteOp offload::createWrite(CodeBuilder &b, Value element, Value memory,
                             ArrayRef<Subscript> subscripts) {
  auto op = WriteOp::create(b, element, memory, IntegerAttr(),
                            b.getEmptyAffineMap(), ValueRange(), Value(),
                            /*whole=*/false, /*apart=*/false, IntegerAttr());
  setSubscripts(op, subscripts);
  return op;
}

WriteOp offload::createWrite(CodeBuilder &b, Value element, unsigned output,
                             ArrayRef<Subscript> subscripts) {
  WriteOp op = createWrite(b, element, Value(), subscripts);
  op.setOutput(output);
  return op;
}

/// From the shape `fine` to the one that has a dimension for each of `groups`.
static std::optional<Subscripts> join(ArrayRef<Subscript> from, ShapedType fine,
                                      ArrayRef<ReassociationIndices> groups) {
  Subscripts to;
  for (ArrayRef<int64_t> group : groups) {
    Subscript &sum = to.emplace_back();
    for (int64_t part : group) {
      if (fine.isDynamicDim(part) && sum != 0)
        return std::nullopt;
      sum = sum * (fine.isDynamicDim(part) ? 0 : fine.getDimSize(part)) +
            from[part];
    }
  }
  return to;
}

/// Takes out of `number` what stays below `base`, and divides the rest by that.
/// Nothing unless the sizes of its axes show that to be the remainder.
static std::optional<Subscript> takeRemainder(Subscript &number, int64_t base) {
  if (base <= 0 || number.constant < 0)
    return std::nullopt;
  Subscript low = number.constant % base, high = number.constant / base;
  int64_t most = low.constant;
  for (auto [value, factor] : number.terms) {
    if (factor % base == 0) {
      high = high + Subscript(value) * (factor / base);
      continue;
    }
    auto axis = value.getDefiningOp<AxisOp>();
    std::optional<int64_t> size =
        axis ? getConstantIntValue(axis.getSize()) : std::nullopt;
    if (!size || factor < 0)
      return std::nullopt;
    low = low + Subscript(value) * factor;
    most += (*size - 1) * factor;
  }
  number = high;
  return most < base ? std::optional(low) : std::nullopt;
}

/// The other way, if that takes no division.
static std::optional<Subscripts> split(ArrayRef<Subscript> from,
                                       ShapedType fine,
                                       ArrayRef<ReassociationIndices> groups) {
  Subscripts to(fine.getRank());
  for (auto [subscript, group] : llvm::zip(from, groups)) {
    auto parts = llvm::filter_to_vector(
        group, [&](int64_t part) { return fine.getDimSize(part) != 1; });
    if (parts.empty())
      continue;
    Subscript &rest = to[parts.front()] = subscript;
    for (int64_t part : llvm::reverse(llvm::drop_begin(parts))) {
      std::optional<Subscript> own = takeRemainder(rest, fine.getDimSize(part));
      if (!own)
        return std::nullopt;
      to[part] = *own;
    }
  }
  return to;
}

/// From a slice to the whole.
template <typename OpT>
static std::optional<Subscripts> widen(ArrayRef<Subscript> from, OpT slice) {
  Subscripts to;
  llvm::SmallBitVector dropped = slice.getDroppedDims();
  for (auto [dimension, first, step] :
       llvm::enumerate(slice.getMixedOffsets(), slice.getStaticStrides())) {
    if (step <= 0)
      return std::nullopt;
    to.push_back(Subscript::of(first));
    if (!dropped[dimension])
      to.back() = from.consume_front() * step + to.back();
  }
  return to;
}

Spot Spot::peelViews(Value limit) const {
  Spot spot = *this;
  while (spot.tensor != limit && isView(spot.tensor.getDefiningOp())) {
    Operation *view = spot.tensor.getDefiningOp();
    ArrayRef<Subscript> own = spot.subscripts;
    auto inner =
        TypeSwitch<Operation *, std::optional<Subscripts>>(view)
            .Case([&](tensor::ExtractSliceOp op) { return widen(own, op); })
            .Case([&](tensor::ExpandShapeOp op) {
              return join(own, op.getResultType(),
                          op.getReassociationIndices());
            })
            .Case([&](tensor::CollapseShapeOp op) {
              return split(own, op.getSrcType(), op.getReassociationIndices());
            })
            .Default([&](Operation *) { return spot.subscripts; });
    if (!inner || !isa<RankedTensorType>(view->getOperand(0).getType()))
      break;
    spot = {view->getOperand(0), *inner};
  }
  return spot;
}

std::optional<SmallVector<int32_t>> offload::findWindows(ReadOp read,
                                                         const Spot &spot) {
  // A slice has edges of its own.
  for (Value tensor = read.getSource(); read.getFill() && tensor != spot.tensor;
       tensor = tensor.getDefiningOp()->getOperand(0))
    if (!isReshape(tensor.getDefiningOp()))
      return std::nullopt;
  Subscripts olds = getSubscripts(read);
  SmallVector<int32_t> windows;
  for (int32_t dimension : read.getWindows()) {
    const Subscript &old = olds[dimension];
    const Subscript *found =
        llvm::find_if(spot.subscripts, [&](const Subscript &own) {
          return read.getFill() ? own == old
                                : llvm::equal(own.terms, old.terms,
                                              [](auto lhs, auto rhs) {
                                                return lhs.first == rhs.first;
                                              });
        });
    if (found == spot.subscripts.end())
      return std::nullopt;
    windows.push_back(int32_t(found - spot.subscripts.begin()));
    auto getSize = [](Value shaped, int32_t own) {
      return cast<ShapedType>(shaped.getType()).getDimSize(own);
    };
    if (read.getFill() && getSize(spot.tensor, windows.back()) !=
                              getSize(read.getSource(), dimension))
      return std::nullopt;
  }
  return windows;
}

void offload::moveRead(ReadOp read, const Spot &spot) {
  if (std::optional<SmallVector<int32_t>> windows = findWindows(read, spot);
      windows && !windows->empty())
    read.setWindows(*windows);
  read.getSourceMutable().assign(spot.tensor);
  setSubscripts(read, spot.subscripts);
}

std::optional<Subscripts> offload::followForward(Operation *op,
                                                 ArrayRef<Subscript> from) {
  return TypeSwitch<Operation *, std::optional<Subscripts>>(op)
      .Case([&](tensor::InsertSliceOp insert) { return widen(from, insert); })
      .Case([&](tensor::CollapseShapeOp collapse) {
        return join(from, collapse.getSrcType(),
                    collapse.getReassociationIndices());
      })
      .Case([&](tensor::ExpandShapeOp expand) {
        return split(from, expand.getResultType(),
                     expand.getReassociationIndices());
      })
      .Case([&](tensor::CastOp) { return Subscripts(from); })
      .Default(std::nullopt);
}
