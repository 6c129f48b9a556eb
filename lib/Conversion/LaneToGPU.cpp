//===- LaneToGPU.cpp - Plans as portable gpu ops --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Stock MLIR lowers `gpu.shuffle` correctly for both vendors only in the modes
// xor and idx, on 32 bits, and with the whole wave as its width.
//
//===----------------------------------------------------------------------===//

#include "Conversion/Printers.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::lane;

static Value printShuffle(ValueBuilder &builder, gpu::ShuffleMode mode,
                          Value word, Value offset) {
  return gpu::ShuffleOp::create(builder, word, offset,
                                builder.i32(builder.getWaveSize()), mode)
      .getShuffleResult();
}

namespace {
class GPUPrinter final : public Printer {
public:
  Value move(ValueBuilder &builder, const plan::Step &step, Value word, Value,
             Value) const override {
    return printShuffle(builder, gpu::ShuffleMode::XOR, word,
                        builder.i32(step.control->code));
  }

  Value gather(ValueBuilder &builder, Value word, Value lane,
               Value) const override {
    return printShuffle(
        builder, gpu::ShuffleMode::IDX, word,
        builder.make<arith::AndIOp>(lane, builder.getWaveSize() - 1));
  }

  void guard(const Kernel &kernel) const override;
};
} // namespace

/// Upstream takes a shuffle for pure, and sinks it into a branch that holds all
/// its uses, where some lanes are absent. A use that cannot move keeps it here.
void GPUPrinter::guard(const Kernel &kernel) const {
  DenseSet<Operation *> staying;
  SmallVector<Operation *> ops = kernel.collect();
  for (Operation *op : llvm::reverse(ops)) {
    bool stays =
        op->hasTrait<OpTrait::IsTerminator>() || !isMemoryEffectFree(op) ||
        llvm::any_of(op->getUsers(), [&](Operation *user) {
          return user->getBlock() == op->getBlock() && staying.contains(user);
        });
    if (auto shuffle = dyn_cast<gpu::ShuffleOp>(op); shuffle && !stays) {
      OpBuilder builder(op->getNextNode());
      LLVM::AssumeOp::create(builder, op->getLoc(), shuffle.getValid());
      stays = true;
    }
    if (stays)
      staying.insert(op);
  }
}

const Printer &lane::getGPUPrinter() {
  static const GPUPrinter printer;
  return printer;
}
