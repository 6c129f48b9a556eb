//===- LongFunctions.cpp - Host functions of whole models -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend/LongFunctions.h"

#include "llvm/Analysis/InstructionSimplify.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/IPO/DeadArgumentElimination.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace llvm;

/// The arguments that a function takes and passes: those of about a hundred
/// launches.
constexpr size_t kMostArguments = 4096;
/// The quick selector leaves the rest of a block to the slow one when it meets
/// an instruction that it does not know.
constexpr unsigned kLongestBlock = 256;

static bool isLong(const Function &function) {
  size_t arguments = function.arg_size();
  for (const Instruction &instruction : instructions(function))
    if (const auto *call = dyn_cast<CallBase>(&instruction);
        call && !isa<IntrinsicInst>(call))
      arguments += call->arg_size();
  return !function.isDeclaration() && arguments > kMostArguments;
}

/// The value that `field` takes from its descriptor; null if that is unknown.
static Value *findField(ExtractValueInst &field) {
  auto *whole = dyn_cast<LoadInst>(field.getAggregateOperand());
  if (!whole || !whole->isSimple())
    return simplifyInstruction(&field, field.getDataLayout());
  IRBuilder<> b(whole);
  SmallVector<Value *> path = {b.getInt32(0)};
  for (unsigned index : field.indices())
    path.push_back(b.getInt32(index));
  return b.CreateAlignedLoad(
      field.getType(),
      b.CreateGEP(whole->getType(), whole->getPointerOperand(), path), Align());
}

static void eraseDeadCode(Function &function) {
  SmallVector<WeakTrackingVH> all(make_pointer_range(instructions(function)));
  RecursivelyDeleteTriviallyDeadInstructionsPermissive(all);
}

static void removeDescriptors(Function &function) {
  for (Instruction &instruction : instructions(function))
    if (auto *field = dyn_cast<ExtractValueInst>(&instruction))
      if (Value *value = findField(*field))
        field->replaceAllUsesWith(value);
  eraseDeadCode(function);
}

/// A split moves what follows it, so this starts at the end. It leaves the
/// stack's slots in the first block.
static void shortenBlocks(Function &function) {
  SmallVector<Instruction *> starts;
  for (BasicBlock &block : function) {
    unsigned length = 0;
    for (Instruction &instruction : reverse(block)) {
      if (isa<AllocaInst, PHINode>(instruction) || instruction.isEHPad())
        break;
      if (++length % kLongestBlock == 0)
        starts.push_back(&instruction);
    }
  }
  for (Instruction *start : starts)
    start->getParent()->splitBasicBlock(start);
}

bool mlir::lane::simplifyLongFunctions(Module &module) {
  bool isAnyLong = false;
  for (Function &function : make_filter_range(module, isLong)) {
    removeDescriptors(function);
    function.removeFnAttr(llvm::Attribute::AlwaysInline);
    function.addFnAttr(llvm::Attribute::NoInline);
    function.addFnAttr(llvm::Attribute::OptimizeNone);
    isAnyLong = true;
  }
  if (!isAnyLong)
    return false;
  // Of a memref with static sizes, only one of many arguments is used.
  llvm::ModuleAnalysisManager unused;
  DeadArgumentEliminationPass().run(module, unused);
  for (Function &function : module)
    if (function.hasOptNone()) {
      eraseDeadCode(function);
      shortenBlocks(function);
    }
  return true;
}
