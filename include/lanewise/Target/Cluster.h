//===- Cluster.h - A group of lanes -----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_TARGET_CLUSTER_H
#define LANEWISE_TARGET_CLUSTER_H

namespace mlir::lane {

/// `size` lanes that are `stride` apart; both are powers of two.
struct Cluster {
  unsigned size = 1;
  unsigned stride = 1;

  /// The narrowest wave that has such clusters.
  unsigned getSpan() const { return size * stride; }

  /// The bits of a lane's number that vary within a cluster.
  unsigned getBits() const { return (size - 1) * stride; }

  /// The number of `lane` within its cluster.
  unsigned getPosition(unsigned lane) const {
    return (lane & getBits()) / stride;
  }

  /// The lane at `position` in the cluster of `lane`.
  unsigned getLane(unsigned lane, unsigned position) const {
    return (lane & ~getBits()) | (position * stride);
  }

  bool operator==(const Cluster &other) const {
    return getBits() == other.getBits();
  }
};

} // namespace mlir::lane

#endif // LANEWISE_TARGET_CLUSTER_H
