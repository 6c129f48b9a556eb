//===- Batches.cpp - Gives independent maps one launch --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/Group.h"
#include "Offload/Fuse/Marks.h"
#include "Offload/Fuse/Steps.h"
#include "Offload/Schedules/Schedule.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
/// The elements that a write may reach along one dimension.
struct Span {
  bool liesBefore(const Span &other) const {
    Subscript gap = other.first + first * -1;
    return length && gap.terms.empty() && gap.constant >= *length;
  }

  Subscript first;
  std::optional<int64_t> length = 1;
};

struct Box {
  explicit Box(WriteOp write);
  bool misses(const Box &other) const;

  SmallVector<Span, 4> spans;
  bool isApart;
};

class Batch {
public:
  explicit Batch(Editor &editor) : editor(editor) {}
  /// Takes `op` if it is a fusion that may run beside the members, or a view of
  /// their results.
  bool add(Operation *op);
  bool isNeededBy(Operation *op) const;
  void merge();

private:
  bool mayAdd(FusionOp op);

  Editor &editor;
  SmallVector<FusionOp> members;
  SmallVector<Operation *> views;
  /// The results of both.
  DenseSet<Value> pending;
  DenseSet<Value> readOrigins;
  DenseMap<Value, SmallVector<Box, 0>> updates;
};
} // namespace

Box::Box(WriteOp write) : isApart(write.getApart()) {
  for (const Subscript &subscript : getSubscripts(write)) {
    Span &span = spans.emplace_back(Span{subscript.constant});
    for (auto [value, factor] : subscript.terms) {
      auto axis = value.getDefiningOp<AxisOp>();
      if (!axis) {
        span.first = span.first + Subscript(value) * factor;
        continue;
      }
      std::optional<int64_t> size = getConstantIntValue(axis.getSize());
      span.length = span.length && size
                        ? std::optional(*span.length + (*size - 1) * factor)
                        : std::nullopt;
    }
  }
}

bool Box::misses(const Box &other) const {
  return (isApart && other.isApart) ||
         llvm::any_of(llvm::zip_equal(spans, other.spans), [](auto pair) {
           auto &[own, others] = pair;
           return own.liesBefore(others) || others.liesBefore(own);
         });
}

bool Batch::isNeededBy(Operation *op) const {
  return holds(op, [&](Operation *inner) {
    return llvm::any_of(inner->getOperands(),
                        [&](Value own) { return pending.contains(own); });
  });
}

bool Batch::mayAdd(FusionOp op) {
  size_t most = findSchedule(op).countMostParts();
  if (most == 1 || op.getNumResults() == 0 || op.getParts().size() != 1 ||
      op.getRequest() ||
      (!members.empty() && (members.front().getKind() != op.getKind() ||
                            !mayShareKernel(members.front(), op))) ||
      members.size() == most || holds(op, touchesMemory) ||
      llvm::any_of(op.getPart(),
                   [&](Operation &inner) { return isNeededBy(&inner); }) ||
      llvm::any_of(editor.findReadOrigins(op),
                   [&](Value origin) { return updates.contains(origin); }))
    return false;
  for (auto write : op.getPart().getOps<WriteOp>()) {
    Value output = op.getOutputs()[write.getOutput().value_or(0)],
          origin = editor.findOrigin(output);
    bool continues = pending.contains(output);
    if (write.getWhole() && !continues)
      continue;
    if (readOrigins.contains(origin) || continues != updates.contains(origin))
      return false;
    if (continues &&
        (!output.hasOneUse() || !output.getDefiningOp<FusionOp>() ||
         !llvm::all_of(updates[origin], [own = Box(write)](const Box &other) {
           return own.misses(other);
         })))
      return false;
  }
  return true;
}

bool Batch::add(Operation *op) {
  auto fusion = dyn_cast<FusionOp>(op);
  if (fusion ? !mayAdd(fusion)
             : !isView(op) || !pending.contains(op->getOperand(0)))
    return false;
  pending.insert_range(op->getResults());
  if (!fusion)
    return views.push_back(op), true;
  members.push_back(fusion);
  readOrigins.insert_range(editor.findReadOrigins(op));
  for (auto write : fusion.getPart().getOps<WriteOp>())
    if (!write.getWhole())
      updates[editor.findOrigin(
                  fusion.getOutputs()[write.getOutput().value_or(0)])]
          .emplace_back(write);
  return true;
}

void Batch::merge() {
  if (members.size() > 1) {
    Tuple outputs;
    SmallVector<Block *> parts;
    SmallVector<int32_t> lines;
    DenseMap<Value, unsigned> numbers;
    for (FusionOp op : members) {
      for (auto [output, result] :
           llvm::zip_equal(op.getOutputs(), op.getResults())) {
        unsigned number = numbers.lookup_or(output, outputs.size());
        if (number == outputs.size())
          outputs.push_back(output);
        numbers[result] = number;
      }
      for (auto write : op.getPart().getOps<WriteOp>())
        write.setOutput(numbers[op.getResult(write.getOutput().value_or(0))]);
      parts.push_back(&op.getPart());
      llvm::append_range(lines, op.getLines());
    }
    OpBuilder b(members.back());
    FusionOp merged = createLike(b, members.back(), outputs, parts);
    merged.setLines(lines);
    for (Operation *view : views)
      if (editor.isBefore(view, merged))
        editor.moveBefore(view, members.back());
    for (FusionOp op : llvm::reverse(members)) {
      merged.setCopies(merged.getCopies() && op.getCopies());
      for (Value result : op.getResults())
        editor.replace(result, merged.getResult(numbers[result]));
      editor.retire(op);
    }
  }
  members.clear();
  views.clear();
  pending.clear();
  readOrigins.clear();
  updates.clear();
}

/// Moves the maps of single numbers to the start of `run`, level by level. They
/// then share launches, and no longer part the maps that need them.
static void hoistNumbers(Editor &editor, SmallVector<FusionOp> run) {
  constexpr unsigned kMostLevels = 4;
  for (unsigned level = 0; level < kMostLevels && !run.empty(); ++level) {
    Operation *first = run.front();
    llvm::erase_if(run, [&](FusionOp op) {
      if (!op.getPart().getOps<AxisOp>().empty() ||
          (op != first && !editor.hoist(op, first)))
        return false;
      first = op;
      return true;
    });
  }
}

void offload::batchParts(Editor &editor, Block &block) {
  SmallVector<FusionOp> run;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    if (auto map = dyn_cast<FusionOp>(op);
        map && &findSchedule(map) == &getMapSchedule() &&
        !holds(op, touchesMemory))
      run.push_back(map);
    else if (op->getNumRegions() != 0 || touchesMemory(op) ||
             op == &block.back())
      hoistNumbers(editor, std::exchange(run, {}));
  }
  Batch batch(editor);
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    if (batch.add(op))
      continue;
    // To wait for other kernels would keep more tensors alive.
    if (op->getNumRegions() != 0 || batch.isNeededBy(op) ||
        (touchesMemory(op) && !isa<bufferization::ToTensorOp>(op))) {
      batch.merge();
      batch.add(op);
    }
  }
  batch.merge();
}
