//===- StaticMaps.cpp - Finds the maps that are not spelled out -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/LaneValues.h"
#include "Collectives/Moves.h"
#include "Collectives/Stages.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

static PermuteOp createPermute(ValueBuilder &b, Value value, const LaneMap &map,
                               Cluster cluster, Value fill) {
  SmallVector<int32_t> table;
  for (unsigned lane = 0; lane < map.size(); ++lane)
    table.push_back(std::max(map[lane], -1));
  return PermuteOp::create(
      b, value, b.getDenseI32ArrayAttr(table), map.find(kFill) ? fill : Value(),
      ClusterAttr::get(b.getContext(), cluster.size, cluster.stride));
}

static void replace(Operation *op, ValueRange results) {
  op->replaceAllUsesWith(results);
  op->erase();
}

std::optional<StaticShuffle> lane::findStaticShuffle(const Kernel &kernel,
                                                     ShuffleOp op) {
  SmallVector<std::optional<int64_t>> offsets =
      evaluatePerLane(kernel, op.getOffset());
  if (llvm::is_contained(offsets, std::nullopt))
    return std::nullopt;
  Cluster cluster = op.getLaneCluster(kernel.getWaveSize());
  LaneSet valid = 0;
  LaneMap map = LaneMap::generate(kernel.getWaveSize(), [&](unsigned lane) {
    auto offset = uint32_t(offsets[lane].value_or(0));
    uint32_t position = cluster.getPosition(lane);
    const uint32_t sources[] = {
        /*xor*/ position ^ offset, /*down*/ position + offset,
        /*up*/ position - offset, /*idx*/ offset % cluster.size};
    uint32_t source = sources[unsigned(op.getMode())];
    if (source >= cluster.size)
      return lane;
    valid |= laneBit(lane);
    return cluster.getLane(lane, source);
  });
  return StaticShuffle{map, valid};
}

namespace {
class MapFinder {
public:
  explicit MapFinder(const Kernel &kernel)
      : kernel(kernel), waveSize(kernel.getWaveSize()) {}

  void visit(Operation *op);

private:
  int getCost(const LaneMap &map, Cluster cluster) const {
    return planMove(kernel.getTarget(), {map, cluster})->cost.total();
  }
  int getCost(PermuteOp op) const {
    return getCost(getLaneMap(op, waveSize), op.getLaneCluster(waveSize));
  }
  void compose(PermuteOp outer);
  bool absorbSelect(arith::SelectOp select, bool side);

  const Kernel &kernel;
  unsigned waveSize;
};
} // namespace

/// The permute that `user` alone takes `value` from, with the same lanes.
static PermuteOp getSoleSource(Operation *user, Value value) {
  auto op = value.getDefiningOp<PermuteOp>();
  return op && value.hasOneUse() && op->getBlock() == user->getBlock()
             ? op
             : nullptr;
}

/// The cluster that two clusters span together, if that is one.
static std::optional<Cluster> unite(Cluster lhs, Cluster rhs) {
  unsigned bits = lhs.getBits() | rhs.getBits();
  if (!llvm::isShiftedMask_32(bits))
    return bits ? std::nullopt : std::optional(lhs);
  return Cluster{1U << llvm::popcount(bits), 1U << llvm::countr_zero(bits)};
}

void MapFinder::compose(PermuteOp outer) {
  PermuteOp inner = getSoleSource(outer, outer.getValue());
  if (!inner)
    return;
  // The inner fill is read in another lane, so it must be the same in all.
  Value fill = outer.getFill() ? outer.getFill() : inner.getFill();
  Attribute innerFill, outerFill;
  if (inner.getFill() &&
      !(matchPattern(inner.getFill(), m_Constant(&innerFill)) &&
        matchPattern(fill, m_Constant(&outerFill)) && innerFill == outerFill))
    return;
  std::optional<Cluster> cluster =
      unite(inner.getLaneCluster(waveSize), outer.getLaneCluster(waveSize));
  LaneMap first = getLaneMap(inner, waveSize),
          second = getLaneMap(outer, waveSize);
  LaneMap map = LaneMap::generate(waveSize, [&](unsigned lane) {
    return second[lane] < 0 ? second[lane] : first[second[lane]];
  });
  // A table cannot tell a lane that takes the fill from one that takes
  // anything.
  if (map.find(kFill))
    map = map.with(map.find(kAny), kFill);
  if (!cluster || getCost(map, *cluster) > getCost(inner) + getCost(outer))
    return;
  ValueBuilder b(kernel, outer);
  replace(outer,
          createPermute(b, inner.getValue(), map, *cluster, fill).getResult());
  inner.erase();
}

