//===- Workgroup.cpp - Collectives across subgroups -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each subgroup writes its total to workgroup memory. After one barrier every
// subgroup combines all the totals for itself, in the same order.
//
//===----------------------------------------------------------------------===//

#include "Collectives/Workgroup.h"

#include "Collectives/Reduce.h"
#include "Collectives/Scan.h"
#include "Support/Words.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::arith;
using Predicate = ValueBuilder::Predicate;

/// Up to this many words, each op has a buffer of its own and saves a barrier.
constexpr unsigned kPrivateWords = 1024;

/// In bytes. LLVM reads several slots with one load that needs this much.
constexpr unsigned kAlignment = 16;

/// Up to this many totals are combined in straight-line code.
constexpr unsigned kLongestChain = 8;

static MemRefType getWords(ValueBuilder &builder, unsigned words) {
  return MemRefType::get(
      words, builder.getI32Type(), AffineMap(),
      gpu::AddressSpaceAttr::get(builder.getContext(),
                                 gpu::AddressSpace::Workgroup));
}

bool Scratch::runsOnce(ValueBuilder &builder) const {
  bool once = kernel.isEntry() && kernel.getBody().hasOneBlock();
  for (Operation *op = builder.getBlock()->getParentOp(); op != kernel.getOp();
       op = op->getParentOp())
    once &= isa<scf::IfOp, scf::IndexSwitchOp>(op);
  return once;
}

Value Scratch::allocateForThreads(ValueBuilder &builder) {
  constexpr uint64_t kMostOtherBytes = 8 << 10;
  if (runsOnce(builder) || !kernel.isEntry() || kernel.hasAllocator())
    return {};
  if (!ofThreads && kernel.getWorkgroupBytes() <= kMostOtherBytes &&
      kernel.collect<gpu::DynamicSharedMemoryOp>().empty())
    ofThreads = kernel.declareWorkgroupMemory(
        builder.getLoc(),
        getWords(builder, kernel.getNumThreads() +
                              kernel.getNumThreads() / kernel.getWaveSize()),
        kAlignment);
  return ofThreads;
}

Scratch::Area Scratch::allocate(ValueBuilder &builder, unsigned words) {
  words = llvm::alignTo(words, kAlignment / sizeof(uint32_t));
  MemRefType type = getWords(builder, words);
  if (runsOnce(builder) && wordsUsed + words <= kPrivateWords) {
    wordsUsed += words;
    return {kernel.declareWorkgroupMemory(builder.getLoc(), type, kAlignment),
            false};
  }
  Value &buffer = shared[words];
  if (!buffer)
    buffer = kernel.declareWorkgroupMemory(builder.getLoc(), type, kAlignment);
  return {buffer, true};
}

/// Combines the slots one after another. `load` reads the slot of a subgroup.
static AcrossSubgroups combineInTurn(Emitter &e, const Combiner &combiner,
                                     function_ref<Tuple(Value)> load,
                                     bool reverse) {
  Value count = e.numSubgroups();
  auto orient = [&](Value rank) {
    return reverse ? e.make<SubIOp>(e.make<SubIOp>(count, 1), rank) : rank;
  };
  Value ownRank = orient(e.subgroupId());
  Tuple state = load(orient(e.i32(0)));
  size_t size = state.size();
  state.append(Tuple(state));
  auto advance = [&](Value rank, ValueRange old) {
    Tuple total(old.take_front(size)), carry(old.drop_front(size));
    Tuple next = combiner.applyInOrder(e, reverse, total, load(orient(rank)));
    next.append(
        e.select(e.compare(Predicate::eq, rank, ownRank), total, carry));
    return next;
  };

  if (unsigned threads = e.getKernel().getNumThreads();
      threads && threads <= kLongestChain * e.getWaveSize()) {
    for (unsigned rank = 1; rank * e.getWaveSize() < threads; ++rank)
      state = advance(e.i32(rank), state);
  } else {
    Value one = e.i32(1);
    state = scf::ForOp::create(
                e, one, count, one, state,
                [&](OpBuilder &, Location, Value rank, ValueRange old) {
                  scf::YieldOp::create(e, advance(rank, old));
                })
                .getResults();
  }
  return {Tuple(ArrayRef(state).take_front(size)),
          Tuple(ArrayRef(state).drop_front(size)),
          e.compare(Predicate::ne, ownRank, 0)};
}

/// Each lane of a cluster of `slots` takes one slot.
static AcrossSubgroups combineByTree(Emitter &whole, const Combiner &combiner,
                                     function_ref<Tuple(Value)> load,
                                     unsigned slots,
                                     std::optional<bool> reverse) {
  Cluster cluster = {slots, 1};
  Emitter e = whole.with({cluster, {}, /*converged=*/true});
  Tuple own = load(e.position(cluster));
  if (!reverse)
    return {reduceTuple(e, combiner, own)};
  Tuple scanned = scanTuple(e, combiner, own, *reverse);
  auto getCarry = [&](Value slot) {
    return e.broadcast(
        scanned,
        e.make<AndIOp>(e.make<AddIOp>(slot, *reverse ? 1 : -1), slots - 1));
  };
  // The total is put together as the last subgroup's last result is.
  Value last = e.i32(*reverse ? 0 : slots - 1);
  Tuple beforeLast = getCarry(last);
  Tuple total = combiner.applyInOrder(e, *reverse, beforeLast, load(last));
  return {total, getCarry(e.subgroupId()),
          e.compare(Predicate::ne, e.subgroupId(), *reverse ? slots - 1 : 0)};
}

