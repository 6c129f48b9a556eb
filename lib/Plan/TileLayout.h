//===- TileLayout.h - Where each element of a tile is -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A tile is a matrix that many threads hold together. Its layout answers one
// question: which element is in this register, of this lane, of this subgroup?
//
// Write the element's row as a number with several digits, as a time is written
// in hours, minutes and seconds. Each digit is a piece of the register's
// number, of the lane's or of the subgroup's. The same goes for the column.
// Take a 4 x 4 tile in 4 lanes with 4 registers each, and write a digit as
// source(size, stride):
//
//   row    = lane(2, 2)  register(2, 2)        0.0  0.1  1.0  1.1
//   column = register(2, 1)  lane(2, 1)        2.0  2.1  3.0  3.1
//                                              0.2  0.3  1.2  1.3
//   (the table shows lane.register)            2.2  2.3  3.2  3.3
//
// Register 2 of lane 3 has the row digits 3 / 2 % 2 = 1 and 2 / 2 % 2 = 1, so
// its row is 1 + 2 * 1 = 3. Its column digits are 2 % 2 = 0 and 3 % 2 = 1, so
// its column is 0 + 2 * 1 = 2.
//
// Three things follow.
//
// - A place is a sum: the register's part, the lane's and the subgroup's. The
//   first is known while compiling, so an address is one value for each thread
//   plus a constant for each register.
// - Threads that no digit tells apart hold copies. A reduction therefore drops
//   the digits of one dimension, and a broadcast moves nothing.
// - A digit can have any size, so a tile can have 80 columns or 12 subgroups.
//   Only the digits of a lane are always powers of two.
//
// A tile in memory has Offset digits, which count elements, and then flips some
// bits of the offset to spread its rows over the banks: see Panels.h.
//
// A layout cannot express a row that depends on the column, such as a diagonal.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PLAN_TILELAYOUT_H
#define LANEWISE_LIB_PLAN_TILELAYOUT_H

#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/SmallVector.h"

#include <array>
#include <string>

namespace mlir::lane::plan {

/// What a digit is read from: the number of a register within its lane, of a
/// lane within its subgroup, of a subgroup, or of an element in memory.
enum class Source : uint8_t { Register, Lane, Subgroup, Offset };

constexpr const char *kSourceNames[] = {"register", "lane", "subgroup",
                                        "offset"};

/// Its value is `id / stride % size`.
struct Digit {
  Source source;
  unsigned size, stride;

  bool operator==(const Digit &other) const {
    return source == other.source && size == other.size &&
           stride == other.stride;
  }
};

/// Bit `to` of an offset is flipped if bit `from` is set. No bit is both, so a
/// swizzle is its own inverse.
struct Flip {
  unsigned from, to;

  bool operator==(const Flip &other) const {
    return from == other.from && to == other.to;
  }
};

/// A row and a column, or the distance between two elements.
using Place = std::array<unsigned, 2>;

inline Place operator+(Place lhs, Place rhs) {
  return {lhs[0] + rhs[0], lhs[1] + rhs[1]};
}

/// The place that is `distance` along `dim`, and zero along the other.
inline Place along(unsigned dim, unsigned distance) {
  return dim == 0 ? Place{distance, 0} : Place{0, distance};
}

struct TileLayout {
  /// Adds a most significant digit to `dim`.
  TileLayout &append(unsigned dim, Digit digit);
  /// Adds a digit of `size` more registers.
  TileLayout &repeat(unsigned dim, unsigned size);
  /// Adds the digits of `other` that lie above those that `dim` has so far.
  TileLayout &continueAs(unsigned dim, const TileLayout &other,
                         unsigned otherDim);

  unsigned getSize(unsigned dim) const;
  Place getShape() const { return {getSize(0), getSize(1)}; }
  /// The ids from this one on hold copies of what the earlier ones hold.
  unsigned count(Source source) const;
  /// Into how many parts the ids of `source` cut `dim`.
  unsigned count(Source source, unsigned dim) const;
  unsigned getNumRegisters() const { return count(Source::Register); }
  /// How many registers in a row hold neighbours along `dim`.
  unsigned getRun(unsigned dim) const;

  /// What `id` adds to the place of an element.
  Place locate(Source source, unsigned id) const;
  /// The first id that holds the element at `place`.
  unsigned find(Source source, Place place) const;
  /// What the registers add along `dim`, in ascending order.
  llvm::SmallVector<unsigned> getRegisterSteps(unsigned dim) const;
  unsigned swizzle(unsigned offset) const;

  /// The layout that is left after a reduction along `dim`.
  TileLayout drop(unsigned dim) const;
  TileLayout transpose() const { return {{dims[1], dims[0]}, flips}; }

  /// `[lane(8, 4), register(2, 2)] x [register(2, 1), lane(4, 1)]`.
  std::string str() const;

  bool operator==(const TileLayout &other) const {
    return dims == other.dims && flips == other.flips;
  }
  bool operator!=(const TileLayout &other) const { return !(*this == other); }

  /// The digits of the row and of the column, the least significant first.
  std::array<llvm::SmallVector<Digit, 4>, 2> dims;
  llvm::SmallVector<Flip, 3> flips;
};

// NOLINTNEXTLINE(readability-identifier-naming): LLVM finds it by this name.
inline llvm::hash_code hash_value(const TileLayout &layout) {
  return llvm::hash_combine(layout.str());
}

} // namespace mlir::lane::plan

#endif // LANEWISE_LIB_PLAN_TILELAYOUT_H
