//===- Kernel.cpp - A kernel that multiplies matrices ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Product/Kernel.h"

#include "Offload/Schedules/Product/Thirds.h"
#include "Tiles/IR/TileDialect.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
/// For each field, one for each operand.
template <typename Factor>
using Factors = SmallVector<SmallVector<Factor, 3>, 1>;

class ProductKernel {
public:
  ProductKernel(KernelBuilder &b, const Fusion &fusion,
                const Matrices &matrices, const ProductSchedule &schedule,
                bool promotes, const Partials *partials)
      : b(b), fusion(fusion), matrices(matrices), schedule(schedule),
        promotes(promotes), partials(partials) {}

  void launch();

private:
  void prepare();
  bool areDirect() const {
    return llvm::all_of(operands, std::mem_fn(&TileOperand::isDirect));
  }
  Tuple placeTask(Expression task);
  Tuple placeStep(Tuple place, Expression step);
  Tuple placeField(Tuple place, unsigned number);
  Value computeScale(Point &point, Value scale);
  Tuple computeScales(Point &point);
  Value promote(Value sum, Value added, ValueRange scales);
  Tuple addStep(Point &point, Value stream, Tuple sums);
  bool takesPairs() const;
  Value addPairs(Point &outer, Value stream, Expression first, Expression pairs,
                 Value zeros);
  Tuple addBareCodes(Point &point, const Packed &packed, ValueRange tiles,
                     Tuple sums);
  template <typename Factor, typename Get>
  Factors<Factor> gather(Point &point, ValueRange tiles, Get get);
  template <typename Factor, typename Add>
  Tuple multiplyAll(const Factors<Factor> &all, Tuple sums, Add add);
  Tuple startMultiplies(Point &point, ValueRange tiles, const Tuple &starts);
  Value sumPlainly(Point &outer, const Contraction &product, Expression first,
                   Expression steps);
  void run(Point &root, Expression task);

  KernelBuilder &b;
  const Fusion &fusion;
  const Matrices &matrices;
  const ProductSchedule &schedule;
  bool promotes;
  const Partials *partials;

  /// From the host: the tiles down, and the tiles or pairs across; and the
  /// steps of the innermost sum, of all of it, and of one part.
  Expression down, across, innerSteps, allSteps, partSteps;
  Tiling result;
  /// The shared factor, and then the other factor of each product.
  SmallVector<TileOperand, 3> operands;
  Value ring;
  /// A tile like those of bare codes.
  Value ones;
  std::unique_ptr<Epilogue> epilogue;
  Tuple partialTargets;
};
} // namespace

void ProductKernel::prepare() {
  Axes spare = 0;
  for (auto [axis, size, peers] : llvm::zip_equal(
           std::array{matrices.rows, matrices.columns},
           std::array{schedule.rows, schedule.columns}, schedule.peers))
    if (peers > 1 &&
        !matrices.getSize(axis).isMultipleOf(int64_t(size) * peers))
      spare |= getAxes(axis);
  Tiling sides[] = {
      matrices.getTiling(0, {schedule.rows, schedule.depth}, spare),
      matrices.getTiling(1, {schedule.columns, schedule.depth}, spare)};
  result = sides[0];
  result.axes[1] = matrices.columns;
  result.sizes[1] = schedule.columns;
  if (schedule.swaps) {
    std::swap(result.axes[0], result.axes[1]);
    std::swap(result.sizes[0], result.sizes[1]);
  }
  Tuple descriptors;
  auto add = [&](unsigned side, size_t product) {
    TileOperand &operand =
        operands.emplace_back(matrices.getOperand(side, sides[side], product));
    Tuple own = operand.describe(b, schedule.peers[1 - side],
                                 side ? schedule.peers[1] : 1);
    for (unsigned loads = matrices.countLoads(operand); loads != 0; --loads)
      descriptors.append(own);
  };
  add(0, 0);
  for (size_t product : llvm::seq(matrices.products.size()))
    add(1, product);
  if (const Packed *bare = matrices.findBare())
    ones = toTile(
        b, splat(b, sides[bare->side], b.getFloatAttr(bare->element, 1)));
  if (partials)
    for (const Access &total : partials->totals)
      partialTargets.push_back(describe(b, total, result));
  else
    epilogue = std::make_unique<Epilogue>(b, fusion, result, schedule.streams);
  if (!descriptors.empty())
    ring = RingOp::create(b, b.index(schedule.stages), descriptors);
}

