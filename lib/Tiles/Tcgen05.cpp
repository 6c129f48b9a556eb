//===- Tcgen05.cpp - Blackwell's multiply, in tensor memory ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A *chain* is the accumulators that lead from one multiply or wait to the
// next. Each chain has columns of tensor memory. A value is copied there where
// it enters the chain, and back to registers where anything else needs it.
//
//===----------------------------------------------------------------------===//

#include "Tiles/Multiplier.h"
#include "Tiles/Ptx.h"
#include "Tiles/TileTypes.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/ADT/EquivalenceClasses.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

constexpr unsigned kRows = 128, kMostColumns = 512, kFewestColumns = 32;

/// One more than the most multiplies that a wait leaves in flight.
constexpr unsigned kBarriers = 8;

namespace {
class Tcgen05Multiplier final : public Multiplier {
public:
  explicit Tcgen05Multiplier(TileKernel &tiles)
      : tiles(tiles), done(tiles, kBarriers, 1),
        issued(tiles, tiles.thread.getType()) {}

  LogicalResult placeChains();

private:
  Value multiply(TileBuilder &b, const Product &product, Value acc) override;
  Value wait(TileBuilder &b, Value acc, unsigned pending) override {
    b.when(b.isEqual(tiles.subgroup, 0), [&] { waitForAllBut(b, pending); });
    return acc;
  }

  void allocate(unsigned columns);
  void waitForAllBut(TileBuilder &b, unsigned pending);
  /// The address of each run of 16 columns of this subgroup.
  Tuple getAddresses(TileBuilder &b, AccType type, unsigned column);
  void copyIn(OpOperand &use, unsigned column);
  Value copyOut(Value acc, unsigned column);

  TileKernel &tiles;
  /// Only the subgroup that issues the multiplies waits on these.
  Mbarriers done;
  Variable issued;
  Value base;
  DenseMap<Operation *, unsigned> firstColumns;
};
} // namespace

static void synchronise(TileBuilder &b) {
  ptx(b, "tcgen05.fence::before_thread_sync");
  b.barrier();
  ptx(b, "tcgen05.fence::after_thread_sync");
}

void Tcgen05Multiplier::waitForAllBut(TileBuilder &b, unsigned pending) {
  Value count = issued.get(b);
  b.when(b.isBelow(b.i32(pending), count),
         [&] { done.wait(b, b.sub(count, pending + 1)); });
}

void Tcgen05Multiplier::allocate(unsigned columns) {
  unsigned slot = tiles.allocate(sizeof(uint32_t));
  TileBuilder before = tiles.beforeStart();
  before.when(before.isEqual(tiles.subgroup, 0), [&] {
    ptx(before,
        "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [$0], " +
            Twine(columns),
        getSharedAddress(before, before.i32(slot)));
    ptx(before, "tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned");
  });
  ptx(before, "tcgen05.fence::before_thread_sync");
  TileBuilder after = tiles.afterStart();
  ptx(after, "tcgen05.fence::after_thread_sync");
  base = after.read(after.i32(slot), after.getI32Type());

  TileBuilder last = tiles.beforeEnd();
  wait(last, {}, 0);
  ptx(last, "tcgen05.fence::before_thread_sync");
  TileBuilder end = tiles.afterEnd();
  end.when(end.isEqual(tiles.subgroup, 0), [&] {
    ptx(end, "tcgen05.fence::after_thread_sync");
    ptx(end,
        "tcgen05.dealloc.cta_group::1.sync.aligned.b32 $0, " + Twine(columns),
        base);
  });
}

Tuple Tcgen05Multiplier::getAddresses(TileBuilder &b, AccType type,
                                      unsigned column) {
  unsigned m = type.getShape()[0], n = type.getShape()[1];
  Value own =
      b.add(b.add(base, b.make<arith::ShLIOp>(b.getSubgroupStart(0, m), 16)),
            b.getSubgroupStart(1, n));
  Matrix share = tiles.getShare(type);
  Tuple addresses;
  for (unsigned row : llvm::seq(share.rows))
    for (unsigned first = 0; first < share.columns;
         first += tiles.layout[1].run)
      addresses.push_back(b.add(own, column + row * n + first));
  return addresses;
}

void Tcgen05Multiplier::copyIn(OpOperand &use, unsigned column) {
  TileBuilder b(tiles, use.getOwner());
  Matrix matrix = b.unpack(use.get());
  unsigned run = tiles.layout[1].run;
  for (auto [number, address] : llvm::enumerate(
           getAddresses(b, cast<AccType>(use.get().getType()), column))) {
    Tuple operands = {address};
    for (Value value : ArrayRef(matrix.values).slice(number * run, run))
      operands.push_back(b.toBits(value));
    ptx(b,
        "tcgen05.st.sync.aligned.32x32b.x16.b32 [$0], " + listOperands(1, run),
        operands);
  }
  ptx(b, "tcgen05.wait::st.sync.aligned");
  synchronise(b);
}

Value Tcgen05Multiplier::copyOut(Value acc, unsigned column) {
  auto type = cast<AccType>(acc.getType());
  Operation *definition = acc.getDefiningOp();
  TileBuilder b(tiles, definition ? definition->getNextNode()
                                  : &acc.getParentBlock()->front());
  b.setLoc(acc.getLoc());
  synchronise(b);
  Matrix matrix = tiles.getShare(type);
  SmallVector<Type> words(tiles.layout[1].run, b.getI32Type());
  for (Value address : getAddresses(b, type, column))
    matrix.values.append(ptx(b,
                             "tcgen05.ld.sync.aligned.32x32b.x16.b32 " +
                                 listOperands(0, words.size()) + ", [$16]",
                             address, words));
  matrix.values = ptxInPlace(b, "tcgen05.wait::ld.sync.aligned", matrix.values);
  for (Value &value : matrix.values)
    value = b.fromBits(value, type.getElementType());
  synchronise(b);
  return b.pack(matrix, type);
}

