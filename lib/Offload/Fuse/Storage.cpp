//===- Storage.cpp - Tensors whose layout is free -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/Storage.h"

#include "Offload/Fuse/Parts.h"
#include "Offload/HostCode.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// Adds what uses `view`, which is `tensor` or a view of it.
static bool collectUsers(Storage &storage, Value tensor, Value view) {
  return llvm::all_of(view.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (auto read = dyn_cast<ReadOp>(user)) {
      storage.accesses.push_back(read);
      Spot spot = Spot::of(read).peelViews();
      return spot.tensor == tensor && findWindows(read, spot);
    }
    if (isView(user) && collectUsers(storage, tensor, user->getResult(0))) {
      storage.views.push_back(user);
      return true;
    }
    auto op = dyn_cast<FusionOp>(user);
    if (!op || view != tensor)
      return false;
    storage.tensors.push_back(op.getTiedOpResult(&use));
    llvm::append_range(storage.accesses, op.findWrites(use.getOperandNumber()));
    return true;
  });
}

Storages::Storages(Editor &editor) {
  for (auto empty : collectHostOps<tensor::EmptyOp>(editor.function)) {
    Storage storage = {{empty}};
    bool isFree = true;
    for (size_t next = 0; isFree && next < storage.tensors.size(); ++next)
      isFree =
          collectUsers(storage, storage.tensors[next], storage.tensors[next]);
    if (!isFree)
      continue;
    for (Operation *access : all.emplace_back(std::move(storage)).accesses)
      owners[access] = &all.back();
  }
}

void Storage::removeViews(Editor &editor) {
  for (Operation *access : accesses)
    if (auto read = dyn_cast<ReadOp>(access))
      moveRead(read, Spot::of(read).peelViews());
  for (Operation *view : std::exchange(views, {}))
    editor.retire(view);
}

void Storage::permute(Editor &editor, ArrayRef<int64_t> order) {
  if (llvm::is_sorted(order))
    return;
  Operation *old = tensors.front().getDefiningOp();
  CodeBuilder b(old->getLoc(), old);
  Value empty = createEmpty(
      b, editor.sizes,
      applyPermutation(editor.sizes.getShape(tensors.front()), order),
      getElementTypeOrSelf(tensors.front()));
  std::exchange(tensors.front(), empty).replaceAllUsesWith(empty);
  editor.retire(old);
  for (Value tensor : tensors)
    tensor.setType(empty.getType());
  editor.sizes.forget();
  for (Operation *access : accesses)
    permuteAccess(access, order);
}

void offload::permuteAccess(Operation *access, ArrayRef<int64_t> order) {
  setSubscripts(access, applyPermutation(getSubscripts(access), order));
  if (auto read = dyn_cast<ReadOp>(access))
    read.setWindows(llvm::map_to_vector(read.getWindows(), [&](int32_t old) {
      return int32_t(llvm::find(order, old) - order.begin());
    }));
}
