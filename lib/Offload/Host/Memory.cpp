//===- Memory.cpp - Puts buffers where kernels reach them -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// | What                          | Only kernels use it  | The host does too |
// |-------------------------------|----------------------|-------------------|
// | `memref.alloc`, `alloca`      | The call's workspace | Managed memory    |
// | A constant `memref.global`    | A copy on the GPU    | It is registered  |
// | Any other global              | It is registered     | It is registered  |
// | A tensor argument or result   | The caller's memory  | A managed copy    |
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Sizes.h"
#include "Offload/Analysis/Views.h"
#include "Offload/Host/Steps.h"
#include "Offload/Offload.h"
#include "Support/MemRefs.h"
#include "Support/Remarks.h"
#include "lanewise/Dialect/LaneOps.h"
#include "mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

#include "Offload/Prepare/Foreign.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include <set>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// Each buffer starts at a multiple of this, as from a driver's allocator.
constexpr int64_t kAlignment = 256;

namespace {
/// What happens to a buffer, through any of its aliases.
struct Uses {
  bool byKernel = false;
  /// Whether it goes to another function, or from one iteration to the next.
  bool escapes = false, isCarried = false;
  bool isReturned = false;
  /// An op of the host's that uses it, or a call that may.
  Operation *hostUser = nullptr;
  SmallVector<Operation *> frees;
  /// The number of the last op during which it is needed.
  size_t end = 0;
};

/// Memory that several buffers take in turn.
struct Slot {
  SmallVector<std::pair<Operation *, Size>> buffers;
  size_t end;
};

class Placement {
public:
  Placement(func::FuncOp function, SymbolTable &symbols);

  LogicalResult run();

  SetVector<Operation *> registered;

private:
  Uses findUses(Value buffer);
  Size countBytes(Operation *alloc);
  bool isKnownAtEntry(Value value);
  Value hoist(CodeBuilder &b, Value value);
  void placeGlobal(memref::GetGlobalOp op, const Uses &uses);
  void placeAllocation(Operation *op, const Uses &uses);
  void placeArgument(BlockArgument tensor, const Uses &uses);
  void allocateSlots();

  func::FuncOp function;
  SymbolTable &symbols;
  BufferViewFlowAnalysis aliases;
  /// Ops are numbered at their start, and again at their end.
  DenseMap<Operation *, std::pair<size_t, size_t>> numbers;
  Sizes sizes;
  DenseMap<Value, bool> knownAtEntry;
  IRMapping hoisted;
  SmallVector<Slot, 0> slots;
  SmallVector<Operation *> erased;
};
} // namespace

Placement::Placement(func::FuncOp function, SymbolTable &symbols)
    : function(function), symbols(symbols), aliases(function) {
  size_t next = 0;
  function.walk([&](Operation *op, const WalkStage &stage) {
    if (stage.isBeforeAllRegions())
      numbers[op].first = next++;
    numbers[op].second = next++;
  });
}

Uses Placement::findUses(Value buffer) {
  Uses uses;
  Operation *source =
      isa<BlockArgument>(buffer) ? function : buffer.getDefiningOp();
  for (Value alias : aliases.resolve(buffer)) {
    Operation *owner = alias.getParentBlock()->getParentOp();
    if (isa<BlockArgument>(alias))
      uses.isCarried |= owner->isAncestor(source);
    else if (isa<LoopLikeOpInterface>(alias.getDefiningOp()))
      uses.isCarried |= alias.getDefiningOp()->isAncestor(source);
    for (Operation *user : alias.getUsers()) {
      if (isa<memref::DeallocOp>(user))
        uses.frees.push_back(user);
      else if (isa<gpu::LaunchFuncOp>(user) ||
               (isa<bufferization::ToTensorOp>(user) &&
                llvm::all_of(user->getUsers(), isHeld)) ||
               user->getParentOfType<gpu::LaunchOp>())
        uses.byKernel = true;
      else if (isa<func::ReturnOp>(user))
        uses.escapes = uses.isReturned = true;
      else if (isa<CallOpInterface>(user))
        std::tie(uses.escapes, uses.hostUser) = std::pair(true, user);
      else if (!isa<gpu::MemcpyOp, RegionBranchOpInterface>(user) &&
               !isMemoryEffectFree(user))
        uses.hostUser = user;
      // A loop that began after the buffer did needs it to its end.
      while (!user->getParentOp()->isAncestor(source))
        user = user->getParentOp();
      uses.end = std::max(uses.end, numbers[user].second);
    }
  }
  return uses;
}

