//===- NvidiaRings.cpp - Rings that cp.async or TMA fills -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Ptx.h"
#include "Tiles/Ring.h"
#include "Tiles/TensorMaps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;

namespace {
class CpAsyncRing final : public CountedRing {
public:
  CpAsyncRing(TileKernel &tiles, RingPlan plan)
      : CountedRing(tiles, std::move(plan)) {
    TileBuilder b = tiles.beforeEnd(/*needsBarrier=*/false);
    CpAsyncRing::waitForCopies(b, 0);
  }

  StringRef describe() const override { return "cp.async"; }

private:
  Value canCopy(TileBuilder &b, const Window &window) const override {
    return canCopyChunks(b, window);
  }

  void copy(TileBuilder &b, const Part &part, const Window &window,
            Value stage) override {
    constexpr const char *promotions[] = {"", ".L2::64B", ".L2::128B",
                                          ".L2::256B"};
    const Tensor &tensor = part.tensor;
    StringRef promotion =
        promotions[unsigned(DescriptorOp(tensor.op).getL2promo())];
    for (unsigned round : llvm::seq(countRounds(b.tiles, part))) {
      Chunk chunk = getChunk(b, part, round);
      Value element = b.add(b.mul(b.toI64(chunk.row), tensor.strides[1]),
                            b.toI64(chunk.column));
      Value exists = b.both(b.isBelow(chunk.row, window.rows),
                            b.isBelow(chunk.column, window.columns));
      ptx(b, "cp.async.cg.shared.global" + promotion + " [$0], [$1], 16, $2",
          {getSharedAddress(b, b.add(b.add(stage, part.offset), chunk.offset)),
           b.add(window.address, b.mul(element, tensor.elementBytes)),
           b.select(exists, b.i32(plan::kChunkBytes), b.i32(0))});
    }
  }

  void commit(TileBuilder &b) override { ptx(b, "cp.async.commit_group"); }

  void waitForCopies(TileBuilder &b, unsigned stages) override {
    ptx(b, "cp.async.wait_group " + Twine(stages));
  }
};

/// Each stage has two mbarriers. At a load, every subgroup says that it is done
/// with the stage, and goes on; only the one that issues the copies waits for
/// the others.
class TmaRing final : public Ring {
public:
  TmaRing(TileKernel &tiles, RingPlan plan, TensorMaps &maps);

  void load(TileBuilder &b, ArrayRef<Window> windows) override;
  Value wait(TileBuilder &b) override {
    Value step = waits.step(b);
    full.wait(b, step);
    return getStage(b, step);
  }
  StringRef describe() const override {
    return peers == 1 ? "TMA" : "TMA with multicast";
  }

private:
  void release(TileBuilder &b, Value step);
  void copy(TileBuilder &b, size_t number, const Window &window, Value step);

  unsigned peers;
  Mbarriers full, empty;
  Tuple partMaps;
};
} // namespace

static unsigned findPeers(const RingPlan &plan) {
  unsigned peers = 1;
  for (const Part &part : plan.parts)
    peers = std::max(peers, part.peers);
  return peers;
}

/// A box is a panel, or a piece of one if that gives every peer a box.
static unsigned getBoxRows(const Part &part) {
  const plan::SharedLayout &layout = part.layout;
  return std::min(layout.outer,
                  layout.outer * layout.getNumPanels() / part.peers);
}

/// No peer may signal a workgroup that has not started, or that has ended.
static void formCluster(TileKernel &tiles, unsigned peers) {
  Operation *kernel = tiles.kernel.getOp();
  StringRef name = NVVM::NVVMDialect::getClusterDimAttrName();
  kernel->setAttr(name, DenseI32ArrayAttr::get(kernel->getContext(),
                                               {int32_t(peers), 1, 1}));
  for (TileBuilder b : {tiles.afterStart(), tiles.afterEnd()}) {
    ptx(b, "barrier.cluster.arrive.relaxed.aligned");
    // The tensor maps are made meanwhile.
    b.setInsertionPoint(findNextCopy(&*b.getInsertionPoint()));
    ptx(b, "barrier.cluster.wait.aligned");
  }
}

TmaRing::TmaRing(TileKernel &tiles, RingPlan ringPlan, TensorMaps &maps)
    : Ring(tiles, std::move(ringPlan)), peers(findPeers(plan)),
      full(tiles, plan.stages, 1),
      empty(tiles, plan.stages, tiles.getNumSubgroups() * peers) {
  for (const Part &part : plan.parts)
    partMaps.push_back(
        matchPattern(part.tensor.isRegular, m_Zero())
            ? Value()
            : maps.get(part.tensor, part.layout, getBoxRows(part)));
  if (peers != 1 && !std::exchange(maps.hasCluster, true))
    formCluster(tiles, peers);
  TileBuilder b = tiles.beforeEnd();
  b.loop(waits.get(b), loads.get(b), 1,
         [&](Value step) { full.wait(b, step); });
}

