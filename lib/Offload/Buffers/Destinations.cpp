//===- Destinations.cpp - Where each fusion should write ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Memories.h"
#include "Offload/Analysis/Views.h"
#include "Offload/Buffers/Steps.h"
#include "Offload/Fuse/Editor.h"
#include "Offload/Prepare/Steps.h"
#include "Offload/Schedules/Schedule.h"
#include "lanewise/Dialect/LaneOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;
using bufferization::MaterializeInDestinationOp;
using bufferization::ToTensorOp;

namespace {
/// The fusions of one block that lead to a tensor, each updating the last.
struct Chain {
  Chain(Value tensor, Block *block);
  FusionOp getFirst() const { return cast<FusionOp>(start->getOwner()); }

  /// The output of the first. Null if there is none.
  OpOperand *start = nullptr;
  /// What that is, in any shape, or else the tensor itself.
  Value root;
  bool isReshaped = false;
};

class DestinationChooser {
public:
  explicit DestinationChooser(func::FuncOp function)
      : editor(function), memories(function) {}
  Stores run();

private:
  Value findOldValue(const Chain &chain, ToTensorOp old);
  Value openMemory(const Chain &chain, MaterializeInDestinationOp store);
  void redirect(MaterializeInDestinationOp store, ToTensorOp old);
  void redirectStores(Block &block);
  void iterateInPlace(Value old, OpOperand &next);

  Editor editor;
  Memories memories;
  Stores stores;
  /// The tensors whose memory host code or its own kernels may hold.
  DenseSet<Value> exposed;
};
} // namespace

Chain::Chain(Value tensor, Block *block) {
  while (true) {
    root = peelReshapes(tensor);
    auto fusion = root.getDefiningOp<FusionOp>();
    if (!fusion || fusion->getBlock() != block)
      return;
    isReshaped |= root != tensor;
    start = fusion.getTiedOpOperand(cast<OpResult>(root));
    tensor = start->get();
    if (isWhole(fusion, start->getOperandNumber())) {
      root = peelReshapes(tensor);
      return;
    }
  }
}

/// `old` in the shape of the chain's start, as its first fusion reads it.
Value DestinationChooser::findOldValue(const Chain &chain, ToTensorOp old) {
  Value output = chain.start->get(), found;
  auto consider = [&](Value tensor) {
    if (peelReshapes(tensor) == old && tensor.getType() == output.getType() &&
        editor.sizes.getShape(tensor) == editor.sizes.getShape(output))
      found = tensor;
  };
  if (!chain.isReshaped && old.getType() == output.getType())
    return old;
  chain.getFirst().walk([&](ReadOp read) { consider(read.getSource()); });
  return found;
}

/// A tensor of that shape over the memory of `store`, if that exists in time.
Value DestinationChooser::openMemory(const Chain &chain,
                                     MaterializeInDestinationOp store) {
  FusionOp first = chain.getFirst();
  CodeBuilder b(first.getLoc(), first);
  Value memory = store.getDest(), output = chain.start->get();
  auto type = dyn_cast<MemRefType>(memory.getType());
  if (!type || (chain.isReshaped && !type.getLayout().isIdentity()))
    return {};
  if (Operation *source = memory.getDefiningOp();
      source && source->getBlock() == first->getBlock() &&
      editor.isBefore(first, source)) {
    if (!isa<DeviceGlobalOp>(source))
      return {};
    memory = b.clone(*source)->getResult(0);
  }
  if (type.getLayout().isIdentity())
    memory =
        Views(b, editor.sizes)
            .toMemRef(View::getDense(memory, editor.sizes.getShape(output)));
  auto handle = readTensor(b, memory).getDefiningOp<ToTensorOp>();
  handle.setWritable(true);
  stores[handle] = store;
  return b.createOrFold<tensor::CastOp>(output.getType(), handle);
}

