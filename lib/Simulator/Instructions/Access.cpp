//===- Access.cpp - Loads, stores and atomics -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Instructions/Access.h"

#include "Simulator/Core/Workgroup.h"
#include "Simulator/Tiles/Checker.h"
#include "llvm/IR/GetElementPtrTypeIterator.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

void sim::warn(const Wave &wave, const Twine &message) {
  if (wave.dispatch.memory.warned.insert(wave.getInstruction()).second)
    errs() << locate(wave.getInstruction()) << "warning: " << message << '\n';
}

static const Allocation &findAllocation(const Wave &wave, unsigned lane,
                                        uint64_t address, uint64_t bytes,
                                        const char *access) {
  const Allocation *allocation = wave.dispatch.memory.find(address, bytes);
  if (!allocation)
    wave.fail(lane, "out-of-bounds " + Twine(access) + " of " + Twine(bytes) +
                        " bytes " + wave.dispatch.memory.describe(address));
  bool isHost = wave.dispatch.isHost();
  if (isHost && allocation->origin == Origin::Device)
    warn(wave,
         "this " + Twine(access) +
             " in host code is of device memory, and would fault beside a "
             "GPU; copy with gpu.memcpy, or allocate with gpu.alloc "
             "host_shared");
  if (!isHost && allocation->origin == Origin::Host &&
      !allocation->isRegistered)
    warn(wave, "this " + Twine(access) +
                   " in a kernel is of host memory that is not registered, and "
                   "would fault on a GPU; use gpu.host_register, or gpu.alloc "
                   "and gpu.memcpy");
  return *allocation;
}

char *sim::reach(const Wave &wave, unsigned lane, uint64_t address,
                 uint64_t bytes, const char *access) {
  if (bytes != 0)
    findAllocation(wave, lane, address, bytes, access);
  return toPointer(address);
}

namespace {
/// A load or store of some cells, in the active lanes.
struct Transfer {
  void operator()(Wave &wave) const;
  void store(Wave &wave, unsigned lane, uint64_t address, Space space) const;
  void load(Wave &wave, unsigned lane, uint64_t address, Space space) const;

  bool isStore;
  Cell pointer;
  Cells cells;
  SmallVector<Leaf> leaves;
  uint64_t alignment;
  /// Atomic and volatile accesses do not race, and can order those around them.
  std::optional<Order> order;
};
} // namespace

/// An undefined value may rest in private memory, like one in a register.
void Transfer::store(Wave &wave, unsigned lane, uint64_t address,
                     Space space) const {
  auto &undefined = wave.dispatch.undefinedMemory;
  for (auto [cell, leaf] : zip(cells, leaves)) {
    if (space != Space::Private)
      wave.require(cell, "the stored value", Lanes(1) << lane);
    else if (has(wave.taint(cell).lanes, lane))
      undefined[address + leaf.offset] = wave.taint(cell).cause;
    else
      undefined.erase(address + leaf.offset);
    char *to = toPointer(address + leaf.offset);
    if (order && space == Space::Global)
      wave.dispatch.memory.changes +=
          std::memcmp(to, &wave[cell][lane], leaf.getBytes()) != 0;
    std::memcpy(to, &wave[cell][lane], leaf.getBytes());
  }
}

void Transfer::load(Wave &wave, unsigned lane, uint64_t address,
                    Space space) const {
  for (auto [cell, leaf] : zip(cells, leaves)) {
    Word word = 0;
    std::memcpy(&word, toPointer(address + leaf.offset), leaf.getBytes());
    wave[cell][lane] = word & lowBits(leaf.bits);
    if (space == Space::Private)
      if (Cause cause =
              wave.dispatch.undefinedMemory.lookup(address + leaf.offset);
          cause.what)
        wave.spoil(cell, Lanes(1) << lane, cause);
  }
}

