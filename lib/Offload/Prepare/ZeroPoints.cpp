//===- ZeroPoints.cpp - Quantized sums as plain products of bytes ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A matrix unit multiplies signed bytes, and a tile is padded with 0. If `x` is
// padded with `p`, and `x0` is the same tensor padded with 0, then
//
//   sum((x - zx) * (w - zw)) = sum(x0 * w) - zw * sum(x0) - zx * sum(w - zw)
//                              + p * (sum(w - zw) over the taps in the padding)
//
// holds modulo 2^32. Each correction has the dimensions of one factor only,
// and the last also those that are padded.
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/Marks.h"
#include "Offload/Offload.h"
#include "Offload/Prepare/Steps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
using LoopSet = llvm::SmallBitVector;

/// A tensor or a number, and its subscripts in the loops of the sum.
struct Operand {
  Value value;
  AffineMap map;
};

/// One side of the products: a byte, less its zero point.
struct Factor {
  OpOperand *codes = nullptr;
  bool isUnsigned = false;
  /// A value of the body, or null for 0. It is computed from `inputs` by `ops`.
  Value zero;
  SetVector<OpOperand *> inputs;
  SetVector<Operation *> ops;
};

/// A tensor without its padding.
struct Unpadded {
  bool isPadded(size_t dimension) const {
    return fill &&
           !(isZeroInteger(low[dimension]) && isZeroInteger(high[dimension]));
  }
  /// Pads `inner`, which has the dimensions that are not `dropped`.
  Value padWithZeros(CodeBuilder &b, Value inner,
                     ArrayRef<int64_t> dropped = {}) const;

  Value tensor;
  /// Null if there is no padding.
  Value fill = {};
  SmallVector<OpFoldResult> low = {}, high = {};
};

/// Builds what stands for one op.
class Splitter {
public:
  Splitter(linalg::LinalgOp op, Factor x, Factor w)
      : b(op.getLoc(), op), op(op), x(std::move(x)), w(std::move(w)) {}

  Value split();

private:
  /// It takes an element of each input, and the index along each loop.
  using Body = function_ref<Value(ValueRange, ArrayRef<Value>)>;

  Operand sum(ArrayRef<Operand> inputs, AffineMap result, Body term);
  Value createEmpty(AffineMap map);
  Value createZeros(Value empty);
  Value createNumber(int64_t number) {
    return arith::ConstantIntOp::create(b, number, 32);
  }
  Value widen(Value code) {
    return arith::ExtSIOp::create(b, b.getI32Type(), code);
  }
  Value toSigned(const Factor &factor, Value codes);
  SmallVector<Operand> listWithZero(Operand first, const Factor &factor);
  Value computeZero(const Factor &factor, ValueRange elements);
  Value multiply(Value image, Value filter);
  Operand sumWindows(const Unpadded &image);
  Operand sumBorders(const Unpadded &image, Operand taps,
                     const LoopSet &padded);
  Value subtract(Value sums, Operand part, const Factor &factor);

  CodeBuilder b;
  linalg::LinalgOp op;
  /// Only `x` may be read through windows.
  Factor x, w;
  AffineMap imageMap = op.getMatchingIndexingMap(x.codes),
            filterMap = op.getMatchingIndexingMap(w.codes),
            resultMap = op.getIndexingMapsArray().back();
};
} // namespace

static LoopSet findLoops(AffineMap map) {
  return getUnusedDimsBitVector(map).flip();
}

/// The results of a projected permutation that are among `loops`.
static AffineMap keep(AffineMap map, const LoopSet &loops) {
  LoopSet dropped(map.getNumResults());
  for (unsigned number : llvm::seq(map.getNumResults()))
    dropped[number] = !loops[map.getDimPosition(number)];
  return map.dropResults(dropped);
}

//===----------------------------------------------------------------------===//
// Matching
//===----------------------------------------------------------------------===//

static OpOperand *findInput(linalg::LinalgOp op, Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  return argument && argument.getOwner() == op.getBlock() &&
                 argument.getArgNumber() < op.getNumDpsInputs()
             ? op.getMatchingOpOperand(argument)
             : nullptr;
}

/// Notes what `value` is computed from, if that is only inputs and numbers.
static bool traceZero(linalg::LinalgOp op, Value value, Factor &factor) {
  if (value.getParentBlock() != op.getBlock())
    return true;
  if (OpOperand *input = findInput(op, value)) {
    factor.inputs.insert(input);
    return true;
  }
  Operation *step = value.getDefiningOp();
  if (!step || !isa_and_present<arith::ArithDialect>(step->getDialect()) ||
      !isPure(step))
    return false;
  if (factor.ops.contains(step))
    return true;
  bool isTraced = llvm::all_of(step->getOperands(), [&](Value operand) {
    return traceZero(op, operand, factor);
  });
  factor.ops.insert(step);
  return isTraced;
}

