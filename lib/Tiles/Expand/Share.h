//===- Share.h - A thread's share of a tile ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_EXPAND_SHARE_H
#define LANEWISE_LIB_TILES_EXPAND_SHARE_H

#include "Plan/AccessPlan.h"
#include "Tiles/Expand/TileBuilder.h"

namespace mlir::lane {

/// The elements that one thread holds, in the order of their registers.
struct Share {
  /// The element that is `step` away from the thread's first.
  Value at(plan::Place step) const {
    return values[layout.find(plan::Source::Register, step)];
  }
  /// The elements of the part of `shape` that lies at `step`.
  Tuple gather(const plan::TileLayout &shape, plan::Place step = {0, 0}) const;
  /// Replaces them.
  void update(const plan::TileLayout &shape, plan::Place step,
              ArrayRef<Value> part) {
    for (auto [number, value] : llvm::enumerate(part))
      values[layout.find(plan::Source::Register,
                         step + shape.locate(plan::Source::Register, number))] =
          value;
  }

  plan::TileLayout layout;
  Tuple values;
};

/// The steps from a thread's first register to the first of each piece of
/// `size` along `dim`.
SmallVector<unsigned> findPieces(const plan::TileLayout &layout, unsigned dim,
                                 unsigned size);

/// Calls `visit` with the first register, and the place, of each `run`.
void forEachRun(TileBuilder &b, const plan::TileLayout &layout, unsigned run,
                function_ref<void(unsigned, Spot)> visit);

/// A tile in workgroup memory.
struct SharedTile {
  plan::Panels panels;
  Expression start;
  /// Bytes of which `start` is a multiple.
  unsigned alignment = 1;
};

/// The offset of `spot` in bytes, before the swizzle and after it.
Expression getLinearBytes(TileBuilder &b, const plan::Panels &panels,
                          Spot spot);
Expression getOffsetBytes(TileBuilder &b, const plan::Panels &panels,
                          Spot spot);
Expression swizzle(const plan::Panels &panels, Expression bytes);

/// The offsets of elements that lie constant steps from a place of the thread's
/// own. Most are an earlier one with a few bits flipped, plus a constant that
/// the instruction takes as it is.
class Addresses {
public:
  /// `possible` lists what `own` can be.
  Addresses(TileBuilder &b, SharedTile tile, Spot own,
            SmallVector<plan::Place> possible)
      : b(b), tile(std::move(tile)), own(own), possible(std::move(possible)) {}

  /// Valid until the builder leaves the region that it was first called in.
  Expression at(plan::Place step);

private:
  TileBuilder &b;
  SharedTile tile;
  Spot own;
  SmallVector<plan::Place> possible;
  SmallVector<std::pair<plan::Place, Expression>> bases;
};

/// Moves a thread's registers of `layout` from or to a tile, with the widest
/// instructions that the chip has.
class SharedAccess {
public:
  SharedAccess(TileBuilder &b, const plan::TileLayout &layout,
               const SharedTile &tile, bool writes);

  /// Each access moves this many registers.
  unsigned getWidth() const { return plan.elements; }
  /// The row that the access from register `first` on addresses.
  Expression getRow(unsigned first) const;
  /// Gives their bits, as words or else as one narrower integer.
  Tuple read(unsigned first);
  void write(unsigned first, ArrayRef<Value> elements);

private:
  Spot locate() const;
  SmallVector<plan::Place> enumerate() const;

  TileBuilder &b;
  plan::TileLayout layout;
  unsigned elementBytes;
  plan::AccessPlan plan;
  Spot own;
  Addresses addresses;
};

Share readShare(TileBuilder &b, const plan::TileLayout &layout,
                const SharedTile &tile, Type element);
/// Subgroups that hold copies write nothing.
void writeShare(TileBuilder &b, const Share &share, const SharedTile &tile);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_EXPAND_SHARE_H
