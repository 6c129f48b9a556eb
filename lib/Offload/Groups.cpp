//===- Groups.cpp - Which ops share a kernel ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The ops are visited from the last to the first. Each joins the group that
// first needs its result, if that group's schedule can compute it in passing,
// and otherwise starts a group. So a group's root comes after all that the
// group reads, and before all that reads the group.
//
//===----------------------------------------------------------------------===//

#include "Offload/Groups.h"

#include "Offload/Attention.h"
#include "Offload/Contraction.h"
#include "Offload/Steps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <set>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// These keep a kernel's code and its arguments within bounds.
constexpr size_t kMostMembers = 256, kMostOperands = 24, kMostLoops = 16,
                 kMostAxes = 48;
/// How far the searches through an op's ancestors go.
constexpr size_t kMostAncestors = 64;

SmallVector<int> offload::listAxes(Axes set) {
  SmallVector<int> axes;
  for (; set != 0; set &= set - 1)
    axes.push_back(llvm::countr_zero(set));
  return axes;
}

std::optional<SmallVector<int>> Member::locate(OpOperand &use) const {
  SmallVector<int> place;
  linalg::GenericOp own = op;
  for (auto [expr, size] : llvm::zip_equal(
           own.getMatchingIndexingMap(&use).getResults(), own.getShape(&use))) {
    auto loop = dyn_cast<AffineDimExpr>(expr);
    int axis = loop ? axes[loop.getPosition()] : kNoAxis;
    if ((!loop && (expr != 0 || size != 1)) ||
        (axis != kNoAxis && llvm::is_contained(place, axis)))
      return std::nullopt;
    place.push_back(axis);
  }
  return place;
}

const Member *Group::find(Operation *op) const {
  const Member *found = llvm::find_if(
      members, [&](const Member &member) { return member.op == op; });
  return found == members.end() ? nullptr : found;
}

bool Group::stores(Value result) const {
  return llvm::any_of(result.getUses(),
                      [&](OpOperand &use) { return !find(use.getOwner()); });
}

static bool holds(linalg::GenericOp op, function_ref<bool(Operation *)> test) {
  return op.getBody()
      ->walk([&](Operation *inner) { return WalkResult(failure(test(inner))); })
      .wasInterrupted();
}

static bool touchesMemory(Operation *op) {
  return !isa<cf::AssertOp>(op) && op->getNumRegions() == 0 &&
         !isMemoryEffectFree(op);
}

/// Whether the body of `op` is plain arithmetic on its operands.
static bool isArithmetic(linalg::GenericOp op) {
  return !holds(op, [](Operation *inner) {
    return isa<tensor::ExtractOp>(inner) || !isMemoryEffectFree(inner);
  });
}

static bool isCheap(linalg::GenericOp op) {
  return !holds(op, [](Operation *inner) {
    return !isPure(inner) || isa<arith::DivFOp, arith::RemFOp>(inner) ||
           isa_and_present<math::MathDialect>(inner->getDialect());
  });
}

static bool usesOld(linalg::GenericOp op, OpOperand &init) {
  return op.payloadUsesValueFromOperand(&init);
}

/// Why `op` must run as loops over memory. Empty if it need not.
static StringRef findIrregularity(const Group &group) {
  const Member &member = group.members.front();
  linalg::GenericOp op = member.op;
  if (op.getNumDpsInits() == 0 ||
      (op.getNumResults() != 0 && op->use_empty()) ||
      holds(op, [&](Operation *inner) {
        return touchesMemory(inner) &&
               (op.getNumReductionLoops() != 0 || !isa<memref::LoadOp>(inner));
      }))
    return "its body has effects on memory";
  Axes all = getAxes(member.axes);
  for (OpOperand &init : op.getDpsInitsMutable()) {
    std::optional<SmallVector<int>> place = member.locate(init);
    if (!place)
      return "the map of a result is no permutation";
    if (getAxes(*place) != all && getAxes(*place) != group.kept)
      return "its results are reduced over different loops";
    if (getAxes(*place) != group.kept && usesOld(op, init))
      return "it both updates and reduces";
  }
  return "";
}

