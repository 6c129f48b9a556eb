//===- RuntimeCalls.cpp - What host code tells our runtime ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Program/RuntimeCalls.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"

#include <map>

using namespace llvm;

/// A function that calls the runtime's `name` if there is one, and otherwise
/// gives back its argument or nothing.
static Function *getHook(Module &module, StringRef name, Type *result,
                         ArrayRef<Type *> parameters) {
  auto *type = FunctionType::get(result, parameters, /*isVarArg=*/false);
  Function *real =
      Function::Create(type, Function::ExternalWeakLinkage, name, module);
  Function *hook =
      Function::Create(type, Function::InternalLinkage, name + ".hook", module);
  auto addBlock = [&] {
    return BasicBlock::Create(module.getContext(), "", hook);
  };
  IRBuilder<> b(addBlock()), present(addBlock()), absent(addBlock());
  b.CreateCondBr(b.CreateIsNotNull(real), present.GetInsertBlock(),
                 absent.GetInsertBlock());
  Value *answer = present.CreateCall(
      real, SmallVector<Value *>(make_pointer_range(hook->args())));
  present.CreateRet(result->isVoidTy() ? nullptr : answer);
  absent.CreateRet(result->isVoidTy() ? nullptr : hook->getArg(0));
  return hook;
}

static StringRef getCalleeName(const Value *value) {
  const auto *call = dyn_cast<CallBase>(value);
  return call ? call->getCalledOperand()->getName() : "";
}

/// The operand that holds the stream of a launch. The arguments follow it.
static Use *findLaunchStream(Instruction &instruction) {
  StringRef callee = getCalleeName(&instruction);
  if (callee == "mgpuLaunchKernel")
    return &instruction.getOperandUse(8);
  return callee == "mgpuLaunchClusterKernel" ? &instruction.getOperandUse(11)
                                             : nullptr;
}

/// Whether `stream` is one that this call has made, here or in a caller.
static bool isOwnStream(Value *stream) {
  auto *argument = dyn_cast<Argument>(stream);
  if (!argument)
    return getCalleeName(stream) == "mgpuStreamCreate";
  Function *function = argument->getParent();
  return !function->hasAddressTaken() && function->hasLocalLinkage() &&
         all_of(function->users(), [&](User *call) {
           return getCalleeName(call->getOperand(argument->getArgNo())) ==
                  "mgpuStreamCreate";
         });
}

namespace {
/// Finds whether a function only queues work: on one stream at a time, and
/// with no use of memory by the host once it has waited. Its waits then serve
/// only to order the work, as a single stream does by itself.
class QueueAnalysis {
public:
  bool onlyQueues(Function &function) { return !(run(function, 0) & Blocks); }

private:
  /// What may hold at a place in the code.
  enum Fact : uint8_t { HasWaited = 1, HasStream = 2, Blocks = 4 };

  unsigned step(Instruction &instruction, unsigned facts);
  unsigned run(Function &function, unsigned facts);

  std::map<std::pair<Function *, unsigned>, unsigned> results;
};
} // namespace

unsigned QueueAnalysis::step(Instruction &instruction, unsigned facts) {
  StringRef callee = getCalleeName(&instruction);
  if (callee == "mgpuStreamCreate")
    return facts | (facts & HasStream ? Blocks : HasStream);
  if (callee == "mgpuStreamDestroy")
    return facts & ~HasStream;
  if (callee == "mgpuStreamSynchronize")
    return facts | HasWaited;
  if (Use *stream = findLaunchStream(instruction);
      stream && !isOwnStream(*stream))
    return facts | Blocks;
  // Kernels may then use the function's own stack.
  if (callee.starts_with("mgpuMemHost"))
    return facts | Blocks;
  if (callee.starts_with("mgpu") || callee.starts_with("lanewise_") ||
      callee.starts_with("llvm.stack"))
    return facts;
  if (auto *call = dyn_cast<CallBase>(&instruction))
    if (Function *function = call->getCalledFunction();
        function && !function->isDeclaration())
      return run(*function, facts);
  // A launch loads its module's handle, and stores its arguments on the stack.
  auto *store = dyn_cast<StoreInst>(&instruction);
  bool isForLaunch =
      store ? isa<AllocaInst>(getUnderlyingObject(store->getPointerOperand()))
            : instruction.hasOneUser() &&
                  getCalleeName(instruction.user_back()) ==
                      "mgpuModuleGetFunction";
  return facts & HasWaited && instruction.mayReadOrWriteMemory() && !isForLaunch
             ? facts | Blocks
             : facts;
}

