//===- Padding.cpp - Padding and stuffing without a copy ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Both arrive as an insertion into a fill. One with steps stuffs its source, as
// a transposed convolution does. Which taps then meet real elements depends on
// the remainder of the place, which is its *phase*.
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Fusion.h"
#include "Offload/Fuse/Steps.h"
#include "Offload/Schedules/Schedule.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// Each phase is a launch.
constexpr int64_t kMostPhases = 64;

namespace {
/// A read, in terms of the source of an insertion. Each subscript is still to
/// be divided by its step.
struct Unpadded {
  Spot spot;
  SmallVector<int32_t> windows;
  SmallVector<int64_t> steps;
  TypedAttr fill;
};
} // namespace

/// Whether the only use of `read` is as a factor of the only sum.
static bool isFactor(const Fusion &fusion, ReadOp read) {
  Value value = read;
  while (
      value.hasOneUse() &&
      isa<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(*value.user_begin()))
    value = value.user_begin()->getResult(0);
  if (!value.hasOneUse() || fusion.reductions.size() != 1 ||
      !fusion.reductions.front().isSum())
    return false;
  Operation *product = *value.user_begin();
  return isa<arith::MulFOp, arith::MulIOp>(product) &&
         peelRoundings(fusion.reductions.front().term) == product->getResult(0);
}

/// Whether `subscript` is an axis that is kept, and that only `read` walks
/// within the sum.
static bool isOwnPlace(const Fusion &fusion, ReadOp read,
                       const Subscript &subscript) {
  if (subscript.terms.size() != 1 || subscript.terms[0].second < 0)
    return false;
  Axes own = getAxes(fusion.findAxis(subscript.terms[0].first)) & fusion.kept;
  return own != 0 &&
         llvm::count_if(getSubscripts(read),
                        [&](const Subscript &other) {
                          return llvm::is_contained(
                              llvm::make_first_range(other.terms),
                              subscript.terms[0].first);
                        }) == 1 &&
         llvm::none_of(fusion.inputs, [&](const Access &other) {
           Axes axes = getAxes(other.axes);
           return other.op != read && (axes & own) && (axes & fusion.reduced);
         });
}

static std::optional<Unpadded> unpad(Sizes &sizes, const Fusion &fusion,
                                     ReadOp read) {
  Spot spot = Spot::of(read).peelViews();
  auto insert = spot.tensor.getDefiningOp<tensor::InsertSliceOp>();
  Value splat = insert ? findSplat(insert.getDest()) : Value();
  std::optional<SmallVector<int32_t>> windows = findWindows(read, spot);
  Unpadded result;
  if (!splat || !windows || !matchPattern(splat, m_Constant(&result.fill)) ||
      findSplat(insert.getSource()) ||
      (read.getFill() && read.getFillAttr() != result.fill))
    return std::nullopt;
  result.spot.tensor = insert.getSource();
  llvm::SmallBitVector dropped = insert.getDroppedDims();
  for (auto [dimension, subscript, first, size, step] :
       llvm::enumerate(spot.subscripts, insert.getStaticOffsets(),
                       insert.getMixedSizes(), insert.getStaticStrides())) {
    bool isWindow = llvm::is_contained(*windows, int32_t(dimension)),
         isPadded = sizes.of(size) != sizes.of(spot.tensor, dimension);
    if (first < 0 || step <= 0 ||
        (dropped[dimension] && (isPadded || isWindow)) ||
        (isPadded && !isWindow && !isOwnPlace(fusion, read, subscript)))
      return std::nullopt;
    if (dropped[dimension])
      continue;
    if (isWindow || isPadded)
      result.windows.push_back(int32_t(result.steps.size()));
    result.spot.subscripts.push_back(subscript + -first);
    result.steps.push_back(isPadded ? step : 1);
  }
  bool isStuffed = llvm::product_of(result.steps) > 1;
  if (result.windows.empty() || result.windows.size() > kMostWindows ||
      (windows->empty() && !isStuffed))
    return std::nullopt;
  if (isStuffed && (llvm::product_of(result.steps) > kMostPhases ||
                    !isFactor(fusion, read) ||
                    !(matchPattern(result.fill, m_AnyZeroFloat()) ||
                      matchPattern(result.fill, m_Zero()))))
    return std::nullopt;
  return result;
}

/// Replaces an axis by one with fewer indices, whose size is built by `host`.
/// Gives false if it is known to have none.
static bool thin(CodeBuilder &host, Block &part, Value index, int64_t first,
                 int64_t step) {
  auto axis = index.getDefiningOp<AxisOp>();
  Value count = (host.of(axis.getSize()) + (step - 1 - first)) / step;
  axis.getSizeMutable().assign(count);
  Subscript old = Subscript(index) * step + first;
  CodeBuilder b(axis.getLoc(),
                &*llvm::find_if_not(part, llvm::IsaPred<AxisOp>));
  SmallVector<OpOperand *> computed;
  SetVector<Operation *> accesses;
  for (OpOperand &use : index.getUses())
    if (isComputedWith(use))
      computed.push_back(&use);
    else if (isa<ReadOp, WriteOp>(use.getOwner()))
      accesses.insert(use.getOwner());
  for (OpOperand *use : computed)
    use->set(old.build(b));
  for (Operation *access : accesses)
    setSubscripts(access, substitute(getSubscripts(access), {{index, old}}));
  return !matchPattern(count, m_Zero());
}

