//===- Marks.cpp - The fusions that the user has chosen -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/Marks.h"

#include "Dialect/TensorOps.h"
#include "Offload/HostCode.h"
#include "Offload/IR/FuseDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

bool offload::computesElements(Operation *op) {
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return !llvm::hasSingleElement(*structured.getBlock());
  return isa<linalg::SoftmaxOp>(op) || isTensorOp(op) ||
         (OpTrait::hasElementwiseMappableTraits(op) &&
          llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>));
}

void offload::moveMarksToLocations(func::FuncOp function) {
  Builder b(function);
  function.walk([&](Operation *op) {
    Attribute mark = op->removeDiscardableAttr(kFusionAttrName);
    if (mark && !findFiller(op))
      op->setLoc(b.getFusedLoc(op->getLoc(),
                               b.getDictionaryAttr({{kFusionAttrName, mark}})));
  });
}

static Attribute findMark(Location location) {
  if (auto site = dyn_cast<CallSiteLoc>(location)) {
    Attribute inner = findMark(site.getCallee());
    return inner ? ArrayAttr::get(site.getContext(),
                                  {inner, LocationAttr(site.getCaller())})
                 : nullptr;
  }
  auto fused = dyn_cast<FusedLoc>(location);
  if (!fused || fused.getLocations().empty())
    return {};
  auto notes = dyn_cast_if_present<DictionaryAttr>(fused.getMetadata());
  return notes ? notes.get(kFusionAttrName)
               : findMark(fused.getLocations().front());
}

Attribute offload::findMark(Operation *op) { return ::findMark(op->getLoc()); }

static bool needs(Operation *late, Operation *early) {
  SetVector<Operation *> reached;
  reached.insert(early);
  for (size_t next = 0; next < reached.size(); ++next)
    for (Operation *user : reached[next]->getUsers())
      if (Operation *own = early->getBlock()->findAncestorOpInBlock(*user))
        reached.insert(own);
  return reached.contains(late);
}

static std::string findObstacle(Operation *early, Operation *late) {
  auto first = dyn_cast<FusionOp>(early), second = dyn_cast<FusionOp>(late);
  if (early->getBlock() != late->getBlock())
    return "They are in different blocks";
  if (!first || !second)
    return "One of them runs as loops, which share no kernel";
  if (first.getNumResults() == 0 || second.getNumResults() == 0)
    return "One of them is on memrefs, and fusion works on tensors";
  if (needs(late, early))
    return first.getReasons().value_or("It must be stored first").str();
  StringRef reasons = second.getReasons().value_or("");
  if (size_t start = reasons.find("It shares an input");
      start != StringRef::npos)
    return ("The other" + reasons.substr(start + 2)).str();
  return "Neither uses the other's result. Such ops share a kernel only if "
         "they "
         "have no lane.schedule, and either walk one input in the same way or "
         "are small maps that follow each other";
}

LogicalResult offload::checkMarks(func::FuncOp function) {
  DenseMap<Attribute, Operation *> owners;
  for (Operation *op : collectHostOps(function)) {
    auto fusion = dyn_cast<FusionOp>(op);
    Attribute mark = (fusion ? !fusion.getCopies() : isa<linalg::GenericOp>(op))
                         ? findMark(op)
                         : Attribute();
    Operation *early = mark ? std::exchange(owners[mark], op) : nullptr;
    // The phases of a transposed convolution update each other's results.
    if (!early || (fusion && llvm::is_contained(early->getUsers(), op)))
      continue;
    InFlightDiagnostic error = emitError(early->getLoc())
                               << "this op cannot share a kernel with another "
                                  "of its fusion. "
                               << findObstacle(early, op);
    error.attachNote(op->getLoc()) << "the other is here";
    return error;
  }
  return success();
}
