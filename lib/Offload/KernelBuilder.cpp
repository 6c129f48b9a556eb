//===- KernelBuilder.cpp - Builds kernels and launches --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/KernelBuilder.h"

#include "Offload/Steps.h"
#include "Tiles/Steps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

gpu::GPUFuncOp KernelModule::insert(gpu::GPUFuncOp kernel) {
  llvm::hash_code hash = hash_value(kernel.getFunctionType());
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
  simplify(module);
  IRRewriter rewriter(module.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, module);
}

KernelBuilder::KernelBuilder(KernelModule &kernels,
                             const OffloadOptions &options, Sizes &sizes)
    : CodeBuilder(kernels.outer.getOp()->getLoc(),
                  kernels.outer.getOp()->getContext()),
      target(kernels.target), options(options), sizes(sizes),
      buffers(*this, sizes, kernels.outer), kernels(kernels) {}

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
  views.clear();
  clearInsertionPoint();
  kernel = gpu::GPUFuncOp::create(*this, name, getFunctionType({}, {}));
  kernel->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), getUnitAttr());
  kernel->setAttr(kInternalAttrName, getUnitAttr());
  kernel.setKnownBlockSize(ArrayRef<int32_t>{int32_t(threads), 1, 1});
  setInsertionPointToStart(&kernel.front());
  body();
  setLoc(place);
  gpu::ReturnOp::create(*this);
  restoreInsertionPoint(host);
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

Value KernelBuilder::allocateShared(ArrayRef<int64_t> shape, Type element) {
  return kernel.addWorkgroupAttribution(
      MemRefType::get(
          shape, element, MemRefLayoutAttrInterface(),
          getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup)),
      getLoc());
}

Value KernelBuilder::onHost(function_ref<Value()> build) {
  InsertionGuard guard(*this);
  if (kernel)
    restoreInsertionPoint(host);
  return build();
}

Expression KernelBuilder::getSize(const Size &size) {
  if (!kernel)
    return sizes.build(*this, size);
  Value &known = sizeValues[size];
  if (!known)
    known = onHost([&] { return sizes.build(*this, size); });
  return of(known);
}

Expression KernelBuilder::isMultiple(const Size &size, unsigned number) {
  if (size.isMultipleOf(number))
    return truth(true);
  return of(onHost([&] { return sizes.build(*this, size) % number == 0; }));
}

Value KernelBuilder::getView(const Access &access, ArrayRef<int> axes,
                             bool hidesStrides) {
  Value &view = views[{&access, SmallVector<int>(axes)}];
  if (!kernel)
    view = {};
  if (!view)
    view = onHost([&] {
      Buffer buffer = {access.buffer.memref, access.buffer.offset};
      for (int axis : axes) {
        buffer.sizes.push_back(access.buffer.sizes[axis]);
        buffer.strides.push_back(access.buffer.strides[axis]);
      }
      return buffers.toMemRef(buffer);
    });
  if (!hidesStrides)
    return view;
  MemRefType open = MemRefType::Builder(cast<MemRefType>(view.getType()))
                        .setLayout(getAttr<StridedLayoutAttr>(
                            ShapedType::kDynamic,
                            SmallVector(axes.size(), ShapedType::kDynamic)));
  return onHost([&] { return createOrFold<memref::CastOp>(open, view); });
}

int offload::findContiguousAxis(const Access &access, Axes axes) {
  for (int axis : llvm::reverse(access.axes))
    if ((getAxes(axis) & axes) && access.buffer.strides[axis] == 1)
      return axis;
  return kNoAxis;
}

SmallVector<int> offload::orderAxes(const Access &access, Axes axes) {
  int last = findContiguousAxis(access, axes);
  SmallVector<int> order = llvm::filter_to_vector(access.axes, [&](int axis) {
    return (getAxes(axis) & axes) && axis != last;
  });
  if (last != kNoAxis)
    order.push_back(last);
  return order;
}

unsigned offload::getElementBytes(const Access &access) {
  Type type = getElementTypeOrSelf(access.buffer.memref);
  return type.isIntOrFloat() ? llvm::divideCeil(type.getIntOrFloatBitWidth(), 8)
                             : 8;
}

/// Whether a vector along `axis` is one piece of memory. Elements that do not
/// fill their bytes are packed in a vector, but not in a memref.
static bool takesVectors(const Access &access, int axis) {
  Type type = getElementTypeOrSelf(access.buffer.memref);
  return axis != kNoAxis && findContiguousAxis(access, ~Axes(0)) == axis &&
         type.isIntOrFloat() &&
         llvm::is_contained({8U, 16U, 32U, 64U}, type.getIntOrFloatBitWidth());
}

static Tuple pick(ArrayRef<Value> place, ArrayRef<int> axes) {
  return llvm::map_to_vector<2>(axes, [&](int axis) { return place[axis]; });
}

static llvm::Align getAlignment(const Access &access, unsigned elements) {
  return llvm::Align(
      std::min(elements * getElementBytes(access), kVectorBytes));
}

