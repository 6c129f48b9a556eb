//===- Tiling.h - How a loop cuts dimensions into tiles ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_FORALL_TILING_H
#define LANEWISE_LIB_OFFLOAD_FORALL_TILING_H

#include "Offload/Analysis/Sizes.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

namespace mlir::lane::offload {

/// One induction variable, and the tiles that its iterations take in turn. They
/// cover the elements from 0 to `extent`, each once.
struct Cut {
  Value variable;
  /// The variable is `first + number * step`, for each number below `count`.
  AffineExpr number, first, step, count;
  /// A tile starts at `number * pitch`, and has `size` elements. These are null
  /// until the cut is learnt.
  AffineExpr pitch, size, extent;
};

/// Where a dimension of a tile lies in that of its whole: at `scale` times the
/// start of the tile of `cut`. With no cut, the dimension is whole.
struct Place {
  bool operator==(const Place &other) const {
    return cut == other.cut && scale == other.scale;
  }

  const Cut *cut = nullptr;
  int64_t scale = 0;
};
using Places = SmallVector<Place, 4>;

/// The indices of one loop, as expressions in symbols. The builder is before
/// the loop.
class Tiling {
public:
  Tiling(CodeBuilder &b, LoopLikeOpInterface loop);

  AffineExpr describe(OpFoldResult index);
  /// The cut that moves `offset`, which is learnt from its first slice.
  Place findPlace(OpFoldResult offset, OpFoldResult size);

  /// The offset and the size of all the tiles together. Null if these are not
  /// those of a tile at `place`. A tile may have a margin, as a window needs.
  AffineExpr findWholeOffset(OpFoldResult offset, Place place);
  AffineExpr findWholeSize(OpFoldResult size, Place place);
  /// Whether `size` is that of the tiles at `place`, which have no margin.
  bool isExact(OpFoldResult size, Place place);

  /// `index` must be the same in all iterations.
  OpFoldResult build(AffineExpr index);

  /// Without the variables that take only one value.
  SmallVector<Cut> cuts;
  Sizes sizes;

private:
  AffineExpr describeLeaf(Value index);
  SmallVector<AffineExpr> describe(AffineMap map, ValueRange operands);
  AffineExpr describeLeast(Value index, SmallVector<AffineExpr> terms);
  AffineExpr findInvariant(AffineExpr index);
  AffineExpr findExtent(const Cut &cut, AffineExpr pitch, AffineExpr size);

  CodeBuilder &b;
  LoopLikeOpInterface loop;
  DenseMap<Value, AffineExpr> known;
  /// Gives 0 for each symbol that changes in the loop.
  DenseMap<AffineExpr, AffineExpr> varying;
  /// The symbol for each minimum, with its terms.
  SmallVector<std::pair<AffineExpr, SmallVector<AffineExpr>>> minima;
};

/// Whether two sums of products are the same for all values of their factors.
bool isSame(AffineExpr lhs, AffineExpr rhs);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_FORALL_TILING_H
