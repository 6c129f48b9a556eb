//===- RegisterRing.cpp - Wide loads through registers --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Expand/Ring.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

namespace {
/// A tile whose lines become the other dimension in workgroup memory is cut
/// into squares of one chunk by as many lines. Each is loaded by `lanes`
/// neighbouring lanes, which take `lines` lines each.
struct Squares {
  Squares(const Panels &panels, unsigned threads)
      : size(kChunkBytes / panels.elementBytes),
        lines(std::min(size, llvm::bit_floor(llvm::divideCeil(
                                 panels.getNumChunks(), threads)))),
        lanes(size / lines), across(panels.lines / size),
        units(panels.getNumChunks() / lines),
        rounds(llvm::divideCeil(units, threads) * lines) {}

  /// The square's first line and element, and the lane's position in it.
  std::array<Expression, 3> locate(TileBuilder &b, unsigned round) const {
    Expression unit =
                   (b.getThread() + round / lines * b.getNumThreads()) % units,
               square = unit / lanes;
    return {square / across * size, square % across * size, unit % lanes};
  }

  unsigned size, lines, lanes, across, units, rounds;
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
    unsigned rounds =
        isTurned(number)
            ? Squares(tile.panels, b.getNumThreads()).rounds
            : llvm::divideCeil(tile.panels.getNumChunks(), b.getNumThreads());
    for (held.emplace_back(); held.back().size() < rounds;)
      held.back().emplace_back(b, VectorType::get(4, b.getI32Type()));
  }
}

void RegisterRing::writeTurned(const SharedTile &tile, ArrayRef<Value> chunks) {
  Squares squares(tile.panels, b.getNumThreads());
  unsigned bits = tile.panels.elementBytes * 8;
  for (unsigned round = 0; round < chunks.size(); round += squares.lines) {
    auto lines = llvm::map_to_vector(
        chunks.slice(round, squares.lines), [&](Value chunk) {
          return b.regroup(b.split(chunk), b.getIntegerType(bits));
        });
    // This lane's piece of each new line, then the pieces of this lane's lines.
    Type piece = b.getIntegerType(bits * squares.lines);
    SmallVector<Tuple> pieces;
    for (unsigned inner : llvm::seq(squares.size))
      pieces.push_back(llvm::map_to_vector<2>(
          lines, [&](const Tuple &line) { return line[inner]; }));
    if (squares.lanes != 1) {
      Tuple traded = b.split(RelayoutOp::create(
          b,
          b.toVector(llvm::map_to_vector(
              pieces,
              [&](const Tuple &own) { return b.regroup(own, piece)[0]; })),
          Layout::RowMajor, Layout::ColMajor,
          b.getAttr<ClusterAttr>(squares.lanes, 1)));
      for (auto [own, fresh] : llvm::zip_equal(pieces, traded))
        own = {fresh};
    }
    auto [line, inner, position] = squares.locate(b, round);
    for (unsigned own : llvm::seq(squares.lines)) {
      Tuple whole;
      for (unsigned from : llvm::seq(squares.lanes))
        whole.append(pieces[from * squares.lines + own]);
      Spot spot = {inner + position + own * squares.lanes, line};
      if (tile.panels.innerDim == 0)
        std::swap(spot[0], spot[1]);
      b.write(tile.start + getOffsetBytes(b, tile.panels, spot),
              b.toWords(whole));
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
  Squares squares(panels, b.getNumThreads());
  auto [line, inner, position] = squares.locate(b, round);
  return {Expression(), line + position * squares.lines + round % squares.lines,
          inner};
}

void RegisterRing::loadTile(unsigned number, const Window &window,
                            Expression isFast) {
  auto words = VectorType::get(4, b.getI32Type());
  // A buffer's load is in no branch, whose end would wait for it.
  if (b.has(Feature::Mfma)) {
    BufferSource source(b, window);
    Value bytes = b.number(0).unless(isFast, kBufferBytes);
    for (auto [round, variable] : llvm::enumerate(held[number]))
      variable.set(tile::LoadBufferOp::create(
          b, words, source.address, bytes,
          source.getPosition(findChunk(number, round))));
    return;
  }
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

void RegisterRing::load(ArrayRef<Window> windows) {
  Expression step = loads.step();
  // A stream is at most one load ahead, so it has flushed the last at its wait.
  if (!notes::kStreamed.isOn(op))
    b.when(flushes.get() < step, [&] { flush(); });
  Expression isFast = canCopyAll(windows);
  b.when(!isFast, [&] {
    protect(flushes.step());
    for (auto [window, tile] : llvm::zip_equal(windows, getTiles(step)))
      copyElements(window, tile);
  });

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
