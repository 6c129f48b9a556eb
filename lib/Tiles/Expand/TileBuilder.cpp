//===- TileBuilder.cpp - Builds the code of tile ops ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Expand/TileBuilder.h"

#include "Tiles/Scratch.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::lane;
using plan::Source;
using plan::TileLayout;

static MemRefType getMemRef(Builder &b, ArrayRef<int64_t> shape, Type element,
                            gpu::AddressSpace space) {
  return MemRefType::get(shape, element, AffineMap(),
                         b.getAttr<gpu::AddressSpaceAttr>(space));
}

TileBuilder::TileBuilder(const Kernel &kernel)
    : ValueBuilder(kernel, &kernel.getBody().front().front()),
      everyone{0, kernel.getNumThreads() / kernel.getWaveSize(), 0} {
  role = everyone;
  setLoc(kernel.getOp()->getLoc());
  arena = UnrealizedConversionCastOp::create(
              *this,
              getMemRef(*this, ShapedType::kDynamic, getI8Type(),
                        gpu::AddressSpace::Workgroup),
              ValueRange())
              .getResult(0);
  thread = of(threadId());
  lane = of(laneId());
  subgroup = of(subgroupId());
  if (getTarget().getVendor() != Vendor::Generic)
    subgroup = of(ShuffleOp::create(*this, ShuffleMode::IDX, subgroup, i32(0),
                                    /*uniform=*/true, nullptr)
                      .getResult());
  // LLVM makes registers only of variables that no branch comes before.
  while (isa<memref::AllocaOp>(*getInsertionPoint()) &&
         getInsertionPoint()->getNumOperands() == 0)
    setInsertionPointAfter(&*getInsertionPoint());
  start = gpu::BarrierOp::create(*this);
  setInsertionPoint(kernel.getBody().front().getTerminator());
  end = gpu::BarrierOp::create(*this);
}

Spot lane::locateDigits(const TileLayout &layout, Source source,
                        Expression id) {
  Spot spot = {id.of(0), id.of(0)};
  for (unsigned dim : {0, 1}) {
    unsigned weight = 1;
    for (plan::Digit digit : layout.dims[dim]) {
      if (digit.source == source)
        spot[dim] = id / digit.stride % digit.size * weight + spot[dim];
      weight *= digit.size;
    }
  }
  return spot;
}

Spot TileBuilder::locate(const TileLayout &layout, Source source) {
  return locateDigits(layout, source,
                      source == Source::Lane ? lane : getSubgroup());
}

Spot TileBuilder::locate(const TileLayout &layout) {
  Spot first = locate(layout, Source::Subgroup),
       own = locate(layout, Source::Lane);
  return {first[0] + own[0], first[1] + own[1]};
}

Expression TileBuilder::holdsOriginal(const TileLayout &layout, Source source) {
  bool isLane = source == Source::Lane;
  if (layout.count(source, 0) * layout.count(source, 1) ==
      (isLane ? getWaveSize() : role.subgroups))
    return truth(true);
  Expression id = isLane ? lane : getSubgroup(), first = number(0);
  for (plan::Digit digit :
       llvm::concat<const plan::Digit>(layout.dims[0], layout.dims[1]))
    if (digit.source == source)
      first = id / digit.stride % digit.size * digit.stride + first;
  return id == first;
}

Value TileBuilder::toElement(Value value, Type element) {
  Type type = withElement(value.getType(), element);
  if (value.getType() == type)
    return value;
  if (getElementWidth(element) < getElementWidth(value.getType()))
    return arith::TruncFOp::create(*this, type, value);
  return arith::ExtFOp::create(*this, type, value);
}

Tuple TileBuilder::pin(ArrayRef<Value> values) {
  Type type = values.front().getType();
  if (values.size() * getElementWidth(type) % 32 != 0)
    return Tuple(values);
  Tuple words =
      regroup(values, type.isF32() || type.isInteger(64) ? type : getI32Type());
  return regroup(
      Tuple(tile::PinOp::create(*this, ValueRange(words).getTypes(), words)
                .getResults()),
      type);
}

