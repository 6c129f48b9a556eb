//===- Epilogues.cpp - Maps after a matrix times a vector -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Grouping joins a map that reads each result at its own place. This step takes
// the others: those that write into a cache, read through views, or combine
// rows that lie a fixed distance apart, as a rotary embedding does. Such rows
// become several sums of one place, so that each is still computed only once.
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Fusion.h"
#include "Offload/Analysis/Subscripts.h"
#include "Offload/Fuse/Group.h"
#include "Offload/Fuse/Marks.h"
#include "Offload/Fuse/Parts.h"
#include "Offload/Fuse/Reads.h"
#include "Offload/Fuse/Steps.h"
#include "Offload/HostCode.h"
#include "Offload/Schedules/Schedule.h"
#include "mlir/IR/Matchers.h"

#include <map>
#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// The rows that one place may combine.
constexpr int64_t kMostRows = 4;

/// Folds the masks that are the same at all places, and what they decide.
static void foldMasks(Block &part) {
  for (Operation &op : llvm::make_early_inc_range(part)) {
    CodeBuilder b(op.getLoc(), &op);
    Tuple folded;
    if (auto test = dyn_cast<arith::CmpIOp>(op);
        test && test.getLhs().getType().isIndex() &&
        test.getPredicate() >= arith::CmpIPredicate::slt) {
      auto range = findRange(Subscript::of(test.getLhs()));
      std::optional<int64_t> bound = getConstantIntValue(test.getRhs());
      auto holdsAt = [&](int64_t value) {
        return arith::applyCmpPredicate(test.getPredicate(), APInt(64, value),
                                        APInt(64, bound.value_or(0)));
      };
      if (range && bound && range->first >= 0 &&
          holdsAt(range->first) == holdsAt(range->second))
        folded = {b.truth(holdsAt(range->first))};
    } else if (auto read = dyn_cast<ReadOp>(op); read && read.getMask()) {
      if (matchPattern(read.getMask(), m_One()))
        read.getMaskMutable().clear();
      else if (matchPattern(read.getMask(), m_Zero()) &&
               read.getType().isSignlessIntOrIndexOrFloat())
        folded = {arith::ConstantOp::create(b, b.getZeroAttr(read.getType()))};
    } else if (isa<arith::XOrIOp, arith::AndIOp, arith::SelectOp>(op)) {
      (void)b.tryFold(&op, folded);
    }
    if (!folded.empty())
      op.replaceAllUsesWith(folded);
  }
  eraseUnused(part);
}

namespace {
class EpilogueMerger {
public:
  EpilogueMerger(Editor &editor, FusionOp op)
      : editor(editor), op(op), own(op.getPart(), editor.sizes) {}

  void run();

private:
  bool findUser(Value tensor);
  std::unique_ptr<Block> unroll(CodeBuilder &b);
  bool addSums(Block &part);

  Editor &editor;
  FusionOp op, user;
  Fusion own;
  /// Each after its own users.
  SmallVector<Operation *> views;
};
} // namespace

bool EpilogueMerger::findUser(Value tensor) {
  return llvm::all_of(collectUsers(tensor, views), [&](Operation *each) {
    auto parent = dyn_cast<FusionOp>(each->getParentOp());
    return isa<ReadOp>(each) && (user = user ? user : parent) == parent;
  });
}

/// The user's formula, once for each piece of the axis along which its reads
/// are shifted.
std::unique_ptr<Block> EpilogueMerger::unroll(CodeBuilder &b) {
  int64_t distance = 0, pieces = 1;
  Subscript first;
  for (auto read : user.getPart().getOps<ReadOp>())
    if (std::optional<Subscript> offset = findOffset(read, op)) {
      distance = std::gcd(distance, offset->constant);
      first = *offset;
    }
  Fusion fusion(user.getPart(), editor.sizes);
  Value cut;
  int64_t length = 0;
  for (auto [index, factor] : first.terms)
    if (int axis = fusion.findAxis(index); axis != kNoAxis && factor > 0 &&
                                           distance != 0 &&
                                           distance % factor == 0)
      if (int64_t size = fusion.sizes[axis].getConstant().value_or(0),
          each = distance / factor;
          size > each && size % each == 0 && size / each <= kMostRows)
        std::tie(cut, length, pieces) = std::tuple(index, each, size / each);
  Value size = cut ? b.index(length) : Value();
  auto part = std::make_unique<Block>();
  b.setInsertionPointToEnd(part.get());
  DenseMap<Value, Subscript> known;
  for (Value index : fusion.indices)
    known[index] = Subscript(Value(AxisOp::create(
        b, b.getIndexType(),
        index == cut ? size : index.getDefiningOp<AxisOp>().getSize())));
  for (int64_t piece = 0; piece < pieces; ++piece) {
    IRMapping mapping = cloneFormula(b, user.getPart(), known);
    for (const Access &output : fusion.outputs) {
      DenseMap<Value, Subscript> all = known;
      for (Value lookup : output.lookups)
        all[lookup] = Subscript(mapping.lookup(lookup));
      auto write = cast<WriteOp>(b.clone(*output.op, mapping));
      setSubscripts(write, substitute(getSubscripts(output.op), all));
      write.setWhole(write.getWhole() && pieces == 1);
    }
    if (cut)
      known[cut] = known[cut] + length;
  }
  foldMasks(*part);
  shareValues(*part);
  return part;
}