void Transfer::operator()(Wave &wave) const {
  wave.require(pointer, "the address");
  for (Cell cell : isStore ? ArrayRef<Cell>() : ArrayRef(cells))
    wave.inherit(cell, {});
  const char *access = isStore ? "store" : "load";
  uint64_t first = leaves.front().offset;
  uint64_t bytes = leaves.back().offset + leaves.back().getBytes() - first;
  Workgroup *shared = wave.dispatch.shared;
  if (order && !isStore)
    wave.dispatch.memory.notePoll();
  if (order && shared)
    synchronize(wave, pointer, *order, isStore);
  if (shared && shared->team.tileChecker)
    checkAgainstTiles(*shared->team.tileChecker, wave, pointer, first, bytes,
                      isStore, order.has_value());
  Allocation recent;
  Lanes inWorkgroup = 0;
  bool talks = false;
  wave.forEach([&](unsigned lane) {
    uint64_t address = wave[pointer][lane];
    if (!recent.holds(address + first, bytes))
      recent = findAllocation(wave, lane, address + first, bytes, access);
    if (address & (alignment - 1))
      wave.fail(lane, "this " + Twine(access) + " promises an alignment of " +
                          Twine(alignment) + ", but is " +
                          wave.dispatch.memory.describe(address));
    isStore ? store(wave, lane, address, recent.space)
            : load(wave, lane, address, recent.space);
    if (recent.space == Space::Workgroup && shared && !order) {
      shared->note(wave, lane, getPlainAccess(wave, isStore), address + first,
                   bytes);
      inWorkgroup |= Lanes(1) << lane;
    } else if (recent.space == Space::Global && shared) {
      shared->team.noteGlobal(wave, lane, getPlainAccess(wave, isStore),
                              address + first, bytes, order.has_value());
      talks = order.has_value();
    }
  });
  if (isStore && !order)
    wave.spin = {};
  if (talks && wave.state == Wave::State::Running) {
    wave.state = Wave::State::Yielding;
    shared->team.hasTalked = true;
    if (!isStore)
      wave.detectSpin();
  }
  if (shared && inWorkgroup)
    shared->countBanks(wave, isStore, inWorkgroup, wave[pointer], bytes);
}

static Transfer getTransfer(Decoder &d, bool isStore, Value *pointer,
                            Value *value, Align alignment) {
  return {isStore,
          d.getScalar(pointer),
          d.get(value),
          getLeaves(value->getType(), d.getLayout()),
          d.image.target ? alignment.value() : 1,
          getOrder(d.getInstruction())};
}

void sim::decodeTransfer(Decoder &d, bool isStore, Cell pointer, Cell cell,
                         Leaf leaf) {
  d.emit(Transfer{
      isStore, pointer, {cell}, {leaf}, 1, getOrder(d.getInstruction())});
}

void sim::decodeIf(Decoder &d, Cell mask, function_ref<void()> decode) {
  d.emit([mask, ops = d.capture(decode)](Wave &wave) {
    wave.require(mask, "the mask");
    Lanes all = std::exchange(wave.active, wave.test(mask));
    for (const Op &op : ops)
      op.run(wave);
    wave.active = all;
  });
}

static void decodeLoadOrStore(Decoder &d, Instruction &instruction) {
  bool isStore = isa<StoreInst>(instruction);
  Value *value = isStore ? instruction.getOperand(0) : &instruction;
  Transfer transfer =
      getTransfer(d, isStore, getLoadStorePointerOperand(&instruction), value,
                  getLoadStoreAlignment(&instruction));
  // Elements that do not fill their bytes are packed, as the bits of an
  // integer.
  Type *type = value->getType(), *packed = nullptr;
  if (type->isVectorTy() && type->getScalarSizeInBits() % 8 != 0) {
    packed = Type::getIntNTy(type->getContext(),
                             d.getLayout().getTypeSizeInBits(type));
    transfer.leaves = getLeaves(packed, d.getLayout());
    transfer.cells = isStore ? reinterpret(d, transfer.cells, type, packed)
                             : map_to_vector<2>(transfer.leaves, [&](Leaf) {
                                 return d.createCell();
                               });
  }
  if (!transfer.cells.empty())
    d.emit(transfer);
  if (packed && !isStore)
    d.alias(value, reinterpret(d, transfer.cells, packed, type));
}

