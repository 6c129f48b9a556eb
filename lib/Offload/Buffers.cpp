//===- Buffers.cpp - The memory of each tensor ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Buffers.h"

#include "Offload/Offload.h"
#include "Offload/Steps.h"
#include "lanewise/Dialect/LaneOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

constexpr auto kIsReshape =
    llvm::IsaAndPresentPred<tensor::ExpandShapeOp, tensor::CollapseShapeOp,
                            tensor::CastOp>;

Value offload::findSplat(Value tensor) {
  while (kIsReshape(tensor.getDefiningOp()) ||
         tensor.getDefiningOp<tensor::ExtractSliceOp>())
    tensor = tensor.getDefiningOp()->getOperand(0);
  return findFiller(tensor.getDefiningOp());
}

static Buffer layOut(Value memref, const Shape &shape, bool isAligned) {
  Buffer buffer = {memref, 0, shape, shape, isAligned};
  for (size_t dimension : llvm::seq(shape.size()))
    buffer.strides[dimension] =
        multiply(ArrayRef(shape).drop_front(dimension + 1));
  return buffer;
}

static bool hasAttribute(Value memref, StringRef name) {
  auto argument = dyn_cast<BlockArgument>(memref);
  if (!argument || !argument.getOwner()->isEntryBlock())
    return false;
  auto function = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp());
  return function && function.getArgAttr(argument.getArgNumber(), name);
}

static bool isAligned(Value memref) {
  while (isa_and_present<memref::CastOp, memref::SubViewOp,
                         memref::ReinterpretCastOp, memref::ExpandShapeOp,
                         memref::CollapseShapeOp>(memref.getDefiningOp()))
    memref = memref.getDefiningOp()->getOperand(0);
  if (auto promise = memref.getDefiningOp<memref::AssumeAlignmentOp>())
    return promise.getAlignment() % kVectorBytes == 0;
  return isa_and_present<memref::AllocOp, DeviceGlobalOp>(
             memref.getDefiningOp()) ||
         hasAttribute(memref, kTensorAttrName) ||
         hasAttribute(memref, kResultAttrName);
}

Buffer Buffers::describe(Value memref) {
  Buffer buffer = layOut(memref, sizes.getShape(memref), isAligned(memref));
  if (cast<MemRefType>(memref.getType()).getLayout().isIdentity())
    return buffer;
  auto parts = memref::ExtractStridedMetadataOp::create(b, memref);
  buffer.offset = sizes.of(parts.getConstifiedMixedOffset());
  for (auto [stride, given] :
       llvm::zip_equal(buffer.strides, parts.getConstifiedMixedStrides()))
    stride = sizes.of(given);
  return buffer;
}

Value Buffers::toMemRef(const Buffer &buffer) {
  auto source = cast<MemRefType>(buffer.memref.getType());
  Buffer dense = layOut(buffer.memref, buffer.sizes, false);
  MemRefLayoutAttrInterface layout;
  if (buffer.offset != 0 || buffer.strides != dense.strides)
    layout = b.getAttr<StridedLayoutAttr>(buffer.offset.getStatic(),
                                          getStaticShape(buffer.strides));
  auto type =
      MemRefType::get(getStaticShape(buffer.sizes), source.getElementType(),
                      layout, source.getMemorySpace());
  if (!layout && type == source &&
      sizes.getShape(buffer.memref) == buffer.sizes)
    return buffer.memref;
  // The strides that a dense type implies are not those of an empty shape.
  if (!layout &&
      type.getStridesAndOffset().first != getStaticShape(buffer.strides))
    type = MemRefType::Builder(type).setLayout(
        b.getAttr<StridedLayoutAttr>(0, getStaticShape(buffer.strides)));
  OpFoldResult offset = sizes.buildMixed(b, buffer.offset);
  SmallVector<OpFoldResult> shape = sizes.buildMixed(b, buffer.sizes);
  return memref::ReinterpretCastOp::create(b, type, buffer.memref, offset,
                                           shape,
                                           sizes.buildMixed(b, buffer.strides));
}

Buffer Buffers::allocate(const Shape &shape, Type element) {
  return layOut(memref::AllocOp::create(b, sizes.buildMixed(b, shape), element),
                shape, /*isAligned=*/true);
}

/// The argument in which the function is to give `tensor`, in any shape.
Value Buffers::findDestination(Value tensor) {
  for (Operation *user : tensor.getUsers()) {
    if (user->getBlock() != b.getInsertionBlock())
      continue;
    if (auto store = dyn_cast<bufferization::MaterializeInDestinationOp>(user);
        store && hasAttribute(store.getDest(), kResultAttrName) &&
        filledDestinations.insert(store.getDest()).second)
      return store.getDest();
    if (Value further =
            kIsReshape(user) ? findDestination(user->getResult(0)) : Value())
      return further;
  }
  return {};
}

