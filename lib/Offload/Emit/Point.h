//===- Point.h - A fusion's formula at one place ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_EMIT_POINT_H
#define LANEWISE_LIB_OFFLOAD_EMIT_POINT_H

#include "Offload/Emit/KernelBuilder.h"

#include <deque>

namespace mlir::lane::offload {

/// Builds the values of a formula as they are asked for, and each only once. A
/// point fixes the indices of some axes, and its parent those of others. What
/// depends on the parent's axes alone is built in the parent's block, for all
/// its children to share.
class Point {
public:
  Point(KernelBuilder &b, const Fusion &fusion);
  /// `place` has an index at the number of each of `axes`.
  Point(Point &parent, Axes axes, ArrayRef<Value> place, Packet packet = {});
  Point(const Point &) = delete;

  /// A vector if `value` varies along the packet.
  Value get(Value value);
  void bind(Value value, Value actual) { known[value] = actual; }
  /// Gives the results of `reduction`, from all its terms combined.
  /// A sum that `startsAtZero` need not add another.
  void finish(const Reduction &reduction, Value total,
              bool startsAtZero = false);
  /// The values of `reduction` after the step at this place.
  Tuple takeStep(const Reduction &reduction, ValueRange olds);
  /// What a region of one of the formula's ops yields for `arguments`.
  Tuple run(Region &region, ValueRange arguments);
  void store(const Access &output);
  /// Stores all outputs of each point whose condition holds.
  static void storeAll(std::deque<Point> &points, ArrayRef<Value> conditions);

  KernelBuilder &b;
  const Fusion &fusion;
  Tuple place;
  Packet packet;

private:
  Value find(Value value) const;
  Point &findOwner(Axes needed);
  void build(Value value);
  void buildOp(Operation *op);
  Value loadThroughWindows(const Access &input);
  /// The place, with the lookups and shifts of `access`.
  Tuple locate(const Access &access);
  Tuple runInOrder(const Reduction &reduction, ArrayRef<int> loops,
                   ValueRange start, std::pair<Value, Value> range = {});

  Point *parent = nullptr;
  Axes axes = 0;
  Block *block;
  DenseMap<Value, Value> known;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_EMIT_POINT_H
