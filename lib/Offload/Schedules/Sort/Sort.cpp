//===- Sort.cpp - The schedule of sorts and top-k -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Chooser.h"
#include "Offload/Schedules/Fields.h"
#include "Offload/Schedules/Sort/Entries.h"
#include "Target/Rates.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
class SortSchedule : public Schedule {
public:
  SortSchedule() : Schedule("sort", "a sort") {}

  Refusal accepts(const Fusion &fusion) const override {
    return fusion.findSole<fuse::RankOp>() && !fusion.storesReducedAxes()
               ? ""
               : "it is not one sort";
  }
  Refusal admits(Joining &) const override { return "a sort is no group"; }
  bool takesConsumers() const override { return true; }
  llvm::Error choose(Chooser &b, Fusion &fusion,
                     Attribute request) const override;
  llvm::Error emit(KernelBuilder &b, Fusion &fusion,
                   DictionaryAttr chosen) const override;
};
} // namespace

/// The entries that a thread may hold.
static int64_t countSlots(const Entries &entries) {
  return entries.type.getWidth() > 64 ? 8 : 16;
}

/// For rows of up to `length` elements, or of any.
static void pick(Chooser &b, const Entries &entries, int64_t length) {
  int64_t wave = b.target.getWaveSize(), most = countSlots(entries),
          wanted = entries.wanted.getConstant().value_or(kLongestSort);
  if (wanted <= kMostSelected && length > std::max<int64_t>(128, 2 * wanted)) {
    b.note("subgroups stream through each row, and keep its first elements");
    return b.withWidths(entries.fusion, entries.axis, [&](unsigned width) {
      b.pick(spellFields(b, {{"width", width}}));
    });
  }
  if (length > most * kRadixThreads) {
    b.note("each 8 bits of the keys take a launch");
    return b.pick(spellFields(b, {{"slots", most}, {"linked", 1}}));
  }
  if (length > most * 32) {
    b.note("a workgroup sorts each row in its memory");
    return b.pick(spellFields(
        b, {{"slots", llvm::divideCeilSigned(length, kRadixThreads)}}));
  }
  // Stores need a few lanes side by side, and few rows need all the lanes.
  auto all = int64_t(llvm::PowerOf2Ceil(length));
  int64_t rows = entries.rows.getConstant().value_or(INT32_MAX),
          lanes = std::clamp<int64_t>(
              rows < getRates(b.target).multiprocessors * 32 ? all : all / 8,
              std::min<int64_t>(all, 8), wave);
  b.note(llvm::formatv("{0} lanes sort each row in their registers", lanes));
  b.pick(spellFields(
      b, {{"lanes", lanes}, {"slots", llvm::divideCeilSigned(length, lanes)}}));
}

/// A dynamic length gets a kernel for each of a few ranges.
static void chooseFrom(Chooser &b, const Entries &entries, int64_t length) {
  bool selects =
      entries.wanted.getConstant().value_or(kLongestSort) <= kMostSelected;
  if (length > (selects ? 128 : countSlots(entries) * kRadixThreads))
    return pick(b, entries, kLongestSort);
  b.when(
      b.getSize(entries.length) < length + 1, [&] { pick(b, entries, length); },
      [&] { chooseFrom(b, entries, length * (length < 256 ? 8 : 4)); });
}

llvm::Error SortSchedule::choose(Chooser &b, Fusion &fusion,
                                 Attribute request) const {
  if (request)
    return llvm::createStringError("this op runs as a sort, which takes none");
  Entries entries(b, fusion);
  std::string limit = llvm::formatv(
      "a sort or a scatter takes at most {0} elements at a time", kLongestSort);
  std::optional<int64_t> length = entries.length.getConstant();
  if (length && *length > kLongestSort)
    return llvm::createStringError(limit + ", but this has " + Twine(*length));
  if (!length)
    cf::AssertOp::create(b, b.getSize(entries.length) < kLongestSort + 1,
                         limit);
  b.when(b.getSize(entries.length) != 0, [&] {
    if (!entries.type)
      b.pick(b.getDictionaryAttr({}));
    else
      length ? pick(b, entries, *length) : chooseFrom(b, entries, 32);
  });
  return llvm::Error::success();
}

llvm::Error SortSchedule::emit(KernelBuilder &b, Fusion &fusion,
                               DictionaryAttr chosen) const {
  int64_t width = 0, lanes = 0, slots = 1, linked = 0;
  if (llvm::Error error =
          readFields(chosen, {{"width", &width, 1, kVectorBytes},
                              {"lanes", &lanes, 1, b.target.getWaveSize()},
                              {"slots", &slots, 1, 16},
                              {"linked", &linked, 0, 1}}))
    return error;
  Entries entries(b, fusion);
  if (!entries.type)
    launchMergeSort(b, entries);
  else if (width)
    launchSelection(b, entries, width);
  else if (lanes)
    launchSubgroupSort(b, entries, lanes, slots);
  else
    launchRadixSort(b, entries, slots, linked);
  return llvm::Error::success();
}

const Schedule &offload::getSortSchedule() {
  static const SortSchedule schedule;
  return schedule;
}