/// `old` is the latest tensor of the same memory, or null.
void DestinationChooser::redirect(MaterializeInDestinationOp store,
                                  ToTensorOp old) {
  Chain chain(store.getSource(), store->getBlock());
  auto overwriteOld = [&] {
    old.setWritable(true);
    stores[old] = store;
  };
  // Upstream's analysis sees no use of a tensor's memory through `to_buffer`.
  if (old && chain.start && exposed.contains(old))
    return;
  // A loop may lie between the two.
  if (old && (!chain.start || chain.root == old))
    return overwriteOld();
  auto given = chain.root.getDefiningOp<ToTensorOp>();
  if (!chain.start || (given && given.getWritable()) ||
      (old && !editor.isBefore(old, chain.getFirst())))
    return;
  // An update of another tensor starts with a copy, and needs none at its end.
  if (!chain.root.getDefiningOp<tensor::EmptyOp>()) {
    if (old)
      return overwriteOld();
    CodeBuilder b(store.getLoc(), chain.getFirst());
    Value from = chain.start->get();
    FusionOp copy =
        createCopy(b, editor.sizes, from, createEmpty(b, editor.sizes, from));
    chain.start->set(copy.getResult(0));
    chain.start = &copy.getOutputsMutable()[0];
  }
  Value destination = old ? findOldValue(chain, old) : Value();
  if (destination)
    overwriteOld();
  else
    destination = openMemory(chain, store);
  if (destination)
    chain.start->set(destination);
}

void DestinationChooser::redirectStores(Block &block) {
  DenseMap<const void *, ToTensorOp> latest;
  SmallVector<std::pair<MaterializeInDestinationOp, ToTensorOp>> found;
  for (Operation &op : block) {
    if (auto load = dyn_cast<ToTensorOp>(op))
      latest[memories.find(load.getBuffer()).key] = load;
    auto store = dyn_cast<MaterializeInDestinationOp>(op);
    if (!store || op.getNumResults() != 0)
      continue;
    ToTensorOp old =
        std::exchange(latest[memories.find(store.getDest()).key], {});
    found.emplace_back(
        store,
        old && isSameMemRef(old.getBuffer(), store.getDest()) ? old : nullptr);
  }
  // What updates its own memory has the first claim to it.
  llvm::stable_sort(found, [](const auto &lhs, const auto &rhs) {
    return lhs.second && !rhs.second;
  });
  for (auto [store, old] : found)
    redirect(store, old);
}

/// Puts the value for the next iteration in the last one's place, so that a
/// long loop needs no more memory than a short one.
void DestinationChooser::iterateInPlace(Value old, OpOperand &next) {
  Value origin = editor.findOrigin(next.get());
  if (!isa<TensorType>(old.getType()) ||
      !isa_and_present<tensor::EmptyOp, ToTensorOp>(origin.getDefiningOp()) ||
      editor.sizes.getShape(old) != editor.sizes.getShape(next.get()))
    return;
  Block *block = next.getOwner()->getBlock();
  auto result = dyn_cast<OpResult>(next.get());
  auto last = result ? dyn_cast<FusionOp>(result.getOwner()) : nullptr;
  if (last && last->getBlock() == block) {
    OpOperand &output = *last.getTiedOpOperand(result);
    WriteOp write = last.findWrites(result.getResultNumber()).front();
    auto isDoneInTime = [&](Operation *user) {
      auto read = dyn_cast<ReadOp>(user);
      if (!read || read->getParentOp()->getBlock() != block)
        return false;
      return read->getParentOp() == last
                 ? getSubscripts(read) == getSubscripts(write) &&
                       mayOverwrite(write, read)
                 : editor.isBefore(read->getParentOp(), last);
    };
    if (write.getWhole() && output.get() == origin &&
        llvm::all_of(old.getUsers(), isDoneInTime))
      return output.set(old);
  }
  CodeBuilder b(next.getOwner()->getLoc(), next.getOwner());
  next.set(createCopy(b, editor.sizes, next.get(), old).getResult(0));
}

Stores DestinationChooser::run() {
  for (auto op : collectHostOps<fuse::ExposeOp>(editor.function))
    exposed.insert(editor.findOrigin(op.getTensor()));
  for (Block *block : collectHostBlocks(editor.function)) {
    redirectStores(*block);
    ValueRange olds;
    if (auto loop = dyn_cast<scf::ForOp>(block->getParentOp()))
      olds = loop.getRegionIterArgs();
    if (auto loop = dyn_cast<scf::WhileOp>(block->getParentOp());
        loop && block == loop.getAfterBody() &&
        llvm::equal(loop.getResultTypes(), loop.getInits().getTypes()))
      olds = loop.getAfterArguments();
    for (auto [old, next] : llvm::zip(olds, block->back().getOpOperands()))
      iterateInPlace(old, next);
  }
  return std::move(stores);
}

Stores offload::chooseDestinations(func::FuncOp function) {
  return DestinationChooser(function).run();
}
