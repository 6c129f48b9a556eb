//===- Maps.cpp - Kernels whose threads share nothing ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Point.h"
#include "Offload/Schedules.h"
#include "Offload/Steps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/FormatVariadic.h"

#include <deque>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

constexpr unsigned kThreads = 256;

/// All loads come before any store, which they could not be moved past.
static void storeAll(std::deque<Point> &points, ArrayRef<Value> conditions) {
  for (Point &point : points)
    for (const Access &output : point.fusion.outputs)
      point.get(output.element);
  for (auto [point, condition] : llvm::zip_equal(points, conditions))
    point.b.when(condition, [&point = point] {
      for (const Access &output : point.fusion.outputs)
        point.store(output);
    });
}

static void launchFlat(KernelBuilder &b, const Fusion &fusion,
                       ArrayRef<int> order, Lanes lanes) {
  // The memory is busy only if each thread has this much on its way.
  constexpr unsigned kBytesInFlight = 32, kMostRepeats = 8;
  Size total = fusion.getSize(fusion.kept);
  unsigned repeats = std::clamp(
      kBytesInFlight / (lanes.width * getElementBytes(fusion.outputs.front())),
      1U, kMostRepeats);
  while (repeats > 1 &&
         (!fusion.reductions.empty() ||
          total.getConstant().value_or(INT64_MAX) / (lanes.width * repeats) <
              int64_t(kThreads) * kThreads))
    repeats /= 2;
  b.note(llvm::formatv("each thread takes {0} x {1} elements", repeats,
                       lanes.width));
  unsigned each = kThreads * repeats;
  Value grid = divideUp(b.getSize(total) / lanes.width, each);
  b.launch(fusion.reductions.empty() ? "map" : "ordered", {grid}, kThreads,
           [&] {
             Expression count = b.getSize(total) / lanes.width,
                        first = b.getWorkgroup() * each + b.getThread();
             Point root(b, fusion);
             std::deque<Point> points;
             Tuple conditions, place;
             for (unsigned repeat : llvm::seq(repeats)) {
               // A thread past the end repeats the last elements, and stores
               // nothing.
               Expression number = first + repeat * kThreads;
               bool isExact = total.isMultipleOf(each * lanes.width);
               conditions.push_back(isExact ? b.truth(true) : number < count);
               b.delinearize(fusion,
                             isExact ? number
                                     : number.apply<arith::MinUIOp>(count - 1),
                             order, lanes, place);
               points.emplace_back(root, fusion.kept, place, lanes);
             }
             storeAll(points, conditions);
           });
}

/// The results are contiguous along the last of `order`, and some inputs along
/// `across`. Each thread transposes a square in its registers. A subgroup's
/// squares lie side by side along both axes, so that it moves whole sectors.
static void launchTransposing(KernelBuilder &b, const Fusion &fusion,
                              ArrayRef<int> order, int across, unsigned width) {
  constexpr unsigned kSide = 16;
  int along = order.back();
  SmallVector<int> others = llvm::filter_to_vector(
      order.drop_back(), [&](int axis) { return axis != across; });
  unsigned repeats = std::max(4 / width, 1U), side = kSide * repeats * width;
  b.note(llvm::formatv("each thread transposes {0} x {0} elements",
                       repeats * width));
  auto countTiles = [&](int axis) {
    return divideUp(b.getSize(fusion.sizes[axis]), side);
  };
  Value grid = b.getSize(fusion.getSize(getAxes(others))) * countTiles(along) *
               countTiles(across);
  b.launch("transpose", {grid}, kSide * kSide, [&] {
    Expression thread = b.getThread(), number = b.getWorkgroup(),
               x = thread % 8 + thread / 32 % 2 * 8,
               y = thread / 8 % 4 + thread / 64 * 4;
    auto locate = [&](int axis, Expression own) {
      Expression count = countTiles(axis), tile = number % count;
      number = number / count;
      return tile * side + own * width;
    };
    Expression left = locate(along, x), top = locate(across, y);
    Tuple place, conditions;
    b.delinearize(fusion, number, others, {}, place);
    Point root(b, fusion);
    std::deque<Point> points;
    for (unsigned repeat : llvm::seq(repeats * repeats)) {
      Expression isInside = b.truth(true);
      auto clamp = [&](int axis, Expression first) {
        Expression size = b.getSize(fusion.sizes[axis]);
        isInside = (first < size) & isInside;
        return first.apply<arith::MinUIOp>(size - width);
      };
      Expression column = clamp(along, left + repeat % repeats * kSide * width),
                 row = clamp(across, top + repeat / repeats * kSide * width);
      place[along] = column;
      for (unsigned line : llvm::seq(width)) {
        place[across] = row + line;
        points.emplace_back(root, fusion.kept, place, Lanes{along, width});
        conditions.push_back(isInside);
      }
      place[across] = row;
      for (const Access &input : fusion.inputs) {
        if (width == 1 || findContiguousAxis(input, fusion.kept) != across ||
            !llvm::is_contained(input.axes, along))
          continue;
        Tuple runs;
        for (unsigned line : llvm::seq(width)) {
          place[along] = column + line;
          runs.push_back(b.load(input, place, {across, width}));
        }
        for (unsigned line : llvm::seq(width))
          points[repeat * width + line].bind(
              input.element,
              vector::FromElementsOp::create(
                  b, runs.front().getType(),
                  llvm::map_to_vector(runs, [&](Value run) -> Value {
                    return vector::ExtractOp::create(b, run, line);
                  })));
      }
    }
    storeAll(points, conditions);
  });
}

