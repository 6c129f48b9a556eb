//===- Pitches.cpp - Aligned rows for the operands of products ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A product copies an operand whose rows are not aligned, such as the gradient
// of some logits over an odd vocabulary. An intermediate tensor can instead be
// written into padded rows from the start.
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Subscripts.h"
#include "Offload/Analysis/Views.h"
#include "Offload/Fuse/Parts.h"
#include "Offload/Fuse/Steps.h"
#include "Offload/HostCode.h"
#include "Offload/Schedules/Schedule.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// Whether only reads see `tensor`, through reshapes that keep its rows.
static bool findReads(Value tensor, int64_t length,
                      SmallVector<ReadOp> &reads) {
  return llvm::all_of(tensor.getUsers(), [&](Operation *user) {
    if (auto read = dyn_cast<ReadOp>(user))
      return reads.push_back(read), true;
    if (!isReshape(user))
      return false;
    auto type = cast<RankedTensorType>(user->getResult(0).getType());
    return type.getShape().back() == length &&
           findReads(user->getResult(0), length, reads);
  });
}

void offload::padRowsOfOperands(Editor &editor) {
  // Below this, a copy is hardly more than a launch.
  constexpr int64_t kLeastElements = 1 << 20;
  for (auto op : collectHostOps<FusionOp>(editor.function))
    for (auto [output, result] :
         llvm::zip_equal(op.getOutputsMutable(), op.getResults())) {
      auto type = cast<RankedTensorType>(result.getType());
      if (!output.get().getDefiningOp<tensor::EmptyOp>() ||
          !type.hasStaticShape() || type.getRank() < 2 ||
          type.getNumElements() < kLeastElements ||
          !type.getElementType().isIntOrFloat())
        continue;
      SmallVector<int64_t> shape(type.getShape());
      int64_t length = shape.back();
      SmallVector<ReadOp> reads;
      if (length * type.getElementTypeBitWidth() % (8 * kVectorBytes) == 0 ||
          length < kLineBytes || !findReads(result, length, reads) ||
          llvm::none_of(
              reads,
              [](ReadOp read) {
                return read.getWindows().empty() &&
                       &findSchedule(cast<FusionOp>(read->getParentOp())) ==
                           &getProductSchedule();
              }))
        continue;
      CodeBuilder b(op.getLoc(), op);
      shape.back() = padRow(length, type.getElementType());
      auto repeat = [&](int64_t number) {
        return SmallVector<OpFoldResult>(shape.size(), b.getIndexAttr(number));
      };
      output.set(tensor::ExtractSliceOp::create(
          b, tensor::EmptyOp::create(b, shape, type.getElementType()),
          repeat(0), getAsIndexOpFoldResult(b.getContext(), type.getShape()),
          repeat(1)));
    }
}