/// Tiles run down bands of rows, so that those in work at one time share their
/// operands in the cache. The last index is that of the part of the sum.
Tuple ProductKernel::placeTask(Expression task) {
  constexpr int kBand = 8;
  Expression peer = takeDigit(task, b.index(schedule.peers[1])), tile = task;
  if (partials || !matrices.batch.empty())
    tile = takeDigit(task, down * across);
  Expression within = takeDigit(tile, across * kBand), top = tile * kBand,
             height = (down - top).apply<arith::MinUIOp>(kBand),
             row = takeDigit(within, height) + top;
  Tuple place(fusion.sizes.size());
  place[matrices.rows] = row * schedule.rows;
  place[matrices.columns] =
      (within * schedule.peers[1] + peer) * schedule.columns;
  for (int axis : llvm::reverse(matrices.batch))
    place[axis] = takeDigit(task, b.getSize(fusion.sizes[axis]));
  place.push_back(partials ? task : b.index(0));
  return place;
}

Tuple ProductKernel::placeStep(Tuple place, Expression step) {
  Expression inner =
      matrices.outer.empty() ? step : takeDigit(step, innerSteps);
  place[matrices.depth] = inner * schedule.depth;
  for (int axis : llvm::reverse(matrices.outer))
    place[axis] = takeDigit(step, b.getSize(fusion.sizes[axis]));
  return place;
}

Tuple ProductKernel::placeField(Tuple place, unsigned number) {
  if (matrices.packed)
    place[matrices.packed->field] = b.index(number);
  return place;
}

/// One for each row or column of the result, or one for all of it.
Value ProductKernel::computeScale(Point &point, Value scale) {
  Tiling tiling = result;
  for (auto [axis, size] : llvm::zip_equal(tiling.axes, tiling.sizes))
    if (findBlock(fusion, scale, axis) % size == 0)
      size = 1;
  Point step(point, getAxes(matrices.depth), point.place);
  step.place = point.place;
  return TileFormula(fusion, scale, tiling, [](Type) { return false; })
      .compute(step, scale, splat(b, tiling, b.getF32FloatAttr(0)), nullptr,
               [&](Value own, Expression, Expression) -> Value {
                 return own.getType().isF32()
                            ? own
                            : b.of(own).cast<arith::ExtFOp>(b.getF32Type());
               });
}

/// All fields are unpacked before any is multiplied, and so share their loads.
template <typename Factor, typename Get>
Factors<Factor> ProductKernel::gather(Point &point, ValueRange tiles, Get get) {
  Factors<Factor> all(matrices.countFields());
  for (auto [place, operand] : llvm::enumerate(operands)) {
    unsigned loads = matrices.countLoads(operand);
    for (auto [number, factors] : llvm::enumerate(all)) {
      std::optional<Point> field;
      if (matrices.packed)
        field.emplace(point, getAxes(matrices.getField()),
                      placeField(point.place, number));
      factors.push_back(
          get(place, number, field ? *field : point,
              tiles.drop_front(number % loads * operand.countTiles())));
    }
    tiles = tiles.drop_front(loads * operand.countTiles());
  }
  return all;
}

template <typename Factor, typename Add>
Tuple ProductKernel::multiplyAll(const Factors<Factor> &all, Tuple sums,
                                 Add add) {
  for (ArrayRef<Factor> factors : all)
    for (auto [sum, other] : llvm::zip(sums, factors.drop_front()))
      sum = schedule.swaps ? add(b, other, factors[0], sum)
                           : add(b, factors[0], other, sum);
  return sums;
}

static Value multiplyTiles(KernelBuilder &b, Value lhs, Value rhs, Value sum) {
  return multiply(b, lhs, rhs, sum);
}

