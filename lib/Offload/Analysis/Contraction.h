//===- Contraction.h - Sums of products in a formula ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_ANALYSIS_CONTRACTION_H
#define LANEWISE_LIB_OFFLOAD_ANALYSIS_CONTRACTION_H

#include "Dialect/TileElements.h"
#include "Offload/Analysis/Fusion.h"

namespace mlir::lane::offload {

/// A sum of products, each of whose factors has an axis that the other lacks.
struct Contraction {
  static std::optional<Contraction> match(const Fusion &fusion,
                                          const Reduction &reduction);
  void swap() {
    std::swap(sides[0], sides[1]);
    std::swap(own[0], own[1]);
    std::swap(scales[0], scales[1]);
  }
  /// If each factor is an 8-bit float, perhaps times a scale that stays the
  /// same for whole tiles along `depth`, makes those floats the factors.
  void takeScales(const Fusion &fusion, int depth);
  bool isScaled() const { return scales[0] || scales[1]; }

  const Reduction *reduction;
  /// The factors, before any widening that both share.
  Value sides[2];
  /// The axes that only one factor has.
  Axes own[2];
  /// Of the tiles. Null if tiles cannot multiply these factors.
  Type element;
  /// What the product of two tiles is still to be multiplied by. Either may be
  /// null.
  Value scales[2];
  /// Whether each product changes its type before it is added.
  bool roundsTerms = false;
};

/// `value` stays the same within each block of this many steps along `axis`.
/// Zero if it never changes.
int64_t findBlock(const Fusion &fusion, Value value, int axis);

/// Lets the tiles of `products` hold `element`, which must have all the values
/// of their factors.
void widenFactors(Fusion &fusion, MutableArrayRef<Contraction> products,
                  Type element);

/// The reductions of `fusion`, if all are products of tiles that have the same
/// axes and their first factor in common.
SmallVector<Contraction, 2> findProducts(const Fusion &fusion);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_ANALYSIS_CONTRACTION_H
