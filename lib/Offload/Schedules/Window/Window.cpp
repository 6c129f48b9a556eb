//===- Window.cpp - Reductions over windows that are no product of tiles --===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Contraction.h"
#include "Offload/Fuse/Grouping.h"
#include "Offload/Schedules/Chooser.h"
#include "Offload/Schedules/Fields.h"
#include "Offload/Schedules/Rows/Partials.h"
#include "Offload/Schedules/Window/Box.h"
#include "Offload/Schedules/Window/Kernel.h"
#include "Offload/Schedules/Window/Model.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
/// Depthwise convolutions, pooling, and convolutions of narrow groups.
class WindowSchedule : public Schedule {
public:
  WindowSchedule() : Schedule("window", "a sliding window") {}

  Refusal accepts(const Fusion &fusion) const override;
  Refusal suits(linalg::GenericOp op, const Fusion &fusion) const override;
  Refusal admits(Joining &joining) const override {
    return joining.admitAlone(*this,
                              "its first user slides a window of its own");
  }
  bool takesWindows() const override { return true; }
  bool overwrites(const Fusion &, const Access &) const override {
    return true;
  }

  SmallVector<DictionaryAttr> list(HostBuilder &b,
                                   Fusion &fusion) const override;
  llvm::Error choose(Chooser &b, Fusion &fusion,
                     Attribute request) const override;
  llvm::Error emit(KernelBuilder &b, Fusion &fusion,
                   DictionaryAttr chosen) const override;
};
} // namespace

Refusal WindowSchedule::accepts(const Fusion &fusion) const {
  if (fusion.storesReducedAxes())
    return "it stores results along a reduced axis";
  for (const Reduction &each : fusion.reductions)
    if (!contains(fusion.kept, fusion.getAxes(each.getResult())))
      return "one of its reductions lies within another";
  auto isScalar = [](Type type) { return type.isIntOrIndexOrFloat(); };
  return llvm::all_of(ValueRange(fusion.getResults()).getTypes(), isScalar) &&
                 llvm::all_of(*fusion.body,
                              [&](Operation &op) {
                                return llvm::all_of(op.getResultTypes(),
                                                    isScalar);
                              })
             ? ""
             : "its elements are no plain numbers";
}

Refusal WindowSchedule::suits(linalg::GenericOp, const Fusion &fusion) const {
  constexpr int64_t kLeastOfTile = 8, kMostTaps = 32;
  Axes sliding = fusion.getWindowAxes();
  if (sliding == 0)
    return "it has no window";
  auto isNarrow = [&](Axes set, int64_t least) {
    return fusion.getSize(set & ~sliding).getConstant().value_or(least) < least;
  };
  for (const Reduction &each : fusion.reductions) {
    std::optional<Contraction> product = Contraction::match(fusion, each);
    if (!product)
      continue;
    // The filter lacks the windows, and in its gradient the sum runs over them.
    unsigned image = (product->own[0] & sliding) == 0;
    Axes loops = getAxes(each.loops), places = product->own[image] & sliding;
    bool hasGroups = fusion.kept & ~product->own[0] & ~product->own[1],
         isGradient = guessCount(fusion.getSize(loops & sliding)) >
                          guessCount(fusion.getSize(places)) &&
                      guessCount(fusion.getSize(loops & sliding)) > kMostTaps;
    // A stem has few channels too, but many filters.
    if (!isNarrow(isGradient ? product->own[image] : loops, kLeastOfTile) ||
        !isNarrow(product->own[1 - image], kLeastOfTile << hasGroups))
      return "its channels fill tiles";
  }
  return {};
}

static SmallVector<Field> listFields(WindowPlan &plan) {
  return {{"channels", &plan.channels, 1, kVectorBytes},
          {"filters", &plan.filters, 1, kMostExtent},
          {"columns", &plan.columns, 1, kMostExtent},
          {"rows", &plan.rows, 1, kMostExtent},
          {"unroll", &plan.unroll, 1, kMostUnrolled},
          {"threads", &plan.threads, 32, 1024},
          {"lanes", &plan.lanes, 0, 1024}};
}

/// With those that only the compiler gives.
static SmallVector<Field> listAllFields(WindowPlan &plan) {
  SmallVector<Field> fields = listFields(plan);
  fields.append({{"shares", &plan.shares, 0, 1},
                 {"aligned", &plan.aligned, 0, 1},
                 {"bits", &plan.bits, 32, 64}});
  return fields;
}

static DictionaryAttr spell(Builder &b, ArrayRef<Field> fields) {
  return spellFields(b, llvm::map_to_vector(fields, [](const Field &field) {
                       return std::pair(field.name, *field.value);
                     }));
}

static WindowPlan getHopefulPlan() {
  WindowPlan plan;
  plan.aligned = 1;
  return plan;
}