Size Placement::countBytes(Operation *alloc) {
  Value buffer = alloc->getResult(0);
  return multiply(sizes.getShape(buffer)) *
         int64_t(llvm::PowerOf2Ceil(getBufferBytes(
             alloc, MemRefType::get({}, getElementTypeOrSelf(buffer)))));
}

bool Placement::isKnownAtEntry(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return value.getParentBlock() == &function.front();
  if (auto found = knownAtEntry.find(value); found != knownAtEntry.end())
    return found->second;
  // Upstream takes only a constant divisor as sure not to be 0.
  auto isSafe = [&] {
    return isa<arith::DivUIOp>(op) &&
           op->getOperand(1).getDefiningOp<arith::MaxUIOp>() &&
           matchPattern(op->getOperand(1).getDefiningOp()->getOperand(1),
                        m_NonZero());
  };
  bool isKnown = op->getNumRegions() == 0 &&
                 (isPure(op) || isa<memref::DimOp>(op) || isSafe()) &&
                 llvm::all_of(op->getOperands(), [&](Value operand) {
                   return isKnownAtEntry(operand);
                 });
  return knownAtEntry[value] = isKnown;
}

Value Placement::hoist(CodeBuilder &b, Value value) {
  if (Operation *op = value.getDefiningOp(); op && !hoisted.contains(value)) {
    for (Value operand : op->getOperands())
      hoist(b, operand);
    b.clone(*op, hoisted);
  }
  return hoisted.lookupOrDefault(value);
}

static Value share(CodeBuilder &b, memref::GetGlobalOp op) {
  Type any = UnrankedMemRefType::get(op.getType().getElementType(),
                                     op.getType().getMemorySpace());
  gpu::HostRegisterOp::create(b, memref::CastOp::create(b, any, op));
  return op;
}

void Placement::placeGlobal(memref::GetGlobalOp op, const Uses &uses) {
  auto global = symbols.lookup<memref::GlobalOp>(op.getName());
  CodeBuilder b(op.getLoc(), op.getContext());
  b.setInsertionPointAfter(op);
  if (global.getConstant() && !uses.hostUser && !uses.escapes) {
    op.replaceAllUsesWith(
        Value(DeviceConstantOp::create(b, op.getType(), op.getName())));
    erased.push_back(op);
    return;
  }
  registered.insert(global);
  share(b, op);
}

static void replaceByView(Operation *alloc, Value workspace, Value offset) {
  ImplicitLocOpBuilder b(alloc->getLoc(), alloc);
  alloc->replaceAllUsesWith(
      memref::ViewOp::create(b, alloc->getResult(0).getType(), workspace,
                             offset, alloc->getOperands()));
}

