//===- Product.cpp - The schedule of products -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/PeerStride.h"
#include "Dialect/TileElements.h"
#include "Offload/Fuse/Parts.h"
#include "Offload/Schedules/Fields.h"
#include "Offload/Schedules/Product/Alignment.h"
#include "Offload/Schedules/Product/Plan.h"
#include "Offload/Schedules/Product/Tiles.h"
#include "Support/Remarks.h"
#include "Target/Rates.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
/// Up to three products that share an operand, and maps before and after them.
class MatrixSchedule : public TileSchedule {
public:
  MatrixSchedule() : TileSchedule("product", "a product") {}

  Refusal accepts(const Fusion &fusion) const override {
    SmallVector<Contraction, 2> products = findProducts(fusion);
    if (products.empty())
      return "the reductions are not up to three products of one shape that "
             "share an operand";
    StringRef refusal = Convolution::refuse(fusion, products);
    return refusal.empty() ? checkAccesses(fusion) : refusal.str();
  }
  bool takesWindows() const override { return true; }
  bool takesFill(TypedAttr fill) const override {
    return matchPattern(fill, m_PosZeroFloat()) || matchPattern(fill, m_Zero());
  }
  /// An element may be loaded again for each further result.
  bool overwrites(const Fusion &fusion, const Access &) const override {
    return fusion.outputs.size() == 1;
  }

  SmallVector<DictionaryAttr> list(HostBuilder &b,
                                   Fusion &fusion) const override;
  llvm::Error choose(Chooser &b, Fusion &fusion,
                     Attribute request) const override;
  llvm::Error emit(KernelBuilder &b, Fusion &fusion,
                   DictionaryAttr chosen) const override;
};
} // namespace

static DictionaryAttr spell(Builder &b, const ProductSchedule &schedule,
                            int64_t parts = 1) {
  NamedAttrList fields(spellFields(b, {{"swap", schedule.swaps},
                                       {"stages", schedule.stages},
                                       {"row_peers", schedule.peers[0]},
                                       {"column_peers", schedule.peers[1]},
                                       {"split", parts}}));
  if (schedule.takesThirds)
    fields.set("thirds", b.getI64IntegerAttr(1));
  fields.set("tile", b.getI64ArrayAttr(
                         {schedule.rows, schedule.columns, schedule.depth}));
  return fields.getDictionary(b.getContext());
}

/// The schedule that a `lane.schedule` asks for, and its number of parts.
static llvm::Expected<std::pair<ProductSchedule, int64_t>>
readSchedule(Attribute given, const ProductPlan &plan) {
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
  int64_t stages = 0, swaps = 0, peers[] = {1, 1}, parts = 1, thirds = 0;
  if (llvm::Error error = readFields(given, {{"tile"},
                                             {"swap", &swaps, 0, 1},
                                             {"stages", &stages, 2, 16},
                                             {"row_peers", &peers[0], 1, 4},
                                             {"column_peers", &peers[1], 1, 4},
                                             {"split", &parts, 1, kMostParts},
                                             {"thirds", &thirds, 0, 1}}))
    return error;
  if (thirds && !plan.mayTakeThirds())
    return fail("thirds need operands of f32, and a matrix unit that takes all "
                "values of bf16");
  llvm::Expected<ProductSchedule> schedule = makeSchedule(
      plan.getFacts(thirds), sizes[0], sizes[1], sizes[2], swaps, stages);
  if (!schedule)
    return schedule.takeError();
  if (!llvm::isPowerOf2_64(peers[0] * peers[1]) ||
      peers[0] * peers[1] > kLargestCluster)
    return fail("its row_peers and column_peers must be 1, 2 or 4, with a "
                "product of at most " +
                Twine(kLargestCluster));
  schedule->peers = {unsigned(peers[0]), unsigned(peers[1])};
  schedule->splits = parts > 1;
  return std::pair(*schedule, parts);
}

/// One for each way to multiply.
static std::vector<ProductFacts> listFacts(const ProductPlan &plan) {
  std::vector<ProductFacts> all = {plan.facts};
  if (plan.mayTakeThirds())
    all.push_back(plan.getFacts(/*takesThirds=*/true));
  return all;
}

