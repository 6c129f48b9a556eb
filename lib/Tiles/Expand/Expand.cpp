//===- Expand.cpp - Turns tile ops into each thread's code ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Expand/Accumulators.h"
#include "Tiles/Expand/Extremes.h"
#include "Tiles/Expand/MapStore.h"
#include "Tiles/Expand/Multiplies.h"
#include "Tiles/Expand/Ring.h"
#include "Tiles/Steps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

/// Subgroups take turns in groups of this many.
constexpr unsigned kGroup = 4;

namespace {
class Expander {
public:
  explicit Expander(const Kernel &kernel)
      : kernel(kernel), flow(kernel), b(kernel), maps(b) {}

  LogicalResult run();

private:
  void expand(Block &block);
  void expand(Operation *op);
  void expandRoles(tile::RolesOp op);
  void expandRing(RingOp op);
  void expandLoad(RingLoadOp op);
  void expandStore(AccStoreOp op);
  void expandToTile(AccToTileOp op);
  void expandMultiply(MmaOp op);
  void waitForMultiplies(unsigned pending);
  void passTurn(bool enters);
  void prepareTurns();

  bool isInTensorMemory(Value acc) const;
  VectorType getRegisterType(Value acc) const;
  Share get(Value acc);
  SmallVector<Share, 2> getAll(ValueRange accs) {
    return llvm::map_to_vector<2>(accs, [&](Value acc) { return get(acc); });
  }
  void set(Operation *op, Share share);

  const Kernel &kernel;
  Flow flow;
  TileBuilder b;
  TensorMaps maps;
  std::optional<TensorMemory> tensorMemory;
  bool hasWgmma = false;
  DenseMap<Value, std::unique_ptr<GlobalMatrix>> matrices;
  DenseMap<Value, std::unique_ptr<Ring>> rings;
  DenseMap<Value, std::optional<TilePlace>> tiles;
  DenseMap<Value, Share> shares;
  /// What stays: the type of each accumulator that an `scf` op makes, and the
  /// registers that each takes.
  SmallVector<std::pair<Value, Type>> carried;
  SmallVector<std::pair<OpOperand *, Value>> handed;
};
} // namespace

bool Expander::isInTensorMemory(Value acc) const {
  Operation *origin = flow.findOrigin(acc);
  if (auto wait = dyn_cast<MmaWaitOp>(origin))
    return isInTensorMemory(wait.getAcc());
  return notes::kColumn.isOn(origin) && !isa<tile::FromTensorMemoryOp>(origin);
}

/// LLVM splits the outer dimension into separate values. The inner one keeps a
/// word together, or the neighbouring registers that AMD's instructions want.
VectorType Expander::getRegisterType(Value acc) const {
  Type element = getElementType(acc);
  if (isInTensorMemory(acc))
    return VectorType::get({1, 1}, element);
  TileLayout layout = getLayout(flow.findOrigin(acc));
  unsigned run =
      b.has(Feature::Mfma) || b.has(Feature::Wmma)
          ? std::gcd(layout.getRun(0) * layout.getRun(1), 8U)
          : std::gcd(layout.getRun(1), std::max(1U, 4 / getBytes(element)));
  // Canonicalization would make a single row by `vector.shape_cast`, which the
  // stock conversions for GPUs do not take.
  if (layout.getNumRegisters() == run)
    return VectorType::get(run, element);
  return VectorType::get({layout.getNumRegisters() / run, run}, element);
}

/// An accumulator in tensor memory has one value, which means nothing.
Share Expander::get(Value acc) {
  if (auto known = shares.find(acc); known != shares.end())
    return known->second;
  return {
      getLayout(flow.findOrigin(acc)),
      b.split(UnrealizedConversionCastOp::create(b, getRegisterType(acc), acc)
                  .getResult(0))};
}

void Expander::set(Operation *op, Share share) {
  shares[op->getResult(0)] = std::move(share);
}

static bool isZero(Value acc) {
  auto splat = acc.getDefiningOp<AccSplatOp>();
  return splat && (matchPattern(splat.getValue(), m_PosZeroFloat()) ||
                   matchPattern(splat.getValue(), m_Zero()));
}

/// Whether the multiply that takes `op` can overwrite its columns instead.
static bool isSkipped(tile::ToTensorMemoryOp op) {
  return op && isZero(op.getValue()) && isa<MmaOp>(*op->user_begin());
}

/// Whether the result of `op` is still needed after the next wait in its block.
/// LLVM would then sink its computation there, where nothing overlaps it.
static bool outlastsWait(Operation *op) {
  Operation *wait = op;
  while (wait && !isa<MmaWaitOp, RingWaitOp, tile::EnterTurnOp>(wait))
    wait = wait->getNextNode();
  return llvm::any_of(op->getUsers(), [&](Operation *user) {
    user = op->getBlock()->findAncestorOpInBlock(*user);
    return wait ? wait->isBeforeInBlock(user)
                : user->hasTrait<OpTrait::IsTerminator>();
  });
}

