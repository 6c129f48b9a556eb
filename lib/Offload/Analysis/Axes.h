//===- Axes.h - Sets of axes ------------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_ANALYSIS_AXES_H
#define LANEWISE_LIB_OFFLOAD_ANALYSIS_AXES_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/bit.h"

namespace mlir::lane::offload {

/// The ops of a fusion run over its *axes*, and each loop of each op is one of
/// those. A set of axes is a mask.
using Axes = uint64_t;
/// What a loop or dimension of size 1 has in place of an axis.
constexpr int kNoAxis = -1;
/// The longest axis that counts the codes within one element of packed weights.
constexpr int64_t kMostFields = 8;

inline Axes getAxes(ArrayRef<int> axes) {
  Axes set = 0;
  for (int axis : axes)
    if (axis != kNoAxis)
      set |= Axes(1) << axis;
  return set;
}

inline bool contains(Axes all, Axes some) { return (some & ~all) == 0; }

/// In rising order.
inline SmallVector<int> listAxes(Axes set) {
  SmallVector<int> axes;
  for (; set != 0; set &= set - 1)
    axes.push_back(llvm::countr_zero(set));
  return axes;
}

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_ANALYSIS_AXES_H
