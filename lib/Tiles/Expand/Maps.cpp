//===- Maps.cpp - Code for each element of an accumulator -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Expand/Accumulators.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"

#include <map>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

/// The values of a map's region that vary along `dim`.
static DenseSet<Value> findVarying(AccMapOp op, unsigned dim) {
  Block &body = op.getBody().front();
  DenseSet<Value> varying = {body.getArguments().take_back(2)[dim]};
  for (auto [operand, element] : llvm::zip(op.getValues(), body.getArguments()))
    if (getShape(operand)[dim] != 1)
      varying.insert(element);
  for (Operation &inner : body)
    if (inner.getNumRegions() != 0 ||
        llvm::any_of(inner.getOperands(),
                     [&](Value operand) { return varying.contains(operand); }))
      varying.insert_range(inner.getResults());
  return varying;
}

/// For the rows and for the columns.
using Varying = std::array<DenseSet<Value>, 2>;

/// Whether a map loads an element for each column. A thread has dozens of
/// those, so they would spill if LLVM hoisted them out of a loop.
static bool loadsForColumns(AccMapOp op, const Varying &varying) {
  return llvm::any_of(op.getBody().getOps<memref::LoadOp>(), [&](Value loaded) {
    return varying[1].contains(loaded) && !varying[0].contains(loaded);
  });
}

/// Compares `first` + `step` with `bound` as it compares `step` with `bound` -
/// `first`. All steps share the difference, and each is an immediate, so a mask
/// costs one instruction for an element and no registers.
static Value compareStep(TileBuilder &b, arith::CmpIOp op, unsigned side,
                         Expression first, int step, Value bound) {
  using Predicate = arith::CmpIPredicate;
  constexpr int kPastAllPlaces = 256;
  Predicate predicate = op.getPredicate();
  Expression near = b.of(bound);
  if (predicate < Predicate::ult) {
    near = near.apply<arith::MaxSIOp>(-kPastAllPlaces)
               .apply<arith::MinSIOp>(kPastAllPlaces);
  } else {
    near = near.apply<arith::MinUIOp>(kPastAllPlaces);
    predicate = Predicate(unsigned(predicate) - unsigned(Predicate::ult) +
                          unsigned(Predicate::slt));
  }
  Value sides[] = {b.i32(step), near.toI32() - first};
  return b.compare(predicate, sides[side], sides[1 - side]);
}

namespace {
/// The integers of a map's region that follow from the place by a constant, so
/// that a thread computes one for all its elements.
class PlaceArithmetic {
public:
  PlaceArithmetic(AccMapOp op, const Varying &varying, Spot first);

  bool hasMasks() const { return !masks.empty(); }
  /// The result of `op` at `step`, or null if `op` must be cloned for it. The
  /// thread's first element must come first.
  Value find(TileBuilder &b, Operation &op, Place step, IRMapping &mapping);

private:
  /// How much an integer grows with the row, and with the column.
  using Slopes = std::array<int, 2>;
  void findSlopes(Operation &op);
  void findMasks(Value place);
  bool varies(Value value, unsigned dim) const {
    return varying[dim].contains(value);
  }

  Spot first;
  const Varying &varying;
  /// They hold for the low 32 bits.
  DenseMap<Value, Slopes> slopes;
  /// The side of the place in each comparison of one with a bound.
  DenseMap<Operation *, unsigned> masks;
  /// At the first element: the narrow integers that are the same along each
  /// diagonal, as a distance between a query and a key is.
  DenseMap<Value, Value> distances;
};
} // namespace

PlaceArithmetic::PlaceArithmetic(AccMapOp op, const Varying &varying,
                                 Spot first)
    : first(first), varying(varying) {
  ArrayRef<BlockArgument> places = op.getBody().getArguments().take_back(2);
  slopes = {{places[0], {1, 0}}, {places[1], {0, 1}}};
  llvm::for_each(places, [&](Value place) { findMasks(place); });
  for (Operation &inner : op.getBody().front()) {
    findSlopes(inner);
    if (isa<arith::SubIOp>(inner) &&
        llvm::is_contained(inner.getOperands(), places[0]) &&
        llvm::is_contained(inner.getOperands(), places[1]))
      findMasks(inner.getResult(0));
  }
}

