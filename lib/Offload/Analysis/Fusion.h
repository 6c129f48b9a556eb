//===- Fusion.h - What a fusion's formula does ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_ANALYSIS_FUSION_H
#define LANEWISE_LIB_OFFLOAD_ANALYSIS_FUSION_H

#include "Dialect/Kinds.h"
#include "Offload/Analysis/Axes.h"
#include "Offload/Analysis/Casts.h"
#include "Offload/Analysis/Views.h"
#include "Offload/IR/FuseDialect.h"

namespace mlir::lane::offload {

/// A dimension of a read whose subscript is
/// `place * stride + tap * dilation - before`.
struct WindowAxis {
  /// An axis that is kept, and one that is reduced. Either may be missing.
  int place = kNoAxis, tap = kNoAxis;
  int64_t stride = 1, dilation = 1, before = 0;
  /// Once it is described: the further axis that stands for the dimension.
  int axis = kNoAxis;
};

/// The dimensions of one read that may have windows.
constexpr size_t kMostWindows = 3;

/// A read or a write.
struct Access {
  Type getElementType() const { return element.getType(); }
  /// The places and the taps of its windows.
  Axes getWindowAxes() const;

  Operation *op = nullptr;
  /// The axes in its subscripts. Once it is described, each of `lookups` and
  /// `windows` comes first as a further axis, which no other access has, and
  /// the axes of the windows are left out.
  SmallVector<int> axes;
  /// What is loaded, or is to be stored.
  Value element;
  /// The other values of the formula that its subscripts have, and its mask.
  Tuple lookups;
  Value mask;
  /// Once it is described: the memory, with a stride for each axis.
  View view;
  /// What is added to the index along some axes. A masked read may start before
  /// its memory, where no view can.
  llvm::SmallDenseMap<int, Size, 2> shifts;
  SmallVector<WindowAxis, 0> windows;
  /// The element where a window lies outside the memory. Null if none does.
  TypedAttr fill;
};

/// Some values that are carried through all steps of some axes.
struct Reduction {
  ValueRange getInits() const;
  Value getResult() const { return op->getResult(0); }
  bool isSum() const { return term && !isSearch && kind == Kind::ADD; }

  /// A `lane_fuse.reduce`, `fold`, `running` or `rank`.
  Operation *op;
  /// The outermost first.
  SmallVector<int> loops;
  /// If the steps may come in any order: what each contributes, and how.
  Value term;
  Kind kind = Kind::MAXUI;
  /// Whether the terms are keys, which only tell which step decides.
  bool isSearch = false;
};

/// An analysis of one part of a `lane_fuse.fusion`.
class Fusion {
public:
  /// Leaves the sizes at 1.
  explicit Fusion(Block &body);
  Fusion(Block &body, Sizes &known);

  /// The axes along which `value` may vary.
  Axes getAxes(Value value) const { return dependences.lookup(value); }
  Axes getAllAxes() const { return llvm::maskTrailingOnes<Axes>(sizes.size()); }
  /// The axis whose index `value` is, or `kNoAxis`.
  int findAxis(Value value) const;
  bool isOwn(Value value) const { return value.getParentBlock() == body; }
  Size getSize(Axes axes) const;
  const Access *findInput(Value element) const;
  const Access *findGather(Value element) const;
  const Reduction *findReduction(Operation *op) const;
  /// The formula's own values that `op` or its regions compute with. The axes
  /// of a read or a reduction are not among them.
  Tuple getOperands(Operation *op) const;
  /// Those that `values` are computed from, themselves among them, as far back
  /// as the inputs, the indices and the results of reductions.
  SetVector<Value> getSlice(ValueRange values) const;
  /// Whether `value` may be computed at any place, with no harm.
  bool isSpeculatable(Value value) const;
  /// The axes along which a kernel computes `value` anew. A sort walks its
  /// inputs and its results apart.
  Axes getVisitedAxes(Value value) const;
  /// Its only reduction, if that is such an op.
  template <typename OpT>
  OpT findSole() const {
    return reductions.size() == 1 ? dyn_cast<OpT>(reductions.front().op)
                                  : nullptr;
  }
  Tuple getResults() const;
  bool storesReducedAxes() const;
  /// The places and the taps of all its windows.
  Axes getWindowAxes() const;
  /// Whether each result is a float of at most 16 bits, whose rounding hides a
  /// smaller error.
  bool isCoarse() const;

  /// For a part on memrefs: finds the view of each access.
  void describe(CodeBuilder &b, Sizes &known);
  /// Notes the dependences of an op that has been added.
  void add(Operation *op);

  Block *body;
  Shape sizes;
  /// The axes that its reductions keep, and those that they run over. Any
  /// others belong to a reduction alone.
  Axes kept = 0, reduced = 0;
  /// The index along each axis.
  Tuple indices;
  /// The reads that have only axes in their subscripts and no mask, the other
  /// reads, and the writes.
  SmallVector<Access, 0> inputs, gathers, outputs;
  SmallVector<Reduction, 0> reductions;

private:
  Access analyse(Operation *op, Value element, ValueRange subscripts,
                 Value mask) const;
  void addWindows(Access &access, ReadOp read) const;
  void addReduction(Reduction reduction, ValueRange over, ValueRange at);

  DenseMap<Value, Axes> dependences;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_ANALYSIS_FUSION_H
