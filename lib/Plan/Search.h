//===- Search.h - The state of one search for a move ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PLAN_SEARCH_H
#define LANEWISE_LIB_PLAN_SEARCH_H

#include "Plan/MovePlan.h"

#include <optional>

namespace mlir::lane::plan {

class Search {
public:
  Search(const Target &target, const MoveRequest &request);

  MovePlan run();

private:
  /// Plans of one or two instructions come first, whatever the others cost.
  using Rank = std::tuple<unsigned, int, unsigned>;
  Rank getRank(const MovePlan &plan) const;
  void offer(MovePlan plan);
  bool hasPlanOf(unsigned instructions) const {
    return best && std::get<0>(bestRank) <= instructions;
  }

  bool accepts(const Control &control, const MovePlan &prefix,
               Register source) const;
  void tryLast(const MovePlan &prefix, const Control &control,
               bool withSelects);

  ControlSet getAbleToLeave(const LaneMap &wanted) const;
  ControlSet getAbleToPrecede(const Control &second) const;
  void forEach(const ControlSet &set,
               llvm::function_ref<void(const Control &)> fn) const;

  struct Supply {
    LaneSet byReading = 0, byKeeping = 0;

    bool covers(LaneSet read, LaneSet kept) const {
      return !(read & ~byReading) && !(kept & ~byKeeping);
    }
  };
  Supply findSupply(const Control &second, const ControlSet &firsts,
                    Register source, Register old) const;
  bool selectorsAgree(const Control &first, const Control &second,
                      LaneSet reading, LaneSet keeping) const;
  void searchBackward(const Control &second, const ControlSet &firsts,
                      Register source, Register old);
  bool tryFirst(const Control &second, const LaneMap &needs);
  void searchForward(const Control &second);
  void searchPairs();

  std::optional<MovePlan> getPlainMove(const Control &control) const;
  void tryMixedSource(MovePlan prefix, const Control &second);
  void searchMerges();

  const Target &target;
  const Catalog &catalog;
  llvm::ArrayRef<Control> controls;
  const MoveRequest &request;
  const LaneMap &map;
  LaneSet all;
  llvm::SmallVector<LaneSet> masks;
  llvm::SmallVector<LaneMap, 6> inputs;
  /// The lanes that want some lane's value, that want the fill, and for which
  /// zero will do.
  LaneSet sourced, filled, canBeZero;
  /// The numbers of the controls that have free selectors.
  llvm::SmallVector<unsigned> flexible;

  /// The second instructions with fixed sources that some first one may serve.
  std::vector<std::pair<const Control *, ControlSet>> seconds;
  unsigned numPairs = 0;
  std::optional<MovePlan> best;
  Rank bestRank;
};

} // namespace mlir::lane::plan

#endif // LANEWISE_LIB_PLAN_SEARCH_H
