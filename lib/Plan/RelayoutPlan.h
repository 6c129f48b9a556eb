//===- RelayoutPlan.h - Schedules that trade registers for lanes ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each lane holds N elements, in slots 0 to N - 1. A plan is a list of steps on
// those slots. No step indexes a slot by a run-time value.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PLAN_RELAYOUTPLAN_H
#define LANEWISE_LIB_PLAN_RELAYOUTPLAN_H

#include "Plan/MovePlan.h"
#include "Plan/TileLayout.h"

namespace mlir::lane::plan {

struct RelayoutStep {
  enum class Kind : uint8_t {
    /// In `lanes`, slot s takes what was in slot `slots[s]`.
    Reorder,
    /// Every one of `slots` moves by `map`.
    Move,
    /// Across lane bit `bit`, `partners` of the lower lane trade places with
    /// `slots` of the upper lane.
    Exchange,
    /// NVIDIA's movmatrix, on each pair of one of `slots` and its partner.
    Transpose,
  };

  Kind kind;
  llvm::SmallVector<unsigned> slots, partners;
  LaneSet lanes = 0;
  LaneMap map;
  unsigned bit = 0;
};

/// How an `Exchange` is carried out.
enum class ExchangeMethod : uint8_t {
  Swap,
  /// Two moves, each of which fills from the other register.
  MaskedMoves,
  /// Select what to send, move it, and select where it lands.
  Selects,
};

/// The cheapest method, and its cost for a pair of words.
std::pair<ExchangeMethod, int> planExchange(const Target &target,
                                            Cluster cluster, unsigned bit);

/// The move in which the lanes whose `bit` equals `upper` read across it, and
/// the others take the fill.
MoveRequest getHalfExchange(unsigned waveSize, Cluster cluster, unsigned bit,
                            bool upper);

struct RelayoutRequest {
  /// From row_major to col_major, or the other way.
  static RelayoutRequest get(Cluster cluster, unsigned numSlots,
                             unsigned elementBits, bool toStriped);

  unsigned getNumSlots() const { return from.getNumRegisters(); }

  Cluster cluster;
  unsigned elementBits;
  /// Layouts of one row, whose lanes are the positions of the cluster. Unless
  /// they come from `get`, each of their digits is a power of two.
  TileLayout from, to;
};

using RelayoutPlan = llvm::SmallVector<RelayoutStep, 0>;

std::shared_ptr<const RelayoutPlan>
planRelayout(const Target &target, const RelayoutRequest &request);

/// In issue slots.
int getCost(const RelayoutPlan &plan, const RelayoutRequest &request,
            const Target &target);

/// Whether replaying `plan` on numbered elements gives the layout asked for.
bool realises(const RelayoutPlan &plan, const RelayoutRequest &request,
              unsigned waveSize);

} // namespace mlir::lane::plan

#endif // LANEWISE_LIB_PLAN_RELAYOUTPLAN_H
