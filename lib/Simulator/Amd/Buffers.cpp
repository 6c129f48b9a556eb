//===- Buffers.cpp - Accesses through buffer descriptors ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A descriptor has two cells, its address and its size. A fat pointer has the
// address that it points to before those. Each 32-bit word of an access is
// checked on its own: past the end a load gives zero, and a store or atomic
// does nothing.
//
//===----------------------------------------------------------------------===//

#include "Simulator/Instructions/Access.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

constexpr unsigned kFatPointerSpace = 7;

namespace {
struct Place {
  Cell address;
  /// What is checked against the size. It leaves out a scalar offset.
  Cell offset, size;
};
} // namespace

static Cell add(Decoder &d, Cell lhs, Cell rhs) {
  Cell sum = d.createCell();
  d.map(sum, std::plus<Word>(), lhs, rhs);
  return sum;
}

static bool isFat(Type *type) {
  return type->isPointerTy() &&
         type->getPointerAddressSpace() == kFatPointerSpace;
}

static Place getPlace(Decoder &d, Value *fatPointer) {
  Cells cells = d.get(fatPointer);
  Cell offset = d.createCell();
  d.map(
      offset, [](Word at, Word start) -> Word { return uint32_t(at - start); },
      cells[0], cells[1]);
  return {add(d, cells[1], offset), offset, cells[2]};
}

/// From the descriptor at operand `first`, and the two offsets after it.
static Place getPlace(Decoder &d, CallInst &call, unsigned first) {
  Cells buffer = d.get(call.getArgOperand(first));
  Cell offset = d.getScalar(call.getArgOperand(first + 1)),
       scalar = d.getScalar(call.getArgOperand(first + 2));
  return {add(d, add(d, buffer[0], scalar), offset), offset, buffer[1]};
}

/// Zeroes `results`, and runs what `decode` makes where `leaf` is in the
/// buffer.
static void decodeChecked(Decoder &d, Place place, Leaf leaf,
                          ArrayRef<Cell> results, function_ref<void()> decode) {
  Cell isInside = d.createCell();
  d.map(
      isInside,
      [end = leaf.offset + leaf.getBytes()](Word offset, Word size) -> Word {
        return offset + end <= size;
      },
      place.offset, place.size);
  for (Cell result : results)
    d.generate(result, [](Wave &, unsigned) { return 0; });
  decodeIf(d, isInside, decode);
}

static bool decodeMove(Decoder &d, Place place, Value *value, bool isStore) {
  Type *type = value->getType();
  unsigned bits = d.getLayout().getTypeSizeInBits(type),
           unit = std::gcd(bits, 32U);
  if (type->isAggregateType() || unit < 8)
    return false;
  Type *words = FixedVectorType::get(Type::getIntNTy(type->getContext(), unit),
                                     bits / unit);
  Cells cells = isStore ? reinterpret(d, d.get(value), type, words) : Cells();
  for (auto [number, leaf] : enumerate(getLeaves(words, d.getLayout()))) {
    Cell cell = isStore ? cells[number] : cells.emplace_back(d.createCell());
    decodeChecked(d, place, leaf, ArrayRef(cell).drop_front(isStore),
                  [&, leaf = leaf] {
                    decodeTransfer(d, isStore, place.address, cell, leaf);
                  });
  }
  if (!isStore)
    d.alias(value, reinterpret(d, cells, words, type));
  return true;
}

static bool decodeUpdates(Decoder &d, Place place, AtomicRMWInst::BinOp kind,
                          Value *result, Value *operand) {
  Type *type = result->getType();
  bool isKnown = true;
  for (auto [leaf, old, own] :
       zip(getLeaves(type, d.getLayout()), d.get(result), d.get(operand)))
    decodeChecked(
        d, place, leaf, old, [&, at = leaf.offset, old = old, own = own] {
          isKnown &=
              decodeUpdate(d, kind, add(d, place.address, d.getConstant(at)),
                           type->getScalarType(), old, own);
        });
  return isKnown;
}

