//===- MemoryLayouts.cpp - Tiles in workgroup memory ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Products.h"

#include "Dialect/Interleave.h"
#include "Dialect/PeerStride.h"
#include "Plan/AccessPlan.h"
#include "Support/Remarks.h"
#include "Tiles/HostMaps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;
using tile::Transport;

constexpr unsigned kWidestSwizzle = 128;
/// A box of an interleaved memref has a multiple of this many lines.
constexpr unsigned kSliceLines = 8;

/// Whether `use` is by a multiply whose K does not run along `innerDim`.
static bool isMNMajor(OpOperand *use, unsigned innerDim) {
  auto multiply = dyn_cast<MmaOp>(use->getOwner());
  return multiply && use->getOperandNumber() < 2 &&
         multiply.getKDimension(use->getOperandNumber()) != innerDim;
}

static Engine getEngine(OpOperand *use) {
  auto multiply = dyn_cast<MmaOp>(use->getOwner());
  return multiply ? getEngine(multiply) : Engine::Plain;
}

/// The hints speak of NVIDIA's copies.
static bool takesHints(const Target &target) {
  return target.has(Feature::CpAsync);
}

static void remarkOnHints(const Target &target, DescriptorOpInterface op,
                          bool hasMap) {
  auto ignore = [&](StringRef hint, const Twine &why) {
    emitNotice(op.getLoc(), Stage::Lower, "IgnoredHint")
        << hint << " is ignored on " << target.getName() << ", " << why;
  };
  if (std::optional<TensorMapSwizzleKind> swizzle = op.getSwizzle();
      swizzle && !takesHints(target))
    ignore(stringifyEnum(*swizzle), "which lays tiles out in its own way");
  if (op.getL2promo() != TensorMapL2PromoKind::L2PROMO_NONE &&
      (!takesHints(target) || hasMap))
    ignore(stringifyEnum(op.getL2promo()),
           hasMap ? "as a kernel cannot set it in a tensor map"
                  : "which has no such setting");
}

static unsigned getPeers(Value descriptor) {
  Value peers = descriptor.getDefiningOp<DescriptorOpInterface>().getPeers();
  return peers ? getConstantIntValue(peers).value_or(1) : 1;
}

/// The peers of a kernel form one rectangle, whose rows are neighbours. Gives
/// its size.
static FailureOr<unsigned> checkPeers(const Kernel &kernel, RingOp ring,
                                      DescriptorOpInterface op) {
  unsigned peers = getPeers(op), stride = getPeerStride(op), size = 1;
  for (auto other : kernel.collect<DescriptorOpInterface>()) {
    if (getPeers(other) == 1)
      continue;
    if (getPeerStride(other) == stride && getPeers(other) != peers)
      return op.emitOpError("has other 'peers' than another descriptor; use 1 "
                            "or the same number");
    size = std::max(size, getPeers(other) * getPeerStride(other));
  }
  if (peers * stride > kLargestCluster)
    return op.emitOpError()
           << "has " << peers << " 'peers' that are " << stride
           << " apart; their product may be at most " << kLargestCluster;
  if (stride != 1 && llvm::none_of(ring.getDescriptors(), [&](Value other) {
        return getPeers(other) == stride &&
               getPeerStride(other.getDefiningOp()) == 1;
      }))
    return op.emitOpError()
           << "has 'peers' that are " << stride
           << " apart, so its ring needs a descriptor with " << stride
           << " 'peers' and no '" << kPeerStrideAttrName << "'";
  return size;
}