Tuple ProductKernel::startMultiplies(Point &point, ValueRange tiles,
                                     const Tuple &starts) {
  auto get = [&](size_t place, unsigned, Point &at, ValueRange own) {
    return operands[place].get(at, own);
  };
  auto cut = [&](size_t place, unsigned, Point &at, ValueRange own) {
    return cutInThirds(b, operands[place].getTiling(),
                       operands[place].read(at, own));
  };
  if (schedule.takesThirds)
    return multiplyAll(gather<Thirds>(point, tiles, cut), starts,
                       multiplyThirds);
  return multiplyAll(gather<Value>(point, tiles, get), starts, multiplyTiles);
}

Tuple ProductKernel::addBareCodes(Point &point, const Packed &packed,
                                  ValueRange tiles, Tuple sums) {
  // These are loaded while the codes are unpacked and multiplied.
  auto scales = llvm::map_to_vector<3>(llvm::seq(sums.size()), [&](size_t own) {
    return packed.computeFactors(point, result, own);
  });
  Factors<Value> all = gather<Value>(
      point, tiles,
      [&](size_t place, unsigned number, Point &at, ValueRange own) {
        if ((place != 0) != packed.side)
          return operands[place].get(at, own);
        return packed.unpack(b, operands[place].getTiling(),
                             place - packed.side, number, own.front());
      });
  Value zero = splat(b, result, b.getF32FloatAttr(0));
  Tuple added = multiplyAll(all, Tuple(sums.size(), zero), multiplyTiles);
  for (MutableArrayRef<Value> factors : all)
    factors[packed.side] = ones;
  Value ofOnes =
      MmaWaitOp::create(b, multiplyAll(all, {zero}, multiplyTiles)[0], 0);
  for (auto [sum, own, scale] : llvm::zip_equal(sums, added, scales))
    sum = mapElements(
        b, result,
        {sum, MmaWaitOp::create(b, own, 0), scale[0], ofOnes, scale[1]},
        [](ArrayRef<Expression> parts) {
          return parts[1].fma(parts[2], parts[3].fma(parts[4], parts[0]));
        });
  return sums;
}

Tuple ProductKernel::computeScales(Point &point) {
  Tuple scales;
  for (Value scale : matrices.products.front().scales)
    if (scale)
      scales.push_back(computeScale(point, scale));
  return scales;
}

Value ProductKernel::promote(Value sum, Value added, ValueRange scales) {
  Tuple parts = {sum, added};
  llvm::append_range(parts, scales);
  return mapElements(b, result, parts, [&](ArrayRef<Expression> own) -> Value {
    if (schedule.takesThirds)
      return addProductOfThirds(own[0], own[1]);
    if (scales.empty())
      return own[0] + own[1];
    return own[1].fma(scales.size() == 1 ? own[2] : own[2] * own[3], own[0]);
  });
}

Tuple ProductKernel::addStep(Point &point, Value stream, Tuple sums) {
  ValueRange tiles;
  if (stream)
    tiles = RingWaitOp::create(b, stream).getTiles();
  if (const Packed *packed = matrices.findBare())
    return addBareCodes(point, *packed, tiles, sums);
  Tuple starts = sums;
  for (Value &start : starts)
    start = promotes ? splat(b, result, b.getF32FloatAttr(0)) : start;
  Tuple added = startMultiplies(point, tiles, starts);
  // These multiplies stay in flight while the next are started, unless those
  // need the place of an operand.
  bool overlaps = !promotes && areDirect();
  // The scales are loaded while the multiply runs.
  Tuple scales = computeScales(point);
  for (auto [sum, own] : llvm::zip_equal(sums, added)) {
    own = MmaWaitOp::create(b, own, overlaps ? sums.size() : 0);
    sum = promotes ? promote(sum, own, scales) : own;
  }
  return sums;
}

