//===- ConversionPlan.h - From one layout of a tile to another --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PLAN_CONVERSIONPLAN_H
#define LANEWISE_LIB_PLAN_CONVERSIONPLAN_H

#include "Plan/RelayoutPlan.h"

namespace mlir::lane::plan {

struct ConversionPlan {
  enum class Means : uint8_t { Nothing, Renaming, Moves, Memory };

  /// Registers that go through `steps` together, one for each slot.
  struct Batch {
    llvm::SmallVector<unsigned> sources, targets;
  };

  /// The lanes that `map` does not fill take `target` from a lane's `source`.
  struct Gather {
    unsigned source, target;
    LaneMap map;
  };

  /// For `--explain`.
  std::string str() const;

  Means means;
  /// Moves take words of this many registers, and name each by its first.
  unsigned run = 1;
  /// Moves are either a relayout of each batch, or gathers.
  RelayoutPlan steps;
  llvm::SmallVector<Batch, 0> batches;
  llvm::SmallVector<Gather, 0> gathers;
  /// In issue slots: of this plan, and of the way through workgroup memory.
  int cost = 0, memoryCost = 0;
};

/// The cheapest means. Both layouts have one shape.
ConversionPlan planConversion(const Target &target, const TileLayout &from,
                              const TileLayout &to, unsigned elementBits);

} // namespace mlir::lane::plan

#endif // LANEWISE_LIB_PLAN_CONVERSIONPLAN_H
