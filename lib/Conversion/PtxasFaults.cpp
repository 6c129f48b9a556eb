//===- PtxasFaults.cpp - Ways around faults of ptxas ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/PtxasFaults.h"

#include "Conversion/Assembly.h"
#include "Conversion/TileConversion.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace mlir::lane;

void lane::hideFloats8(ValueBuilder &b, MutableArrayRef<Value> words) {
  if (b.getTarget().has(Feature::MmaSyncScaled))
    return;
  // ptxas cannot tell that the top bit of the grid's size is clear.
  Value grid = NVVM::GridDimXOp::create(b, b.getI32Type());
  Expression zero = b.of(pinRegisters(b, grid).front()) >> 31;
  for (Value &word : words)
    word = zero | word;
}

/// Whether PTX, or the name of an intrinsic, has such a multiply.
static bool multipliesFloats8(StringRef text) {
  static const llvm::Regex pattern(
      R"((^|[^a-z0-9.]|^llvm\.nvvm\.)mma\.[^ ;]*\.(e4m3|e5m2))");
  return pattern.match(text);
}

template <typename OpT>
static bool multipliesFloats8(OpT op) {
  return llvm::any_of(
      std::array{op.getMultiplicandAPtxType(), op.getMultiplicandBPtxType()},
      [](std::optional<NVVM::MMATypes> type) {
        return type == NVVM::MMATypes::e4m3 || type == NVVM::MMATypes::e5m2;
      });
}

/// The inputs that assembly takes in a register. Others may have to be
/// constants.
static SmallVector<OpOperand *> getRegisters(LLVM::InlineAsmOp op) {
  SmallVector<StringRef> inputs;
  op.getConstraints().split(inputs, ',');
  llvm::erase_if(inputs, [](StringRef own) { return own.starts_with('='); });
  SmallVector<OpOperand *> registers;
  for (auto [operand, constraint] : llvm::zip(op->getOpOperands(), inputs))
    if (constraint == "r")
      registers.push_back(&operand);
  return registers;
}

/// The operands of `op` that may be the 8-bit floats of an `mma.sync`.
static SmallVector<OpOperand *> findFloats8(Operation *op) {
  if (auto assembly = dyn_cast<LLVM::InlineAsmOp>(op);
      assembly && multipliesFloats8(assembly.getAsmString()))
    return getRegisters(assembly);
  // The selector of a sparse one comes last, and must stay a constant.
  auto countBy = [](StringRef text, ValueRange inputs) -> size_t {
    return multipliesFloats8(text)
               ? inputs.size() - (text.contains("mma.sp") && !inputs.empty())
               : 0;
  };
  size_t count =
      TypeSwitch<Operation *, size_t>(op)
          .Case<NVVM::MmaOp, NVVM::MmaSpOp>([](auto typed) {
            return multipliesFloats8(typed)
                       ? typed.getOperandA().size() + typed.getOperandB().size()
                       : 0;
          })
          .Case([&](LLVM::CallIntrinsicOp call) {
            return countBy(call.getIntrin(), call.getArgs());
          })
          .Case([&](LLVM::CallOp call) {
            return countBy(call.getCallee().value_or(""), op->getOperands());
          })
          .Case([&](NVVM::InlinePtxOp ptx) {
            return countBy(ptx.getPtxCode(), ptx.getReadOnlyArgs());
          })
          .Default(size_t(0));
  return SmallVector<OpOperand *>(
      llvm::make_pointer_range(op->getOpOperands().take_front(count)));
}

void lane::guardRawMultiplies(const Kernel &kernel) {
  if (kernel.getTarget().getVendor() != Vendor::NVIDIA)
    return;
  for (Operation *op : kernel.collect()) {
    SmallVector<OpOperand *> uses = findFloats8(op);
    if (uses.empty())
      continue;
    prepareTarget(op, kPtxOfFloats8);
    llvm::erase_if(uses, [](OpOperand *use) {
      return !use->get().getType().isInteger(32);
    });
    Tuple words =
        llvm::map_to_vector<2>(uses, [](OpOperand *use) { return use->get(); });
    ValueBuilder b(kernel, op);
    hideFloats8(b, words);
    for (auto [use, word] : llvm::zip_equal(uses, words))
      use->set(word);
  }
}
