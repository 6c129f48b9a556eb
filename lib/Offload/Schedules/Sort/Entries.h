//===- Entries.h - What the kernels of a sort share -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_SORT_ENTRIES_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_SORT_ENTRIES_H

// An *entry* is one integer, with a key above the index that the key came from.
// No two of a row are equal, so every way to sort them is stable. An entry of
// all ones stands for none, and comes last.

#include "Offload/Emit/Point.h"

namespace mlir::lane::offload {

/// Indices take 32 bits, and counts one less.
constexpr int64_t kLongestSort = 2'000'000'000;

class Entries {
public:
  /// One row of the fusion, in a kernel.
  struct Row {
    Row(KernelBuilder &b, const Entries &entries, Expression number);

    Point root, point;
    /// A thread past the last row repeats it, and stores nothing.
    Expression number, exists;
  };

  Entries(HostBuilder &b, const Fusion &fusion);

  Expression getNone() const;
  /// Of a vector at `index`, or none if that is past the end.
  Tuple load(Row &row, Expression index, unsigned width = 1) const;
  /// Stores the results for each entry whose rank is wanted.
  void store(Row &row, ValueRange entries, ValueRange ranks) const;
  /// The same for elements of the row and their keys.
  void store(Row &row, ValueRange origins, ValueRange keys,
             ValueRange ranks) const;
  /// Sorts the entries of `lanes` neighbouring lanes, and stores the results.
  void sortAndStore(Row &row, const Tuple &entries, unsigned lanes) const;

  HostBuilder &host;
  const Fusion &fusion;
  fuse::RankOp op;
  int axis;
  /// The axis of the rank if there is one, and those of the rows.
  Axes ofRank, ofRows;
  Size rows, length, wanted;
  unsigned keyBits = 0, indexBits = 32;
  IntegerType type;

private:
  Expression getSpareBits() const;
};

/// For rows of at most `lanes` times `slots` elements.
void launchSubgroupSort(KernelBuilder &b, const Entries &entries,
                        unsigned lanes, unsigned slots);

constexpr unsigned kRadixThreads = 256;
/// A tile has `slots` entries for each of those threads. Without `linked`, it
/// holds a whole row.
void launchRadixSort(KernelBuilder &b, const Entries &entries, unsigned slots,
                     bool linked);

/// For a constant number of results, which is at most this.
constexpr int64_t kMostSelected = 256;
void launchSelection(KernelBuilder &b, const Entries &entries, unsigned width);

/// For a comparator.
void launchMergeSort(KernelBuilder &b, const Entries &entries);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_SORT_ENTRIES_H
