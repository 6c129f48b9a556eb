//===- Box.h - The loads and stores of one box ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_WINDOW_BOX_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_WINDOW_BOX_H

#include "Offload/Emit/KernelBuilder.h"
#include "Offload/Schedules/Window/Tiling.h"

namespace mlir::lane::offload {

/// A place within a box: how far it is from the origin along each axis.
using Offsets = SmallVector<int64_t, 8>;

/// Whether 32 bits serve for all indices, and no padded image is empty.
Expression fitsNarrowIndices(HostBuilder &b, const Fusion &fusion);
/// Whether all accesses can take the vectors of `tiling`.
Expression fitsVectors(HostBuilder &b, const WindowTiling &tiling);

/// Loads each element that the places of a box need just once, in the widest
/// vectors that serve. It takes no branch: what lies outside the memory is
/// loaded from the nearest place inside, and then replaced by the fill.
///
/// A copy serves within a region, as it keeps what it loads there to itself.
class Box {
public:
  /// On the host. `partial` may be one more access to store to.
  Box(KernelBuilder &b, const WindowTiling &tiling, const Access *partial);

  /// A signed integer of the plan's bits.
  Expression narrow(Value index) const;
  /// The number of boxes along `axes`, as an index.
  Expression count(ArrayRef<int> axes) const;
  /// Moves to the box `number` of those along `axes`, the innermost first.
  void moveTo(Expression number, ArrayRef<int> axes);

  /// The first place of each packet, in the order of loops over `axes`.
  SmallVector<Offsets> listPlaces(ArrayRef<int> axes, Packet packet) const;
  /// As a `Point` takes it.
  Tuple getPlace(const Offsets &at) const;
  Expression isInside(const Offsets &at, ArrayRef<int> axes) const;

  /// A vector if `input` varies along `packet`. Floats may be widened to
  /// `element`.
  Value read(const Access &input, Offsets at, Packet packet, Type element);
  /// Stores all places. `get` gives the packet that starts at one.
  void write(const Access &output, Packet packet,
             function_ref<Value(const Offsets &)> get);

private:
  /// The pieces of one access along each dimension.
  struct Footprint {
    SmallVector<MemoryAxis, 5> dimensions;
    SmallVector<SmallVector<Piece>, 5> pieces;
    /// All its memory in one dimension, if indices have 32 bits.
    Value flat;
  };
  struct Address {
    /// For the flat memory, or else at the number of each dimension.
    Tuple indices;
    Expression isInside;
    llvm::Align alignment;
  };

  Address locate(const Access &access, ArrayRef<Piece> pieces);
  Value load(const Access &input, ArrayRef<Piece> pieces);
  void store(const Access &output, ArrayRef<Piece> pieces, Value value);
  /// The loaded vector that has the element at `at`, and its slot there.
  std::pair<Value, int64_t> find(const Access &input, const Offsets &at,
                                 Type element);
  Value extract(Value vector, int64_t slot);

  KernelBuilder &b;
  const WindowTiling &tiling;
  DenseMap<const Access *, Footprint> footprints;
  Tuple origins;
  /// For each axis, the index at each offset.
  SmallVector<Tuple> indices;
  std::map<std::tuple<const Access *, const void *, Offsets>, Value> loaded;
  DenseMap<std::pair<Value, int64_t>, Value> extracted;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_WINDOW_BOX_H
