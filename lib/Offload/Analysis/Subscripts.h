//===- Subscripts.h - Where a read or a write goes --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_ANALYSIS_SUBSCRIPTS_H
#define LANEWISE_LIB_OFFLOAD_ANALYSIS_SUBSCRIPTS_H

#include "Offload/IR/FuseDialect.h"
#include "Support/CodeBuilder.h"

namespace mlir::lane::offload {

/// A number, plus multiples of some values of type `index`.
struct Subscript {
  Subscript(int64_t constant = 0) : constant(constant) {}
  /// Takes `value` as it is.
  explicit Subscript(Value value) : terms({{value, 1}}) {}
  /// Looks into sums, and products with numbers.
  static Subscript of(OpFoldResult number);

  Subscript operator+(const Subscript &other) const;
  Subscript operator*(int64_t factor) const;
  bool operator==(const Subscript &other) const;
  bool operator!=(const Subscript &other) const { return !(*this == other); }
  /// The value that this is, if it is no more than one.
  Value getValue() const;
  Value build(CodeBuilder &b) const;

  int64_t constant = 0;
  SmallVector<std::pair<Value, int64_t>, 2> terms;
};

/// One for each dimension.
using Subscripts = SmallVector<Subscript, 4>;

/// The results of `map` at `loops`, if they are linear and never fall.
std::optional<Subscripts> expandRising(AffineMap map,
                                       ArrayRef<Subscript> loops);
/// Of a read or a write.
Subscripts getSubscripts(Operation *access);
void setSubscripts(Operation *access, ArrayRef<Subscript> subscripts);
/// Replaces each value that `known` has.
Subscripts substitute(ArrayRef<Subscript> subscripts,
                      const DenseMap<Value, Subscript> &known);

/// Gives the element itself if all those of `source` are the same.
Value createRead(CodeBuilder &b, Value source, ArrayRef<Subscript> subscripts,
                 Value mask = {});
WriteOp createWrite(CodeBuilder &b, Value element, Value memory,
                    ArrayRef<Subscript> subscripts);
WriteOp createWrite(CodeBuilder &b, Value element, unsigned output,
                    ArrayRef<Subscript> subscripts);

/// An element of a tensor.
struct Spot {
  static Spot of(ReadOp read) {
    return {read.getSource(), getSubscripts(read)};
  }
  /// The same element, in the tensor behind as many views as linear subscripts
  /// can follow, but no further than `limit`.
  Spot peelViews(Value limit = {}) const;
  bool operator==(const Spot &other) const {
    return tensor == other.tensor && subscripts == other.subscripts;
  }

  Value tensor;
  Subscripts subscripts;
};

/// The dimensions of `spot` that the windows of `read` slide along, if `spot`
/// is its element in another tensor, and those are still windows with their
/// edges.
std::optional<SmallVector<int32_t>> findWindows(ReadOp read, const Spot &spot);
/// Lets `read` take its element from such a spot.
void moveRead(ReadOp read, const Spot &spot);

/// Where a reshape or a `tensor.insert_slice` puts the element `from` of its
/// source, if linear subscripts can say.
std::optional<Subscripts> followForward(Operation *op,
                                        ArrayRef<Subscript> from);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_ANALYSIS_SUBSCRIPTS_H