/// Whether wgmma would idle while a step's sum is added, and the registers have
/// room for the sum of a second step.
bool ProductKernel::takesPairs() const {
  constexpr int64_t kMostRegisters = 64, kLeastStages = 4;
  return promotes && areDirect() && !schedule.takesThirds && !matrices.packed &&
         matrices.products.size() == 1 && b.target.has(Feature::Wgmma) &&
         schedule.stages >= kLeastStages &&
         int64_t(schedule.rows) * schedule.columns <=
             kMostRegisters * schedule.threads;
}

/// Each trip starts two steps, and loads the scales of the next two.
Value ProductKernel::addPairs(Point &outer, Value stream, Expression first,
                              Expression pairs, Value zeros) {
  auto atStep = [&](Expression step, auto use) {
    Tuple at = placeStep(outer.place, step + first);
    Point point(outer, getAxes(matrices.outer), at);
    point.place = at;
    use(point);
  };
  auto loadScales = [&](Expression pair) {
    Tuple all;
    for (int own : {0, 1})
      atStep(pair * 2 + own,
             [&](Point &point) { all.append(computeScales(point)); });
    return all;
  };
  auto addPair = [&](Expression pair, Tuple olds) {
    auto turn = InTurnOp::create(b, SmallVector(2, zeros.getType()));
    b.createBlock(&turn.getBody());
    Tuple added;
    for (int own : {0, 1})
      atStep(pair * 2 + own, [&](Point &point) {
        added.append(startMultiplies(
            point, RingWaitOp::create(b, stream).getTiles(), {zeros}));
      });
    YieldOp::create(b, added);
    b.setInsertionPointAfter(turn);
    Tuple news = loadScales((pair + 1).apply<arith::MinUIOp>(pairs - 1));
    Value sum = olds.pop_back_val();
    size_t count = olds.size() / 2;
    for (auto [number, own] : llvm::enumerate(turn.getResults()))
      sum = promote(sum, MmaWaitOp::create(b, own, 1 - number),
                    ArrayRef(olds).slice(number * count, count));
    news.push_back(sum);
    return news;
  };
  auto addAll = [&] {
    Tuple start = loadScales(b.index(0));
    start.push_back(zeros);
    return Tuple{
        b.iterate(b.index(0), pairs, b.index(1), start, addPair).back()};
  };
  return b.choose(pairs > 0, addAll, [&] { return Tuple{zeros}; })[0];
}

/// Each thread loads the factors of its own elements, one term at a time.
Value ProductKernel::sumPlainly(Point &outer, const Contraction &product,
                                Expression first, Expression steps) {
  const Reduction &sum = *product.reduction;
  TileFormula formula(fusion, sum.term, result, [](Type) { return false; });
  auto addTerm = [&](Tuple at, Value old) {
    if (matrices.getTiling(0).hasPlaces() && matrices.getTiling(1).hasPlaces())
      matrices.places->unfold(b, at);
    Point point(outer, getAxes(sum.loops), at);
    point.place = at;
    Expression total;
    return formula.compute(
        point, sum.term, old,
        [&](Point &, ArrayRef<Expression> own) { total = own.front(); },
        [&](Value term, Expression, Expression) { return total + term; });
  };
  Expression depth = b.getSize(matrices.getSize(matrices.depth));
  Expression fields = b.index(matrices.countFields());
  auto addTerms = [&](Expression step, const Tuple &olds) {
    Expression field = matrices.packed ? takeDigit(step, fields) : Expression();
    Tuple at = placeStep(outer.place, step + first);
    if (matrices.packed)
      at[matrices.packed->field] = field;
    Expression from = b.of(at[matrices.depth]),
               to = (from + schedule.depth).apply<arith::MinUIOp>(depth);
    return b.iterate(from, to, b.index(1), olds,
                     [&](Expression k, Tuple own) -> Tuple {
                       at[matrices.depth] = k;
                       return {addTerm(at, own.front())};
                     });
  };
  return b.iterate(b.index(0), steps * fields, b.index(1),
                   splat(b, result, b.getF32FloatAttr(0)), addTerms)[0];
}

