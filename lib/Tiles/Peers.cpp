//===- Peers.cpp - Expands lane.peer_gather -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Each workgroup writes its value into the workgroup memory of every peer. Once
// the cluster has met, each reads its own.
#include "Tiles/Notes.h"
#include "Tiles/Steps.h"
#include "Transforms/ValueBuilder.h"
#include "Transforms/Words.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::lane;
using tile::Sync;

static LogicalResult expand(const Kernel &kernel, PeerGatherOp op) {
  constexpr unsigned kAlignment = 16, kWordBytes = kWordBits / 8;
  ValueBuilder b(kernel, op);
  auto meet = [&] {
    tile::SyncOp::create(b, Sync::ClusterRelease);
    tile::SyncOp::create(b, Sync::ClusterWait);
  };
  Tuple words = packWords(b, op.getValue()), values;
  unsigned peers = op.getType().getNumElements(), count = words.size();
  Value memory = kernel.declareWorkgroupMemory(
      op.getLoc(),
      MemRefType::get(int64_t(peers) * count, b.getI32Type(), AffineMap(),
                      b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup)),
      kAlignment);
  if (!memory)
    return failure();
  Expression thread = b.of(b.threadId()),
             rank = b.of(gpu::BlockIdOp::create(b, gpu::Dimension::x)).toI32() % peers;
  b.when(thread < peers, [&] {
    for (auto [number, word] : llvm::enumerate(words))
      tile::WriteToPeerOp::create(b, memory, (rank * count + number) * kWordBytes, thread, word);
  });
  meet();
  for (unsigned peer : llvm::seq(peers)) {
    for (auto [number, word] : llvm::enumerate(words))
      word = memref::LoadOp::create(b, memory, Value(b.index(peer * count + unsigned(number))));
    values.append(unpackWords(b, words, op.getValue()));
  }
  // In a loop, the next round must not overwrite what a peer has yet to read.
  if (op->getParentOp() != kernel.getOp())
    meet();
  op.replaceAllUsesWith(b.toVector(values));
  op.erase();
  return success();
}

static StringRef findObstacle(const Kernel &kernel, ArrayRef<PeerGatherOp> ops) {
  if (!kernel.getTarget().has(Feature::Tma))
    return "needs clusters of workgroups, which NVIDIA's chips have from sm90 "
           "on; choose by lane.target_is";
  if (!kernel.isEntry() || !kernel.getBody().hasOneBlock() || !kernel.hasOnlyFullSubgroups())
    return "needs a kernel whose control flow is in scf, and whose block is "
           "known to be whole subgroups";
  auto other = [&](PeerGatherOp op) {
    return op.getType().getShape() != PeerGatherOp(ops.front()).getType().getShape();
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
  // No peer may be written to before it has started.
  Block &body = kernel.getBody().front();
  ValueBuilder b(kernel, &body.front());
  tile::SyncOp::create(b, Sync::ClusterArrive);
  b.setInsertionPoint(body.findAncestorOpInBlock(*ops.front()));
  tile::SyncOp::create(b, Sync::ClusterWait);
  return success(llvm::all_of(ops, [&](PeerGatherOp op) { return succeeded(expand(kernel, op)); }));
}
