//===- LaneToROCDL.cpp - Plans as ROCDL ops -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/DppFolds.h"
#include "Conversion/LLVMPrinter.h"
#include "Conversion/Printers.h"
#include "Support/Kernel.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::lane;
using plan::Opcode;

namespace {
class ROCDLPrinter final : public LLVMPrinter {
public:
  Value move(ValueBuilder &builder, const plan::Step &step, Value word,
             Value old, Value) const override;

  Value gather(ValueBuilder &builder, Value word, Value lane,
               Value) const override {
    Value byteAddress = builder.make<arith::ShLIOp>(lane, 2);
    return ROCDL::DsBpermuteOp::create(builder, word.getType(), byteAddress,
                                       word);
  }

  Value countBelow(ValueBuilder &builder, Value mask) const override {
    Type i32 = builder.getI32Type();
    Value count = call(builder, "llvm.amdgcn.mbcnt.lo",
                       {builder.resize(mask, i32), builder.i32(0)});
    if (mask.getType() == i32)
      return count;
    Value high = builder.resize(builder.make<arith::ShRUIOp>(mask, 32), i32);
    return call(builder, "llvm.amdgcn.mbcnt.hi", {high, count});
  }

  Value ballot(ValueBuilder &builder, Value predicate, Value) const override {
    return ROCDL::BallotOp::create(builder, builder.getMaskType(), predicate);
  }

  Value isLaneIn(ValueBuilder &builder, plan::LaneSet lanes) const override {
    // LLVM 22 writes such a mask as a 32-bit literal, which the chip extends
    // with zeros.
    if (int64_t(lanes) < 0 && llvm::isInt<32>(int64_t(lanes)))
      return builder.invert(isLaneIn(builder, ~lanes));
    return call(builder, "llvm.amdgcn.inverse.ballot", builder.mask(lanes),
                builder.getI1Type());
  }

  Value hide(ValueBuilder &builder, Value word) const override {
    return callAssembly(builder, "", "=v,0", word, word.getType(),
                        /*hasSideEffects=*/false)
        .front();
  }

  void hideUses(const Kernel &kernel, Value value) const {
    ValueBuilder builder(kernel, value.getDefiningOp());
    builder.setInsertionPointAfterValue(value);
    SmallVector<OpOperand *> uses(llvm::make_pointer_range(value.getUses()));
    Value word = builder.resize(value, builder.getI32Type()),
          hidden = builder.resize(hide(builder, word), value.getType());
    for (OpOperand *use : uses)
      use->set(hidden);
  }

  void guard(const Kernel &kernel) const override {
    // LLVM 22's search for a `v_perm_b32` crashes on such elements of a vector.
    for (Operation *op : kernel.collect())
      if (isa<vector::ExtractOp, vector::ToElementsOp>(op))
        for (Value element : op->getResults())
          if (element.getType().isSignlessInteger(24))
            hideUses(kernel, element);

    // From CDNA 2 on, LLVM checks what it folds into a 64-bit instruction.
    const Target &target = kernel.getTarget();
    if (target.has(Feature::MfmaCdna2))
      return;
    bool isRdna3 =
        target.has(Feature::Permlane64) && !target.has(Feature::Permlane16Var);
    for (Value moved :
         findUnfoldableMoves(kernel.getOp(), /*takesConstants=*/!isRdna3))
      hideUses(kernel, moved);
  }

  Value readLane(ValueBuilder &builder, Value word, Value lane) const override {
    return ROCDL::ReadlaneOp::create(builder, word.getType(), word, lane);
  }

  std::pair<Value, Value> swap(ValueBuilder &builder, unsigned bit, Value first,
                               Value second) const override {
    Type i32 = builder.getI32Type();
    Type pair =
        LLVM::LLVMStructType::getLiteral(builder.getContext(), {i32, i32});
    Value both;
    if (bit == 16)
      both =
          ROCDL::Permlane16SwapOp::create(builder, pair, first, second,
                                          /*fi=*/false, /*boundControl=*/false);
    else
      both =
          ROCDL::Permlane32SwapOp::create(builder, pair, first, second,
                                          /*fi=*/false, /*boundControl=*/false);
    return {LLVM::ExtractValueOp::create(builder, both, 0),
            LLVM::ExtractValueOp::create(builder, both, 1)};
  }
};
} // namespace

