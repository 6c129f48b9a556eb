//===- TransformOps.cpp - Steering offloading from a script ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Pipelines/TransformOps.h"

#include "Offload/Fuse/Marks.h"
#include "Offload/HostCode.h"
#include "Offload/Offload.h"
#include "Offload/Transform/Draft.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Transform/IR/TransformDialect.h"
#include "mlir/Dialect/Transform/Interfaces/TransformInterfaces.h"
#include "mlir/Pass/PassManager.h"

#define GET_OP_CLASSES
#include "Offload/Transform/TransformOps.h.inc"
#define GET_OP_CLASSES
#include "Offload/Transform/TransformOps.cpp.inc"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;
using transform::TransformResults;
using transform::TransformRewriter;
using transform::TransformState;
using Effects = SmallVectorImpl<MemoryEffects::EffectInstance>;

static DiagnosedSilenceableFailure
decline(Operation *script, Operation *payload, const Twine &message) {
  DiagnosedSilenceableFailure error = emitSilenceableFailure(script, message);
  error.attachNote(payload->getLoc()) << "this op is in the handle";
  return error;
}

DiagnosedSilenceableFailure
script::OffloadOp::apply(TransformRewriter &rewriter, TransformResults &results,
                         TransformState &state) {
  auto functions = llvm::to_vector(state.getPayloadOps(getFunctions()));
  llvm::MapVector<ModuleOp, std::vector<std::string>> names;
  for (Operation *op : functions) {
    auto function = dyn_cast<func::FuncOp>(op);
    auto module = dyn_cast_if_present<ModuleOp>(op->getParentOp());
    if (!function || function.isExternal() || !module)
      return decline(
          *this, op,
          "only a func.func with a body, in a builtin.module, can be "
          "offloaded; match those");
    names[module].push_back(function.getName().str());
  }
  for (auto &[module, own] : names) {
    OffloadOptions options;
    options.request = {getTarget().value_or("").str(), getWave().value_or(0)};
    options.explain = getExplain();
    options.allowsTf32 = getTf32();
    options.functions = own;
    auto passes = PassManager::on<ModuleOp>(getContext());
    addOffloadPasses(passes, options);
    if (failed(runOnDraft(passes, module, rewriter)))
      return DiagnosedSilenceableFailure::definiteFailure();
  }
  results.set(getOperation()->getResult(0), functions);
  return DiagnosedSilenceableFailure::success();
}

DiagnosedSilenceableFailure script::FuseOp::apply(TransformRewriter &rewriter,
                                                  TransformResults &,
                                                  TransformState &state) {
  // A match of `arith.addf` also finds those in the bodies of linalg ops.
  auto ops = llvm::filter_to_vector(state.getPayloadOps(getOps()),
                                    std::not_fn(findBodyOwner));
  for (Operation *op : ops) {
    if (!isa<linalg::LinalgOp, linalg::PackOp, linalg::UnPackOp, tensor::PadOp>(
            op) &&
        !computesElements(op))
      return decline(*this, op,
                     "a fusion takes linalg ops, pads and elementwise ops on "
                     "tensors; leave out '" +
                         op->getName().getStringRef() + "'");
    if (op->getBlock() != ops.front()->getBlock())
      return decline(*this, op, "the ops of a fusion must be in one block");
    if (op->hasAttr(kFusionAttrName))
      return decline(*this, op, "an op can be in only one fusion");
  }
  auto mark = DistinctAttr::create(rewriter.getUnitAttr());
  for (Operation *op : ops)
    rewriter.modifyOpInPlace(op, [&] { op->setAttr(kFusionAttrName, mark); });
  return DiagnosedSilenceableFailure::success();
}

void script::FuseOp::getEffects(Effects &effects) {
  transform::onlyReadsHandle(getOpsMutable(), effects);
  transform::modifiesPayload(effects);
}

DiagnosedSilenceableFailure
script::SetScheduleOp::apply(TransformRewriter &rewriter, TransformResults &,
                             TransformState &state) {
  auto ops = llvm::to_vector(state.getPayloadOps(getOps()));
  if (!ops.empty() && llvm::none_of(ops, computesElements))
    return decline(*this, ops.front(),
                   "none of these ops computes elements; give the schedule to "
                   "the product or the reduction");
  for (Operation *op : llvm::make_filter_range(ops, computesElements))
    rewriter.modifyOpInPlace(
        op, [&] { op->setAttr(kScheduleAttrName, getSchedule()); });
  return DiagnosedSilenceableFailure::success();
}

void script::SetScheduleOp::getEffects(Effects &effects) {
  transform::onlyReadsHandle(getOpsMutable(), effects);
  transform::modifiesPayload(effects);
}

namespace {
struct Extension : transform::TransformDialectExtension<Extension> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Extension)

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it must.
  void init() {
    registerTransformOps<
#define GET_OP_LIST
#include "Offload/Transform/TransformOps.cpp.inc"
        >();
    // The interpreter is a pass, in which no dialect may be loaded.
    addCustomInitializationStep([](MLIRContext *context) {
      DialectRegistry needed;
      registerOffloadDialects(needed);
      for (StringRef name : needed.getDialectNames())
        needed.getDialectAllocator(name)(context);
    });
  }
};
} // namespace

void lane::registerTransformOps(DialectRegistry &registry) {
  registerOffloadDialects(registry);
  registry.addExtensions<Extension>();
}
