//===- KernelBuilder.cpp - Builds kernels and launches --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Emit/KernelBuilder.h"

#include "Conversion/TileConversion.h"
#include "Offload/HostCode.h"
#include "Tiles/Steps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

gpu::GPUFuncOp KernelModule::insert(gpu::GPUFuncOp kernel) {
  llvm::hash_code hash =
      llvm::hash_combine(kernel.getName(), kernel.getFunctionType());
  kernel.getBody().walk([&](Operation *op) {
    hash = llvm::hash_combine(hash, op->getName(), op->hashProperties());
  });
  for (auto [same, other] : llvm::make_range(byHash.equal_range(hash)))
    if (other.getKnownBlockSize() == kernel.getKnownBlockSize() &&
        OperationEquivalence::isRegionEquivalentTo(
            &other.getBody(), &kernel.getBody(),
            OperationEquivalence::IgnoreLocations)) {
      kernel.erase();
      return other;
    }

  if (!symbols) {
    OpBuilder detached(kernel.getContext());
    module = gpu::GPUModuleOp::create(detached, kernel.getLoc(), "offloaded");
    module->setDiscardableAttr(LaneDialect::kTargetAttrName,
                               TargetAttr::get(kernel.getContext(),
                                               target.getSpelling(),
                                               target.getWaveSize()));
    outer.insert(module, outer.getOp()->getRegion(0).front().begin());
    outer.getOp()->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                           detached.getUnitAttr());
    symbols.emplace(module);
  }
  kernel.setName((kernel.getName() + "_" + Twine(byHash.size())).str());
  symbols->insert(kernel);
  byHash.emplace(hash, kernel);
  return kernel;
}

void KernelModule::finish() {
  if (!module)
    return;
  // Users may keep this IR, so it has no op of the internal dialect.
  for (auto kernel : module.getOps<gpu::GPUFuncOp>())
    convertTiles(Kernel(kernel, target));
  simplify(module);
  IRRewriter rewriter(module.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, module);
}

KernelBuilder::KernelBuilder(FusionOp op, KernelModule &kernels, Sizes &sizes)
    : HostBuilder(op, kernels.target, op.getTf32(), sizes), kernels(kernels) {}

/// Copies the host's constants into the kernel, and makes its other values
/// arguments. Gives those.
Tuple KernelBuilder::capture() {
  Region &body = kernel.getBody();
  body.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isOpTriviallyDead(op))
      op->erase();
  });
  Tuple operands;
  IRMapping mapping;
  OpBuilder start = OpBuilder::atBlockBegin(&body.front());
  body.walk([&](Operation *op) {
    for (OpOperand &use : op->getOpOperands()) {
      Value value = use.get();
      if (Region *home = value.getParentRegion(); body.isAncestor(home))
        continue;
      if (!mapping.contains(value) && matchPattern(value, m_Constant())) {
        start.clone(*value.getDefiningOp(), mapping);
      } else if (!mapping.contains(value)) {
        mapping.map(value, body.insertArgument(operands.size(), value.getType(),
                                               value.getLoc()));
        operands.push_back(value);
      }
      use.set(mapping.lookup(value));
    }
  });
  kernel.setFunctionType(getFunctionType(ValueRange(operands).getTypes(), {}));
  return operands;
}

