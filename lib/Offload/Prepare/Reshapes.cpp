//===- Reshapes.cpp - Reshapes between dynamic shapes ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Prepare/Reshapes.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
/// A shape that two others are both made of, and for each the parts of its
/// dimensions.
struct Refinement {
  Shape shape;
  SmallVector<ReassociationIndices> groups[2];
};
} // namespace

static std::optional<Refinement> refine(Shape from, Shape to) {
  Refinement result;
  Shape rests[] = {std::move(from), std::move(to)};
  size_t next[] = {0, 0};
  auto isLeft = [&](unsigned side) { return next[side] < rests[side].size(); };
  for (unsigned side : {0, 1})
    result.groups[side].resize(rests[side].size());

  // The next size of `side` becomes a part, if it divides that of the other.
  auto take = [&](unsigned side) {
    if (!isLeft(side))
      return false;
    Size part = rests[side][next[side]];
    unsigned other = 1 - side;
    bool endsBoth = isLeft(other) && part == rests[other][next[other]];
    if (!endsBoth && part != 1) {
      std::optional<Size> rest;
      if (isLeft(other))
        rest = rests[other][next[other]].divide(part);
      if (!rest)
        return false;
      rests[other][next[other]] = *rest;
    }
    for (unsigned each : {0, 1})
      if (!rests[each].empty())
        result.groups[each][std::min(next[each], rests[each].size() - 1)]
            .push_back(int64_t(result.shape.size()));
    result.shape.push_back(part);
    ++next[side];
    next[other] += endsBoth;
    return true;
  };
  while (isLeft(0) || isLeft(1))
    if (!take(0) && !take(1))
      return std::nullopt;
  return result;
}

static Value castTo(CodeBuilder &b, Value tensor, ArrayRef<int64_t> shape) {
  auto type = cast<RankedTensorType>(tensor.getType()).clone(shape);
  return b.createOrFold<tensor::CastOp>(type, tensor);
}

static Value expand(CodeBuilder &b, Sizes &sizes, Value tensor, const Shape &to,
                    ArrayRef<ReassociationIndices> groups) {
  if (groups.size() == to.size())
    return tensor;
  auto type =
      cast<RankedTensorType>(tensor.getType()).clone(getStaticShape(to));
  tensor = castTo(
      b, tensor,
      tensor::CollapseShapeOp::inferCollapsedType(type, groups).getShape());
  return tensor::ExpandShapeOp::create(b, type, tensor, groups,
                                       sizes.buildMixed(b, to));
}

static Value collapse(CodeBuilder &b, Value tensor,
                      ArrayRef<ReassociationIndices> groups) {
  if (int64_t(groups.size()) == cast<ShapedType>(tensor.getType()).getRank())
    return tensor;
  return tensor::CollapseShapeOp::create(b, tensor, groups);
}

static Value reshape(CodeBuilder &b, Sizes &sizes, Value tensor,
                     const Refinement &parts, ShapedType type) {
  tensor = expand(b, sizes, tensor, parts.shape, parts.groups[0]);
  if (parts.groups[1].empty())
    tensor = castTo(b, tensor, getStaticShape(parts.shape));
  return castTo(b, collapse(b, tensor, parts.groups[1]), type.getShape());
}

static Value rewrite(CodeBuilder &b, Sizes &sizes, tensor::ReshapeOp op) {
  auto type = cast<RankedTensorType>(op.getType());
  Shape from = sizes.getShape(op.getSource()), to;
  for (auto [number, size] : llvm::enumerate(type.getShape()))
    to.push_back(ShapedType::isStatic(size)
                     ? Size(size)
                     : sizes.of(b.createOrFold<tensor::ExtractOp>(
                           op.getShape(), Value(b.index(int64_t(number))))));
  if (std::optional<Refinement> parts = refine(from, to))
    return reshape(b, sizes, op.getSource(), *parts, type);

  Expression count = sizes.build(b, multiply(from)),
             isFit = count == sizes.build(b, multiply(to));
  for (const Size &size : to)
    isFit = isFit & !(Expression(b, sizes.build(b, size)) < 0);
  cf::AssertOp::create(b, isFit,
                       "tensor.reshape must keep the number of elements");
  auto all = [](size_t rank) {
    return SmallVector{llvm::to_vector<2>(llvm::seq(int64_t(rank)))};
  };
  Value flat = from.empty() ? expand(b, sizes, op.getSource(), {1}, {})
                            : collapse(b, op.getSource(), all(from.size()));
  // Sizes that cannot agree must reach the assertion, and not a verifier.
  flat = castTo(b, flat, ShapedType::kDynamic);
  return castTo(b,
                to.empty() ? collapse(b, castTo(b, flat, 1), {})
                           : expand(b, sizes, flat, to, all(to.size())),
                type.getShape());
}

Value offload::settleShape(CodeBuilder &b, Sizes &sizes, Operation *op) {
  if (auto reshape = dyn_cast<tensor::ReshapeOp>(op))
    return rewrite(b, sizes, reshape);
  if (isa<tensor::EmptyOp, tensor::ExpandShapeOp, tensor::ExtractSliceOp>(op))
    for (OpOperand &use : op->getOpOperands())
      if (use.get().getType().isIndex())
        use.set(sizes.build(b, sizes.of(use.get())));
  if (op->getNumResults() != 1 || !op->getResult(0).getType().isIntOrIndex())
    return {};
  Size size = sizes.of(op->getResult(0));
  return isa<tensor::DimOp>(op) ? Value(sizes.build(b, size)) : Value();
}

namespace {
template <typename OpT>
struct ComposeReshapes : OpRewritePattern<OpT> {
  ComposeReshapes(MLIRContext *context, Sizes &sizes)
      : OpRewritePattern<OpT>(context, /*benefit=*/2), sizes(sizes) {}

  LogicalResult matchAndRewrite(OpT op,
                                PatternRewriter &rewriter) const override {
    Operation *inner = op.getSrc().getDefiningOp();
    if (!isa_and_present<tensor::ExpandShapeOp, tensor::CollapseShapeOp>(inner))
      return failure();
    sizes.forget();
    Value source = inner->getOperand(0);
    std::optional<Refinement> parts =
        refine(sizes.getShape(source), sizes.getShape(op.getResult()));
    bool isAsBuilt =
        isa<tensor::ExpandShapeOp>(inner) && isa<tensor::CollapseShapeOp>(*op);
    if (!parts || (isAsBuilt &&
                   op.getSrcType().getRank() <= int64_t(parts->shape.size())))
      return failure();
    CodeBuilder b(op.getLoc(), rewriter);
    rewriter.replaceOp(op, reshape(b, sizes, source, *parts, op.getType()));
    return success();
  }

  Sizes &sizes;
};
} // namespace

void offload::populateReshapePatterns(RewritePatternSet &patterns,
                                      Sizes &sizes) {
  patterns.add<ComposeReshapes<tensor::ExpandShapeOp>,
               ComposeReshapes<tensor::CollapseShapeOp>>(patterns.getContext(),
                                                         sizes);
}