SmallVector<DictionaryAttr> MatrixSchedule::list(HostBuilder &b,
                                                 Fusion &fusion) const {
  ProductPlan plan(b, fusion);
  ProductShape<double> shape = plan.getKnownShape();
  SmallVector<std::pair<double, DictionaryAttr>, 0> all;
  for (const ProductFacts &facts : listFacts(plan))
    for (const ProductSchedule &own : listSchedules(facts, shape))
      all.emplace_back(
          estimateMean(facts, own, shape),
          spell(b, own,
                own.splits
                    ? int64_t(std::max(countParts(facts, own, shape), 2.0))
                    : 1));
  llvm::stable_sort(all, llvm::less_first());
  return llvm::to_vector(llvm::make_second_range(all));
}

/// `chooseSchedules`, which the layers of a model ask the same again and again.
static SmallVector<ProductSchedule>
findBest(Chooser &b, const ProductFacts &facts,
         const ProductShape<double> &shape) {
  using Key = std::pair<std::vector<int64_t>, std::vector<double>>;
  using Memo = std::map<Key, SmallVector<ProductSchedule>>;
  if (!b.memo->has_value())
    *b.memo = Memo();
  Key key = {{int(facts.engine), facts.elementBytes, facts.products,
              facts.resultBytes, facts.promotes, facts.depth, facts.block,
              facts.hasWindows, facts.rereads[0], facts.rereads[1],
              facts.channels[0], facts.channels[1], facts.residualBytes,
              facts.mayStream, facts.takesThirds, facts.fields, facts.bareSide},
             {shape.batch, shape.rows, shape.columns, shape.depth, shape.outer,
              shape.slowness[0], shape.slowness[1]}};
  for (const ProductFacts::Side &side : facts.sides)
    key.first.insert(key.first.end(),
                     {side.bytes, side.isComputed, side.isKMajor, side.loads});
  auto [entry, isNew] = llvm::any_cast<Memo>(b.memo)->try_emplace(key);
  if (isNew)
    entry->second = chooseSchedules(facts, shape);
  return entry->second;
}

static ProductFacts chooseFacts(Chooser &b, const ProductPlan &plan) {
  ProductShape<double> shape = plan.getKnownShape();
  return *llvm::min_element(
      listFacts(plan), [&](const ProductFacts &lhs, const ProductFacts &rhs) {
        return estimateMean(lhs, findBest(b, lhs, shape), shape) <
               estimateMean(rhs, findBest(b, rhs, shape), shape);
      });
}

/// Products that only share an operand have narrow tiles. This gives each a
/// kernel of its own, if the model finds that faster.
static bool splitSiblings(Chooser &b, const ProductPlan &plan) {
  // The model overrates launches, as each overlaps with the one before.
  constexpr double kLeastGain = 1.12;
  const Fusion &fusion = plan.fusion;
  size_t count = fusion.reductions.size();
  SmallVector<const Reduction *> owners;
  for (const Access &output : fusion.outputs) {
    const Reduction *&owner = owners.emplace_back();
    for (Value value : fusion.getSlice(output.element))
      if (const Reduction *own = fusion.findReduction(value.getDefiningOp());
          own && std::exchange(owner, own))
        return false;
  }
  ProductFacts facts = chooseFacts(b, plan), alone = facts;
  alone.products = 1;
  alone.sides[1].bytes /= count;
  alone.resultBytes = llvm::divideCeil(alone.resultBytes, count);
  alone.residualBytes = llvm::divideCeil(alone.residualBytes, count);
  ProductShape<double> shape = plan.getKnownShape();
  if (count == 1 || llvm::is_contained(owners, nullptr) ||
      kLeastGain * estimateMean(facts, findBest(b, facts, shape), shape) <=
          double(count) * estimateMean(alone, findBest(b, alone, shape), shape))
    return false;
  b.op.addReason(
      "It shares an operand with other products, but the model finds "
      "a kernel for each faster");
  for (const Reduction &reduction : fusion.reductions) {
    std::unique_ptr<Block> part = clonePart(*fusion.body);
    for (auto [write, owner] :
         llvm::zip_equal(llvm::to_vector(part->getOps<WriteOp>()), owners))
      if (owner != &reduction)
        write.erase();
    eraseUnused(*part);
    b.splitOff(std::move(part));
  }
  return true;
}

