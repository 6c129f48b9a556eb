//===- Compress.cpp - The arithmetic of lane.compress ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Collectives/Stages.h"
#include "Support/CodeBuilder.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::lane;

constexpr int kGroup = 4;

/// Whether each of four is among the two largest. The bits of a float without
/// its sign are in the order of magnitudes, with NaN last.
static SmallVector<Expression> findKept(ArrayRef<Expression> magnitudes) {
  SmallVector<Expression> kept;
  for (auto [place, own] : llvm::enumerate(magnitudes)) {
    Expression larger = own.of(0);
    for (auto [other, its] : llvm::enumerate(magnitudes))
      if (other != place)
        larger = larger + (other < place ? !(its < own) : its > own).toI32();
    kept.push_back(larger < 2);
  }
  return kept;
}

static void expand(CompressOp op) {
  CodeBuilder b(op.getLoc(), op);
  Tuple values;
  Expression meta = b.index(0).toI32(), dropped = meta;
  for (int group : llvm::seq(kGroup)) {
    SmallVector<Expression> elements, magnitudes;
    for (int place : llvm::seq(kGroup)) {
      elements.push_back(b.of(
          vector::ExtractOp::create(b, op.getDense(), kGroup * group + place)));
      magnitudes.push_back(
          elements.back().cast<arith::BitcastOp>(b.getI16Type()).toI32() &
          0x7FFF);
    }
    SmallVector<Expression> kept = findKept(magnitudes);
    for (auto [isKept, magnitude] : llvm::zip_equal(kept, magnitudes))
      dropped = dropped | magnitude.unless(isKept, 0);
    // The first is looked for from the front, and the second from the back.
    for (auto [last, middle, first] : {std::array{2, 1, 0}, {1, 2, 3}}) {
      Expression place =
          meta.of(last).unless(kept[middle], middle).unless(kept[first], first);
      meta = meta | place << 2 * values.size();
      values.push_back(elements[last]
                           .unless(kept[middle], elements[middle])
                           .unless(kept[first], elements[first]));
    }
  }
  if (op.getFlag() == Prune2To4SpMatFlag::NONE)
    cf::AssertOp::create(b, dropped == 0,
                         "more than two of four neighbours are not zero; prune "
                         "the matrix, or compress it with PRUNE_ONLY");
  op->replaceAllUsesWith(ValueRange{
      vector::FromElementsOp::create(b, op.getValues().getType(), values),
      meta.resize(b.getI16Type())});
  op.erase();
}

void lane::expandCompressions(Operation *root) { root->walk(expand); }