/// Sets the kind of a group of one op.
static void classify(Group &group) {
  Fusion fusion(group);
  auto isOrdered = [](const Reduction &each) { return !each.combiner; };
  const Member &member = group.members.front();
  // An index that one loop alone gives, such as that of a scale's block, is
  // merely gathered.
  auto hasWindow = [&](OpOperand &use) {
    AffineMap map = linalg::GenericOp(member.op).getMatchingIndexingMap(&use);
    return llvm::any_of(map.getResults(), [&](AffineExpr index) {
      return llvm::count_if(llvm::seq(map.getNumDims()), [&](unsigned loop) {
               return index.isFunctionOfDim(loop);
             }) > 1;
    });
  };
  auto findContraction = [&]() -> std::optional<Contraction> {
    for (const Reduction &each : fusion.reductions)
      if (std::optional<Contraction> product = Contraction::match(fusion, each))
        return product;
    return std::nullopt;
  };
  group.kind = Kind::Ordered;
  if (group.reduced == 0)
    group.kind = Kind::Map;
  else if (fusion.isEntangled)
    std::tie(group.kind, group.obstacle) =
        std::pair(Kind::Loops, "it stores each step of a reduction");
  else if (llvm::any_of(fusion.reductions, isOrdered))
    group.obstacle = "its reduction is of no kind that may be reordered";
  else if (llvm::any_of(member.op->getOpOperands(), hasWindow))
    group.obstacle = "there is no tuned schedule for sliding windows";
  else if (!findProducts(fusion).empty())
    group.kind = Kind::Product;
  else if (std::optional<Contraction> product = findContraction())
    group.obstacle = product->roundsTerms
                         ? "it rounds each product before it adds it"
                         : "tiles have no product of these types";
  else
    group.kind = Kind::Rows;
  if (group.kind == Kind::Ordered && fusion.storesReducedAxes())
    group.kind = Kind::Loops;
}

/// The group of `op` alone.
static Group startGroup(linalg::GenericOp op, Sizes &sizes) {
  Group group;
  Member &member = group.members.emplace_back(Member{op});
  for (const Size &size : getLoopSizes(op, sizes)) {
    member.axes.push_back(size == 1 ? kNoAxis : int(group.sizes.size()));
    if (size != 1)
      group.sizes.push_back(size);
  }
  group.kind = Kind::Loops;
  group.slowOp = op;
  group.obstacle = "it has too many loops";
  if (group.sizes.size() > kMostLoops)
    return group;
  group.kept = getAxes(member.axes);
  for (OpOperand &init : op.getDpsInitsMutable())
    group.kept &= getAxes(member.locate(init).value_or(member.axes));
  group.reduced = getAxes(member.axes) & ~group.kept;
  group.obstacle = findIrregularity(group);
  if (group.obstacle.empty())
    classify(group);
  return group;
}

offload::Kind offload::findKind(linalg::GenericOp op, Sizes &sizes) {
  return startGroup(op, sizes).kind;
}

namespace {
class Grouping {
public:
  Grouping(Block &block, Sizes &sizes);

  std::vector<Group> groups;

private:
  const Group &getAlone(linalg::GenericOp op);
  linalg::GenericOp findProducer(Value tensor) const;
  Operation *getPlace(Operation *user) const;
  std::optional<size_t> findFirstUser(linalg::GenericOp op) const;
  linalg::GenericOp findNarrowedProduct(linalg::GenericOp op);
  Kind findEarlierReduction(linalg::GenericOp op);
  bool followsReduction(linalg::GenericOp op) {
    return findEarlierReduction(op) != Kind::Map;
  }
  bool mayJoinProduct(const Group &group, const Member &member, bool isStored);
  bool join(Group &group, linalg::GenericOp op, bool isClaimed);
  std::string explainApart(linalg::GenericOp op);
  void absorbAttention(size_t number, OpOperand &weights);

