//===- Trace.cpp - What was chosen for an op, and at what cost ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Collectives/Trace.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;

void Trace::add(const MovePlan &plan, const MoveRequest &request,
                unsigned words) {
  if (plan.steps.empty())
    return;
  for (const Step &step : plan.steps)
    instructions[step.str()] += words;
  // The words share the arithmetic for an index.
  auto scale = [&](Cost each) {
    return (each.total() - each.address) * int(words) + each.address;
  };
  cost += scale(plan.cost);
  gatherCost += scale(planGather(target, request).cost);
  if (moves.empty() || !(moves.back().second.map == request.map))
    moves.emplace_back(plan, request);
}

void Trace::add(const Twine &instruction, unsigned count, int each,
                unsigned gathers) {
  instructions[instruction.str()] += count;
  cost += each * int(count);
  const Control *gather = Catalog::get(target).find(Opcode::Gather);
  gatherCost += gather->instruction->cost.total() * int(count * gathers);
}

std::string Trace::str() const {
  if (instructions.empty())
    return llvm::formatv("{0} on {1}: {2}", title, target.str(),
                         summary.empty() ? "no cross-lane instruction"
                                         : summary);
  auto parts = llvm::map_to_vector(instructions, [](const auto &entry) {
    return entry.second == 1
               ? entry.first
               : llvm::formatv("{0} x {1}", entry.second, entry.first).str();
  });
  return llvm::formatv(
      "{0} on {1}: {2}; cost {3} issue slots, against {4} by plain gather",
      title, target.str(), llvm::join(parts, "; "), cost, gatherCost);
}