void Placement::placeAllocation(Operation *op, const Uses &uses) {
  Value buffer = op->getResult(0);
  CodeBuilder b(op->getLoc(), op);
  erased.push_back(op);
  bool isFreedDirectly = llvm::all_of(uses.frees, [&](Operation *free) {
    return free->getOperand(0) == buffer;
  });
  if (uses.hostUser || uses.escapes || !isFreedDirectly) {
    Value shared =
        gpu::AllocOp::create(b, buffer.getType(), Type(), ValueRange(),
                             op->getOperands(), ValueRange(),
                             /*hostShared=*/true)
            .getMemref();
    // The others may be freed by whoever gets them.
    if (isa<memref::AllocaOp>(op) ||
        (uses.frees.empty() && !uses.escapes && !uses.isCarried &&
         uses.end <= numbers[op->getBlock()->getTerminator()].first - 1)) {
      b.setInsertionPoint(op->getBlock()->getTerminator());
      gpu::DeallocOp::create(b, Type(), ValueRange(), shared);
    }
    return buffer.replaceAllUsesWith(shared);
  }

  llvm::append_range(erased, uses.frees);
  Size bytes = countBytes(op);
  if (uses.isCarried || !function.getBody().hasOneBlock() ||
      !llvm::all_of(op->getOperands(),
                    [&](Value size) { return isKnownAtEntry(size); })) {
    if (op->getParentOfType<LoopLikeOpInterface>())
      emitFallback(b.getLoc(), Stage::Offload, "GrowingWorkspace")
          << "each iteration takes new memory for this, which lasts until "
             "the function returns; keep its sizes the same throughout "
             "the loop";
    Value workspace = WorkspaceOp::create(b, sizes.build(b, bytes));
    return replaceByView(op, workspace, b.index(0));
  }

  // The free slot that must grow the least, as far as that can be told.
  auto getGrowth = [&](const Slot &slot) {
    double best = HUGE_VAL;
    for (const auto &[other, own] : slot.buffers)
      if (own.symbols == bytes.symbols)
        best = std::min(best, own.factor >= bytes.factor
                                  ? -1.0 / double(1 + own.factor)
                                  : double(bytes.factor - own.factor));
    return std::pair(slot.end >= numbers[op].first, best);
  };
  Slot *slot = llvm::min_element(slots, [&](const Slot &lhs, const Slot &rhs) {
    return getGrowth(lhs) < getGrowth(rhs);
  });
  if (slot == slots.end() || getGrowth(*slot).first)
    slot = &slots.emplace_back();
  slot->buffers.emplace_back(op, bytes);
  slot->end = uses.end;
}

/// A tensor may be in memory that only the GPU can reach.
void Placement::placeArgument(BlockArgument tensor, const Uses &uses) {
  unsigned number = tensor.getArgNumber();
  emitFallback(uses.hostUser->getLoc(), Stage::Offload, "ManagedCopy")
      << "the host uses a tensor here, which is therefore copied through "
         "managed memory; a linalg op would run on the GPU";
  CodeBuilder b(tensor.getLoc(), &function.front(), function.front().begin());
  auto type = cast<MemRefType>(tensor.getType());
  // The caller's promises about the argument are still checked.
  SmallVector<OpOperand *> moved;
  for (OpOperand &use : tensor.getUses())
    if (!isa<memref::DimOp, memref::ExtractAlignedPointerAsIndexOp>(
            use.getOwner()))
      moved.push_back(&use);
  Tuple open;
  for (int64_t dimension : llvm::seq(type.getRank()))
    if (type.isDynamicDim(dimension))
      open.push_back(memref::DimOp::create(b, tensor, dimension));
  Value copy = gpu::AllocOp::create(b, type, Type(), ValueRange(), open,
                                    ValueRange(), /*hostShared=*/true)
                   .getMemref();
  for (OpOperand *use : moved)
    use->set(copy);
  bool isResult = bool(function.getArgAttr(number, kResultAttrName));
  if (!isResult)
    gpu::MemcpyOp::create(b, Type(), ValueRange(), copy, tensor);
  for (Block &block : function) {
    if (!isa<func::ReturnOp>(block.getTerminator()))
      continue;
    b.setInsertionPoint(block.getTerminator());
    if (isResult || function.getArgAttr(number, kDonateAttrName))
      gpu::MemcpyOp::create(b, Type(), ValueRange(), tensor, copy);
    if (!uses.isReturned)
      gpu::DeallocOp::create(b, Type(), ValueRange(), copy);
  }
}

