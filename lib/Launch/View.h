//===- View.h - Where the elements of an array lie --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_LAUNCH_VIEW_H
#define LANEWISE_LIB_LAUNCH_VIEW_H

#include "Launch/Signature.h"

namespace mlir::lane::launch {

struct View {
  bool isEmpty() const;
  /// The least and the greatest distance of an element from the first, in
  /// elements. Both are 0 if there is none.
  std::pair<int64_t, int64_t> measure() const;
  /// Whether two indices name one element, as in a sliding window.
  bool overlapsItself() const;

  /// Of the first element.
  uint64_t address = 0;
  /// Strides count elements.
  std::vector<int64_t> sizes, strides;
};

/// Those of a row-major array with no gaps.
std::vector<int64_t> getDenseStrides(const std::vector<int64_t> &sizes);

/// The strides of a new array for `parameter`. Open ones are packed outside the
/// fixed ones, from the last dimension, or with `fortran` from the first.
std::vector<int64_t> chooseStrides(const Parameter &parameter,
                                   const std::vector<int64_t> &sizes,
                                   bool fortran = false);

/// Whether two views, with elements of so many bytes, have a byte in common.
/// Views that interleave have none. Strides that are too irregular to tell in a
/// few milliseconds count as an overlap.
bool overlap(const View &first, int64_t firstBytes, const View &second,
             int64_t secondBytes);

/// As Python writes a tuple, with `?` for what is open.
std::string spellTuple(const std::vector<int64_t> &numbers);

} // namespace mlir::lane::launch

#endif // LANEWISE_LIB_LAUNCH_VIEW_H
