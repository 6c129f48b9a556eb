//===- Spellings.cpp - Undoes habits of front ends ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Prepare/Spellings.h"

#include "Offload/Analysis/Casts.h"
#include "Offload/Prepare/Steps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

#include <cfloat>
#include <cmath>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// The subscript that `index` stands for, in a dimension of `size` elements.
static AffineExpr findSubscript(Value index, const Size &size,
                                const Shape &loops, Sizes &sizes) {
  if (size == 1 && matchPattern(index, m_Zero()))
    return getAffineConstantExpr(0, index.getContext());
  // A loop of one step has the index 0 anyway.
  if (auto choice = index.getDefiningOp<arith::SelectOp>()) {
    auto test = choice.getCondition().getDefiningOp<arith::CmpIOp>();
    if (!test || test.getPredicate() != arith::CmpIPredicate::eq ||
        !matchPattern(test.getRhs(), m_One()) ||
        !matchPattern(choice.getTrueValue(), m_Zero()) ||
        findBodyOwner(test.getLhs().getParentBlock()->getTerminator()) ||
        sizes.of(test.getLhs()) != size)
      return {};
    index = choice.getFalseValue();
  }
  auto loop = index.getDefiningOp<linalg::IndexOp>();
  return loop && loops[loop.getDim()] == size
             ? getAffineDimExpr(loop.getDim(), index.getContext())
             : nullptr;
}

void offload::findBroadcasts(func::FuncOp function, Sizes &sizes) {
  for (auto op : collectHostOps<linalg::GenericOp>(function)) {
    if (op->getNumOperands() != 1 || op.getNumResults() != 1 ||
        !op.getIndexingMapsArray().front().isIdentity())
      continue;
    Block *body = op.getBody();
    auto read =
        body->getTerminator()->getOperand(0).getDefiningOp<tensor::ExtractOp>();
    if (!read || read->getBlock() != body ||
        read.getTensor().getParentBlock() == body ||
        !llvm::all_of(*body,
                      [&](Operation &own) { return isMemoryEffectFree(&own); }))
      continue;
    Shape loops = getLoopSizes(op, sizes);
    SmallVector<AffineExpr> subscripts;
    for (auto [index, size] :
         llvm::zip_equal(read.getIndices(), sizes.getShape(read.getTensor())))
      subscripts.push_back(findSubscript(index, size, loops, sizes));
    if (llvm::is_contained(subscripts, AffineExpr()))
      continue;
    OpBuilder b(op);
    auto copy = linalg::GenericOp::create(
        b, op.getLoc(), op.getResultTypes(), read.getTensor(), op.getOutputs(),
        {AffineMap::get(loops.size(), 0, subscripts, b.getContext()),
         op.getIndexingMapsArray().front()},
        op.getIteratorTypesArray(),
        [](OpBuilder &inner, Location loc, ValueRange elements) {
          linalg::YieldOp::create(inner, loc, elements.front());
        });
    copy->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    op->replaceAllUsesWith(copy);
    op.erase();
    sizes.forget();
  }
}

void offload::roundConstants(func::FuncOp function) {
  function.walk([](arith::TruncFOp op) {
    APFloat number(0.0);
    if (!op.getType().isF32() || !roundsToNearest(op) || !findBodyOwner(op) ||
        !matchPattern(op.getIn(), m_ConstantFloat(&number)))
      return;
    bool isInexact = false;
    number.convert(APFloat::IEEEsingle(), APFloat::rmNearestTiesToEven,
                   &isInexact);
    IRRewriter rewriter(op);
    rewriter.replaceOpWithNewOp<arith::ConstantOp>(
        op, FloatAttr::get(op.getType(), number));
  });
}

static bool widensHalf(Value value) {
  auto cast = value.getDefiningOp<arith::ExtFOp>();
  return cast && cast.getType().isF32() &&
         isa<Float16Type, BFloat16Type>(cast.getIn().getType());
}

/// The multiplication, if `op` sums nothing but products into f32.
static arith::MulFOp findProduct(linalg::GenericOp op) {
  if (op.getNumDpsInputs() != 2 || op.getNumResults() != 1 ||
      op.getNumReductionLoops() == 0)
    return {};
  Value old = op.getBody()->getArguments().back();
  auto sum = op.getBody()
                 ->getTerminator()
                 ->getOperand(0)
                 .getDefiningOp<arith::AddFOp>();
  if (!sum || !old.hasOneUse() || !old.getType().isF32() ||
      !llvm::is_contained(sum.getOperands(), old))
    return {};
  return sum.getOperand(sum.getLhs() == old).getDefiningOp<arith::MulFOp>();
}

