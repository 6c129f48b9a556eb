//===- PlanMemory.cpp - Gives each buffer its offset ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Rings last for the whole kernel, since a load may be left in flight. Scratch
// lasts while its op, or its tile, is in use, and is then given to others.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Interleave.h"
#include "Plan/AccessPlan.h"
#include "Plan/ConversionPlan.h"
#include "Plan/Footprint.h"
#include "Tiles/HostMaps.h"
#include "Tiles/InFlight.h"
#include "Tiles/Scratch.h"
#include "Tiles/Steps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

/// What NVIDIA's chips before sm90 let a kernel declare. Its launch must ask
/// for any more.
constexpr unsigned kMostStaticBytes = 48 * 1024;

std::optional<Exchange> Exchange::find(const Target &target, const Flow &flow,
                                       Operation *op) {
  if (!isa<tile::ConvertOp, AccReduceOp>(op))
    return std::nullopt;
  TileLayout from = getLayout(flow.findOrigin(op->getOperand(0))),
             to = getLayout(op);
  unsigned bytes = getBytes(getElementType(op->getResult(0)));
  if (auto reduce = dyn_cast<AccReduceOp>(op)) {
    unsigned dim = reduce.getDim() == MatrixDim::N;
    TileLayout partial = to;
    for (Digit digit : from.dims[dim])
      if (digit.source == Source::Subgroup)
        partial.append(dim, digit);
    if (partial == to)
      return std::nullopt;
    from = partial;
    to.repeat(dim, partial.getSize(dim));
  } else if (planConversion(target, from, to, 8 * bytes).means !=
             ConversionPlan::Means::Memory) {
    return std::nullopt;
  }
  // Padding spreads the rows over the banks.
  Place shape = to.getShape();
  return Exchange{from, to,
                  Panels::getPadded(shape, 1, bytes,
                                    shape[1] % 16 == 0 ? kChunkBytes : 0,
                                    shape[1])};
}

unsigned Exchange::getBandBytes() const {
  unsigned rows = to.getSize(0);
  return rows % kBandRows == 0 ? panels.getBytes() / rows * kBandRows
                               : panels.getBytes();
}

/// A map stores only the first tap of a window. The rows of a slice are
/// neighbours in memory, so plain stores to them are wide enough.
static bool takesMap(AccStoreOp op) {
  return findMapObstacle(op.getDescriptor(), /*stores=*/true).empty() &&
         getSliceBytes(
             op.getDescriptor().getDefiningOp<DescriptorOpInterface>()) == 0 &&
         (!hasScatteredLines(op.getDescriptor()) ||
          llvm::all_of(op.getIndices().drop_front().drop_back(),
                       isZeroInteger));
}

std::optional<Panels> lane::findStoreChunk(const Target &target,
                                           const Flow &flow, AccStoreOp op) {
  constexpr unsigned kBytes = 2, kMostDimensions = 5;
  DescriptorType type = op.getDescriptor().getType();
  TileLayout layout = getLayout(flow.findOrigin(op.getValue()));
  Place shape = layout.getShape();
  unsigned inner = type.getLayout() == Layout::RowMajor;
  if (!target.has(Feature::Tma) || getBytes(type.getElementType()) != kBytes ||
      op.getIndices().size() > kMostDimensions || !takesMap(op) ||
      isMadeInLoop(op.getDescriptor()) || llvm::is_contained(shape, 1) ||
      planAccess(target, layout, Panels::getSwizzled(shape, 1, kBytes),
                 /*writes=*/true)
              .kind != AccessPlan::Kind::Matrix)
    return std::nullopt;
  unsigned own = shape[1] / layout.count(Source::Subgroup, 1);
  return Panels::getSwizzled({kBandRows, std::gcd(own, kStagedColumns)}, inner,
                             kBytes);
}

static unsigned getCollectiveBytes(const Kernel &kernel) {
  return kCollectiveBytes * llvm::any_of(kernel.collect(), [](Operation *op) {
           auto collective = dyn_cast<CrossLaneOpInterface>(op);
           return isa<gpu::AllReduceOp>(op) ||
                  (collective && collective.getWorkgroup());
         });
}

