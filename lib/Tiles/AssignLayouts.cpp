//===- AssignLayouts.cpp - Gives each tile value a layout -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Products anchor layouts: their instruction says where its result is, and
// where it wants an operand A. From there a layout spreads, forwards and
// backwards, through the other ops on accumulators and scf ops. Any assignment
// is right, because an op that gets the wrong layout has its operand converted.
//
//===----------------------------------------------------------------------===//

#include "Plan/ConversionPlan.h"
#include "Support/Remarks.h"
#include "Tiles/Products.h"
#include "Tiles/Steps.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

/// A multiprocessor's registers; the threads that loaders may add; and what a
/// thread needs beside the result of one instruction.
constexpr unsigned kAllRegisters = 65536, kLoaderThreads = 128,
                   kSpareRegisters = 32;

namespace {
/// `part` has the layout of `whole`, less the dimensions in which it has
/// size 1.
struct Tie {
  Value whole, part;
  /// The loops around the op that makes the tie.
  unsigned depth;
  /// Whether it has the transposed layout instead.
  bool turns;
};

class LayoutAssignment {
public:
  LayoutAssignment(const Kernel &kernel, std::vector<Trace> *traces)
      : kernel(kernel), traces(traces), flow(kernel) {}

  LogicalResult run();

private:
  void findTies();
  void addTie(Operation *op, Value whole, Value part);
  bool keepsRows(Value acc) {
    return rowFamilies.contains(families.getOrInsertLeaderValue(acc));
  }
  /// Whose layouts serve where no product decides.
  Engine getIdleEngine() const {
    return kernel.getTarget().has(Feature::LdMatrix) ? Engine::MmaSync
                                                     : Engine::Plain;
  }
  TileLayout planShape(Engine engine, Place shape, unsigned subgroups,
                       bool keepsRows) const;
  TileLayout planFor(Engine engine, Value acc) {
    return planShape(engine, getShape(acc), countWorkers(kernel),
                     keepsRows(acc));
  }
  TileLayout planScan(AccScanOp op);
  void takeTallerInstructions();
  void anchor(const Chain &chain);
  void anchor(AccToTileOp op);
  bool assign(Value acc, const TileLayout &layout) {
    return layouts.try_emplace(equals.getOrInsertLeaderValue(acc), layout)
        .second;
  }
  std::optional<TileLayout> find(Value acc) {
    auto found = layouts.find(equals.getOrInsertLeaderValue(acc));
    return found == layouts.end() ? std::nullopt : std::optional(found->second);
  }
  TileLayout get(Value acc) { return layouts.at(equals.getLeaderValue(acc)); }
  void spread();
  void require(OpOperand &use, const TileLayout &wanted);
  void record(Operation *op);
  void moveToTensorMemory(const Chain &chain);
  void describe(Operation *op);

  const Kernel &kernel;
  std::vector<Trace> *traces;
  Flow flow;
  SmallVector<Tie> ties;
  /// Accumulators that must have one layout, and those that are tied at all.
  llvm::EquivalenceClasses<Value> equals, families;
  /// The families in which a row should stay within a subgroup.
  DenseSet<Value> rowFamilies;
  SmallVector<Value> accumulators;
  DenseMap<Value, TileLayout> layouts;
};
} // namespace

static TileLayout project(TileLayout layout, Place shape) {
  for (unsigned dim : {0, 1})
    if (shape[dim] == 1)
      layout = layout.drop(dim);
  return layout;
}

static bool isAccumulator(Value value) { return isa<AccType>(value.getType()); }

void LayoutAssignment::addTie(Operation *op, Value whole, Value part) {
  bool turns = isa<AccTransposeOp>(op);
  unsigned depth = 0;
  while ((op = op->getParentOfType<LoopLikeOpInterface>()))
    ++depth;
  ties.push_back({whole, part, depth, turns});
  if (!turns)
    families.unionSets(whole, part);
}

