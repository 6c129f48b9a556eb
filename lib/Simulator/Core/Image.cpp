//===- Image.cpp - An LLVM module, with memory for its globals ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Core/Workgroup.h"
#include "Simulator/Instructions/Decoder.h"
#include "Simulator/Markers.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Operator.h"
#include "llvm/Transforms/Utils/CallPromotionUtils.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

constexpr unsigned kWorkgroupAddressSpace = 3;

static void addLeaves(Type *type, uint64_t offset, const DataLayout &layout,
                      SmallVectorImpl<Leaf> &leaves) {
  if (auto *structure = dyn_cast<StructType>(type)) {
    for (auto [number, field] : enumerate(structure->elements()))
      addLeaves(field,
                offset +
                    layout.getStructLayout(structure)->getElementOffset(number),
                layout, leaves);
  } else if (auto *array = dyn_cast<ArrayType>(type)) {
    Type *element = array->getElementType();
    for (uint64_t number : seq(array->getNumElements()))
      addLeaves(element, offset + number * layout.getTypeAllocSize(element),
                layout, leaves);
  } else if (auto *vector = dyn_cast<FixedVectorType>(type)) {
    Type *element = vector->getElementType();
    for (uint64_t number : seq(vector->getNumElements()))
      addLeaves(element, offset + number * layout.getTypeStoreSize(element),
                layout, leaves);
  } else if (type->isSized()) {
    for (uint64_t bit = 0, bits = layout.getTypeSizeInBits(type); bit < bits;
         bit += 64)
      leaves.push_back(
          {offset + bit / 8, unsigned(std::min<uint64_t>(64, bits - bit))});
  }
}

SmallVector<Leaf> sim::getLeaves(Type *type, const DataLayout &layout) {
  SmallVector<Leaf> leaves;
  addLeaves(type, 0, layout, leaves);
  return leaves;
}

/// Tests the pointer against each function that it could be, so that lanes
/// which call different functions part as at any branch.
static void expandIndirectCalls(Module &module) {
  SmallVector<CallInst *> calls;
  SmallVector<Function *> callees;
  for (Function &function : module) {
    if (function.hasAddressTaken())
      callees.push_back(&function);
    for (Instruction &instruction : instructions(function))
      if (auto *call = dyn_cast<CallInst>(&instruction);
          call && call->isIndirectCall())
        calls.push_back(call);
  }
  for (CallInst *call : calls)
    for (Function *callee : callees)
      if (callee->getFunctionType() == call->getFunctionType())
        promoteCallWithIfThenElse(*call, callee);
}

/// The functions that use `value`, and those that call them.
static SmallVector<const Function *> findUsers(const Value *value) {
  SetVector<const Value *> reached;
  SmallVector<const Function *> functions;
  reached.insert(value);
  for (size_t next = 0; next < reached.size(); ++next) {
    if (const auto *function = dyn_cast<Function>(reached[next]))
      functions.push_back(function);
    for (const User *user : reached[next]->users()) {
      const auto *instruction = dyn_cast<Instruction>(user);
      reached.insert(instruction ? instruction->getFunction() : user);
    }
  }
  return functions;
}

/// The buffers of a kernel follow each other, with the dynamic one last.
void Image::placeWorkgroupBuffers(Memory &memory) {
  if (!target)
    return;
  uint64_t limit = target->getWorkgroupMemoryLimit();
  const DataLayout &layout = module->getDataLayout();
  DenseMap<const Function *, uint64_t> ends;
  auto place = [&](ArrayRef<GlobalVariable *> names, uint64_t size) {
    uint64_t start = 0, alignment = 16;
    for (GlobalVariable *name : names) {
      alignment = std::max(alignment, layout.getPreferredAlign(name).value());
      for (const Function *user : findUsers(name))
        start = std::max(start, ends.lookup(user));
    }
    // No more aligned than it asks to be, so that code which needs more fails.
    start = alignTo(start, 2 * alignment, alignment);
    for (GlobalVariable *name : names) {
      for (const Function *user : findUsers(name)) {
        ends[user] = start + size;
        usedBuffers[user].push_back(name);
      }
    }
    return memory.allocate(size, Space::Workgroup, kWindowBytes, start);
  };
  SmallVector<GlobalVariable *> dynamic;
  for (GlobalVariable &global : module->globals()) {
    if (global.getAddressSpace() != kWorkgroupAddressSpace)
      continue;
    if (uint64_t size = layout.getTypeAllocSize(global.getValueType()))
      workgroupBuffers[&global] = {place(&global, size), size,
                                   Space::Workgroup};
    else
      dynamic.push_back(&global);
  }
  if (!dynamic.empty())
    dynamicBuffer = place(dynamic, limit);
  for (GlobalVariable *global : dynamic)
    workgroupBuffers[global] = {dynamicBuffer, 0, Space::Workgroup};
}

