//===- LaneFormula.h - A table as arithmetic on the lane id -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PLAN_LANEFORMULA_H
#define LANEWISE_LIB_PLAN_LANEFORMULA_H

#include "Plan/LaneMap.h"
#include "llvm/ADT/SmallVector.h"

namespace mlir::lane::plan {

/// A straight-line program on 32-bit words that gives each lane its entry of a
/// constant table without touching memory.
class LaneFormula {
public:
  enum class Op : uint8_t {
    Lane,
    Constant,
    And,
    Or,
    Xor,
    Add,
    Mul,
    Shl,
    Shr,
    /// The low word of `bits >> lhs`.
    Lookup,
    /// `lhs` in the lanes of the set `bits`, and 0 elsewhere.
    Pick,
  };

  /// `lhs` and `rhs` number earlier nodes.
  struct Node {
    Op op;
    unsigned lhs = 0, rhs = 0;
    uint64_t bits = 0;
  };

  /// The shortest formula found whose low `width` bits agree with the entries
  /// of `table` that are not negative. Higher bits are left open.
  static LaneFormula synthesize(const LaneMap &table, unsigned width);

  /// The last node is the result.
  llvm::ArrayRef<Node> getNodes() const { return nodes; }

  uint32_t evaluate(unsigned lane) const;

  /// The instructions that it takes.
  int getCost() const;

private:
  friend class FormulaBuilder;
  llvm::SmallVector<Node, 0> nodes;
};

} // namespace mlir::lane::plan

#endif // LANEWISE_LIB_PLAN_LANEFORMULA_H
