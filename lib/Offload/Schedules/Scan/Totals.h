//===- Totals.h - The values that a scan combines ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_SCAN_TOTALS_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_SCAN_TOTALS_H

#include "Offload/Emit/Exchanges.h"
#include "Offload/Emit/Point.h"

namespace mlir::lane::offload {

/// The total of all that comes before some place, if anything does.
struct Prefix {
  Tuple values;
  Value exists;
};

/// Combines tuples that hold the terms of one or more rows, one row after the
/// other. No identity is needed.
class Totals {
public:
  Totals(Point &root, fuse::RunningOp op, unsigned rows);

  Prefix getNone() const;
  Tuple combine(const Tuple &earlier, const Tuple &later) const;
  Tuple select(Value condition, const Tuple &onTrue,
               const Tuple &onFalse) const;
  Tuple extend(const Prefix &prefix, const Tuple &later) const {
    return select(prefix.exists, combine(prefix.values, later), later);
  }
  Prefix join(const Prefix &earlier, const Prefix &later) const;
  /// What comes before this lane, which means nothing in the first, and the
  /// total of the cluster.
  std::pair<Tuple, Tuple> scanLanes(const Tuple &own, Cluster cluster) const;

  /// Workgroup memory for `count` tuples.
  Tuple allocate(int64_t count) const;
  void store(const Tuple &memory, Value index, const Tuple &values) const;
  Tuple load(const Tuple &memory, Value index) const;

  /// The words of a board that a tuple of `rows` takes.
  static unsigned countWords(fuse::RunningOp op, unsigned rows);
  void post(const Board &board, Expression first, const Tuple &values) const;
  /// The tuples that start at each of `firsts`, one after the other.
  Tuple await(const Board &board, ValueRange firsts) const;

private:
  Point &root;
  KernelBuilder &b;
  fuse::RunningOp op;
  SmallVector<Type> types;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_SCAN_TOTALS_H