bool lane::needsDynamicMemory(const Kernel &kernel, unsigned bytes) {
  const Target &target = kernel.getTarget();
  // Tile code for the chips with multicast takes the suffix that lifts the
  // limit.
  return target.getVendor() == Vendor::NVIDIA &&
         !target.has(Feature::Multicast) && !kernel.hasAllocator() &&
         kernel.getWorkgroupBytes() + bytes + getCollectiveBytes(kernel) +
                 kSwizzleAlignment >
             kMostStaticBytes;
}

unsigned lane::getAlignmentSlack(const Kernel &kernel, unsigned bytes,
                                 unsigned alignment) {
  // Only engines that swizzle addresses need more alignment than a vector
  // access.
  bool cannotAsk =
      isa<gpu::LaunchOp>(kernel.getOp()) || needsDynamicMemory(kernel, bytes);
  return cannotAsk && kernel.getTarget().has(Feature::Tma) ? alignment : 0;
}

namespace {
class MemoryPlan {
public:
  explicit MemoryPlan(const Kernel &kernel)
      : kernel(kernel), flow(kernel), timeline(kernel) {}

  LogicalResult run();

private:
  /// Gives `buffer` to each of `ops`, which is told its offset by `note`.
  struct Claim {
    Buffer buffer;
    SmallVector<Operation *, 2> ops;
    Note note;
  };

  void claimRings();
  void claimTiles();
  void claimExchanges();
  void claimStaging();
  unsigned getSpareBytes();
  unsigned pack();

  const Kernel &kernel;
  Flow flow;
  Timeline timeline;
  SmallVector<Claim, 0> claims;
  unsigned maps = 0;
};
} // namespace

/// The most aligned come first, so that no gaps are left.
unsigned MemoryPlan::pack() {
  llvm::stable_sort(claims, [](const Claim &lhs, const Claim &rhs) {
    return lhs.buffer.alignment > rhs.buffer.alignment;
  });
  auto buffers = llvm::map_to_vector(
      claims, [](const Claim &claim) { return claim.buffer; });
  unsigned total = plan::pack(buffers);
  for (auto [claim, buffer] : llvm::zip_equal(claims, buffers))
    claim.buffer = buffer;
  return total;
}

unsigned MemoryPlan::getSpareBytes() {
  uint64_t own = kernel.getWorkgroupBytes(), bytes = pack(),
           used = own + bytes + getCollectiveBytes(kernel) +
                  (own ? kSwizzleAlignment
                       : getAlignmentSlack(kernel, bytes, kSwizzleAlignment)),
           limit = kernel.getTarget().getWorkgroupMemoryLimit();
  return limit - std::min(used, limit);
}

void MemoryPlan::claimRings() {
  // The loaders' copy of a ring comes after the workers'.
  DenseMap<unsigned, size_t> loaded;
  for (auto ring : kernel.collect<RingOp>()) {
    RingPlan plan = RingPlan::get(ring);
    if (std::optional<unsigned> number = notes::kLoaded.find(ring)) {
      if (auto [first, isNew] = loaded.try_emplace(*number, claims.size());
          !isNew) {
        for (Claim &claim : MutableArrayRef(claims).slice(first->second, 2))
          claim.ops.push_back(ring);
        continue;
      }
    }
    claims.push_back({{plan.stages * plan.stageBytes, plan.alignment},
                      {ring},
                      notes::kOffset});
    if (plan.transport != tile::Transport::Maps)
      continue;
    claims.push_back({{2 * plan.stages * kSignalBytes, kSignalBytes},
                      {ring},
                      notes::kSignals});
    maps += plan.tiles.size();
  }
}

void MemoryPlan::claimTiles() {
  InFlight inFlight(kernel);
  for (auto op : kernel.collect<AccToTileOp>()) {
    if (getHome(op) != Home::WorkgroupMemory)
      continue;
    Buffer buffer = timeline.start(
        op, Panels(getLayout(op), getBytes(getElementType(op))).getBytes(),
        kernel.getTarget().has(Feature::Tma) ? kSwizzleAlignment : kChunkBytes);
    for (OpOperand &use : op->getUses())
      timeline.extend(buffer, use);
    inFlight.extend(timeline, buffer, op);
    claims.push_back({buffer, {op}, notes::kOffset});
  }
}

