//===- Products.cpp - Chooses the schedule of a product -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/PeerStride.h"
#include "Offload/Overrule.h"
#include "Offload/ProductKernel.h"
#include "Target/Rates.h"
#include "Tiles/IR/TileDialect.h"

#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;
using plan::Engine;

/// A line of the cache.
constexpr unsigned kLineBytes = 128;

Engine offload::findEngine(const KernelBuilder &b, Type element,
                           bool isKMajor) {
  plan::Element own = getElement(element, b.options.allowsTf32);
  for (Engine engine : {Engine::Tcgen05, Engine::Wgmma, Engine::MmaSync,
                        Engine::Mfma, Engine::Wmma})
    if (findInstruction(b.target, engine, own) &&
        (engine != Engine::Wgmma || isKMajor || plan::getBytes(own) == 2))
      return engine;
  // 8-bit floats are widened in registers.
  for (Engine engine : {Engine::MmaSync, Engine::Mfma, Engine::Wmma})
    if (own >= plan::Element::E4M3 &&
        findInstruction(b.target, engine, plan::Element::F16))
      return engine;
  return Engine::Plain;
}

/// Whether `engine` keeps only about 14 bits of a sum of `element`.
static bool cutsSums(const Target &target, Engine engine, Type element) {
  return getBytes(element) == 1 && !element.isInteger() &&
         llvm::is_contained({Engine::Wgmma, Engine::MmaSync}, engine) &&
         findInstruction(target, engine, getElement(element, false));
}

static ProductFacts gatherFacts(const KernelBuilder &b, const Fusion &fusion,
                                const Matrices &matrices) {
  Type element = matrices.products.front().element;
  ProductFacts facts = {b.target, Engine::Plain, getBytes(element)};
  for (auto [number, side] : llvm::enumerate(facts.sides)) {
    side = {0, false, true};
    Tiling one = {{number ? matrices.columns : matrices.rows, matrices.depth},
                  {1, 1}};
    for (const Contraction &product :
         ArrayRef(matrices.products).take_front(number ? 2 : 1)) {
      TileOperand operand(fusion, product.sides[number], one);
      side.bytes += operand.getBytes();
      side.isComputed |= !operand.isDirect();
      if (const Access *input = fusion.findInput(product.sides[number]))
        side.isKMajor &=
            findContiguousAxis(*input, one.getAxes()) != one.axes[0];
    }
  }
  facts.engine = findEngine(b, element,
                            facts.sides[0].isKMajor && facts.sides[1].isKMajor);
  facts.products = matrices.products.size();
  for (const Access &output : fusion.outputs)
    facts.resultBytes += getElementBytes(output);
  facts.promotes = matrices.products.front().isScaled() ||
                   cutsSums(b.target, facts.engine, element);
  for (Value scale : matrices.products.front().scales)
    if (scale)
      facts.block =
          std::gcd(facts.block, findBlock(fusion, scale, matrices.depth));
  facts.depth = fusion.sizes[matrices.depth].getConstant().value_or(INT32_MAX);
  return facts;
}

/// The inputs that are loaded as tiles for the rows or for the columns.
static SmallVector<Access *>
findOperands(Fusion &fusion, const Matrices &matrices, unsigned side) {
  SmallVector<Access *> operands;
  for (Access &input : fusion.inputs)
    if (Axes both = matrices.getAxes(side);
        contains(getAxes(input.axes), both) &&
        fitsTile(input.getElementType()) &&
        (findContiguousAxis(input, both) != kNoAxis ||
         input.buffer.strides[matrices.depth].getConstant()))
      operands.push_back(&input);
  return operands;
}

/// `convert` gives a size as a number, or a second one if it is not known.
template <typename T>
static ProductShape<T> getShape(Fusion &fusion, const Matrices &matrices,
                                function_ref<T(Size, double)> convert,
                                function_ref<T(unsigned)> countUsable) {
  constexpr double kUsualBytes = 32;
  auto of = [&](ArrayRef<int> axes) {
    return convert(fusion.getSize(getAxes(axes)), -1);
  };
  auto rate = [&](unsigned side) {
    Size bytes = 0;
    for (const Access *input : findOperands(fusion, matrices, side))
      bytes = input->buffer
                  .strides[orderAxes(*input, matrices.getAxes(side)).front()] *
              getElementBytes(*input);
    return rateAlignment(
        convert(bytes.isMultipleOf(kLineBytes) ? 0 : bytes, kUsualBytes));
  };
  return {of(matrices.batch),
          of(matrices.rows),
          of(matrices.columns),
          of(matrices.depth),
          of(matrices.outer),
          {countUsable(1), countUsable(2), countUsable(4), countUsable(8)},
          {rate(0), rate(1)}};
}