/// Merges `select` with the permute that it takes where the condition is
/// `side`.
bool MapFinder::absorbSelect(arith::SelectOp select, bool side) {
  PermuteOp permute = getSoleSource(select, side ? select.getTrueValue()
                                                 : select.getFalseValue());
  Value other = side ? select.getFalseValue() : select.getTrueValue();
  if (!permute || !select.getCondition().getType().isInteger(1))
    return false;
  LaneSet taken = findLanesWhere(kernel, select.getCondition(), side);
  if (taken & findLanesWhere(kernel, select.getCondition(), !side))
    return false;

  Value fill = permute.getFill();
  Cluster cluster = permute.getLaneCluster(waveSize);
  LaneMap own = getLaneMap(permute, waveSize), rest(waveSize, kFill);
  int before = getCost(permute) + 1;
  PermuteOp twin = getSoleSource(select, other);
  if (other == permute.getValue()) {
    rest = LaneMap::getXor(waveSize, 0);
  } else if (twin && twin.getValue() == permute.getValue() &&
             twin.getFill() == fill &&
             twin.getLaneCluster(waveSize) == cluster) {
    rest = getLaneMap(twin, waveSize);
    before += getCost(twin);
  } else if (!(own.find(kFill) & taken) || fill == other) {
    fill = other;
  } else {
    return false;
  }
  LaneMap map = LaneMap::generate(waveSize, [&](unsigned lane) {
    return contains(taken, lane) ? own[lane] : rest[lane];
  });
  if (map.find(kFill))
    map = map.with(map.find(kAny), kFill);
  if (getCost(map, cluster) > before)
    return false;
  ValueBuilder b(kernel, select);
  b.setLoc(permute.getLoc());
  replace(select,
          createPermute(b, permute.getValue(), map, cluster, fill).getResult());
  permute.erase();
  if (twin && twin->use_empty())
    twin.erase();
  return true;
}

void MapFinder::visit(Operation *op) {
  if (auto select = dyn_cast<arith::SelectOp>(op)) {
    if (!absorbSelect(select, true))
      absorbSelect(select, false);
    return;
  }
  auto permute = dyn_cast<PermuteOp>(op);
  if (auto dpp = dyn_cast<DppOp>(op)) {
    ValueBuilder b(kernel, op);
    b.setLoc(markImported(op));
    SmallVector<int32_t> sources = dpp.getSourceLanes(waveSize);
    LaneMap map = LaneMap::generate(waveSize, [&](unsigned lane) {
      return sources[lane] < 0 ? kFill : sources[lane];
    });
    permute =
        createPermute(b, dpp.getValue(), map, dpp.getLaneCluster(waveSize),
                      dpp.getOld() ? dpp.getOld() : b.zero(dpp.getType()));
    replace(op, permute.getResult());
  } else if (auto shuffle = dyn_cast<ShuffleOp>(op);
             shuffle && !shuffle.getPartial()) {
    if (std::optional<StaticShuffle> found =
            findStaticShuffle(kernel, shuffle)) {
      ValueBuilder b(kernel, op);
      b.setLoc(markImported(op));
      permute = createPermute(b, shuffle.getValue(), found->map,
                              shuffle.getLaneCluster(waveSize), {});
      replace(op, {permute, b.isLaneIn(found->valid)});
    }
  }
  if (permute)
    compose(permute);
}

void lane::findStaticMaps(const Kernel &kernel) {
  MapFinder finder(kernel);
  for (Operation *op : kernel.collect())
    finder.visit(op);
}
