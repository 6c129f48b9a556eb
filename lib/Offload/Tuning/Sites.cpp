//===- Sites.cpp - The source ops that carry a schedule -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Tuning/Sites.h"

#include "Offload/Fuse/Parts.h"
#include "Offload/Tuning/Tuning.h"
#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Support/FileUtilities.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

static bool reduces(Operation *op) {
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  return structured ? structured.getNumReductionLoops() != 0
                    : isa<linalg::SoftmaxOp>(op);
}

static bool computesElements(Operation *op) {
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return !llvm::hasSingleElement(*structured.getBlock());
  return reduces(op) ||
         (OpTrait::hasElementwiseMappableTraits(op) &&
          llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>));
}

Sites::Sites(ModuleOp module) {
  module.walk([&](Operation *op) {
    if (getLine(op) != 0 && computesElements(op))
      ops[getLine(op)] = op;
  });
}

int32_t Sites::choose(ArrayRef<int32_t> lines) const {
  // A schedule on an earlier map could keep that from being fused.
  std::pair<bool, int32_t> best = {false, 0};
  for (int32_t line : lines)
    if (contains(line))
      best = std::max(best, {reduces(ops.at(line)), line});
  return best.second;
}

LogicalResult Sites::set(int32_t line, Attribute schedule) {
  if (!contains(line))
    return failure();
  ops[line]->walk(
      [](Operation *op) { op->removeDiscardableAttr(kScheduleAttrName); });
  if (schedule)
    ops[line]->setDiscardableAttr(kScheduleAttrName, schedule);
  return success();
}

LogicalResult offload::setSchedules(ModuleOp module, StringRef path) {
  std::string problem;
  std::unique_ptr<llvm::MemoryBuffer> file = openInputFile(path, &problem);
  if (!file)
    return emitError(module.getLoc(), problem);
  auto schedules = llvm::json::parse<std::map<std::string, std::string>>(
      file->getBuffer(), "schedules");
  if (!schedules)
    return emitError(module.getLoc())
           << "'" << path << "' must map lines to schedules: "
           << toString(schedules.takeError());
  Sites sites(module);
  for (const auto &[key, text] : *schedules) {
    Attribute schedule =
        text.empty() ? nullptr : parseAttribute(text, module.getContext());
    if (!schedule && !text.empty())
      return failure();
    if (int32_t line = 0;
        !llvm::to_integer(key, line) || failed(sites.set(line, schedule)))
      return emitError(module.getLoc())
             << "no op at line " << key << " takes a " << kScheduleAttrName
             << "; give the program from which the trials were made";
  }
  return success();
}
