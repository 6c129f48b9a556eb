//===- Ring.cpp - Stages of tiles in workgroup memory ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Ring.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::lane;
using plan::kChunkBytes;

/// The period of the widest swizzle, which works on addresses; also what one
/// wave's load to LDS writes.
constexpr unsigned kTileAlignment = 1024;

/// What TMA fills with, which is a NaN in both f16 and bf16.
constexpr int64_t kNaNBits = 0x7FF7;

Ring::Ring(TileKernel &tiles, RingPlan ringPlan)
    : plan(std::move(ringPlan)), loads(tiles, tiles.thread.getType()),
      waits(tiles, tiles.thread.getType()) {
  unsigned alignment = tiles.has(Feature::CpAsync) || tiles.has(Feature::Mfma)
                           ? kTileAlignment
                           : kChunkBytes;
  for (Part &part : plan.parts) {
    part.offset = stageBytes;
    stageBytes += llvm::alignTo(part.layout.getBytes(), alignment);
  }
  offset = tiles.allocate(plan.stages * stageBytes, alignment);
}

Value Ring::getStage(TileBuilder &b, Value step) const {
  return b.add(b.mul(b.rem(step, plan.stages), stageBytes), offset);
}

void Ring::copyElements(TileBuilder &b, const Part &part, const Window &window,
                        Value stage) {
  const Tensor &tensor = part.tensor;
  Value start = b.add(stage, part.offset);
  auto copy = [&](Value number) {
    Value row = b.div(number, tensor.columns),
          column = b.rem(number, tensor.columns);
    Value linear = part.isTurned ? b.getLinear(part.layout, column, row)
                                 : b.getLinear(part.layout, row, column);
    Value to = b.add(start, b.swizzle(part.layout, linear));
    window.visit(
        b, row, column,
        [&](ValueRange indices) {
          b.write(to, b.toBits(memref::LoadOp::create(
                          b, DescriptorOp(tensor.op).getSource(), indices)));
        },
        [&] {
          b.write(to, b.constant(b.getBitsType(tensor.element),
                                 tensor.fillsWithNaN() ? kNaNBits : 0));
        });
  };
  b.loop(b.pin(b.tiles.thread), b.i32(tensor.rows * tensor.columns),
         b.tiles.getNumThreads(), copy);
}

void CountedRing::protect(TileBuilder &b, Value step) {
  // The barrier of the last wait shows that all older stages have been read.
  Value reused = b.sub(step, plan.stages);
  Value isSafe = b.compare(TileBuilder::Predicate::slt, reused, 0);
  if (plan.readsInOrder)
    isSafe = b.either(isSafe, b.isBelow(b.add(reused, 1), waits.get(b)));
  b.when(b.invert(isSafe), [&] { barrier(b); });
}

void CountedRing::load(TileBuilder &b, ArrayRef<Window> windows) {
  Value step = loads.step(b), stage = getStage(b, step);
  protect(b, step);
  b.when(
      canCopyAll(b, windows),
      [&] {
        for (auto [part, window] : llvm::zip(plan.parts, windows))
          copy(b, part, window, stage);
      },
      [&] {
        // This stage will have fewer copies than `wait` counts on.
        waitForCopies(b, 0);
        for (auto [part, window] : llvm::zip(plan.parts, windows))
          copyElements(b, part, window, stage);
      });
  commit(b);
}

Value CountedRing::canCopyAll(TileBuilder &b, ArrayRef<Window> windows) const {
  Value all = b.boolean(true);
  for (const Window &window : windows)
    all = b.both(all, canCopy(b, window));
  return b.likely(all);
}

Value CountedRing::wait(TileBuilder &b) {
  Value step = waits.step(b), later = b.sub(b.sub(loads.get(b), step), 1);
  // The instructions take their count as an immediate.
  std::function<void(unsigned)> choose = [&](unsigned most) {
    b.when(
        most == 0 ? b.boolean(true) : b.isEqual(later, most),
        [&] { waitForCopies(b, most); }, [&] { choose(most - 1); });
  };
  choose(plan.stages - 1);
  barrier(b);
  return getStage(b, step);
}

Value CountedRing::canCopyChunks(TileBuilder &b, const Window &window) {
  return b.both(window.isRegular, window.tensor.fillsWithNaN()
                                      ? window.isInside(b)
                                      : window.hasWholeChunks(b));
}

unsigned CountedRing::countRounds(const TileKernel &tiles, const Part &part) {
  return llvm::divideCeil(part.layout.getNumChunks(), tiles.getNumThreads());
}

CountedRing::Chunk CountedRing::getChunk(TileBuilder &b, const Part &part,
                                         unsigned round) {
  // Spare threads repeat the work of others, so that all issue as many copies.
  const plan::SharedLayout &layout = part.layout;
  Value own = b.mul(b.rem(b.tiles.thread, layout.getNumChunks()), kChunkBytes);
  unsigned skipped = round * b.tiles.getNumThreads() * kChunkBytes;
  Value linear =
      b.make<arith::XOrIOp>(b.swizzle(layout, own), layout.swizzle(skipped));
  Value byte =
      b.add(b.mul(b.div(linear, layout.getPanelPitch()), layout.panelBytes),
            b.rem(linear, layout.panelBytes));
  return {b.add(own, skipped),
          b.rem(b.div(linear, layout.panelBytes), layout.outer),
          b.div(byte, layout.elementBytes)};
}