static double countElements(const Access &input) {
  double count = 1;
  for (int axis : input.axes)
    count *= guess(input.view.sizes[axis]);
  return count;
}

/// The sides whose operands are worth a copy, as bits, though the chip can load
/// them as they are. That can be known only of static sizes.
static unsigned chooseCopies(Chooser &b, const ProductPlan &plan) {
  const Fusion &fusion = plan.fusion;
  constexpr double kLaunch = 2, kLeastGain = 1.03;
  if (b.op.getRequest() || !fusion.getSize(fusion.getAllAxes()).getConstant() ||
      !b.target.has(Feature::Tma) || plan.matrices.places)
    return 0;
  ProductFacts facts = chooseFacts(b, plan);
  auto estimate = [&](unsigned sides) {
    ProductShape<double> shape = plan.getKnownShape();
    double time = 0;
    for (unsigned side : {0, 1}) {
      if (!(sides >> side & 1))
        continue;
      shape.slowness[side] = 1;
      for (const Access *input : plan.findOperands(side))
        time += kLaunch + 2.0 * countElements(*input) *
                              getElementBytes(*input) /
                              getRates(b.target).memoryBytes;
    }
    for (const ProductSchedule &best : findBest(b, facts, shape))
      time += estimateTime(facts, best, shape);
    return sides == 0 ? time : time * kLeastGain;
  };
  double times[] = {estimate(0), estimate(1), estimate(2), estimate(3)};
  return llvm::min_element(times) - times;
}

/// Whether a descriptor can take `input` as it lies, however slowly.
static Expression isDescribable(Chooser &b, const Places &places,
                                const Access &input) {
  if (input.windows.empty())
    return b.truth(places.findRuns(input).size() == 1);
  Expression result = b.truth(true);
  for (int axis : places.getShifting())
    result = b.truth(input.view.strides[places.convolution.channel] == 1) &
             (Expression(b, b.getSize(input.view.strides[axis])) > -1) & result;
  return result;
}

static void alignOperands(Chooser &b, const ProductPlan &plan) {
  // Below this many multiplies, a copy's launch costs more than slow loads.
  constexpr int64_t kLeastToAlign = 1 << 21;
  const Fusion &fusion = plan.fusion;
  bool isSmall =
      fusion.getSize(fusion.getAllAxes()).getConstant().value_or(INT64_MAX) <
      kLeastToAlign;
  auto align = [&](unsigned sides, unsigned bytes) {
    for (unsigned side : {0, 1})
      for (Access *input : plan.findOperands(side)) {
        Tiling tiling = plan.matrices.getTiling(side);
        Value maySuit = tiling.hasPlaces()
                            ? isDescribable(b, *tiling.places, *input)
                            : b.truth(true);
        if ((sides >> side & 1) && !(isSmall && matchPattern(maySuit, m_One())))
          alignOperand(b, *input, plan.orderOperand(*input, side), bytes,
                       maySuit);
      }
  };
  align(3, kVectorBytes);
  if (!isSmall)
    align(chooseCopies(b, plan), kLineBytes);
}

static void pick(Chooser &b, const ProductPlan &plan,
                 const ProductSchedule &schedule, Value parts, Value bound) {
  b.note(stringify(plan.getFacts(schedule.takesThirds).engine) +
         " multiplies " + schedule.describe());
  if (plan.matrices.places)
    b.note(plan.matrices.places->convolution.sumsPlaces
               ? "it sums over the places of windows"
               : "one operand is read through windows");
  if (const std::optional<Packed> &packed = plan.matrices.packed)
    b.note("each step loads packed weights once, for " + Twine(packed->fields) +
           " multiplies" + (packed->isBare() ? " of bare codes" : ""));
  if (plan.matrices.products.front().isScaled())
    b.note("it multiplies the 8-bit floats unscaled, and each step's sum is "
           "then scaled");
  b.pick(spell(b, schedule), schedule.splits ? Tuple{parts, bound} : Tuple());
}

