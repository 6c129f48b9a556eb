//===- Slice.h - The part of a kernel that loaders need ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_SLICE_H
#define LANEWISE_LIB_TILES_SLICE_H

#include "Tiles/Notes.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::lane {

/// The streams of one ring, with the loops and branches around them and all
/// that their counts and indices are made of.
class Slice {
public:
  Slice(const Kernel &kernel, RingOp ring);

  /// What other threads cannot repeat, such as a read of private memory.
  Operation *getObstacle() const { return obstacle; }

  /// Copies the part of `block` that is needed.
  void clone(OpBuilder &builder, Block &block, IRMapping &mapping) const;

private:
  void add(Operation *op);
  void add(Value value);
  bool canRepeat(Operation *op) const;
  void cloneControl(OpBuilder &builder, Operation *op,
                    IRMapping &mapping) const;

  const Kernel &kernel;
  /// The memrefs that the kernel writes.
  DenseSet<Value> written;
  DenseSet<Operation *> ops;
  DenseSet<Value> values;
  SmallVector<Value> pending;
  Operation *obstacle = nullptr;
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_SLICE_H
