//===- Generics.cpp - Every computing op as a linalg.generic --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/Parts.h"
#include "Offload/Offload.h"
#include "Offload/Prepare/Reshapes.h"
#include "Offload/Prepare/Soundness.h"
#include "Offload/Prepare/Steps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// More parts than this are written one by one, and not chosen among.
constexpr size_t kMostChoices = 8;

using Indices = SmallVector<Expression>;

static Value extract(CodeBuilder &b, Value tensor, ArrayRef<Expression> at) {
  return tensor::ExtractOp::create(b, tensor, Tuple(at.begin(), at.end()));
}

static Value createEmpty(CodeBuilder &b, ArrayRef<OpFoldResult> shape,
                         Value like) {
  auto type = cast<RankedTensorType>(like.getType());
  Tuple open;
  for (auto [number, size] : llvm::enumerate(shape))
    if (type.isDynamicDim(number))
      open.push_back(getValueOrCreateConstantIndexOp(b, b.getLoc(), size));
  return tensor::EmptyOp::create(b, type, open);
}

/// A generic over the elements of `shaped`, which is its input or its output.
static linalg::GenericOp
forEachElement(CodeBuilder &b, Value shaped, bool isOutput,
               function_ref<Tuple(Indices, Value)> body) {
  auto type = cast<ShapedType>(shaped.getType());
  auto op = linalg::GenericOp::create(
      b, TypeRange(ArrayRef<Type>(type)).take_front(isOutput),
      ValueRange(shaped).drop_front(isOutput),
      ValueRange(shaped).take_front(isOutput),
      b.getMultiDimIdentityMap(type.getRank()),
      SmallVector(type.getRank(), utils::IteratorType::parallel));
  OpBuilder::InsertionGuard guard(b);
  Block *block =
      b.createBlock(&op.getRegion(), {}, type.getElementType(), b.getLoc());
  Indices at;
  for (int64_t dimension : llvm::seq(type.getRank()))
    at.push_back(b.of(linalg::IndexOp::create(b, dimension)));
  linalg::YieldOp::create(b, body(at, block->getArgument(0)));
  return op;
}

/// The result of `op`, each of whose elements `body` computes from its place.
static Value generate(CodeBuilder &b, Operation *op,
                      function_ref<Value(Indices)> body) {
  Value result = op->getResult(0);
  ReifiedRankedShapedTypeDims shapes;
  if (auto tied = dyn_cast<DestinationStyleOpInterface>(op))
    shapes = {tensor::getMixedSizes(b, b.getLoc(), tied.getDpsInits()[0])};
  else if (auto gather = dyn_cast<tensor::GatherOp>(op)) {
    shapes = {tensor::getMixedSizes(b, b.getLoc(), gather.getIndices())};
    shapes[0].pop_back();
    bool keepsUnits =
        int64_t(shapes[0].size()) + gather.getSourceType().getRank() ==
        gather.getResultType().getRank();
    for (auto [number, size] : llvm::enumerate(
             tensor::getMixedSizes(b, b.getLoc(), gather.getSource())))
      if (!llvm::is_contained(gather.getGatherDims(), number))
        shapes[0].push_back(size);
      else if (keepsUnits)
        shapes[0].push_back(b.getIndexAttr(1));
  } else if (failed(reifyResultShapes(b, op, shapes)))
    shapes.resize(1);
  return forEachElement(b, createEmpty(b, shapes[0], result), /*isOutput=*/true,
                        [&](Indices at, Value) { return Tuple{body(at)}; })
      .getResult(0);
}

/// Runs a region that takes a place and yields an element.
static Value cloneBody(CodeBuilder &b, Region &region, Indices at) {
  return cloneRegion(b, region, Tuple(at.begin(), at.end())).front();
}

static Expression getSize(CodeBuilder &b, Value tensor, int64_t dimension) {
  return b.of(b.createOrFold<tensor::DimOp>(tensor, dimension));
}

static Value toValue(CodeBuilder &b, OpFoldResult number) {
  return getValueOrCreateConstantIndexOp(b, b.getLoc(), number);
}

