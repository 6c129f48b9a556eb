//===- AmdFaults.cpp - Ways around faults of LLVM's AMD back end ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend/AmdFaults.h"

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCObjectFileInfo.h"
#include "llvm/MC/MCParser/MCAsmParser.h"
#include "llvm/MC/MCParser/MCTargetAsmParser.h"
#include "llvm/MC/MCStreamer.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

/// Passes each chosen integer, of at most 32 bits, through empty assembly.
static void hide(Module &module, function_ref<bool(Instruction &)> isChosen) {
  IRBuilder<> builder(module.getContext());
  Type *word = builder.getInt32Ty();
  auto *identity =
      InlineAsm::get(FunctionType::get(word, word, /*isVarArg=*/false), "",
                     "=v,0", /*hasSideEffects=*/false);
  for (Function &function : module) {
    for (Instruction &value :
         make_filter_range(instructions(function), isChosen)) {
      SmallVector<Use *> uses(make_pointer_range(value.uses()));
      builder.SetInsertPoint(value.getNextNode());
      Value *hidden = builder.CreateTrunc(
          builder.CreateCall(identity, builder.CreateZExt(&value, word)),
          value.getType());
      for (Use *use : uses)
        use->set(hidden);
    }
  }
}

void mlir::lane::hideElementsOf24Bits(llvm::Module &module) {
  hide(module, [](Instruction &value) {
    return isa<ExtractElementInst>(value) && value.getType()->isIntegerTy(24);
  });
}

static Value *roundToHalf(IRBuilder<> &builder, Value *value, bool mixesAll) {
  using namespace PatternMatch;
  Type *type = value->getType();
  Value *lhs = value, *rhs = nullptr;
  if (!match(value, m_FMul(m_Value(lhs), m_Value(rhs))) && mixesAll)
    rhs = builder.CreateArithmeticFence(ConstantFP::get(type, 1), type);
  value = rhs ? builder.CreateFMA(lhs, rhs, ConstantFP::getNegativeZero(type))
              : builder.CreateArithmeticFence(value, type);
  return builder.CreateFPTrunc(value, builder.getHalfTy());
}

static void replaceRounding(Instruction &old, bool mixesAll) {
  IRBuilder<> builder(&old);
  Value *source = old.getOperand(0), *result = PoisonValue::get(old.getType());
  if (auto *type = dyn_cast<FixedVectorType>(old.getType()))
    for (unsigned slot : seq(type->getNumElements())) {
      Value *element = findScalarElement(source, slot);
      if (!element)
        element = builder.CreateExtractElement(source, slot);
      result = builder.CreateInsertElement(
          result, roundToHalf(builder, element, mixesAll), slot);
    }
  else
    result = roundToHalf(builder, source, mixesAll);
  old.replaceAllUsesWith(result);
  old.eraseFromParent();
}

void mlir::lane::keepSignsOfHalves(llvm::Module &module, bool mixesAll) {
  using namespace PatternMatch;
  for (Function &function : module)
    for (Instruction &old : make_early_inc_range(instructions(function)))
      if (isa<FPTruncInst>(old) && old.getType()->getScalarType()->isHalfTy() &&
          old.getOperand(0)->getType()->getScalarType()->isFloatTy() &&
          !match(old.getOperand(0), m_Intrinsic<Intrinsic::fma>()))
        replaceRounding(old, mixesAll);
}

static bool isDppMove(Instruction &value) {
  auto *call = dyn_cast<CallInst>(&value);
  return call && call->getIntrinsicID() == Intrinsic::amdgcn_update_dpp &&
         value.getType()->isIntegerTy(32);
}

bool mlir::lane::hasDppMoves(llvm::Module &module) {
  return any_of(module, [](Function &function) {
    return any_of(instructions(function), isDppMove);
  });
}

void mlir::lane::hideDppMoves(llvm::Module &module) { hide(module, isDppMove); }

bool mlir::lane::hasIllegalDpp(StringRef assembly, TargetMachine &machine) {
  bool isIllegal = false;
  SourceMgr sources;
  sources.AddNewSourceBuffer(MemoryBuffer::getMemBufferCopy(assembly), SMLoc());
  sources.setDiagHandler(
      [](const SMDiagnostic &problem, void *result) {
        *static_cast<bool *>(result) |=
            problem.getLineContents().contains("_dpp");
      },
      &isIllegal);

  const llvm::Target &target = machine.getTarget();
  const MCSubtargetInfo &chip = *machine.getMCSubtargetInfo();
  MCContext context(machine.getTargetTriple(), machine.getMCAsmInfo(),
                    machine.getMCRegisterInfo(), &chip, &sources);
  std::unique_ptr<MCObjectFileInfo> sections(
      target.createMCObjectFileInfo(context, /*PIC=*/true));
  context.setObjectFileInfo(sections.get());
  std::unique_ptr<MCStreamer> streamer(target.createNullStreamer(context));
  std::unique_ptr<MCAsmParser> parser(
      createMCAsmParser(sources, context, *streamer, *machine.getMCAsmInfo()));
  std::unique_ptr<MCTargetAsmParser> instructionParser(target.createMCAsmParser(
      chip, *parser, *machine.getMCInstrInfo(), machine.Options.MCOptions));
  parser->setTargetParser(*instructionParser);
  parser->Run(/*NoInitialTextSection=*/false);
  return isIllegal;
}