void PlaceArithmetic::findSlopes(Operation &op) {
  if (!isa<arith::AddIOp, arith::SubIOp, arith::TruncIOp, arith::IndexCastOp,
           arith::IndexCastUIOp>(op))
    return;
  Slopes sum = {0, 0};
  for (auto [number, operand] : llvm::enumerate(op.getOperands())) {
    if (!slopes.contains(operand) && (varies(operand, 0) || varies(operand, 1)))
      return;
    for (auto [total, own] :
         llvm::zip(sum, slopes.lookup_or(operand, Slopes{})))
      total += isa<arith::SubIOp>(op) && number == 1 ? -own : own;
  }
  Value result = op.getResult(0);
  Type type = result.getType();
  if (std::abs(sum[0]) > 1 || std::abs(sum[1]) > 1 ||
      !(type.isIndex() || type.isInteger(64) || type.isInteger(32)))
    return;
  slopes[result] = sum;
  if (type.isInteger(32) && sum[0] * sum[1] == -1)
    distances[result] = {};
}

/// `place` is a row, a column or their difference, which may be negative.
void PlaceArithmetic::findMasks(Value place) {
  Slopes own = slopes.at(place);
  for (OpOperand &use : place.getUses()) {
    auto test = dyn_cast<arith::CmpIOp>(use.getOwner());
    if (!test || (test.getPredicate() >= arith::CmpIPredicate::ult &&
                  !isa<BlockArgument>(place)))
      continue;
    Value bound = test->getOperand(1 - use.getOperandNumber());
    if (!(own[0] && varies(bound, 0)) && !(own[1] && varies(bound, 1)))
      masks[test] = use.getOperandNumber();
  }
}

Value PlaceArithmetic::find(TileBuilder &b, Operation &op, Place step,
                            IRMapping &mapping) {
  auto findOffset = [&](Slopes own) {
    return own[0] * int(step[0]) + own[1] * int(step[1]);
  };
  if (auto mask = masks.find(&op); mask != masks.end()) {
    unsigned side = mask->second;
    Slopes own = slopes.at(op.getOperand(side));
    return compareStep(b, cast<arith::CmpIOp>(op), side,
                       first[0] * own[0] + first[1] * own[1], findOffset(own),
                       mapping.lookupOrDefault(op.getOperand(1 - side)));
  }
  auto distance = op.getNumResults() == 1 ? distances.find(op.getResult(0))
                                          : distances.end();
  if (distance == distances.end())
    return {};
  if (!distance->second)
    distance->second = b.clone(op, mapping)->getResult(0);
  return b.of(distance->second) + findOffset(slopes.at(distance->first));
}

bool lane::hasPairs(TileBuilder &b) {
  return b.has(Feature::Mfma) || b.has(Feature::WmmaWide) ||
         b.has(Feature::Tcgen05);
}

/// Two values of 16 bits fill a word, which every chip can work on at once.
static bool isHalfWord(Type type) { return type.isF16() || type.isInteger(16); }

static bool takesPairs(TileBuilder &b, Operation &op) {
  if (isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, math::FmaOp>(op))
    return op.getResult(0).getType().isF32()
               ? hasPairs(b)
               : op.getResult(0).getType().isF16();
  return isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::ShRUIOp,
             arith::BitcastOp>(op) &&
         isHalfWord(op.getResult(0).getType());
}

static void expandPair(TileBuilder &b, Operation &op,
                       MutableArrayRef<IRMapping> mappings) {
  auto get = [&](unsigned operand, unsigned half) {
    return mappings[half].lookupOrDefault(op.getOperand(operand));
  };
  auto getWord = [&](unsigned operand) {
    return b.of(
        b.regroup({get(operand, 0), get(operand, 1)}, b.getI32Type()).front());
  };
  auto setWord = [&](Value word) {
    for (auto [mapping, own] :
         llvm::zip_equal(mappings, b.regroup(word, b.getI16Type())))
      mapping.map(op.getResult(0), own);
  };
  // NVIDIA cannot shift two halves apart, so the word is shifted and masked.
  // A further mask of the word then merges with that one.
  if (isa<arith::AndIOp>(op))
    return setWord(getWord(0) & getWord(1));
  if (std::optional<int64_t> bits = isa<arith::ShRUIOp>(op)
                                        ? getConstantIntValue(get(1, 0))
                                        : std::nullopt;
      bits && uint64_t(*bits) < 16)
    return setWord(getWord(0) >> *bits & (0xFFFFU >> *bits) * 0x10001);
  IRMapping pairs;
  for (Value operand : op.getOperands())
    pairs.map(operand, b.toVector({mappings[0].lookupOrDefault(operand),
                                   mappings[1].lookupOrDefault(operand)}));
  Value both = b.clone(op, pairs)->getResult(0);
  both.setType(VectorType::get(2, both.getType()));
  for (auto [mapping, own] : llvm::zip_equal(mappings, b.split(both)))
    mapping.map(op.getResult(0), own);
}