  Block &block;
  Sizes &sizes;
  DenseMap<Operation *, std::unique_ptr<Group>> alone;
  DenseMap<Operation *, size_t> numbers;
  /// For each group that waits for products, those products.
  DenseMap<size_t, SmallVector<linalg::GenericOp, 2>> claims;
};
} // namespace

const Group &Grouping::getAlone(linalg::GenericOp op) {
  std::unique_ptr<Group> &group = alone[op];
  if (!group)
    group = std::make_unique<Group>(startGroup(op, sizes));
  return *group;
}

linalg::GenericOp Grouping::findProducer(Value tensor) const {
  auto op = tensor.getDefiningOp<linalg::GenericOp>();
  return op && op->getBlock() == &block ? op : nullptr;
}

/// The op of the block at which `user` runs.
Operation *Grouping::getPlace(Operation *user) const {
  user = block.findAncestorOpInBlock(*user);
  if (!user)
    return block.getTerminator();
  auto number = numbers.find(user);
  return number == numbers.end() ? user : groups[number->second].getRoot();
}

std::optional<size_t> Grouping::findFirstUser(linalg::GenericOp op) const {
  Operation *first = nullptr;
  for (Operation *user : op->getUsers())
    if (Operation *place = getPlace(user);
        !first || place->isBeforeInBlock(first))
      first = place;
  auto number = numbers.find(first);
  return number == numbers.end() ? std::nullopt : std::optional(number->second);
}

static unsigned getBits(Value tensor) {
  Type element = getElementTypeOrSelf(tensor);
  return element.isIntOrFloat() ? element.getIntOrFloatBitWidth() : 64;
}

/// The product whose result `op` is the first to narrow, through maps that
/// nothing else uses. Such an op should stay with the product.
linalg::GenericOp Grouping::findNarrowedProduct(linalg::GenericOp op) {
  if (op.getNumResults() != 1 || getAlone(op).kind != Kind::Map)
    return {};
  SmallVector<linalg::GenericOp> chain = {op};
  for (size_t next = 0; next < std::min(chain.size(), kMostAncestors); ++next)
    for (Value input : chain[next].getDpsInputs()) {
      linalg::GenericOp producer = findProducer(input);
      if (!producer || !producer->hasOneUse() ||
          getBits(input) <= getBits(op.getResult(0)))
        continue;
      if (getAlone(producer).kind == Kind::Product)
        return producer;
      if (getAlone(producer).kind == Kind::Map)
        chain.push_back(producer);
    }
  return {};
}

/// The kind of the nearest ancestor of `op` that is no map, if there is one.
Kind Grouping::findEarlierReduction(linalg::GenericOp op) {
  SetVector<Operation *> ancestors;
  ancestors.insert(op);
  for (size_t next = 0; next < std::min(ancestors.size(), kMostAncestors);
       ++next)
    for (Value operand : ancestors[next]->getOperands())
      if (linalg::GenericOp producer = findProducer(operand)) {
        if (Kind kind = getAlone(producer).kind; kind != Kind::Map)
          return kind;
        ancestors.insert(producer);
      }
  return Kind::Map;
}

/// The axes that the users in `group` give the loops of `op`. A loop that no
/// result has is left with `kOpen`.
constexpr int kOpen = -2;
static std::optional<Member> mapLoops(const Group &group, const Group &own) {
  Member member = own.members.front();
  linalg::GenericOp op = member.op;
  for (int &axis : member.axes)
    axis = axis == kNoAxis ? kNoAxis : kOpen;
  for (OpOperand &use : op->getUses()) {
    const Member *user = group.find(use.getOwner());
    // What a body reads by tensor.extract must be in memory beforehand.
    if (!user &&
        group.find(use.getOwner()->getParentOfType<linalg::GenericOp>()))
      return std::nullopt;
    if (!user)
      continue;
    std::optional<SmallVector<int>> place = user->locate(use);
    if (!place)
      return std::nullopt;
    for (auto [expr, axis] : llvm::zip_equal(
             op.getIndexingMapMatchingResult(cast<OpResult>(use.get()))
                 .getResults(),
             *place)) {
      auto loop = dyn_cast<AffineDimExpr>(expr);
      int known = loop ? member.axes[loop.getPosition()] : kNoAxis;
      if (known != axis && (known != kOpen || axis == kNoAxis))
        return std::nullopt;
      if (loop)
        member.axes[loop.getPosition()] = axis;
    }
  }
  return member;
}

