//===- Group.h - Linalg ops that are to share a kernel ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_FUSE_GROUP_H
#define LANEWISE_LIB_OFFLOAD_FUSE_GROUP_H

#include "Offload/Analysis/Axes.h"
#include "Offload/Analysis/Sizes.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::lane::offload {

class Schedule;

/// These keep a kernel's code and its arguments within bounds.
constexpr size_t kMostMembers = 256, kMostOperands = 24, kMostAxes = 48;

struct Member {
  /// The axis of each dimension of an operand. Nothing unless its map only
  /// permutes and drops loops.
  std::optional<SmallVector<int>> locate(OpOperand &use) const;

  linalg::GenericOp op;
  /// The axis of each loop.
  SmallVector<int> axes;
};

struct Group {
  /// The op at whose place the kernel is launched.
  linalg::GenericOp getRoot() const { return members.front().op; }
  ArrayRef<Member> getMembers() const { return members; }
  void add(Member member);
  const Member *find(Operation *op) const;
  /// Whether something outside the group uses `result`, or any of `op`.
  bool stores(Value result) const;
  bool storesAny(linalg::GenericOp op) const;
  size_t countOperands() const;

  /// The only member of `own`, with the axes that its users here give its
  /// loops. A loop that no result has is left open.
  std::optional<Member> mapLoops(const Group &own) const;
  /// Gives the open loops of such a member the axes of `choice` in turn, or new
  /// ones if that is empty.
  bool closeLoops(const Group &own, Member &member, Axes choice);
  /// For a group of one op: the axes of `member` that correspond to `set`.
  Axes translate(const Member &member, Axes set) const;

  Shape sizes;
  /// As those of a `Fusion`.
  Axes kept = 0, reduced = 0;
  /// An axis of size 1 that no member has, or `kNoAxis`. It gives attention for
  /// one query the rows of its tiles.
  int query = kNoAxis;
  const Schedule *schedule = nullptr;
  /// Why a slower schedule must serve, and for which op.
  std::string obstacle;
  linalg::GenericOp slowOp;
  /// Why the root joined no later group, if a later op uses it.
  std::string reason;
  /// The products that it has, or keeps room for.
  SmallVector<linalg::GenericOp, 2> claims;

private:
  /// The last op first.
  SmallVector<Member, 0> members;
  DenseMap<Operation *, size_t> numbers;
};

/// Whether `op`, or any op within it, passes `test`.
bool holds(Operation *op, function_ref<bool(Operation *)> test);
/// Whether `op` itself has an effect, other than to assert or to give a tensor
/// its elements.
bool touchesMemory(Operation *op);
/// Whether `op` itself costs less to repeat than a load does.
bool isCheap(Operation *op);
bool hasCheapBody(linalg::GenericOp op);
/// Whether the body of `op` is plain arithmetic on its operands.
bool isArithmetic(linalg::GenericOp op);
/// Whether an index of an operand of `op` has several loops.
bool hasWindow(linalg::GenericOp op);
unsigned getElementBits(Value shaped);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_FUSE_GROUP_H
