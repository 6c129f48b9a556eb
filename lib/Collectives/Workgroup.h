//===- Workgroup.h - Collectives across subgroups ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_COLLECTIVES_WORKGROUP_H
#define LANEWISE_LIB_COLLECTIVES_WORKGROUP_H

#include "Collectives/Combiner.h"

namespace mlir::lane {

/// Hands out the workgroup memory of one kernel.
class Scratch {
public:
  explicit Scratch(const Kernel &kernel) : kernel(kernel) {}

  struct Area {
    Value memref;
    /// Whether other code may write it next, so that a barrier must follow.
    bool isReused;
  };

  /// Room for `words` words. The buffer is null, after an error, if there is
  /// nowhere to declare it.
  Area allocate(ValueBuilder &builder, unsigned words);

  /// A word for each thread and subgroup, for an op that `builder` may run many
  /// times. Null if it runs once, or if the kernel may not have the room.
  Value allocateForThreads(ValueBuilder &builder);

private:
  bool runsOnce(ValueBuilder &builder) const;

  const Kernel &kernel;
  Value ofThreads;
  unsigned wordsUsed = 0;
  DenseMap<unsigned, Value> shared;
};

struct AcrossSubgroups {
  /// The combination of all subgroups.
  Tuple total;
  /// That of the subgroups before this one, where `hasCarry`.
  Tuple carry;
  Value hasCarry;
};

/// Combines `totals`, which lane `holder` of each subgroup has. With a
/// direction, `reverse` or not, the carry is wanted too.
AcrossSubgroups combineSubgroups(Emitter &emitter, Scratch &scratch,
                                 const Combiner &combiner, const Tuple &totals,
                                 unsigned holder,
                                 std::optional<bool> reverse = {});

/// The total of the workgroup's `value`s, where one subgroup does all the
/// shuffles. Null if that would not be the faster way.
Value reduceInOneSubgroup(Emitter &emitter, Scratch &scratch,
                          const Combiner &combiner, Value value);

} // namespace mlir::lane

#endif // LANEWISE_LIB_COLLECTIVES_WORKGROUP_H
