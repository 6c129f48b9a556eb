//===- CodeBuilder.cpp - Branches and loops from lambdas ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/CodeBuilder.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::lane;

Expression CodeBuilder::truth(bool value) {
  return of(arith::ConstantOp::create(*this, getBoolAttr(value)));
}

Expression CodeBuilder::index(int64_t value) {
  return of(arith::ConstantIndexOp::create(*this, value));
}

void CodeBuilder::when(Value condition, function_ref<void()> onTrue,
                       function_ref<void()> onFalse) {
  if (APInt known; matchPattern(condition, m_ConstantInt(&known))) {
    if (function_ref<void()> taken = known.isOne() ? onTrue : onFalse)
      taken();
    return;
  }
  auto op = scf::IfOp::create(*this, condition, bool(onFalse));
  InsertionGuard guard(*this);
  setInsertionPoint(op.thenYield());
  onTrue();
  if (!onFalse)
    return;
  setInsertionPoint(op.elseYield());
  onFalse();
}

Tuple CodeBuilder::choose(Value condition, function_ref<Tuple()> onTrue,
                          function_ref<Tuple()> onFalse) {
  if (APInt known; matchPattern(condition, m_ConstantInt(&known)))
    return known.isOne() ? onTrue() : onFalse();
  // The types of the results are known only afterwards.
  auto draft = scf::IfOp::create(*this, condition, /*withElseRegion=*/true);
  for (auto [yield, build] : {std::pair(draft.thenYield(), onTrue),
                              std::pair(draft.elseYield(), onFalse)}) {
    InsertionGuard guard(*this);
    setInsertionPoint(yield);
    yield->setOperands(build());
  }
  auto op =
      scf::IfOp::create(*this, draft.thenYield().getOperandTypes(), condition,
                        /*addThenBlock=*/false, /*addElseBlock=*/false);
  op.getThenRegion().takeBody(draft.getThenRegion());
  op.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();
  return op.getResults();
}

Tuple CodeBuilder::iterate(Value from, Value to, Value step, ValueRange start,
                           function_ref<Tuple(Expression, Tuple)> body) {
  auto op = scf::ForOp::create(*this, from, to, step, start,
                               [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  scf::YieldOp::create(
      *this, body(of(op.getInductionVar()), Tuple(op.getRegionIterArgs())));
  return op.getResults();
}

Tuple CodeBuilder::repeat(ValueRange start, function_ref<Value(Tuple &)> body) {
  auto loop =
      scf::WhileOp::create(*this, start.getTypes(), start, nullptr, nullptr);
  InsertionGuard guard(*this);
  setInsertionPointToStart(loop.getBeforeBody());
  Tuple values(loop.getBeforeArguments());
  Value goesOn = body(values);
  scf::ConditionOp::create(*this, goesOn, values);
  setInsertionPointToStart(loop.getAfterBody());
  scf::YieldOp::create(*this, loop.getAfterArguments());
  return loop.getResults();
}
