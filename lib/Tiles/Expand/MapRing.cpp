//===- MapRing.cpp - Rings that load by tensor maps -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Expand/Ring.h"

#include "Tiles/Peers.h"
#include "Tiles/Scratch.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

/// The neighbouring workgroups that take each stage together.
static unsigned findPeers(const RingPlan &plan) {
  unsigned peers = 1;
  for (const RingPlan::Tile &tile : plan.tiles)
    peers = std::max(peers, tile.peers * tile.peerStride);
  return peers;
}

/// A box is a panel, or a piece of one if that gives every peer as many boxes.
static unsigned countPieces(const RingPlan::Tile &tile) {
  return tile.peers / std::gcd(tile.peers, tile.panels.getNumPanels());
}

namespace {
/// Each stage has two signals: that it is full, and that every worker is done
/// with it. Without loaders, the workers say so at the load that overwrites it,
/// and go on; only the subgroup that starts the copies waits for the others.
class MapRing final : public Ring {
public:
  MapRing(TileBuilder &b, RingOp op, ArrayRef<const GlobalMatrix *> matrices,
          TensorMaps &maps);

  void load(ArrayRef<Window> windows) override;
  void release(unsigned keep) override;

private:
  Expression waitForStage(RingWaitOp) override {
    Expression step = waits.step();
    held.step();
    full.wait(step);
    return step;
  }
  void arrive(Expression step);
  void takeLeave(bool isWorkers);
  void copy(size_t number, const Window &window, const SharedTile &tile,
            Expression step);

  bool hasLoaders;
  unsigned peers;
  Signals full, empty;
  /// Null for a matrix that no map can describe.
  Tuple tileMaps;
  /// The stages that have been waited for and not released.
  Variable held;
};
} // namespace

MapRing::MapRing(TileBuilder &b, RingOp op,
                 ArrayRef<const GlobalMatrix *> matrices, TensorMaps &maps)
    : Ring(b, op), hasLoaders(notes::kLoaded.isOn(op)), peers(findPeers(plan)),
      full(b, notes::kSignals.get(op), plan.stages),
      empty(b, notes::kSignals.get(op) + plan.stages * kSignalBytes,
            plan.stages),
      held(b) {
  bool isWorkers = b.role.first == 0;
  if (isWorkers) {
    full.initialize(1);
    empty.initialize(b.role.subgroups * peers);
  }
  if (hasLoaders && peers > 1)
    b.atEndOfRole([&] { takeLeave(isWorkers); });
  if (hasLoaders && isWorkers)
    return;
  for (auto [matrix, tile] : llvm::zip_equal(matrices, plan.tiles))
    tileMaps.push_back(maps.get(*matrix, tile.panels.width,
                                tile.panels.lines / countPieces(tile)));
  if (!hasLoaders)
    b.beforeEnd([&] {
      b.loop(waits.get(), loads.get(), 1,
             [&](Expression step) { full.wait(step); });
    });
}

void MapRing::arrive(Expression step) {
  b.when(b.getLane() < peers, [&] {
    tile::ArriveOp::create(
        b, b.arena, empty.getOffset(step),
        peers == 1 ? Value() : getClusterRank(b) / peers * peers + b.getLane());
  });
}

/// A signal to a workgroup that has ended is a fault, and a relaxed barrier can
/// overtake one. So every stage is released, and the loaders wait for that.
void MapRing::takeLeave(bool isWorkers) {
  if (isWorkers)
    return b.loop(waits.get() - held.get(), waits.get(), 1,
                  [&](Expression step) { arrive(step); });
  b.when(b.getSubgroup() == 0, [&] {
    for (unsigned stage : llvm::seq(plan.stages))
      empty.wait(loads.get() + (plan.stages + stage));
  });
}

void MapRing::release(unsigned keep) {
  Expression count = held.get();
  b.when(count > keep, [&] {
    arrive(waits.get() - count);
    held.set(count - 1);
  });
}

