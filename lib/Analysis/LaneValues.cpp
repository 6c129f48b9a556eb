//===- LaneValues.cpp - Values that follow from the lane id ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Evaluation is by upstream's integer range inference, on ranges of one value.
// That covers arith, index and affine ops, changes no IR, and gives an answer
// for `lane == 0 && row < rows` in all lanes but one.
//
//===----------------------------------------------------------------------===//

#include "Analysis/LaneValues.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"

using namespace mlir;
using namespace mlir::lane;
using plan::LaneSet;

/// How many ops a search looks at before it gives up.
constexpr unsigned kMaxOps = 256;

namespace {
class Evaluator {
public:
  Evaluator(const Kernel &kernel, Value value) : kernel(kernel) { add(value); }

  /// How many threads, from the first, show all that the value can be.
  unsigned getPeriod() const { return period; }
  std::optional<int64_t> evaluate(unsigned thread) const;

private:
  struct Node {
    Value value;
    /// Null if nothing is known of the value.
    InferIntRangeInterface op;
    SmallVector<unsigned, 3> operands;
  };

  unsigned add(Value value);
  std::optional<unsigned> getLeaf(Value value, unsigned thread) const;

  const Kernel &kernel;
  SmallVector<Node> nodes;
  DenseMap<Value, unsigned> numbers;
  unsigned period = 1, visited = 0;
};
} // namespace

std::optional<unsigned> Evaluator::getLeaf(Value value, unsigned thread) const {
  if (value.getDefiningOp<gpu::LaneIdOp>())
    return thread % kernel.getWaveSize();
  const auto &sizes = kernel.getBlockSize();
  if (!sizes)
    return std::nullopt;
  std::optional<Dimension> dimension = getThreadDimension(value);
  if (!dimension)
    return std::nullopt;
  for (unsigned inner = 0; inner < unsigned(*dimension); ++inner)
    thread /= (*sizes)[inner];
  return thread % (*sizes)[unsigned(*dimension)];
}

unsigned Evaluator::add(Value value) {
  if (auto known = numbers.find(value); known != numbers.end())
    return known->second;
  Node node = {value, nullptr, {}};
  auto op = value.getDefiningOp<InferIntRangeInterface>();
  auto isScalar = [](Type type) { return type.isSignlessIntOrIndex(); };
  if (getLeaf(value, 0)) {
    period = std::max({period, kernel.getWaveSize(),
                       getThreadDimension(value) ? kernel.getNumThreads() : 0});
  } else if (op && ++visited <= kMaxOps && op->getNumRegions() == 0 &&
             llvm::all_of(op->getOperandTypes(), isScalar)) {
    node.op = op;
    for (Value operand : op->getOperands())
      node.operands.push_back(add(operand));
  }
  nodes.push_back(std::move(node));
  return numbers[value] = nodes.size() - 1;
}

std::optional<int64_t> Evaluator::evaluate(unsigned thread) const {
  SmallVector<ConstantIntRanges, 16> ranges;
  for (Node node : nodes) {
    unsigned width =
        ConstantIntRanges::getStorageBitwidth(node.value.getType());
    ConstantIntRanges range = ConstantIntRanges::maxRange(width);
    if (node.op) {
      auto operands = llvm::map_to_vector(node.operands, [&](unsigned number) {
        return IntegerValueRange(ranges[number]);
      });
      node.op.inferResultRangesFromOptional(
          operands, [&](Value result, const IntegerValueRange &inferred) {
            if (result == node.value && !inferred.isUninitialized())
              range = inferred.getValue();
          });
    } else if (std::optional<unsigned> leaf = getLeaf(node.value, thread)) {
      range = ConstantIntRanges::constant(APInt(width, *leaf));
    }
    std::optional<APInt> constant = range.getConstantValue();
    ranges.push_back(constant ? ConstantIntRanges::constant(*constant) : range);
  }
  std::optional<APInt> constant = ranges.back().getConstantValue();
  return constant ? constant->trySExtValue() : std::nullopt;
}

SmallVector<std::optional<int64_t>> lane::evaluatePerLane(const Kernel &kernel,
                                                          Value value) {
  Evaluator evaluator(kernel, value);
  unsigned waveSize = kernel.getWaveSize();
  SmallVector<std::optional<int64_t>> values(waveSize, evaluator.evaluate(0));
  for (unsigned thread = 1; thread < evaluator.getPeriod(); ++thread) {
    std::optional<int64_t> &known = values[thread % waveSize];
    if (thread < waveSize)
      known = evaluator.evaluate(thread);
    else if (known && known != evaluator.evaluate(thread))
      known.reset();
  }
  return values;
}

LaneSet lane::findLanesWhere(const Kernel &kernel, Value condition,
                             bool outcome) {
  SmallVector<std::optional<int64_t>> values =
      evaluatePerLane(kernel, condition);
  return plan::lanesWhere(kernel.getWaveSize(), [&](unsigned lane) {
    std::optional<int64_t> value = values[lane];
    return !value || (*value != 0) == outcome;
  });
}

/// Whether all that a lane does in `op` is to compute its own results.
static bool staysInLane(Operation *op) {
  return op->getNumRegions() == 0 && !op->hasTrait<OpTrait::IsTerminator>() &&
         isPure(op) && !isa<gpu::GPUDialect>(op->getDialect());
}

/// Whether `op` can show a lane's operand to other lanes.
static bool mayLeak(Operation *op) {
  return isa<CrossLaneOpInterface>(op) ||
         op->getParentOfType<CrossLaneOpInterface>();
}

namespace {
class UserFinder {
public:
  explicit UserFinder(const Kernel &kernel)
      : kernel(kernel), all(plan::allLanes(kernel.getWaveSize())) {}

  LaneSet find(Value value);

private:
  LaneSet find(OpOperand &use);

  const Kernel &kernel;
  LaneSet all;
  DenseMap<Value, LaneSet> known;
};
} // namespace

LaneSet UserFinder::find(Value value) {
  if (auto [entry, isNew] = known.try_emplace(value, all);
      !isNew || known.size() > kMaxOps)
    return entry->second;
  LaneSet users = 0;
  for (OpOperand &use : value.getUses())
    if (users != all)
      users |= find(use);
  return known[value] = users;
}

LaneSet UserFinder::find(OpOperand &use) {
  Operation *user = use.getOwner();
  if (mayLeak(user))
    return all;
  LaneSet lanes = staysInLane(user) ? 0 : all;
  for (Value result : user->getResults())
    if (lanes != all)
      lanes |= find(result);
  if (auto select = dyn_cast<arith::SelectOp>(user);
      select && use.getOperandNumber() != 0 &&
      select.getCondition().getType().isInteger(1))
    lanes &= findLanesWhere(kernel, select.getCondition(),
                            use.getOperandNumber() == 1);
  for (Region *region = user->getParentRegion();
       region != use.get().getParentRegion();
       region = region->getParentRegion())
    if (auto branch = dyn_cast<scf::IfOp>(region->getParentOp()))
      lanes &= findLanesWhere(kernel, branch.getCondition(),
                              region == &branch.getThenRegion());
  return lanes;
}

LaneSet lane::findUsers(const Kernel &kernel, Value value) {
  LaneSet users = UserFinder(kernel).find(value);
  return users ? users : plan::allLanes(kernel.getWaveSize());
}