/// Turns `op`, a copy of the fusion, into that of one phase. Its read `number`
/// has the subscripts of an `Unpadded`. Gives false if the phase has no places.
static bool keepPhase(FusionOp op, size_t number, ArrayRef<int64_t> steps,
                      ArrayRef<int64_t> phase) {
  Block &part = op.getPart();
  Fusion fusion(part);
  const Access &input = fusion.inputs[number];
  auto read = cast<ReadOp>(input.op);
  CodeBuilder host(op.getLoc(), op);
  bool hasTerms = true;
  for (auto [window, dimension, first] :
       llvm::zip_equal(input.windows, read.getWindows(), phase)) {
    int64_t step = steps[dimension], tap = 0,
            taps = window.tap == kNoAxis
                       ? 1
                       : step / std::gcd(step, window.dilation);
    if (window.place != kNoAxis &&
        !thin(host, part, fusion.indices[window.place], first,
              step / std::gcd(step, window.stride)))
      return false;
    while (tap < taps &&
           (first * window.stride + tap * window.dilation - window.before) %
                   step !=
               0)
      ++tap;
    hasTerms &=
        tap < taps && (window.tap == kNoAxis ||
                       thin(host, part, fusion.indices[window.tap], tap, taps));
  }
  for (auto write : part.getOps<WriteOp>())
    if (write.getWhole()) {
      write.setWhole(false);
      write.setApart(true);
    }
  if (!hasTerms) {
    const Reduction &sum = fusion.reductions.front();
    sum.getResult().replaceAllUsesWith(sum.getInits().front());
    eraseUnused(part);
    settleKind(op);
    return true;
  }
  Subscripts subscripts = getSubscripts(read);
  for (auto [subscript, step] : llvm::zip_equal(subscripts, steps)) {
    subscript.constant /= step;
    for (auto &term : subscript.terms)
      term.second /= step;
  }
  setSubscripts(read, subscripts);
  return true;
}

/// Gives the fusions that replace `op`.
static SmallVector<FusionOp> splitPhases(Editor &editor, FusionOp op,
                                         ReadOp read, ArrayRef<int64_t> steps) {
  Fusion fusion(op.getPart());
  const Access *input = fusion.findInput(read);
  SmallVector<int64_t> counts;
  for (auto [window, dimension] :
       llvm::zip_equal(input->windows, read.getWindows()))
    counts.push_back(window.place == kNoAxis
                         ? 1
                         : steps[dimension] /
                               std::gcd(steps[dimension], window.stride));
  OpBuilder b(op);
  Tuple outputs = op.getOutputs();
  SmallVector<FusionOp> phases;
  for (int64_t number : llvm::seq(llvm::product_of(counts))) {
    FusionOp own =
        createLike(b, op, outputs, clonePart(op.getPart()).release());
    if (!keepPhase(own, input - fusion.inputs.begin(), steps,
                   delinearize(number, computeStrides(counts)))) {
      editor.retire(own);
      continue;
    }
    if (own.getKind() != op.getKind())
      own.removeRequestAttr();
    outputs = own.getResults();
    phases.push_back(own);
  }
  for (auto [old, fresh] : llvm::zip_equal(op.getResults(), outputs))
    editor.replace(old, fresh);
  editor.retire(op);
  return phases;
}

/// Gives the fusions to look at again, as a padded tensor may be padded anew.
static SmallVector<FusionOp> foldPadding(Editor &editor, FusionOp op) {
  const Schedule &schedule = findSchedule(op);
  if (!schedule.takesWindows())
    return {};
  Fusion fusion(op.getPart(), editor.sizes);
  for (const Access &input : fusion.inputs) {
    auto read = cast<ReadOp>(input.op);
    std::optional<Unpadded> own;
    if (getAxes(input.axes) & fusion.reduced)
      own = unpad(editor.sizes, fusion, read);
    if (!own || !schedule.takesFill(own->fill))
      continue;
    bool isStuffed = llvm::product_of(own->steps) > 1;
    // One phase must not see what another has written.
    if (isStuffed && op.getNumResults() != fusion.outputs.size())
      continue;
    ReadOp old = cast<ReadOp>(read->clone());
    read.getSourceMutable().assign(own->spot.tensor);
    setSubscripts(read, own->spot.subscripts);
    read.setWindows(own->windows);
    read.setFillAttr(own->fill);
    bool isAccepted =
        schedule.accepts(Fusion(op.getPart(), editor.sizes)).empty();
    if (!isAccepted) {
      read->setOperands(old->getOperands());
      read.getProperties() = old.getProperties();
    }
    old.erase();
    if (auto producer = own->spot.peelViews().tensor.getDefiningOp<FusionOp>();
        producer && isAccepted) {
      producer.removeReasonsAttr();
      producer.addReason("It is stored, as it is read through a window");
    }
    if (isAccepted)
      return isStuffed ? splitPhases(editor, op, read, own->steps)
                       : SmallVector<FusionOp>{op};
  }
  return {};
}

void offload::foldPadding(Editor &editor) {
  SmallVector<FusionOp> pending = collectHostOps<FusionOp>(editor.function);
  while (!pending.empty())
    pending.append(::foldPadding(editor, pending.pop_back_val()));
}
