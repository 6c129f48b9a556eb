//===- UnitPart.h - Several vectors on the matrix unit ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_MATVEC_UNITPART_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_MATVEC_UNITPART_H

#include "Offload/Schedules/MatVec/Part.h"

namespace mlir::lane::offload {

/// A part whose subgroups multiply tiles of rows by tiles of vectors, one step
/// of columns at a time. Their totals run through the sums, the tiles of rows,
/// those of vectors, and the results of a multiply.
class UnitPart : protected MatVecPart {
protected:
  UnitPart(KernelBuilder &b, const Fusion &fusion, MatVecPlan plan,
           Expression firstRow);

  /// The steps that a subgroup loads together.
  struct Trip {
    /// For each step: a point for each field in each of the lane's rows.
    std::deque<Point> ofRows;
    /// The lanes of a row take the scales of different steps, and exchange
    /// them. So each few steps have one point for each row.
    std::deque<Point> ofScales;
    SmallVector<Tuple> places;
    /// Whether each step exists. One past the end takes the last again.
    Tuple conditions;
  };
  /// A lane's share of one step of a tile of vectors. Codes with an offset also
  /// need the sums of the vectors.
  struct Operand {
    Tuple pairs, sums;
  };

  Expression bound(Expression vector) const {
    return vector.apply<arith::MinUIOp>(count - 1);
  }
  unsigned countVectorTiles() const {
    return llvm::divideCeil(count, unit.vectors);
  }
  /// Gives the subgroup `number` of the workgroup's rows, from `first` on.
  void takeRows(Expression first, unsigned number);
  /// The place of the lane's packet.
  Tuple placeStep(Expression step);
  /// `first` is a multiple of the plan's steps.
  void start(Trip &trip, Expression first);
  /// Of the packet `number` among those that `points` have.
  Operand prepare(std::deque<Point> &points, size_t number);
  Tuple startTotals();
  /// `get` gives the operand of a tile of vectors. Its number runs through the
  /// steps, and then the tiles.
  Tuple add(Trip &trip, function_ref<Operand(size_t)> get, Tuple totals);
  /// Calls `use` for each total of a vector that exists, with the number of its
  /// sum, its vector, and its row within the subgroup's.
  void
  forEachTotal(ArrayRef<Value> totals,
               function_ref<void(Value, int64_t, Expression, Expression)> use);
  /// Stores the results at `point`. `load` gives one of the `shares` of a sum.
  void finish(Point &point, unsigned shares,
              function_ref<Value(int64_t sum, unsigned share)> load);

  SmallVector<Factors, 2> factors;
  Fragments unit;
  /// Of vectors, and of subgroups.
  unsigned count, subgroups;
  /// The steps of a row.
  int64_t end;
  Expression subgroup;

private:
  bool addsSums() const;
  SmallVector<Point *> listFields(std::deque<Point> &points,
                                  size_t number) const;
  std::array<Expression, 2> shareFactors(const Codes &codes, Trip &trip,
                                         unsigned step, size_t row);
  void addTile(const Factors &own, Trip &trip, unsigned step, size_t tile,
               ArrayRef<Operand> operands, MutableArrayRef<Value> totals);

  /// The steps whose scales the lanes of a row load together.
  unsigned sharers;
  std::deque<Point> ownRows;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_MATVEC_UNITPART_H