/// Whether an exponential is taken of `tensor`, after a few other maps.
static bool reachesExponential(Value tensor) {
  constexpr size_t kMostTensors = 16;
  SetVector<Value> reached;
  reached.insert(tensor);
  for (size_t next = 0; next < std::min(reached.size(), kMostTensors); ++next)
    for (Operation *user : reached[next].getUsers()) {
      auto map = dyn_cast<linalg::GenericOp>(user);
      if (map && !map.getBody()->getOps<math::ExpOp>().empty())
        return true;
      if (map ? map.getNumReductionLoops() == 0 : isReshape(user))
        reached.insert_range(user->getResults());
    }
  return false;
}

/// The op that shrinks a widened element, if `tensor` is made by just that.
static arith::MulFOp findScaling(Value tensor) {
  constexpr double kLeastScale = 0x1p-12;
  while (tensor.hasOneUse() && isReshape(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  auto op = tensor.getDefiningOp<linalg::GenericOp>();
  if (!op || op.getNumResults() != 1 ||
      op.payloadUsesValueFromOperand(op.getDpsInitOperand(0)))
    return {};
  auto scaling = op.getBody()
                     ->getTerminator()
                     ->getOperand(0)
                     .getDefiningOp<arith::MulFOp>();
  if (!scaling || scaling->getBlock() != op.getBody() ||
      !widensHalf(scaling.getLhs()))
    return {};
  double scale = findNumber(scaling.getRhs()).value_or(0);
  return scale >= kLeastScale && scale <= 1 ? scaling : nullptr;
}

/// The product of which `use` is a plain factor, perhaps after
/// reshapes, if that starts at zero.
static linalg::GenericOp findScalable(OpOperand *use) {
  while (isReshape(use->getOwner()) && use->getOwner()->hasOneUse())
    use = &*use->getOwner()->use_begin();
  auto op = dyn_cast<linalg::GenericOp>(use->getOwner());
  arith::MulFOp product = op ? findProduct(op) : nullptr;
  if (!product)
    return {};
  Value start = findSplat(op.getOutputs().front()),
        element = op.getMatchingBlockArgument(use);
  return start && findNumber(start) == 0 && element.hasOneUse() &&
                 *element.user_begin() == product
             ? op
             : nullptr;
}

static void scaleSums(linalg::GenericOp op, double scale) {
  // Two rounded roots stand for a power of 2, which multiplies exactly.
  if (double power = std::exp2(std::round(std::log2(scale)));
      std::abs(scale / power - 1) < FLT_EPSILON)
    scale = power;
  Value sums = op.getResult(0);
  OpBuilder b(op->getBlock(), std::next(op->getIterator()));
  auto scaled = linalg::MapOp::create(
      b, op.getLoc(), sums,
      tensor::EmptyOp::create(
          b, op.getLoc(),
          tensor::getMixedSizes(b, op.getLoc(), op.getOutputs().front()),
          b.getF32Type()),
      [&](OpBuilder &inner, Location loc, ValueRange elements) {
        CodeBuilder code(loc, inner);
        linalg::YieldOp::create(code, Value(code.of(elements[0]) * scale));
      });
  sums.replaceAllUsesExcept(scaled->getResult(0), scaled);
  generalize(scaled);
}

/// The gradients take the same scaled operands, and have their sums scaled too.
static bool moveScales(linalg::GenericOp op, arith::MulFOp product) {
  if (!reachesExponential(op.getResult(0)))
    return false;
  SetVector<Operation *> scalings;
  for (Value factor : product.getOperands()) {
    auto element = dyn_cast<BlockArgument>(factor);
    if (element && element.getOwner() == op.getBody())
      scalings.insert(findScaling(op->getOperand(element.getArgNumber())));
    else if (!widensHalf(factor))
      return false;
  }
  if (scalings.empty() || scalings.contains(nullptr))
    return false;
  llvm::MapVector<Operation *, double> scales;
  for (Operation *scaling : scalings)
    for (OpOperand &use : scaling->getParentOp()->getUses())
      scales.try_emplace(findScalable(&use), 1).first->second *=
          findNumber(scaling->getOperand(1)).value_or(1);
  if (scales.contains(nullptr))
    return false;
  for (Operation *scaling : scalings) {
    scaling->getResult(0).replaceAllUsesWith(scaling->getOperand(0));
    scaling->erase();
  }
  for (auto [user, scale] : scales)
    scaleSums(cast<linalg::GenericOp>(user), scale);
  return true;
}

bool offload::narrowProducts(func::FuncOp function) {
  bool hasMoved = false;
  for (auto op : collectHostOps<linalg::GenericOp>(function))
    if (arith::MulFOp product = findProduct(op)) {
      // A rounding that is left out here would cost the matrix unit.
      for (Value factor : product.getOperands())
        if (widensHalf(factor))
          factor.getDefiningOp<arith::ExtFOp>().removeFastmathAttr();
      hasMoved |= moveScales(op, product);
    }
  return hasMoved;
}
