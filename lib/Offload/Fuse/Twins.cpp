//===- Twins.cpp - Outputs that have the same elements --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A program may give a tensor transposed, and also go on with it as it is. Once
// that has its layout, the two are often the same in memory.
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/Reads.h"
#include "Offload/Fuse/Steps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// The one write that fills a fresh output, if there is such.
static WriteOp findOnlyWrite(FusionOp op, unsigned output) {
  SmallVector<WriteOp, 2> writes = op.findWrites(output);
  bool fills = writes.size() == 1 && writes[0].getWhole() &&
               !writes[0].getMask() && !writes[0].getPadded();
  return fills && op.getOutputs()[output].getDefiningOp<tensor::EmptyOp>()
             ? writes[0]
             : nullptr;
}

static bool isOnlyRead(Value tensor) {
  SmallVector<Operation *> views;
  return llvm::all_of(collectUsers(tensor, views), llvm::IsaPred<ReadOp>);
}

static void shareOutputs(Editor &editor, FusionOp op) {
  unsigned count = op.getNumResults();
  auto writes = llvm::map_to_vector(llvm::seq(count), [&](unsigned output) {
    return findOnlyWrite(op, output);
  });
  auto areTwins = [&](unsigned lhs, unsigned rhs) {
    return lhs != rhs && writes[lhs] && writes[rhs] &&
           writes[lhs].getElement() == writes[rhs].getElement() &&
           op.getType(lhs) == op.getType(rhs) &&
           getSubscripts(writes[lhs]) == getSubscripts(writes[rhs]);
  };
  SmallVector<unsigned> kept;
  for (unsigned output : llvm::seq(count)) {
    auto others = llvm::seq(count);
    auto twin = llvm::find_if(
        others, [&](unsigned other) { return areTwins(output, other); });
    if (twin == others.end() || !isOnlyRead(op.getResult(output))) {
      kept.push_back(output);
      continue;
    }
    op.getResult(output).replaceAllUsesWith(op.getResult(*twin));
    std::exchange(writes[output], nullptr).erase();
  }
  if (kept.size() == count)
    return;
  Tuple outputs;
  for (auto [number, output] : llvm::enumerate(kept)) {
    outputs.push_back(op.getOutputs()[output]);
    for (WriteOp write : op.findWrites(output))
      write.setOutput(number);
  }
  OpBuilder b(op);
  FusionOp fewer = createLike(b, op, outputs, getParts(op));
  for (auto [output, fresh] : llvm::zip_equal(kept, fewer.getResults()))
    editor.replace(op.getResult(output), fresh);
  editor.retire(op);
}

void offload::shareOutputs(Editor &editor) {
  for (auto op : collectHostOps<FusionOp>(editor.function))
    ::shareOutputs(editor, op);
}
