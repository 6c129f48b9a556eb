//===- Online.h - A second stage, within the first pass ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_ROWS_ONLINE_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_ROWS_ONLINE_H

// The second stage of a softmax sums exp(x - c), and that of a norm (x - c)^2,
// where the first stage gives the centre c. Either sum can be moved from one
// centre to another. So a thread sums about a guess of its own while the first
// stage runs, and a row that is not held is read twice, and not three times.
#include "Offload/Emit/Point.h"

#include <deque>

namespace mlir::lane::offload {

class OnlineSum {
public:
  static std::optional<OnlineSum> match(const Fusion &fusion,
                                        const Reduction &sum);

  /// What a loop over the row carries.
  Tuple start(KernelBuilder &b, Packet packet) const;
  /// Adds the elements of those `points` whose condition holds, as the first's
  /// does.
  void add(std::deque<Point> &points, ArrayRef<Value> conditions,
           MutableArrayRef<Value> state) const;
  void finish(ArrayRef<Value> state) {
    last.assign(state.begin(), state.end());
  }
  /// The sum of each of the thread's lanes, once `row` knows the centre. It is
  /// right if it is finite. Otherwise the guess may have overflowed or met an
  /// infinity, and the thread must add its terms again as they are written.
  Value get(Point &row);

private:
  enum Part : uint8_t { Centre, Sum, Deviations, Count };

  void move(KernelBuilder &b, MutableArrayRef<Value> state,
            Expression to) const;

  /// Null for squares.
  math::ExpOp power;
  Value element, centre;
  Type type;
  Tuple last;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_ROWS_ONLINE_H
