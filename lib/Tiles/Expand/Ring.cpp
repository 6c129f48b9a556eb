//===- Ring.cpp - A queue of stages in workgroup memory -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Expand/Ring.h"

#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

Ring::Ring(TileBuilder &b, RingOp op)
    : b(b), op(op), plan(RingPlan::get(op)), loads(b), waits(b) {}

SmallVector<SharedTile, 2> Ring::getTiles(Expression step) const {
  Expression stage =
      step % plan.stages * plan.stageBytes + notes::kOffset.get(op);
  return llvm::map_to_vector<2>(plan.tiles, [&](const RingPlan::Tile &tile) {
    return SharedTile{
        tile.panels, stage + tile.offset,
        unsigned(llvm::MinAlign(plan.stageBytes,
                                notes::kOffset.get(op) + tile.offset))};
  });
}

void Ring::copyElements(const Window &window, const SharedTile &tile) const {
  const GlobalMatrix &matrix = window.matrix;
  if (matrix.hasScatteredLines())
    return copyLines(b, window, tile);
  auto copy = [&](Expression number) {
    Spot spot = {number / matrix.length, number % matrix.length};
    if (matrix.innerDim == 0)
      std::swap(spot[0], spot[1]);
    b.write(tile.start + getOffsetBytes(b, tile.panels, spot),
            window.loadBits(b, spot));
  };
  b.confine([&] {
    b.loop(b.getThread(), b.i32(matrix.lines * matrix.length),
           b.getNumThreads(), copy);
  });
}

/// The line, and the element in it, that come `linear` bytes into the tile.
template <typename Number>
static std::pair<Number, Number> findElement(const Panels &panels,
                                             Number linear) {
  return {linear / panels.getWidthBytes() % panels.lines,
          linear / panels.getPanelBytes() * panels.width +
              linear % panels.getWidthBytes() / panels.elementBytes};
}

Chunk Chunk::get(const Panels &panels, Expression number) {
  Expression offset = number * kChunkBytes;
  auto [line, inner] = findElement(panels, swizzle(panels, offset));
  return {offset, line, inner};
}

std::optional<Place> Chunk::findDistance(const Panels &panels, unsigned threads,
                                         unsigned count, unsigned round) {
  auto find = [&](unsigned number) {
    unsigned elements = number * kChunkBytes / panels.elementBytes;
    return findElement(panels,
                       panels.layout.swizzle(elements) * panels.elementBytes);
  };
  auto getDistance = [&](unsigned thread) {
    auto first = find(thread), own = find(thread + round * threads);
    return Place{own.first - first.first, own.second - first.second};
  };
  Place distance = getDistance(0);
  if ((round + 1) * threads > count ||
      llvm::any_of(llvm::seq(threads), [&](unsigned thread) {
        return getDistance(thread) != distance;
      }))
    return std::nullopt;
  return distance;
}

Chunk Chunk::get(TileBuilder &b, const Panels &panels, unsigned count,
                 unsigned round) {
  unsigned threads = b.getNumThreads();
  std::optional<Place> distance = findDistance(panels, threads, count, round);
  unsigned busy = std::min(threads, count - round * threads);
  if (!distance)
    return get(panels, b.getThread() % busy + round * threads);
  // The thread then keeps only what it needs for the first round.
  Chunk first = get(panels, b.getThread());
  return {first.offset + round * threads * kChunkBytes,
          first.line + (*distance)[0], first.inner + (*distance)[1],
          (*distance)[0]};
}

BufferSource::BufferSource(TileBuilder &b, const Window &window)
    : address(window.address), bytes(b.number(kBufferBytes)), window(window),
      endsWithLines(window.matrix.hasSeparateLines()) {
  if (endsWithLines)
    bytes = window.matrix.getDistance(window.lines, b.number(0)) *
            window.matrix.elementBytes;
  if (window.matrix.hasScatteredLines())
    address = lines.emplace(b, window, /*areNear=*/true).getAddress();
}

Expression BufferSource::getPosition(const Chunk &chunk) {
  const GlobalMatrix &matrix = window.matrix;
  Expression exists, start;
  if (lines) {
    Lines::Line line = lines->find(chunk.line, chunk.step);
    exists = line.exists & lines->hasChannel(chunk.inner);
    start = line.start + chunk.inner;
  } else {
    exists = endsWithLines ? chunk.inner < window.length
                           : window.contains(chunk.line, chunk.inner);
    start = matrix.getDistance(chunk.line, chunk.inner);
  }
  return start.of(kBufferBytes + 1).unless(exists, start * matrix.elementBytes);
}

CountedRing::CountedRing(TileBuilder &b, RingOp op) : Ring(b, op), foreign(b) {
  for (unsigned number : llvm::seq(plan.tiles.size()))
    for (OpOperand *use : findReaders(op, number))
      if (auto multiply = dyn_cast<MmaOp>(use->getOwner()))
        feedsEngine |= isAsynchronous(getEngine(multiply));
}