void ProductKernel::run(Point &root, Expression task) {
  Tuple place = placeTask(task);
  Expression first = partSteps * place.back(), steps = partSteps;
  if (partials)
    steps = (allSteps - first.apply<arith::MinUIOp>(allSteps))
                .apply<arith::MinUIOp>(partSteps);
  Value stream;
  if (ring)
    stream = createStream(b, ring, steps, [&](Expression step) {
      Tuple at = placeStep(place, step + first), indices;
      for (const TileOperand &operand : operands)
        for (unsigned number : llvm::seq(matrices.countLoads(operand)))
          indices.append(operand.locate(b, placeField(at, number)));
      return indices;
    });
  Point outer(root, getAxes(matrices.batch), place);
  outer.place = place;
  Tuple empty;
  for (const Contraction &product : matrices.products)
    empty.push_back(
        splat(b, result, b.getZeroAttr(getSumType(product.element))));
  Expression pairs = takesPairs() ? steps / 2 : b.index(0);
  if (takesPairs())
    empty = {addPairs(outer, stream, first, pairs, empty.front())};
  Tuple sums = b.iterate(pairs * 2, steps, b.index(1), empty,
                         [&](Expression step, Tuple olds) {
                           Tuple at = placeStep(place, step + first);
                           Point point(outer, getAxes(matrices.outer), at);
                           point.place = at;
                           return addStep(point, stream, olds);
                         });
  if (!promotes)
    for (Value &sum : sums)
      sum = MmaWaitOp::create(b, sum, 0);
  // Past the edges, an operand that is computed may be anything.
  auto counts = [&](Expression row, Expression column) {
    Expression isInside = b.truth(true);
    for (auto [axis, own] : llvm::zip(result.axes, std::array{row, column}))
      if (!areDirect())
        isInside =
            (own + place[axis] < b.getSize(matrices.getSize(axis))) & isInside;
    return isInside;
  };
  for (auto [sum, product] : llvm::zip_equal(sums, matrices.products))
    if (schedule.takesThirds || matrices.findBare())
      sum = repairSum(b, result, sum, counts, [&, &product = product] {
        return sumPlainly(outer, product, first, steps);
      });

  if (partials) {
    for (auto [sum, total, target] :
         llvm::zip_equal(sums, partials->totals, partialTargets))
      AccStoreOp::create(b, sum, target, locate(b, total, result, place));
    return;
  }
  epilogue->store(outer, sums, [&](Point &point, ArrayRef<Expression> totals) {
    for (auto [product, total] : llvm::zip(matrices.products, totals))
      point.finish(*product.reduction, total, /*startsAtZero=*/true);
  });
}

void ProductKernel::launch() {
  auto getSize = [&](Axes axes) { return b.getSize(fusion.getSize(axes)); };
  down = divideUp(b.getSize(matrices.getSize(matrices.rows)),
                  schedule.rows * schedule.peers[0]) *
         schedule.peers[0];
  across = divideUp(b.getSize(matrices.getSize(matrices.columns)),
                    schedule.columns * schedule.peers[1]);
  innerSteps =
      divideUp(b.getSize(matrices.getSize(matrices.depth)), schedule.depth);
  partSteps = allSteps = innerSteps * getSize(getAxes(matrices.outer));
  Expression tasks =
      down * across * schedule.peers[1] * getSize(getAxes(matrices.batch));
  if (partials) {
    partSteps = divideUp(allSteps, partials->parts);
    tasks = tasks * partials->parts;
  }
  Value grid = countWorkgroups(b, tasks, schedule.persists, /*residents=*/1,
                               schedule.getCluster());
  b.launch("product", {grid}, schedule.threads, [&] {
    prepare();
    Point root(b, fusion);
    forEachTask(b, tasks, schedule.persists,
                [&](Expression task) { run(root, task); });
  });
}

void offload::launchProductKernel(KernelBuilder &b, const Fusion &fusion,
                                  const Matrices &matrices,
                                  const ProductSchedule &schedule,
                                  bool promotes, const Partials *partials) {
  ProductKernel(b, fusion, matrices, schedule, promotes, partials).launch();
}
