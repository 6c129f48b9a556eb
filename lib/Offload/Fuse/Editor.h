//===- Editor.h - Moves the fusions of a function about ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_FUSE_EDITOR_H
#define LANEWISE_LIB_OFFLOAD_FUSE_EDITOR_H

#include "Offload/Fuse/Parts.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::lane::offload {

/// Answers in constant time what MLIR would find out anew after each change.
class Editor {
public:
  explicit Editor(func::FuncOp function)
      : function(function), sizes(function) {}
  Editor(const Editor &) = delete;
  ~Editor();

  /// For two ops of one block.
  bool isBefore(Operation *lhs, Operation *rhs);
  void moveBefore(Operation *op, Operation *next);
  /// Does that with the views and blanks that `op` needs, unless it needs more
  /// of what follows `first`, or has dynamic sizes.
  bool hoist(Operation *op, Operation *first);
  /// Takes out an op that has no users. It is destroyed with the editor, so
  /// that no table can mistake a new value for one of its own.
  void retire(Operation *op);
  /// Does that to the ops on tensors that nothing needs.
  void retireUnused();

  /// The first of the tensors that could all share the memory of `tensor`, as
  /// it is a view or an update of each. Only compare it.
  Value findOrigin(Value tensor);
  /// Of all the tensors that the parts of `op` read.
  SetVector<Value> findReadOrigins(Operation *op);
  /// Of the outputs that `op` writes only some elements of.
  SetVector<Value> findUpdatedOrigins(FusionOp op);

  /// Replaces `old` by `fresh`, as a result of a fusion that is built anew.
  void replace(Value old, Value fresh);

  func::FuncOp function;
  Sizes sizes;

private:
  double getTime(Operation *op);

  DenseMap<Operation *, double> times;
  DenseMap<Value, Value> origins;
  SmallVector<Operation *> retired;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_FUSE_EDITOR_H