/// Whether `op` rounds to bf16 for a further map. NVIDIA rounds a pair eight
/// times as fast as two alone, but LLVM takes pairs only for stores and tiles.
static bool roundsForMap(AccMapOp op) {
  return getElementType(op).isBF16() &&
         op.getBody()
             .front()
             .getTerminator()
             ->getOperand(0)
             .getDefiningOp<arith::TruncFOp>() &&
         llvm::any_of(op->getUsers(), llvm::IsaPred<AccMapOp>);
}

Share lane::expandMap(TileBuilder &b, AccMapOp op, ArrayRef<Share> operands) {
  Share result = {getLayout(op)};
  Spot first = b.locate(result.layout);
  Varying varying = {findVarying(op, 0), findVarying(op, 1)};
  bool loads = loadsForColumns(op, varying);
  if (loads)
    b.confine([&] { first[1] = b.locate(result.layout)[1]; });
  Block &body = op.getBody().front();
  std::map<unsigned, Value> places[2];
  for (unsigned dim : {0, 1})
    for (unsigned step : result.layout.getRegisterSteps(dim))
      places[dim][step] = (first[dim] + step).toIndex();
  PlaceArithmetic arithmetic(op, varying, first);
  // LLVM would round before it masks, and then not in pairs.
  auto rounding =
      body.getTerminator()->getOperand(0).getDefiningOp<arith::TruncFOp>();
  Operation *masking =
      rounding && arithmetic.hasMasks() && b.has(Feature::MmaSync)
          ? rounding.getIn().getDefiningOp<arith::SelectOp>()
          : nullptr;
  auto expandOne = [&](Operation &inner, Place step, IRMapping &mapping) {
    Value known = arithmetic.find(b, inner, step, mapping);
    if (&inner == masking)
      known = b.pin(b.clone(inner, mapping)->getResult(0)).front();
    if (known)
      mapping.map(inner.getResult(0), known);
    else
      b.clone(inner, mapping);
  };
  unsigned registers = result.layout.getNumRegisters(),
           width = (hasPairs(b) ||
                    llvm::all_of(op.getValues(),
                                 [](Value acc) {
                                   return isHalfWord(getElementType(acc));
                                 })) &&
                           registers % 2 == 0
                       ? 2
                       : 1;
  for (unsigned start = 0; start < registers; start += width) {
    SmallVector<Place, 2> steps;
    SmallVector<IRMapping, 2> mappings(width);
    for (auto [number, mapping] : llvm::enumerate(mappings)) {
      Place step = steps.emplace_back(
          result.layout.locate(Source::Register, start + number));
      Tuple arguments = llvm::map_to_vector<2>(
          operands, [&](const Share &operand) { return operand.at(step); });
      arguments.append({places[0][step[0]], places[1][step[1]]});
      mapping.map(body.getArguments(), arguments);
    }
    for (Operation &inner : body.without_terminator()) {
      if (width == 2 && takesPairs(b, inner))
        expandPair(b, inner, mappings);
      else
        for (auto [step, mapping] : llvm::zip_equal(steps, mappings))
          expandOne(inner, step, mapping);
    }
    for (IRMapping &mapping : mappings)
      result.values.push_back(
          mapping.lookupOrDefault(body.getTerminator()->getOperand(0)));
  }
  // Nor may the arithmetic sink past the branches of a store by TMA, which
  // would leave all the loads behind.
  if ((loads && b.has(Feature::Tma)) ||
      (b.has(Feature::MmaSync) && roundsForMap(op)))
    result.values = b.pin(result.values);
  return result;
}

void lane::expandForEach(TileBuilder &b, AccForEachOp op,
                         ArrayRef<Share> operands) {
  const TileLayout &layout = operands.front().layout;
  Block &body = op.getBody().front();
  b.when(b.holdsOriginal(layout), [&] {
    forEachRun(b, layout, 1, [&](unsigned number, Spot spot) {
      Tuple arguments =
          llvm::map_to_vector<2>(operands, [&](const Share &operand) {
            return operand.values[number];
          });
      arguments.append({spot[0].toIndex(), spot[1].toIndex()});
      IRMapping mapping;
      mapping.map(body.getArguments(), arguments);
      for (Operation &inner : body.without_terminator())
        b.clone(inner, mapping);
    });
  });
}
