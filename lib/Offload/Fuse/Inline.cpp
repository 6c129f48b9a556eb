//===- Inline.cpp - Computes maps where they are read ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Grouping joins ops that walk the same places. Here the subscripts of a read
// are put in for the axes of the map that it reads, so those may be any.
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Fusion.h"
#include "Offload/Fuse/Group.h"
#include "Offload/Fuse/Marks.h"
#include "Offload/Fuse/Reads.h"
#include "Offload/Fuse/Steps.h"
#include "Offload/Schedules/Schedule.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// How often each element may be computed, if that is cheap and if it is not.
constexpr double kMostCheapRepeats = 8, kMostRepeats = 2;
/// The ops of a formula that is repeated, and of one that takes another.
constexpr size_t kMostRepeatedOps = 64, kMostOps = 1024;

/// Whether `fusion` only shifts and compares its indices, as positions and
/// masks do. That costs less than a load, and shows attention which keys to
/// skip.
static bool onlyCounts(const Fusion &fusion) {
  constexpr size_t kLongest = 16;
  return !fusion.indices.empty() &&
         llvm::hasNItemsOrLess(*fusion.body, kLongest) &&
         llvm::all_of(*fusion.body, [&](Operation &op) {
           return isa<AxisOp, WriteOp, arith::AddIOp, arith::SubIOp,
                      arith::CmpIOp, arith::AndIOp, arith::OrIOp,
                      arith::IndexCastOp, arith::ExtSIOp>(op) ||
                  (isa<ReadOp>(op) && fusion.getAxes(op.getResult(0)) == 0);
         });
}

namespace {
class Inliner {
public:
  Inliner(Editor &editor, FusionOp producer)
      : editor(editor), producer(producer),
        fusion(producer.getPart(), editor.sizes), isCount(onlyCounts(fusion)) {}

  /// Empty also if no view or mask comes between, as grouping has then said
  /// why.
  Refusal run();

private:
  Refusal checkUser(ReadOp read);
  Refusal checkCost();
  void inlineAt(ReadOp read);

  Editor &editor;
  FusionOp producer;
  Fusion fusion;
  bool isCount;
  SmallVector<ReadOp> reads;
  /// Each after its users.
  SmallVector<Operation *> views;
};
} // namespace

Refusal Inliner::checkUser(ReadOp read) {
  auto user = cast<FusionOp>(read->getParentOp());
  Block &part = *read->getBlock();
  if (!mayShareKernel(producer, user))
    return "it and a user were not chosen for one fusion";
  if (!findSchedule(user).gathers() &&
      !(isCount &&
        llvm::is_contained({&getAttentionSchedule(), &getScoresSchedule()},
                           &findSchedule(user))))
    return "a product would compute it again for each of its tiles";
  if (!read.getWindows().empty())
    return "it is read through a window";
  if (user->getBlock() != producer->getBlock())
    return "it is read in another block";
  if (Spot::of(read).peelViews().tensor != producer.getResult(0))
    return "it is read in a shape that merges its dimensions";
  if (llvm::range_size(part.getOps<ReadOp>()) + fusion.inputs.size() +
              fusion.gathers.size() >
          kMostOperands ||
      !llvm::hasNItemsOrLess(part, kMostOps))
    return "the kernel that reads it is large enough";
  if (read.getMask() && holds(producer, [&](Operation *op) {
        if (auto own = dyn_cast<ReadOp>(op))
          return !own.getType().isSignlessIntOrIndexOrFloat();
        return isa<tensor::ExtractOp>(op) ||
               !(isa<FusionOp, AxisOp, WriteOp>(op) || isPure(op));
      }))
    return "it could fail where a pad or a concatenation does not read it";
  SetVector<Value> updated = editor.findUpdatedOrigins(user);
  if (llvm::any_of(editor.findReadOrigins(producer),
                   [&](Value origin) { return updated.contains(origin); }))
    return "it reads the tensor that its user updates";
  return {};
}

Refusal Inliner::checkCost() {
  double elements = guess(fusion.getSize(fusion.getAllAxes())), repeats = 0,
         loaded = 0, read = 0;
  for (const Access &input :
       llvm::concat<Access>(fusion.inputs, fusion.gathers))
    loaded += getElementBits(input.element) *
              guess(fusion.getSize(fusion.getAxes(input.element))) / elements;
  for (ReadOp use : reads) {
    Fusion user(*use->getBlock(), editor.sizes);
    double share = guess(user.getSize(user.getVisitedAxes(use))) / elements;
    repeats += share;
    read += std::min(share, 1.0);
  }
  bool cheap = !holds(producer, [](Operation *op) {
    return !isa<FusionOp, AxisOp, WriteOp>(op) && !isCheap(op);
  });
  if (repeats > (cheap ? kMostCheapRepeats : kMostRepeats) ||
      (reads.size() > 1 &&
       !llvm::hasNItemsOrLess(producer.getPart(), kMostRepeatedOps)))
    return "its users would compute each element too often";
  double stored = getElementBits(producer.getResult(0));
  return loaded * read > loaded + stored * (1 + read)
             ? "its users would load more than it saves"
             : "";
}

void Inliner::inlineAt(ReadOp read) {
  CodeBuilder b(read.getLoc(), read);
  const Access &output = fusion.outputs.front();
  DenseMap<Value, Subscript> known;
  for (auto [own, given] : llvm::zip_equal(
           getSubscripts(output.op), Spot::of(read).peelViews().subscripts))
    if (Value axis = own.getValue())
      known[axis] = given;
  IRMapping mapping =
      cloneFormula(b, producer.getPart(), known, read.getMask());
  read.replaceAllUsesWith(mapping.lookupOrDefault(output.element));
  read.erase();
}

Refusal Inliner::run() {
  for (Operation *user : collectUsers(producer.getResult(0), views))
    reads.push_back(dyn_cast<ReadOp>(user));
  if (reads.empty() || llvm::is_contained(reads, ReadOp()))
    return {};
  Refusal refusal;
  bool isNews = !views.empty() || reads.size() > 1 || reads.front().getMask();
  for (ReadOp read : reads)
    if (refusal.empty())
      refusal = checkUser(read);
  if (refusal.empty() && !findMark(producer) && !isCount)
    refusal = checkCost();
  if (!refusal.empty())
    return isNews ? refusal : "";
  SetVector<Block *> parts;
  for (ReadOp read : reads) {
    parts.insert(read->getBlock());
    inlineAt(read);
  }
  for (Block *part : parts) {
    shareReads(*part);
    eraseUnused(*part);
    addLines(cast<FusionOp>(part->getParentOp()), producer);
  }
  for (Operation *view : views)
    editor.retire(view);
  editor.retire(producer);
  return {};
}

void offload::inlineMaps(Editor &editor) {
  auto tryToInline = [&](FusionOp op) {
    if (!op->getBlock() || &findSchedule(op) != &getMapSchedule() ||
        op.getNumResults() != 1 || !isWhole(op, 0) || op.getRequest() ||
        holds(op, touchesMemory))
      return;
    if (Refusal refusal = Inliner(editor, op).run(); !refusal.empty()) {
      op.removeReasonsAttr();
      op.addReason("It is stored, as " + refusal);
    }
  };
  SmallVector<FusionOp> ops = collectHostOps<FusionOp>(editor.function);
  for (FusionOp op : ops)
    if (onlyCounts(Fusion(op.getPart())))
      tryToInline(op);
  llvm::for_each(llvm::reverse(ops), tryToInline);
}