void KernelBuilder::launch(StringRef name, Grid grid, unsigned threads,
                           function_ref<void()> body) {
  Location place = getLoc();
  host = saveInsertionPoint();
  viewValues.clear();
  clearInsertionPoint();
  kernel = gpu::GPUFuncOp::create(*this, name, getFunctionType({}, {}));
  kernel->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), getUnitAttr());
  kernel->setAttr(kInternalAttrName, getUnitAttr());
  kernel.setKnownBlockSize(ArrayRef<int32_t>{int32_t(threads), 1, 1});
  if (grid.residents != 0 && target.getVendor() == Vendor::NVIDIA)
    kernel->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                    getI32IntegerAttr(int(grid.residents)));
  setInsertionPointToStart(&kernel.front());
  body();
  setLoc(place);
  gpu::ReturnOp::create(*this);
  restoreInsertionPoint(std::exchange(host, {}));
  sizeValues.clear();

  Tuple operands = capture();
  Value one = index(1), block = index(threads);
  std::optional<gpu::KernelDim3> cluster;
  if (grid.peers > 1)
    cluster = {index(grid.peers), one, one};
  gpu::LaunchFuncOp::create(*this, kernels.insert(std::exchange(kernel, {})),
                            {grid.x, grid.y ? grid.y : one, one},
                            {block, one, one}, Value(), operands, Type(),
                            ValueRange(), cluster);
}

Expression KernelBuilder::getThread() {
  return of(gpu::ThreadIdOp::create(*this, gpu::Dimension::x));
}

Expression KernelBuilder::getWorkgroup(gpu::Dimension dimension) {
  return of(gpu::BlockIdOp::create(*this, dimension));
}

void KernelBuilder::forOwnPart(ArrayRef<Value> starts,
                               function_ref<void(size_t, Expression)> body,
                               size_t first) {
  size_t half = (starts.size() - 1) / 2;
  if (half == 0)
    return body(first, getWorkgroup() - starts.front());
  when(
      getWorkgroup() < starts[half],
      [&] { forOwnPart(starts.take_front(half + 1), body, first); },
      [&] { forOwnPart(starts.drop_front(half), body, first + half); });
}

Value KernelBuilder::allocateShared(ArrayRef<int64_t> shape, Type element) {
  return kernel.addWorkgroupAttribution(
      MemRefType::get(
          shape, element, MemRefLayoutAttrInterface(),
          getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup)),
      getLoc());
}

static Tuple pick(ArrayRef<Value> place, ArrayRef<int> axes) {
  return llvm::map_to_vector<2>(axes, [&](int axis) { return place[axis]; });
}

Value KernelBuilder::load(const Access &access, ArrayRef<Value> place,
                          Packet packet) {
  SmallVector<int> axes = orderAxes(access, ~Axes(0));
  Value view = getView(access, axes);
  if (axes.size() == 1 && packet.width == 1 && takesVectors(access, axes[0]) &&
      startsAligned(access.view.memref) && access.view.offset == 0)
    view = memref::AssumeAlignmentOp::create(*this, view, kVectorBytes);
  if (packet.width == 1 || !llvm::is_contained(axes, packet.axis))
    return memref::LoadOp::create(*this, view, pick(place, axes));
  auto type = VectorType::get(packet.width, getElementTypeOrSelf(view));
  if (takesVectors(access, packet.axis))
    return vector::LoadOp::create(*this, type, view, pick(place, axes),
                                  /*nontemporal=*/false,
                                  getAlignment(access, packet.width));
  Tuple elements, own(place);
  for (unsigned slot : llvm::seq(packet.width)) {
    own[packet.axis] = of(place[packet.axis]) + slot;
    elements.push_back(load(access, own, {}));
  }
  return join(elements);
}

static bool isVector(Value value) {
  return value && isa<VectorType>(value.getType());
}

Value KernelBuilder::take(Value value, unsigned slot) {
  return isVector(value) ? createOrFold<vector::ExtractOp>(value, slot) : value;
}

Value KernelBuilder::join(ArrayRef<Value> elements) {
  return vector::FromElementsOp::create(
      *this,
      VectorType::get(int64_t(elements.size()), elements.front().getType()),
      elements);
}

Tuple KernelBuilder::takePlace(ArrayRef<Value> place, Packet packet,
                               unsigned slot) {
  Tuple own = llvm::map_to_vector<2>(
      place, [&](Value index) { return take(index, slot); });
  own[packet.axis] = of(place[packet.axis]) + slot;
  return own;
}