static std::optional<Factor> matchFactor(linalg::LinalgOp op, Value value) {
  Factor factor;
  if (auto difference = value.getDefiningOp<arith::SubIOp>()) {
    value = difference.getLhs();
    factor.zero = difference.getRhs();
    OpOperand *input = findInput(op, factor.zero);
    if (matchPattern(input ? input->get() : factor.zero, m_Zero()))
      factor.zero = nullptr;
    else if (!traceZero(op, factor.zero, factor))
      return std::nullopt;
  }
  Operation *widening = value.getDefiningOp();
  if (!isa_and_present<arith::ExtSIOp, arith::ExtUIOp>(widening) ||
      !widening->getOperand(0).getType().isInteger(8))
    return std::nullopt;
  factor.isUnsigned = isa<arith::ExtUIOp>(widening);
  factor.codes = findInput(op, widening->getOperand(0));
  if (!factor.codes || !isa<RankedTensorType>(factor.codes->get().getType()))
    return std::nullopt;
  return factor;
}

/// The product that each step adds to the only result.
static arith::MulIOp matchProduct(linalg::LinalgOp op) {
  if (!op.hasPureTensorSemantics() || op.getNumDpsInits() != 1 ||
      op.getNumReductionLoops() == 0 || findMark(op) ||
      !llvm::all_of(op.getBlock()->without_terminator(),
                    [](Operation &step) { return isPure(&step); }))
    return {};
  Value old = op.getRegionOutputArgs().front();
  auto total =
      op.getBlock()->back().getOperand(0).getDefiningOp<arith::AddIOp>();
  if (!total || !total.getType().isInteger(32) ||
      !llvm::is_contained(total->getOperands(), old))
    return {};
  return total->getOperand(total.getLhs() == old)
      .getDefiningOp<arith::MulIOp>();
}

/// Whether the sum is a product of matrices, and no zero point varies within
/// it.
static bool isSplittable(linalg::LinalgOp op, const Factor &x,
                         const Factor &w) {
  AffineMap filter = op.getMatchingIndexingMap(w.codes),
            result = op.getIndexingMapsArray().back();
  LoopSet left = findLoops(op.getMatchingIndexingMap(x.codes)),
          right = findLoops(filter), kept = findLoops(result), wide = kept;
  SmallVector<int64_t> sizes = op.getStaticLoopRanges();
  for (auto [loop, kind] : llvm::enumerate(op.getIteratorTypesArray())) {
    if (linalg::isParallelIterator(kind) != kept.test(loop))
      return false;
    wide[loop] = kept.test(loop) && sizes[loop] != 1;
  }
  auto staysWithin = [&](const Factor &factor, const LoopSet &loops) {
    return llvm::all_of(factor.inputs, [&](OpOperand *input) {
      return (findLoops(op.getMatchingIndexingMap(input)) & ~loops).none();
    });
  };
  return filter.isProjectedPermutation() && result.isProjectedPermutation() &&
         (kept | (left & right)).all() && (wide & left & ~right).any() &&
         (wide & right & ~left).any() && staysWithin(x, kept) &&
         staysWithin(w, kept & right);
}

/// The pad that gives `tensor`, perhaps before its other dimensions are split.
static tensor::PadOp findPad(Value tensor) {
  auto expand = tensor.getDefiningOp<tensor::ExpandShapeOp>();
  auto pad = (expand ? expand.getSrc() : tensor).getDefiningOp<tensor::PadOp>();
  if (!pad || !pad.getConstantPaddingValue())
    return {};
  if (expand)
    for (auto [dimension, group] :
         llvm::enumerate(expand.getReassociationIndices()))
      if (group.size() > 1 && pad.getPaddedDims().test(dimension))
        return {};
  return pad;
}

//===----------------------------------------------------------------------===//
// Building
//===----------------------------------------------------------------------===//