/// The element of `tensor`, or what `otherwise` gives if it has none there.
static Value extractOr(CodeBuilder &b, Value tensor, Indices at,
                       function_ref<Value()> otherwise) {
  Expression isInside = b.truth(true);
  for (auto [dimension, index] : llvm::enumerate(at))
    isInside = (index < getSize(b, tensor, dimension)) & isInside;
  return b
      .choose(
          isInside, [&] { return Tuple{extract(b, tensor, at)}; },
          [&] { return Tuple{otherwise()}; })
      .front();
}

static Value rewrite(CodeBuilder &b, tensor::PadOp op) {
  return generate(b, op, [&](Indices at) {
    Indices inner;
    for (auto [index, low] : llvm::zip_equal(at, op.getMixedLowPad()))
      inner.push_back(index - toValue(b, low));
    return extractOr(b, op.getSource(), inner,
                     [&] { return cloneBody(b, op.getRegion(), at); });
  });
}

/// Whether each op that reads `tensor`, through any views, slides a window.
static bool feedsWindows(Value tensor) {
  return llvm::all_of(tensor.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isView(user))
      return feedsWindows(user->getResult(0));
    auto op = dyn_cast<linalg::LinalgOp>(user);
    return op ? op.getNumReductionLoops() != 0 &&
                    !op.getMatchingIndexingMap(&use).isProjectedPermutation(
                        true)
              : isa<tensor::DimOp>(user);
  });
}

/// An insertion into a fill is what a window can later read through.
static Value rewriteForWindows(CodeBuilder &b, tensor::PadOp op) {
  Attribute element;
  ReifiedRankedShapedTypeDims shapes;
  auto isKnown = [](OpFoldResult size) {
    return getConstantIntValue(size).value_or(-1) >= 0;
  };
  if (!op.getConstantPaddingValue() ||
      !matchPattern(op.getConstantPaddingValue(), m_Constant(&element)) ||
      !llvm::all_of(op.getMixedLowPad(), isKnown) ||
      !llvm::all_of(op.getMixedHighPad(), isKnown) || !feedsWindows(op) ||
      failed(reifyResultShapes(b, op, shapes)))
    return {};
  Value constant = b.clone(*op.getConstantPaddingValue().getDefiningOp())
                       ->getResult(0),
        whole =
            linalg::FillOp::create(b, constant, createEmpty(b, shapes[0], op))
                .getResult(0);
  return tensor::InsertSliceOp::create(
      b, op.getSource(), whole, op.getMixedLowPad(),
      tensor::getMixedSizes(b, b.getLoc(), op.getSource()),
      SmallVector<OpFoldResult>(shapes[0].size(), b.getIndexAttr(1)));
}

static Value concatenate(CodeBuilder &b, ValueRange parts, uint64_t dimension,
                         Indices at) {
  if (parts.size() == 1)
    return extract(b, parts.front(), at);
  Expression size = getSize(b, parts.front(), int64_t(dimension));
  return b
      .choose(
          at[dimension] < size,
          [&] { return Tuple{extract(b, parts.front(), at)}; },
          [&] {
            at[dimension] = at[dimension] - size;
            return Tuple{concatenate(b, parts.drop_front(), dimension, at)};
          })
      .front();
}

static Value rewrite(CodeBuilder &b, tensor::ConcatOp op) {
  if (Value codes = rewriteStackedCodes(b, op))
    return codes;
  ValueRange parts = op.getInputs();
  for (Value part : parts.drop_front())
    for (int64_t dimension : llvm::seq(op.getRank()))
      if (uint64_t(dimension) != op.getDim()) {
        Expression size = getSize(b, part, dimension);
        cf::AssertOp::create(b, size == getSize(b, parts[0], dimension),
                             "the parts of a tensor.concat differ in size");
      }
  // Only a user that computes could share the kernel that chooses.
  if (parts.size() > kMostChoices ||
      llvm::none_of(op->getUsers(), [](Operation *user) {
        return isa<linalg::LinalgOp, tensor::PadOp>(user) || isView(user);
      }))
    return {};
  return generate(b, op, [&](Indices at) {
    return concatenate(b, parts, op.getDim(), at);
  });
}