/// The order in memory of the dimensions of `tensor`. A product takes an
/// operand as one matrix only if the dimensions that it sums over lie together,
/// and the others too.
static SmallVector<int64_t> chooseOrder(Value tensor) {
  auto order =
      llvm::to_vector(llvm::seq(cast<ShapedType>(tensor.getType()).getRank()));
  auto user = dyn_cast<linalg::GenericOp>(tensor.use_begin()->getOwner());
  if (!tensor.hasOneUse() || !user || order.empty() ||
      !user.isDpsInput(&*tensor.use_begin()) ||
      !linalg::isaContractionOpInterface(user))
    return order;
  AffineMap map = user.getMatchingIndexingMap(&*tensor.use_begin());
  std::optional<linalg::ContractionDimensions> roles =
      linalg::inferContractionDims(user);
  if (!roles || !map.isProjectedPermutation())
    return order;
  auto isIn = [&](ArrayRef<unsigned> loops, int64_t dimension) {
    return llvm::is_contained(loops, map.getDimPosition(dimension));
  };
  bool endsInSum = isIn(roles->k, order.back());
  auto rank = [&](int64_t dimension) {
    return isIn(roles->batch, dimension)
               ? 0
               : 1 + (isIn(roles->k, dimension) == endsInSum);
  };
  if (!isIn(roles->batch, order.back()) &&
      order.size() - roles->batch.size() > 2)
    llvm::stable_sort(
        order, [&](int64_t lhs, int64_t rhs) { return rank(lhs) < rank(rhs); });
  return order;
}

Buffer Buffers::allocate(Value shaped) {
  if (isa<MemRefType>(shaped.getType()))
    return describe(shaped);
  Shape shape = sizes.getShape(shaped);
  if (Value destination = findDestination(shaped))
    return known[shaped] = layOut(destination, shape, /*isAligned=*/true);
  if (shaped.use_empty())
    return known[shaped] = allocate(shape, getElementTypeOrSelf(shaped));
  SmallVector<int64_t> order = chooseOrder(shaped);
  applyPermutationToVector(shape, order);
  Buffer buffer = allocate(shape, getElementTypeOrSelf(shaped));
  for (Shape *list : {&buffer.sizes, &buffer.strides})
    applyPermutationToVector(*list, invertPermutationVector(order));
  return known[shaped] = buffer;
}

/// The global is flat, as LLVM then keeps it as one block of data.
Buffer Buffers::makeConstant(ElementsAttr elements) {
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
      detached, b.getLoc(), "constant", b.getStringAttr("private"), type, data,
      /*constant=*/true, b.getI64IntegerAttr(kVectorBytes));
  global.setName(("constant_" + Twine(constants++)).str());
  symbols.insert(global);
  ArrayRef<int64_t> shape = elements.getShapedType().getShape();
  return layOut(memref::GetGlobalOp::create(b, type, global.getName()),
                Shape(shape.begin(), shape.end()), /*isAligned=*/true);
}

Buffer Buffers::makeDense(const Buffer &buffer) {
  b.emitRemark("this reshape takes a copy, as the elements that it merges do "
               "not lie evenly in memory");
  Buffer dense = allocate(buffer.sizes, getElementTypeOrSelf(buffer.memref));
  linalg::CopyOp::create(b, toMemRef(buffer), dense.memref);
  return dense;
}

/// The stride of the dimension into which `group` merges, if it has one.
static std::optional<Size> mergeStrides(const Buffer &buffer,
                                        ArrayRef<int64_t> group) {
  std::optional<Size> first, next;
  for (int64_t part : llvm::reverse(group)) {
    if (buffer.sizes[part] == 1)
      continue;
    if (next && buffer.strides[part] != *next)
      return std::nullopt;
    first = first.value_or(buffer.strides[part]);
    next = buffer.strides[part] * buffer.sizes[part];
  }
  return first.value_or(1);
}

