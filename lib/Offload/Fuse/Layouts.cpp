//===- Layouts.cpp - The order of a tensor's dimensions -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Contraction.h"
#include "Offload/Fuse/Steps.h"
#include "Offload/Schedules/Schedule.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// A product takes an operand as one matrix only if the dimensions that it sums
/// over lie together, and the others too.
static SmallVector<int64_t> chooseOrder(const Contraction &product,
                                        unsigned side, ArrayRef<int> axes) {
  auto order = llvm::to_vector(llvm::seq(int64_t(axes.size())));
  Axes sum = getAxes(product.reduction->loops),
       batch = getAxes(axes) & ~sum & ~product.own[side];
  auto isIn = [&](Axes set, int64_t dimension) {
    return bool(getAxes(axes[dimension]) & set);
  };
  bool endsInSum = isIn(sum, order.back());
  auto rank = [&](int64_t dimension) {
    return isIn(batch, dimension) ? 0 : 1 + (isIn(sum, dimension) == endsInSum);
  };
  if (!isIn(batch, order.back()) && axes.size() - llvm::popcount(batch) > 2)
    llvm::stable_sort(
        order, [&](int64_t lhs, int64_t rhs) { return rank(lhs) < rank(rhs); });
  return order;
}

static void permute(Editor &editor, ReadOp read, ArrayRef<int64_t> order) {
  auto result = cast<OpResult>(read.getSource());
  auto producer = cast<FusionOp>(result.getOwner());
  unsigned number = result.getResultNumber();
  CodeBuilder b(producer.getLoc(), producer);
  Value empty = tensor::EmptyOp::create(
      b,
      editor.sizes.buildMixed(
          b, applyPermutation(editor.sizes.getShape(result), order)),
      read.getType());
  producer.getOutputsMutable()[number].set(empty);
  result.setType(empty.getType());
  editor.sizes.forget();
  for (Operation *access : {read.getOperation(),
                            producer.findWrites(number).front().getOperation()})
    setSubscripts(access, applyPermutation(getSubscripts(access), order));
}

void offload::chooseLayouts(Editor &editor) {
  for (auto op : collectHostOps<FusionOp>(editor.function)) {
    if (!findSchedule(op).hasTiles())
      continue;
    Fusion fusion(op.getPart());
    for (const Reduction &reduction : fusion.reductions) {
      std::optional<Contraction> product =
          Contraction::match(fusion, reduction);
      for (unsigned side = 0; product && side < 2; ++side) {
        const Access *input = fusion.findInput(product->sides[side]);
        auto read = input ? cast<ReadOp>(input->op) : nullptr;
        auto result = read ? dyn_cast<OpResult>(read.getSource()) : nullptr;
        auto producer =
            result ? dyn_cast<FusionOp>(result.getOwner()) : nullptr;
        if (!producer || !result.hasOneUse() || !read.getMap().isIdentity() ||
            !isWhole(producer, result.getResultNumber()))
          continue;
        SmallVector<int> axes;
        for (Value index : read.getIndices())
          axes.push_back(fusion.findAxis(index));
        if (SmallVector<int64_t> order = chooseOrder(*product, side, axes);
            !llvm::is_sorted(order))
          permute(editor, read, order);
      }
    }
  }
}
