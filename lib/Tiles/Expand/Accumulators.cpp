//===- Accumulators.cpp - Maps, reductions and conversions ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Expand/Accumulators.h"

#include "Collectives/Combiner.h"
#include "Plan/ConversionPlan.h"
#include "lanewise/Dialect/UpstreamEnums.h"
#include "mlir/Dialect/GPU/Utils/GPUUtils.h"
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

/// Whether a map loads an element for each column. A thread has dozens of
/// those, so they would spill if LLVM hoisted them out of a loop.
static bool loadsForColumns(AccMapOp op) {
  DenseSet<Value> byRow = findVarying(op, 0), byColumn = findVarying(op, 1);
  return llvm::any_of(op.getBody().getOps<memref::LoadOp>(), [&](Value loaded) {
    return byColumn.contains(loaded) && !byRow.contains(loaded);
  });
}

/// Compares `first` + `step` with `bound` as it compares `step` with `bound` -
/// `first`. All steps share the difference, and each is an immediate, so a mask
/// costs one instruction for an element and no registers.
static Value compareStep(TileBuilder &b, arith::CmpIOp op, unsigned side,
                         Expression first, unsigned step, Value bound) {
  using Predicate = arith::CmpIPredicate;
  constexpr int kPastAllPlaces = 256;
  Predicate predicate = op.getPredicate();
  Expression near = b.of(bound);
  if (predicate < Predicate::ult) {
    near = near.apply<arith::MaxSIOp>(-1).apply<arith::MinSIOp>(kPastAllPlaces);
  } else {
    near = near.apply<arith::MinUIOp>(kPastAllPlaces);
    predicate = Predicate(unsigned(predicate) - unsigned(Predicate::ult) +
                          unsigned(Predicate::slt));
  }
  Value sides[] = {b.i32(step), near.toI32() - first};
  return b.compare(predicate, sides[side], sides[1 - side]);
}