void Expander::expandRoles(tile::RolesOp op) {
  TileBuilder::Role everyone = b.role;
  b.role = {};
  for (auto [region, count] :
       llvm::zip_equal(op.getRoles(), op.getSubgroups())) {
    b.role = {b.role.first + b.role.subgroups, unsigned(count),
              b.role.barrier + 1};
    expand(region.front());
  }
  b.role = everyone;
}

/// Puts the expanded regions of `op` in branches on the subgroup's number.
static void dispatchRoles(TileBuilder &b, tile::RolesOp op) {
  std::function<void(unsigned, unsigned)> choose = [&](unsigned number,
                                                       unsigned first) {
    auto enter = [&] {
      b.getBlock()->getOperations().splice(
          b.getInsertionPoint(), op.getRoles()[number].front().getOperations());
    };
    auto setRegisters = [&](bool ofWorkers) {
      if (number == 0 && !op.getRegisters().empty())
        tile::SetRegistersOp::create(b, op.getRegisters()[!ofWorkers],
                                     ofWorkers);
    };
    unsigned next = first + op.getSubgroups()[number];
    if (number + 1 == op.getNumRegions())
      return enter();
    b.when(
        b.getSubgroup() < next,
        [&] {
          setRegisters(/*ofWorkers=*/true);
          enter();
        },
        [&] {
          setRegisters(/*ofWorkers=*/false);
          choose(number + 1, next);
        });
  };
  b.setInsertionPoint(op);
  b.setLoc(op.getLoc());
  choose(0, 0);
  op.erase();
}

void Expander::expandRing(RingOp op) {
  // Counted rings have been made, as each must know the others.
  if (rings.contains(op))
    return;
  auto sources = llvm::map_to_vector(op.getDescriptors(),
                                     [&](Value value) -> const GlobalMatrix * {
                                       return matrices[value].get();
                                     });
  rings[op] = createMapRing(b, op, sources, maps);
}

void Expander::expandLoad(RingLoadOp op) {
  std::vector<Window> windows;
  for (auto [descriptor, indices] : llvm::zip_equal(
           findRing(op.getRing()).getDescriptors(), op.getIndices()))
    windows.emplace_back(b, *matrices[descriptor], indices);
  rings[op.getRing()]->load(windows);
}

void Expander::expandStore(AccStoreOp op) {
  Share share = get(op.getValue());
  // LLVM would compute the address early, and hold it through the main loop.
  Tuple indices(op.getIndices());
  if (b.has(Feature::CpAsync) && !b.has(Feature::Tma))
    for (Value &index : indices)
      if (!matchPattern(index, m_Constant()))
        index = b.of(b.pin(Value(b.of(index).toI64())).front()).toIndex();
  Window window(b, *matrices[op.getDescriptor()], indices);
  std::optional<Panels> chunk = findStoreChunk(b.getTarget(), flow, op);
  if (chunk && notes::kOffset.isOn(op))
    storeByMap(b, op, window, share, *chunk, maps);
  else
    storeShare(b, window, share);
}

void Expander::expandToTile(AccToTileOp op) {
  Share share = get(op.getValue());
  if (getHome(op) == Home::WorkgroupMemory) {
    SharedTile tile = {{getLayout(op), getBytes(getElementType(op))},
                       b.number(notes::kOffset.get(op))};
    writeShare(b, share, tile);
    tiles[op] = tile;
  } else if (tensorMemory && getHome(op) == Home::TensorMemory) {
    tensorMemory->store(share, notes::kColumn.get(op));
    tiles[op] = notes::kColumn.get(op);
  } else {
    // The registers must be written before the multiply's fence.
    if (hasWgmma)
      share.values = b.pin(share.values);
    tiles[op] = share;
  }
}

/// An earlier result in the block of `op` that has its layout, and that maps
/// have used up. ptxas would give each multiply registers of its own, even one
/// that starts from zero, unless it is told to overwrite these.
static Value findSpentResult(MmaOp op) {
  for (Operation *earlier = op->getPrevNode(); earlier && !isa<MmaOp>(earlier);
       earlier = earlier->getPrevNode())
    if (auto wait = dyn_cast<MmaWaitOp>(earlier);
        wait && wait.getPending() == 0 && wait.getType() == op.getType() &&
        getLayout(wait) == getLayout(op) &&
        llvm::all_of(wait->getUsers(), [&](Operation *user) {
          return isa<AccMapOp>(user) && user->getBlock() == op->getBlock() &&
                 user->isBeforeInBlock(op);
        }))
      return wait;
  return {};
}