/// The workgroups that get a box from the one of `rank`, as `load_box` takes
/// them.
static Expression getPeerMask(const RingPlan::Tile &tile, Expression rank) {
  if (tile.peers == 1)
    return rank.of(0);
  unsigned bits = 0;
  for (unsigned peer : llvm::seq(tile.peers))
    bits |= 1U << peer * tile.peerStride;
  return rank.of(bits).apply<arith::ShLIOp>(
      rank - rank / tile.peerStride % tile.peers * tile.peerStride);
}

void MapRing::copy(size_t number, const Window &window, const SharedTile &tile,
                   Expression step) {
  const Panels &panels = tile.panels;
  unsigned sharers = plan.tiles[number].peers,
           pieces = countPieces(plan.tiles[number]),
           lines = panels.lines / pieces,
           own = panels.getNumPanels() * pieces / sharers;
  Expression rank = getClusterRank(b),
             peer = rank / plan.tiles[number].peerStride % sharers,
             mask = getPeerMask(plan.tiles[number], rank);
  for (unsigned turn : llvm::seq(own)) {
    Expression box = peer * own + turn;
    BoxStart start(window, box % pieces * lines, box / pieces * panels.width);
    tile::LoadBoxOp::create(b, b.arena,
                            tile.start + box * (lines * panels.getWidthBytes()),
                            full.getOffset(step), tileMaps[number],
                            start.coordinates, start.offsets, mask);
  }
}

void MapRing::load(ArrayRef<Window> windows) {
  Expression step = loads.step(), areFast = b.truth(true), bytes = b.number(0);
  SmallVector<SharedTile, 2> tiles = getTiles(step);
  SmallVector<Expression, 2> fit;
  for (auto [window, tile, map] : llvm::zip_equal(windows, tiles, tileMaps)) {
    fit.push_back(map ? fitsMap(window) : b.truth(false));
    areFast = areFast & fit.back();
    bytes = b.number(0).unless(fit.back(), tile.panels.getBytes()) + bytes;
  }
  if (!hasLoaders)
    arrive(step);
  // Loaders wait for the use before, and a new signal has that phase complete.
  auto waitForRoom = [&] {
    empty.wait(hasLoaders ? step + plan.stages : step);
  };
  Expression leads =
      b.role.subgroups == 1 ? b.truth(true) : b.getSubgroup() == 0;

  b.when(!b.likely(areFast), [&] {
    b.when(leads, waitForRoom);
    b.barrier();
    for (size_t number : llvm::seq(windows.size()))
      b.when(!fit[number],
             [&] { copyElements(windows[number], tiles[number]); });
    tile::FenceOp::create(b, tile::Fence::WorkgroupMemory);
    b.barrier();
  });
  b.when(leads, [&] {
    waitForRoom();
    b.inOneLane([&] {
      tile::ExpectOp::create(b, b.arena, full.getOffset(step), bytes);
      for (size_t number : llvm::seq(windows.size()))
        b.when(fit[number],
               [&] { copy(number, windows[number], tiles[number], step); });
    });
  });
}

std::unique_ptr<Ring>
lane::createMapRing(TileBuilder &b, RingOp op,
                    ArrayRef<const GlobalMatrix *> matrices, TensorMaps &maps) {
  return std::make_unique<MapRing>(b, op, matrices, maps);
}

/// No peer may signal a workgroup that has not started, or that has ended.
void lane::formCluster(TileBuilder &b) {
  if (!notes::kCluster.isOn(b.getKernel().getOp()))
    return;
  auto meet = [&] {
    tile::SyncOp::create(b, tile::Sync::ClusterArrive);
    // The tensor maps are made meanwhile.
    b.setInsertionPoint(findNextCopy(&*b.getInsertionPoint()));
    tile::SyncOp::create(b, tile::Sync::ClusterWait);
  };
  b.afterStart(meet);
  if (llvm::any_of(b.getKernel().collect<RingOp>(), [](RingOp ring) {
        return findPeers(RingPlan::get(ring)) > 1 && !notes::kLoaded.isOn(ring);
      }))
    b.afterEnd(meet);
}