Value KernelBuilder::load(const Access &access, ArrayRef<Value> place,
                          Lanes lanes) {
  SmallVector<int> axes = orderAxes(access, ~Axes(0));
  Value view = getView(access, axes);
  if (axes.size() == 1 && lanes.width == 1 && takesVectors(access, axes[0]) &&
      access.buffer.isAligned && access.buffer.offset == 0)
    view = memref::AssumeAlignmentOp::create(*this, view, kVectorBytes);
  if (lanes.width == 1 || !llvm::is_contained(axes, lanes.axis))
    return memref::LoadOp::create(*this, view, pick(place, axes));
  auto type = VectorType::get(lanes.width, getElementTypeOrSelf(view));
  if (takesVectors(access, lanes.axis))
    return vector::LoadOp::create(*this, type, view, pick(place, axes),
                                  /*nontemporal=*/false,
                                  getAlignment(access, lanes.width));
  Tuple elements, own(place);
  for (unsigned lane : llvm::seq(lanes.width)) {
    own[lanes.axis] = of(place[lanes.axis]) + lane;
    elements.push_back(load(access, own, {}));
  }
  return vector::FromElementsOp::create(*this, type, elements);
}

void KernelBuilder::store(const Access &access, Value value,
                          ArrayRef<Value> place, Lanes lanes) {
  SmallVector<int> axes = orderAxes(access, ~Axes(0));
  Value view = getView(access, axes);
  if (lanes.width == 1 || !llvm::is_contained(axes, lanes.axis)) {
    memref::StoreOp::create(*this, value, view, pick(place, axes));
    return;
  }
  value = broadcast(value, lanes);
  if (takesVectors(access, lanes.axis)) {
    vector::StoreOp::create(*this, value, view, pick(place, axes),
                            /*nontemporal=*/false,
                            getAlignment(access, lanes.width));
    return;
  }
  Tuple own(place);
  for (unsigned lane : llvm::seq(lanes.width)) {
    own[lanes.axis] = of(place[lanes.axis]) + lane;
    store(access, createOrFold<vector::ExtractOp>(value, lane), own, {});
  }
}

Value KernelBuilder::broadcast(Value value, Lanes lanes) {
  if (lanes.width == 1 || isa<VectorType>(value.getType()))
    return value;
  return createOrFold<vector::BroadcastOp>(
      VectorType::get(lanes.width, value.getType()), value);
}

void KernelBuilder::delinearize(const Fusion &fusion, Expression number,
                                ArrayRef<int> axes, Lanes lanes, Tuple &place) {
  place.resize(std::max(place.size(), fusion.sizes.size()));
  for (int axis : llvm::reverse(axes)) {
    unsigned width = axis == lanes.axis ? lanes.width : 1;
    Expression own = number;
    if (axis != axes.front()) {
      Expression count = getSize(fusion.sizes[axis]) / width;
      own = number % count;
      number = number / count;
    }
    place[axis] = own * width;
  }
}

Expression KernelBuilder::isAligned(const Access &access, int axis,
                                    unsigned elements) {
  Expression result = isMultiple(access.buffer.offset, elements);
  for (int other : access.axes)
    if (other != axis)
      result = isMultiple(access.buffer.strides[other], elements) & result;
  if (access.buffer.isAligned || elements == 1)
    return result;
  return of(onHost([&] {
    Expression address = of(memref::ExtractAlignedPointerAsIndexOp::create(
        *this, access.buffer.memref));
    return (address % getAlignment(access, elements).value() == 0) & result;
  }));
}

void KernelBuilder::withWidths(const Fusion &fusion, ArrayRef<int> axes,
                               function_ref<void(unsigned)> launch,
                               Axes unread) {
  SmallVector<std::pair<const Access *, int>> runs;
  unsigned bytes = 0;
  for (const Access &access :
       llvm::concat<const Access>(fusion.inputs, fusion.outputs))
    for (int axis : axes)
      if (takesVectors(access, axis) && !(getAxes(access.axes) & unread)) {
        runs.emplace_back(&access, axis);
        bytes = std::max(bytes, getElementBytes(access));
      }
  auto isScalar = [](Type type) { return type.isIntOrIndexOrFloat(); };
  if (runs.empty() ||
      !llvm::all_of(fusion.body->getArgumentTypes(), isScalar) ||
      !llvm::all_of(fusion.outputs,
                    [&](const Access &output) {
                      return isScalar(output.getElementType());
                    }) ||
      !llvm::all_of(*fusion.body, [&](Operation &op) {
        return llvm::all_of(op.getResultTypes(), isScalar);
      }))
    return launch(1);

  // The widest that may serve, and the widest that surely does.
  unsigned hoped = 0, sure = kVectorBytes / bytes;
  Value condition;
  for (;; sure /= 2) {
    Expression fits = truth(true);
    for (int axis : axes)
      fits = isMultiple(fusion.sizes[axis], sure) & fits;
    for (auto [access, axis] : runs)
      fits = isAligned(*access, axis, sure) & fits;
    if (matchPattern(Value(fits), m_One()))
      break;
    if (!condition && !matchPattern(Value(fits), m_Zero()))
      std::tie(hoped, condition) = std::pair(sure, fits);
  }
  if (!condition)
    return launch(sure);
  when(condition, [&] { launch(hoped); }, [&] { launch(sure); });
}