static int64_t countUsuallyUsable(const KernelBuilder &b, unsigned size) {
  return int64_t(size) *
         int64_t(getUsualClusters(getRates(b.target).multiprocessors, size));
}

static ProductShape<double> getKnownShape(const KernelBuilder &b,
                                          Fusion &fusion,
                                          const Matrices &matrices) {
  return getShape<double>(
      fusion, matrices,
      [](Size size, double otherwise) {
        return size.getConstant() ? double(size.factor) : otherwise;
      },
      [&](unsigned size) { return double(countUsuallyUsable(b, size)); });
}

/// Copies `input` into rows that start at lines of the cache, unless those of
/// the matrix of `axes` start at multiples of `bytes`. If it has no rows,
/// the new ones run along `depth`.
static void alignOperand(KernelBuilder &b, Access &input, Axes axes, int depth,
                         unsigned bytes) {
  int inner = findContiguousAxis(input, axes);
  unsigned elements = kLineBytes / getElementBytes(input);
  Expression isAligned =
      inner == kNoAxis
          ? b.truth(false)
          : b.isAligned(input, inner, bytes / getElementBytes(input));
  if (matchPattern(Value(isAligned), m_One()))
    return;
  b.note("an operand whose rows do not start at multiples of " + Twine(bytes) +
         " bytes is "
         "first copied into rows that do");
  inner = inner == kNoAxis ? depth : inner;
  SmallVector<int> order = orderAxes(input, ~axes);
  order.append(listAxes(axes & ~getAxes(inner)));
  order.push_back(inner);
  Buffer padded = {{}, 0, {}, Shape(order.size())};
  Size stride;
  for (auto [axis, own] :
       llvm::reverse(llvm::zip_equal(order, padded.strides))) {
    Size size = input.buffer.sizes[axis];
    padded.sizes.insert(padded.sizes.begin(), size);
    if (axis == inner)
      size = b.sizes.of(Value(divideUp(b.getSize(size), elements))) * elements;
    own = std::exchange(stride, stride * size);
  }
  Size needed = b.sizes.of(Value(b.getSize(stride).unless(isAligned, 0)));
  padded.memref = b.buffers.allocate({needed}, input.getElementType()).memref;
  Value from = b.getView(input, order), to = b.buffers.toMemRef(padded);
  b.when(!isAligned, [&] { linalg::CopyOp::create(b, from, to); });

  if (!matchPattern(Value(isAligned), m_Zero())) {
    SmallVector<int64_t> strides(order.size(), ShapedType::kDynamic);
    strides.back() = 1;
    MemRefType either = MemRefType::Builder(cast<MemRefType>(from.getType()))
                            .setLayout(b.getAttr<StridedLayoutAttr>(
                                ShapedType::kDynamic, strides));
    auto open = [&](Value view) {
      return b.createOrFold<memref::CastOp>(either, view);
    };
    Buffer chosen = b.buffers.get(b.of(open(to)).unless(isAligned, open(from)));
    std::tie(padded.memref, padded.offset) =
        std::tie(chosen.memref, chosen.offset);
    // The schedule follows the strides, and must be known before there is
    // memory.
    for (auto [axis, own] : llvm::zip_equal(order, padded.strides))
      if (own != input.buffer.strides[axis])
        own = b.sizes.of(Value(b.getSize(own).unless(
            isAligned, b.getSize(input.buffer.strides[axis]))));
  }
  input.buffer.memref = padded.memref;
  input.buffer.offset = padded.offset;
  for (auto [axis, own] : llvm::zip_equal(order, padded.strides))
    input.buffer.strides[axis] = own;
}