Value KernelBuilder::gather(const Access &access, ArrayRef<Value> place,
                            Packet packet, Value mask) {
  auto loadIf = [&](Value condition, ArrayRef<Value> at, Packet own) {
    auto skip = [&] {
      Type type = access.getElementType();
      return Tuple{
          broadcast(arith::ConstantOp::create(*this, getZeroAttr(type)), own)};
    };
    return choose(
        condition ? condition : truth(true),
        [&] { return Tuple{load(access, at, own)}; }, skip)[0];
  };
  bool isAlong =
           packet.width > 1 && llvm::is_contained(access.axes, packet.axis),
       isScattered = llvm::any_of(place, isVector);
  if (!isAlong && !isScattered && !isVector(mask))
    return loadIf(mask, place, {});
  bool isWhole = !isScattered && takesAlignedVectors(access, packet);
  if (isWhole && !isVector(mask))
    return loadIf(mask, place, packet);

  auto loadEach = [&] {
    Tuple elements;
    for (unsigned slot : llvm::seq(packet.width))
      elements.push_back(
          loadIf(take(mask, slot), takePlace(place, packet, slot), {}));
    return Tuple{join(elements)};
  };
  if (!isWhole)
    return loadEach()[0];
  // Only a vector across the edge of the mask is taken apart.
  Expression all = truth(true), any = truth(false);
  for (unsigned slot : llvm::seq(packet.width)) {
    all = of(take(mask, slot)) & all;
    any = of(take(mask, slot)) | any;
  }
  return choose(
      all == any, [&] { return Tuple{loadIf(all, place, packet)}; },
      loadEach)[0];
}

void KernelBuilder::store(const Access &access, Value value,
                          ArrayRef<Value> place, Packet packet) {
  SmallVector<int> axes = orderAxes(access, ~Axes(0));
  Value view = getView(access, axes);
  if (packet.width == 1 || !llvm::is_contained(axes, packet.axis)) {
    memref::StoreOp::create(*this, value, view, pick(place, axes));
    return;
  }
  value = broadcast(value, packet);
  if (takesVectors(access, packet.axis)) {
    vector::StoreOp::create(*this, value, view, pick(place, axes),
                            /*nontemporal=*/false,
                            getAlignment(access, packet.width));
    return;
  }
  Tuple own(place);
  for (unsigned slot : llvm::seq(packet.width)) {
    own[packet.axis] = of(place[packet.axis]) + slot;
    store(access, createOrFold<vector::ExtractOp>(value, slot), own, {});
  }
}

void KernelBuilder::scatter(const Access &access, Value value,
                            ArrayRef<Value> place, Packet packet, Value mask) {
  if (!isVector(mask) && llvm::none_of(place, isVector))
    return when(mask ? mask : truth(true),
                [&] { store(access, value, place, packet); });
  for (unsigned slot : llvm::seq(packet.width))
    scatter(access, take(value, slot), takePlace(place, packet, slot), {},
            take(mask, slot));
}

Value KernelBuilder::allocateGlobal(Value count, Type element) {
  return views.toMemRef(views.allocate({sizes.of(count)}, element));
}

Value KernelBuilder::broadcast(Value value, Packet packet) {
  if (packet.width == 1 || isa<VectorType>(value.getType()))
    return value;
  return createOrFold<vector::BroadcastOp>(
      VectorType::get(packet.width, value.getType()), value);
}

void KernelBuilder::delinearize(const Fusion &fusion, Expression number,
                                ArrayRef<int> axes, Packet packet,
                                Tuple &place) {
  place.resize(std::max(place.size(), fusion.sizes.size()));
  for (int axis : llvm::reverse(axes)) {
    unsigned width = axis == packet.axis ? packet.width : 1;
    Expression own = number;
    if (axis != axes.front()) {
      Expression count = getSize(fusion.sizes[axis]) / width;
      own = number % count;
      number = number / count;
    }
    place[axis] = own * width;
  }
}
