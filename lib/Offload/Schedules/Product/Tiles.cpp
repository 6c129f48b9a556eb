//===- Tiles.cpp - The groups that tile ops can compute -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Product/Tiles.h"

#include "Dialect/TileElements.h"
#include "Offload/Analysis/Fusion.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

constexpr StringLiteral kOddResult = "tiles cannot store a result of its type";

/// Whether `op` takes math for each element, itself or in the maps before it.
static bool isCostly(Grouping &grouping, linalg::GenericOp op) {
  auto count = [&](linalg::GenericOp own) {
    return guess(multiply(grouping.getAlone(own).sizes));
  };
  SetVector<Operation *> chain;
  chain.insert(op);
  for (size_t next = 0; next < std::min(chain.size(), kMostAncestors); ++next) {
    auto own = cast<linalg::GenericOp>(chain[next]);
    if (!hasCheapBody(own))
      return true;
    for (Value input : own.getInputs())
      if (linalg::GenericOp producer = grouping.findProducer(input);
          producer && count(producer) >= count(op))
        chain.insert(producer);
  }
  return false;
}

/// A map before the product is repeated for each tile of the result, so an
/// earlier kernel is the better place.
Refusal TileSchedule::admits(Joining &joining) const {
  if (!joining.isMap())
    return joining.admitReduction();
  const Group &group = joining.group;
  linalg::GenericOp op = joining.member.op;
  if (llvm::none_of(op->getUses(), [&](OpOperand &use) {
        const Member *user = group.find(use.getOwner());
        return user && !contains(group.kept, getAxes(user->axes)) &&
               linalg::GenericOp(user->op).isDpsInput(&use);
      }))
    // Its indices would keep a tile from spanning several axes.
    return joining.kept != group.kept && llvm::popcount(joining.kept) > 1 &&
                   !isArithmetic(op)
               ? "it gathers, which is better done once before a product"
               : joining.admitMap();
  if (joining.isStored)
    return "it is needed later too, and a product stores none of its operands";
  if (llvm::any_of(group.getMembers(),
                   [](const Member &member) { return hasWindow(member.op); }))
    return "a convolution would compute it again for each of its tiles";
  if (!isArithmetic(op))
    return "it gathers or asserts, which a product's operand cannot";
  // Only one tile computes it, if the other operand is this narrow.
  constexpr double kNarrow = 128;
  double others = 1;
  for (int axis : listAxes(group.kept & ~joining.kept))
    others *= guess(group.sizes[axis]);
  if (joining.grouping.findEarlierReduction(op) ||
      this != &getProductSchedule() ||
      (others > kNarrow && isCostly(joining.grouping, op)))
    return "a product would compute it again for each of its tiles";
  return {};
}

Refusal TileSchedule::review(const Group &group) const {
  for (const Member &member : group.getMembers()) {
    linalg::GenericOp op = member.op;
    if (holds(op, llvm::IsaPred<cf::AssertOp>))
      return "a product of tiles cannot assert";
    for (OpOperand &init : op.getDpsInitsMutable())
      if (!fitsAccumulator(getElementTypeOrSelf(init.get())) &&
          (isa<MemRefType>(init.get().getType()) ||
           group.stores(op.getTiedOpResult(&init))))
        return ("with its first user, " + kOddResult).str();
  }
  return {};
}

Refusal TileSchedule::checkAccesses(const Fusion &fusion, bool storesTiles) {
  if (fusion.storesReducedAxes())
    return "it stores results along a reduced axis";
  if (!fusion.gathers.empty() ||
      llvm::any_of(fusion.outputs, [](const Access &output) {
        return !output.lookups.empty();
      }))
    return "tiles take no masks or lookups";
  return llvm::all_of(fusion.outputs,
                      [&](const Access &output) {
                        return !storesTiles ||
                               getAxes(output.axes) != fusion.kept ||
                               fitsAccumulator(output.getElementType());
                      })
             ? ""
             : kOddResult.str();
}
