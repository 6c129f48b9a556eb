//===- Instruments.cpp - MLIR's flags for passes and remarks --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Instruments.h"

#include "mlir/IR/AsmState.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Remark/RemarkStreamer.h"
#include "mlir/Support/Timing.h"

using namespace mlir;
namespace cl = llvm::cl;
using llvm::remarks::Format;

// MLIR declares these flags only together with all those of `mlir-opt`.
static cl::OptionCategory remarkOptions("Remark options");

static cl::opt<std::string> all(
    "remarks-filter", cl::value_desc("regex"), cl::cat(remarkOptions),
    cl::desc("Select the remarks of lane-offload, lane-lower or lane-compile"));
static cl::opt<std::string> passed("remarks-filter-passed",
                                   cl::value_desc("regex"),
                                   cl::cat(remarkOptions),
                                   cl::desc("Select only explanations"));
static cl::opt<std::string>
    missed("remarks-filter-missed", cl::value_desc("regex"),
           cl::cat(remarkOptions),
           cl::desc("Select only the remarks about slower code"));
static cl::opt<std::string> notices("remarks-filter-analyse",
                                    cl::value_desc("regex"),
                                    cl::cat(remarkOptions),
                                    cl::desc("Select only the other remarks"));
static cl::opt<std::string>
    failures("remarks-filter-failed", cl::Hidden, cl::cat(remarkOptions),
             cl::desc("Select the remarks of upstream's failed rewrites"));
static cl::opt<Format>
    remarkFormat("remark-format", cl::init(Format::Unknown),
                 cl::cat(remarkOptions),
                 cl::desc("Where the selected remarks go"),
                 cl::values(clEnumValN(Format::Unknown, "emitRemark",
                                       "To the terminal (the default)"),
                            clEnumValN(Format::YAML, "yaml", "To a YAML file"),
                            clEnumValN(Format::Bitstream, "bitstream",
                                       "To a bitstream file")));
static cl::opt<std::string> remarkPath(
    "remarks-output-file", cl::value_desc("file"), cl::cat(remarkOptions),
    cl::desc("That file; the default is mlir-remarks.yaml or .bitstream"));

std::string lane::getRemarkPath() {
  if (remarkFormat == Format::Unknown)
    return "";
  if (!remarkPath.empty())
    return remarkPath;
  return remarkFormat == Format::YAML ? "mlir-remarks.yaml"
                                      : "mlir-remarks.bitstream";
}

void lane::registerInstrumentOptions(cl::OptionCategory &category) {
  registerAsmPrinterCLOptions();
  registerMLIRContextCLOptions();
  registerPassManagerCLOptions();
  registerDefaultTimingManagerCLOptions();
  for (StringRef name :
       {"mlir-print-ir-after-all", "mlir-timing", "mlir-pass-statistics",
        "mlir-pass-pipeline-crash-reproducer", "mlir-disable-threading"})
    cl::getRegisteredOptions().lookup(name)->addCategory(category);
  cl::HideUnrelatedOptions({&category, &remarkOptions});
}

LogicalResult lane::enableRemarks(MLIRContext &context) {
  remark::RemarkCategories filters = {all, passed, missed, notices, failures};
  auto policy = std::make_unique<remark::RemarkEmittingPolicyAll>();
  if (remarkFormat == Format::Unknown)
    return remark::enableOptimizationRemarks(context, nullptr,
                                             std::move(policy), filters,
                                             /*printAsEmitRemarks=*/true);
  if (succeeded(remark::enableOptimizationRemarksWithLLVMStreamer(
          context, getRemarkPath(), remarkFormat, std::move(policy), filters)))
    return success();
  return emitError(UnknownLoc::get(&context))
         << "cannot write " << getRemarkPath();
}
