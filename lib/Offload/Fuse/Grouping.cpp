//===- Grouping.cpp - Decides which linalg ops share a kernel -------------===//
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

#include "Offload/Fuse/Grouping.h"

#include "Offload/Fuse/Editor.h"
#include "Offload/Fuse/Formula.h"
#include "Offload/Fuse/Marks.h"
#include "Offload/Prepare/Steps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

constexpr size_t kMostLoops = 16;

static bool bodyTouchesMemory(linalg::GenericOp op, bool allowsLoads) {
  return holds(op, [&](Operation *inner) {
    return inner != op && touchesMemory(inner) &&
           !(allowsLoads && isa<memref::LoadOp>(inner));
  });
}

/// Why the only op of `group` is no formula of its places.
static Refusal findIrregularity(const Group &group) {
  const Member &member = group.getMembers().front();
  linalg::GenericOp op = member.op;
  if (op.getNumDpsInits() == 0 ||
      (op.getNumResults() != 0 && op->use_empty()) ||
      bodyTouchesMemory(op, /*allowsLoads=*/op.getNumReductionLoops() == 0))
    return "its body has effects on memory";
  Axes all = getAxes(member.axes);
  for (OpOperand &init : op.getDpsInitsMutable()) {
    std::optional<SmallVector<int>> place = member.locate(init);
    if (!place)
      return "the map of a result is no permutation";
    if (getAxes(*place) != all && getAxes(*place) != group.kept)
      return "its results are reduced over different loops";
    if (getAxes(*place) != group.kept && op.payloadUsesValueFromOperand(&init))
      return "it both updates and reduces";
  }
  return "";
}

/// The obstacle is the first refusal of the last schedule that is no fallback.
static void classify(Group &group) {
  Draft draft(group);
  if (!draft.fusion) {
    group.obstacle = "it stores each step of a reduction";
    return;
  }
  for (const Schedule *schedule : getSchedules()) {
    Refusal refusal = schedule->accepts(*draft.fusion);
    if (refusal.empty())
      refusal = schedule->suits(group.getRoot(), *draft.fusion);
    if (!schedule->isFallback())
      group.obstacle = refusal;
    if (refusal.empty()) {
      group.schedule = schedule;
      return;
    }
  }
}

Group offload::startGroup(linalg::GenericOp op, Sizes &sizes) {
  Group group;
  Member member = {op};
  for (const Size &size : getLoopSizes(op, sizes)) {
    member.axes.push_back(size == 1 ? kNoAxis : int(group.sizes.size()));
    if (size != 1)
      group.sizes.push_back(size);
  }
  group.add(member);
  group.schedule = &getLoopsSchedule();
  group.slowOp = op;
  group.obstacle = "it has too many loops";
  if (group.sizes.size() > kMostLoops)
    return group;
  group.kept = getAxes(member.axes);
  for (OpOperand &init : op.getDpsInitsMutable())
    group.kept &= getAxes(member.locate(init).value_or(member.axes));
  group.reduced = getAxes(member.axes) & ~group.kept;
  group.obstacle = findIrregularity(group);
  if (group.obstacle.empty() && group.reduced == 0)
    group.schedule = &getMapSchedule();
  else if (group.obstacle.empty())
    classify(group);
  return group;
}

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

std::optional<size_t> Grouping::findGroup(Operation *user) const {
  auto number = numbers.find(user);
  return number == numbers.end() ? std::nullopt : std::optional(number->second);
}

/// The op of the block at which the first user of `op` runs.
Operation *Grouping::findFirstUser(linalg::GenericOp op) const {
  Operation *first = nullptr;
  for (Operation *user : op->getUsers()) {
    user = block.findAncestorOpInBlock(*user);
    if (std::optional<size_t> number = findGroup(user))
      user = groups[*number].getRoot();
    if (user && (!first || user->isBeforeInBlock(first)))
      first = user;
  }
  return first;
}

/// Whether the ops that narrow its wide sums should stay in its kernel.
static bool isProduct(const Group &alone) {
  return alone.schedule->hasTiles() || alone.schedule->takesWindows();
}