/// The schedule that a `lane.schedule` asks for, and its number of parts.
static llvm::Expected<std::pair<ProductSchedule, int64_t>>
readSchedule(Attribute given, const ProductFacts &facts) {
  auto fail = [](const Twine &text) { return llvm::createStringError(text); };
  auto fields = dyn_cast<DictionaryAttr>(given);
  auto tile = fields ? fields.getAs<ArrayAttr>("tile") : nullptr;
  SmallVector<int64_t> sizes;
  for (Attribute size : tile ? tile.getValue() : ArrayRef<Attribute>())
    sizes.push_back(getConstantIntValue(size).value_or(0));
  if (sizes.size() != 3 || llvm::any_of(sizes, [](int64_t size) {
        return size < 16 || size > 256 || size % 16 != 0;
      }))
    return fail("it needs tile = [rows, columns, depth], each a multiple of 16 "
                "up to 256");
  int64_t stages = 0, swaps = 0, peers[] = {1, 1}, parts = 1;
  if (llvm::Error error = readFields(given, {{"tile"},
                                             {"swap", &swaps, 0, 1},
                                             {"stages", &stages, 2, 16},
                                             {"row_peers", &peers[0], 1, 4},
                                             {"column_peers", &peers[1], 1, 4},
                                             {"split", &parts, 1, kMostParts}}))
    return error;
  llvm::Expected<ProductSchedule> schedule =
      makeSchedule(facts, sizes[0], sizes[1], sizes[2], swaps);
  if (!schedule)
    return schedule.takeError();
  if (stages > schedule->stages)
    return fail("its stages must be from 2 to " + Twine(schedule->stages));
  if (!llvm::isPowerOf2_64(peers[0] * peers[1]) ||
      peers[0] * peers[1] > kLargestCluster)
    return fail("its row_peers and column_peers must be 1, 2 or 4, with a "
                "product of at most " +
                Twine(kLargestCluster));
  schedule->stages = stages ? stages : schedule->stages;
  schedule->peers = {unsigned(peers[0]), unsigned(peers[1])};
  schedule->splits = parts > 1;
  return std::pair(*schedule, parts);
}

/// Refuses an empty `lane.schedule`, and says what could stand there.
static LogicalResult offerSchedules(KernelBuilder &b, const ProductFacts &facts,
                                    const ProductShape<double> &shape) {
  InFlightDiagnostic error = b.emitError();
  error << "this " << kScheduleAttrName << " is empty";
  for (const ProductSchedule &own : listSchedules(facts, shape))
    error.attachNote(b.getUnknownLoc())
        << "the model lists "
        << own.spell(own.splits ? unsigned(std::max(
                                      countParts(facts, own, shape), 2.0))
                                : 1);
  return error;
}

/// The sides whose operands are worth a copy, as bits, though the chip can load
/// them as they are. That can be known only of static sizes.
static unsigned chooseCopies(const KernelBuilder &b, Fusion &fusion,
                             const Matrices &matrices,
                             const ProductFacts &facts) {
  constexpr double kLaunch = 2, kLeastGain = 1.03;
  if (fusion.schedule || !fusion.getSize(fusion.live).getConstant() ||
      !b.target.has(Feature::Tma))
    return 0;
  auto estimate = [&](unsigned sides) {
    ProductShape<double> shape = getKnownShape(b, fusion, matrices);
    double time = 0;
    for (unsigned side : {0, 1}) {
      if (!(sides >> side & 1))
        continue;
      shape.slowness[side] = 1;
      for (const Access *input : findOperands(fusion, matrices, side))
        time += kLaunch +
                2.0 * double(fusion.getSize(getAxes(input->axes)).factor) *
                    getElementBytes(*input) / getRates(b.target).memoryBytes;
    }
    for (const ProductSchedule &best : chooseSchedules(facts, shape))
      time += estimateTime(facts, best, shape);
    return sides == 0 ? time : time * kLeastGain;
  };
  double times[] = {estimate(0), estimate(1), estimate(2), estimate(3)};
  return llvm::min_element(times) - times;
}