/// The workgroups that will share each load of a tile.
static FailureOr<unsigned> choosePeers(const Kernel &kernel, RingOp ring,
                                       DescriptorOpInterface op,
                                       const Panels &panels, bool hasMap) {
  constexpr unsigned kBoxAlignment = 128;
  unsigned peers = getPeers(op);
  if (peers == 1)
    return 1U;
  std::optional<unsigned> size = checkPeers(kernel, ring, op);
  if (!size)
    return failure();
  if (!kernel.getTarget().has(Feature::Multicast) || !hasMap)
    return 1U;
  auto cluster =
      kernel.getOp()->getAttrOfType<DenseI32ArrayAttr>("nvvm.cluster_dim");
  if (cluster && (cluster.empty() || unsigned(cluster[0]) != *size ||
                  llvm::product_of(cluster.asArrayRef()) != cluster[0]))
    return op.emitOpError()
           << "has " << *size
           << " 'peers' along x, but the kernel's nvvm.cluster_dim is "
           << cluster << "; make them agree, or drop the attribute";
  unsigned pieces = peers / std::gcd(peers, panels.getNumPanels());
  if (isa<gpu::GPUFuncOp>(kernel.getOp()) &&
      panels.lines % (pieces * (getSliceBytes(op) ? kSliceLines : 1)) == 0 &&
      panels.getPanelBytes() / pieces % kBoxAlignment == 0) {
    notes::kCluster.set(kernel.getOp(), *size);
    return peers;
  }
  emitFallback(op.getLoc(), Stage::Lower, "UnsharedLoad")
      << "each workgroup loads this tile for itself; sharing it needs a "
         "gpu.func, and a multiple of 128 bytes for each peer";
  return 1U;
}

static FailureOr<Panels> planPanels(const Kernel &kernel,
                                    DescriptorOpInterface op,
                                    ArrayRef<OpOperand *> readers,
                                    Transport engine) {
  const Target &target = kernel.getTarget();
  Place shape = getShape(op);
  unsigned bytes = getBytes(getElementType(op)),
           innerDim = op.getType().getLayout() == Layout::RowMajor,
           width = kWidestSwizzle;
  // The pieces of a single line join, and have no banks to share.
  if (shape[0] == 1)
    return Panels::getSwizzled(shape, innerDim, bytes, kChunkBytes);
  if (engine == Transport::Maps && getSliceBytes(op) != 0)
    width = getSliceBytes(op);
  if (std::optional<TensorMapSwizzleKind> swizzle = op.getSwizzle();
      swizzle && takesHints(target)) {
    width = kChunkBytes << unsigned(*swizzle);
    if (width > shape[innerDim] * bytes)
      return op.emitOpError()
             << "has a swizzle of " << width
             << " bytes, but a row of its tile has " << shape[innerDim] * bytes
             << "; narrow it, or leave it out";
  }

  bool isAlwaysMNMajor =
      !readers.empty() && llvm::all_of(readers, [&](OpOperand *use) {
        return isMNMajor(use, innerDim);
      });
  if (engine == Transport::Windows)
    return Panels::getPadded(shape, innerDim, bytes,
                             kChunkBytes * (isAlwaysMNMajor ? 2 : 1),
                             std::gcd(shape[innerDim], 256U));
  if (isAlwaysMNMajor && getEngine(readers.front()) == Engine::Mfma) {
    if (bytes != 2 || !target.has(Feature::DsReadTr))
      return Panels::getTurned(shape, 1 - innerDim, bytes,
                               kernel.getNumThreads());
    bool hasShortRuns =
        staysAccumulator(readers.front()->getOwner()->getOpOperand(0)) ||
        shape[1 - innerDim] % 32 != 0;
    return Panels::getForTransposingRead(shape, innerDim, hasShortRuns ? 4 : 8);
  }

  // One instruction takes whole panels of B, or stays within one.
  for (OpOperand *use : readers)
    if (unsigned taken = notes::kWidth.get(use->getOwner()) * bytes;
        taken && use->getOperandNumber() == 1 && isMNMajor(use, innerDim) &&
        !llvm::isPowerOf2_32(taken))
      width = std::gcd(width, taken);
  // A sparse instruction takes 64 bytes of K from one panel of B.
  for (OpOperand *use : readers)
    if (use->getOperandNumber() == 1 && isAsynchronous(getEngine(use)) &&
        cast<MmaOp>(use->getOwner()).getMeta() && !isMNMajor(use, innerDim))
      width = std::max(width, 64U);
  return Panels::getSwizzled(shape, innerDim, bytes, width);
}

