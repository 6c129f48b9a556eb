//===- ChooseSchedules.cpp - The pass lane-choose-schedules ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Buffers/Steps.h"
#include "Offload/Fuse/Parts.h"
#include "Offload/HostCode.h"
#include "Offload/Offload.h"
#include "Offload/Schedules/Chooser.h"
#include "Offload/Schedules/Fields.h"
#include "Offload/Schedules/Request.h"
#include "Support/Remarks.h"
#include "llvm/ADT/StringExtras.h"
#include <deque>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

void Chooser::pick(DictionaryAttr schedule, ValueRange extras,
                   ArrayRef<Block *> parts) {
  SmallVector<Block *> own =
      parts.empty() ? getParts(op) : SmallVector<Block *>(parts);
  for (Block *&part : own)
    part = clonePart(*part).release();
  FusionOp copy = createLike(*this, op, {}, own);
  copy.setScheduleAttr(schedule);
  copy.getExtrasMutable().assign(extras);
  copy.setTargetAttr(TargetAttr::get(getContext(), target.getSpelling(),
                                     target.getWaveSize()));
  copy.setTf32(allowsTf32);
  copy.removeRequestAttr();
  copy.removeReasonsAttr();
  hasPicked = true;
}

void Chooser::enqueue(FusionOp fresh) {
  InsertionGuard guard(*this);
  setInsertionPoint(fresh);
  assignStrides(*this, sizes, fresh);
  queue.push_back(fresh);
}

void Chooser::splitOff(std::unique_ptr<Block> part) {
  queue.push_back(createLike(*this, op, {}, part.release()));
}

static FailureOr<Target> findTarget(func::FuncOp function,
                                    const OffloadOptions &options) {
  llvm::Expected<std::optional<Target>> found =
      lookupTarget(function, options.request);
  if (found && !*found && !options.defaultChip.empty())
    found =
        lookupTarget(function, {options.defaultChip, options.request.waveSize});
  if (!found)
    return emitError(function.getLoc(), toString(found.takeError()));
  if (const std::optional<Target> &target = *found)
    return *target;
  return emitError(function.getLoc(),
                   "no target; give the option target=gfx942, or the "
                   "attribute lane.target = #lane.target<\"gfx942\">");
}

static void explain(Chooser &b, bool isAsked) {
  Remark remark =
      emitExplanation(b.op.getLoc(), Stage::Offload, "Fusion", isAsked);
  ArrayRef<int32_t> all = b.op.getLines();
  remark << "offloaded to " << b.target.getName() << " as "
         << (b.op.getCopies() ? "a copy" : findSchedule(b.op).noun);
  SetVector<int32_t> lines(all.begin(), all.end());
  lines.remove(0);
  if (all.size() > 1)
    remark << " that fuses " << all.size() << " ops (lines "
           << llvm::join(llvm::map_range(lines, llvm::itostr), ", ") << ")";
  if (!b.notes.empty())
    remark << ": " << llvm::join(b.notes, "; ");
  if (std::optional<StringRef> reasons = b.op.getReasons())
    remark << ". " << *reasons;
}

/// Refuses an empty `lane.schedule`, and says what could stand there.
static LogicalResult offerSchedules(Chooser &b, Fusion &fusion) {
  InFlightDiagnostic error = b.emitError();
  error << "this " << kScheduleAttrName << " is empty";
  for (DictionaryAttr own : findSchedule(b.op).list(b, fusion))
    error.attachNote(b.getUnknownLoc()) << "the model lists " << own;
  return error;
}

/// Checks the field that has served already, and takes it from `request`.
static llvm::Error dropSiblingsField(Builder &b, Attribute &request) {
  auto fields = dyn_cast_if_present<DictionaryAttr>(request);
  if (!fields || !fields.contains(kSiblingsField))
    return llvm::Error::success();
  NamedAttrList rest(fields);
  NamedAttribute own(kSiblingsField, rest.erase(kSiblingsField));
  request = rest.getDictionary(b.getContext());
  int64_t given = 0;
  return readFields(b.getDictionaryAttr(own), {{kSiblingsField, &given, 0, 1}});
}

static LogicalResult choose(Chooser &b, bool explains) {
  const Schedule &schedule = findSchedule(b.op);
  if (failed(checkFusion(b.op, b.sizes)))
    return failure();
  for (Block *part : getParts(b.op))
    if (&schedule != &getLoopsSchedule()) {
      shortenQuotients(*part, schedule.storesRows());
      coarsenMath(*part);
    }
  Fusion fusion = b.describe(b.op.getPart());
  if (b.op.getParts().size() == 1 && fusion.getSize(fusion.kept) == 0)
    return success();
  Attribute request = b.op.getRequestAttr();
  if (llvm::Error error = dropSiblingsField(b, request))
    return refuseSchedule(b, std::move(error));
  if (explains && request == b.getDictionaryAttr({}))
    return offerSchedules(b, fusion);
  if (llvm::Error error = schedule.choose(b, fusion, request))
    return request ? refuseSchedule(b, std::move(error))
                   : b.emitError(toString(std::move(error)));
  if (b.hasPicked)
    explain(b, explains);
  return success();
}

LogicalResult offload::chooseSchedules(ModuleOp module,
                                       const OffloadOptions &options) {
  return forEachFunction(module, [&](func::FuncOp function) {
    std::optional<Target> target = findTarget(function, options);
    if (!target)
      return failure();
    Sizes sizes(function);
    std::map<const Schedule *, llvm::Any> memos;
    std::deque<FusionOp> queue;
    for (auto op : collectHostOps<FusionOp>(function))
      if (!op.getSchedule())
        queue.push_back(op);
    while (!queue.empty()) {
      Chooser b(queue.front(), *target, options.allowsTf32, sizes);
      queue.pop_front();
      b.memo = &memos[&findSchedule(b.op)];
      if (failed(choose(b, options.explain)))
        return failure();
      queue.insert(queue.begin(), b.queue.begin(), b.queue.end());
      b.op.erase();
    }
    return success();
  });
}