void TileBuilder::confine(function_ref<void()> body) {
  if (getTarget().getVendor() == Vendor::Generic)
    return body();
  llvm::SaveAndRestore keepsThread(thread, of(pin(Value(thread)).front())),
      keepsLane(lane, thread % getWaveSize());
  body();
}

Expression TileBuilder::likely(Expression condition) {
  if (getTarget().getVendor() == Vendor::Generic ||
      matchPattern(Value(condition), m_Constant()))
    return condition;
  return of(LLVM::ExpectOp::create(*this, condition, boolean(true)));
}

void TileBuilder::loop(Value from, Value to, unsigned step,
                       function_ref<void(Expression)> body) {
  auto op = scf::ForOp::create(*this, from, to, i32(step));
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  body(of(op.getInductionVar()));
}

Tuple TileBuilder::fold(unsigned count, ValueRange first,
                        function_ref<Tuple(Expression, Tuple)> body) {
  Value zero = i32(0), last = i32(count), one = i32(1);
  return iterate(zero, last, one, first, body);
}

void TileBuilder::inOneLane(function_ref<void()> body) {
  when(tile::ElectOp::create(*this, getI1Type()), body);
}

void TileBuilder::barrier() {
  if (role.barrier == 0)
    gpu::BarrierOp::create(*this);
  else if (role.subgroups == 1)
    tile::SyncOp::create(*this, tile::Sync::Subgroup);
  else
    tile::NamedBarrierOp::create(*this, i32(role.barrier), getNumThreads(),
                                 /*waits=*/true);
}

static Value view(TileBuilder &b, Value offset, Type type) {
  return memref::ViewOp::create(b,
                                getMemRef(b, countElements(type),
                                          getElementTypeOrSelf(type),
                                          gpu::AddressSpace::Workgroup),
                                b.arena, b.of(offset).toIndex(), ValueRange());
}

static llvm::Align getSize(VectorType type) {
  return llvm::Align(type.getNumElements() * type.getElementTypeBitWidth() / 8);
}

Value TileBuilder::read(Value offset, Type type) {
  Value source = view(*this, offset, type), first = constant(getIndexType(), 0);
  if (auto vector = dyn_cast<VectorType>(type))
    return vector::LoadOp::create(*this, vector, source, first,
                                  /*nontemporal=*/false, getSize(vector));
  return memref::LoadOp::create(*this, source, first);
}

void TileBuilder::write(Value offset, Value value) {
  Value target = view(*this, offset, value.getType()),
        first = constant(getIndexType(), 0);
  if (auto vector = dyn_cast<VectorType>(value.getType()))
    vector::StoreOp::create(*this, value, target, first, /*nontemporal=*/false,
                            getSize(vector));
  else
    memref::StoreOp::create(*this, value, target, first);
}

void TileBuilder::inRole(Role other, InsertPoint point,
                         function_ref<void()> body) {
  InsertionGuard guard(*this);
  restoreInsertionPoint(point);
  std::swap(role, other);
  body();
  role = other;
}

static OpBuilder::InsertPoint getPoint(Operation *op) {
  return {op->getBlock(), op->getIterator()};
}

void TileBuilder::before(Operation *op, function_ref<void()> body) {
  inRole(role, getPoint(op), body);
}

void TileBuilder::beforeStart(function_ref<void()> body, bool needsBarrier) {
  keepsStart |= needsBarrier;
  inRole(everyone, getPoint(start), body);
}

void TileBuilder::afterStart(function_ref<void()> body) {
  keepsStart = true;
  inRole(everyone, getPoint(start->getNextNode()), body);
}

void TileBuilder::beforeEnd(function_ref<void()> body, bool needsBarrier) {
  keepsEnd |= needsBarrier;
  for (auto roles : end->getBlock()->getOps<tile::RolesOp>()) {
    Block &workers = roles.getRoles().front().front();
    return inRole({0, countWorkers(getKernel()), 1}, {&workers, workers.end()},
                  body);
  }
  inRole(everyone, getPoint(end), body);
}

void TileBuilder::afterEnd(function_ref<void()> body) {
  keepsEnd = true;
  inRole(everyone, getPoint(end->getNextNode()), body);
}