/// The product whose result `op` is the first to narrow, through maps that
/// nothing else uses. Such an op should stay with the product.
linalg::GenericOp Grouping::findNarrowedProduct(linalg::GenericOp op) {
  if (op.getNumResults() != 1 || !isMap(op))
    return {};
  auto isRepeated = [&](Value input) {
    return guess(multiply(sizes.getShape(input))) <
           guess(multiply(sizes.getShape(op.getResult(0))));
  };
  SmallVector<linalg::GenericOp> chain = {op};
  for (size_t next = 0; next < std::min(chain.size(), kMostAncestors); ++next)
    for (Value input : chain[next].getDpsInputs()) {
      linalg::GenericOp producer = findProducer(input);
      if (!producer || !producer->hasOneUse() ||
          !mayShareKernel(producer, op) ||
          getElementBits(input) <= getElementBits(op.getResult(0)) ||
          isRepeated(input))
        continue;
      if (isProduct(getAlone(producer)))
        return producer;
      if (isMap(producer))
        chain.push_back(producer);
    }
  return {};
}

const Group *Grouping::findEarlierReduction(linalg::GenericOp op) {
  SetVector<Operation *> ancestors;
  ancestors.insert(op);
  for (size_t next = 0; next < std::min(ancestors.size(), kMostAncestors);
       ++next)
    for (Value operand : ancestors[next]->getOperands())
      if (linalg::GenericOp producer = findProducer(operand)) {
        if (!isMap(producer))
          return &getAlone(producer);
        ancestors.insert(producer);
      }
  return nullptr;
}

/// Whether several groups need `op`, and would move fewer bytes if each
/// computed it from what is in memory anyway. It then starts a group, to be
/// inlined.
bool Grouping::isWorthRepeating(linalg::GenericOp op) {
  constexpr size_t kLongestChain = 8;
  llvm::SmallDenseSet<size_t> users;
  for (Operation *user : op->getUsers()) {
    std::optional<size_t> number = findGroup(user);
    if (!number || !groups[*number].schedule->gathers())
      return false;
    users.insert(*number);
  }
  if (users.size() < 2 || op.getNumResults() != 1)
    return false;
  auto countBits = [&](Value tensor) {
    return getElementBits(tensor) * guess(multiply(sizes.getShape(tensor)));
  };
  SetVector<Value> values;
  values.insert(op.getResult(0));
  double read = 0;
  for (size_t next = 0, ops = 0; next < values.size(); ++next) {
    linalg::GenericOp producer = findProducer(values[next]);
    if (!producer) {
      bool isLoaded =
          isa<TensorType>(values[next].getType()) && !findSplat(values[next]);
      read += isLoaded ? countBits(values[next]) : 0;
      continue;
    }
    if (++ops > kLongestChain || !isMap(producer) || !hasCheapBody(producer) ||
        !isArithmetic(producer) || (producer != op && !producer->hasOneUse()))
      return false;
    values.insert_range(producer.getInputs());
  }
  auto count = double(users.size());
  return (count - 1) * read < count * countBits(op.getResult(0));
}

Refusal Joining::admitMap() const {
  if (kept == group.kept)
    return {};
  if (isStored)
    return "it is needed later too, and its first user would store each "
           "element several times";
  return hasCheapBody(member.op)
             ? ""
             : "its first user would compute it again for each element";
}

Refusal Joining::admitReduction() const {
  if (kept != group.kept)
    return "its reduction keeps other axes than its first user does";
  if (!group.closeLoops(own, member, group.reduced))
    return "its first user reduces over other sizes";
  return {};
}

Refusal Joining::admitAlone(const Schedule &schedule, StringRef taken) const {
  if (isMap())
    return admitMap();
  return group.schedule == &schedule ? taken.str() : admitReduction();
}

/// `product` is `op`, or the one that it narrows. It may be null.
Refusal Grouping::checkClaims(const Group &group, linalg::GenericOp op,
                              linalg::GenericOp product) {
  if (!product)
    return isMap(op) || group.claims.empty()
               ? ""
               : "its first user shares a kernel with a product";
  if (product != op && group.schedule != &getMapSchedule() &&
      group.schedule != getAlone(product).schedule)
    return "it narrows the result of a product, and so stays with that";
  if (group.claims.empty() || llvm::is_contained(group.claims, product))
    return {};
  if (group.claims.size() > 1)
    return "its first user's kernel has two products already";
  linalg::GenericOp other = group.claims.front();
  return llvm::any_of(other.getInputs(),
                      [&](Value input) {
                        return llvm::is_contained(product.getInputs(), input);
                      })
             ? ""
             : "its first user's kernel has a product of other operands";
}