static Unpadded peelPadding(CodeBuilder &b, Value tensor) {
  tensor::PadOp pad = findPad(tensor);
  if (!pad)
    return {tensor};
  Value fill = pad.getConstantPaddingValue();
  if (fill.getParentBlock() == pad.getBody())
    fill = b.clone(*fill.getDefiningOp())->getResult(0);
  Unpadded flat = {pad.getSource(), fill, pad.getMixedLowPad(),
                   pad.getMixedHighPad()};
  auto expand = tensor.getDefiningOp<tensor::ExpandShapeOp>();
  if (!expand)
    return flat;
  Unpadded split = {nullptr, fill};
  SmallVector<OpFoldResult> sizes = expand.getMixedOutputShape();
  auto shape = llvm::to_vector(expand.getResultType().getShape());
  for (auto [dimension, group] :
       llvm::enumerate(expand.getReassociationIndices())) {
    split.low.append(group.size(), flat.low[dimension]);
    split.high.append(group.size(), flat.high[dimension]);
    if (group.size() > 1)
      continue;
    sizes[group[0]] =
        tensor::getMixedSize(b, b.getLoc(), flat.tensor, int64_t(dimension));
    shape[group[0]] = pad.getSourceType().getShape()[dimension];
  }
  // The type of a pad may know more sizes than that of its source.
  RankedTensorType type = expand.getResultType().clone(shape);
  Value source = b.createOrFold<tensor::CastOp>(
      tensor::CollapseShapeOp::inferCollapsedType(
          type, expand.getReassociationIndices()),
      flat.tensor);
  split.tensor = tensor::ExpandShapeOp::create(
      b, type, source, expand.getReassociationIndices(), sizes);
  return split;
}

Value Unpadded::padWithZeros(CodeBuilder &b, Value inner,
                             ArrayRef<int64_t> dropped) const {
  if (!fill)
    return inner;
  SmallVector<OpFoldResult> before = low, after = high;
  for (int64_t dimension : llvm::reverse(dropped)) {
    before.erase(before.begin() + dimension);
    after.erase(after.begin() + dimension);
  }
  Value zero = arith::ConstantIntOp::create(b, getElementTypeOrSelf(inner), 0);
  return tensor::PadOp::create(b, Type(), inner, before, after, zero);
}

/// The sizes come from the operands that have no padding.
Value Splitter::createEmpty(AffineMap map) {
  SmallVector<OpFoldResult> sizes;
  for (AffineExpr loop : map.getResults()) {
    std::optional<unsigned> kept = resultMap.getResultPosition(loop);
    sizes.push_back(tensor::getMixedSize(
        b, b.getLoc(), kept ? op.getDpsInits().front() : w.codes->get(),
        kept.value_or(filterMap.getResultPosition(loop).value_or(0))));
  }
  return tensor::EmptyOp::create(b, sizes, b.getI32Type());
}

Value Splitter::createZeros(Value empty) {
  return linalg::FillOp::create(b, createNumber(0), empty).getResult(0);
}

/// A generic over just those loops that `operands` have, of which the last is
/// the output. `body` gets their elements, and the index along each such loop.
static linalg::GenericOp
createGeneric(CodeBuilder &b, ArrayRef<Operand> operands,
              function_ref<Value(ValueRange, ArrayRef<Value>)> body) {
  auto maps = llvm::map_to_vector(operands, [](Operand x) { return x.map; });
  auto values =
      llvm::map_to_vector(operands, [](Operand x) { return x.value; });
  LoopSet used = getUnusedDimsBitVector(maps).flip(),
          kept = findLoops(maps.back());
  SmallVector<utils::IteratorType> kinds;
  for (unsigned loop : used.set_bits())
    kinds.push_back(kept.test(loop) ? utils::IteratorType::parallel
                                    : utils::IteratorType::reduction);
  return linalg::GenericOp::create(
      b, values.back().getType(), ValueRange(values).drop_back(), values.back(),
      compressUnusedDims(maps), kinds,
      [&](OpBuilder &inner, Location, ValueRange elements) {
        OpBuilder::InsertionGuard guard(b);
        b.restoreInsertionPoint(inner.saveInsertionPoint());
        Tuple indices(used.size());
        for (auto [number, loop] : llvm::enumerate(used.set_bits()))
          indices[loop] = linalg::IndexOp::create(b, number);
        linalg::YieldOp::create(b, body(elements, indices));
        for (Value index : indices)
          if (index && index.use_empty())
            index.getDefiningOp()->erase();
      });
}

Operand Splitter::sum(ArrayRef<Operand> inputs, AffineMap result, Body term) {
  SmallVector<Operand> operands(inputs);
  operands.push_back({createZeros(createEmpty(result)), result});
  auto add = [&](ValueRange elements, ArrayRef<Value> indices) -> Value {
    return arith::AddIOp::create(b, elements.back(), term(elements, indices));
  };
  return {createGeneric(b, operands, add).getResult(0), result};
}