Image::Image(std::unique_ptr<Module> source, Memory &memory,
             Externals externals)
    : module(std::move(source)), externals(std::move(externals)) {
  expandIndirectCalls(*module);
  if (auto *chip = cast_if_present<MDString>(module->getModuleFlag(kChipFlag)))
    target = cantFail(Target::parse(
        chip->getString(),
        mdconst::extract<ConstantInt>(module->getModuleFlag(kWaveFlag))
            ->getZExtValue()));
  // Every pointer is one of the simulator's own, whatever its address space.
  // Those to AMD's buffers have more cells, as AmdBuffers.cpp says.
  std::string pointers = target && target->getVendor() == Vendor::AMD
                             ? "-p7:192:64:64:64-p8:128:64:64:64"
                             : "";
  module->setDataLayout("e-i64:64-i128:128" + pointers);
  const DataLayout &layout = module->getDataLayout();

  placeWorkgroupBuffers(memory);
  for (GlobalVariable &global : module->globals()) {
    uint64_t address =
        workgroupBuffers.contains(&global)
            ? workgroupBuffers[&global].address
            : memory.allocate(layout.getTypeAllocSize(global.getValueType()),
                              Space::Global);
    if (!address)
      throw Fault("error: the simulator has no room for the global '" +
                  global.getName().str() + "'");
    addresses[&global] = address;
    if (!target)
      memory.at(address).origin = Origin::Host;
  }
  for (GlobalVariable &global : module->globals()) {
    Constant *initial =
        global.hasInitializer() ? global.getInitializer() : nullptr;
    if (!initial || initial->isNullValue() || isa<UndefValue>(initial))
      continue;
    char *start = toPointer(addresses.lookup(&global));
    if (auto *data = dyn_cast<ConstantDataSequential>(initial)) {
      copy(data->getRawDataValues(), start);
      continue;
    }
    SmallVector<std::optional<Word>> words;
    evaluate(initial, words);
    for (auto [leaf, word] :
         zip(getLeaves(initial->getType(), layout), words)) {
      Word bits = word.value_or(0);
      std::memcpy(start + leaf.offset, &bits, leaf.getBytes());
    }
  }
}

void Image::evaluate(Constant *constant,
                     SmallVectorImpl<std::optional<Word>> &words) const {
  Type *type = constant->getType();
  const DataLayout &layout = module->getDataLayout();
  auto append = [&](const APInt &bits) {
    words.append(bits.getRawData(), bits.getRawData() + bits.getNumWords());
  };
  if (isa<UndefValue>(constant) || constant->isNullValue()) {
    words.append(getLeaves(type, layout).size(), isa<UndefValue>(constant)
                                                     ? std::nullopt
                                                     : std::optional<Word>(0));
  } else if (type->isAggregateType() || type->isVectorTy()) {
    uint64_t count = type->isStructTy() ? type->getStructNumElements()
                     : type->isArrayTy()
                         ? type->getArrayNumElements()
                         : cast<FixedVectorType>(type)->getNumElements();
    for (uint64_t number : seq(count)) {
      Constant *element = constant->getAggregateElement(number);
      if (!element)
        throw Fault("error: the simulator cannot evaluate a constant "
                    "expression on vectors");
      evaluate(element, words);
    }
  } else if (auto *integer = dyn_cast<ConstantInt>(constant)) {
    append(integer->getValue());
  } else if (auto *number = dyn_cast<ConstantFP>(constant)) {
    append(number->getValue().bitcastToAPInt());
  } else if (isa<Function>(constant)) {
    words.push_back(reinterpret_cast<uintptr_t>(constant));
  } else if (auto *global = dyn_cast<GlobalValue>(constant)) {
    words.push_back(addresses.lookup(global));
  } else {
    auto *expression = dyn_cast<ConstantExpr>(constant);
    auto *element = dyn_cast<GEPOperator>(constant);
    unsigned opcode = expression ? expression->getOpcode() : 0;
    bool isBinary = is_contained(
        {Instruction::Add, Instruction::Sub, Instruction::Xor}, opcode);
    APInt offset(64, 0);
    if (!expression ||
        (element ? !element->accumulateConstantOffset(layout, offset)
                 : !expression->isCast() && !isBinary))
      throw Fault("error: the simulator cannot evaluate a constant expression "
                  "of this kind");
    auto getOperand = [&](unsigned number) {
      evaluate(expression->getOperand(number), words);
      return words.pop_back_val().value_or(0);
    };
    Word lhs = getOperand(0),
         rhs = isBinary ? getOperand(1) : offset.getZExtValue();
    Word result = opcode == Instruction::Xor   ? lhs ^ rhs
                  : opcode == Instruction::Sub ? lhs - rhs
                                               : lhs + rhs;
    words.push_back(result & lowBits(layout.getTypeSizeInBits(type)));
  }
}

const Code &Image::getCode(Function &function) {
  auto [entry, isNew] = functions.try_emplace(&function);
  if (isNew)
    Decoder(*this, entry->second).decode(function);
  return entry->second;
}