/// Whether tensor maps can load all the tiles of `ring`.
static FailureOr<bool> takesMaps(const Kernel &kernel, RingOp ring) {
  if (!kernel.getTarget().has(Feature::Tma))
    return false;
  for (auto [number, descriptor] : llvm::enumerate(ring.getDescriptors())) {
    auto op = descriptor.getDefiningOp<DescriptorOpInterface>();
    std::string obstacle = findMapObstacle(descriptor);
    if (getSliceBytes(op) != 0) {
      std::optional<Panels> panels =
          planPanels(kernel, op, findReaders(ring, number), Transport::Maps);
      if (!panels)
        return failure();
      if (panels->getWidthBytes() != getSliceBytes(op) ||
          panels->lines % kSliceLines != 0)
        obstacle = "this tile's shape, swizzle or multiply keeps it from "
                   "lying in workgroup memory slice by slice";
    }
    if (obstacle.empty())
      continue;
    if (!isa<GatherDescriptorOp>(op))
      emitFallback(op.getLoc(), Stage::Lower, "NoTensorMap")
          << "the workers load this descriptor's ring, instead of TMA, as "
          << obstacle;
    return false;
  }
  return true;
}

static Transport chooseTransport(const Target &target, RingOp ring,
                                 bool hasMaps, bool turnsTiles) {
  auto isRectangle = [](Value descriptor) {
    return !hasScatteredLines(descriptor) &&
           !getSliceBytes(descriptor.getDefiningOp<DescriptorOpInterface>());
  };
  if (hasMaps)
    return Transport::Maps;
  if (target.has(Feature::CpAsync))
    return Transport::Chunks;
  if (target.has(Feature::Tdm) &&
      llvm::all_of(ring.getDescriptors(), isRectangle))
    return Transport::Windows;
  if (target.has(Feature::LoadToLds) && !turnsTiles)
    return Transport::Buffers;
  return target.getVendor() == Vendor::Generic ? Transport::Plain
                                               : Transport::Registers;
}

static void remarkOnReads(const Target &target, DescriptorOpInterface op,
                          const Panels &panels, ArrayRef<OpOperand *> readers) {
  bool transposes =
      panels.elementBytes == 2 &&
      (target.has(Feature::LdMatrix) || target.has(Feature::DsReadTr));
  if (!transposes && llvm::any_of(readers, [&](OpOperand *use) {
        Engine engine = getEngine(use);
        return !isAsynchronous(engine) && engine != Engine::Plain &&
               isMNMajor(use, panels.innerDim);
      }))
    emitFallback(op.getLoc(), Stage::Lower, "ElementReads")
        << "this MN-major operand of " << getElementType(op)
        << " is read one element at a time on " << target.getName()
        << "; a K-major one is faster";
}

LogicalResult lane::planRing(const Kernel &kernel, RingOp ring) {
  const Target &target = kernel.getTarget();
  std::optional<bool> hasMaps = takesMaps(kernel, ring);
  if (!hasMaps)
    return failure();
  RingPlan plan = {};
  // Only the transports without a copy engine depend on how tiles are laid out.
  bool turnsTiles = false;
  Transport engine = chooseTransport(target, ring, *hasMaps, turnsTiles);
  for (auto [number, descriptor] : llvm::enumerate(ring.getDescriptors())) {
    auto op = descriptor.getDefiningOp<DescriptorOpInterface>();
    remarkOnHints(target, op, *hasMaps);
    SmallVector<OpOperand *> readers = findReaders(ring, number);
    std::optional<Panels> panels = planPanels(kernel, op, readers, engine);
    std::optional<unsigned> peers;
    if (panels)
      peers = choosePeers(kernel, ring, op, *panels, *hasMaps);
    if (!panels || !peers)
      return failure();
    remarkOnReads(target, op, *panels, readers);
    turnsTiles |=
        panels->innerDim != (op.getType().getLayout() == Layout::RowMajor);
    plan.tiles.push_back({*panels, *peers});
  }
  plan.transport = chooseTransport(target, ring, *hasMaps, turnsTiles);
  plan.set(ring);
  return success();
}

Panels lane::planStagedTile(AccToTileOp op) {
  OpOperand &use = *op->use_begin();
  auto multiply = dyn_cast<MmaOp>(use.getOwner());
  return Panels::getSwizzled(
      getShape(op),
      multiply ? multiply.getKDimension(use.getOperandNumber()) : 1,
      getBytes(getElementType(op)),
      getShape(op)[0] == 1 ? kChunkBytes : kWidestSwizzle);
}
