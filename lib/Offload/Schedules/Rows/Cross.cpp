//===- Cross.cpp - Reductions of both rows and columns --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The gradient of a norm's input needs sums along each row, and that of its
// weights sums along each column, of the same operands. Here one kernel reads
// those once. Each workgroup sums the columns of its own rows, and a second
// kernel adds those parts in order.
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Casts.h"
#include "Offload/Schedules/Chooser.h"
#include "Offload/Schedules/Fields.h"
#include "Offload/Schedules/Rows/Model.h"
#include "Target/Rates.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// Shorter rows leave a workgroup too little to load at once, and the sums of
/// longer ones do not fit in its registers.
constexpr int64_t kShortest = 512, kLongest = 8192;
/// With fewer rows, the parts take about as much memory as the operands.
constexpr int64_t kFewestRows = 4096;
constexpr size_t kMostColumnSums = 2;

namespace {
/// Only merging two reductions gives this schedule.
class CrossSchedule : public Schedule {
public:
  CrossSchedule() : Schedule("cross", "a reduction of rows and columns") {}

  Refusal accepts(const Fusion &fusion) const override;
  Refusal admits(Joining &) const override { return "it has no groups"; }
  llvm::Error choose(Chooser &b, Fusion &fusion,
                     Attribute request) const override;
  llvm::Error emit(KernelBuilder &b, Fusion &fusion,
                   DictionaryAttr chosen) const override;
};

/// The fusion as two, which share their formula.
struct Halves {
  explicit Halves(const Fusion &fusion);

  Fusion rows, columns;
};
} // namespace

Halves::Halves(const Fusion &fusion) : rows(fusion), columns(fusion) {
  rows.kept = columns.reduced = fusion.getAllAxes() & ~fusion.reduced;
  columns.kept = fusion.reduced;
  for (Fusion *half : {&rows, &columns}) {
    llvm::erase_if(half->reductions, [&](const Reduction &each) {
      return getAxes(each.loops) != half->reduced;
    });
    llvm::erase_if(half->outputs, [&](const Access &output) {
      return bool(getAxes(output.axes) & rows.kept) != (half == &rows);
    });
  }
}

Refusal CrossSchedule::accepts(const Fusion &fusion) const {
  auto [rows, columns] = Halves(fusion);
  auto needsOnly = [&](const Fusion &half, ValueRange values) {
    return llvm::all_of(fusion.getSlice(values), [&](Value value) {
      return !fusion.findReduction(value.getDefiningOp()) ||
             half.findReduction(value.getDefiningOp());
    });
  };
  auto isPlain = [&](const Fusion &half) {
    return !half.reductions.empty() && needsOnly(half, half.getResults()) &&
           llvm::all_of(half.reductions, [&](const Reduction &each) {
             return each.term && !each.isSearch &&
                    needsOnly(half, fusion.getOperands(each.op));
           });
  };
  if (!isPlain(rows) || !isPlain(columns) || findStages(columns).size() != 1 ||
      rows.reductions.size() + columns.reductions.size() !=
          fusion.reductions.size() ||
      columns.reductions.size() > kMostColumnSums || !fusion.gathers.empty())
    return "its columns need more than two plain reductions";
  int64_t length = fusion.getSize(fusion.reduced).getConstant().value_or(0);
  if (length < kShortest || length > kLongest ||
      estimate(rows.getSize(rows.kept)) < kFewestRows)
    return "one pass pays only for thousands of rows of 512 to 8192 elements";
  return {};
}

llvm::Error CrossSchedule::choose(Chooser &b, Fusion &fusion,
                                  Attribute request) const {
  if (request)
    return llvm::createStringError(
        "a reduction of rows and columns takes none");
  // The elements that a thread holds, in all its rows.
  constexpr int64_t kHeld = 16, kFewestSteps = 4;
  Fusion rows = Halves(fusion).rows;
  int64_t length = estimate(fusion.getSize(fusion.reduced)),
          wave = b.target.getWaveSize();
  b.withWidths(rows, RowAxes(rows).reduced.back(), [&](unsigned width) {
    int64_t each = length <= kUsualThreads * kHeld / 2 ? kHeld / 2 : kHeld,
            threads = llvm::alignTo(
                llvm::divideCeil(length, std::max<int64_t>(each, width)), wave),
            most = getRates(b.target).multiprocessors *
                   std::clamp<int64_t>(2 * kUsualThreads / threads, 1,
                                       kResidentGroups);
    Expression parts =
        (b.getSize(rows.getSize(rows.kept)) / (kFewestSteps * kHeld / each))
            .apply<arith::MaxUIOp>(1)
            .apply<arith::MinUIOp>(most);
    b.note(Twine(threads) + " threads share each row and sum its columns, "
                            "whose parts a further kernel combines in order");
    b.pick(spellFields(b, {{"width", width},
                           {"threads", threads},
                           {"rows", kHeld / each}}),
           {parts, b.index(most * length)});
  });
  return llvm::Error::success();
}

llvm::Error CrossSchedule::emit(KernelBuilder &b, Fusion &fusion,
                                DictionaryAttr chosen) const {
  int64_t width = 1, threads = kUsualThreads, turns = 1;
  if (llvm::Error error = readFields(
          chosen, {{"width", &width, 1, kVectorBytes},
                   {"threads", &threads, b.target.getWaveSize(), kMostThreads},
                   {"rows", &turns, 1, kMostRows}}))
    return error;
  if (b.op.getExtras().size() != 2)
    return llvm::createStringError("it needs the extras of its parts");
  Halves halves(fusion);
  RowAxes axes(halves.rows);
  RowPlan schedule = {
      /*isAcross=*/false,
      {axes.reduced.back(), unsigned(width)},
      unsigned(threads),
      unsigned(threads),
      unsigned(llvm::divideCeil(estimate(fusion.getSize(fusion.reduced)),
                                width * threads)),
      /*peers=*/1,
      unsigned(turns)};
  Partials partials(b, halves.columns);
  launchRowsWithColumns(b, halves.rows, axes, schedule, halves.columns,
                        partials);
  launchMerge(b, halves.columns, partials);
  return llvm::Error::success();
}

const Schedule &offload::getCrossSchedule() {
  static const CrossSchedule schedule;
  return schedule;
}
