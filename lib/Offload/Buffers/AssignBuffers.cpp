//===- AssignBuffers.cpp - The pass lane-assign-buffers -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Memories.h"
#include "Offload/Analysis/Views.h"
#include "Offload/Buffers/OwnKernels.h"
#include "Offload/Buffers/Steps.h"
#include "Offload/Fuse/Parts.h"
#include "Offload/Offload.h"
#include "Offload/Prepare/Foreign.h"
#include "Offload/Prepare/Soundness.h"
#include "Offload/Prepare/Steps.h"
#include "Offload/Schedules/Loops/Loops.h"
#include "Support/Remarks.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// The host cannot read a tensor's memory, so it takes a copy.
static void fetchElement(tensor::ExtractOp op) {
  CodeBuilder b(op.getLoc(), op);
  emitFallback(op.getLoc(), Stage::Offload, "HostWaits")
      << "the host waits for the GPU here, to read one element of a "
         "tensor; a linalg op could read it without a wait";
  Type element = op.getType();
  SmallVector<OpFoldResult> offsets = ValueRange(op.getIndices()),
                            ones(offsets.size(), b.getIndexAttr(1));
  Value one = tensor::ExtractSliceOp::create(
            b, RankedTensorType::get({}, element), op.getTensor(), offsets,
            ones, ones),
        buffer = bufferization::ToBufferOp::create(
            b,
            MemRefType::get({}, element,
                            b.getAttr<StridedLayoutAttr>(ShapedType::kDynamic,
                                                         ArrayRef<int64_t>())),
            one, /*read_only=*/true),
        copy = memref::AllocOp::create(b, MemRefType::get({}, element));
  gpu::MemcpyOp::create(b, Type(), ValueRange(), copy, buffer);
  op.replaceAllUsesWith(Value(memref::LoadOp::create(b, copy)));
  memref::DeallocOp::create(b, copy);
  op.erase();
}

static Value wrap(CodeBuilder &b, Value memref, Type tensor, bool isWritable) {
  return bufferization::ToTensorOp::create(b, tensor, memref, /*restrict=*/true,
                                           isWritable);
}

/// The global is flat, as LLVM then keeps it as one block of data.
static void storeConstant(arith::ConstantOp op, ElementsAttr elements,
                          SymbolTable &symbols, unsigned number) {
  Operation *owner = findBodyOwner(op);
  CodeBuilder b(op.getLoc(), owner ? owner : op);
  Type element = elements.getElementType();
  auto flat = RankedTensorType::get(elements.getNumElements(), element);
  ElementsAttr data = elements;
  if (auto dense = dyn_cast<DenseElementsAttr>(elements))
    data = dense.reshape(flat);
  else if (auto resource = dyn_cast<DenseResourceElementsAttr>(elements))
    data = DenseResourceElementsAttr::get(flat, resource.getRawHandle());
  auto type = MemRefType::get(data.getShapedType().getShape(), element);
  OpBuilder detached(b.getContext());
  auto global = memref::GlobalOp::create(
      detached, b.getLoc(), ("constant_" + Twine(number)).str(),
      b.getStringAttr("private"), type, data, /*constant=*/true,
      b.getI64IntegerAttr(kVectorBytes));
  symbols.insert(global);
  Sizes sizes;
  Value memory = Views(b, sizes).toMemRef(View::getDense(
      memref::AssumeAlignmentOp::create(
          b, memref::GetGlobalOp::create(b, type, global.getName()),
          kVectorBytes),
      sizes.getShape(op)));
  op.replaceAllUsesWith(
      wrap(b, b.createOrFold<memref::CastOp>(toMemRef(op.getType()), memory),
           op.getType(), /*isWritable=*/false));
  op.erase();
}

/// Upstream does not see for how long the memory is read, so a second op shows
/// it that the tensor must last.
static void restoreExposure(fuse::ExposeOp op) {
  CodeBuilder b(op.getLoc(), op);
  Operation *restored = bufferization::ToBufferOp::create(
      b, op.getType(), op.getTensor(), op.getReadOnly());
  b.setInsertionPoint(&op->getBlock()->back());
  if (op.getReadOnly())
    b.clone(*restored);
  op->replaceAllUsesWith(restored);
  op.erase();
}

/// Upstream's analysis takes the cube of the length of a chain of updates. A
/// tensor that hands its memory over to a new one ends the chain.
static void cutChains(func::FuncOp function,
                      const bufferization::BufferizationOptions &options) {
  constexpr unsigned kLongestChain = 16;
  DenseMap<Value, unsigned> lengths;
  for (Operation &op : function.front()) {
    if (isReshape(&op))
      lengths[op.getResult(0)] = lengths.lookup(op.getOperand(0));
    auto tied = dyn_cast<DestinationStyleOpInterface>(op);
    for (OpResult result :
         tied ? op.getResults() : op.getResults().take_front(0)) {
      Value old = tied.getTiedOpOperand(result)->get();
      unsigned length = lengths.lookup(old) + 1;
      lengths[result] = length % kLongestChain;
      if (length < kLongestChain)
        continue;
      std::optional<bufferization::BufferLikeType> type =
          getBufferType(old, options, bufferization::BufferizationState());
      if (!type)
        continue;
      CodeBuilder b(op.getLoc(), &op);
      Value fresh = wrap(b, bufferization::ToBufferOp::create(b, *type, old),
                         old.getType(), /*isWritable=*/true);
      old.replaceUsesWithIf(
          fresh, [&](OpOperand &use) { return op.isAncestor(use.getOwner()); });
    }
  }
}