void LayoutAssignment::findTies() {
  SmallVector<Value> needRows;
  for (Operation *op : kernel.collect()) {
    llvm::append_range(
        accumulators, llvm::make_filter_range(op->getResults(), isAccumulator));
    for (OpOperand &use : op->getOpOperands()) {
      if (auto multiply = dyn_cast<MmaOp>(op); staysAccumulator(use)) {
        families.unionSets(multiply, use.get().getDefiningOp()->getOperand(0));
        needRows.push_back(multiply);
      }
      if (!isAccumulator(use.get()))
        continue;
      SmallVector<Value> targets = flow.getTargets(use);
      for (Value target : targets) {
        equals.unionSets(targets.front(), target);
        addTie(op, target, use.get());
      }
      if (isa<MmaOp, MmaWaitOp, AccMapOp, AccBroadcastOp, AccScanOp,
              AccTransposeOp>(op))
        addTie(op, op->getResult(0), use.get());
      if (isa<AccForEachOp>(op))
        addTie(op, op->getOperand(0), use.get());
    }
    if (auto scan = dyn_cast<AccScanOp>(op);
        scan && scan.getDim() == MatrixDim::N)
      needRows.push_back(scan);
    if (auto reduce = dyn_cast<AccReduceOp>(op)) {
      addTie(op, reduce.getValue(), reduce);
      if (reduce.getDim() == MatrixDim::N)
        needRows.push_back(reduce);
    }
  }
  for (Value acc : needRows)
    rowFamilies.insert(families.getOrInsertLeaderValue(acc));
  llvm::stable_sort(ties, [](const Tie &lhs, const Tie &rhs) {
    return lhs.depth > rhs.depth;
  });
}

TileLayout LayoutAssignment::planShape(Engine engine, Place shape,
                                       unsigned subgroups,
                                       bool keepsRows) const {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the engine was tried.
  return project(*planResult(engine, kernel.getWaveSize(), subgroups,
                             {std::max(shape[0], 16U), std::max(shape[1], 16U)},
                             keepsRows),
                 shape);
}

/// Work on whole rows is halved by taller instructions. A family takes them
/// only as a whole, and if each subgroup can keep its rows.
void LayoutAssignment::takeTallerInstructions() {
  auto findFor = [&](MmaOp op) -> const MatrixInstruction * {
    const MatrixInstruction *usual = getInstruction(op),
                            *taller = usual ? findTaller(*usual) : nullptr;
    auto [rows, columns] = getShape(op);
    return taller && op.getExtras().empty() &&
                   taller->element == getElement(op) &&
                   rows % (taller->m * countWorkers(kernel)) == 0 &&
                   columns % taller->n == 0
               ? taller
               : nullptr;
  };
  DenseSet<Value> suited = rowFamilies;
  for (auto op : kernel.collect<MmaOp>())
    if (!findFor(op))
      suited.erase(families.getOrInsertLeaderValue(op));
  for (auto op : kernel.collect<MmaOp>())
    if (suited.contains(families.getOrInsertLeaderValue(op)))
      setInstruction(op, findFor(op));
}

/// The most columns that one wgmma can take, and still leave registers.
static unsigned chooseWidth(const Kernel &kernel, const TileLayout &layout) {
  unsigned own = layout.getSize(1) / layout.count(Source::Subgroup, 1),
           registers = llvm::alignDown(
               kAllRegisters / (kernel.getNumThreads() + kLoaderThreads), 8),
           width = own;
  while (own % width != 0 || width / 2 + kSpareRegisters > registers)
    width -= 16;
  return width;
}

void LayoutAssignment::anchor(const Chain &chain) {
  Engine engine = getEngine(chain.multiplies.front());
  TileLayout layout = planFor(engine, chain.members.front());
  auto [rows, columns] = layout.getShape();
  const MatrixInstruction *first = getInstruction(chain.multiplies.front());
  if (first && first->n > 16) {
    layout = planResult(engine, kernel.getWaveSize(), countWorkers(kernel),
                        {rows, columns}, /*keepsRows=*/true, first->n)
                 .value_or(TileLayout());
  } else if (first && first->givesRunsOfRows()) {
    layout = planResult(engine, kernel.getWaveSize(), countWorkers(kernel),
                        {columns, rows}, /*keepsRows=*/false)
                 .value_or(TileLayout())
                 .transpose();
  }
  for (Value member : chain.members)
    assign(member, layout);
  for (MmaOp op : chain.multiplies)
    if (isAsynchronous(engine))
      notes::kWidth.set(op, engine == Engine::Wgmma
                                ? chooseWidth(kernel, layout)
                                : layout.getSize(1));
  if (unsigned busy = layout.count(Source::Subgroup);
      busy < countWorkers(kernel))
    emitFallback(chain.multiplies.front()->getLoc(), Stage::Lower,
                 "IdleSubgroups")
        << "this product is shared among only " << busy << " of the "
        << countWorkers(kernel)
        << " subgroups, as no more divide it evenly; the others repeat their "
           "work";
}

