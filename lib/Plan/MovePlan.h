//===- MovePlan.h - Instructions that realise a lane map --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PLAN_MOVEPLAN_H
#define LANEWISE_LIB_PLAN_MOVEPLAN_H

#include "Plan/Instructions.h"
#include "Plan/LaneFormula.h"
#include "lanewise/Target/Cluster.h"

#include <memory>

namespace mlir::lane::plan {

/// What is known about the fill value.
enum class FillKind : uint8_t {
  /// It may differ by lane, so no lane can use another's.
  Varying,
  Constant,
  /// All bits are zero, which DPP supplies for free.
  Zero,
};

struct MoveRequest {
  LaneMap map;
  /// Lanes outside a lane's cluster may be absent, and are never relied on.
  Cluster cluster;
  FillKind fill = FillKind::Varying;
  /// Whether the one user is an instruction that a DPP move can fold into.
  bool folds = false;
};

/// Numbers a register: the input, the fill, then the result of each step.
using Register = unsigned;
constexpr Register kInput = 0, kFillRegister = 1, kFirstResult = 2;

/// One move, or a select if `control` is null.
struct Step {
  const Control *control = nullptr;
  Register source = kInput;
  /// What a lane gets if it is masked, has no source or is not selected.
  Register old = kInput;

  /// The lanes that take from `source`: any for a select, and whole rows and
  /// banks for DPP.
  LaneSet lanes = ~LaneSet(0);
  /// DPP's bound_ctrl: a lane with no source gets zero rather than `old`.
  bool zeroFill = false;

  /// The lane that each lane reads, with the selectors resolved.
  LaneMap sources;
  /// The selectors of an indexed instruction.
  LaneFormula index;

  unsigned getRowMask() const;
  unsigned getBankMask() const;

  /// Whether some lane takes `old`.
  bool readsOld() const;

  /// Whether LLVM can fold the move into the arithmetic that uses it.
  bool isFoldable() const;

  std::string str() const;
};

/// The lanes that DPP writes with these masks.
LaneSet getEnabledLanes(unsigned rowMask, unsigned bankMask);

struct MovePlan {
  llvm::SmallVector<Step, 2> steps;
  /// The last step's result, or with no steps the input or the fill.
  Register result = kInput;
  Cost cost;
  /// Whether this is the long form for a gather that cannot cross the halves of
  /// a wave.
  bool bridgesHalves = false;

  Register append(Step step) {
    steps.push_back(std::move(step));
    return result = kFirstResult + steps.size() - 1;
  }

  unsigned countMoves() const;
};

/// What `step` leaves in each lane, given what its two operands hold.
LaneMap execute(const Step &step, const LaneMap &source, const LaneMap &old,
                const MoveRequest &request);

/// What each register of `plan` holds when lane i starts with the value i.
llvm::SmallVector<LaneMap, 6> replay(const MovePlan &plan,
                                     const MoveRequest &request);

/// Whether replaying `plan` gives every lane what `request` wants of it.
bool realises(const MovePlan &plan, const MoveRequest &request);

Cost computeCost(const MovePlan &plan, const MoveRequest &request,
                 const Target &target);

/// The best plan for `request`. Deterministic, cached and thread-safe.
std::shared_ptr<const MovePlan> planMove(const Target &target,
                                         const MoveRequest &request);

/// The plan that uses the target's plain gather, whatever the map.
MovePlan planGather(const Target &target, const MoveRequest &request);

} // namespace mlir::lane::plan

#endif // LANEWISE_LIB_PLAN_MOVEPLAN_H
