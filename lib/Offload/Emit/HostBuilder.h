//===- HostBuilder.h - Host code about a fusion's memory --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_EMIT_HOSTBUILDER_H
#define LANEWISE_LIB_OFFLOAD_EMIT_HOSTBUILDER_H

#include "Offload/Analysis/Fusion.h"
#include "lanewise/Target/Target.h"
#include <map>

namespace mlir::lane::offload {

/// The neighbouring elements along one axis that a thread takes as a vector.
struct Packet {
  int axis = kNoAxis;
  unsigned width = 1;
};

/// Builds on the host, also while a kernel is being built.
class HostBuilder : public CodeBuilder {
public:
  /// Starts before `op`.
  HostBuilder(FusionOp op, const Target &target, bool allowsTf32, Sizes &sizes);
  HostBuilder(const HostBuilder &) = delete;

  /// With the view of each access.
  Fusion describe(Block &part);

  Expression getSize(const Size &size);
  Expression isMultiple(const Size &size, unsigned number);
  Size addSizes(const Size &lhs, const Size &rhs);
  /// The memref of `access`, with a dimension for each of `axes`.
  Value getView(const Access &access, ArrayRef<int> axes);
  /// With `hidesStrides`, its type leaves them all open.
  Value getView(const View &view, bool hidesStrides);

  /// Whether each run of `elements` along `axis` starts at a multiple of its
  /// own size.
  Expression isAligned(const Access &access, int axis, unsigned elements);

  /// The widest vectors that surely serve, and wider ones that do if a
  /// condition holds at run time.
  struct Widths {
    unsigned sure = 1, hoped = 0;
    Value condition;
  };
  /// For vectors along `axes`. The kernel reads no input that has one of the
  /// axes `unread`. An access that lacks some of `sizing` is so small that it
  /// may take several loads for a vector.
  Widths findWidths(const Fusion &fusion, ArrayRef<int> axes, Axes unread = 0,
                    Axes sizing = 0);
  /// Calls `use` with each of those, in the sides of a branch if there are two.
  void withWidths(const Fusion &fusion, ArrayRef<int> axes,
                  function_ref<void(unsigned)> use, Axes unread = 0,
                  Axes sizing = 0);

  FusionOp op;
  const Target &target;
  bool allowsTf32;
  Sizes &sizes;
  Views views;

protected:
  Value onHost(function_ref<Value()> build);

  /// While a kernel is being built: the place of its launch, and what has been
  /// built there for it.
  InsertPoint host;
  std::map<Size, Value> sizeValues;
  std::map<std::tuple<const void *, Size, Shape, Shape>, Value> viewValues;
};

/// The axis among `axes` along which `access` has a stride of 1, if any.
int findContiguousAxis(const Access &access, Axes axes);
/// The axes of `access` that are among `axes`, with any contiguous one last.
SmallVector<int> orderAxes(const Access &access, Axes axes);
/// The same after the rest of `axes`, which may enter a lookup.
SmallVector<int> orderAllAxes(const Access &access, Axes axes);

unsigned getElementBytes(const Access &access);
llvm::Align getAlignment(const Access &access, unsigned elements);
/// Whether a vector along `axis` is one piece of memory.
bool takesVectors(const Access &access, int axis);
/// Whether that is so, and each such vector is known to be aligned.
bool takesAlignedVectors(const Access &access, Packet packet);

inline Expression divideUp(Expression number, Value divisor) {
  return number.apply<arith::CeilDivUIOp>(divisor);
}
inline Expression divideUp(Expression number, int64_t divisor) {
  return (number + (divisor - 1)) / divisor;
}

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_EMIT_HOSTBUILDER_H