std::optional<Buffer> Buffers::findView(Operation *op) {
  Value result = op->getResult(0);
  auto reshape = [&](Buffer source, Shape strides) {
    source.sizes = sizes.getShape(result);
    source.strides = std::move(strides);
    return source;
  };
  if (Value element = findSplat(result)) {
    Buffer buffer = allocate(result);
    linalg::FillOp::create(b, element, toMemRef(buffer));
    return buffer;
  }
  if (ElementsAttr elements; matchPattern(op, m_Constant(&elements)))
    return makeConstant(elements);
  return TypeSwitch<Operation *, std::optional<Buffer>>(op)
      .Case([&](tensor::EmptyOp) { return allocate(result); })
      .Case<bufferization::ToTensorOp, tensor::CastOp>(
          [&](auto) { return get(op->getOperand(0)); })
      .Case([&](tensor::ExpandShapeOp expand) {
        Buffer source = get(expand.getSrc());
        Shape shape = sizes.getShape(result), strides(shape.size(), 1);
        for (auto [group, stride] :
             llvm::zip(expand.getReassociationIndices(), source.strides))
          for (int64_t part : group)
            strides[part] =
                stride *
                multiply(ArrayRef(shape).slice(part + 1, group.back() - part));
        return reshape(source, strides);
      })
      .Case([&](tensor::CollapseShapeOp collapse) {
        Buffer source = get(collapse.getSrc());
        auto groups = collapse.getReassociationIndices();
        if (!llvm::all_of(groups, [&](ArrayRef<int64_t> group) {
              return mergeStrides(source, group).has_value();
            }))
          source = makeDense(source);
        return reshape(source, llvm::map_to_vector<4>(groups, [&](auto group) {
                         return mergeStrides(source, group).value_or(1);
                       }));
      })
      .Case([&](tensor::ExtractSliceOp slice) {
        Buffer source = get(slice.getSource());
        Shape strides;
        llvm::SmallBitVector dropped = slice.getDroppedDims();
        for (auto [dimension, stride, first, step] :
             llvm::enumerate(source.strides, slice.getMixedOffsets(),
                             slice.getMixedStrides())) {
          source.offset = sizes.add(b, source.offset, sizes.of(first) * stride);
          if (!dropped[dimension])
            strides.push_back(stride * sizes.of(step));
        }
        return reshape(source, strides);
      })
      .Default(std::nullopt);
}

/// Whether later steps choose the memory of `tensor`, and may write it in
/// place.
static bool isOpaque(Value tensor) {
  while (kIsReshape(tensor.getDefiningOp()) ||
         tensor.getDefiningOp<tensor::ExtractSliceOp>())
    tensor = tensor.getDefiningOp()->getOperand(0);
  if (auto wrapper = tensor.getDefiningOp<bufferization::ToTensorOp>())
    return wrapper.getWritable();
  return !isa_and_present<linalg::GenericOp, tensor::EmptyOp,
                          arith::ConstantOp>(tensor.getDefiningOp()) &&
         !findSplat(tensor);
}

Buffer Buffers::get(Value shaped) {
  if (isa<MemRefType>(shaped.getType()))
    return describe(shaped);
  if (auto found = known.find(shaped); found != known.end())
    return found->second;
  Operation *op = shaped.getDefiningOp();
  if (isOpaque(shaped)) {
    if (kIsReshape(op) || isa_and_present<tensor::ExtractSliceOp>(op))
      return findView(op).value_or(Buffer());
    auto type = cast<RankedTensorType>(shaped.getType());
    return layOut(bufferization::ToBufferOp::create(
                      b,
                      MemRefType::get(type.getShape(), type.getElementType()),
                      shaped, /*read_only=*/true),
                  sizes.getShape(shaped), /*isAligned=*/false);
  }
  // There it serves all later users too.
  OpBuilder::InsertionGuard guard(b);
  Location place = b.getLoc();
  b.setInsertionPointAfter(op);
  b.setLoc(op->getLoc());
  std::optional<Buffer> buffer = findView(op);
  b.setLoc(place);
  return known[shaped] = buffer.value_or(Buffer());
}

void Buffers::replaceTensorReads(Operation *root,
                                 function_ref<void(Value, Value)> onReplace) {
  root->walk([&](Operation *op) {
    if (!isa<tensor::ExtractOp, tensor::DimOp>(op))
      return;
    Value memref = toMemRef(get(op->getOperand(0)));
    ImplicitLocOpBuilder there(op->getLoc(), op);
    Value fresh =
        isa<tensor::DimOp>(op)
            ? Value(memref::DimOp::create(there, memref, op->getOperand(1)))
            : memref::LoadOp::create(there, memref,
                                     op->getOperands().drop_front());
    if (onReplace)
      onReplace(op->getResult(0), fresh);
    op->replaceAllUsesWith(ValueRange(fresh));
    op->erase();
  });
}

void Buffers::finish(func::FuncOp function, ArrayRef<Operation *> replaced) {
  function.walk([&](bufferization::MaterializeInDestinationOp store) {
    if (!isa<MemRefType>(store.getDest().getType()))
      return;
    b.setInsertionPoint(store);
    b.setLoc(store.getLoc());
    Buffer source = get(store.getSource());
    if (source.memref != store.getDest())
      linalg::CopyOp::create(b, toMemRef(source), store.getDest());
    store.erase();
  });
  for (Operation *op : replaced) {
    b.setInsertionPointAfter(op);
    for (Value result : op->getResults())
      if (auto found = known.find(result); found != known.end()) {
        Value memref = toMemRef(found->second),
              tensor = bufferization::ToTensorOp::create(
                  b, memref::getTensorTypeFromMemRefType(memref.getType()),
                  memref, /*restrict=*/true);
        result.replaceAllUsesWith(
            b.createOrFold<tensor::CastOp>(result.getType(), tensor));
      }
  }
  for (Operation *op : replaced)
    op->dropAllReferences();
  for (Operation *op : replaced)
    op->erase();
  known.clear();
  sizes.forget();
}
