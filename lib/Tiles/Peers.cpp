//===- Peers.cpp - Expands lane.peer_gather -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Each workgroup writes its value into the workgroup memory of every peer,
// where a signal counts the bytes. That needs no fence, as a barrier would.
#include "Tiles/Peers.h"

#include "Support/Words.h"
#include "Tiles/Expand/TileBuilder.h"
#include "Tiles/Steps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::lane;
using tile::Sync;

Expression lane::getClusterRank(ValueBuilder &b) {
  return b.of(gpu::BlockIdOp::create(b, gpu::Dimension::x)).toI32() %
         std::max(notes::kCluster.get(b.getKernel().getOp()), 1U);
}

/// `start` is the cluster's first barrier.
static LogicalResult expand(const Kernel &kernel, PeerGatherOp op,
                            Operation *start) {
  // The signal has the first words.
  constexpr unsigned kAlignment = 16, kWordBytes = kWordBits / 8,
                     kFirst = kAlignment / kWordBytes;
  ValueBuilder b(kernel, start);
  b.setLoc(op.getLoc());
  auto getWords = [&](ArrayRef<int64_t> shape, gpu::AddressSpace space) {
    return MemRefType::get(shape, b.getI32Type(), AffineMap(),
                           b.getAttr<gpu::AddressSpaceAttr>(space));
  };
  unsigned peers = op.getType().getNumElements(),
           count = countWords(b, op.getValue());
  Value memory = kernel.declareWorkgroupMemory(
      op.getLoc(),
      getWords(kFirst + peers * count, gpu::AddressSpace::Workgroup),
      kAlignment);
  if (!memory)
    return failure();
  Value signal = b.i32(0);
  Expression thread = b.of(b.threadId());
  b.when(thread == 0, [&] {
    tile::InitSignalOp::create(b, memory, signal, 1U);
    tile::FenceOp::create(b, tile::Fence::Signals);
  });
  b.setInsertionPointToStart(start->getBlock());
  Value phase =
      memref::AllocaOp::create(b, getWords({}, gpu::AddressSpace::Private));
  memref::StoreOp::create(b, b.i32(0), phase);

  b.setInsertionPoint(op);
  Tuple words = packWords(b, op.getValue()), values;
  Expression rank = getClusterRank(b),
             parity = b.of(memref::LoadOp::create(b, phase));
  b.when(thread < peers, [&] {
    for (auto [number, word] : llvm::enumerate(words))
      tile::WriteToPeerOp::create(
          b, memory, (rank * count + (kFirst + number)) * kWordBytes, thread,
          word);
  });
  b.when(thread == 0, [&] {
    tile::ExpectOp::create(b, memory, signal,
                           b.i32(peers * count * kWordBytes));
  });
  waitForSignal(b, memory, signal, parity);
  memref::StoreOp::create(b, parity ^ 1, phase);
  for (unsigned peer : llvm::seq(peers)) {
    for (auto [number, word] : llvm::enumerate(words))
      word = memref::LoadOp::create(
          b, memory, Value(b.index(kFirst + peer * count + unsigned(number))));
    values.append(unpackWords(b, words, op.getValue()));
  }
  // In a loop, the next round must not overwrite what a peer has yet to read.
  if (op->getParentOp() != kernel.getOp()) {
    tile::SyncOp::create(b, Sync::ClusterRelease);
    tile::SyncOp::create(b, Sync::ClusterWait);
  }
  op.replaceAllUsesWith(b.toVector(values));
  op.erase();
  return success();
}

static StringRef findObstacle(const Kernel &kernel,
                              ArrayRef<PeerGatherOp> ops) {
  if (!kernel.getTarget().has(Feature::Tma))
    return "needs clusters of workgroups, which NVIDIA's chips have from sm90 "
           "on; choose by lane.target_is";
  if (!kernel.isEntry() || !kernel.getBody().hasOneBlock() ||
      !kernel.hasOnlyFullSubgroups())
    return "needs a kernel whose control flow is in scf, and whose block is "
           "known to be whole subgroups";
  auto other = [&](PeerGatherOp op) {
    return op.getType().getShape() !=
           PeerGatherOp(ops.front()).getType().getShape();
  };
  if (llvm::any_of(ops, other) || notes::kCluster.isOn(kernel.getOp()))
    return "shares its kernel with an op for other peers; give all one number";
  return "";
}

LogicalResult lane::expandPeerGathers(const Kernel &kernel) {
  SmallVector<PeerGatherOp> ops = kernel.collect<PeerGatherOp>();
  if (ops.empty())
    return success();
  if (StringRef obstacle = findObstacle(kernel, ops); !obstacle.empty())
    return ops.front().emitOpError(obstacle);
  notes::kCluster.set(kernel.getOp(), ops.front().getType().getNumElements());
  // No peer may be written to before it has made its signals.
  Block &body = kernel.getBody().front();
  ValueBuilder b(kernel, &body.front());
  Operation *start = tile::SyncOp::create(b, Sync::ClusterArrive);
  b.setInsertionPoint(body.findAncestorOpInBlock(*ops.front()));
  tile::SyncOp::create(b, Sync::ClusterWait);
  return success(llvm::all_of(ops, [&](PeerGatherOp op) {
    return succeeded(expand(kernel, op, start));
  }));
}
