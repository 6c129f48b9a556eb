//===- InFlight.h - Which multiplies may not be done yet --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_INFLIGHT_H
#define LANEWISE_LIB_TILES_INFLIGHT_H

#include "Tiles/Flow.h"

namespace mlir::lane {

/// Follows the asynchronous multiplies of a kernel, and what they read and
/// write. A *resource* is a ring, a `lane.acc_to_tile`, a multiply (for its
/// result) or the kernel (for anything).
class InFlight {
public:
  explicit InFlight(const Kernel &kernel);

  /// How many of the ring's latest stages may still be read when `op` starts.
  /// For another resource, 1 if it may be in use.
  unsigned countStages(Operation *op, Operation *resource) const;

  /// Makes `op` wait until fewer than `stages` are in use. Waits that this adds
  /// are not taken into account.
  bool drainBefore(Operation *op, Operation *resource,
                   unsigned stages = 1) const;

  /// Keeps `buffer` in use wherever `resource` may be.
  void extend(const Timeline &timeline, plan::Buffer &buffer,
              Operation *resource) const;

private:
  /// The stages that each multiply needs, the latest first. The last entry
  /// stands for all that are older than a wait can leave in flight.
  using Needs = std::array<uint8_t, 8>;

  struct State {
    void join(const State &other);
    void apply(Operation *op, Operation *kernel);
    bool operator==(const State &other) const { return needs == other.needs; }

    DenseMap<Operation *, Needs> needs;
  };

  Needs find(Operation *op, Operation *resource) const;

  DenseMap<Operation *, State> states;
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_INFLIGHT_H