void offload::launchMap(KernelBuilder &b, const Fusion &fusion) {
  SmallVector<int> order = orderAxes(fusion.outputs.front(), fusion.kept);
  if (order.empty() || !fusion.reductions.empty())
    return launchFlat(b, fusion, order, {});
  // Along a shorter axis, a flat kernel's accesses are close enough.
  auto isLong = [&](int axis) {
    return fusion.sizes[axis].getConstant().value_or(INT64_MAX) >= 16;
  };
  int along = order.back();
  for (const Access &input : fusion.inputs)
    if (int across = findContiguousAxis(input, fusion.kept);
        across != kNoAxis && across != along && isLong(across) &&
        isLong(along) && llvm::is_contained(input.axes, along))
      return b.withWidths(fusion, {along, across}, [&](unsigned width) {
        launchTransposing(b, fusion, order, across, std::min(width, 8U));
      });
  b.withWidths(fusion, along, [&](unsigned width) {
    launchFlat(b, fusion, order, {along, width});
  });
}

void offload::launchLoops(KernelBuilder &b, linalg::GenericOp op) {
  Tuple inputs, outputs;
  for (Value input : op.getDpsInputs())
    inputs.push_back(isa<TensorType>(input.getType())
                         ? b.buffers.toMemRef(b.buffers.get(input))
                         : input);
  for (OpOperand &init : op.getDpsInitsMutable()) {
    if (isa<MemRefType>(outputs.emplace_back(init.get()).getType()))
      continue;
    outputs.back() =
        b.buffers.toMemRef(b.buffers.allocate(op.getTiedOpResult(&init)));
    if (!init.get().getDefiningOp<tensor::EmptyOp>())
      linalg::CopyOp::create(b, b.buffers.toMemRef(b.buffers.get(init.get())),
                             outputs.back());
  }
  b.buffers.replaceTensorReads(op);

  // Steps may run together only if they write different elements.
  Shape sizes = getLoopSizes(op, b.sizes), shared;
  SmallVector<unsigned> parallel;
  op.getParallelDims(parallel);
  llvm::erase_if(parallel, [&](unsigned loop) {
    return llvm::any_of(op.getDpsInitsMutable(), [&](OpOperand &init) {
      return !op.getMatchingIndexingMap(&init).getResultPosition(
          b.getAffineDimExpr(loop));
    });
  });
  for (unsigned loop : parallel)
    shared.push_back(sizes[loop]);
  Value grid = divideUp(b.getSize(multiply(shared)), kThreads);
  b.launch("loops", {grid}, kThreads, [&] {
    Expression number = b.getWorkgroup() * kThreads + b.getThread();
    b.when(number < b.getSize(multiply(shared)), [&] {
      Tuple firsts(parallel.size()), ends(parallel.size());
      for (size_t own : llvm::reverse(llvm::seq(parallel.size()))) {
        firsts[own] = number % b.getSize(shared[own]);
        ends[own] = b.of(firsts[own]) + 1;
        number = number / b.getSize(shared[own]);
      }
      auto own = linalg::GenericOp::create(b, TypeRange(), inputs, outputs,
                                           op.getIndexingMapsArray(),
                                           op.getIteratorTypesArray());
      IRMapping mapping;
      op.getRegion().cloneInto(&own.getRegion(), mapping);
      IRRewriter rewriter(own);
      linalg::LinalgLoops loops = linalg::linalgOpToLoops(rewriter, own)
                                      .value_or(linalg::LinalgLoops());
      own.erase();
      for (auto [loop, first, end] : llvm::zip_equal(parallel, firsts, ends)) {
        cast<scf::ForOp>(loops[loop]).setLowerBound(first);
        cast<scf::ForOp>(loops[loop]).setUpperBound(end);
      }
    });
  });
}