/// Where a gather or scatter finds the element `at` of its slices.
static Indices lookUp(CodeBuilder &b, Value table, ArrayRef<int64_t> chosen,
                      int64_t rank, ArrayRef<Expression> at) {
  size_t leading = cast<ShapedType>(table.getType()).getRank() - 1,
         next = leading;
  bool keepsUnits = at.size() == leading + rank;
  Indices place;
  for (int64_t dimension : llvm::seq(rank)) {
    const int64_t *found = llvm::find(chosen, dimension);
    if (found == chosen.end()) {
      place.push_back(at[next++]);
      continue;
    }
    Indices entry(at.take_front(leading));
    entry.push_back(b.index(found - chosen.begin()));
    place.push_back(Expression(b, extract(b, table, entry)).toIndex());
    next += keepsUnits;
  }
  return place;
}

static Value rewrite(CodeBuilder &b, tensor::GatherOp op) {
  return generate(b, op, [&](Indices at) {
    return extract(b, op.getSource(),
                   lookUp(b, op.getIndices(), op.getGatherDims(),
                          op.getSourceType().getRank(), at));
  });
}

static Value rewrite(CodeBuilder &b, tensor::ScatterOp op) {
  RankedTensorType type = op.getDestType();
  Value buffer = memref::AllocOp::create(
      b, MemRefType::get(type.getShape(), type.getElementType()),
      tensor::createDynamicDimValues(b, b.getLoc(), op.getDest()));
  writeTensor(b, op.getDest(), buffer);
  forEachElement(
      b, op.getSource(), /*isOutput=*/false, [&](Indices at, Value element) {
        Indices place =
            lookUp(b, op.getIndices(), op.getScatterDims(), type.getRank(), at);
        memref::StoreOp::create(b, element, buffer,
                                Tuple(place.begin(), place.end()));
        return Tuple();
      });
  return readTensor(b, buffer);
}

static Value rewrite(CodeBuilder &b, linalg::PackOp op) {
  return generate(b, op, [&](Indices at) {
    int64_t rank = int64_t(op.getSourceRank());
    Indices inner(ArrayRef<Expression>(at).take_front(rank));
    if (!op.getOuterDimsPerm().empty())
      applyPermutationToVector(inner,
                               invertPermutationVector(op.getOuterDimsPerm()));
    for (auto [number, dimension, tile] :
         llvm::enumerate(op.getInnerDimsPos(), op.getMixedTiles()))
      inner[dimension] =
          inner[dimension] * toValue(b, tile) + at[rank + number];
    if (!op.getPaddingValue())
      return extract(b, op.getSource(), inner);
    return extractOr(b, op.getSource(), inner,
                     [&] { return op.getPaddingValue(); });
  });
}

static Value rewrite(CodeBuilder &b, linalg::UnPackOp op) {
  return generate(b, op, [&](Indices at) {
    Indices within;
    for (auto [dimension, tile] :
         llvm::zip_equal(op.getInnerDimsPos(), op.getMixedTiles())) {
      within.push_back(at[dimension] % toValue(b, tile));
      at[dimension] = at[dimension] / toValue(b, tile);
    }
    if (!op.getOuterDimsPerm().empty())
      applyPermutationToVector(at, op.getOuterDimsPerm());
    at.append(within);
    return extract(b, op.getSource(), at);
  });
}

static Value rewrite(CodeBuilder &b, tensor::FromElementsOp op) {
  return generate(b, op, [&](Indices at) {
    Expression number = b.index(0);
    for (auto [index, size] : llvm::zip_equal(at, op.getType().getShape()))
      number = number * size + index;
    Expression chosen = b.of(op.getElements().front());
    for (auto [own, element] : llvm::enumerate(op.getElements()))
      chosen = chosen.unless(number == own, element);
    return chosen;
  });
}

static Value fill(CodeBuilder &b, Value element, Type type,
                  ValueRange sizes = {}) {
  Value empty = tensor::EmptyOp::create(b, type, sizes);
  return linalg::FillOp::create(b, element, empty).getResult(0);
}