LogicalResult offload::launchProduct(KernelBuilder &b, Fusion &fusion) {
  // Below this many multiplies, a copy's launch costs more than slow loads.
  constexpr int64_t kLeastToAlign = 1 << 21;
  Matrices matrices(fusion);
  if (cutsSums(b.target, gatherFacts(b, fusion, matrices).engine,
               matrices.products.front().element) &&
      !b.options.allowsTf32 && !fusion.isCoarse()) {
    b.emitRemark() << "this product widens its 8-bit floats to f16, as "
                   << b.target.getName()
                   << " would keep only 14 bits of their sums; for full speed, "
                      "round its results to 16 bits, or give the option tf32";
    widenFactors(fusion, matrices.products, b.getF16Type());
  }
  ProductFacts facts = gatherFacts(b, fusion, matrices);
  if (fusion.getSize(fusion.live).getConstant().value_or(INT64_MAX) >=
      kLeastToAlign) {
    auto align = [&](unsigned sides, unsigned bytes) {
      for (unsigned side : {0, 1})
        for (Access *input : findOperands(fusion, matrices, side))
          if (sides >> side & 1)
            alignOperand(b, *input, matrices.getAxes(side), matrices.depth,
                         bytes);
    };
    align(3, kVectorBytes);
    align(chooseCopies(b, fusion, matrices, facts), kLineBytes);
  }

  auto launch = [&](const ProductSchedule &schedule, Value parts, Size bound) {
    b.note((stringify(facts.engine) + " multiplies " + schedule.describe()));
    if (matrices.products.front().isScaled())
      b.note("it multiplies the 8-bit floats unscaled, and each step's sum is "
             "then scaled");
    if (!schedule.splits)
      return launchProductKernel(b, fusion, matrices, schedule, facts.promotes,
                                 nullptr);
    Partials partials(b, fusion, parts, bound,
                      getSumType(matrices.products.front().element));
    launchProductKernel(b, fusion, matrices, schedule, facts.promotes,
                        &partials);
    launchMerge(b, fusion, partials);
  };
  if (auto fields = dyn_cast_if_present<DictionaryAttr>(fusion.schedule);
      fields && fields.empty() && b.options.explain)
    return offerSchedules(b, facts, getKnownShape(b, fusion, matrices));
  if (fusion.schedule) {
    auto given = readSchedule(fusion.schedule, facts);
    if (!given)
      return refuseSchedule(b, given.takeError());
    launch(given->first, b.index(given->second),
           fusion.getSize(fusion.kept) * given->second);
    return success();
  }

  SmallVector<ProductSchedule> schedules =
      chooseSchedules(facts, getKnownShape(b, fusion, matrices));
  if (schedules.empty())
    return b.emitError() << "the operands of this product take more workgroup "
                            "memory than "
                         << b.target.getName()
                         << " has; compute them in an op of their own";
  auto toFloat = [&](Expression number) {
    return number.toI64().cast<arith::UIToFPOp>(b.getF64Type());
  };
  bool isStatic = fusion.getSize(fusion.live).getConstant().has_value();
  if (schedules.size() > 1)
    b.note("the host picks the schedule that is fastest for the sizes");
  auto getCluster = [](const ProductSchedule &own) { return own.getCluster(); };
  SmallVector<unsigned> clusters = llvm::map_to_vector(schedules, getCluster);
  // The schedule for static sizes was chosen for the usual GPU.
  ProductShape<Expression> shape = getShape<Expression>(
      fusion, matrices,
      [&](Size size, double) { return toFloat(b.getSize(size)); },
      [&](unsigned size) {
        bool asks =
            !isStatic && (size == 1 || llvm::is_contained(clusters, size));
        return toFloat(asks ? countClusters(b, size) * size
                            : b.index(countUsuallyUsable(b, size)));
      });
  Expression best = b.index(0), least;
  for (auto [number, schedule] : llvm::enumerate(schedules)) {
    Expression time = estimateTime(facts, schedule, shape);
    if (number != 0)
      best = best.unless(time < least, number);
    least = number == 0 ? time : least.apply<arith::MinNumFOp>(time);
  }
  if (const unsigned *smallest = llvm::min_element(clusters);
      *smallest > kSafeCluster) {
    b.note("where its clusters do not fit in the GPU, it does without");
    ProductSchedule alone = schedules[smallest - clusters.begin()];
    alone.peers = {1, 1};
    best = best.unless(countClusters(b, *smallest) == 0, schedules.size());
    schedules.push_back(alone);
  }
  for (auto [number, schedule] : llvm::enumerate(schedules))
    b.when(schedules.size() == 1 ? b.truth(true) : best == number,
           [&, number = number, &schedule = schedule] {
             Expression parts = countParts(facts, schedule, shape)
                                    .cast<arith::FPToUIOp>(b.getI64Type())
                                    .toIndex();
             // One part alone may have any number of tiles.
             Expression elements =
                 b.getSize(fusion.getSize(fusion.kept)) * parts;
             launch(schedule, parts,
                    b.sizes.of(Value(elements.unless(best != number, 0))));
           });
  return success();
}
