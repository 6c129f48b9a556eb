//===- Draft.cpp - Runs passes beside a script's payload ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Transform/Draft.h"

#include "Offload/Prepare/Selection.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// Null for an op that is not taken over.
static StringAttr findName(Operation &op) {
  return isScript(&op) || isa<ModuleOp>(op)
             ? StringAttr()
             : op.getAttrOfType<StringAttr>(SymbolTable::getSymbolAttrName());
}

static void update(Operation &op, Operation &fresh, RewriterBase &rewriter) {
  if (OperationEquivalence::isEquivalentTo(
          &op, &fresh, OperationEquivalence::IgnoreLocations))
    return;
  rewriter.setInsertionPoint(&op);
  Operation *old = rewriter.insert(op.cloneWithoutRegions());
  rewriter.modifyOpInPlace(&op, [&] {
    for (auto [before, own, after] : llvm::zip_equal(
             old->getRegions(), op.getRegions(), fresh.getRegions())) {
      before.takeBody(own);
      own.takeBody(after);
    }
    op.setDiscardableAttrs(fresh.getDiscardableAttrDictionary());
    op.copyProperties(fresh.getPropertiesStorage());
  });
  rewriter.eraseOp(old);
}

LogicalResult offload::runOnDraft(PassManager &passes, ModuleOp module,
                                  RewriterBase &rewriter) {
  OwningOpRef<ModuleOp> draft = module.clone();
  eraseScripts(*draft);
  for (auto inner : draft->getOps<ModuleOp>())
    inner.getBody()->clear();
  // An outer module may name the target.
  if (module->getBlock())
    OpBuilder(module).insert(*draft);
  if (failed(passes.run(*draft)))
    return failure();

  SymbolTable results(*draft);
  for (Operation &op : llvm::make_early_inc_range(module))
    if (StringAttr name = findName(op))
      if (Operation *fresh = results.lookup(name);
          !fresh || fresh->getName() != op.getName())
        rewriter.eraseOp(&op);
  SymbolTable originals(module);
  Block::iterator next = module.begin();
  for (Operation &fresh : llvm::make_early_inc_range(*draft->getBody())) {
    StringAttr name = findName(fresh);
    if (Operation *op = name ? originals.lookup(name) : nullptr) {
      update(*op, fresh, rewriter);
      next = std::next(op->getIterator());
    } else if (name) {
      fresh.moveBefore(module.getBody(), next);
    }
  }
  module->setDiscardableAttrs(draft.get()->getDiscardableAttrDictionary());
  return success();
}
