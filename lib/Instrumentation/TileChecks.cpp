//===- TileChecks.cpp - Promises of the tile ops --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Instrumentation/TileChecks.h"

#include "Dialect/Interleave.h"
#include "Dialect/PeerStride.h"
#include "Dialect/Spaces.h"
#include "Instrumentation/SimulatorChecks.h"
#include "Simulator/TileMarkers.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Utils/MemRefUtils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;
using sim::TileEvent;

namespace {
class TileMarking {
public:
  explicit TileMarking(const Kernel &kernel);
  void run();

private:
  using Operands = SmallVector<OpFoldResult>;

  OpFoldResult number(int64_t value) { return b.getIndexAttr(value); }
  OpFoldResult getId(Value value);
  void emit(TileEvent event, Operands operands, ValueRange more = {});

  DenseSet<Operation *> findStreamInputs() const;
  void markSites();
  void markDescriptor(DescriptorOpInterface op);
  void markStream(RingStreamOp op);
  void markSplat(AccSplatOp op);
  void markRead(ValueRange values);
  void markForwarding(Operation *op);
  void mark(Operation *op);

  const Kernel &kernel;
  SmallVector<Operation *> ops;
  ImplicitLocOpBuilder b;
  RegionBranchSuccessorMapping targets;
  DenseMap<Value, int64_t> ids;
};
} // namespace

TileMarking::TileMarking(const Kernel &kernel)
    : kernel(kernel), ops(kernel.collect()),
      b(kernel.getOp()->getLoc(), kernel.getOp()->getContext()) {
  for (Operation *op : ops)
    if (auto branch = dyn_cast<RegionBranchOpInterface>(op))
      branch.getSuccessorOperandInputMapping(targets);
}

OpFoldResult TileMarking::getId(Value value) {
  if (auto wait = value.getDefiningOp<RingWaitOp>())
    value = wait.getResult(0);
  return number(ids.try_emplace(value, ids.size() + 1).first->second);
}

void TileMarking::emit(TileEvent event, Operands operands, ValueRange more) {
  int64_t depth = 0;
  for (Operation *outer = b.getBlock()->getParentOp(); outer != kernel.getOp();
       outer = outer->getParentOp())
    ++depth;
  operands.insert(operands.begin(), {number(int64_t(event)), number(depth)});
  llvm::append_range(operands, more);
  insertMarker(b, sim::kTileMarker, operands);
}

/// The ops whose results go into the count or the indices of a stream.
DenseSet<Operation *> TileMarking::findStreamInputs() const {
  DenseMap<Value, SmallVector<Value>> sources;
  for (const auto &[use, inputs] : targets)
    for (Value input : inputs)
      sources[input].push_back(use->get());
  SetVector<Value> needed;
  for (auto stream : kernel.collect<RingStreamOp>()) {
    needed.insert(stream.getCount());
    stream.getBody().walk(
        [&](Operation *op) { needed.insert_range(op->getOperands()); });
  }
  DenseSet<Operation *> found;
  for (size_t next = 0; next < needed.size(); ++next) {
    Operation *op = needed[next].getDefiningOp();
    if (sources.contains(needed[next]))
      needed.insert_range(sources[needed[next]]);
    else if (op && found.insert(op).second)
      needed.insert_range(op->getOperands());
  }
  return found;
}

static bool isLocalMemory(Value value) {
  auto memory = dyn_cast<MemrefValue>(value);
  return memory &&
         (!isGlobalSpace(memory.getType().getMemorySpace()) ||
          memref::skipViewLikeOps(memory).getDefiningOp<memref::AllocaOp>());
}

void TileMarking::markSites() {
  DenseSet<Operation *> streamInputs = findStreamInputs();
  llvm::MapVector<Location, TileEvent> sites;
  for (Operation *op : ops) {
    if (isa<LaneDialect>(op->getDialect()) || isMemoryEffectFree(op) ||
        op->hasTrait<OpTrait::HasRecursiveMemoryEffects>())
      continue;
    TileEvent own = TileEvent::AccessSite;
    if (streamInputs.contains(op))
      own = llvm::any_of(op->getOperands(), isLocalMemory)
                ? TileEvent::LocalStreamSite
                : TileEvent::StreamSite;
    // Ops that share a location get the mildest rule.
    TileEvent &shared = sites.try_emplace(op->getLoc(), own).first->second;
    shared = std::min(shared, own);
  }
  b.setInsertionPointToStart(&kernel.getBody().front());
  for (auto [location, event] : sites) {
    b.setLoc(location);
    emit(event, {});
  }
}

void TileMarking::markDescriptor(DescriptorOpInterface op) {
  DescriptorType type = op.getType();
  bool sharesLoads =
      op.getPeers() &&
      !llvm::all_of(op->getUsers(), llvm::IsaPred<AccStoreOp, AccAddOp>);
  auto describe = [&](TileEvent event, Operands operands,
                      TypedValue<MemRefType> memory) {
    auto parts = memref::ExtractStridedMetadataOp::create(b, memory);
    Type element = memory.getType().getElementType();
    operands.push_back(
        number((element.isIndex() ? IndexType::kInternalStorageBitWidth
                                  : element.getIntOrFloatBitWidth()) /
               8));
    operands.push_back(
        Value(memref::ExtractAlignedPointerAsIndexOp::create(b, memory)));
    emit(event, operands, parts->getResults().drop_front());
  };
  bool isTransposed = (!isa<DescriptorOp>(op) || getSliceBytes(op) != 0) &&
                      type.getLayout() == Layout::ColMajor;
  describe(TileEvent::Descriptor,
           {getId(op), sharesLoads ? op.getPeers() : number(1),
            number(getPeerStride(op)), number(type.getShape()[isTransposed]),
            number(type.getShape()[!isTransposed])},
           op.getSource());
  if (getSliceBytes(op) != 0)
    emit(TileEvent::Interleave, {getId(op)});
  if (auto gather = dyn_cast<GatherDescriptorOp>(*op))
    describe(TileEvent::Table, {getId(op)}, gather.getTable());
  if (auto window = dyn_cast<WindowDescriptorOp>(*op)) {
    Operands operands = {getId(op)};
    for (auto [places, stride, before] : llvm::zip_equal(
             window.getPlaces(), window.getStrides(), window.getBefore()))
      operands.append({places, number(stride), number(before)});
    emit(TileEvent::Window, operands);
  }
}

