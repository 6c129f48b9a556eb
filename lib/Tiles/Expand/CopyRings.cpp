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
  static Expression getBytes(const GlobalMatrix &matrix, Expression line,
                             Expression inner) {
    return matrix.getDistance(line.toI64(), inner.toI64()) *
           matrix.elementBytes;
  }
  void copyChunk(const GlobalMatrix &matrix, Value offset, Value address,
                 Value bytes) {
    tile::CopyChunkOp::create(
        b, b.arena, offset, address, bytes,
        unsigned(DescriptorOpInterface(matrix.op).getL2promo()));
  }

  void copyFrom(unsigned firstRound, const Window &window,
                const SharedTile &tile) {
    auto copyOne = [&](Expression number) {
      Chunk chunk = Chunk::get(tile.panels, number);
      copyChunk(window.matrix, tile.start + chunk.offset,
                window.address +
                    getBytes(window.matrix, chunk.line, chunk.inner),
                b.number(0).unless(window.contains(chunk.line, chunk.inner),
                                   kChunkBytes));
    };
    b.confine([&] {
      b.loop(b.getThread() + firstRound * b.getNumThreads(),
             b.i32(tile.panels.getNumChunks()), b.getNumThreads(), copyOne);
    });
  }

  void copyScattered(const Window &window, const SharedTile &tile) {
    Lines lines(b, window);
    Expression address = lines.getAddress();
    unsigned count = tile.panels.getNumChunks(), threads = b.getNumThreads();
    for (unsigned round : llvm::seq(llvm::divideCeil(count, threads))) {
      Chunk chunk = Chunk::get(b, tile.panels, count, round);
      Lines::Line line = lines.find(chunk.line, chunk.step);
      // Two copies in flight must not have one target.
      b.when((round + 1) * threads <= count ? b.truth(true)
                                            : b.getThread() < count % threads,
             [&] {
               copyChunk(window.matrix, tile.start + chunk.offset,
                         address + (line.start + chunk.inner.toI64()) *
                                       window.matrix.elementBytes,
                         b.number(0).unless(line.exists &
                                                lines.hasChannel(chunk.inner),
                                            kChunkBytes));
             });
    }
  }

  void copy(const Window &window, const SharedTile &tile) override {
    if (window.matrix.hasScatteredLines())
      return copyScattered(window, tile);
    copyFrom(0, window, tile);
  }

  bool favoursInside() const override { return true; }

  /// An address is the thread's first, plus a distance that all threads share.
  void copyInside(const Window &window, const SharedTile &tile) override {
    const GlobalMatrix &matrix = window.matrix;
    if (matrix.hasScatteredLines())
      return copyScattered(window, tile);
    unsigned threads = b.getNumThreads(), count = tile.panels.getNumChunks(),
             round = 0;
    Chunk first = Chunk::get(tile.panels, b.getThread());
    Expression address =
        window.address + getBytes(matrix, first.line, first.inner);
    for (Place last = {0, 0};; ++round) {
      std::optional<Place> distance =
          Chunk::findDistance(tile.panels, threads, count, round);
      if (!distance || (matrix.slice && (*distance)[1] % matrix.slice != 0))
        break;
      int across = int((*distance)[0] - last[0]),
          along = int((*distance)[1] - last[1]);
      Expression step =
          matrix.strides[1] * across +
          (matrix.slice ? matrix.sliceStride * (along / int(matrix.slice))
                        : address.of(along));
      address =
          b.of(b.pin(Value(address + step * matrix.elementBytes)).front());
      copyChunk(matrix,
                tile.start + first.offset + round * threads * kChunkBytes,
                address, b.i32(kChunkBytes));
      last = *distance;
    }
    if (round * threads < count)
      copyFrom(round, window, tile);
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
    BufferSource source(b, window);
    for (unsigned round : llvm::seq(countRounds(tile.panels))) {
      Chunk chunk = Chunk::get(b, tile.panels, count, round);
      Expression first = b.getSubgroup() * b.getWaveSize();
      if (unsigned left = count - round * threads; left < threads)
        first = first % left;
      first = first + round * threads;
      tile::CopyBufferOp::create(b, b.arena, tile.start + first * kChunkBytes,
                                 source.address, source.bytes,
                                 source.getPosition(chunk));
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