/// Masked loads and stores, gathers and scatters, one element at a time.
static bool decodeMasked(Decoder &d, CallInst &call, bool isStore) {
  Value *value = isStore ? call.getArgOperand(0) : &call,
        *pointer = call.getArgOperand(isStore);
  Transfer whole = getTransfer(d, isStore, pointer, value, Align(1));
  Cells masks = d.get(call.getArgOperand(isStore ? 2 : 1)),
        pointers = d.get(pointer);
  if (masks.size() != whole.cells.size())
    return false;
  for (auto [number, mask] : enumerate(masks)) {
    Cell cell = whole.cells[number];
    Leaf leaf = whole.leaves[number];
    bool isScattered = pointer->getType()->isVectorTy();
    Cell address = pointers[isScattered ? number : 0];
    leaf.offset = isScattered ? 0 : leaf.offset;
    if (!isStore)
      d.map(
          cell, [](Word word) { return word; },
          d.get(call.getArgOperand(2))[number]);
    decodeIf(d, mask, [&] { decodeTransfer(d, isStore, address, cell, leaf); });
  }
  return true;
}

static void decodeAddress(Decoder &d, GetElementPtrInst &address) {
  Cells results;
  auto *vector = dyn_cast<FixedVectorType>(address.getType());
  for (unsigned number : seq(vector ? vector->getNumElements() : 1)) {
    auto getElement = [&](Value *value) {
      return d.get(value)[value->getType()->isVectorTy() ? number : 0];
    };
    Cell pointer = getElement(address.getPointerOperand());
    for (auto step = gep_type_begin(address); step != gep_type_end(address);
         ++step) {
      Value *index = step.getOperand();
      Cell base = std::exchange(pointer, d.createCell());
      if (StructType *structure = step.getStructTypeOrNull()) {
        Word offset =
            d.getLayout().getStructLayout(structure)->getElementOffset(
                cast<Constant>(index)->getUniqueInteger().getZExtValue());
        d.map(pointer, [=](Word from) { return from + offset; }, base);
        continue;
      }
      Word stride = step.getSequentialElementStride(d.getLayout());
      unsigned width = std::min(64U, index->getType()->getScalarSizeInBits());
      d.map(
          pointer,
          [=](Word from, Word count) {
            return from + stride * SignExtend64(count, width);
          },
          base, getElement(index));
    }
    results.push_back(pointer);
  }
  // A fat pointer keeps its buffer.
  if (!vector)
    append_range(results, drop_begin(d.get(address.getPointerOperand())));
  d.alias(&address, results);
}

static void decodeBlockOperation(Decoder &d, MemIntrinsic &block) {
  Cell to = d.getScalar(block.getRawDest()),
       from = d.getScalar(block.getArgOperand(1));
  Cell length = d.getScalar(block.getLength());
  d.emit([=, fills = isa<MemSetInst>(block)](Wave &wave) {
    wave.forEach([&](unsigned lane) {
      Word bytes = wave[length][lane];
      char *target = reach(wave, lane, wave[to][lane], bytes, "store");
      if (fills)
        std::memset(target, int(wave[from][lane]), bytes);
      else
        std::memmove(target, reach(wave, lane, wave[from][lane], bytes, "load"),
                     bytes);
    });
  });
}

bool sim::decodeAccess(Decoder &d, Instruction &instruction) {
  if (decodeAmdBuffers(d, instruction))
    return true;
  if (isa<LoadInst, StoreInst>(instruction))
    return decodeLoadOrStore(d, instruction), true;
  if (auto *address = dyn_cast<GetElementPtrInst>(&instruction))
    return decodeAddress(d, *address), true;
  if (auto *local = dyn_cast<AllocaInst>(&instruction)) {
    Word size = d.getLayout().getTypeAllocSize(local->getAllocatedType());
    Cell count = d.getScalar(local->getArraySize());
    d.generate(d.getScalar(local), [=](Wave &wave, unsigned lane) {
      Word bytes = SaturatingMultiply(size, wave[count][lane]),
           start = wave.allocatePrivate(bytes);
      if (wave.dispatch.isHost())
        wave.dispatch.memory.at(start).origin = Origin::Host;
      else
        std::memset(toPointer(start), kUnwritten, bytes);
      return start;
    });
    return true;
  }
  if (auto *block = dyn_cast<MemIntrinsic>(&instruction))
    return decodeBlockOperation(d, *block), true;
  auto *call = dyn_cast<IntrinsicInst>(&instruction);
  Intrinsic::ID id = call ? call->getIntrinsicID() : Intrinsic::not_intrinsic;
  bool isStore =
      id == Intrinsic::masked_store || id == Intrinsic::masked_scatter;
  return (isStore || id == Intrinsic::masked_load ||
          id == Intrinsic::masked_gather) &&
         decodeMasked(d, *call, isStore);
}