/// The axes of `member` that correspond to `set` in `own`.
static Axes translate(const Group &own, const Member &member, Axes set) {
  Axes result = 0;
  for (auto [local, axis] : llvm::zip_equal(own.members[0].axes, member.axes))
    if (axis >= 0 && (getAxes(local) & set))
      result |= getAxes(axis);
  return result;
}

/// Gives the open loops of `member` the axes of `choice` in turn, or new ones
/// if that is empty.
static bool closeLoops(Group &group, const Group &own, Member &member,
                       Axes choice) {
  bool addsAxes = choice == 0;
  SmallVector<int> free = listAxes(choice & ~translate(own, member, ~Axes(0)));
  size_t next = 0;
  for (auto [local, axis] : llvm::zip_equal(own.members[0].axes, member.axes)) {
    if (axis != kOpen)
      continue;
    if (addsAxes) {
      axis = int(group.sizes.size());
      group.sizes.push_back(own.sizes[local]);
      continue;
    }
    if (next == free.size() || group.sizes[free[next]] != own.sizes[local])
      return false;
    axis = free[next++];
  }
  return next == free.size() && group.sizes.size() <= kMostAxes;
}

static size_t countOperands(const Group &group) {
  DenseSet<Value> operands;
  for (Member member : group.members) {
    for (Value input : member.op.getDpsInputs())
      if (!group.find(input.getDefiningOp()))
        operands.insert(input);
    for (Value result : member.op.getResults())
      if (group.stores(result))
        operands.insert(result);
  }
  return operands.size();
}

/// Whether tile ops can compute and store all of `group`.
static bool suitsTiles(const Group &group) {
  return llvm::all_of(group.members, [&](Member member) {
    return !holds(member.op, llvm::IsaPred<cf::AssertOp>) &&
           llvm::all_of(member.op.getDpsInitsMutable(), [&](OpOperand &init) {
             return (isa<TensorType>(init.get().getType()) &&
                     !group.stores(member.op.getTiedOpResult(&init))) ||
                    fitsAccumulator(getElementTypeOrSelf(init.get()));
           });
  });
}

/// For a map. Before the product it is repeated for each tile of the result, so
/// an earlier kernel is the better place.
bool Grouping::mayJoinProduct(const Group &group, const Member &member,
                              bool isStored) {
  Axes axes = getAxes(member.axes);
  linalg::GenericOp op = member.op;
  bool feedsProduct = llvm::any_of(op->getUses(), [&](OpOperand &use) {
    const Member *user = group.find(use.getOwner());
    return user && !contains(group.kept, getAxes(user->axes)) &&
           linalg::GenericOp(user->op).isDpsInput(&use);
  });
  if (feedsProduct)
    return !isStored && isArithmetic(op) && !followsReduction(op) &&
           group.kind == Kind::Product;
  return axes == group.kept || (!isStored && isCheap(op));
}

