//===- Map.cpp - The schedules of maps and ordered loops ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/Grouping.h"
#include "Offload/Fuse/Parts.h"
#include "Offload/Schedules/Chooser.h"
#include "Offload/Schedules/Fields.h"
#include "Offload/Schedules/Map/Kernel.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"
#include <deque>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
/// Each result is computed from elements at its own place.
class MapSchedule : public Schedule {
public:
  using Schedule::Schedule;

  Refusal accepts(const Fusion &fusion) const override {
    return fusion.reductions.empty() && !fusion.storesReducedAxes()
               ? ""
               : "it reduces";
  }
  Refusal admits(Joining &joining) const override { return joining.admitMap(); }
  size_t countMostParts() const override { return 256; }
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

/// The same, with reductions that one thread runs in order.
class OrderedSchedule : public MapSchedule {
public:
  using MapSchedule::MapSchedule;

  Refusal accepts(const Fusion &fusion) const override {
    if (!fusion.body->getOps<fuse::RunningOp>().empty() ||
        !fusion.body->getOps<fuse::RankOp>().empty())
      return "it scans or sorts";
    return fusion.storesReducedAxes() ? "it stores results along a reduced axis"
                                      : "";
  }
  Refusal admits(Joining &joining) const override {
    return joining.admitAlone(
        *this, "its first user runs a loop of its own in each thread");
  }
  bool isFallback() const override { return true; }
  size_t countMostParts() const override { return 1; }
};
} // namespace

static bool mayRepeat(HostBuilder &b, const Fusion &fusion) {
  return b.op.getParts().size() == 1 && fusion.reductions.empty() &&
         !MapPart(b, fusion, 1).transposes();
}

SmallVector<DictionaryAttr> MapSchedule::list(HostBuilder &b,
                                              Fusion &fusion) const {
  SmallVector<DictionaryAttr> all;
  if (mayRepeat(b, fusion))
    for (int64_t repeats : {2, 1, 4, 8})
      all.push_back(spellFields(b, {{"repeats", repeats}}));
  return all;
}

/// An upper bound on the bytes of a kernel's arguments that `fusion` needs.
static unsigned countArgumentBytes(const Fusion &fusion) {
  constexpr unsigned kWord = 8;
  unsigned words = 2 * llvm::count_if(fusion.sizes, [](const Size &size) {
                     return !size.getConstant();
                   });
  llvm::SmallDenseSet<Value> seen;
  fusion.body->walk([&](Operation *op) {
    for (Value value : op->getOperands()) {
      if (fusion.body->getParent()->isAncestor(value.getParentRegion()) ||
          matchPattern(value, m_Constant()) || !seen.insert(value).second)
        continue;
      ++words;
      auto type = dyn_cast<MemRefType>(value.getType());
      if (!type || !type.isStrided())
        continue;
      auto [numbers, offset] = type.getStridesAndOffset();
      numbers.push_back(offset);
      llvm::append_range(numbers, type.getShape());
      words += llvm::count_if(numbers, ShapedType::isDynamic);
    }
  });
  return kWord * words;
}

/// A part whose vectors need a check at run time gets a launch of its own.
static void chooseForParts(Chooser &b) {
  constexpr unsigned kMostArgumentBytes = 4000;
  SmallVector<Block *> batch;
  unsigned bytes = 0;
  auto flush = [&] {
    if (batch.size() > 1)
      b.note(Twine(batch.size()) + " parts share a launch");
    if (!batch.empty())
      b.pick(b.getDictionaryAttr({}), {}, std::exchange(batch, {}));
    bytes = 0;
  };
  for (Block *part : getParts(b.op)) {
    Fusion fusion = b.describe(*part);
    if (fusion.getSize(fusion.kept) == 0)
      continue;
    if (b.findWidths(fusion, Tour(fusion).axes).condition) {
      b.splitOff(clonePart(*part));
      continue;
    }
    unsigned own = countArgumentBytes(fusion);
    if (bytes + own > kMostArgumentBytes)
      flush();
    bytes += own;
    batch.push_back(part);
  }
  flush();
}

llvm::Error MapSchedule::choose(Chooser &b, Fusion &fusion,
                                Attribute request) const {
  int64_t repeats = 0;
  if (request && !mayRepeat(b, fusion))
    return llvm::createStringError(
        "this op runs as a transpose or with loops, which take none");
  if (request)
    if (llvm::Error error =
            readFields(request, {{"repeats", &repeats, 1, kMostRepeats}}))
      return error;
  if (b.op.getParts().size() > 1)
    return chooseForParts(b), llvm::Error::success();
  Tour tour(fusion);
  b.withWidths(fusion, tour.axes, [&](unsigned width) {
    MapPart part(b, fusion, width);
    MapPlan plan = part.plan;
    plan.repeats = repeats ? repeats : plan.repeats;
    if (part.staged)
      b.note(
          llvm::formatv("each workgroup transposes {0} elements in its memory",
                        part.staged->countElements()));
    else if (tour.transposes())
      b.note(llvm::formatv("each thread transposes {0} x {0} elements",
                           plan.repeats * plan.width));
    else
      b.note(llvm::formatv("each thread takes {0} x {1} elements", plan.repeats,
                           plan.width));
    b.pick(spellFields(b, {{"width", plan.width}, {"repeats", plan.repeats}}));
  });
  return llvm::Error::success();
}

/// With an empty schedule, each part takes the vectors that surely serve.
llvm::Error MapSchedule::emit(KernelBuilder &b, Fusion &,
                              DictionaryAttr chosen) const {
  int64_t width = 1, repeats = 1;
  if (llvm::Error error =
          readFields(chosen, {{"width", &width, 1, kVectorBytes},
                              {"repeats", &repeats, 1, kMostRepeats}}))
    return error;
  std::deque<Fusion> fusions;
  SmallVector<MapPart, 1> parts;
  for (Block *part : getParts(b.op)) {
    const Fusion &fusion = fusions.emplace_back(b.describe(*part));
    MapPart &own = parts.emplace_back(
        b, fusion,
        chosen.empty() ? b.findWidths(fusion, Tour(fusion).axes).sure : width);
    if (!chosen.empty())
      own.plan.repeats = repeats;
  }
  bool transposes = parts.size() == 1 && parts[0].transposes();
  launchMap(b,
            b.op.getCopies() ? "copy"
            : transposes     ? "transpose"
                             : name,
            parts);
  return llvm::Error::success();
}

const Schedule &offload::getMapSchedule() {
  static const MapSchedule schedule("map", "a map");
  return schedule;
}

const Schedule &offload::getOrderedSchedule() {
  static const OrderedSchedule schedule("ordered", "a map with loops");
  return schedule;
}