void MemoryPlan::claimExchanges() {
  unsigned spare = getSpareBytes(), apart = 0;
  for (Operation *op : kernel.collect()) {
    std::optional<Exchange> exchange =
        Exchange::find(kernel.getTarget(), flow, op);
    if (!exchange)
      continue;
    // An eighth of what is spare may go to scratch that is not shared.
    unsigned band = exchange->getBandBytes(),
             bytes = std::clamp(spare / 8 * 7 / band * band, band,
                                exchange->panels.getBytes());
    Buffer buffer = {bytes, kChunkBytes};
    if (bytes <= kSmallScratchBytes && apart + bytes + kChunkBytes <= spare / 8)
      apart += bytes + kChunkBytes;
    else
      buffer = timeline.start(op, bytes, kChunkBytes);
    notes::kBytes.set(op, bytes);
    claims.push_back({buffer, {op}, notes::kOffset});
  }
}

/// Stores take what memory is left. They share it, as each waits for the last.
void MemoryPlan::claimStaging() {
  unsigned workers = countWorkers(kernel), spare = getSpareBytes(), each = 0;
  SmallVector<Operation *, 2> stores;
  for (auto op : kernel.collect<AccStoreOp>()) {
    std::optional<Panels> chunk = findStoreChunk(kernel.getTarget(), flow, op);
    // Its map takes room too, and so does the slot of the first.
    unsigned drafts = (maps + stores.size() + 2) * kMapBytes,
             most =
                 llvm::bit_floor((spare - std::min(spare, drafts)) / workers);
    if (!chunk || chunk->getBytes() > most || each > most)
      continue;
    unsigned whole =
        getLayout(flow.findOrigin(op.getValue())).getNumRegisters() *
        kernel.getWaveSize() * chunk->elementBytes;
    each = std::max(each, std::min(most, llvm::bit_ceil(whole)));
    stores.push_back(op);
  }
  for (Operation *op : stores)
    notes::kBytes.set(op, each);
  if (!stores.empty())
    claims.push_back(
        {{each * workers, kSwizzleAlignment}, stores, notes::kOffset});
  maps += stores.size();
}

LogicalResult MemoryPlan::run() {
  Operation *root = kernel.getOp();
  // After the signals comes the address of the tensor memory.
  if (notes::kColumn.isOn(root))
    claims.push_back({{(kMultiplySignals + 1) * kSignalBytes, kSignalBytes},
                      {root},
                      notes::kSignals});
  claimRings();
  claimTiles();
  claimExchanges();
  claimStaging();
  // Before the drafts comes the number of the workgroup's slot.
  if (maps != 0)
    claims.push_back(
        {{(maps + 1) * kMapBytes, kMapBytes}, {root}, notes::kDrafts});

  unsigned bytes = pack(),
           alignment = std::max(
               kChunkBytes, claims.empty() ? 1 : claims[0].buffer.alignment);
  const Target &target = kernel.getTarget();
  if (uint64_t total = kernel.getWorkgroupBytes() + bytes +
                       getAlignmentSlack(kernel, bytes, alignment);
      total > target.getWorkgroupMemoryLimit())
    return emitError(root->getLoc())
           << "this kernel needs " << total
           << " bytes of workgroup memory, but " << target.getName() << " has "
           << target.getWorkgroupMemoryLimit()
           << "; use fewer stages or smaller tiles";
  if (bytes != 0 && needsDynamicMemory(kernel, bytes) &&
      !kernel.collect<gpu::DynamicSharedMemoryOp>().empty())
    return emitError(root->getLoc())
           << "the tiles of this kernel need its dynamic workgroup memory on "
           << target.getName()
           << "; declare its own as a workgroup attribution";
  notes::kBytes.set(root, bytes);
  notes::kAlignment.set(root, alignment);

  DenseMap<Operation *, Buffer> scratch;
  for (const Claim &claim : claims) {
    for (Operation *op : claim.ops) {
      claim.note.set(op, claim.buffer.offset);
      if (isa<AccToTileOp, AccReduceOp, tile::ConvertOp>(op))
        scratch[op] = claim.buffer;
    }
  }
  placeBarriers(kernel, scratch);
  return success();
}

LogicalResult lane::planMemory(const Kernel &kernel) {
  return MemoryPlan(kernel).run();
}