void TmaRing::release(TileBuilder &b, Value step) {
  // Only the asynchronous multiplies read a stage through TMA's own proxy.
  if (!llvm::is_contained({plan::Engine::Wgmma, plan::Engine::Tcgen05},
                          b.tiles.engine))
    ptx(b, "fence.proxy.async.shared::cta");
  if (b.tiles.engine != plan::Engine::Wgmma)
    ptx(b, "bar.warp.sync -1");
  b.when(b.isBelow(b.tiles.lane, peers), [&] {
    Value address = empty.getAddress(b, step);
    if (peers == 1) {
      ptx(b, "mbarrier.arrive.shared.b64 _, [$0]", address);
      return;
    }
    ptx(b, "mbarrier.arrive.shared::cluster.b64 _, [$0]",
        ptx(b, "mapa.shared::cluster.u32 $0, $1, $2", {address, b.tiles.lane},
            b.getI32Type()));
  });
}

void TmaRing::copy(TileBuilder &b, size_t number, const Window &window,
                   Value step) {
  if (!partMaps[number])
    return;
  const Part &part = plan.parts[number];
  const plan::SharedLayout &layout = part.layout;
  unsigned rank = window.coordinates.size(), rows = getBoxRows(part),
           pieces = layout.outer / rows,
           own = layout.getNumPanels() * pieces / part.peers;
  std::string text = llvm::formatv(
      "cp.async.bulk.tensor.{0}d.shared::cluster.global.mbarrier::complete_tx::"
      "bytes{1} [$0], {2}, [$1]",
      rank, part.peers == 1 ? "" : ".multicast::cluster",
      spellTensorOperand(2, rank));
  if (part.peers != 1)
    text += ", " + std::to_string((1U << part.peers) - 1);
  Value peer =
      b.rem(b.toI32(gpu::BlockIdOp::create(b, gpu::Dimension::x)), part.peers);
  for (unsigned turn : llvm::seq(own)) {
    Value box = b.add(b.mul(peer, own), turn);
    Value to = b.add(b.add(getStage(b, step), part.offset),
                     b.mul(box, rows * layout.panelBytes));
    Tuple operands = {getSharedAddress(b, to), full.getAddress(b, step)};
    operands.append(getTensorOperands(
        b, partMaps[number], window.coordinates,
        b.mul(b.rem(box, pieces), rows),
        b.mul(b.div(box, pieces), layout.panelBytes / layout.elementBytes)));
    ptx(b, text, operands);
  }
}

void TmaRing::load(TileBuilder &b, ArrayRef<Window> windows) {
  Value step = loads.step(b), areFast = b.boolean(true), bytes = b.i32(0);
  for (auto [part, window] : llvm::zip(plan.parts, windows)) {
    areFast = b.both(areFast, window.isRegular);
    bytes = b.add(
        b.select(window.isRegular, b.i32(part.layout.getBytes()), b.i32(0)),
        bytes);
  }
  release(b, step);
  b.when(b.invert(b.likely(areFast)), [&] {
    empty.wait(b, step);
    for (size_t number : llvm::seq(windows.size()))
      b.when(b.invert(windows[number].isRegular), [&] {
        copyElements(b, plan.parts[number], windows[number], getStage(b, step));
      });
    ptx(b, "fence.proxy.async.shared::cta");
    b.barrier();
  });
  b.when(b.isEqual(b.tiles.subgroup, 0), [&] {
    empty.wait(b, step);
    inOneLane(b, [&] {
      ptx(b, "mbarrier.arrive.expect_tx.shared.b64 _, [$0], $1",
          {full.getAddress(b, step), bytes});
      for (size_t number : llvm::seq(windows.size()))
        b.when(windows[number].isRegular,
               [&] { copy(b, number, windows[number], step); });
    });
  });
}

std::unique_ptr<Ring> lane::createCpAsyncRing(TileKernel &tiles,
                                              RingPlan plan) {
  return std::make_unique<CpAsyncRing>(tiles, std::move(plan));
}

std::unique_ptr<Ring> lane::createTmaRing(TileKernel &tiles, RingPlan plan,
                                          TensorMaps &maps) {
  return std::make_unique<TmaRing>(tiles, std::move(plan), maps);
}
