//===- Plan.cpp - What is known of a product beforehand -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Product/Plan.h"

#include "Dialect/TileElements.h"
#include "Offload/Schedules/Product/Thirds.h"
#include "Target/Rates.h"
#include "Tiles/IR/TileDialect.h"
#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;
using plan::Engine;

/// Whether `engine` keeps only about 14 bits of a sum of `element`.
static bool cutsSums(const Target &target, Engine engine, Type element) {
  return getBytes(element) == 1 && !element.isInteger() &&
         llvm::is_contained({Engine::Wgmma, Engine::MmaSync}, engine) &&
         findInstruction(target, engine, getElement(element, false));
}

static std::array<int64_t, 2> countRereads(const Fusion &fusion,
                                           const Convolution &convolution) {
  int64_t taps = 1, strides = 1;
  for (const WindowAxis &window : convolution.windows) {
    int64_t own = fusion.getSize(getAxes(window.tap)).getConstant().value_or(3);
    taps *= own;
    strides *= std::min(own, window.stride);
  }
  std::array<int64_t, 2> rereads = {1, 1};
  if (taps == 0)
    return rereads;
  rereads[convolution.side] = taps / strides;
  rereads[1 - convolution.side] = convolution.sumsPlaces ? taps : 1;
  return rereads;
}

/// Whether a tensor map surely takes the tiles of `input`. No stream may load
/// what its kernel writes.
static bool mayStream(const Fusion &fusion, const Access &input,
                      Tiling tiling) {
  constexpr size_t kMostDimensions = 5;
  Packet packet = {findContiguousAxis(input, getAxes(tiling.axes)),
                   kVectorBytes / getElementBytes(input)};
  return fitsTile(input.getElementType()) && input.windows.empty() &&
         input.axes.size() <= kMostDimensions &&
         takesAlignedVectors(input, packet) &&
         (!tiling.hasPlaces() || tiling.places->findRuns(input).size() == 1) &&
         llvm::none_of(fusion.outputs, [&](const Access &output) {
           return findBase(output.view.memref) == findBase(input.view.memref);
         });
}

static ProductFacts gatherFacts(const HostBuilder &b, const Fusion &fusion,
                                const Matrices &matrices) {
  Type element = matrices.products.front().element;
  ProductFacts facts = {b.target, Engine::Plain, getBytes(element)};
  for (auto [number, side] : llvm::enumerate(facts.sides)) {
    side = {0, false, true};
    Tiling one = matrices.getTiling(number);
    for (size_t product : llvm::seq(number ? matrices.products.size() : 1)) {
      TileOperand operand = matrices.getOperand(number, one, product);
      side.loads = matrices.countLoads(operand);
      side.bytes += operand.getBytes() * side.loads;
      side.isComputed |= !operand.isDirect();
      if (const Access *input =
              fusion.findInput(matrices.products[product].sides[number]))
        side.isKMajor &=
            one.hasPlaces()
                ? one.axes[0] == one.places->getAxis()
                : findContiguousAxis(*input, one.getAxes()) != one.axes[0];
    }
  }
  if (matrices.places) {
    const Convolution &own = matrices.places->convolution;
    facts.hasWindows = true;
    facts.rereads = countRereads(fusion, own);
    if (!own.sumsPlaces)
      facts.channels[own.side] =
          own.input->view.sizes[own.channel].getConstant().value_or(0);
  }
  facts.block = matrices.block;
  facts.fields = matrices.countFields();
  if (const Packed *bare = matrices.findBare())
    facts.bareSide = int(bare->side);
  facts.engine =
      plan::findEngine(b.target, getElement(element, b.allowsTf32),
                       facts.sides[0].isKMajor && facts.sides[1].isKMajor);
  facts.products = matrices.products.size();
  for (const Access &output : fusion.outputs)
    facts.resultBytes += getElementBytes(output);
  Tiling result = matrices.getTiling(0);
  result.axes[1] = matrices.columns;
  TileFormula epilogue(fusion, fusion.getResults(), result, fitsAccumulator);
  facts.mayStream = !epilogue.spanning.empty();
  for (const Access *input : epilogue.spanning) {
    facts.residualBytes += getElementBytes(*input);
    facts.mayStream &= mayStream(fusion, *input, result);
  }
  facts.promotes = matrices.products.front().isScaled() ||
                   matrices.findBare() ||
                   cutsSums(b.target, facts.engine, element);
  for (Value scale : matrices.products.front().scales)
    if (scale)
      facts.block =
          std::gcd(facts.block, findBlock(fusion, scale, matrices.depth));
  facts.depth =
      matrices.getSize(matrices.depth).getConstant().value_or(INT32_MAX);
  return facts;
}

static bool widenIfCut(HostBuilder &b, Fusion &fusion, Matrices &matrices) {
  Type element = matrices.products.front().element;
  if (getBytes(element) != 1 || b.allowsTf32 || fusion.isCoarse() ||
      !cutsSums(b.target, gatherFacts(b, fusion, matrices).engine, element))
    return false;
  widenFactors(fusion, matrices.products, b.getF16Type());
  return true;
}