void LayoutAssignment::anchor(AccToTileOp op) {
  OpOperand &use = *op->use_begin();
  if (!staysAccumulator(use))
    return setLayout(op, planStagedTile(op).layout);
  auto multiply = cast<MmaOp>(use.getOwner());
  TileLayout layout =
      getEngine(multiply) == Engine::Tcgen05
          ? planFor(Engine::Tcgen05, op.getValue())
          : planOperand(*getInstruction(multiply), kernel.getWaveSize(),
                        get(multiply), 0, getShape(op)[1],
                        /*followsResult=*/true, getBytes(getElementType(op)));
  setLayout(op, layout);
  if (assign(op.getValue(), layout))
    spread();
}

/// Inner loops are served first, so that conversions land outside them.
void LayoutAssignment::spread() {
  auto follow = [&](const Tie &tie) {
    if (std::optional<TileLayout> whole = find(tie.whole))
      return assign(tie.part, tie.turns ? whole->transpose()
                                        : project(*whole, getShape(tie.part)));
    std::optional<TileLayout> part = find(tie.part);
    if (part && tie.turns)
      return assign(tie.whole, part->transpose());
    return part && getShape(tie.whole) == getShape(tie.part) &&
           assign(tie.whole, *part);
  };
  for (size_t end = 1; end <= ties.size(); ++end) {
    if (end != ties.size() && ties[end].depth == ties[end - 1].depth)
      continue;
    ArrayRef<Tie> inner = ArrayRef(ties).take_front(end);
    while (llvm::count_if(inner, follow) +
               llvm::count_if(llvm::reverse(inner), follow) !=
           0) {
    }
  }
}

/// Splats and broadcasts are made again; all else is converted, as early as can
/// be, and once for all its users.
void LayoutAssignment::require(OpOperand &use, const TileLayout &wanted) {
  Value acc = use.get();
  TileLayout given = get(acc);
  if (given == wanted)
    return;
  for (Operation *user : acc.getUsers())
    if (isa<tile::ConvertOp>(user) && getLayout(user) == wanted)
      return use.set(user->getResult(0));

  Operation *source = acc.getDefiningOp(), *made = nullptr;
  ImplicitLocOpBuilder b(use.getOwner()->getLoc(), acc.getContext());
  b.setInsertionPointAfterValue(acc);
  if (isa_and_present<AccSplatOp, AccBroadcastOp>(source)) {
    made = b.clone(*source);
  } else {
    made = tile::ConvertOp::create(b, acc.getType(), acc);
    explain(traces, kernel, use.getOwner(),
            llvm::formatv("to change an operand from {0} to {1}, {2}",
                          given.str(), wanted.str(),
                          planConversion(kernel.getTarget(), given, wanted,
                                         8 * getBytes(getElementType(acc)))
                              .str()));
  }
  use.set(made->getResult(0));
  assign(use.get(), wanted);
  record(made);
}

/// That of the operand, unless several subgroups would share a line.
TileLayout LayoutAssignment::planScan(AccScanOp op) {
  unsigned dim = op.getDim() == MatrixDim::N, subgroups = countWorkers(kernel);
  if (TileLayout given = get(op.getValue());
      given.count(Source::Subgroup, dim) == 1)
    return given;
  Place shape = {getShape(op)[1 - dim], getShape(op)[dim]};
  while (std::max(shape[0], 16U) % (16 * subgroups) != 0)
    --subgroups;
  TileLayout layout =
      planShape(getIdleEngine(), shape, subgroups, /*keepsRows=*/true);
  return dim == 1 ? layout : layout.transpose();
}

/// Writes the layout of `op`, and gives it the operands that this needs.
void LayoutAssignment::record(Operation *op) {
  if (auto reduce = dyn_cast<AccReduceOp>(op))
    layouts[equals.getLeaderValue(reduce)] =
        project(get(reduce.getValue()), getShape(reduce));
  if (auto turn = dyn_cast<AccTransposeOp>(op))
    layouts[equals.getLeaderValue(turn)] = get(turn.getValue()).transpose();
  if (auto scan = dyn_cast<AccScanOp>(op))
    layouts[equals.getLeaderValue(scan)] = planScan(scan);
  if (auto narrow = dyn_cast<AccToTileOp>(op);
      narrow && getHome(narrow) != Home::WorkgroupMemory)
    return require(narrow.getValueMutable(), getLayout(op));
  for (OpOperand &use : op->getOpOperands()) {
    if (!isAccumulator(use.get()))
      continue;
    if (isa<MmaOp, MmaWaitOp, AccMapOp, AccBroadcastOp, AccScanOp>(op))
      require(use, project(get(op->getResult(0)), getShape(use.get())));
    else if (isa<AccForEachOp>(op))
      require(use, get(op->getOperand(0)));
    else if (!isa<TileOpInterface>(op))
      require(use, get(flow.getTargets(use).front()));
  }
  if (isa<TileOpInterface>(op) && llvm::any_of(op->getResults(), isAccumulator))
    setLayout(op, get(op->getResult(0)));
}

