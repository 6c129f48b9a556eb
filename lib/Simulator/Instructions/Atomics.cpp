//===- Atomics.cpp - Atomics and fences, and what they order --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Core/Workgroup.h"
#include "Simulator/Instructions/Access.h"
#include "Simulator/Instructions/Floats.h"
#include "llvm/IR/Intrinsics.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

static AtomicOrdering getOrdering(const Instruction &instruction) {
  if (const auto *swap = dyn_cast<AtomicCmpXchgInst>(&instruction))
    return swap->getMergedOrdering();
  if (const auto *update = dyn_cast<AtomicRMWInst>(&instruction))
    return update->getOrdering();
  if (const auto *load = dyn_cast<LoadInst>(&instruction))
    return load->getOrdering();
  if (const auto *store = dyn_cast<StoreInst>(&instruction))
    return store->getOrdering();
  return cast<FenceInst>(instruction).getOrdering();
}

std::optional<Order> sim::getOrder(const Instruction &instruction) {
  std::optional<SyncScope::ID> id = getAtomicSyncScopeID(&instruction);
  if (!id) {
    const auto *call = dyn_cast<CallInst>(&instruction);
    return instruction.isVolatile() ||
                   (call && getCalleeName(*call).contains("buffer.atomic"))
               ? std::optional(Order())
               : std::nullopt;
  }
  StringRef scope = instruction.getContext().getSyncScopeName(*id).value_or("");
  AtomicOrdering ordering = getOrdering(instruction);
  auto isOneOf = [&](ArrayRef<StringRef> names) {
    return is_contained(names, scope.split('-').first);
  };
  bool isOwn = isOneOf({"singlethread", "wavefront"});
  return Order{isAcquireOrStronger(ordering), isReleaseOrStronger(ordering),
               !isOwn, !isOwn && !isOneOf({"workgroup", "block", "cluster"})};
}

void sim::fence(Wave &wave, Order order) {
  Workgroup *shared = wave.dispatch.shared;
  if (order.reachesOthers)
    wave.timeline.fence(order.acquires, order.releases);
  if (order.reachesDevice && shared)
    shared->team.traffic.fence(wave, order.acquires, order.releases);
}

void sim::synchronize(Wave &wave, Cell pointer, Order order, bool isStore) {
  if (!order.reachesOthers)
    return;
  if (isStore && order.releases)
    wave.timeline.drain(Queue::LdsStores);
  wave.forEach([&](unsigned lane) {
    Word address = wave[pointer][lane];
    Traffic &traffic = wave.dispatch.shared->team.traffic;
    if (order.reachesDevice && isStore)
      traffic.signal(wave, address, order.releases);
    else if (order.reachesDevice)
      traffic.learn(wave, address, order.acquires);
    Knowledge &passed = wave.dispatch.shared->signalled[address];
    if (isStore)
      wave.timeline.signal(passed, /*isRelaxed=*/!order.releases);
    else
      wave.timeline.learn(passed, /*isRelaxed=*/!order.acquires);
  });
}

/// Loads `old`, and runs the ops that `decodeRest` makes, for one lane after
/// another.
static void decodeInTurn(Decoder &d, Cell pointer, Leaf leaf, Cell old,
                         function_ref<void()> decodeRest) {
  d.emit([ops = d.capture([&] {
    decodeTransfer(d, /*isStore=*/false, pointer, old, leaf);
    decodeRest();
  })](Wave &wave) {
    Lanes all = wave.active;
    for (Lanes left = all; left; left &= left - 1) {
      wave.active = left & -left;
      for (const Op &op : ops)
        op.run(wave);
    }
    wave.active = all;
  });
}

/// Whether an atomic sum of f32 in global memory takes subnormals for zero. On
/// AMD, LLVM picks the instruction that does only when it is named.
static bool flushesSums(const Decoder &d) {
  const std::optional<Target> &target = d.image.target;
  return target &&
         (target->getVendor() == Vendor::NVIDIA ||
          (isa<CallInst>(d.getInstruction()) && target->has(Feature::Mfma) &&
           !target->has(Feature::MfmaCdna3)));
}