SmallVector<DictionaryAttr> WindowSchedule::list(HostBuilder &b,
                                                 Fusion &fusion) const {
  constexpr size_t kMostListed = 32;
  WindowAxes axes(fusion);
  SmallVector<DictionaryAttr> all;
  for (RankedPlan &own : rankPlans(b.target, fusion, axes, getHopefulPlan())) {
    SmallVector<Field> fields = listFields(own.plan);
    int64_t parts =
        own.plan.shares ? countParts(b.target, {fusion, axes, own.plan}) : 0;
    if (parts != 0)
      fields.push_back({"split", &parts});
    if (all.size() < kMostListed)
      all.push_back(spell(b, fields));
  }
  return all;
}

static std::string describe(const WindowTiling &tiling) {
  const Fusion &fusion = tiling.fusion;
  const WindowPlan &plan = tiling.plan;
  if (plan.shares)
    return llvm::formatv(
        "{0} threads share each sum, and each takes {1} term(s) of {2} sum(s) "
        "at a time",
        plan.threads / plan.lanes,
        tiling.getExtent(fusion.getAllAxes() & ~fusion.kept),
        tiling.getExtent(fusion.kept));
  int64_t places = tiling.getExtent(getAxes(tiling.axes.places));
  return llvm::formatv(
      "each thread takes {0} place(s) of {1} channel(s), and loads {2} "
      "element(s) at a time",
      places, tiling.getExtent(fusion.kept) / places,
      tiling.getWidth(*tiling.axes.image));
}

/// With no `parts`, a shared sum gets as many as fill the GPU.
static void pick(Chooser &b, WindowTiling tiling, int64_t parts) {
  const Fusion &fusion = tiling.fusion;
  WindowPlan &plan = tiling.plan;
  b.note(plan.bits == 32 ? describe(tiling)
                         : "an image of over 2^31 elements takes indices of 64 "
                           "bits");
  if (plan.shares && parts == 0)
    parts = countParts(b.target, tiling);
  if (parts <= 1)
    return b.pick(spell(b, listAllFields(plan)));
  b.note("the sums are split among workgroups, whose totals a further kernel "
         "combines in order");
  b.pick(spell(b, listAllFields(plan)),
         {b.index(parts), b.getSize(fusion.getSize(fusion.kept) * parts)});
}

llvm::Error WindowSchedule::choose(Chooser &b, Fusion &fusion,
                                   Attribute request) const {
  WindowAxes axes(fusion);
  WindowPlan best = getHopefulPlan();
  int64_t parts = 0;
  if (request) {
    SmallVector<Field> fields = listFields(best);
    fields.push_back({"split", &parts, 1, kMostParts});
    best.unroll = kMostUnrolled / 2;
    best.lanes = -1;
    if (llvm::Error error = readFields(request, fields))
      return error;
    best.shares = parts != 0;
    if (best.lanes < 0)
      best.lanes = chooseLanes(b.target, {fusion, axes, best});
    if (std::string flaw = findFlaw(b.target, {fusion, axes, best});
        !flaw.empty())
      return llvm::createStringError(flaw);
  }
  auto complete = [&](const WindowPlan &like) {
    return request ? like
                   : rankPlans(b.target, fusion, axes, like).front().plan;
  };
  best = complete(best);

  auto pickAligned = [&] {
    b.when(
        fitsVectors(b, {fusion, axes, best}),
        [&] { pick(b, {fusion, axes, best}, parts); },
        [&] {
          WindowPlan plan = best;
          plan.aligned = 0;
          pick(b, {fusion, axes, complete(plan)}, parts);
        });
  };
  Expression isNarrow = fitsNarrowIndices(b, fusion);
  if (matchPattern(Value(isNarrow), m_Zero())) {
    best.bits = 64;
    return pickAligned(), llvm::Error::success();
  }
  // Dynamic sizes are seldom so large, so that kernel is quick to compile.
  b.when(isNarrow, pickAligned, [&] {
    WindowPlan plan = best;
    plan.columns = plan.rows = plan.unroll = 1;
    plan.aligned = 0;
    plan.bits = 64;
    pick(b, {fusion, axes, plan}, parts);
  });
  return llvm::Error::success();
}

llvm::Error WindowSchedule::emit(KernelBuilder &b, Fusion &fusion,
                                 DictionaryAttr chosen) const {
  WindowPlan plan;
  if (llvm::Error error = readFields(chosen, listAllFields(plan)))
    return error;
  plan.bits = plan.bits == 32 ? 32 : 64;
  WindowAxes axes(fusion);
  WindowTiling tiling(fusion, axes, plan);
  if (std::string flaw = findFlaw(b.target, tiling); !flaw.empty())
    return llvm::createStringError(flaw);
  if (!plan.shares || b.op.getExtras().size() != 2)
    return launchWindowKernel(b, tiling, nullptr), llvm::Error::success();
  Partials partials(b, fusion,
                    widenFloat(fusion.reductions.front().term.getType()));
  launchWindowKernel(b, tiling, &partials);
  launchMerge(b, fusion, partials);
  return llvm::Error::success();
}

const Schedule &offload::getWindowSchedule() {
  static const WindowSchedule schedule;
  return schedule;
}