static Value rewrite(CodeBuilder &b, tensor::InsertOp op) {
  Value one = fill(b, op.getScalar(),
                   RankedTensorType::get({}, op.getScalar().getType()));
  SmallVector<OpFoldResult> offsets = ValueRange(op.getIndices()),
                            ones(offsets.size(), b.getIndexAttr(1));
  return tensor::InsertSliceOp::create(b, one, op.getDest(), offsets, ones,
                                       ones);
}

static Value rewrite(CodeBuilder &b, tensor::BitcastOp op) {
  Value source = op.getSource(),
        empty =
            createEmpty(b, tensor::getMixedSizes(b, b.getLoc(), source), op);
  // `arith` takes no integers with a sign.
  auto toSignless = [&](Type type) {
    return type.isInteger() ? b.getIntegerType(type.getIntOrFloatBitWidth())
                            : type;
  };
  auto rename = [&](Value value, Type type) {
    if (value.getType() == type)
      return value;
    return Value(
        UnrealizedConversionCastOp::create(b, type, value).getResult(0));
  };
  auto convert = [&](Indices at, Value old) {
    Value bits = extract(b, source, at);
    bits = arith::BitcastOp::create(b, toSignless(old.getType()),
                                    rename(bits, toSignless(bits.getType())));
    return Tuple{rename(bits, old.getType())};
  };
  return forEachElement(b, empty, /*isOutput=*/true, convert).getResult(0);
}

/// The memref that the program has put `tensor` in, if it may be written.
static Value findMemory(CodeBuilder &b, Value tensor) {
  if (auto load = tensor.getDefiningOp<bufferization::ToTensorOp>())
    return load.getWritable() ? load.getBuffer() : Value();
  auto slice = tensor.getDefiningOp<tensor::ExtractSliceOp>();
  Value whole = slice ? findMemory(b, slice.getSource()) : Value();
  if (!whole)
    return {};
  return memref::SubViewOp::create(
      b,
      memref::SubViewOp::inferRankReducedResultType(
          slice.getType().getShape(), cast<MemRefType>(whole.getType()),
          slice.getMixedOffsets(), slice.getMixedSizes(),
          slice.getMixedStrides()),
      whole, slice.getMixedOffsets(), slice.getMixedSizes(),
      slice.getMixedStrides());
}

/// Any other tensor has no memory yet that the program could look at.
static Value rewrite(CodeBuilder &b,
                     bufferization::MaterializeInDestinationOp op) {
  if (op->getNumResults() == 0)
    return {};
  if (Value memory = findMemory(b, op.getDest()))
    writeTensor(b, op.getSource(), memory);
  return b.createOrFold<tensor::CastOp>(op.getDest().getType(), op.getSource());
}

/// Upstream decomposes a softmax only on tensors.
static void decomposeSoftmax(linalg::SoftmaxOp op) {
  CodeBuilder b(op.getLoc(), op);
  Value output = op.getOutput();
  for (OpOperand &use : op->getOpOperands())
    if (isa<MemRefType>(use.get().getType()))
      use.set(readTensor(b, use.get()));
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it never fails.
  Value result = op.decomposeOperation(b)->front();
  if (op->getNumResults() == 0)
    writeTensor(b, result, output);
  else
    op->replaceAllUsesWith(ValueRange(result));
  op.erase();
}

/// What replaces the result of `op`. Null if it stays.
static Value rewriteComputation(CodeBuilder &b, Operation *op) {
  return TypeSwitch<Operation *, Value>(op)
      .Case<tensor::PadOp, tensor::ConcatOp, tensor::GatherOp,
            tensor::ScatterOp, tensor::BitcastOp, tensor::InsertOp,
            linalg::UnPackOp>([&](auto typed) { return rewrite(b, typed); })
      .Case([&](tensor::GenerateOp typed) {
        return generate(b, op, [&](Indices at) {
          return cloneBody(b, typed.getBody(), at);
        });
      })
      .Case([&](tensor::SplatOp typed) {
        return fill(b, typed.getInput(), typed.getType(),
                    typed.getDynamicSizes());
      })
      .Case([&](bufferization::AllocTensorOp typed) -> Value {
        if (typed.getCopy())
          return typed.getCopy();
        return tensor::EmptyOp::create(b, typed.getType(),
                                       typed.getDynamicSizes());
      })
      .Default(Value());
}

