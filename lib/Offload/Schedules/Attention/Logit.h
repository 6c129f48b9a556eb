//===- Logit.h - The mask and the scale of attention ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_ATTENTION_LOGIT_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_ATTENTION_LOGIT_H

#include "Offload/Emit/TileCode.h"
#include "Offload/Schedules/Attention/Match.h"

namespace mlir::lane::offload {

/// How much an integer grows with the query, and with the key.
using Slopes = std::array<int64_t, 2>;

/// A mask that leaves each query a band of keys. `Logit::matchMask` says when
/// the tiles outside that band may be skipped.
struct Mask {
  /// A key is visible only if `key - query`, times `sign`, is at most
  /// `rhs - lhs + slack`, where the two are taken at query 0 and key 0.
  struct Bound {
    Value lhs, rhs;
    int sign, slack;
    /// Otherwise it is the same for all queries, which then count as 0.
    bool slides;
  };

  /// `masked` is `visible` where `condition` equals `isVisibleIf`.
  Value masked, visible, condition;
  bool isVisibleIf = true;
  /// The most that the logit of a hidden key can be.
  double hidden = 0;
  /// If that holds only while no score is larger than some number, that number.
  std::optional<double> largestScore;
  /// Whether only the results can show that the skipped tiles do not matter.
  bool needsCheck = false;
  SmallVector<Bound, 2> bounds;
  /// The bounds say the same as the condition unless one of these wraps round.
  SmallVector<std::pair<Value, Slopes>> unwrapped;
};

/// Finds the bounds that the condition of `mask` stands for, if it is a band.
bool matchBounds(const Fusion &fusion, int query, int key, Mask &mask);

/// What the logit does to the scores, as far as that saves work.
class Logit {
public:
  Logit(const Fusion &fusion, const Attention &attention, int query);

  /// Whether a hidden logit may be set to minus infinity, and not be computed.
  bool hidesByBounds() const { return mask && !mask->needsCheck; }

  std::optional<Mask> mask;
  /// Why the tiles that a band of keys leaves out are computed all the same.
  StringRef obstacle;
  /// The visible logit is `scaled`, which is `unscaled` times `scale`.
  Value scaled, unscaled;
  double scale = 1;

private:
  void matchMask();
  void matchScale();
  bool variesOnlyByScore(Value value) const;
  bool isBoundedByScore(Value value) const;

  const Fusion &fusion;
  const Attention &attention;
  int query;
};

/// The bounds of a mask, for one head.
struct Band {
  Band() = default;
  Band(Point &outer, const Mask &mask, int query, int key);

  /// The first key that the queries of a tile may see, and the end of those.
  std::pair<Expression, Expression> findKeys(Point &outer, Tiling scores) const;
  /// Whether the mask may hide anything in the tile.
  Expression cuts(Point &outer, Tiling scores) const;
  /// Each bound, with the last or else the first column of the
  /// tile that `row` sees.
  SmallVector<std::pair<Mask::Bound, Expression>, 2>
  findEdges(Point &outer, Tiling scores, Expression row) const;

  const Mask *mask = nullptr;
  /// Whether the bounds say the same as the mask's condition.
  Expression isExact;
  /// The most that each bound allows, which is everything unless `isExact`.
  /// None is larger than the queries and the keys together.
  SmallVector<Expression, 2> limits;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_ATTENTION_LOGIT_H