Refusal Grouping::join(Group &joined, linalg::GenericOp op) {
  const Group &own = getAlone(op);
  const Schedule &map = getMapSchedule(), &loops = getLoopsSchedule();
  if (own.schedule == &loops || joined.schedule == &loops)
    return "it or its first user runs as loops, which share no kernel";
  if (!op.hasPureTensorSemantics() || bodyTouchesMemory(op, false))
    return "it reads a memref, which could change before its first user runs";
  if (joined.getMembers().size() == kMostMembers)
    return llvm::formatv("its first user's kernel has {0} ops already",
                         kMostMembers);
  if (!findMark(op) && isWorthRepeating(op))
    return "several kernels need it";
  std::optional<Member> member = joined.mapLoops(own);
  if (!member)
    return "its first user reads it through a window, a gather or two maps";
  if (!isMap(op) && joined.schedule != &map && joined.schedule != own.schedule)
    return llvm::formatv("its first user runs as {0}, which cannot hold {1}",
                         joined.schedule->noun, own.schedule->noun);

  Group group = joined;
  Joining joining = {*this,
                     group,
                     own,
                     *member,
                     own.translate(*member, own.kept),
                     group.storesAny(op)};
  const Schedule *schedule = isMap(op) ? group.schedule : own.schedule;
  // What is computed of each row's total shows the rows before their reduction.
  if (schedule == &map && group.claims.empty() && joining.kept != group.kept)
    if (const Group *earlier = findEarlierReduction(op);
        earlier && earlier->schedule->storesRows()) {
      schedule = group.schedule = earlier->schedule;
      group.reduced = std::exchange(group.kept, joining.kept) & ~joining.kept;
    }
  if (Refusal refusal = schedule->admits(joining); !refusal.empty())
    return refusal;
  if (!isMap(op)) {
    Axes reduced = getAxes(member->axes) & ~joining.kept;
    if (group.reduced != 0 && group.reduced != reduced)
      return "its first user reduces over other axes";
    group.reduced = reduced;
    group.schedule = schedule;
    group.obstacle = own.obstacle;
    group.slowOp = op;
  }
  group.add(*member);
  if (group.countOperands() > kMostOperands)
    return llvm::formatv("its first user's kernel would have over {0} operands",
                         kMostOperands);
  if (Refusal refusal = schedule->review(group); !refusal.empty())
    return refusal;
  // Only a second reduction or result can change what the formula is.
  if (!isMap(op) && (joined.schedule != &map || op.getNumResults() > 1))
    if (Draft draft(group); draft.fusion)
      if (Refusal refusal = schedule->accepts(*draft.fusion); !refusal.empty())
        return "together with its first user, " + refusal;
  joined = std::move(group);
  return {};
}

void Grouping::place(linalg::GenericOp op) {
  linalg::GenericOp product =
      isProduct(getAlone(op)) ? op : findNarrowedProduct(op);
  Operation *user = findFirstUser(op);
  std::optional<size_t> number = findGroup(user);
  Refusal refusal;
  if (number)
    refusal = mayShareKernel(op, groups[*number].getRoot())
                  ? checkClaims(groups[*number], op, product)
                  : "it and its first user were not chosen for one fusion";
  if (number && refusal.empty())
    refusal = join(groups[*number], op);
  if (!number || !refusal.empty()) {
    if (user && !number && isView(user))
      refusal = "its first user takes a slice or another shape of it";
    else if (user && !number &&
             !isa<bufferization::MaterializeInDestinationOp>(user))
      refusal = llvm::formatv("its first user is {0}", user->getName());
    number = groups.size();
    groups.emplace_back(getAlone(op)).reason = refusal;
  }
  Group &group = groups[*number];
  if (product && !llvm::is_contained(group.claims, product))
    group.claims.push_back(product);
  size_t known = group.getMembers().size() - 1;
  if (!isMap(op))
    for (const Schedule *schedule : getSchedules())
      schedule->takeOver(*this, group);
  for (const Member &member : group.getMembers().drop_front(known))
    numbers[member.op] = *number;
}

Grouping::Grouping(Block &block, Editor &editor)
    : editor(editor), block(block), sizes(editor.sizes) {
  auto ops = llvm::to_vector(block.getOps<linalg::GenericOp>());
  for (linalg::GenericOp op : llvm::reverse(ops))
    if (op->getBlock() && !numbers.contains(op))
      place(op);
}
