//===- Tasks.cpp - The async dialect, on one thread -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A task can wait only for tokens that were made before it, so running each
// where it is started is one of the orders that the dialect allows.
//
//===----------------------------------------------------------------------===//

#include "Stock/Rewrites.h"
#include "Support/Remarks.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Async/IR/Async.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;

/// `values`, after a stand-in for a token if `hasToken`.
static SmallVector<Value> withToken(IRRewriter &rewriter, Location location,
                                    bool hasToken, ValueRange values) {
  SmallVector<Value> all(values);
  if (hasToken)
    all.insert(all.begin(),
               arith::ConstantIntOp::create(rewriter, location, 1, 1));
  return all;
}

static void rewrite(IRRewriter &rewriter, Operation *op) {
  rewriter.setInsertionPoint(op);
  Location location = op->getLoc();
  TypeSwitch<Operation *>(op)
      .Case([&](async::ExecuteOp task) {
        Operation *end = task.getBody()->getTerminator();
        rewriter.inlineBlockBefore(task.getBody(), op, task.getBodyOperands());
        rewriter.replaceOp(
            op, withToken(rewriter, location, true, end->getOperands()));
        end->erase();
      })
      .Case([&](async::AwaitOp) {
        rewriter.replaceOp(op,
                           op->getOperands().take_front(op->getNumResults()));
      })
      .Case([&](async::CreateGroupOp) {
        rewriter.replaceOp(op, withToken(rewriter, location, true, {}));
      })
      .Case<async::AddToGroupOp, async::AwaitAllOp>([&](auto) { op->erase(); })
      .Case([&](async::RuntimeNumWorkerThreadsOp) {
        rewriter.replaceOpWithNewOp<arith::ConstantIndexOp>(op, 1);
      })
      .Case([&](async::CallOp call) {
        rewriter.replaceOpWithNewOp<func::CallOp>(
            op, call.getCallee(), op->getResultTypes(), op->getOperands());
      })
      .Case([&](async::ReturnOp) {
        bool hasToken = op->getParentOfType<async::FuncOp>().isStateful();
        rewriter.replaceOpWithNewOp<func::ReturnOp>(
            op, withToken(rewriter, location, hasToken, op->getOperands()));
      })
      .Case([&](async::FuncOp function) {
        auto plain = func::FuncOp::create(
            rewriter, location, function.getName(), function.getFunctionType());
        plain.setVisibility(function.getVisibility());
        plain.getBody().takeBody(function.getBody());
        op->erase();
      });
}

void lane::runTasksInPlace(ModuleOp module) {
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (isa_and_present<async::AsyncDialect>(op->getDialect()) &&
        !isa<async::YieldOp>(op))
      ops.push_back(op);
  });
  if (ops.empty())
    return;
  emitNotice(ops.front()->getLoc(), Stage::Compile, "AsyncTasks")
      << "host code has one thread, so each async task runs to its end "
         "where it is started";
  IRRewriter rewriter(module.getContext());
  for (Operation *op : ops)
    rewrite(rewriter, op);
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](Type type) -> Type {
    if (auto value = dyn_cast<async::ValueType>(type))
      type = value.getValueType();
    return isa<async::TokenType, async::GroupType>(type) ? rewriter.getI1Type()
                                                         : type;
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}