/// A tree of shuffles beats a chain once the chain is long or its links dear.
static AcrossSubgroups combineSlots(Emitter &e, const Combiner &combiner,
                                    function_ref<Tuple(Value)> load,
                                    unsigned slots,
                                    std::optional<bool> reverse = {}) {
  bool usesTree = e.getKernel().hasOnlyFullSubgroups() &&
                  llvm::isPowerOf2_32(slots) &&
                  slots > (combiner.getKind() ? kLongestChain : 2);
  return usesTree ? combineByTree(e, combiner, load, slots, reverse)
                  : combineInTurn(e, combiner, load, reverse.value_or(false));
}

AcrossSubgroups lane::combineSubgroups(Emitter &e, Scratch &scratch,
                                       const Combiner &combiner,
                                       const Tuple &totals, unsigned holder,
                                       std::optional<bool> reverse) {
  unsigned threads = e.getKernel().getNumThreads();
  unsigned slots = llvm::divideCeil(threads ? threads : Kernel::kMaxThreads,
                                    e.getWaveSize());
  Tuple words = packWords(e, totals);
  Scratch::Area buffer = scratch.allocate(e, slots * words.size());
  if (!buffer.memref) {
    e.markFailed();
    return {totals, totals, e.boolean(false)};
  }
  auto getIndex = [&](Value slot, size_t word) {
    return e.resize(e.make<AddIOp>(slot, int64_t(word * slots)),
                    e.getIndexType());
  };
  auto load = [&](Value slot) {
    Tuple loaded;
    for (size_t word = 0; word < words.size(); ++word)
      loaded.push_back(
          memref::LoadOp::create(e, buffer.memref, getIndex(slot, word)));
    return unpackWords(e, loaded, totals);
  };

  Value ownSlot = e.subgroupId();
  scf::IfOp::create(e, e.compare(Predicate::eq, e.laneId(), holder),
                    [&](OpBuilder &, Location) {
                      for (auto [number, word] : llvm::enumerate(words))
                        memref::StoreOp::create(e, word, buffer.memref,
                                                getIndex(ownSlot, number));
                      scf::YieldOp::create(e);
                    });
  gpu::BarrierOp::create(e);
  e.note("barrier", buffer.isReused ? 2 : 1, 0, 0);

  AcrossSubgroups result = combineSlots(e, combiner, load, slots, reverse);
  if (buffer.isReused)
    gpu::BarrierOp::create(e);
  return result;
}

/// An op in a loop needs two barriers in any case. A shuffle takes the same
/// unit as an access of workgroup memory, and this way has half as many of
/// both. Neighbours are combined first, as in a subgroup, so the bits are the
/// same.
Value lane::reduceInOneSubgroup(Emitter &e, Scratch &scratch,
                                const Combiner &combiner, Value value) {
  unsigned threads = e.getKernel().getNumThreads(), wave = e.getWaveSize(),
           slots = threads / wave;
  if (!e.has(Feature::Shfl) || !value.getType().isF32() ||
      threads % wave != 0 || !llvm::is_contained({4U, 8U, 16U}, slots))
    return {};
  Value words = scratch.allocateForThreads(e);
  if (!words)
    return {};
  auto store = [&](Value own, Expression place) {
    memref::StoreOp::create(e, e.toBits(own), words, Value(place.toIndex()));
  };
  auto load = [&](Expression place) {
    return Tuple{
        e.fromBits(memref::LoadOp::create(e, words, Value(place.toIndex())),
                   value.getType())};
  };
  Expression thread = e.of(e.threadId());
  store(value, thread);
  gpu::BarrierOp::create(e);
  e.when(thread < wave, [&] {
    Tuple parts;
    for (unsigned step : llvm::seq(slots))
      parts.append(load(thread * slots + step));
    for (size_t next = 0; next + 1 < parts.size(); next += 2)
      parts.append(combiner.apply(e, {parts[next]}, {parts[next + 1]}));
    unsigned sharers = wave / slots;
    Emitter some = e.with({{sharers, 1}, {}, /*converged=*/true});
    Value total = reduceTuple(some, combiner, {parts.back()}).front();
    e.when(thread % sharers == 0,
           [&] { store(total, thread / sharers + threads); });
  });
  gpu::BarrierOp::create(e);
  e.note("barrier", 2, 0, 0);
  return combineSlots(
             e, combiner,
             [&](Value slot) { return load(e.of(slot) + threads); }, slots)
      .total.front();
}