/// An unsigned code and its zero point each lose 128. `codes` may be a scalar.
Value Splitter::toSigned(const Factor &factor, Value codes) {
  if (!factor.isUnsigned)
    return codes;
  Value sign = arith::ConstantIntOp::create(b, INT8_MIN, 8);
  auto flip = [&](ValueRange elements, ArrayRef<Value>) {
    return b.createOrFold<arith::XOrIOp>(elements.front(), sign);
  };
  auto type = dyn_cast<RankedTensorType>(codes.getType());
  if (!type)
    return flip(codes, {});
  AffineMap map = b.getMultiDimIdentityMap(type.getRank());
  Value empty = tensor::EmptyOp::create(
      b, tensor::getMixedSizes(b, b.getLoc(), codes), b.getI8Type());
  return createGeneric(b, {{codes, map}, {empty, map}}, flip).getResult(0);
}

SmallVector<Operand> Splitter::listWithZero(Operand first,
                                            const Factor &factor) {
  SmallVector<Operand> operands = {first};
  for (OpOperand *input : factor.inputs)
    operands.push_back({input->get(), op.getMatchingIndexingMap(input)});
  return operands;
}

/// That of the signed codes. `elements` start as `listWithZero` has them.
Value Splitter::computeZero(const Factor &factor, ValueRange elements) {
  IRMapping mapping;
  for (auto [input, element] : llvm::zip(factor.inputs, elements.drop_front()))
    mapping.map(op.getMatchingBlockArgument(input), element);
  for (Operation *step : factor.ops)
    b.clone(*step, mapping);
  Value zero =
      factor.zero ? mapping.lookupOrDefault(factor.zero) : createNumber(0);
  return factor.isUnsigned
             ? arith::AddIOp::create(b, zero, createNumber(INT8_MIN))
             : zero;
}

Value Splitter::multiply(Value image, Value filter) {
  linalg::GenericOp product = createGeneric(
      b,
      {{image, imageMap},
       {filter, filterMap},
       {op.getDpsInits().front(), resultMap}},
      [&](ValueRange elements, ArrayRef<Value>) -> Value {
        Value left = widen(elements[0]), right = widen(elements[1]);
        return arith::AddIOp::create(b, elements[2],
                                     arith::MulIOp::create(b, left, right));
      });
  if (Attribute schedule = op->getDiscardableAttr(kScheduleAttrName))
    product->setDiscardableAttr(kScheduleAttrName, schedule);
  return product.getResult(0);
}

/// The channels of each pixel are summed once, and then the windows of those.
Operand Splitter::sumWindows(const Unpadded &image) {
  LoopSet kept = findLoops(resultMap);
  SmallVector<int64_t> channels;
  SmallVector<OpFoldResult> sizes;
  for (auto [number, subscript] : llvm::enumerate(imageMap.getResults())) {
    auto loop = dyn_cast<AffineDimExpr>(subscript);
    auto dimension = int64_t(number);
    if (loop && !kept.test(loop.getPosition()) && !image.isPadded(number) &&
        !imageMap.dropResult(dimension).isFunctionOfDim(loop.getPosition()))
      channels.push_back(dimension);
    else
      sizes.push_back(
          tensor::getMixedSize(b, b.getLoc(), image.tensor, dimension));
  }
  AffineMap whole = b.getMultiDimIdentityMap(imageMap.getNumResults());
  Value zeros = createZeros(tensor::EmptyOp::create(b, sizes, b.getI32Type()));
  linalg::GenericOp totals = createGeneric(
      b, {{image.tensor, whole}, {zeros, whole.dropResults(channels)}},
      [&](ValueRange elements, ArrayRef<Value>) -> Value {
        return arith::AddIOp::create(b, elements[1], widen(elements[0]));
      });
  Operand pixels = {image.padWithZeros(b, totals.getResult(0), channels),
                    imageMap.dropResults(channels)};
  LoopSet own = findLoops(pixels.map);
  if ((own & ~kept).none())
    return pixels;
  AffineMap taps = keep(filterMap, own & ~kept);
  return sum({pixels, {createEmpty(taps), taps}}, keep(resultMap, own),
             [](ValueRange elements, ArrayRef<Value>) { return elements[0]; });
}

