//===- Structure.cpp - Brings control flow into view ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Collectives/Stages.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ControlFlowToSCF/ControlFlowToSCF.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/Inliner.h"
#include "mlir/Transforms/InliningUtils.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::lane;

/// Leaves a region of `cf` branches as one block. Others stay as they are.
static LogicalResult liftBranches(Region &region) {
  auto isLiftable = [](Block &block) {
    return block.getNumSuccessors() == 0 ||
           block.back().getName().getDialectNamespace() == "cf";
  };
  if (region.empty() || region.hasOneBlock() ||
      !llvm::all_of(region, isLiftable))
    return success();
  IRRewriter rewriter(region.getContext());
  (void)eraseUnreachableBlocks(rewriter, region);
  ControlFlowToSCFTransformation transformation;
  DominanceInfo dominance;
  return transformCFGToSCF(region, transformation, dominance);
}

LogicalResult lane::structureControlFlow(const Kernel &kernel) {
  SmallVector<Region *> regions = {&kernel.getBody()};
  for (Operation *op : kernel.collect())
    llvm::append_range(regions, llvm::make_pointer_range(op->getRegions()));
  for (Region *region : llvm::reverse(regions))
    if (failed(liftBranches(*region)))
      return failure();

  MLIRContext *context = kernel.getOp()->getContext();
  RewritePatternSet patterns(context);
  populateAffineToStdConversionPatterns(patterns);
  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal([](Operation *op) {
    return op->getName().getDialectNamespace() != "affine";
  });
  return applyPartialConversion(kernel.getOp(), target, std::move(patterns));
}

namespace {
/// Inlines one block of any ops. Their dialects have no say, since an embedding
/// compiler need not have registered their interfaces.
struct BlockInliner : InlinerInterface {
  using InlinerInterface::handleTerminator;
  using InlinerInterface::InlinerInterface;
  using InlinerInterface::isLegalToInline;

  bool isLegalToInline(Region *, Region *, bool, IRMapping &) const override {
    return true;
  }
  bool isLegalToInline(Operation *, Region *, bool,
                       IRMapping &) const override {
    return true;
  }
  bool allowSingleBlockOptimization(
      iterator_range<Region::iterator>) const override {
    return true;
  }
  void handleTerminator(Operation *op, ValueRange results) const override {
    for (auto [result, returned] : llvm::zip(results, op->getOperands()))
      Value(result).replaceAllUsesWith(returned);
  }
};

class CalleeInliner {
public:
  CalleeInliner(Operation *root, const DenseMap<Operation *, CallerUse> &uses)
      : root(root), uses(uses) {}

  /// Inlines into `function`, and tells whether it must be inlined itself.
  FailureOr<bool> visit(Operation *function);
  void eraseUnusedCallees();

private:
  LogicalResult inlineHelpers(Operation *function);
  LogicalResult inlineCall(CallOpInterface call, FunctionOpInterface callee);

  Operation *root;
  const DenseMap<Operation *, CallerUse> &uses;
  SymbolTableCollection symbols;
  /// Empty while a function is being visited.
  DenseMap<Operation *, std::optional<bool>> results;
  llvm::SetVector<Operation *> inlined, recursive;
};
} // namespace

LogicalResult CalleeInliner::inlineCall(CallOpInterface call,
                                        FunctionOpInterface callee) {
  Region &body = callee.getFunctionBody();
  if (failed(liftBranches(body)))
    return failure();
  BlockInliner inliner(call.getContext());
  // With the call's location, line tables and messages tell calls apart.
  if (!body.hasOneBlock() ||
      failed(inlineRegion(inliner, InlinerConfig().getCloneCallback(), &body,
                          call, call.getArgOperands(), call->getResults(),
                          call.getLoc())))
    return call->emitOpError()
           << "calls '" << callee.getName()
           << "', whose cross-lane ops depend on which lanes call it, "
              "but it cannot be inlined; write its control flow in scf or cf";
  call->erase();
  inlined.insert(callee);
  return success();
}

