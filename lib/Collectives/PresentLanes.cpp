//===- PresentLanes.cpp - The lanes that reach a `partial` op -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Collectives/PresentLanes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::lane;
using Predicate = ValueBuilder::Predicate;

Value PresentLanes::get(Emitter &e) {
  if (e.has(Feature::Shfl))
    return inBlock(e, e.getBlock());
  // On `generic`, such ops have been taken out of divergent control flow.
  if (!e.has(Feature::Ballot))
    return e.getExistingLanes();
  return e.getPrinter().ballot(e, e.boolean(true), {});
}

Value PresentLanes::inBlock(Emitter e, Block *block) {
  if (Value known = masks.lookup(block))
    return known;
  Value mask;
  if (block == &e.getKernel().getBody().front()) {
    e.setInsertionPointToStart(block);
    mask = e.getKernel().isEntry() ? e.getExistingLanes()
                                   : e.getPrinter().activeMask(e);
  } else {
    mask = inBlock(e, block->isEntryBlock() ? block->getParentOp()->getBlock()
                                            : &block->getParent()->front());
    if (mask && uniformity.ofBranch(block) == Agreement::None)
      mask = derive(e, block, mask);
  }
  return masks[block] = mask;
}

/// A variable for a mask that changes with each iteration. LLVM keeps it in a
/// register, and the loop keeps its signature.
static Value createVariable(Emitter e, Value initial) {
  Value slot;
  {
    OpBuilder::InsertionGuard guard(e);
    e.setInsertionPointToStart(&e.getKernel().getBody().front());
    slot = LLVM::AllocaOp::create(e, LLVM::LLVMPointerType::get(e.getContext()),
                                  initial.getType(), e.i32(1));
  }
  LLVM::StoreOp::create(e, initial, slot);
  return slot;
}

Value PresentLanes::derive(Emitter &e, Block *block, Value outer) {
  Operation *parent = block->getParentOp();
  auto ballot = [&](Value predicate, Value members) {
    return e.getPrinter().ballot(e, predicate, members);
  };
  auto loadAtStart = [&](Block *at, Value slot) -> Value {
    e.setInsertionPointToStart(at);
    return LLVM::LoadOp::create(e, outer.getType(), slot);
  };
  e.setInsertionPoint(parent);

  if (auto branch = dyn_cast<scf::IfOp>(parent)) {
    Value taken = ballot(branch.getCondition(), outer);
    if (branch.elseBlock())
      masks[branch.elseBlock()] = e.make<arith::XOrIOp>(outer, taken);
    masks[branch.thenBlock()] = taken;
    return masks[block];
  }
  if (auto choice = dyn_cast<scf::IndexSwitchOp>(parent)) {
    for (auto [value, region] :
         llvm::zip(choice.getCases(), choice.getCaseRegions())) {
      Value taken = ballot(e.compare(Predicate::eq, choice.getArg(), value),
                           masks.lookup(parent->getBlock()));
      masks[&region.front()] = taken;
      outer = e.make<arith::XOrIOp>(outer, taken);
    }
    masks[&choice.getDefaultBlock()] = outer;
    return masks[block];
  }
  if (auto loop = dyn_cast<scf::ForOp>(parent)) {
    auto continues = [&](Value index) {
      return e.compare(loop.getUnsignedCmp() ? Predicate::ult : Predicate::slt,
                       index, loop.getUpperBound());
    };
    Value slot =
        createVariable(e, ballot(continues(loop.getLowerBound()), outer));
    Value mask = loadAtStart(block, slot);
    Value next = e.make<arith::AddIOp>(loop.getInductionVar(), loop.getStep());
    LLVM::StoreOp::create(e, ballot(continues(next), mask), slot);
    return mask;
  }
  if (auto loop = dyn_cast<scf::WhileOp>(parent)) {
    Value slot = createVariable(e, outer);
    Value before = loadAtStart(loop.getBeforeBody(), slot);
    e.setInsertionPoint(loop.getConditionOp());
    LLVM::StoreOp::create(
        e, ballot(loop.getConditionOp().getCondition(), before), slot);
    masks[loop.getBeforeBody()] = before;
    masks[loop.getAfterBody()] = loadAtStart(loop.getAfterBody(), slot);
    return masks[block];
  }
  e.emitError("cannot tell which lanes reach this op on ")
      .append(e.getTarget().getName(), ", as they may part in a '",
              parent->getName(),
              "'; use scf.if, scf.for, scf.while or scf.index_switch");
  return {};
}
