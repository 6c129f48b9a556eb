//===- Queries.cpp - Lowers layout, target and subgroup queries -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Collectives/LowerKernel.h"
#include "Support/ValueBuilder.h"
#include "lanewise/Dialect/Layout.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::arith;

/// Folds the users of `constant`, and theirs, and inlines the branches of the
/// `scf.if` ops that this decides.
static void propagate(RewriterBase &rewriter, Value constant,
                      llvm::SetVector<Operation *> &worklist) {
  worklist.insert_range(constant.getUsers());
  while (!worklist.empty()) {
    Operation *op = worklist.pop_back_val();
    SmallVector<Value> results;
    rewriter.setInsertionPoint(op);
    if (auto branch = dyn_cast<scf::IfOp>(op)) {
      APInt condition;
      if (!matchPattern(branch.getCondition(), m_ConstantInt(&condition)))
        continue;
      if (Block *taken =
              condition.isOne() ? branch.thenBlock() : branch.elseBlock()) {
        results = taken->getTerminator()->getOperands();
        rewriter.eraseOp(taken->getTerminator());
        rewriter.inlineBlockBefore(taken, op);
      }
    } else if (!isa_and_present<ArithDialect>(op->getDialect()) ||
               failed(rewriter.tryFold(op, results)) || results.empty()) {
      continue;
    }
    worklist.insert_range(op->getUsers());
    rewriter.replaceOp(op, results);
  }
}

namespace {
/// Replaces queries by their answers, any of which may erase later queries.
class Resolver : RewriterBase::Listener {
public:
  void run(MLIRContext *context, ArrayRef<Operation *> queries,
           function_ref<Value(OpBuilder &, Operation *)> answer) {
    IRRewriter rewriter(context, this);
    pending.insert_range(queries);
    for (Operation *query : queries) {
      if (!pending.contains(query))
        continue;
      rewriter.setInsertionPoint(query);
      Value value = answer(rewriter, query);
      rewriter.replaceOp(query, value);
      if (matchPattern(value, m_Constant()))
        propagate(rewriter, value, worklist);
    }
  }

private:
  void notifyOperationErased(Operation *op) override {
    pending.erase(op);
    worklist.remove(op);
  }

  DenseSet<Operation *> pending;
  llvm::SetVector<Operation *> worklist;
};
} // namespace

static Value testLayout(OpBuilder &builder, Location loc,
                        TypedValue<MemRefType> source, Layout layout) {
  ImplicitLocOpBuilder b(loc, builder);
  if (std::optional<bool> known = hasLayout(source.getType(), layout))
    return ConstantOp::create(b, b.getBoolAttr(*known));
  auto metadata = memref::ExtractStridedMetadataOp::create(b, source);
  Value one = ConstantIndexOp::create(b, 1),
        no = ConstantOp::create(b, b.getBoolAttr(false));
  Value isUnit[2], isContiguous[2];
  for (unsigned number : {0, 1}) {
    isUnit[number] = CmpIOp::create(
        b, CmpIPredicate::eq, metadata.getSizes().take_back(2)[number], one);
    Value hasUnitStride = CmpIOp::create(
        b, CmpIPredicate::eq, metadata.getStrides().take_back(2)[number], one);
    isContiguous[number] =
        SelectOp::create(b, isUnit[number], no, hasUnitStride);
  }
  // The tests from the weakest to the strongest, each with the layout it shows.
  Value answer = no;
  for (auto [holds, shown] : {std::pair(isUnit[0], Layout::ColMajor),
                              {isUnit[1], Layout::RowMajor},
                              {isContiguous[1], Layout::RowMajor},
                              {isContiguous[0], Layout::ColMajor}})
    answer = SelectOp::create(
        b, holds, ConstantOp::create(b, b.getBoolAttr(shown == layout)),
        answer);
  return answer;
}

void lane::resolveLayoutQueries(Operation *root) {
  SmallVector<Operation *> queries;
  root->walk([&](Operation *op) {
    if (isa<IsLayoutOp, IsMajorOp>(op))
      queries.push_back(op);
  });
  Resolver().run(
      root->getContext(), queries, [](OpBuilder &builder, Operation *op) {
        if (auto query = dyn_cast<IsLayoutOp>(op))
          return testLayout(builder, op->getLoc(), query.getSource(),
                            query.getLayout());
        auto query = cast<IsMajorOp>(op);
        return testLayout(builder, op->getLoc(), query.getSource(),
                          getLayoutWithMajor(query.getDim(), query.getRole())
                              .value_or(Layout::RowMajor));
      });
}

TypedAttr lane::answerTargetQuery(Operation *query, const Target &target) {
  Builder b(query->getContext());
  if (auto test = dyn_cast<TargetIsOp>(query))
    return b.getIntegerAttr(b.getI1Type(), test.evaluate(target));
  return b.getIndexAttr(isa<WorkgroupMemoryLimitOp>(query)
                            ? target.getWorkgroupMemoryLimit()
                            : target.getWaveSize());
}

void lane::resolveTargetQueries(const Kernel &kernel) {
  SmallVector<Operation *> queries = kernel.collect();
  llvm::erase_if(queries, [](Operation *op) {
    return !isa<TargetIsOp, WorkgroupMemoryLimitOp, gpu::SubgroupSizeOp>(op);
  });
  Resolver().run(kernel.getOp()->getContext(), queries,
                 [&](OpBuilder &builder, Operation *op) {
                   return ConstantOp::create(
                       builder, op->getLoc(),
                       answerTargetQuery(op, kernel.getTarget()));
                 });
}

void lane::resolveSubgroupQueries(const Kernel &kernel) {
  for (Operation *op : kernel.collect()) {
    if (!isa<gpu::SubgroupIdOp, gpu::NumSubgroupsOp>(op))
      continue;
    ValueBuilder builder(kernel, op);
    Value value = isa<gpu::SubgroupIdOp>(op) ? builder.subgroupId()
                                             : builder.numSubgroups();
    op->getResult(0).replaceAllUsesWith(
        builder.resize(value, builder.getIndexType()));
    op->erase();
  }
}
