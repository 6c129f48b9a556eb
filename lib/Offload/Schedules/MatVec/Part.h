//===- Part.h - What the kernels of matrices share --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_MATVEC_PART_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_MATVEC_PART_H

#include "Offload/Schedules/MatVec/Kernel.h"

namespace mlir::lane::offload {

/// The code of one part, in one workgroup. It walks the columns in packets,
/// which it numbers through all reduced axes but that of the fields.
class MatVecPart : protected MatVecAxes {
protected:
  /// The workgroup's rows start at `firstRow`.
  MatVecPart(KernelBuilder &b, const Fusion &fusion, MatVecPlan plan,
             Expression firstRow);

  /// Past the last row, this gives that again. It need not `mayOverrun` for the
  /// first `plan.rows`.
  Tuple placeRow(Expression number, bool mayOverrun = false);
  Tuple placeVector(Expression number);
  Tuple placePacket(Expression number);
  /// Adds a child of `parent` for each field.
  void addColumns(std::deque<Point> &points, Point &parent, Tuple place);
  /// Gives such points their elements of the vector's inputs, from wide loads.
  void loadInterleaved(std::deque<Point> &points);
  /// Lets the loads that no kernel in flight can change start before those end.
  void loadEarly(std::deque<Point> &points);
  /// Starts the loads of the matrices, and of their scales.
  void loadRows(std::deque<Point> &points);

  /// The same, for loads that a loop carries from one trip to the next.
  Tuple loadAhead(std::deque<Point> &points);
  /// Takes them from the front of `loaded`.
  void bindAhead(std::deque<Point> &points, ArrayRef<Value> &loaded);

  Value getIdentity(const Reduction &reduction);
  /// `total` with the terms at `point`, if that `isInside`.
  Value add(const Reduction &reduction, Point &point, Value isInside,
            Value total);
  Value combineLanes(const Reduction &reduction, Value own,
                     bool ofWorkgroup = false);

  KernelBuilder &b;
  const Fusion &fusion;
  MatVecPlan plan;
  SmallVector<const Reduction *> sums;
  SmallVector<int> columns;
  Packet packet;
  /// The packets of a row.
  int64_t length;
  unsigned wave;
  Expression thread, firstRow, rowCount;
  Point root;

private:
  SmallVector<Value> listRowInputs() const;

  /// The inputs along both the packet and the fields, each as if those were one
  /// axis.
  std::deque<Access> interleaved;
};

/// `body` gets the number of a part, that of the workgroup within it, and
/// whether loads may start early.
void launchParts(KernelBuilder &b, ArrayRef<Fusion> parts, MatVecPlan plan,
                 function_ref<void(size_t, Expression, bool)> body);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_MATVEC_PART_H
