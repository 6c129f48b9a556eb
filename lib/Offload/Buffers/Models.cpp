//===- Models.cpp - What upstream must know of a fusion -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Buffers/Steps.h"
#include "Offload/Fuse/Parts.h"
#include "Offload/HostCode.h"
#include "Offload/Schedules/Schedule.h"
#include "mlir/Dialect/Bufferization/IR/DstBufferizableOpInterfaceImpl.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;
using namespace mlir::bufferization;

// A model hides the interface's defaults by design.
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method)
namespace {
struct ReadModel : BufferizableOpInterface::ExternalModel<ReadModel, ReadOp> {
  bool bufferizesToMemoryRead(Operation *, OpOperand &,
                              const AnalysisState &) const {
    return true;
  }
  bool bufferizesToMemoryWrite(Operation *, OpOperand &,
                               const AnalysisState &) const {
    return false;
  }
  AliasingValueList getAliasingValues(Operation *, OpOperand &,
                                      const AnalysisState &) const {
    return {};
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    std::optional<Value> memory =
        getBuffer(rewriter, op->getOperand(0), options, state);
    if (!memory)
      return failure();
    rewriter.modifyOpInPlace(op, [&] { op->setOperand(0, *memory); });
    return success();
  }
};

struct FusionModel
    : DstBufferizableOpInterfaceExternalModel<FusionModel, FusionOp> {
  bool bufferizesToMemoryRead(Operation *op, OpOperand &output,
                              const AnalysisState &) const {
    return !isWhole(cast<FusionOp>(op), output.getOperandNumber());
  }

  /// An element may be read by the thread that then overwrites it. That is
  /// asked in a loop too, whose next trip would read what this one wrote.
  bool isNotConflicting(Operation *op, OpOperand *use, OpOperand *output,
                        const AnalysisState &) const {
    auto read = dyn_cast<ReadOp>(use->getOwner());
    if (!read || read->getParentOp() != op || output->getOwner() != op ||
        use->get() != output->get())
      return false;
    SmallVector<WriteOp, 2> writes =
        cast<FusionOp>(op).findWrites(output->getOperandNumber());
    if (writes.size() != 1)
      return false;
    Value tensor = use->get();
    while (isView(tensor.getDefiningOp()))
      tensor = tensor.getDefiningOp()->getOperand(0);
    WriteOp write = writes.front();
    return (!write.getWhole() || tensor.getParentBlock() == op->getBlock()) &&
           getSubscripts(read) == getSubscripts(write) &&
           mayOverwrite(write, read);
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    auto fusion = cast<FusionOp>(op);
    Tuple memories;
    for (Value output : fusion.getOutputs()) {
      std::optional<Value> memory = getBuffer(rewriter, output, options, state);
      if (!memory)
        return failure();
      memories.push_back(*memory);
    }
    fusion.walk([&](WriteOp write) {
      if (std::optional<uint32_t> number = write.getOutput())
        write.getMemoryMutable().assign(memories[*number]);
      write.removeOutputAttr();
      write.setWhole(false);
      write.setApart(false);
    });
    createLike(rewriter, fusion, {}, getParts(fusion));
    replaceOpWithBufferizedValues(rewriter, op, memories);
    return success();
  }
};
} // namespace
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

void offload::registerBufferizationModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, fuse::FuseDialect *) {
    ReadOp::attachInterface<ReadModel>(*context);
    FusionOp::attachInterface<FusionModel>(*context);
  });
}
