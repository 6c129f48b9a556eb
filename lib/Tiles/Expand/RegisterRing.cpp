//===- RegisterRing.cpp - Wide loads through registers --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Expand/Ring.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <deque>
#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

namespace {
/// A tile whose lines become the other dimension in workgroup memory is cut
/// into blocks. A thread loads `width` elements of each of a block's `lines`.
struct Blocks {
  Blocks(const Panels &panels, unsigned threads)
      : width(panels.chooseBlock(threads)[0]),
        lines(panels.chooseBlock(threads)[1]), across(panels.lines / width),
        perChunk(kChunkBytes / panels.elementBytes / lines),
        count(across * panels.length / lines),
        rounds(llvm::divideCeil(count, threads) * lines) {}

  /// The block's first line and element. Neighbouring lanes fill a chunk of
  /// eight new lines, and then go on along the old ones.
  Spot locate(TileBuilder &b, unsigned round) const {
    unsigned near = std::gcd(across, 8U), far = across / near;
    Expression block =
                   (b.getThread() + round / lines * b.getNumThreads()) % count,
               rest = block / (near * perChunk);
    return {(rest / far * perChunk + block / near % perChunk) * lines,
            (rest % far * near + block % near) * width};
  }

  unsigned width, lines, across, perChunk, count, rounds;
};

/// The newest load stays in registers, and so in flight, until the next load or
/// its own wait writes it to workgroup memory.
class RegisterRing final : public CountedRing {
public:
  RegisterRing(TileBuilder &b, RingOp op);

  void load(ArrayRef<Window> windows) override;

private:
  Expression waitForStage(RingWaitOp wait) override;
  Expression canCopy(const Window &window) const override {
    return canCopyChunks(window);
  }
  bool isTurned(unsigned number) const;
  Chunk findChunk(unsigned number, unsigned round);
  void loadTile(unsigned number, const Window &window, Expression isFast);
  void loadBuffers(ArrayRef<Window> windows, Expression step);
  /// Gives whether the windows are left for the wide loads.
  Expression copyIrregular(ArrayRef<Window> windows, Expression step);
  void writeTurned(const SharedTile &tile, ArrayRef<Value> chunks);
  void flush();

  /// The chunks of each tile.
  std::vector<std::vector<Variable>> held;
  Variable flushes;
};
} // namespace

bool RegisterRing::isTurned(unsigned number) const {
  auto type =
      cast<DescriptorType>(RingOp(op).getDescriptors()[number].getType());
  return plan.tiles[number].panels.innerDim !=
         (type.getLayout() == Layout::RowMajor);
}

RegisterRing::RegisterRing(TileBuilder &b, RingOp op)
    : CountedRing(b, op), flushes(b) {
  for (auto [number, tile] : llvm::enumerate(plan.tiles)) {
    const Panels &panels = tile.panels;
    unsigned rounds =
                 llvm::divideCeil(panels.getNumChunks(), b.getNumThreads()),
             bytes = kChunkBytes;
    if (isTurned(number)) {
      Blocks blocks(panels, b.getNumThreads());
      rounds = blocks.rounds;
      bytes = blocks.width * panels.elementBytes;
    }
    for (held.emplace_back(); held.back().size() < rounds;)
      held.back().emplace_back(b, VectorType::get(bytes / 4, b.getI32Type()));
  }
}

void RegisterRing::writeTurned(const SharedTile &tile, ArrayRef<Value> chunks) {
  Blocks blocks(tile.panels, b.getNumThreads());
  Type bits = b.getIntegerType(tile.panels.elementBytes * 8);
  for (unsigned round = 0; round < chunks.size(); round += blocks.lines) {
    auto lines = llvm::map_to_vector(
        chunks.slice(round, blocks.lines),
        [&](Value chunk) { return b.regroup(b.split(chunk), bits); });
    auto [line, inner] = blocks.locate(b, round);
    for (unsigned own : llvm::seq(blocks.width)) {
      Spot spot = {inner + own, line};
      if (tile.panels.innerDim == 0)
        std::swap(spot[0], spot[1]);
      b.write(tile.start + getOffsetBytes(b, tile.panels, spot),
              b.toWords(llvm::map_to_vector(
                  lines, [&](const Tuple &old) { return old[own]; })));
    }
  }
}