unsigned QueueAnalysis::run(Function &function, unsigned facts) {
  // A call from within itself finds the worst.
  auto [result, isNew] = results.try_emplace({&function, facts}, Blocks);
  if (!isNew)
    return result->second;
  SmallVector<std::pair<BasicBlock *, unsigned>> work = {
      {&function.getEntryBlock(), facts}};
  DenseSet<std::pair<BasicBlock *, unsigned>> seen;
  unsigned atExits = 0;
  while (!work.empty()) {
    auto [block, now] = work.pop_back_val();
    for (Instruction &instruction : *block)
      now = step(instruction, now);
    atExits |= succ_empty(block) ? now : now & Blocks;
    for (BasicBlock *next : successors(block))
      if (seen.insert({next, now}).second)
        work.emplace_back(next, now);
  }
  return result->second = atExits;
}

/// A launch takes a list of the places on the stack that hold its arguments.
static void translatePointers(Value *list, Function *translate) {
  auto storesAt = [](Value *address) {
    SmallVector<StoreInst *> stores;
    for (User *user : address->users())
      if (auto *store = dyn_cast<StoreInst>(user);
          store && store->getPointerOperand() == address)
        stores.push_back(store);
    return stores;
  };
  for (User *slot : list->users())
    for (StoreInst *place : storesAt(slot))
      for (StoreInst *argument : storesAt(place->getValueOperand()))
        if (Value *value = argument->getValueOperand();
            value->getType() == translate->getReturnType())
          argument->setOperand(
              0, IRBuilder<>(argument).CreateCall(translate, value));
}

/// Calls from inside the module keep going to `body`.
static void wrap(Function &body, bool onlyQueues, Function *enter,
                 Function *leave) {
  Function *entry = Function::Create(body.getFunctionType(), body.getLinkage(),
                                     "", body.getParent());
  entry->copyAttributesFrom(&body);
  entry->takeName(&body);
  body.setName(entry->getName() + ".body");
  body.setLinkage(Function::InternalLinkage);
  IRBuilder<> b(BasicBlock::Create(body.getContext(), "", entry));
  b.CreateCall(enter, b.getInt32(onlyQueues));
  CallInst *call = b.CreateCall(
      &body, SmallVector<Value *>(make_pointer_range(entry->args())));
  call->setAttributes(body.getAttributes());
  call->setCallingConv(body.getCallingConv());
  b.CreateCall(leave);
  b.CreateRet(call->getType()->isVoidTy() ? nullptr : call);
}

void mlir::lane::addRuntimeCalls(Module &host) {
  QueueAnalysis analysis;
  SmallVector<std::pair<Function *, bool>> entries;
  SmallVector<llvm::Value *> argumentLists;
  for (Function &function : host) {
    if (!function.isDeclaration() && function.hasExternalLinkage() &&
        !function.isVarArg())
      entries.emplace_back(&function, analysis.onlyQueues(function));
    for (Instruction &instruction : instructions(function))
      if (Use *stream = findLaunchStream(instruction))
        argumentLists.push_back(stream[1]);
  }
  IRBuilder<> b(host.getContext());
  Function *translate =
      getHook(host, "lanewise_device_address", b.getPtrTy(), b.getPtrTy());
  Function *enter =
      getHook(host, "lanewise_enter", b.getVoidTy(), b.getInt32Ty());
  Function *leave = getHook(host, "lanewise_leave", b.getVoidTy(), {});
  for (llvm::Value *list : argumentLists)
    translatePointers(list, translate);
  for (auto [function, onlyQueues] : entries)
    wrap(*function, onlyQueues, enter, leave);
}
