//===- TileCode.h - A formula's values as tiles -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_EMIT_TILECODE_H
#define LANEWISE_LIB_OFFLOAD_EMIT_TILECODE_H

#include "Offload/Emit/Places.h"
#include "Offload/Emit/Point.h"
#include "lanewise/Dialect/LaneOps.h"

namespace mlir::lane::offload {

/// The axes of a tile's rows and columns, and how many it has of each.
struct Tiling {
  /// With all that are folded into one of the two.
  Axes getAxes() const {
    return offload::getAxes(axes) |
           (hasPlaces() ? offload::getAxes(places->folded) : 0);
  }
  bool hasPlaces() const {
    return places && llvm::is_contained(axes, places->getAxis());
  }
  /// Of all the tiles along `axis`.
  Size getSize(const Fusion &fusion, int axis) const {
    return places && axis == places->getAxis() ? places->count
                                               : fusion.sizes[axis];
  }
  AccType getType(Type element) const {
    return AccType::get(element.getContext(), {sizes[0], sizes[1]}, element);
  }

  std::array<int, 2> axes;
  std::array<int64_t, 2> sizes;
  /// The axes along which whole tiles may lie past the edge, as those of a
  /// cluster's spare workgroups do.
  Axes spare = 0;
  /// Of a convolution.
  const Places *places = nullptr;
};

/// A tile is placed by a point whose `place` also has the indices of the tile's
/// first element, though the point does not own those two axes.
Value describe(KernelBuilder &b, const Access &access, Tiling tiling,
               unsigned peers = 1, unsigned peerStride = 1);
Tuple locate(KernelBuilder &b, const Access &access, Tiling tiling,
             ArrayRef<Value> place);
Value splat(KernelBuilder &b, Tiling tiling, TypedAttr element);

/// A `lane.acc_map`. The function gets an element of each of `operands`, then
/// the row and the column.
Value mapElements(KernelBuilder &b, Tiling tiling, ValueRange operands,
                  function_ref<Value(ArrayRef<Expression>)> body);

/// Computes a value of the formula for each element of a tile. Inputs that span
/// the tile are loaded as tiles, and others by each thread as it needs them.
class TileFormula {
public:
  TileFormula(const Fusion &fusion, ValueRange values, Tiling tiling,
              bool (*fits)(Type));

  /// Gives the values that are no inputs, from the elements of the operands.
  using Binder = function_ref<void(Point &, ArrayRef<Expression>)>;
  /// Changes the value of an element, which it gets with the element's row and
  /// column within the tile.
  using Finisher = function_ref<Value(Value, Expression, Expression)>;
  /// `operands` ends with an accumulator for each of `spanning`. Along the axes
  /// `inside`, the tile is known to cross no edge.
  Value compute(Point &outer, Value value, ValueRange operands, Binder bind,
                Finisher finish = nullptr, Axes inside = 0) const;

  Tiling tiling;
  SmallVector<const Access *> spanning;

private:
  bool isSpeculatable = true;
};

/// A factor of a product, whose inputs come through a ring.
class TileOperand {
public:
  /// The tile's columns are the axis of the sum. One that `overruns` gets other
  /// elements than zeros past the end of that.
  TileOperand(const Fusion &fusion, Value value, Tiling tiling,
              bool overruns = false);

  /// Whether it is an input, with no arithmetic on the way.
  bool isDirect() const { return direct; }
  /// Whether its tiles differ along `axis`.
  bool loadsAlong(int axis) const;
  size_t countTiles() const { return formula.spanning.size(); }
  /// Of one stage.
  unsigned getBytes() const;
  Tuple describe(KernelBuilder &b, unsigned peers = 1,
                 unsigned peerStride = 1) const;
  Tuple locate(KernelBuilder &b, ArrayRef<Value> place) const;
  /// Takes its tiles from the front of `tiles`.
  Value get(Point &outer, ValueRange &tiles) const;
  /// The same, as an accumulator.
  Value read(Point &outer, ValueRange &tiles) const;
  Tiling getTiling() const { return formula.tiling; }

private:
  TileFormula formula;
  Value value;
  bool direct;
};

/// A formula of accumulators, with the descriptors of its further inputs.
class TileResults {
public:
  /// If it `streams`, those come through a ring of one stage.
  TileResults(KernelBuilder &b, const Fusion &fusion, ValueRange values,
              Tiling tiling, bool streams = false);

  /// `totals`, and then a tile of each input.
  Tuple load(Point &outer, ValueRange totals) const;

  TileFormula formula;

private:
  Tuple sources;
  Value ring;
};

/// Those that store none of the values `omitted`.
SmallVector<const Access *> listOutputs(const Fusion &fusion,
                                        ValueRange omitted = {});

/// Computes and stores those.
class Epilogue {
public:
  Epilogue(KernelBuilder &b, const Fusion &fusion, Tiling tiling,
           bool streams = false, ValueRange omitted = {});

  void store(Point &outer, ValueRange totals, TileFormula::Binder bind) const;

private:
  SmallVector<const Access *> outputs;
  TileResults results;
  Tuple targets;
};

/// Stores outputs that have one element for each row of a tile, along `axis`.
/// `totals` are accumulators of one column.
void storeRows(Point &outer, int axis, ValueRange totals,
               ArrayRef<const Access *> outputs, TileFormula::Binder bind);

/// A `lane.ring_stream`, whose function gives the indices for each step.
Value createStream(KernelBuilder &b, Value ring, Value steps,
                   function_ref<Tuple(Expression)> body);
Value toTile(KernelBuilder &b, Value accumulator);
/// If it `transposes`, the rows of `rhs` are the axis of the sum.
Value multiply(KernelBuilder &b, Value lhs, Value rhs, Value sum,
               bool transposes = false);

/// Divides in 32 bits, since GPUs divide wider numbers in a subroutine. Gives
/// the remainder, and leaves the quotient in `number`.
Expression takeDigit(Expression &number, Expression base);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_EMIT_TILECODE_H
