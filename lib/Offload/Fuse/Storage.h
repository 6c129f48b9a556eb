//===- Storage.h - Tensors whose layout is free -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_FUSE_STORAGE_H
#define LANEWISE_LIB_OFFLOAD_FUSE_STORAGE_H

#include "Offload/Fuse/Editor.h"
#include <deque>

namespace mlir::lane::offload {

/// A `tensor.empty` and each update of it, if only the reads and writes of
/// fusions see any of them.
struct Storage {
  /// Lets each read take its elements from one of `tensors` itself.
  void removeViews(Editor &editor);
  /// Dimension `i` becomes what `order[i]` was. There must be no views.
  void permute(Editor &editor, ArrayRef<int64_t> order);

  Tuple tensors;
  SmallVector<Operation *> accesses;
  /// Those between the tensors and the reads, each after its users.
  SmallVector<Operation *> views;
};

class Storages {
public:
  explicit Storages(Editor &editor);
  /// Null if the layout of what `access` reads or writes is not free.
  Storage *find(Operation *access) const { return owners.lookup(access); }

private:
  std::deque<Storage> all;
  DenseMap<Operation *, Storage *> owners;
};

/// Orders the subscripts of a read or a write as `Storage::permute` does.
void permuteAccess(Operation *access, ArrayRef<int64_t> order);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_FUSE_STORAGE_H
