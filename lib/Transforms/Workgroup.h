//===- Workgroup.h - Collectives across subgroups ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TRANSFORMS_WORKGROUP_H
#define LANEWISE_LIB_TRANSFORMS_WORKGROUP_H

#include "Transforms/Combiner.h"

namespace mlir::lane {

/// Hands out the workgroup memory of one kernel.
class Scratch {
public:
  explicit Scratch(const Kernel &kernel) : kernel(kernel) {}

  struct Buffer {
    Value memref;
    /// Whether other code may write it next, so that a barrier must follow.
    bool isReused;
  };

  /// Room for `words` words. The buffer is null, after an error, if there is
  /// nowhere to declare it.
  Buffer allocate(ValueBuilder &builder, unsigned words);

private:
  const Kernel &kernel;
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

} // namespace mlir::lane

#endif // LANEWISE_LIB_TRANSFORMS_WORKGROUP_H
