//===- Accumulators.cpp - Reductions, scans and conversions ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Expand/Accumulators.h"

#include "Collectives/Combiner.h"
#include "Plan/ConversionPlan.h"
#include "lanewise/Dialect/UpstreamEnums.h"
#include "mlir/Dialect/GPU/Utils/GPUUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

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