/// Shapes often pass through such tensors, which go once they have been read.
static Value rewriteLiteral(CodeBuilder &b, Operation *op) {
  if (auto elements = dyn_cast<tensor::FromElementsOp>(op))
    return elements.getElements().empty() ? createEmpty(b, {}, elements)
                                          : rewrite(b, elements);
  SplatElementsAttr splat;
  if (!matchPattern(op, m_Constant(&splat)) ||
      !isa<TensorType>(splat.getType()))
    return {};
  auto element = dyn_cast<TypedAttr>(splat.getSplatValue<Attribute>());
  if (!element ||
      !arith::ConstantOp::isBuildableWith(element, element.getType()))
    return {};
  return fill(b, arith::ConstantOp::create(b, element), splat.getType());
}

static void replaceEach(func::FuncOp function,
                        function_ref<Value(CodeBuilder &, Operation *)> build) {
  SmallVector<Operation *> replaced;
  for (Operation *op : collectHostOps(function)) {
    CodeBuilder b(op->getLoc(), op);
    if (Value result = build(b, op)) {
      op->replaceAllUsesWith(ValueRange(result));
      replaced.push_back(op);
    }
  }
  for (Operation *op : replaced)
    op->erase();
}

linalg::GenericOp offload::generalize(linalg::LinalgOp op) {
  if (auto generic = dyn_cast<linalg::GenericOp>(*op))
    return generic;
  Attribute schedule = op->getDiscardableAttr(kScheduleAttrName);
  IRRewriter rewriter(op);
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it has one region.
  linalg::GenericOp generic = *linalg::generalizeNamedOp(rewriter, op);
  if (schedule)
    generic->setDiscardableAttr(kScheduleAttrName, schedule);
  return generic;
}

LogicalResult offload::rewriteAsGenerics(func::FuncOp function, Sizes &sizes) {
  // Upstream's folder forgets a padding value that is no constant, and erases a
  // materialization whose result is unused.
  replaceEach(function, [](CodeBuilder &b, Operation *op) {
    return TypeSwitch<Operation *, Value>(op)
        .Case<linalg::PackOp, bufferization::MaterializeInDestinationOp>(
            [&](auto typed) { return rewrite(b, typed); })
        .Case([&](tensor::PadOp pad) { return rewriteForWindows(b, pad); })
        .Default(Value());
  });
  RewritePatternSet patterns(function.getContext());
  linalg::populateElementwiseToLinalgConversionPatterns(patterns);
  linalg::populateDecomposeWinogradOpsPatterns(patterns);
  apply(function, std::move(patterns));
  for (Operation *op : collectHostOps(function)) {
    if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op)) {
      Attribute schedule = op->getDiscardableAttr(kScheduleAttrName);
      Operation *next = op->getNextNode();
      decomposeSoftmax(softmax);
      while (schedule && !isa<linalg::GenericOp>(next = next->getPrevNode()))
        ;
      if (schedule)
        next->setDiscardableAttr(kScheduleAttrName, schedule);
    }
  }
  replaceEach(function, rewriteComputation);
  replaceEach(function, [&](CodeBuilder &b, Operation *op) {
    return settleShape(b, sizes, op);
  });
  sizes.forget();
  pinOldElements(function);
  simplify(function);
  replaceEach(function, rewriteLiteral);

  for (Operation *op : collectHostOps(function)) {
    auto structured = dyn_cast<linalg::LinalgOp>(op);
    if (structured && !findFiller(structured))
      generalize(structured);
    else if (!structured &&
             isa_and_present<linalg::LinalgDialect>(op->getDialect()))
      return op->emitOpError("cannot be decomposed for these operands; write "
                             "it as linalg.generic");
  }
  // Upstream's patterns drop the attributes of an op, but keep its body.
  function.walk([](linalg::GenericOp op) {
    if (Attribute schedule = op->removeDiscardableAttr(kScheduleAttrName))
      for (Operation &inner : op.getBody()->without_terminator())
        inner.setDiscardableAttr(kScheduleAttrName, schedule);
  });
  return success();
}