/// Whether one instruction adds or multiplies two pairs of f32.
static bool hasPairs(TileBuilder &b) {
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
  bool loads = loadsForColumns(op);
  if (loads)
    b.confine([&] { first[1] = b.locate(result.layout)[1]; });
  Block &body = op.getBody().front();
  std::map<unsigned, Value> places[2];
  // The dimension and the side of each comparison of a place with a bound.
  DenseMap<Operation *, std::pair<unsigned, unsigned>> masks;
  for (unsigned dim : {0, 1}) {
    for (unsigned step : result.layout.getRegisterSteps(dim))
      places[dim][step] = (first[dim] + step).toIndex();
    DenseSet<Value> varying = findVarying(op, dim);
    for (OpOperand &use : body.getArguments().take_back(2)[dim].getUses())
      if (Operation *user = use.getOwner();
          isa<arith::CmpIOp>(user) &&
          !varying.contains(user->getOperand(1 - use.getOperandNumber())))
        masks[user] = {dim, use.getOperandNumber()};
  }

  auto expandOne = [&](Operation &inner, Place step, IRMapping &mapping) {
    auto mask = masks.find(&inner);
    if (mask == masks.end())
      return void(b.clone(inner, mapping));
    auto [dim, side] = mask->second;
    mapping.map(
        inner.getResult(0),
        compareStep(b, cast<arith::CmpIOp>(inner), side, first[dim], step[dim],
                    mapping.lookupOrDefault(inner.getOperand(1 - side))));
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

/// With too little memory for all rows, a loop takes them band by band.
static Share exchangeInBands(TileBuilder &b, const Share &source,
                             const Exchange &exchange, unsigned offset,
                             unsigned bytes) {
  Type element = source.values.front().getType();
  unsigned allRows = source.layout.getSize(0),
           rows = bytes / (exchange.panels.getBytes() / allRows);
  Tuple none(exchange.to.getNumRegisters(), b.zero(element));
  auto pass = [&](Expression band, Tuple old) {
    SharedTile tile = {exchange.panels, b.number(offset) - band * bytes};
    // An address is made where it is used, as that is a branch of its own.
    auto forEachAccess = [&](const TileLayout &layout, bool writes,
                             auto visit) {
      SharedAccess access(b, layout, tile, writes);
      for (unsigned first = 0; first < layout.getNumRegisters();
           first += access.getWidth())
        visit(SharedAccess(access), first, access.getRow(first) / rows == band);
    };
    Expression writes = b.holdsOriginal(source.layout, Source::Subgroup);
    b.barrier();
    forEachAccess(
        source.layout, true,
        [&](SharedAccess access, unsigned first, Expression isDue) {
          b.when(isDue & writes, [&] {
            access.write(
                first, ArrayRef(source.values).slice(first, access.getWidth()));
          });
        });
    b.barrier();
    Tuple next;
    forEachAccess(
        exchange.to, false,
        [&](SharedAccess access, unsigned first, Expression isDue) {
          next.append(b.choose(
              isDue, [&] { return b.regroup(access.read(first), element); },
              [&] {
                return Tuple(ArrayRef(old).slice(first, access.getWidth()));
              }));
        });
    return next;
  };
  return {exchange.to, b.fold(llvm::divideCeil(allRows, rows), none, pass)};
}

static Share passThroughMemory(TileBuilder &b, Operation *op,
                               const Share &source, const Exchange &exchange) {
  unsigned offset = notes::kOffset.get(op), bytes = notes::kBytes.get(op);
  if (bytes < exchange.panels.getBytes())
    return exchangeInBands(b, source, exchange, offset, bytes);
  SharedTile tile = {exchange.panels, b.number(offset)};
  writeShare(b, source, tile);
  b.barrier();
  return readShare(b, exchange.to, tile, source.values.front().getType());
}

template <typename OpT>
static Value combine(TileBuilder &b, OpT op, Value lhs, Value rhs) {
  return vector::makeArithReduction(
      b, b.getLoc(), gpu::convertReductionKind(toUpstream(op.getKind())), lhs,
      rhs);
}

/// Combines the registers that differ only along the dimension of `op`.
static Share reduceRegisters(TileBuilder &b, AccReduceOp op,
                             const Share &source) {
  Share result = {getLayout(op)};
  result.values.resize(result.layout.getNumRegisters());
  auto findResult = [&](unsigned number) {
    return result.layout.find(Source::Register,
                              source.layout.locate(Source::Register, number));
  };
  ArrayRef<Value> values = source.values;
  bool addsPairs = hasPairs(b) && op.getKind() == AllReduceOperation::ADD &&
                   values.front().getType().isF32() && values.size() % 2 == 0 &&
                   llvm::all_of(llvm::seq(values.size()), [&](unsigned number) {
                     return findResult(number) == findResult(number ^ 1);
                   });
  for (unsigned number = 0; number < values.size(); number += 1 + addsPairs) {
    Value own =
        addsPairs ? b.toVector(values.slice(number, 2)) : values[number];
    Value &total = result.values[findResult(number)];
    total = total ? combine(b, op, total, own) : own;
  }
  if (addsPairs)
    for (Value &total : result.values) {
      Tuple halves = b.split(total);
      total = combine(b, op, halves[0], halves[1]);
    }
  return result;
}

static Value reduceLanes(TileBuilder &b, AccReduceOp op, Value total,
                         Digit digit, bool isAlone) {
  // `lane.reduce` turns these into integers on AMD, to be exact about which NaN
  // it gives. That costs more than a few steps, unless values can share swaps.
  if (b.getTarget().getVendor() != Vendor::AMD || !total.getType().isF32() ||
      digit.size > 4 || (!isAlone && b.has(Feature::Permlane16Swap)) ||
      !llvm::is_contained(
          {AllReduceOperation::MAXNUMF, AllReduceOperation::MINNUMF},
          op.getKind()))
    return ReduceOp::create(b, op.getKindAttr(), total,
                            b.getAttr<ClusterAttr>(digit.size, digit.stride))
        .getResult(0);
  for (unsigned bit = digit.stride; bit < digit.size * digit.stride; bit *= 2) {
    auto table = llvm::map_to_vector(llvm::seq<int>(int(b.getWaveSize())),
                                     [&](int lane) { return lane ^ int(bit); });
    total = combine(b, op, total,
                    PermuteOp::create(b, total, b.getDenseI32ArrayAttr(table),
                                      Value(), nullptr));
  }
  return total;
}

Share lane::expandReduce(TileBuilder &b, AccReduceOp op, const Share &source,
                         const std::optional<Exchange> &exchange) {
  Share result = reduceRegisters(b, op, source);
  for (Digit digit : source.layout.dims[op.getDim() == MatrixDim::N])
    if (digit.source == Source::Lane)
      for (Value &total : result.values)
        total = reduceLanes(b, op, total, digit, result.values.size() == 1);
  if (!exchange)
    return result;
  return reduceRegisters(
      b, op,
      passThroughMemory(b, op, {exchange->from, result.values}, *exchange));
}

/// What comes before each of `terms`, which are this thread's totals over the
/// digits below `digits`, in the order of the scan. Null stands for nothing.
static Tuple findPrefixes(TileBuilder &b, AccScanOp op, ArrayRef<Value> terms,
                          ArrayRef<Digit> digits) {
  if (digits.empty())
    return {Value()};
  auto join = [&](Value lhs, Value rhs) {
    return lhs && rhs ? combine(b, op, lhs, rhs) : lhs ? lhs : rhs;
  };
  Digit digit = digits.front();
  unsigned run = digit.source == Source::Register ? digit.size : 1;
  Tuple prefixes, totals;
  for (auto [number, term] : llvm::enumerate(terms)) {
    if (digit.source == Source::Register) {
      if (number % run == 0)
        totals.emplace_back();
      prefixes.push_back(totals.back());
      totals.back() = join(totals.back(), term);
      continue;
    }
    auto scan =
        ScanOp::create(b, op.getKindAttr(), term, /*exclusive=*/true,
                       ValueRange(), op.getReverse(), Value(), /*total=*/true,
                       b.getAttr<ClusterAttr>(digit.size, digit.stride));
    prefixes.push_back(scan.getResult(0));
    totals.push_back(scan.getResult(1));
  }
  Tuple outer = findPrefixes(b, op, totals, digits.drop_front());
  for (auto [number, prefix] : llvm::enumerate(prefixes))
    prefix = join(outer[number / run], prefix);
  return prefixes;
}

Share lane::expandScan(TileBuilder &b, AccScanOp op, const Share &source) {
  const TileLayout &layout = source.layout;
  unsigned dim = op.getDim() == MatrixDim::N;
  SmallVector<unsigned> steps = layout.getRegisterSteps(dim);
  if (op.getReverse())
    std::reverse(steps.begin(), steps.end());
  Share result = source;
  Value identity = getIdentity(b, op.getKind(), getElementType(op));
  for (unsigned line : layout.getRegisterSteps(1 - dim)) {
    auto findRegister = [&](unsigned step) {
      return layout.find(Source::Register,
                         along(1 - dim, line) + along(dim, step));
    };
    Tuple terms = llvm::map_to_vector<2>(steps, [&](unsigned step) {
      return source.values[findRegister(step)];
    });
    for (auto [step, term, prefix] : llvm::zip_equal(
             steps, terms, findPrefixes(b, op, terms, layout.dims[dim]))) {
      Value before = prefix ? prefix : identity;
      result.values[findRegister(step)] =
          op.getExclusive() ? before : combine(b, op, before, term);
    }
  }
  return result;
}

static Value permute(TileBuilder &b, Value word, const LaneMap &map,
                     Value fill = {}) {
  auto table = llvm::map_to_vector(llvm::seq(map.size()), [&](unsigned lane) {
    return std::max(map[lane], -1);
  });
  return PermuteOp::create(b, word, b.getDenseI32ArrayAttr(table), fill,
                           nullptr);
}

/// Spells the step with lane ops, which pick the chip's instructions.
static void applyStep(TileBuilder &b, const RelayoutStep &step, Tuple &slots) {
  if (step.kind == RelayoutStep::Kind::Reorder) {
    slots =
        b.select(b.isLaneIn(step.lanes),
                 llvm::map_to_vector<2>(
                     step.slots, [&](unsigned slot) { return slots[slot]; }),
                 slots);
    return;
  }
  for (auto [number, slot] : llvm::enumerate(step.slots)) {
    if (step.kind == RelayoutStep::Kind::Move) {
      slots[slot] = permute(b, slots[slot], step.map);
      continue;
    }
    Value &partner = slots[step.partners[number]];
    Tuple pair = b.split(RelayoutOp::create(
        b, b.toVector({slots[slot], partner}), Layout::RowMajor,
        Layout::ColMajor, b.getAttr<ClusterAttr>(2, step.bit)));
    slots[slot] = pair[0];
    partner = pair[1];
  }
}

Share lane::expandConvert(TileBuilder &b, tile::ConvertOp op,
                          const Share &source,
                          const std::optional<Exchange> &exchange) {
  if (exchange)
    return passThroughMemory(b, op, source, *exchange);
  Type element = getElementType(op);
  TileLayout layout = getLayout(op);
  ConversionPlan plan = planConversion(b.getTarget(), source.layout, layout,
                                       8 * getBytes(element));
  if (plan.means != ConversionPlan::Means::Moves)
    return {layout, source.gather(layout)};

  Tuple given = b.regroup(source.values,
                          b.getIntegerType(8 * getBytes(element) * plan.run)),
        words(layout.getNumRegisters() / plan.run);
  for (const ConversionPlan::Gather &gather : plan.gathers) {
    Value &word = words[gather.target / plan.run];
    word = permute(b, given[gather.source / plan.run], gather.map, word);
  }
  for (const ConversionPlan::Batch &batch : plan.batches) {
    Tuple slots = llvm::map_to_vector<2>(
        batch.sources, [&](unsigned first) { return given[first / plan.run]; });
    for (const RelayoutStep &step : plan.steps)
      applyStep(b, step, slots);
    for (auto [first, slot] : llvm::zip_equal(batch.targets, slots))
      words[first / plan.run] = slot;
  }
  return {layout, b.regroup(words, element)};
}
