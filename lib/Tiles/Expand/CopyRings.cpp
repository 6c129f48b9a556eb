//===- CopyRings.cpp - Rings of asynchronous copies -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Expand/Ring.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;
using tile::Queue;

namespace {
/// No copy may be in flight when the kernel ends.
class CopyRing : public CountedRing {
protected:
  CopyRing(TileBuilder &b, RingOp op, Queue queue)
      : CountedRing(b, op), queue(queue) {
    b.beforeEnd([&] { CopyRing::waitForCopies(0); }, /*needsBarrier=*/false);
  }

  Expression canCopy(const Window &window) const override {
    return canCopyChunks(window);
  }
  void waitForCopies(unsigned pending) override {
    tile::WaitOp::create(b, queue, pending);
  }

  Queue queue;
};

class ChunkRing final : public CopyRing {
public:
  ChunkRing(TileBuilder &b, RingOp op) : CopyRing(b, op, Queue::Chunks) {}

private:
  void copy(const Window &window, const SharedTile &tile) override {
    const GlobalMatrix &matrix = window.matrix;
    unsigned count = tile.panels.getNumChunks();
    for (unsigned round :
         llvm::seq(llvm::divideCeil(count, b.getNumThreads()))) {
      Chunk chunk = Chunk::get(b, tile.panels, count, round);
      Expression element =
          chunk.line.toI64() * matrix.strides[1] + chunk.inner.toI64();
      // Spare threads have nothing to do, as the count is one of groups.
      Expression isSpare = (round + 1) * b.getNumThreads() <= count
                               ? b.truth(false)
                               : !(b.getThread() < count % b.getNumThreads());
      b.when(!isSpare, [&] {
        tile::CopyChunkOp::create(
            b, b.arena, tile.start + chunk.offset,
            window.address + element * matrix.elementBytes,
            b.number(0).unless(window.contains(chunk.line, chunk.inner),
                               kChunkBytes),
            unsigned(DescriptorOp(matrix.op).getL2promo()));
      });
    }
  }
  void commit() override { tile::CommitOp::create(b, queue); }
  unsigned getWeight() const override { return 1; }
};

class BufferRing final : public CopyRing {
public:
  BufferRing(TileBuilder &b, RingOp op) : CopyRing(b, op, Queue::Buffers) {}

private:
  /// A subgroup writes all its lanes, even past the end of the tile.
  unsigned countChunks(const Panels &panels) const {
    return llvm::alignTo(panels.getNumChunks(), b.getWaveSize());
  }
  unsigned countRounds(const Panels &panels) const {
    return llvm::divideCeil(countChunks(panels), b.getNumThreads());
  }

  void copy(const Window &window, const SharedTile &tile) override {
    // The lanes write side by side, so the swizzle is applied to what they
    // read.
    unsigned count = countChunks(tile.panels), threads = b.getNumThreads();
    for (unsigned round : llvm::seq(countRounds(tile.panels))) {
      Chunk chunk = Chunk::get(b, tile.panels, count, round);
      Expression first = b.getSubgroup() * b.getWaveSize();
      if (unsigned left = count - round * threads; left < threads)
        first = first % left;
      first = first + round * threads;
      tile::CopyBufferOp::create(
          b, b.arena, tile.start + first * kChunkBytes, window.address,
          b.i32(kBufferBytes),
          getBufferPosition(window, chunk.line, chunk.inner));
    }
  }
  unsigned getWeight() const override {
    unsigned copies = 0;
    for (const RingPlan::Tile &tile : plan.tiles)
      copies += countRounds(tile.panels);
    return copies;
  }
};

class WindowRing final : public CopyRing {
public:
  WindowRing(TileBuilder &b, RingOp op) : CopyRing(b, op, Queue::Windows) {}

private:
  Expression canCopy(const Window &window) const override {
    return window.matrix.fillsWithNaN() ? canCopyChunks(window)
                                        : window.isRegular;
  }

  void copy(const Window &window, const SharedTile &tile) override {
    const Panels &panels = tile.panels;
    b.when(b.getSubgroup() == 0, [&] {
      for (unsigned panel : llvm::seq(panels.getNumPanels())) {
        Expression left = window.length - panel * panels.width;
        tile::CopyWindowOp::create(
            b, b.arena, tile.start + panel * panels.getPanelBytes(),
            window.address + panel * panels.getWidthBytes(), window.lines,
            panel == 0 ? left : left.apply<arith::MaxSIOp>(0),
            window.matrix.strides[1],
            b.getAttr<tile::TileLayoutAttr>(panels.layout),
            b.getI32IntegerAttr(int(panels.elementBytes)));
      }
    });
  }
  unsigned getWeight() const override {
    unsigned copies = 0;
    for (const RingPlan::Tile &tile : plan.tiles)
      copies += tile.panels.getNumPanels();
    return copies;
  }
};
} // namespace

std::unique_ptr<CountedRing> lane::createCountedRing(TileBuilder &b,
                                                     RingOp op) {
  switch (RingPlan::get(op).transport) {
  case tile::Transport::Registers:
    return createRegisterRing(b, op);
  case tile::Transport::Chunks:
    return std::make_unique<ChunkRing>(b, op);
  case tile::Transport::Buffers:
    return std::make_unique<BufferRing>(b, op);
  case tile::Transport::Windows:
    return std::make_unique<WindowRing>(b, op);
  default:
    return std::make_unique<CountedRing>(b, op);
  }
}
