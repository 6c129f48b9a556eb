//===- Loops.cpp - Linalg ops that run as they stand ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Loops/Loops.h"

#include "Offload/Emit/KernelBuilder.h"
#include "Offload/Fuse/Parts.h"
#include "Offload/Offload.h"
#include "Offload/Prepare/Steps.h"
#include "Offload/Schedules/Chooser.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

bool offload::writesApart(linalg::LinalgOp op, unsigned loop) {
  return linalg::isParallelIterator(op.getIteratorTypesArray()[loop]) &&
         llvm::all_of(op.getDpsInitsMutable(), [&](OpOperand &init) {
           return op.getMatchingIndexingMap(&init).getResultPosition(
               getAffineDimExpr(loop, op.getContext()));
         });
}

void offload::buildSteps(CodeBuilder &b, linalg::LinalgOp op,
                         ArrayRef<Value> indices) {
  auto own = cast<linalg::LinalgOp>(b.clone(*op));
  IRRewriter rewriter(own);
  linalg::LinalgLoops loops =
      linalg::linalgOpToLoops(rewriter, own).value_or(linalg::LinalgLoops());
  own.erase();
  for (auto [loop, index] : llvm::zip(loops, indices)) {
    if (!index)
      continue;
    Block *body = cast<scf::ForOp>(loop).getBody();
    rewriter.eraseOp(body->getTerminator());
    rewriter.inlineBlockBefore(body, loop, index);
    rewriter.eraseOp(loop);
  }
}

void offload::replaceByLoops(Sizes &sizes, linalg::LinalgOp op) {
  CodeBuilder b(op.getLoc(), op);
  FusionOp fusion = createFusion(
      b, sizes, getLoopsSchedule().name, getLoopSizes(op, sizes), {},
      [&](ArrayRef<Subscript> place) {
        Tuple indices;
        for (auto [loop, index] : llvm::enumerate(place))
          if (auto axis =
                  indices.emplace_back(index.build(b)).getDefiningOp<AxisOp>())
            axis.setReduced(!writesApart(op, loop));
        buildSteps(b, op, indices);
      });
  fusion.setLines({getLine(op)});
  fusion.walk([&](Operation *inner) {
    if (Attribute request = inner->removeDiscardableAttr(kScheduleAttrName))
      fusion.setRequestAttr(request);
  });
  op.erase();
}

namespace {
/// A thread for each place along the kept axes, which walks the others in
/// order.
class LoopsSchedule : public Schedule {
public:
  LoopsSchedule() : Schedule("loops", "loops") {}

  Refusal accepts(const Fusion &fusion) const override {
    return fusion.reductions.empty() && fusion.outputs.empty() &&
                   fusion.inputs.empty() && fusion.gathers.empty()
               ? ""
               : "it is a formula";
  }
  Refusal admits(Joining &) const override { return "loops share no kernel"; }
  bool isFallback() const override { return true; }
  bool gathers() const override { return false; }

  llvm::Error choose(Chooser &b, Fusion &, Attribute request) const override {
    if (request)
      return llvm::createStringError("this op runs as loops, which take none");
    b.pick(b.getDictionaryAttr({}));
    return llvm::Error::success();
  }
  llvm::Error emit(KernelBuilder &b, Fusion &fusion,
                   DictionaryAttr) const override;
};
} // namespace

static void buildLoops(KernelBuilder &b, const Fusion &fusion,
                       ArrayRef<int> loops, Tuple &place) {
  if (!loops.empty()) {
    b.iterate(b.index(0), b.getSize(fusion.sizes[loops.front()]), b.index(1),
              {}, [&](Expression step, Tuple) {
                place[loops.front()] = step;
                return buildLoops(b, fusion, loops.drop_front(), place),
                       Tuple();
              });
    return;
  }
  IRMapping mapping;
  mapping.map(fusion.indices, place);
  for (Operation &op : *fusion.body)
    if (!isa<AxisOp>(op))
      b.clone(op, mapping);
}

llvm::Error LoopsSchedule::emit(KernelBuilder &b, Fusion &fusion,
                                DictionaryAttr) const {
  constexpr unsigned kThreads = 256;
  Size count = fusion.getSize(fusion.kept);
  b.launch(name, {divideUp(b.getSize(count), kThreads)}, kThreads, [&] {
    Expression number = b.getWorkgroup() * kThreads + b.getThread();
    b.when(number < b.getSize(count), [&] {
      Tuple place;
      b.delinearize(fusion, number, listAxes(fusion.kept), {}, place);
      buildLoops(b, fusion, listAxes(fusion.reduced), place);
    });
  });
  return llvm::Error::success();
}

const Schedule &offload::getLoopsSchedule() {
  static const LoopsSchedule schedule;
  return schedule;
}
