//===- Schedule.h - A way to run fusions ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_SCHEDULE_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_SCHEDULE_H

#include "Offload/IR/FuseDialect.h"
#include "llvm/Support/Error.h"

namespace mlir::linalg {
class GenericOp;
} // namespace mlir::linalg

namespace mlir::lane::offload {

struct Access;
class Chooser;
class Fusion;
struct Group;
class Grouping;
class HostBuilder;
struct Joining;
class KernelBuilder;
class Sizes;

/// Why not, as a clause. Empty if there is no objection.
using Refusal = std::string;

/// Each folder beside this file has one of these, and a row in `getSchedules`.
class Schedule {
public:
  Schedule(StringRef name, StringRef noun) : name(name), noun(noun) {}
  virtual ~Schedule() = default;

  // What it accepts.

  /// Whether its kernel can compute `fusion`.
  virtual Refusal accepts(const Fusion &fusion) const = 0;
  /// Whether it is also the best for `op`, which `fusion` holds alone.
  virtual Refusal suits(linalg::GenericOp op, const Fusion &fusion) const;
  /// Whether an op may join a group that has this schedule, or that gets it
  /// from that op. This gives the op's open loops their axes.
  virtual Refusal admits(Joining &joining) const = 0;
  /// Whether that group may stand, now that it has the op.
  virtual Refusal review(const Group &group) const { return {}; }
  /// May make `group`, which has just gained a reduction, one of its own.
  virtual void takeOver(Grouping &grouping, Group &group) const {}

  /// Whether it serves only for want of a better one, which a remark then says.
  virtual bool isFallback() const { return false; }
  /// Of one fusion.
  virtual size_t countMostParts() const { return 1; }
  /// Whether it multiplies tiles, and so reads each operand many times.
  virtual bool hasTiles() const { return false; }
  /// Whether it takes reads with masks, and accesses with lookups.
  virtual bool gathers() const { return !hasTiles(); }
  /// Whether it takes reads with windows. Others get those as plain reads.
  virtual bool takesWindows() const { return false; }
  /// Whether it takes them also if they give `fill` past the edges.
  virtual bool takesFill(TypedAttr fill) const { return takesWindows(); }
  /// Whether no group has it, so that the maps after it must join it later.
  virtual bool takesConsumers() const { return false; }
  /// Whether it can store results along the axes that it reduces.
  virtual bool storesRows() const { return false; }
  /// Whether it keeps a sum of narrow floats in f32 by itself, and leaves the
  /// terms unrounded if those are `ofProducts`.
  virtual bool widensSums(bool ofProducts) const { return hasTiles(); }
  /// Whether `output` may go where an input of the same subscripts lies.
  virtual bool overwrites(const Fusion &fusion, const Access &output) const {
    return false;
  }

  // How it runs a fusion on memrefs. `fusion` is the first part of `b.op`.

  /// The values for `lane.schedule` that are worth a try, the best guess first.
  virtual SmallVector<DictionaryAttr> list(HostBuilder &b,
                                           Fusion &fusion) const {
    return {};
  }
  /// Builds the host code that picks a complete schedule at each call.
  /// `request` is the user's, or null. An error says what is wrong with that.
  virtual llvm::Error choose(Chooser &b, Fusion &fusion,
                             Attribute request) const = 0;
  /// Builds the kernels for one such schedule, and their launches.
  virtual llvm::Error emit(KernelBuilder &b, Fusion &fusion,
                           DictionaryAttr chosen) const = 0;

  /// As a fusion names it, and as a remark does.
  StringRef name, noun;
};

/// In the order in which an op tries them.
ArrayRef<const Schedule *> getSchedules();
/// Of a fusion that `checkFusion` has passed, or that grouping has made.
const Schedule &findSchedule(FusionOp op);
/// That its schedule exists and accepts it, and that it is on memrefs.
LogicalResult checkFusion(FusionOp op, Sizes &sizes);

/// Whether `write` may go to the memory of `read`, if they have the same
/// subscripts.
bool mayOverwrite(WriteOp write, ReadOp read);

const Schedule &getMapSchedule();
const Schedule &getWindowSchedule();
const Schedule &getProductSchedule();
const Schedule &getAttentionSchedule();
const Schedule &getScoresSchedule();
const Schedule &getScanSchedule();
const Schedule &getSortSchedule();
const Schedule &getMatVecSchedule();
const Schedule &getCrossSchedule();
const Schedule &getRowsSchedule();
const Schedule &getOrderedSchedule();
const Schedule &getLoopsSchedule();

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_SCHEDULE_H