void CountedRing::link(ArrayRef<CountedRing *> rings) {
  for (CountedRing *ring : rings)
    for (CountedRing *other : rings)
      if (other != ring && ring->plan.transport == other->plan.transport &&
          other->getWeight() != 0)
        ring->others.push_back(other);
  for (CountedRing *ring : rings)
    for (Operation *wait : ring->op->getUsers())
      for (Operation *beside : {wait->getPrevNode(), wait->getNextNode()})
        if (isa<RingWaitOp>(wait) && isa_and_present<RingWaitOp>(beside))
          ring->shared.insert(findRing(beside->getOperand(0)));
}

void CountedRing::barrier() {
  if (b.has(Feature::Mfma))
    tile::SyncOp::create(b, tile::Sync::WorkgroupMemory);
  else
    b.barrier();
}

void CountedRing::publish(RingWaitOp wait) {
  // An engine sees what threads have copied only after a fence.
  if (feedsEngine)
    tile::FenceOp::create(b, tile::Fence::WorkgroupMemory);
  // One barrier serves the waits for two rings that follow each other.
  auto next = dyn_cast<RingWaitOp>(wait->getNextNode());
  RingOp other = next ? findRing(next.getRing()) : op;
  if (other == op || isa<RingWaitOp>(next->getNextNode()) ||
      RingPlan::get(other).transport == tile::Transport::Maps)
    barrier();
}

/// Whether a thread is done with one stage before it waits for the next.
static bool readsInOrder(RingOp ring) {
  auto waits =
      llvm::make_filter_range(ring->getUsers(), llvm::IsaPred<RingWaitOp>);
  return notes::kStreamed.isOn(ring) || llvm::hasSingleElement(waits);
}

void CountedRing::protect(Expression step) {
  // The barrier of the last wait shows that all older stages have been read,
  // but not by an engine.
  Expression isSafe = step < plan.stages;
  if (readsInOrder(op) && !feedsEngine)
    isSafe = (step + 1 < waits.get() + plan.stages) | isSafe;
  // A stream that runs ahead keeps its distance by itself.
  if (!notes::kStreamed.isOn(op) || plan.stages == 1 ||
      (feedsEngine && notes::kStreamed.get(op) == 0))
    b.when(!isSafe, [&] { barrier(); });
}

void CountedRing::load(ArrayRef<Window> windows) {
  Expression step = loads.step();
  SmallVector<SharedTile, 2> tiles = getTiles(step);
  protect(step);
  auto copyAll = [&](auto method) {
    for (auto [window, tile] : llvm::zip_equal(windows, tiles))
      (this->*method)(window, tile);
  };
  auto copyAny = [&] {
    b.when(
        canCopyAll(windows), [&] { copyAll(&CountedRing::copy); },
        [&] {
          // This stage will have fewer copies than the waits count on.
          waitForCopies(0);
          copyAll(&CountedRing::copyElements);
        });
  };
  Expression areInside = b.truth(favoursInside());
  for (const Window &window : windows)
    areInside =
        areInside & (window.matrix.hasScatteredLines() ? canCopy(window)
                                                       : window.isInside());
  b.when(
      b.likely(areInside), [&] { copyAll(&CountedRing::copyInside); }, copyAny);
  commit();
  foreign.set(b.i32(0));
  for (CountedRing *other : others)
    other->foreign.set(other->foreign.get() + getWeight());
}

Expression CountedRing::canCopyAll(ArrayRef<Window> windows) const {
  Expression all = b.truth(true);
  for (const Window &window : windows)
    all = all & canCopy(window);
  return b.likely(all);
}

Expression CountedRing::canCopyChunks(const Window &window) const {
  const GlobalMatrix &matrix = window.matrix;
  if (!matrix.hasScatteredLines())
    return matrix.fillsWithNaN() ? window.isInside()
                                 : window.isRegular & window.hasWholeChunks();
  Lines lines(b, window);
  Expression can = window.isRegular & window.hasWholeChunks();
  if (matrix.fillsWithNaN())
    can = can & (matrix.table ? b.truth(false) : lines.areWhole());
  return b.has(Feature::Mfma) ? can & lines.fitInBuffer() : can;
}

Expression CountedRing::waitForStage(RingWaitOp wait) {
  Expression step = waits.step(), later = loads.get() - step - 1;
  // The instructions take their count as an immediate.
  std::function<void(unsigned, unsigned)> choose = [&](unsigned stages,
                                                       unsigned extra) {
    b.when(
        stages == 0 ? b.truth(true) : later == stages,
        [&] { waitForCopies(stages * getWeight() + extra); },
        [&] { choose(stages - 1, extra); });
  };
  unsigned most = plan.stages - 1;
  if (notes::kStreamed.isOn(op))
    most = std::max(most, 1U) - 1;
  // As a rule, the other rings of the loop have each been loaded once since.
  // Rings that share a barrier are loaded together, and gain nothing by that.
  unsigned extra = 0;
  auto loop = wait->getParentOfType<LoopLikeOpInterface>();
  for (CountedRing *other : others)
    if (loop && !shared.contains(other->op) &&
        llvm::any_of(other->op->getUsers(), [&](Operation *user) {
          return isa<RingLoadOp>(user) &&
                 user->getParentOfType<LoopLikeOpInterface>() == loop;
        }))
      extra += other->getWeight();
  if (getWeight() != 0)
    b.when(
        extra == 0 ? b.truth(true) : !(foreign.get() < extra),
        [&] { choose(most, extra); }, [&] { choose(most, 0); });
  publish(wait);
  return step;
}