void TileBuilder::atEndOfRole(function_ref<void()> body) {
  Block *block = getBlock();
  while (!isa<tile::RolesOp>(block->getParentOp()))
    block = block->getParentOp()->getBlock();
  inRole(role, {block, block->end()}, body);
}

LogicalResult TileBuilder::finish() {
  const Kernel &kernel = getKernel();
  Operation *root = kernel.getOp(), *draft = arena.getDefiningOp();
  // A cluster forms while the kernel before this one ends.
  auto meeting = dyn_cast<tile::SyncOp>(start->getNextNode());
  if (notes::kInternal.isOn(root))
    before((meeting ? meeting : start)->getNextNode(),
           [&] { tile::SyncOp::create(*this, tile::Sync::EarlierKernel); });
  if (!keepsStart)
    start->erase();
  if (!keepsEnd)
    end->erase();
  unsigned bytes = notes::kBytes.take(root),
           alignment = notes::kAlignment.take(root),
           slack = getAlignmentSlack(kernel, bytes, alignment);
  if (arena.use_empty())
    return draft->erase(), success();

  setInsertionPoint(draft);
  setLoc(root->getLoc());
  Value memory;
  if (needsDynamicMemory(kernel, bytes)) {
    notes::kDynamicBytes.set(root, bytes + slack);
    memory = gpu::DynamicSharedMemoryOp::create(*this, arena.getType());
  } else {
    memory = kernel.declareWorkgroupMemory(
        getLoc(),
        getMemRef(*this, bytes + slack, getI8Type(),
                  gpu::AddressSpace::Workgroup),
        alignment);
    if (!memory)
      return failure();
  }
  Expression skip = of(constant(getIndexType(), 0));
  if (slack != 0)
    skip = (skip - memref::ExtractAlignedPointerAsIndexOp::create(*this, memory)
                       .getResult()) %
           alignment;
  arena.replaceAllUsesWith(memref::ViewOp::create(
      *this, arena.getType(), memory, skip, constant(getIndexType(), bytes)));
  draft->erase();
  return success();
}

Variable::Variable(TileBuilder &builder, Type type) : b(&builder) {
  type = type ? type : b->getI32Type();
  b->before(&b->getKernel().getBody().front().front(), [&] {
    memory = memref::AllocaOp::create(
        *b, getMemRef(*b, {}, type, gpu::AddressSpace::Private));
    set(b->zero(type));
  });
}

Expression Variable::get() const {
  return b->of(memref::LoadOp::create(*b, memory));
}

void Variable::set(Value value) const {
  memref::StoreOp::create(*b, value, memory);
}

Expression Variable::step() const {
  Expression old = get();
  set(old + 1);
  return old;
}

void Signals::initialize(unsigned arrivals) const {
  b.beforeStart([&] {
    b.when(b.getThread() < count, [&] {
      tile::InitSignalOp::create(b, b.arena, getOffset(b.getThread()),
                                 arrivals);
      tile::FenceOp::create(b, tile::Fence::Signals);
    });
  });
}

Expression Signals::getOffset(Expression step) const {
  return step % count * kSignalBytes + offset;
}

void Signals::wait(Expression step) const {
  Value at = getOffset(step);
  waitForSignal(b, b.arena, at, step / count % 2);
}

void lane::waitForSignal(ValueBuilder &b, Value memory, Value at,
                         Value parity) {
  scf::WhileOp::create(
      b, TypeRange(), ValueRange(),
      [&](OpBuilder &, Location, ValueRange) {
        scf::ConditionOp::create(b,
                                 !b.of(tile::TestSignalOp::create(
                                     b, b.getI1Type(), memory, at, parity)),
                                 ValueRange());
      },
      [&](OpBuilder &, Location, ValueRange) { scf::YieldOp::create(b); });
}

Operation *lane::findNextCopy(Operation *from) {
  auto copies = [](Operation *op) {
    return isa<RingLoadOp, AccStoreOp>(op) ? WalkResult::interrupt()
                                           : WalkResult::advance();
  };
  while (from->getNextNode() && !from->walk(copies).wasInterrupted())
    from = from->getNextNode();
  return from;
}
