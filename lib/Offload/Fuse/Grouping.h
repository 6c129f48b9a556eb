//===- Grouping.h - Decides which linalg ops share a kernel -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_FUSE_GROUPING_H
#define LANEWISE_LIB_OFFLOAD_FUSE_GROUPING_H

#include "Offload/Fuse/Group.h"
#include "Offload/Schedules/Schedule.h"

namespace mlir::lane::offload {

class Editor;

/// How far the searches through an op's ancestors go.
constexpr size_t kMostAncestors = 64;

/// The group that holds `op` alone, with the first schedule that accepts it.
Group startGroup(linalg::GenericOp op, Sizes &sizes);

/// The groups of the generics in one block.
class Grouping {
public:
  Grouping(Block &block, Editor &editor);

  const Group &getAlone(linalg::GenericOp op);
  bool isMap(linalg::GenericOp op) {
    return getAlone(op).schedule == &getMapSchedule();
  }
  linalg::GenericOp findProducer(Value tensor) const;
  /// The nearest ancestor of `op` that is no map, alone. It may be null.
  const Group *findEarlierReduction(linalg::GenericOp op);

  Editor &editor;
  /// The last root first.
  std::vector<Group> groups;

private:
  std::optional<size_t> findGroup(Operation *user) const;
  Operation *findFirstUser(linalg::GenericOp op) const;
  linalg::GenericOp findNarrowedProduct(linalg::GenericOp op);
  bool isWorthRepeating(linalg::GenericOp op);
  Refusal checkClaims(const Group &group, linalg::GenericOp op,
                      linalg::GenericOp product);
  Refusal join(Group &group, linalg::GenericOp op);
  void place(linalg::GenericOp op);

  Block &block;
  Sizes &sizes;
  DenseMap<Operation *, std::unique_ptr<Group>> alone;
  DenseMap<Operation *, size_t> numbers;
};

/// An op on its way into a copy of the group that first needs its result.
struct Joining {
  bool isMap() const { return own.reduced == 0; }
  /// The rule for a map, in a kernel that takes each kept place once.
  Refusal admitMap() const;
  /// The rule for a reduction: it keeps the group's kept axes, and runs over
  /// its reduced ones.
  Refusal admitReduction() const;
  /// Both, for a schedule that takes one reduction. `taken` refuses a second.
  Refusal admitAlone(const Schedule &schedule, StringRef taken) const;

  Grouping &grouping;
  Group &group;
  /// The op alone, and as the member that it would be.
  const Group &own;
  Member &member;
  /// The axes that its results have.
  Axes kept;
  /// Whether something outside the group uses them.
  bool isStored;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_FUSE_GROUPING_H