/// It also takes the square of a tensor's uses. Where nothing can write the
/// memory, each read gets a tensor of its own.
static void spreadReads(Value tensor) {
  constexpr unsigned kMostUses = 16;
  if (!isa<TensorType>(tensor.getType()) || !tensor.hasNUsesOrMore(kMostUses) ||
      !llvm::all_of(tensor.getUsers(), llvm::IsaPred<ReadOp>))
    return;
  Operation *source = tensor.getDefiningOp();
  CodeBuilder b(tensor.getLoc(), source->getNextNode());
  SmallVector<Operation *> reads(tensor.getUsers());
  Value memory;
  if (auto load = dyn_cast<bufferization::ToTensorOp>(source))
    memory = load.getWritable() ? Value() : load.getBuffer();
  else if (auto fusion = dyn_cast<FusionOp>(source))
    if (Value output = fusion.getTiedOpOperand(cast<OpResult>(tensor))->get();
        output.getDefiningOp<tensor::EmptyOp>() && output.hasOneUse())
      memory = bufferization::ToBufferOp::create(b, toMemRef(tensor.getType()),
                                                 tensor, /*read_only=*/true);
  if (memory)
    for (Operation *read : reads)
      read->setOperand(0,
                       wrap(b, memory, tensor.getType(), /*isWritable=*/false));
}

static LogicalResult bufferize(func::FuncOp function) {
  bufferization::OneShotBufferizationOptions options;
  options.allowReturnAllocsFromLoops = true;
  for (Operation *op : collectHostOps(function))
    if (auto read = dyn_cast<tensor::ExtractOp>(op))
      fetchElement(read);
    else if (auto exposure = dyn_cast<fuse::ExposeOp>(op))
      restoreExposure(exposure);
  joinHeldOps(function, options);
  cutChains(function, options);
  for (Operation *op : collectHostOps(function))
    llvm::for_each(op->getResults(), spreadReads);
  pinOldElements(function);
  bufferization::BufferizationState state;
  if (failed(runOneShotBufferize(function, options, state)))
    return failure();
  unpinOldElements(function);
  simplifyAroundFusions(function);
  return success();
}

/// The host may not be able to reach either side of a copy.
static void replaceCopy(CodeBuilder &b, Sizes &sizes, memref::CopyOp op) {
  Views views(b, sizes);
  View from = views.describe(op.getSource()),
       to = views.describe(op.getTarget());
  bool isIdle =
      isSameMemRef(from.memref, to.memref) && from.offset == to.offset &&
      (from.strides == to.strides || (from.isDense() && to.isDense()));
  if (!isIdle)
    createCopy(b, sizes, op.getSource(), op.getTarget());
  if (!isIdle && hasAttribute(to.memref, kDonateAttrName) &&
      from.memref.getDefiningOp<memref::AllocOp>())
    emitFallback(op.getLoc(), Stage::Offload, "NotInPlace")
        << "the new value of argument "
        << cast<BlockArgument>(to.memref).getArgNumber()
        << " is computed apart and then copied, as the old one is needed for "
           "longer, or at other places";
  op.erase();
}

static bool isStrided(Value memref) {
  auto type = dyn_cast<MemRefType>(memref.getType());
  return type && type.isStrided();
}

static LogicalResult checkLayouts(FusionOp op) {
  WalkResult result = op.walk([](Operation *access) -> WalkResult {
    if (!isa<ReadOp, WriteOp>(access))
      return success();
    Value memref = access->getOperand(isa<WriteOp>(access));
    if (isStrided(memref))
      return success();
    return emitError(access->getLoc())
           << "this op uses " << memref.getType()
           << "; offloading needs a layout with a stride for each dimension";
  });
  return failure(result.wasInterrupted());
}

static LogicalResult assignBuffers(func::FuncOp function, SymbolTable &symbols,
                                   unsigned &constants) {
  isolateTensors(function, chooseDestinations(function));
  function.walk([&](arith::ConstantOp op) {
    auto elements = dyn_cast<ElementsAttr>(op.getValue());
    if (elements && isa<RankedTensorType>(op.getType()))
      storeConstant(op, elements, symbols, constants++);
  });
  if (failed(bufferize(function)))
    return failure();
  allocateInResults(function);
  Sizes sizes(function);
  for (Operation *op : collectHostOps(function)) {
    CodeBuilder b(op->getLoc(), op);
    if (auto copy = dyn_cast<memref::CopyOp>(op);
        copy && llvm::all_of(op->getOperands(), isStrided))
      replaceCopy(b, sizes, copy);
    else if (auto structured = dyn_cast<linalg::LinalgOp>(op))
      replaceByLoops(sizes, structured);
  }
  for (auto op : collectHostOps<FusionOp>(function)) {
    CodeBuilder b(op.getLoc(), op);
    if (failed(checkLayouts(op)))
      return failure();
    assignStrides(b, sizes, op);
  }
  SmallVector<Operation *> ops = collectHostOps(function);
  for (Operation *op : llvm::reverse(ops))
    if (op->getNumRegions() == 0 && isOpTriviallyDead(op))
      op->erase();
  return success();
}

LogicalResult offload::assignBuffers(ModuleOp module) {
  return forEachModule(module, [](ModuleOp own) {
    SymbolTable symbols(own);
    unsigned constants = 0;
    return success(
        llvm::all_of(findPendingFunctions(own), [&](func::FuncOp function) {
          return succeeded(::assignBuffers(function, symbols, constants));
        }));
  });
}
