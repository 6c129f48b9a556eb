//===- Reduce.h - Reductions within a subgroup or workgroup -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_COLLECTIVES_REDUCE_H
#define LANEWISE_LIB_COLLECTIVES_REDUCE_H

#include "Collectives/Workgroup.h"
#include "Plan/ReducePlan.h"

namespace mlir::lane {

struct Reduction {
  Kind kind;
  arith::FastMathFlags fastmath = {};
  /// Whether the op that is lowered has a vector, which sets the float order.
  bool isVector = false;
  /// Whether each lane uses one result only.
  bool scatters = false;
  /// Set if the reduction spans the workgroup.
  Scratch *scratch = nullptr;
};

/// Reduces each of `values`, which have one element type. `users` has the lanes
/// that need each result; if it is empty, all do.
Tuple reduceValues(Emitter &emitter, const Reduction &reduction,
                   const Tuple &values, ArrayRef<plan::LaneSet> users = {});

/// Reduces `values` together, within the subgroup.
Tuple reduceTuple(Emitter &emitter, const Combiner &combiner,
                  const Tuple &values, plan::LaneSet users = ~plan::LaneSet(0));

/// One step of a reduction among the lanes that are present.
struct PartialExchange {
  /// The values of some lane across the bit, where `exists`.
  Tuple values;
  Value exists;
  /// Whether this lane is the upper of the two.
  Value isUpper;
};

/// Reads across `bit`, given that lanes which differ only in `combinedBits`
/// hold the same `values`.
PartialExchange exchangeWithPresent(Emitter &emitter, const Tuple &values,
                                    unsigned bit, unsigned combinedBits);

/// The best of `value` by `kind`, and the smallest `index` that it has.
std::pair<Value, Value> reduceWithIndex(Emitter &emitter,
                                        const Reduction &reduction, Value value,
                                        Value index);

/// Position p gets the reduction of element `p mod N`.
Value reduceAndScatter(Emitter &emitter, Reduction reduction, Value vector);

} // namespace mlir::lane

#endif // LANEWISE_LIB_COLLECTIVES_REDUCE_H
