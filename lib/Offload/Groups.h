//===- Groups.h - Which ops share a kernel ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_GROUPS_H
#define LANEWISE_LIB_OFFLOAD_GROUPS_H

#include "Offload/Sizes.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::lane::offload {

/// The ops of a group run over its *axes*, and each loop of each op is one of
/// those. A set of axes is a mask.
using Axes = uint64_t;
/// What a loop or dimension of size 1 has in place of an axis.
constexpr int kNoAxis = -1;

inline Axes getAxes(ArrayRef<int> axes) {
  Axes set = 0;
  for (int axis : axes)
    if (axis != kNoAxis)
      set |= Axes(1) << axis;
  return set;
}
inline bool contains(Axes all, Axes some) { return (some & ~all) == 0; }
/// In rising order.
SmallVector<int> listAxes(Axes set);

/// Each kind of group has a schedule of its own.
enum class Kind : uint8_t {
  /// Each result is computed from elements at its own place.
  Map,
  /// The same, with a reduction that one thread runs in order.
  Ordered,
  /// Reductions that may be reordered, over the same axes, and maps of them.
  Rows,
  Product,
  Attention,
  /// One op whose results are no simple function of their place.
  Loops,
};

struct Member {
  linalg::GenericOp op;
  /// The axis of each loop.
  SmallVector<int> axes;

  /// The axis of each dimension of an operand. Nothing unless its map only
  /// permutes and drops loops.
  std::optional<SmallVector<int>> locate(OpOperand &use) const;
};

struct Group {
  /// The op at whose place the kernel is launched.
  linalg::GenericOp getRoot() const { return members.front().op; }
  const Member *find(Operation *op) const;
  /// Whether something outside the group uses `result`.
  bool stores(Value result) const;

  /// The last op first.
  SmallVector<Member, 0> members;
  Shape sizes;
  /// The axes that its reductions keep, and those that they run over. Any
  /// others belong to a reduction alone.
  Axes kept = 0, reduced = 0;
  Kind kind = Kind::Map;
  /// Why a slower schedule must serve, and for which op.
  std::string obstacle;
  linalg::GenericOp slowOp;
  /// Why the root joined no later group, if a later op uses it.
  std::string reason;
};

/// The kind of the group that holds `op` alone.
Kind findKind(linalg::GenericOp op, Sizes &sizes);

/// The groups of the generics in `block`, in the order of their roots.
std::vector<Group> formGroups(Block &block, Sizes &sizes);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_GROUPS_H