/// `isClaimed` keeps out reductions that would leave no room for a product.
bool Grouping::join(Group &joined, linalg::GenericOp op, bool isClaimed) {
  const Group &own = getAlone(op);
  if (own.kind == Kind::Loops || joined.kind == Kind::Loops ||
      !op.hasPureTensorSemantics() || holds(op, touchesMemory) ||
      joined.members.size() == kMostMembers)
    return false;
  std::optional<Member> member = mapLoops(joined, own);
  if (!member)
    return false;
  Group group = joined;
  Axes kept = translate(own, *member, own.kept);
  bool isStored = llvm::any_of(
      op.getResults(), [&](Value result) { return group.stores(result); });
  bool isSecondProduct =
      own.kind == Kind::Product && group.kind == Kind::Product;

  // What is computed of each row's total shows the rows before their reduction.
  if (own.kind == Kind::Map && group.kind == Kind::Map && !isClaimed &&
      kept != group.kept && findEarlierReduction(op) == Kind::Rows) {
    group.kind = Kind::Rows;
    group.reduced = std::exchange(group.kept, kept) & ~kept;
  }
  if (own.kind == Kind::Map) {
    Axes all = group.kept | group.reduced;
    bool isOnce = kept == group.kept ||
                  (group.kind == Kind::Rows &&
                   (kept == all || (!isStored && contains(group.kept, kept))));
    if (group.kind == Kind::Product || group.kind == Kind::Attention
            ? !mayJoinProduct(group, *member, isStored)
            : !isOnce && (isStored || !isCheap(op)))
      return false;
  } else if (own.kind == Kind::Rows && group.kind == Kind::Map) {
    if (isClaimed || !closeLoops(group, own, *member, group.kept & ~kept))
      return false;
    group.kept = kept;
  } else if ((group.kind != Kind::Map && own.kind != group.kind) ||
             (isClaimed && own.kind != Kind::Product) || kept != group.kept ||
             group.kind == Kind::Ordered ||
             !closeLoops(group, own, *member, group.reduced)) {
    return false;
  }
  if (own.kind != Kind::Map) {
    Axes reduced = getAxes(member->axes) & ~kept;
    if (group.reduced != 0 && group.reduced != reduced)
      return false;
    group.reduced = reduced;
    group.kind = own.kind;
    group.obstacle = own.obstacle;
    group.slowOp = op;
  }
  group.members.push_back(*member);
  bool hasTiles = group.kind == Kind::Product || group.kind == Kind::Attention;
  // Only a group of rows stores results along the axes that it reduces.
  bool storesAll = own.kind != Kind::Rows && own.kind != Kind::Map &&
                   op.getNumResults() > 1 && Fusion(group).storesReducedAxes();
  if (countOperands(group) > kMostOperands || storesAll ||
      (hasTiles && !suitsTiles(group)) ||
      (isSecondProduct && findProducts(Fusion(group)).empty()))
    return false;
  joined = std::move(group);
  return true;
}

/// Tries to add all the ops from the group's product back to an earlier one, if
/// its operand `weights` is a softmax of that.
void Grouping::absorbAttention(size_t number, OpOperand &weights) {
  Group group = groups[number];
  size_t known = group.members.size();
  std::optional<SmallVector<int>> place = group.members.back().locate(weights);
  if (group.kind != Kind::Product || !llvm::has_single_bit(group.reduced) ||
      !place || !findProducer(weights.get()))
    return;
  Axes ofWeights = getAxes(*place);
  auto isLater = [](Operation *lhs, Operation *rhs) {
    return rhs->isBeforeInBlock(lhs);
  };
  std::set<Operation *, decltype(isLater)> pending(isLater);
  auto addProducers = [&](ValueRange operands) {
    for (Value operand : operands)
      if (linalg::GenericOp producer = findProducer(operand))
        pending.insert(producer);
  };
  addProducers(group.members.back().op.getDpsInputs());
  Axes hidden = 0;
  while (!pending.empty() && group.members.size() < known + kMostAncestors) {
    auto op = cast<linalg::GenericOp>(pending.extract(pending.begin()).value());
    const Group &own = getAlone(op);
    bool isProduct = own.kind == Kind::Product;
    if ((own.kind != Kind::Map && own.kind != Kind::Rows && !isProduct) ||
        !op.hasPureTensorSemantics() || !isArithmetic(op) ||
        llvm::any_of(op.getResults(),
                     [&](Value result) { return group.stores(result); }))
      continue;
    std::optional<Member> member = mapLoops(group, own);
    if (!member)
      continue;
    // The values, queries and keys are operands of a product like any other.
    Axes kept = translate(own, *member, own.kept);
    bool isOperand = (kept & hidden) || !contains(ofWeights, kept);
    if (isOperand
            ? own.kind != Kind::Map || followsReduction(op)
            : isProduct && (hidden != 0 || !contains(kept, group.reduced)))
      continue;
    if (!closeLoops(group, own, *member,
                    own.kind == Kind::Rows ? group.reduced : 0))
      return;
    hidden |= getAxes(member->axes) & ~(group.kept | group.reduced);
    group.members.push_back(*member);
    addProducers(op->getOperands());
  }
  if (hidden == 0 || countOperands(group) > kMostOperands)
    return;
  Fusion fusion(group);
  llvm::Expected<Attention> attention = Attention::match(fusion);
  if (!attention) {
    groups[number].obstacle += toString(attention.takeError());
    return;
  }
  group.kind = Kind::Attention;
  for (const Member &member : group.members)
    numbers[member.op] = number;
  groups[number] = std::move(group);
}