static void pickFastest(Chooser &b, const ProductPlan &plan,
                        SmallVector<ProductSchedule> schedules) {
  ProductFacts facts = plan.getFacts(schedules.front().takesThirds);
  if (schedules.size() > 1)
    b.note("the host picks the schedule that is fastest for the sizes");
  SmallVector<unsigned> clusters = llvm::map_to_vector(
      schedules, [](const ProductSchedule &own) { return own.getCluster(); });
  ProductShape<Expression> shape = plan.buildShape(clusters);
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
  OpBuilder::InsertionGuard guard(b);
  for (auto [number, schedule] : llvm::enumerate(schedules)) {
    scf::IfOp branch;
    if (number + 1 != schedules.size()) {
      branch = scf::IfOp::create(b, best == number, /*withElseRegion=*/true);
      b.setInsertionPoint(branch.thenYield());
    }
    Expression parts = countParts(facts, schedule, shape)
                           .cast<arith::FPToUIOp>(b.getI64Type())
                           .toIndex();
    // One part alone may have any number of tiles.
    Expression elements =
        b.getSize(plan.fusion.getSize(plan.fusion.kept)) * parts;
    pick(b, plan, schedule, parts, elements.unless(best != number, 0));
    if (branch)
      b.setInsertionPoint(branch.elseYield());
  }
}

static llvm::Error pickSchedules(Chooser &b, const ProductPlan &plan,
                                 Attribute request) {
  if (request) {
    auto given = readSchedule(request, plan);
    if (!given)
      return given.takeError();
    pick(b, plan, given->first, b.index(given->second),
         b.getSize(plan.fusion.getSize(plan.fusion.kept) * given->second));
    return llvm::Error::success();
  }
  SmallVector<ProductSchedule> schedules =
      findBest(b, chooseFacts(b, plan), plan.getKnownShape());
  if (schedules.empty())
    return llvm::createStringError(
        "the operands of this product take more workgroup memory than " +
        b.target.getName() + " has; compute them in an op of their own");
  pickFastest(b, plan, schedules);
  return llvm::Error::success();
}

llvm::Error MatrixSchedule::choose(Chooser &b, Fusion &fusion,
                                   Attribute request) const {
  if (StringRef refusal = Convolution::refuse(fusion, findProducts(fusion));
      !refusal.empty())
    return llvm::createStringError("this cannot run as a product, as " +
                                   refusal);
  ProductPlan plan(b, fusion);
  if (!request && splitSiblings(b, plan))
    return llvm::Error::success();
  if (plan.widens)
    emitFallback(b.getLoc(), Stage::Offload, "WidenedProduct")
        << "this product widens its 8-bit floats to f16, as "
        << b.target.getName()
        << " would keep only 14 bits of their sums; for full speed, round its "
           "results to 16 bits, or give the option tf32";
  alignOperands(b, plan);
  SmallVector<std::array<Value, 2>> copies;
  for (Access &output : fusion.outputs)
    if (auto copy =
            plan.matrices.places ? std::nullopt : alignResult(b, output))
      copies.push_back(*copy);
  if (llvm::Error error = pickSchedules(b, plan, request))
    return error;
  for (auto [from, to] : copies)
    b.enqueue(createCopy(b, b.sizes, from, to));
  return llvm::Error::success();
}

llvm::Error MatrixSchedule::emit(KernelBuilder &b, Fusion &fusion,
                                 DictionaryAttr chosen) const {
  ProductPlan plan(b, fusion);
  auto given = readSchedule(chosen, plan);
  if (!given)
    return given.takeError();
  std::optional<Partials> partials;
  if (b.op.getExtras().size() == 2)
    partials.emplace(b, fusion,
                     getSumType(plan.matrices.products.front().element));
  launchProductKernel(b, fusion, plan.matrices, given->first,
                      plan.getFacts(given->first.takesThirds).promotes,
                      partials ? &*partials : nullptr);
  if (partials)
    launchMerge(b, fusion, *partials);
  return llvm::Error::success();
}

const Schedule &offload::getProductSchedule() {
  static const MatrixSchedule schedule;
  return schedule;
}