/// On a small chip, the tiles for all fields of packed weights may not fit.
static Matrices findMatrices(HostBuilder &b, const Fusion &fusion) {
  Matrices matrices(fusion);
  if (!matrices.packed)
    return matrices;
  ProductFacts facts = gatherFacts(b, fusion, matrices);
  bool fits = isAsynchronous(facts.engine) ||
              llvm::expectedToOptional(
                  makeSchedule(facts, 32, 32, std::max(16U, 64 / facts.fields),
                               facts.bareSide == 1));
  return fits ? matrices : Matrices(fusion, /*mayPack=*/false);
}

ProductPlan::ProductPlan(HostBuilder &b, Fusion &fusion)
    : b(b), fusion(fusion), matrices(findMatrices(b, fusion)),
      widens(widenIfCut(b, fusion, matrices)),
      facts(gatherFacts(b, fusion, matrices)) {}

bool ProductPlan::mayTakeThirds() const {
  return takesThirds(b.target) && !matrices.packed &&
         llvm::all_of(matrices.products, [](const Contraction &product) {
           return product.element.isF32();
         });
}

ProductFacts ProductPlan::getFacts(bool takesThirds) const {
  ProductFacts own = facts;
  if (!takesThirds)
    return own;
  own.engine = plan::findEngine(b.target, plan::Element::BF16);
  own.elementBytes = plan::getBytes(plan::Element::BF16);
  own.takesThirds = own.promotes = true;
  for (ProductFacts::Side &side : own.sides)
    side.isComputed = true;
  return own;
}

SmallVector<Access *> ProductPlan::findOperands(unsigned side) const {
  SmallVector<Access *> operands;
  for (Access &input : fusion.inputs)
    if (Axes both = matrices.getAxes(side);
        contains(fusion.getAxes(input.element), both) &&
        fitsRing(input.getElementType()) &&
        (matrices.getTiling(side).hasPlaces() ||
         findContiguousAxis(input, both) != kNoAxis ||
         input.view.strides[matrices.depth].getConstant()))
      operands.push_back(&input);
  return operands;
}

SmallVector<int> ProductPlan::orderOperand(const Access &input,
                                           unsigned side) const {
  Tiling tiling = matrices.getTiling(side);
  Axes own = tiling.getAxes();
  if (!tiling.hasPlaces()) {
    int inner = findContiguousAxis(input, own);
    inner = inner == kNoAxis ? matrices.depth : inner;
    SmallVector<int> order = orderAxes(input, ~own);
    order.append({tiling.axes[tiling.axes[0] == inner], inner});
    return order;
  }
  const Places &places = *tiling.places;
  SetVector<int> order;
  for (int axis : places.counted) {
    for (const WindowAxis &window : input.windows)
      if (axis == window.place || axis == window.tap)
        axis = window.axis;
    if (llvm::is_contained(input.axes, axis))
      order.insert(axis);
  }
  int inner = tiling.axes[tiling.axes[0] == places.getAxis()];
  order.insert_range(input.axes);
  order.remove(inner);
  order.insert(inner);
  return llvm::to_vector(order);
}

/// `convert` gives a size as a number, or a second one if it is not known.
template <typename T>
static ProductShape<T> getShape(const ProductPlan &plan,
                                function_ref<T(Size, double)> convert,
                                function_ref<T(unsigned)> countUsable) {
  constexpr double kUsualBytes = 32;
  const Matrices &matrices = plan.matrices;
  auto of = [&](ArrayRef<int> axes) {
    return convert(plan.fusion.getSize(getAxes(axes)), -1);
  };
  auto rate = [&](unsigned side) {
    Size bytes = 0;
    for (const Access *input : plan.findOperands(side))
      bytes = input->view.strides[plan.orderOperand(*input, side).end()[-2]] *
              getElementBytes(*input);
    return rateAlignment(
        convert(bytes.isMultipleOf(kLineBytes) ? 0 : bytes, kUsualBytes));
  };
  return {of(matrices.batch),
          convert(matrices.getSize(matrices.rows), -1),
          convert(matrices.getSize(matrices.columns), -1),
          convert(matrices.getSize(matrices.depth), -1),
          of(matrices.outer),
          {countUsable(1), countUsable(2), countUsable(4), countUsable(8)},
          {rate(0), rate(1)}};
}

static int64_t countUsuallyUsable(const HostBuilder &b, unsigned size) {
  return int64_t(size) *
         int64_t(getUsualClusters(getRates(b.target).multiprocessors, size));
}

ProductShape<double> ProductPlan::getKnownShape() const {
  return getShape<double>(
      *this,
      [](Size size, double otherwise) {
        return size.getConstant() ? double(size.factor) : otherwise;
      },
      [&](unsigned size) { return double(countUsuallyUsable(b, size)); });
}

ProductShape<Expression>
ProductPlan::buildShape(ArrayRef<unsigned> clusters) const {
  auto toFloat = [&](Expression number) {
    return number.toI64().cast<arith::UIToFPOp>(b.getF64Type());
  };
  bool isStatic = fusion.getSize(fusion.getAllAxes()).getConstant().has_value();
  return getShape<Expression>(
      *this, [&](Size size, double) { return toFloat(b.getSize(size)); },
      [&](unsigned size) {
        bool asks =
            !isStatic && (size == 1 || llvm::is_contained(clusters, size));
        return toFloat(asks ? countClusters(b, size) * size
                            : b.index(countUsuallyUsable(b, size)));
      });
}
