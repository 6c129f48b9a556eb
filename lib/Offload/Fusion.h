//===- Fusion.h - A group as one formula ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_FUSION_H
#define LANEWISE_LIB_OFFLOAD_FUSION_H

#include "Offload/Buffers.h"
#include "Offload/Combiners.h"
#include "Offload/Groups.h"

namespace mlir::lane::offload {

/// A tensor or memref that a fusion reads or writes, at the place of its axes.
struct Access {
  Type getElementType() const { return element.getType(); }

  Value shaped;
  /// The axis of each dimension.
  SmallVector<int> axes;
  /// What is loaded, or is to be stored.
  Value element;

  /// Once the fusion is placed: the memory, with a stride for each axis.
  Buffer buffer;
};

/// Some values that are carried through all steps of some axes.
struct Reduction {
  ValueRange getInits() const {
    return op->getOperands().take_front(olds.size());
  }
  ValueRange getNexts() const {
    return op->getOperands().take_back(olds.size());
  }
  Value getResult() const { return op->getResult(0); }

  /// Stands in the formula for the loops. It takes the values before the first
  /// step and after any, and gives those after the last.
  Operation *op;
  /// The values before a step.
  Tuple olds;
  /// The outermost first.
  SmallVector<int> loops;
  /// If the steps may come in any order: what each contributes, and how.
  const Combiner *combiner = nullptr;
  Value term;
  /// Whether the terms are keys, which only tell which step decides.
  bool isSearch = false;
};

/// The bodies of a group's ops, joined into one block of scalar ops. Its
/// arguments are the elements of the inputs and the indices along the axes.
class Fusion {
public:
  explicit Fusion(const Group &group);

  /// The axes along which `value` may vary.
  Axes getAxes(Value value) const { return dependences.lookup(value) & live; }
  bool isOwn(Value value) const { return value.getParentBlock() == body.get(); }
  Size getSize(Axes axes) const;
  const Access *findInput(Value element) const;
  const Reduction *findReduction(Operation *op) const;
  /// The formula's own values that `op` or its regions use.
  Tuple getOperands(Operation *op) const;
  /// Those that `value` is computed from, itself among them, as far back as the
  /// arguments and the results of reductions.
  SetVector<Value> getSlice(ValueRange values) const;
  bool storesReducedAxes() const;
  /// Whether each result is a float of at most 16 bits, whose rounding hides a
  /// smaller error.
  bool isCoarse() const;

  /// Finds or allocates the memory of each access. Then merges the axes that
  /// lie one after the other in all of them.
  void place(Buffers &buffers);
  /// Says that each element of the input `shaped` is `element`.
  void replaceInput(Value shaped, Value element);
  /// Computes the dependences of the ops that have been added.
  void update();
  /// Updates what refers to `old` without using it.
  void rename(Value old, Value fresh);

  std::unique_ptr<Block> body;
  Shape sizes;
  /// The axes that have not been merged away, and the group's two sets.
  Axes live, kept, reduced;
  /// The index along each axis.
  Tuple indices;
  SmallVector<Access, 0> inputs, outputs;
  SmallVector<Reduction, 0> reductions;
  /// Whether something outside a reduction uses its values on the way.
  bool isEntangled = false;
  Attribute schedule;

private:
  Value read(CodeBuilder &b, const Member &member, OpOperand &use);
  void add(CodeBuilder &b, const Group &group, const Member &member);
  void addReductions(CodeBuilder &b, const Member &member, Axes over,
                     ArrayRef<unsigned> numbers, ValueRange inits,
                     ValueRange olds, Tuple &results);
  void eraseUnused();
  bool merge(int outer, int inner);

  /// The element of each tensor that a member computes.
  DenseMap<Value, Value> computed;
  DenseMap<Value, Axes> dependences;
};

/// What `value` was before the changes of its float type that keep its number.
/// A rounding counts as one only if it and its widening both say `contract`.
Value peelFloatCasts(Value value);
/// What `value` was before any changes of its float type. That is another
/// number, so a caller may learn from it, but not compute with it instead.
Value peelRoundings(Value value);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_FUSION_H
