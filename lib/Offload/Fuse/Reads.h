//===- Reads.h - Where a fusion's result is read ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_FUSE_READS_H
#define LANEWISE_LIB_OFFLOAD_FUSE_READS_H

#include "Offload/Analysis/Subscripts.h"

namespace mlir::lane::offload {

/// The ops that use `tensor` or a view of it. Those views go to `views`, each
/// after its own users.
SmallVector<Operation *> collectUsers(Value tensor,
                                      SmallVectorImpl<Operation *> &views);

/// The least and the most of `subscript`, if it has only axes of known size.
std::optional<std::pair<int64_t, int64_t>>
findRange(const Subscript &subscript);

/// The number of the element that `read` takes of the one result of `op`, which
/// writes all of that. This follows any reshape, but needs static sizes.
std::optional<Subscript> findOffset(ReadOp read, FusionOp op);
/// The subscripts of the axes of `op` at that element.
std::optional<DenseMap<Value, Subscript>> findPlace(ReadOp read, FusionOp op);
/// Whether the axes of `read` count through all the elements.
bool visitsEachOnce(ReadOp read, FusionOp op);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_FUSE_READS_H