static bool decodeExchange(Decoder &d, Place place, Cells results,
                           Value *expected, Value *wanted) {
  SmallVector<Leaf> leaves = getLeaves(wanted->getType(), d.getLayout());
  if (leaves.size() != 1)
    return false;
  results.push_back(d.createCell());
  decodeChecked(d, place, leaves[0], results, [&] {
    decodeSwap(d, place.address, wanted->getType(), results[0], results[1],
               d.getScalar(expected), d.getScalar(wanted));
  });
  return true;
}

static bool decodeIntrinsic(Decoder &d, CallInst &call) {
  using A = AtomicRMWInst;
  static const SmallDenseMap<Intrinsic::ID, A::BinOp, 16> atomics = {
      {Intrinsic::amdgcn_raw_ptr_buffer_atomic_add, A::Add},
      {Intrinsic::amdgcn_raw_ptr_buffer_atomic_fadd, A::FAdd},
      {Intrinsic::amdgcn_raw_ptr_buffer_atomic_fmax, A::FMax},
      {Intrinsic::amdgcn_raw_ptr_buffer_atomic_fmin, A::FMin},
      {Intrinsic::amdgcn_raw_ptr_buffer_atomic_smax, A::Max},
      {Intrinsic::amdgcn_raw_ptr_buffer_atomic_smin, A::Min},
      {Intrinsic::amdgcn_raw_ptr_buffer_atomic_umax, A::UMax},
      {Intrinsic::amdgcn_raw_ptr_buffer_atomic_umin, A::UMin},
      {Intrinsic::amdgcn_raw_ptr_buffer_atomic_swap, A::Xchg}};
  Intrinsic::ID id = call.getIntrinsicID();
  if (auto atomic = atomics.find(id); atomic != atomics.end())
    return decodeUpdates(d, getPlace(d, call, 1), atomic->second, &call,
                         call.getArgOperand(0));
  switch (id) {
  case Intrinsic::amdgcn_make_buffer_rsrc: {
    if (!isFat(call.getType()))
      return false;
    Cell start = d.getScalar(call.getArgOperand(0));
    d.alias(&call, {start, start, d.getScalar(call.getArgOperand(2))});
    return true;
  }
  case Intrinsic::amdgcn_raw_ptr_buffer_load:
    // Those of whole words are the tile loads', which the wave's counters
    // track.
    return call.getType()->getScalarSizeInBits() != 32 &&
           decodeMove(d, getPlace(d, call, 0), &call, /*isStore=*/false);
  case Intrinsic::amdgcn_raw_ptr_buffer_store:
    return decodeMove(d, getPlace(d, call, 1), call.getArgOperand(0),
                      /*isStore=*/true);
  case Intrinsic::amdgcn_raw_ptr_buffer_atomic_cmpswap:
    return decodeExchange(d, getPlace(d, call, 2), d.get(&call),
                          call.getArgOperand(1), call.getArgOperand(0));
  default:
    return false;
  }
}

bool sim::decodeAmdBuffers(Decoder &d, Instruction &instruction) {
  // NVIDIA has another use for the address space of fat pointers.
  if (const std::optional<Target> &target = d.image.target;
      !target || target->getVendor() != Vendor::AMD)
    return false;
  if (auto *call = dyn_cast<CallInst>(&instruction))
    return decodeIntrinsic(d, *call);
  if (Value *pointer = getLoadStorePointerOperand(&instruction);
      pointer && isFat(pointer->getType())) {
    bool isStore = isa<StoreInst>(instruction);
    return decodeMove(d, getPlace(d, pointer),
                      isStore ? instruction.getOperand(0) : &instruction,
                      isStore);
  }
  if (!isa<AtomicRMWInst, AtomicCmpXchgInst>(instruction) ||
      !isFat(instruction.getOperand(0)->getType()))
    return false;
  Place place = getPlace(d, instruction.getOperand(0));
  if (auto *atomic = dyn_cast<AtomicRMWInst>(&instruction))
    return decodeUpdates(d, place, atomic->getOperation(), atomic,
                         atomic->getValOperand());
  return decodeExchange(d, place, d.get(&instruction),
                        instruction.getOperand(1), instruction.getOperand(2));
}