static void decodeFlushingSum(Decoder &d, Cell pointer, Cell out, Cell lhs,
                              Cell rhs) {
  d.generate(out,
             [=](Wave &wave, unsigned lane) {
               double a = Single().decode(wave[lhs][lane]),
                      b = Single().decode(wave[rhs][lane]);
               bool isGlobal =
                   wave.dispatch.memory.find(wave[pointer][lane], 1)->space ==
                   Space::Global;
               return Single().encode(isGlobal ? flush(flush(a) + flush(b))
                                               : a + b);
             },
             {lhs, rhs});
}

bool sim::decodeUpdate(Decoder &d, AtomicRMWInst::BinOp kind, Cell pointer,
                       Type *type, Cell old, Cell operand) {
  using A = AtomicRMWInst;
  static const std::map<A::BinOp, std::pair<unsigned, Intrinsic::ID>> updates =
      {{A::Add, {Instruction::Add, 0}},
       {A::Sub, {Instruction::Sub, 0}},
       {A::And, {Instruction::And, 0}},
       {A::Or, {Instruction::Or, 0}},
       {A::Xor, {Instruction::Xor, 0}},
       {A::FAdd, {Instruction::FAdd, 0}},
       {A::FSub, {Instruction::FSub, 0}},
       {A::Max, {0, Intrinsic::smax}},
       {A::Min, {0, Intrinsic::smin}},
       {A::UMax, {0, Intrinsic::umax}},
       {A::UMin, {0, Intrinsic::umin}},
       {A::FMax, {0, Intrinsic::maxnum}},
       {A::FMin, {0, Intrinsic::minnum}},
       {A::FMaximum, {0, Intrinsic::maximum}},
       {A::FMinimum, {0, Intrinsic::minimum}},
       {A::Xchg, {0, 0}}};
  auto update = updates.find(kind);
  if (update == updates.end())
    return false;
  Leaf leaf = getLeaves(type, d.getLayout()).front();
  decodeInTurn(d, pointer, leaf, old, [&] {
    Cell result = d.createCell();
    auto [opcode, intrinsic] = update->second;
    if (kind == A::FAdd && type->isFloatTy() && flushesSums(d))
      decodeFlushingSum(d, pointer, result, old, operand);
    else if (!decodeBinary(d, opcode, intrinsic, type, result, old, operand))
      result = operand;
    decodeTransfer(d, /*isStore=*/true, pointer, result, leaf);
  });
  return true;
}

void sim::decodeSwap(Decoder &d, Cell pointer, Type *type, Cell old,
                     Cell succeeded, Cell expected, Cell wanted) {
  Leaf leaf = getLeaves(type, d.getLayout()).front();
  decodeInTurn(d, pointer, leaf, old, [&] {
    d.map(succeeded, std::equal_to<Word>(), old, expected);
    decodeIf(d, succeeded, [&] {
      decodeTransfer(d, /*isStore=*/true, pointer, wanted, leaf);
    });
  });
}

bool sim::decodeAtomic(Decoder &d, Instruction &instruction) {
  if (auto *atomic = dyn_cast<AtomicRMWInst>(&instruction))
    return d.get(atomic).size() == 1 &&
           decodeUpdate(d, atomic->getOperation(),
                        d.getScalar(atomic->getPointerOperand()),
                        atomic->getType()->getScalarType(), d.getScalar(atomic),
                        d.getScalar(atomic->getValOperand()));
  if (auto *swap = dyn_cast<AtomicCmpXchgInst>(&instruction)) {
    Cells results = d.get(swap);
    Value *expected = swap->getCompareOperand();
    if (results.size() == 2)
      decodeSwap(d, d.getScalar(swap->getPointerOperand()), expected->getType(),
                 results[0], results[1], d.getScalar(expected),
                 d.getScalar(swap->getNewValOperand()));
    return results.size() == 2;
  }
  if (!isa<FenceInst>(instruction))
    return false;
  if (std::optional<Order> order = getOrder(instruction))
    d.emit([order = *order](Wave &wave) { fence(wave, order); });
  return true;
}