void Expander::expandMultiply(MmaOp op) {
  // Definitions come first.
  Product product = {
      op,
      // NOLINTNEXTLINE(bugprone-unchecked-optional-access)
      {*tiles[op.getA()], *tiles[op.getB()]},
      isZero(op.getAcc()) ||
          isSkipped(op.getAcc().getDefiningOp<tile::ToTensorMemoryOp>())};
  for (Value extra : op.getExtras())
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access)
    product.extras.push_back(std::get<SharedTile>(*tiles[extra]));
  Share sum = get(op.getAcc());
  Engine engine = getEngine(op);
  Value spent = product.startsAtZero ? findSpentResult(op) : Value();
  if (engine == Engine::Wgmma)
    sum = startMultiply(b, product, spent ? get(spent) : sum, bool(spent));
  else if (engine == Engine::Plain)
    sum = multiplyUnlessExtreme(b, product, sum, multiplyPlainly);
  else if (engine != Engine::Tcgen05)
    sum = multiplyUnlessExtreme(b, product, sum, multiplyFragments);
  set(op, sum);
  // Waits count every multiply, whatever its engine.
  if (hasWgmma)
    tile::CommitOp::create(b, tile::Queue::Multiplies);
  if (tensorMemory)
    tensorMemory->multiply(engine == Engine::Tcgen05 ? &product : nullptr);
}

void Expander::waitForMultiplies(unsigned pending) {
  if (hasWgmma)
    tile::WaitOp::create(b, tile::Queue::Multiplies, pending);
  if (tensorMemory)
    tensorMemory->wait(pending);
}

/// A group waits at its own barrier, at which the group before it arrives.
void Expander::passTurn(bool enters) {
  Expression group = b.getSubgroup() / kGroup;
  if (!enters)
    group = (group + 1) % (countWorkers(kernel) / kGroup);
  tile::NamedBarrierOp::create(b, group + TileBuilder::kFirstTurnBarrier,
                               2 * kGroup * b.getWaveSize(), /*waits=*/enters);
}

/// The last group gives the first its first turn, and that takes the last.
void Expander::prepareTurns() {
  auto pass = [&](unsigned group, bool enters) {
    b.when(b.getSubgroup() / kGroup == group, [&] { passTurn(enters); });
  };
  b.beforeStart([&] { pass(countWorkers(kernel) / kGroup - 1, false); },
                /*needsBarrier=*/false);
  b.beforeEnd([&] { pass(0, true); }, /*needsBarrier=*/false);
}