/// What the padding adds at each place. `padded` has the loops that lead there.
Operand Splitter::sumBorders(const Unpadded &image, Operand taps,
                             const LoopSet &padded) {
  Value fill = b.createOrFold<arith::ExtSIOp>(b.getI32Type(), image.fill);
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(b, b.getLoc(), image.tensor);
  auto term = [&](ValueRange elements, ArrayRef<Value> indices) -> Value {
    auto toIndex = [&](OpFoldResult number) {
      return getValueOrCreateConstantIndexOp(b, b.getLoc(), number);
    };
    Expression isInside = b.truth(true);
    for (auto [number, subscript] : llvm::enumerate(imageMap.getResults()))
      if (image.isPadded(number)) {
        Expression at = b.of(
            affine::expandAffineExpr(b, b.getLoc(), subscript, indices, {}));
        isInside = (at - toIndex(image.low[number]) < toIndex(sizes[number])) &
                   isInside;
      }
    Value added = arith::MulIOp::create(b, elements[0], fill);
    return arith::SelectOp::create(b, isInside, createNumber(0), added);
  };
  return sum(taps, keep(resultMap, padded | findLoops(taps.map)), term);
}

/// Takes `part` times the zero point of `factor` off `sums`.
Value Splitter::subtract(Value sums, Operand part, const Factor &factor) {
  SmallVector<Operand> operands = listWithZero(part, factor);
  operands.append({{sums, resultMap}, {createEmpty(resultMap), resultMap}});
  auto body = [&](ValueRange elements, ArrayRef<Value>) -> Value {
    Value excess =
        arith::MulIOp::create(b, elements[0], computeZero(factor, elements));
    return arith::SubIOp::create(b, elements.drop_back().back(), excess);
  };
  return createGeneric(b, operands, body).getResult(0);
}

static bool hasZero(const Factor &factor) {
  return factor.zero || factor.isUnsigned;
}

Value Splitter::split() {
  Unpadded image = peelPadding(b, x.codes->get());
  image.tensor = toSigned(x, image.tensor);
  if (image.fill)
    image.fill = toSigned(x, image.fill);
  bool hasBorders = image.fill && !matchPattern(image.fill, m_Zero());
  LoopSet kept = findLoops(resultMap), padded(kept.size());
  for (unsigned number : llvm::seq(imageMap.getNumResults()))
    if (hasBorders && image.isPadded(number))
      padded |= findLoops(imageMap.getSubMap(number));

  Value filter = toSigned(w, w.codes->get());
  Operand taps, filters, borders, windows;
  if (hasZero(x) || hasBorders)
    filters = taps = sum(
        listWithZero({filter, filterMap}, w), keep(filterMap, kept | padded),
        [&](ValueRange elements, ArrayRef<Value>) -> Value {
          Value code = widen(elements[0]);
          return arith::SubIOp::create(b, code, computeZero(w, elements));
        });
  if (hasZero(x) && (padded & ~kept).any())
    filters =
        sum(taps, keep(filterMap, kept),
            [](ValueRange elements, ArrayRef<Value>) { return elements[0]; });
  if (hasBorders)
    borders = sumBorders(image, taps, padded);
  if (hasZero(w))
    windows = sumWindows(image);

  Value sums = multiply(image.padWithZeros(b, image.tensor), filter);
  if (hasZero(w))
    sums = subtract(sums, windows, w);
  if (hasZero(x))
    sums = subtract(sums, filters, x);
  if (!hasBorders)
    return sums;
  auto add = [&](ValueRange elements, ArrayRef<Value>) -> Value {
    return arith::AddIOp::create(b, elements[0], elements[1]);
  };
  return createGeneric(
             b,
             {{sums, resultMap}, borders, {createEmpty(resultMap), resultMap}},
             add)
      .getResult(0);
}

void offload::splitZeroPoints(func::FuncOp function) {
  for (auto op : collectHostOps<linalg::LinalgOp>(function)) {
    arith::MulIOp product = matchProduct(op);
    if (!product)
      continue;
    std::optional<Factor> x = matchFactor(op, product.getLhs()),
                          w = matchFactor(op, product.getRhs());
    if (!x || !w)
      continue;
    if (!isSplittable(op, *x, *w))
      std::swap(x, w);
    tensor::PadOp pad = findPad(x->codes->get());
    bool isPlain =
        !hasZero(*x) && !hasZero(*w) &&
        (!pad || matchPattern(pad.getConstantPaddingValue(), m_Zero()));
    if (isPlain || !isSplittable(op, *x, *w))
      continue;
    op->getResult(0).replaceAllUsesWith(Splitter(op, *x, *w).split());
    op.erase();
  }
}