/// Puts the product's formula in the place of each read of its result.
bool EpilogueMerger::addSums(Block &part) {
  Fusion fusion(part, editor.sizes);
  CodeBuilder b(op.getLoc(), op.getContext());
  b.setInsertionPointAfterValue(fusion.indices.back());
  DenseMap<Value, Subscript> columns;
  for (int axis : listAxes(own.reduced))
    columns[own.indices[axis]] =
        Subscript(b.clone(*own.indices[axis].getDefiningOp())->getResult(0));
  std::map<int64_t, std::pair<Subscript, Value>> sums;
  for (auto read : llvm::to_vector(part.getOps<ReadOp>())) {
    if (editor.findOrigin(read.getSource()) !=
        editor.findOrigin(op.getResult(0)))
      continue;
    std::optional<Subscript> offset = findOffset(read, op);
    auto row = offset && !read.getMask() ? findPlace(read, op) : std::nullopt;
    if (!offset || !row || offset->terms.size() != fusion.indices.size())
      return false;
    auto &[known, sum] =
        sums.try_emplace(offset->constant, *offset, Value()).first->second;
    if (known != *offset)
      return false;
    if (!sum) {
      row->insert_range(columns);
      IRMapping mapping = cloneFormula(b, op.getPart(), *row);
      sum = mapping.lookupOrDefault(own.outputs.front().element);
    }
    read.replaceAllUsesWith(sum);
  }
  shareValues(part);
  eraseUnused(part);
  return guess(fusion.getSize(fusion.kept)) * double(sums.size()) <=
         guess(own.getSize(own.kept));
}

void EpilogueMerger::run() {
  constexpr size_t kMostOps = 256;
  if (op.getNumResults() != 1 || !isWhole(op, 0) || holds(op, touchesMemory) ||
      !findUser(op.getResult(0)) || !user ||
      user->getBlock() != op->getBlock() ||
      &findSchedule(user) != &getMapSchedule() || user.getRequest() ||
      !mayShareKernel(op, user) || holds(user, touchesMemory) ||
      user.getPart().getOps<AxisOp>().empty() ||
      !llvm::hasNItemsOrLess(user.getPart(), kMostOps))
    return;
  SetVector<Value> read = editor.findReadOrigins(op);
  read.insert_range(editor.findReadOrigins(user));
  if (llvm::any_of(editor.findUpdatedOrigins(user),
                   [&](Value origin) { return read.contains(origin); }))
    return;
  CodeBuilder b(op.getLoc(), op);
  std::unique_ptr<Block> part = unroll(b);
  if (!addSums(*part))
    return;
  // It stays beside the other products of its vector, to share their launch.
  Fusion merged(*part, editor.sizes);
  if (!getMatVecSchedule().accepts(merged).empty() ||
      merged.inputs.size() + merged.gathers.size() + merged.outputs.size() >
          kMostOperands ||
      !editor.hoist(user, op->getNextNode()))
    return;
  b.setInsertionPoint(user);
  FusionOp fresh = createLike(b, op, user.getOutputs(), part.release());
  addLines(fresh, user);
  fresh.setReasonsAttr(user.getReasonsAttr());
  for (auto [old, result] :
       llvm::zip_equal(user.getResults(), fresh.getResults()))
    editor.replace(old, result);
  editor.retire(user);
  for (Operation *view : views)
    editor.retire(view);
  editor.retire(op);
}

void offload::absorbEpilogues(Editor &editor) {
  for (auto op : collectHostOps<FusionOp>(editor.function))
    if (op->getBlock() && &findSchedule(op) == &getMatVecSchedule())
      EpilogueMerger(editor, op).run();
}