void LayoutAssignment::moveToTensorMemory(const Chain &chain) {
  unsigned column = notes::kColumn.get(chain.multiplies.front());
  auto annotate = [&](Operation *op) {
    setLayout(op, get(chain.members.front()));
    notes::kColumn.set(op, column);
    return op->getResult(0);
  };
  for (Value member : chain.members) {
    ImplicitLocOpBuilder b(member.getLoc(), member.getContext());
    b.setInsertionPointAfterValue(member);
    Value copy;
    for (OpOperand &use : llvm::make_early_inc_range(member.getUses())) {
      if (llvm::is_contained(chain.links, &use))
        continue;
      if (!copy)
        copy = annotate(
            tile::FromTensorMemoryOp::create(b, member.getType(), member));
      use.set(copy);
    }
  }
  OpOperand *entry = chain.entries.front();
  ImplicitLocOpBuilder b(entry->getOwner()->getLoc(), entry->getOwner());
  entry->set(annotate(
      tile::ToTensorMemoryOp::create(b, entry->get().getType(), entry->get())));
}

void LayoutAssignment::describe(Operation *op) {
  if (!traces)
    return;
  if (auto ring = dyn_cast<RingOp>(op)) {
    constexpr const char *ways[] = {
        "plain loads", "wide loads through registers",
        "cp.async",    "loads straight to LDS",
        "TDM",         "TMA"};
    RingPlan plan = RingPlan::get(ring);
    bool shares = llvm::any_of(
        plan.tiles, [](const RingPlan::Tile &tile) { return tile.peers > 1; });
    explain(
        traces, kernel, op,
        Twine(ways[unsigned(plan.transport)]) +
            (shares ? " with multicast" : "") +
            ", for tiles whose start and strides are multiples of 16 bytes");
    traces->back().stages = plan.stages;
  } else if (auto multiply = dyn_cast<MmaOp>(op)) {
    auto locate = [&](OpOperand &use) -> std::string {
      unsigned number = use.getOperandNumber();
      auto made = use.get().getDefiningOp<AccToTileOp>();
      if (made && getHome(made) != Home::WorkgroupMemory)
        return getHome(made) == Home::Registers ? "in registers"
                                                : "in tensor memory";
      bool isKMajor =
          made || RingPlan::get(findRing(use.get()))
                          .tiles[cast<OpResult>(use.get()).getResultNumber()]
                          .panels.innerDim == multiply.getKDimension(number);
      return (isKMajor ? 'K' : "MN"[number]) +
             std::string("-major in workgroup memory");
    };
    TileLayout layout = getLayout(op);
    const MatrixInstruction *instruction = getInstruction(multiply);
    explain(
        traces, kernel, op,
        llvm::formatv(
            "{0}{1}, on {2} x {3} subgroups; A is {4}, and B {5}",
            instruction && instruction->isSparse() ? "sparse " : "",
            stringify(getEngine(multiply)), layout.count(Source::Subgroup, 0),
            layout.count(Source::Subgroup, 1), locate(multiply.getAMutable()),
            locate(multiply.getBMutable())));
    traces->back().layout = layout;
  }
}

LogicalResult LayoutAssignment::run() {
  SmallVector<Chain, 0> chains = findChains(kernel, flow);
  chooseInstructions(kernel, chains);
  findTies();
  takeTallerInstructions();
  for (const Chain &chain : chains)
    anchor(chain);
  spread();
  for (auto op : kernel.collect<AccToTileOp>())
    anchor(op);

  // What no product has reached gets the layout of one, the largest first.
  llvm::stable_sort(accumulators, [](Value lhs, Value rhs) {
    return llvm::product_of(getShape(lhs)) > llvm::product_of(getShape(rhs));
  });
  for (Value acc : accumulators)
    if (!find(acc) && assign(acc, planFor(getIdleEngine(), acc)))
      spread();

  for (Operation *op : kernel.collect())
    record(op);
  for (const Chain &chain : chains)
    if (getEngine(chain.multiplies.front()) == Engine::Tcgen05)
      moveToTensorMemory(chain);
  for (auto ring : kernel.collect<RingOp>())
    if (failed(planRing(kernel, ring)))
      return failure();
  for (Operation *op : kernel.collect())
    describe(op);
  return success();
}

LogicalResult lane::assignLayouts(const Kernel &kernel,
                                  std::vector<Trace> *traces) {
  return LayoutAssignment(kernel, traces).run();
}