std::string Grouping::explainApart(linalg::GenericOp op) {
  std::optional<size_t> number = findFirstUser(op);
  if (!number)
    return llvm::all_of(
               op->getUsers(),
               llvm::IsaPred<bufferization::MaterializeInDestinationOp>)
               ? ""
               : "its first user is no linalg op of this block";
  const Group &user = groups[*number];
  if (!mapLoops(user, getAlone(op)))
    return "its first user reads it through a window, a gather or two maps";
  if (user.kind == Kind::Product || user.kind == Kind::Attention)
    return "a product would compute it again for each of its tiles";
  return getAlone(op).kind == Kind::Map
             ? "its first user would compute it again for each element"
             : "its first user has a schedule that cannot hold its reduction";
}

static bool shareOperand(linalg::GenericOp lhs, linalg::GenericOp rhs) {
  return llvm::any_of(lhs.getDpsInputs(), [&](Value input) {
    return llvm::is_contained(rhs.getDpsInputs(), input);
  });
}

Grouping::Grouping(Block &block, Sizes &sizes) : block(block), sizes(sizes) {
  auto ops = llvm::to_vector(block.getOps<linalg::GenericOp>());
  for (linalg::GenericOp op : llvm::reverse(ops)) {
    if (numbers.contains(op))
      continue;
    Kind kind = getAlone(op).kind;
    linalg::GenericOp product =
        kind == Kind::Product ? op : findNarrowedProduct(op);
    std::optional<size_t> number = findFirstUser(op);
    // Two products share a kernel only if they share an operand.
    if (number && product) {
      ArrayRef<linalg::GenericOp> others = claims[*number];
      if (!llvm::is_contained({Kind::Map, Kind::Product},
                              groups[*number].kind) ||
          (!llvm::is_contained(others, product) && !others.empty() &&
           (others.size() > 1 || !shareOperand(others.front(), product))))
        number.reset();
    }
    if (!number || !join(groups[*number], op, !claims[*number].empty())) {
      std::string reason = explainApart(op);
      number = groups.size();
      Group &group = groups.emplace_back(getAlone(op));
      group.reason = reason;
      if (kind == Kind::Product && !suitsTiles(group)) {
        group.kind = Kind::Ordered;
        group.obstacle = "a product of tiles cannot assert";
      }
    }
    numbers[op] = *number;
    if (product && !llvm::is_contained(claims[*number], product))
      claims[*number].push_back(product);
    if (kind == Kind::Product && claims[*number].size() == 1)
      for (OpOperand *operand : op.getDpsInputOperands())
        absorbAttention(*number, *operand);
  }
}

/// A view needs its source only when it is used itself.
static void sinkViews(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (!isa<tensor::ExpandShapeOp, tensor::CollapseShapeOp, tensor::CastOp,
             tensor::ExtractSliceOp>(op))
      continue;
    Operation *first = block.getTerminator();
    for (Operation *user : op.getUsers())
      if (Operation *own = block.findAncestorOpInBlock(*user);
          own && own->isBeforeInBlock(first))
        first = own;
    op.moveBefore(first);
  }
}

std::vector<Group> offload::formGroups(Block &block, Sizes &sizes) {
  sinkViews(block);
  std::vector<Group> groups = std::move(Grouping(block, sizes).groups);
  std::reverse(groups.begin(), groups.end());
  return groups;
}