void Placement::allocateSlots() {
  if (slots.empty())
    return;
  // The arguments are checked first.
  Block &entry = function.front();
  CodeBuilder b(function.getLoc(), &entry, entry.begin());
  for (Operation &op : entry) {
    if (isa<cf::AssertOp>(op))
      b.setInsertionPointAfter(&op);
    else if (!isMemoryEffectFree(&op) || op.getNumRegions() != 0)
      break;
  }
  Tuple offsets;
  Expression total = b.index(0);
  for (const Slot &slot : slots) {
    offsets.push_back(total);
    Expression most(b, b.index(0));
    std::set<Size> seen;
    for (const auto &[alloc, bytes] : slot.buffers) {
      if (!seen.insert(bytes).second)
        continue;
      CodeBuilder there(alloc->getLoc(), alloc);
      most = most.apply<arith::MaxSIOp>(hoist(b, sizes.build(there, bytes)));
    }
    total = total + ((most + (kAlignment - 1)) & -kAlignment);
  }
  Value workspace = WorkspaceOp::create(b, total);
  for (auto [slot, offset] : llvm::zip_equal(slots, offsets))
    for (const auto &[alloc, bytes] : slot.buffers)
      replaceByView(alloc, workspace, offset);
}

LogicalResult Placement::run() {
  SmallVector<std::pair<Operation *, Uses>, 0> sources;
  DenseSet<Operation *> hostFrees;
  for (Operation *op : collectHostOps(function)) {
    if (!isa<memref::AllocOp, memref::AllocaOp, memref::GetGlobalOp>(op))
      continue;
    Uses uses = findUses(op->getResult(0));
    if (uses.byKernel || uses.escapes)
      sources.emplace_back(op, std::move(uses));
    else
      hostFrees.insert_range(uses.frees);
  }
  // What an entry point is given is its caller's to allocate.
  for (BlockArgument argument : function.getArguments())
    if (function.isPublic())
      hostFrees.insert_range(argument.getUsers());

  SmallVector<std::pair<BlockArgument, Uses>, 0> tensors;
  for (BlockArgument argument : function.getArguments())
    if (function.getArgAttr(argument.getArgNumber(), kTensorAttrName) ||
        function.getArgAttr(argument.getArgNumber(), kResultAttrName))
      if (Uses uses = findUses(argument); uses.hostUser)
        tensors.emplace_back(argument, std::move(uses));

  for (const auto &[argument, uses] : tensors)
    if (!cast<MemRefType>(argument.getType()).getLayout().isIdentity())
      return uses.hostUser->emitOpError()
             << "uses argument " << argument.getArgNumber()
             << " on the host, which can reach only dense tensors; remove its "
                "bufferization.buffer_layout";

  for (const auto &[op, uses] : sources) {
    if (auto global = dyn_cast<memref::GetGlobalOp>(op))
      placeGlobal(global, uses);
    else
      placeAllocation(op, uses);
  }
  allocateSlots();
  for (const auto &[argument, uses] : tensors)
    placeArgument(argument, uses);
  for (Operation *op : erased)
    op->erase();
  for (Operation *op : collectHostOps(function))
    if (isa<memref::DeallocOp>(op) && !hostFrees.contains(op)) {
      OpBuilder b(op);
      gpu::DeallocOp::create(b, op->getLoc(), Type(), ValueRange(),
                             op->getOperand(0));
      op->erase();
    }
  return success();
}

LogicalResult offload::placeMemory(ModuleOp module,
                                   ArrayRef<func::FuncOp> functions) {
  SymbolTable symbols(module);
  SetVector<Operation *> registered;
  for (func::FuncOp function : functions) {
    Placement placement(function, symbols);
    if (failed(placement.run()))
      return failure();
    registered.insert_range(placement.registered);
  }
  // The driver registers no memory that is read-only.
  module.walk([&](DeviceConstantOp op) {
    if (!registered.contains(symbols.lookup(op.getName())))
      return;
    CodeBuilder b(op.getLoc(), op);
    op.replaceAllUsesWith(
        share(b, memref::GetGlobalOp::create(b, op.getType(), op.getName())));
    op.erase();
  });
  for (Operation *global : registered)
    cast<memref::GlobalOp>(global).setConstant(false);
  return success();
}
