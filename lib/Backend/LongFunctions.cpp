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
/// No host passes more words than this in registers.
constexpr unsigned kMostRegisters = 8;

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

/// From the end, so that most users are gone before what they use.
static void eraseDeadCode(Function &function) {
  for (BasicBlock &block : reverse(function))
    for (Instruction &instruction : make_early_inc_range(reverse(block)))
      if (isInstructionTriviallyDead(&instruction))
        instruction.eraseFromParent();
}

static void removeDescriptors(Function &function) {
  for (Instruction &instruction : instructions(function))
    if (auto *field = dyn_cast<ExtractValueInst>(&instruction))
      if (Value *value = findField(*field))
        field->replaceAllUsesWith(value);
  eraseDeadCode(function);
}

/// The first of the last arguments of `function` that are whole words on the
/// stack.
static unsigned findStackWords(const Function &function) {
  auto isWord = [](const Argument &argument) {
    return argument.getType()->isPointerTy() ||
           argument.getType()->isIntegerTy(64);
  };
  unsigned first = 0, words = 0;
  for (const Argument &argument : function.args())
    if (!isWord(argument) || ++words <= kMostRegisters)
      first = argument.getArgNo() + 1;
  return first;
}

/// Lets `old` take its arguments from `first` on as one array. That lies on the
/// stack just as they do, so callers from outside see no change.
static void gatherArguments(Function &old, unsigned first) {
  IRBuilder<> b(old.getContext());
  Type *array = ArrayType::get(b.getInt64Ty(), old.arg_size() - first);
  auto types = to_vector(old.getFunctionType()->params().take_front(first));
  types.push_back(b.getPtrTy());
  Function *fresh =
      Function::Create(FunctionType::get(old.getReturnType(), types, false),
                       old.getLinkage(), "", old.getParent());
  fresh->takeName(&old);
  fresh->addFnAttrs({b.getContext(), old.getAttributes().getFnAttrs()});
  fresh->addParamAttr(first,
                      Attribute::getWithByValType(b.getContext(), array));
  fresh->splice(fresh->begin(), &old);
  b.SetInsertPointPastAllocas(fresh);
  auto locate = [&](Value *words, unsigned number) {
    return b.CreateConstGEP1_32(b.getInt64Ty(), words, number - first);
  };
  for (auto [number, argument] : enumerate(old.args()))
    if (number < first)
      argument.replaceAllUsesWith(fresh->getArg(number));
    else if (!argument.use_empty())
      argument.replaceAllUsesWith(b.CreateLoad(
          argument.getType(), locate(fresh->getArg(first), number)));
  for (User *user : make_early_inc_range(old.users())) {
    auto *call = cast<CallInst>(user);
    b.SetInsertPointPastAllocas(call->getFunction());
    SmallVector<Value *> arguments(call->arg_begin(),
                                   call->arg_begin() + first);
    arguments.push_back(b.CreateAlloca(array));
    b.SetInsertPoint(call);
    for (unsigned number : seq(first, call->arg_size()))
      b.CreateStore(call->getArgOperand(number),
                    locate(arguments.back(), number));
    call->replaceAllUsesWith(b.CreateCall(fresh, arguments));
    call->eraseFromParent();
  }
  old.eraseFromParent();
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
  for (Function &function : make_early_inc_range(module))
    if (unsigned first = findStackWords(function);
        function.arg_size() - first > kMostArguments &&
        !function.isDeclaration() && !function.hasAddressTaken())
      gatherArguments(function, first);
  for (Function &function : module)
    if (function.hasOptNone()) {
      eraseDeadCode(function);
      shortenBlocks(function);
    }
  return true;
}