void Expander::expand(Operation *op) {
  auto findExchange = [&] { return Exchange::find(b.getTarget(), flow, op); };
  TypeSwitch<Operation *>(op)
      .Case([&](DescriptorOpInterface typed) {
        matrices[typed] = std::make_unique<GlobalMatrix>(b, typed);
      })
      .Case([&](RingOp typed) { expandRing(typed); })
      .Case([&](RingLoadOp typed) { expandLoad(typed); })
      .Case([&](RingWaitOp typed) {
        for (auto [tile, place] : llvm::zip_equal(
                 typed.getTiles(), rings[typed.getRing()]->wait(typed)))
          tiles[tile] = place;
      })
      .Case([&](tile::ReleaseOp typed) {
        rings[typed.getRing()]->release(typed.getKeep());
      })
      .Case([&](MmaOp typed) {
        expandMultiply(typed);
        // ptxas would interleave the two, and hold the registers of both.
        if (getEngine(typed) == plan::Engine::MmaSync &&
            isa<MmaOp>(op->getNextNode()))
          tile::SyncOp::create(b, tile::Sync::Subgroup);
      })
      .Case([&](MmaWaitOp typed) {
        Share share = get(typed.getAcc());
        waitForMultiplies(typed.getPending());
        if (hasWgmma)
          share.values = b.pin(share.values);
        set(op, share);
      })
      .Case([&](tile::DrainOp typed) { waitForMultiplies(typed.getPending()); })
      .Case([&](tile::BarrierOp) { b.barrier(); })
      .Case<tile::EnterTurnOp, tile::LeaveTurnOp>(
          [&](Operation *) { passTurn(isa<tile::EnterTurnOp>(op)); })
      .Case([&](AccSplatOp typed) {
        TileLayout layout = getLayout(op);
        set(op, {layout, Tuple(layout.getNumRegisters(), typed.getValue())});
      })
      .Case([&](AccBroadcastOp typed) {
        set(op, {getLayout(op), get(typed.getValue()).gather(getLayout(op))});
      })
      .Case([&](AccMapOp typed) {
        Share share = expandMap(b, typed, getAll(typed.getValues()));
        if (hasWgmma && outlastsWait(op))
          share.values = b.pin(share.values);
        set(op, share);
      })
      .Case([&](AccReduceOp typed) {
        set(op, expandReduce(b, typed, get(typed.getValue()), findExchange()));
      })
      .Case([&](AccForEachOp typed) {
        expandForEach(b, typed, getAll(typed.getValues()));
      })
      .Case([&](AccScanOp typed) {
        set(op, expandScan(b, typed, get(typed.getValue())));
      })
      .Case([&](AccTransposeOp typed) {
        set(op, {getLayout(op), get(typed.getValue()).values});
      })
      .Case([&](AccAddOp typed) {
        expandAdd(b, typed, *matrices[typed.getDescriptor()],
                  get(typed.getValue()));
      })
      .Case([&](AccExtractOp typed) {
        typed.replaceAllUsesWith(get(typed.getValue()).values.front());
      })
      .Case([&](tile::ConvertOp typed) {
        set(op, expandConvert(b, typed, get(typed.getValue()), findExchange()));
      })
      .Case([&](tile::ToTensorMemoryOp typed) {
        if (tensorMemory && !isSkipped(typed))
          tensorMemory->store(get(typed.getValue()), notes::kColumn.get(op));
        set(op, {getLayout(op), {b.zero(getElementType(typed))}});
      })
      .Case([&](tile::FromTensorMemoryOp typed) {
        if (tensorMemory)
          set(op, tensorMemory->load(getLayout(op), getElementType(typed),
                                     notes::kColumn.get(op)));
      })
      .Case([&](AccToTileOp typed) { expandToTile(typed); })
      .Case([&](TileToAccOp typed) {
        Share share = readShare(
            b, getLayout(op),
            // NOLINTNEXTLINE(bugprone-unchecked-optional-access): as above.
            std::get<SharedTile>(*tiles[typed.getTile()]),
            getElementType(typed.getTile()));
        for (Value &value : share.values)
          value = b.toElement(value, getElementType(typed));
        set(op, share);
      })
      .Case([&](AccLoadOp typed) {
        set(op,
            loadShare(b,
                      {b, *matrices[typed.getDescriptor()], typed.getIndices()},
                      getLayout(op), getElementType(typed)));
      })
      .Case([&](AccStoreOp typed) { expandStore(typed); });
}

void Expander::expand(Block &block) {
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    b.setInsertionPoint(op);
    b.setLoc(op->getLoc());
    if (auto roles = dyn_cast<tile::RolesOp>(op)) {
      expandRoles(roles);
    } else if (isa<TileOpInterface>(op)) {
      expand(op);
    } else {
      for (OpOperand &use : op->getOpOperands()) {
        if (!isa<AccType>(use.get().getType()))
          continue;
        VectorType type = getRegisterType(use.get());
        handed.emplace_back(&use, b.join(get(use.get()).values, type));
        for (Value target : flow.getTargets(use))
          carried.emplace_back(target, type);
      }
      for (Region &region : op->getRegions())
        if (region.hasOneBlock())
          expand(region.front());
    }
  }
}

void lane::eraseIdleCasts(const Kernel &kernel) {
  for (auto op : kernel.collect<UnrealizedConversionCastOp>()) {
    if (llvm::equal(op.getOperandTypes(), op.getResultTypes())) {
      op.replaceAllUsesWith(op.getOperands());
      op.erase();
    }
  }
}

LogicalResult Expander::run() {
  SmallVector<TileOpInterface> ops = kernel.collect<TileOpInterface>();
  hasWgmma = llvm::any_of(kernel.collect<MmaOp>(), [](MmaOp op) {
    return getEngine(op) == Engine::Wgmma;
  });
  if (notes::kColumn.isOn(kernel.getOp()))
    tensorMemory.emplace(b);
  SmallVector<CountedRing *> counted;
  for (auto op : kernel.collect<RingOp>()) {
    if (RingPlan::get(op).transport == tile::Transport::Maps)
      continue;
    std::unique_ptr<CountedRing> ring = createCountedRing(b, op);
    counted.push_back(ring.get());
    rings[op] = std::move(ring);
  }
  CountedRing::link(counted);
  formCluster(b);
  expand(kernel.getBody().front());
  if (llvm::any_of(ops, llvm::IsaPred<tile::EnterTurnOp>))
    prepareTurns();

  for (auto [use, registers] : handed)
    use->set(registers);
  for (auto [value, type] : carried)
    value.setType(type);
  for (Operation *op : llvm::reverse(ops))
    op->erase();
  for (auto roles : kernel.collect<tile::RolesOp>())
    dispatchRoles(b, roles);
  eraseIdleCasts(kernel);
  maps.finish();
  return b.finish();
}

LogicalResult lane::expandTiles(const Kernel &kernel) {
  return Expander(kernel).run();
}