/// A tile program's sizes, and what its loaders repeat, may come from any
/// function, also from one that is passed as an argument.
LogicalResult CalleeInliner::inlineHelpers(Operation *function) {
  // Only a function that is passed to itself gets deeper than this.
  constexpr unsigned kDeepest = 16;
  bool changed = true;
  for (unsigned depth = 0; depth < kDeepest && std::exchange(changed, false);
       ++depth) {
    for (Operation *op : Kernel::collectOps(function)) {
      auto call = dyn_cast<CallOpInterface>(op);
      if (!call)
        continue;
      CallInterfaceCallable callable = call.getCallableForCallee();
      auto name = dyn_cast<SymbolRefAttr>(callable);
      if (!name && !matchPattern(cast<Value>(callable), m_Constant(&name)))
        continue;
      auto callee = symbols.lookupNearestSymbolFrom<func::FuncOp>(op, name);
      if (!callee || !root->isAncestor(callee) ||
          !callee.getBody().hasOneBlock())
        continue;
      if (failed(visit(callee)))
        return failure();
      if (recursive.contains(callee))
        continue;
      if (failed(inlineCall(call, callee)))
        return failure();
      changed = true;
    }
  }
  function->walk([](func::ConstantOp op) {
    if (op.use_empty())
      op.erase();
  });
  return success();
}

FailureOr<bool> CalleeInliner::visit(Operation *function) {
  if (auto [known, isNew] = results.try_emplace(function); !isNew) {
    if (!known->second)
      recursive.insert(function);
    return known->second.value_or(false);
  }
  bool sensitive = uses.lookup(function) == CallerUse::Correctness;
  for (Operation *op : Kernel::collectOps(function)) {
    auto call = dyn_cast<CallOpInterface>(op);
    auto callee = dyn_cast_if_present<FunctionOpInterface>(
        call ? call.resolveCallableInTable(&symbols) : nullptr);
    if (!callee || !root->isAncestor(callee))
      continue;
    std::optional<bool> needed = visit(callee);
    bool helps = uses.lookup(callee) == CallerUse::Speed &&
                 !recursive.contains(callee) && isa<func::FuncOp>(callee) &&
                 callee.getFunctionBody().hasOneBlock();
    if (!needed || ((*needed || helps) && failed(inlineCall(call, callee))))
      return failure();
    sensitive |= *needed;
  }
  if (llvm::any_of(Kernel::collectOps(function),
                   llvm::IsaPred<TileOpInterface>) &&
      failed(inlineHelpers(function)))
    return failure();
  // Outlining leaves the host a copy of each function that a launch called.
  if (sensitive && isa<FunctionOpInterface>(function) &&
      llvm::any_of(Kernel::collectOps(function),
                   llvm::IsaPred<TileOpInterface>))
    inlined.insert(function);
  if (sensitive && recursive.contains(function))
    return function->emitError(
        "this function is recursive, but its cross-lane ops depend "
        "on which lanes call it; use a loop");
  results[function] = sensitive;
  return sensitive;
}

void CalleeInliner::eraseUnusedCallees() {
  auto eraseIfUnused = [&](Operation *callee) {
    if (callee == root || !cast<SymbolOpInterface>(callee).isPrivate() ||
        !SymbolTable::symbolKnownUseEmpty(callee, callee->getParentOp()))
      return false;
    callee->erase();
    return true;
  };
  // One of them may be all that names another.
  SmallVector<Operation *> left(llvm::reverse(inlined));
  for (size_t before = 0; std::exchange(before, left.size()) != left.size();)
    llvm::erase_if(left, eraseIfUnused);
}

LogicalResult
lane::inlineCallees(Operation *root,
                    const DenseMap<Operation *, CallerUse> &uses) {
  SmallVector<Operation *> functions;
  root->walk([&](Operation *op) {
    if (Kernel::isKernel(op))
      functions.push_back(op);
  });
  CalleeInliner inliner(root, uses);
  for (Operation *function : functions)
    if (failed(inliner.visit(function)))
      return failure();
  inliner.eraseUnusedCallees();
  return success();
}
