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
};
} // namespace

const Printer &lane::getGPUPrinter() {
  static const GPUPrinter printer;
  return printer;
}