/// The selectors of eight lanes from `first`, `bits` wide each, lowest first.
static Value packSelectors(ValueBuilder &builder, const plan::Step &step,
                           unsigned first, unsigned bits) {
  constexpr unsigned kLanesPerWord = 8;
  uint32_t packed = 0;
  for (unsigned lane = 0; lane < kLanesPerWord; ++lane)
    packed |= (step.sources[first + lane] & ((1U << bits) - 1)) << lane * bits;
  return builder.i32(packed);
}

Value ROCDLPrinter::move(ValueBuilder &builder, const plan::Step &step,
                         Value word, Value old, Value) const {
  Type i32 = builder.getI32Type();
  unsigned code = step.control->code;
  // LLVM 22 would sink these instructions into a branch that holds their users,
  // where their sources are inactive. A use right here stops it.
  auto pin = [&](Value result) {
    callAssembly(builder, "", "v", result);
    return result;
  };
  // With bound_ctrl set and fi clear, `old` is never read and needs no copy.
  auto permlane = [&](StringRef name, ArrayRef<Value> selectors) {
    SmallVector<Value> arguments = {word, word};
    llvm::append_range(arguments, selectors);
    arguments.append({builder.boolean(false), builder.boolean(true)});
    return call(builder, name, arguments);
  };
  auto nibbles = [&] {
    return Tuple{packSelectors(builder, step, 0, 4),
                 packSelectors(builder, step, 8, 4)};
  };
  auto inGroups = [&](StringRef name, unsigned argument, unsigned width) {
    return pin(
        call(builder, name, {word, builder.i32(argument), builder.i32(width)}));
  };

  switch (step.control->instruction->opcode) {
  case Opcode::Dpp:
    // Full masks and bound_ctrl are the form that LLVM folds into its user.
    return ROCDL::DPPUpdateOp::create(
        builder, i32, step.readsOld() ? old : builder.i32(0), word, code,
        step.getRowMask(), step.getBankMask(),
        /*boundCtrl=*/step.zeroFill || !step.readsOld());
  case Opcode::Dpp8:
    return pin(call(builder, "llvm.amdgcn.mov.dpp8",
                    {word, packSelectors(builder, step, 0, 3)}));
  case Opcode::Permlane16:
    return permlane("llvm.amdgcn.permlane16", nibbles());
  case Opcode::PermlaneX16: {
    Tuple selectors = nibbles();
    return ROCDL::PermlaneX16Op::create(builder, i32, word, word, selectors[0],
                                        selectors[1], /*fi=*/false,
                                        /*boundControl=*/true);
  }
  case Opcode::Permlane16Var:
    return pin(
        permlane("llvm.amdgcn.permlane16.var", builder.evaluate(step.index)));
  case Opcode::PermlaneX16Var:
    return pin(
        permlane("llvm.amdgcn.permlanex16.var", builder.evaluate(step.index)));
  case Opcode::Permlane64:
    return pin(call(builder, "llvm.amdgcn.permlane64", word));
  case Opcode::Swap:
    return code & 1 ? swap(builder, code - 1, word, old).second
                    : swap(builder, code, old, word).first;
  case Opcode::SwapAndSelect: {
    auto [lower, upper] = swap(builder, code, word, word);
    return builder.select(
        isLaneIn(builder, plan::lanesWithBit(builder.getWaveSize(), code)),
        lower, upper);
  }
  case Opcode::PermlaneBcast:
    return inGroups("llvm.amdgcn.permlane.bcast", code - llvm::bit_floor(code),
                    llvm::bit_floor(code));
  case Opcode::PermlaneUp:
    return inGroups("llvm.amdgcn.permlane.up", code, 32);
  case Opcode::PermlaneDown:
    return inGroups("llvm.amdgcn.permlane.down", code, 32);
  case Opcode::PermlaneXor:
    return inGroups("llvm.amdgcn.permlane.xor", code, 32);
  case Opcode::ReadLane:
    return readLane(builder, word, builder.i32(code));
  case Opcode::WriteLane:
    return call(builder, "llvm.amdgcn.writelane",
                {word, builder.i32(code), old});
  case Opcode::Swizzle:
    return ROCDL::DsSwizzleOp::create(builder, i32, word, builder.i32(code));
  default:
    llvm_unreachable("not an AMD instruction");
  }
}

const Printer &lane::getROCDLPrinter() {
  static const ROCDLPrinter printer;
  return printer;
}