/// Other subgroups may run the region, so a copy of it tells the indices.
void TileMarking::markStream(RingStreamOp op) {
  emit(TileEvent::Stream, {getId(op.getRing()), getId(op), op.getCount()});
  Value zero = arith::ConstantIndexOp::create(b, 0),
        one = arith::ConstantIndexOp::create(b, 1);
  auto loop = scf::ForOp::create(b, zero, op.getCount(), one);
  b.setInsertionPointToStart(loop.getBody());
  Block &body = op.getBody().front();
  IRMapping copies;
  copies.map(body.getArgument(0), loop.getInductionVar());
  for (Operation &inner : body.without_terminator())
    b.clone(inner, copies);
  emit(TileEvent::StreamLoad, {getId(op.getRing())},
       llvm::map_to_vector(body.back().getOperands(), [&](Value index) {
         return copies.lookupOrDefault(index);
       }));
}

void TileMarking::markSplat(AccSplatOp op) {
  Value value = op.getValue();
  Value bits = b.createOrFold<arith::BitcastOp>(
      b.getIntegerType(value.getType().getIntOrFloatBitWidth()), value);
  emit(TileEvent::Splat,
       {b.createOrFold<arith::IndexCastUIOp>(b.getIndexType(), bits)});
}

void TileMarking::markRead(ValueRange values) {
  emit(TileEvent::Read,
       llvm::map_to_vector(values, [&](Value value) { return getId(value); }));
}

/// An operand goes to all its targets at once, such as a loop's argument and
/// its result. Whichever is not taken is dead.
void TileMarking::markForwarding(Operation *op) {
  Operands pairs;
  for (OpOperand &use : op->getOpOperands())
    if (isa<AccType, TileType>(use.get().getType()))
      for (Value target : targets.lookup(&use))
        pairs.append({getId(target), getId(use.get())});
  if (!pairs.empty())
    emit(TileEvent::Forward, pairs);
}

void TileMarking::mark(Operation *op) {
  b.setInsertionPoint(op);
  b.setLoc(op->getLoc());
  TypeSwitch<Operation *>(op)
      .Case(
          [&](DescriptorOpInterface descriptor) { markDescriptor(descriptor); })
      .Case([&](RingOp ring) {
        Operands operands = {getId(ring), ring.getStages()};
        for (Value descriptor : ring.getDescriptors())
          operands.push_back(getId(descriptor));
        emit(TileEvent::Ring, operands);
      })
      .Case([&](RingLoadOp load) {
        emit(TileEvent::RingLoad, {getId(load.getRing())},
             op->getOperands().drop_front());
      })
      .Case([&](RingStreamOp stream) { markStream(stream); })
      .Case([&](RingWaitOp wait) {
        auto stream = wait.getRing().getDefiningOp<RingStreamOp>();
        emit(TileEvent::RingWait,
             {getId(stream ? stream.getRing() : wait.getRing()),
              stream ? getId(stream) : number(0), getId(op->getResult(0))});
      })
      .Case([&](MmaOp mma) {
        if (!mma.getExtras().empty())
          markRead(mma.getExtras());
        emit(TileEvent::Multiply,
             {getId(mma), getId(mma.getA()), getId(mma.getB())});
      })
      .Case([&](MmaWaitOp wait) {
        emit(TileEvent::MultiplyWait,
             {getId(wait), getId(wait.getAcc()), number(wait.getPending())});
      })
      .Case([&](AccSplatOp splat) { markSplat(splat); })
      .Case([&](AccLoadOp load) {
        emit(TileEvent::AccLoad, {getId(load.getDescriptor())},
             load.getIndices());
      })
      .Case<AccStoreOp, AccAddOp>([&](auto store) {
        markRead(store.getValue());
        emit(isa<AccAddOp>(op) ? TileEvent::AccAdd : TileEvent::AccStore,
             {getId(store.getDescriptor())}, store.getIndices());
      })
      .Case<AccToTileOp, TileToAccOp, AccElementwiseOp, AccMapOp, AccForEachOp>(
          [&](auto) { markRead(op->getOperands()); })
      .Case<AccReduceOp, AccScanOp, AccTransposeOp, AccBroadcastOp,
            AccExtractOp>([&](auto reader) { markRead(reader.getValue()); })
      .Default([&](Operation *) {
        if (op == &kernel.getBody().front().back())
          return emit(TileEvent::End, {});
        markForwarding(op);
      });
}

void TileMarking::run() {
  markSites();
  for (Operation *op : ops)
    mark(op);
}

void lane::insertTileChecks(const Kernel &kernel) { TileMarking(kernel).run(); }