/// Whether `acc` goes on in its chain at most once.
static bool goesOnOnce(Value acc, ArrayRef<OpOperand *> uses) {
  for (auto [number, use] : llvm::enumerate(uses)) {
    for (Operation *op = use->getOwner();
         op->getBlock() != acc.getParentBlock();)
      if (op = op->getParentOp(); isa<LoopLikeOpInterface>(op))
        return false;
    for (OpOperand *other : uses.take_front(number))
      if (!insideMutuallyExclusiveRegions(use->getOwner(), other->getOwner()))
        return false;
  }
  return true;
}

LogicalResult Tcgen05Multiplier::placeChains() {
  // Values that follow from a multiply, and lead to another or to a wait.
  Flow flow(tiles.kernel);
  SetVector<Value> members;
  DenseSet<Value> leadOn;
  for (auto op : tiles.kernel.collect<MmaOp>())
    members.insert(op);
  for (bool changed = true; std::exchange(changed, false);)
    for (auto [use, to] : flow.getEdges(/*throughMultiplies=*/true))
      if (isa<MmaOp, MmaWaitOp>(use->getOwner()) || leadOn.contains(to))
        changed |= leadOn.insert(use->get()).second;
  auto continues = [&](OpOperand *use) {
    return isa<MmaOp, MmaWaitOp>(use->getOwner()) ||
           llvm::any_of(flow.getTargets(*use),
                        [&](Value to) { return leadOn.contains(to); });
  };
  for (bool changed = true; std::exchange(changed, false);)
    for (auto [use, to] : flow.getEdges(/*throughMultiplies=*/true))
      if (members.contains(use->get()) && continues(use))
        changed |= members.insert(to);

  llvm::EquivalenceClasses<Value> chains;
  llvm::MapVector<OpOperand *, Value> entries;
  for (Value member : members)
    chains.insert(member);
  for (auto [use, to] : flow.getEdges(/*throughMultiplies=*/true)) {
    if (!members.contains(to))
      continue;
    if (members.contains(use->get()))
      chains.unionSets(use->get(), to);
    else
      entries.insert({use, to});
  }

  DenseMap<Value, unsigned> columns;
  unsigned total = 0;
  for (auto [use, to] : entries) {
    if (!columns.try_emplace(chains.getLeaderValue(to), total).second)
      return use->getOwner()->emitOpError(
          "starts an accumulator in a second place; in tensor memory it can "
          "have only one start, so give it its first value before they part");
    ArrayRef<int64_t> shape = cast<AccType>(to.getType()).getShape();
    total += shape[0] / kRows * shape[1];
  }
  if (total > kMostColumns)
    return tiles.kernel.getOp()->emitError()
           << "the accumulators of this kernel need " << total
           << " columns of tensor memory, but there are " << kMostColumns;
  allocate(std::max<unsigned>(kFewestColumns, llvm::PowerOf2Ceil(total)));

  for (Value member : members) {
    unsigned column = columns.lookup(chains.getLeaderValue(member));
    SmallVector<OpOperand *> onward, others;
    for (OpOperand &use : member.getUses())
      (continues(&use) ? onward : others).push_back(&use);
    if (!goesOnOnce(member, onward))
      return emitError(member.getLoc(), "this accumulator is multiplied into "
                                        "twice, but tensor memory holds one "
                                        "copy; make another with lane.acc_map");
    Value copy = others.empty() ? Value() : copyOut(member, column);
    for (OpOperand *use : others)
      use->set(copy);
    firstColumns[member.getDefiningOp()] = column;
  }
  for (auto [use, to] : entries)
    copyIn(*use, columns.lookup(chains.getLeaderValue(to)));
  return success();
}

Value Tcgen05Multiplier::multiply(TileBuilder &b, const Product &product,
                                  Value acc) {
  const Factor &lhs = product.factors[0], &rhs = product.factors[1];
  unsigned n = rhs.getExtent(), column = firstColumns.lookup(product.op),
           step = product.instruction->kBytes / getBytes(product.element);
  auto issue = [&] {
    Value first = b.i32(0),
          descriptor = b.i32(encodeInstructionDescriptor(
              *product.instruction, kRows, n, {lhs.isKMajor, rhs.isKMajor}));
    for (unsigned k = 0; k < lhs.getK(); k += step)
      for (unsigned row = 0; row < lhs.getExtent(); row += kRows)
        ptx(b,
            "tcgen05.mma.cta_group::1.kind::" +
                Twine(product.instruction->spelling) + " [$0], $1, $2, $3, $4",
            {b.add(base, column + row / kRows * n),
             getMatrixDescriptor(b, lhs, first, row, k),
             getMatrixDescriptor(b, rhs, first, 0, k), descriptor,
             b.boolean(true)});
    ptx(b,
        "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 "
        "[$0]",
        done.getAddress(b, issued.get(b)));
  };
  b.when(b.isEqual(tiles.subgroup, 0), [&] {
    waitForAllBut(b, kBarriers - 1);
    ptx(b, "tcgen05.fence::after_thread_sync");
    inOneLane(b, issue);
  });
  issued.step(b);
  return acc;
}

std::unique_ptr<Multiplier> lane::createTcgen05Multiplier(TileKernel &tiles) {
  auto multiplier = std::make_unique<Tcgen05Multiplier>(tiles);
  return succeeded(multiplier->placeChains()) ? std::move(multiplier) : nullptr;
}
