//===- Crowding.cpp - Kernels with far too many values --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend/Crowding.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/Pass.h"

using namespace llvm;

/// Half as many again as the 512 registers of a lane. The accumulators and
/// operands of a tile program stay below it.
constexpr uint64_t kMostLiveWords = 768;

/// Counts only the values that `block` itself uses, so it errs on the low side.
static bool isCrowded(const BasicBlock &block) {
  auto countWords = [&](const Value *value) {
    return divideCeil(block.getDataLayout().getTypeSizeInBits(value->getType()),
                      32);
  };
  DenseSet<const Value *> live;
  uint64_t words = 0;
  for (const Instruction &instruction : reverse(block)) {
    if (live.erase(&instruction))
      words -= countWords(&instruction);
    // The values that a phi chooses among are never live together.
    if (isa<PHINode>(instruction))
      continue;
    for (const Value *operand : instruction.operands())
      if (isa<Instruction>(operand) && operand->getType()->isSized() &&
          live.insert(operand).second)
        words += countWords(operand);
    if (words > kMostLiveWords)
      return true;
  }
  return false;
}

const Function *mlir::lane::findCrowdedFunction(const llvm::Module &module) {
  auto found = find_if(module, [](const Function &function) {
    return any_of(function, isCrowded);
  });
  return found == module.end() ? nullptr : &*found;
}

void mlir::lane::CrowdedPassManager::add(llvm::Pass *pass) {
  // The scalar registers come first, then those that span the whole wave.
  constexpr unsigned kVectorAllocator = 3;
  if (pass->getPassID() == &RAGreedyLegacyID &&
      ++allocators == kVectorAllocator) {
    delete pass;
    pass = createBasicRegisterAllocator();
  }
  PassManager::add(pass);
}