void RegisterRing::flush() {
  Expression step = flushes.step();
  protect(step);
  for (auto [number, tile, own] : llvm::enumerate(getTiles(step), held)) {
    auto chunks = llvm::map_to_vector(
        own, [](const Variable &chunk) -> Value { return chunk.get(); });
    if (isTurned(number)) {
      writeTurned(tile, chunks);
      continue;
    }
    for (auto [round, chunk] : llvm::enumerate(chunks))
      b.write(tile.start +
                  Chunk::get(b, tile.panels, tile.panels.getNumChunks(), round)
                      .offset,
              chunk);
  }
}

Chunk RegisterRing::findChunk(unsigned number, unsigned round) {
  const Panels &panels = plan.tiles[number].panels;
  if (!isTurned(number))
    return Chunk::get(b, panels, panels.getNumChunks(), round);
  Blocks blocks(panels, b.getNumThreads());
  auto [line, inner] = blocks.locate(b, round);
  return {Expression(), line + round % blocks.lines, inner};
}

void RegisterRing::loadTile(unsigned number, const Window &window,
                            Expression isFast) {
  auto words = VectorType::get(4, b.getI32Type());
  const GlobalMatrix &matrix = window.matrix;
  auto type =
      VectorType::get(kChunkBytes / matrix.elementBytes, matrix.element);
  std::optional<Lines> lines;
  if (matrix.hasScatteredLines())
    lines.emplace(b, window);
  for (unsigned round : llvm::seq(held[number].size())) {
    Chunk chunk = findChunk(number, round);
    auto loadIf = [&](Expression exists, function_ref<Value()> load) {
      held[number][round].set(
          b.choose(
               isFast & exists,
               [&] {
                 return Tuple{vector::BitCastOp::create(b, words, load())};
               },
               [&] { return Tuple{b.zero(words)}; })
              .front());
    };
    if (lines) {
      Lines::Line line = lines->find(chunk.line, chunk.step);
      loadIf(line.exists & lines->hasChannel(chunk.inner), [&] {
        return lines->load(type, line.start + chunk.inner.toI64());
      });
      continue;
    }
    loadIf(window.contains(chunk.line, chunk.inner), [&] {
      Value index =
          matrix.getDistance(chunk.line.toI64(), chunk.inner.toI64()).toIndex();
      return vector::LoadOp::create(b, type, window.flatten(b), index,
                                    /*nontemporal=*/false,
                                    llvm::Align(kChunkBytes));
    });
  }
}

Expression RegisterRing::copyIrregular(ArrayRef<Window> windows,
                                       Expression step) {
  Expression isFast = canCopyAll(windows);
  b.when(!isFast, [&] {
    protect(flushes.step());
    for (auto [window, tile] : llvm::zip_equal(windows, getTiles(step)))
      copyElements(window, tile);
  });
  return isFast;
}

/// The loads are in no branch, whose end would wait for them. Only the sizes of
/// their buffers tell the cases apart.
void RegisterRing::loadBuffers(ArrayRef<Window> windows, Expression step) {
  std::deque<BufferSource> sources;
  Expression areInside = b.truth(true);
  for (const Window &window : windows) {
    sources.emplace_back(b, window);
    areInside = areInside & window.isInside();
  }
  Tuple sizes = b.choose(
      b.likely(areInside),
      [&] { return Tuple(windows.size(), b.i32(kBufferBytes)); },
      [&] {
        Expression isFast = copyIrregular(windows, step);
        Tuple own;
        for (const BufferSource &source : sources)
          own.push_back(b.number(0).unless(isFast, source.bytes));
        return own;
      });
  for (auto [number, source, bytes] : llvm::enumerate(sources, sizes))
    for (auto [round, variable] : llvm::enumerate(held[number]))
      variable.set(tile::LoadBufferOp::create(
          b, Value(variable.get()).getType(), source.address, bytes,
          source.getPosition(findChunk(number, round))));
}

void RegisterRing::load(ArrayRef<Window> windows) {
  // A stream is at most one load ahead, so it has flushed the last at its wait.
  if (!notes::kStreamed.isOn(op))
    b.when(flushes.get() < loads.step(), [&] { flush(); });
  Expression step = flushes.get();
  if (b.has(Feature::Mfma))
    return loadBuffers(windows, step);
  Expression isFast = copyIrregular(windows, step);
  for (auto [number, window] : llvm::enumerate(windows))
    loadTile(number, window, isFast);
}

Expression RegisterRing::waitForStage(RingWaitOp wait) {
  b.when(flushes.get() == waits.get(), [&] { flush(); });
  publish(wait);
  return waits.step();
}

std::unique_ptr<CountedRing> lane::createRegisterRing(TileBuilder &b,
                                                      RingOp op) {
  return std::make_unique<RegisterRing>(b, op);
}
