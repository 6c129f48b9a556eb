//===- Emitter.h - Moves values between lanes -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_COLLECTIVES_EMITTER_H
#define LANEWISE_LIB_COLLECTIVES_EMITTER_H

#include "Collectives/Printer.h"
#include "Collectives/Trace.h"

namespace mlir::lane {

/// The lanes that run an op together.
struct Participants {
  Cluster cluster;
  /// The mask of the lanes of this lane's cluster that are present. Null if all
  /// of them are.
  Value present;
  /// Whether every lane of the subgroup that exists is here.
  bool converged = false;
};

/// What outlasts an emitter.
struct Outcome {
  /// Null unless an explanation is wanted.
  Trace *trace = nullptr;
  bool failed = false;
  /// Whether a gather took the long way between the halves of a wave.
  bool bridgedHalves = false;
};

/// Plans and prints moves of values of any type.
class Emitter : public ValueBuilder {
public:
  Emitter(const ValueBuilder &builder, const Printer &printer,
          Participants participants, Outcome &outcome)
      : ValueBuilder(builder), printer(&printer), participants(participants),
        outcome(&outcome) {}

  /// An emitter for other lanes, at the same place.
  Emitter with(Participants others) const {
    return {*this, *printer, others, *outcome};
  }

  const Printer &getPrinter() const { return *printer; }
  Cluster getCluster() const { return participants.cluster; }
  Value getPresent() const { return participants.present; }
  bool spansWave() const { return getCluster().size == getWaveSize(); }
  bool has(Feature feature) const { return getTarget().has(feature); }

  Value getMembers();
  Value getClusterMask() {
    return maskAround(laneId(), getCluster().getBits());
  }

  /// The mask of the lanes that exist. All of them must be here.
  Value getExistingLanes();

  Value isIn(plan::LaneSet lanes);

  /// Moves `values` by a static map. `fills` serve its `kFill` lanes.
  Tuple move(ValueRange values, plan::MoveRequest request,
             ValueRange fills = {});
  Tuple move(ValueRange values, const plan::LaneMap &map,
             ValueRange fills = {}) {
    return move(values, {map, getCluster()}, fills);
  }

  /// Reads `values` from `lane`, which differs from this lane only in `bits`.
  Tuple gather(ValueRange values, Value lane, unsigned bits);

  /// Reads `values` from `lane`, which is the same in all lanes.
  Tuple broadcast(ValueRange values, Value lane);

  /// The lanes of `first` that have `bit` trade with the others of `second`.
  std::pair<Tuple, Tuple> swap(unsigned bit, ValueRange first,
                               ValueRange second);

  /// The lanes of the cluster in which `predicate` holds. Feature `ballot`.
  Value ballot(Value predicate);

  /// Runs `onFull` where the cluster is complete, and `onPartial` elsewhere.
  Tuple dispatch(function_ref<Tuple(Emitter &)> onFull,
                 function_ref<Tuple(Emitter &)> onPartial);

  /// As `Trace::add`.
  void note(const Twine &instruction, unsigned count, int cost,
            unsigned gathers);

  /// Reports a fault of Lanewise's own.
  void fail(const Twine &what);
  /// For an error that has been reported.
  void markFailed() { outcome->failed = true; }

private:
  Value emitPlan(const plan::MovePlan &plan, Value word, Value fill);
  Tuple gatherByLoop(ValueRange values, Value lane);

  const Printer *printer;
  Participants participants;
  Outcome *outcome;
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_COLLECTIVES_EMITTER_H
