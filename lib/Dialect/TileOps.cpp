//===- TileOps.cpp - Ops that load and multiply tiles ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// `lane-lower` runs these verifiers again once it knows every size.
//
//===----------------------------------------------------------------------===//

#include "Dialect/TileOps.h"

#include "Dialect/Interleave.h"
#include "Dialect/LaneBytecode.h"
#include "Dialect/PeerStride.h"
#include "Dialect/Spaces.h"
#include "Dialect/TileElements.h"
#include "lanewise/Dialect/Layout.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMAttrs.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;

bool lane::agree(ArrayRef<int64_t> first, ArrayRef<int64_t> second) {
  return succeeded(verifyCompatibleShape(first, second));
}

LogicalResult lane::verifySizes(Operation *op, ValueRange sizes,
                                ArrayRef<int64_t> shape) {
  size_t open = llvm::count_if(shape, ShapedType::isDynamic);
  if (sizes.size() == open)
    return success();
  return op->emitOpError() << "has " << sizes.size()
                           << " size operands; it needs one for each '?' of "
                              "its result, which has "
                           << open;
}

LogicalResult lane::verifyIndices(Operation *op, Value descriptor,
                                  ValueRange indices) {
  auto source = descriptor.getDefiningOp<DescriptorOpInterface>();
  int64_t rank = source ? source.getSource().getType().getRank() : 0;
  if (!source || int64_t(indices.size()) == rank)
    return success();
  return op->emitOpError() << "has " << indices.size() << " indices for "
                           << source.getSource().getType() << "; it needs "
                           << rank;
}

/// Both vendors number generic addresses 0, and global ones 1.
bool lane::isGlobalSpace(Attribute space) {
  if (auto named = dyn_cast_if_present<gpu::AddressSpaceAttr>(space))
    return named.getValue() == gpu::AddressSpace::Global;
  if (auto own = dyn_cast_if_present<LLVM::LLVMAddrSpaceAttrInterface>(space))
    return own.getAddressSpace() <= 1;
  auto number = dyn_cast_if_present<IntegerAttr>(space);
  return !number || number.getValue().ule(1);
}

static LogicalResult verifyIsGlobal(Operation *op, MemRefType type) {
  if (isGlobalSpace(type.getMemorySpace()))
    return success();
  return op->emitOpError() << "needs a memref in global memory, but has one in "
                           << type.getMemorySpace();
}

/// What holds for descriptors of every kind.
static LogicalResult verifyDescriptor(DescriptorOpInterface op) {
  MemRefType source = op.getSource().getType();
  Type element = op.getType().getElementType();
  if (failed(verifySizes(op, op.getSizes(), op.getType().getShape())) ||
      failed(verifyIsGlobal(op, source)))
    return failure();
  if (source.getElementType() != element)
    return op.emitOpError() << "has tiles of " << element << ", but " << source
                            << " has other elements; make them the same";
  if (Attribute given = op->getAttr(kPeerStrideAttrName)) {
    auto stride = dyn_cast<IntegerAttr>(given);
    if (!op.getPeers() || !stride ||
        !llvm::is_contained({1U, 2U, 4U}, stride.getValue().getLimitedValue()))
      return op.emitOpError()
             << "has '" << kPeerStrideAttrName << "' = " << given
             << "; it must be 1, 2 or 4, and needs 'peers'";
  }
  if (op.getOob() == TensorMapOOBKind::OOB_NAN &&
      !isa<Float16Type, BFloat16Type>(element))
    return op.emitOpError()
           << "cannot fill " << element << " with NaN; that needs f16 or bf16";
  return success();
}

LogicalResult WindowDescriptorOp::verify() {
  constexpr int64_t kLimit = 1 << 20;
  MemRefType source = getSource().getType();
  if (source.getRank() < 3 || source.getRank() > 5)
    return emitOpError() << "needs a memref of images, 1 to 3 spatial "
                            "dimensions and channels, but "
                         << source << " has rank " << source.getRank();
  size_t spatial = source.getRank() - 2;
  for (auto [name, count] : {std::pair("places", getPlaces().size()),
                             std::pair("strides", getStrides().size()),
                             std::pair("before", getBefore().size())})
    if (count != spatial)
      return emitOpError() << "has " << count << " numbers for '" << name
                           << "'; it needs one for each spatial dimension of "
                           << source << ", which has " << spatial;
  for (auto [stride, before] : llvm::zip_equal(getStrides(), getBefore())) {
    if (stride < 1 || stride > kLimit)
      return emitOpError() << "has a stride of " << stride
                           << "; it must be from 1 to " << kLimit;
    if (before < -kLimit || before > kLimit)
      return emitOpError() << "has " << before << " for 'before'; it must be "
                           << "from " << -kLimit << " to " << kLimit;
  }
  return verifyDescriptor(*this);
}

LogicalResult GatherDescriptorOp::verify() {
  MemRefType source = getSource().getType();
  if (source.getRank() < 2)
    return emitOpError() << "needs a memref of rank 2 or more, but " << source
                         << " has rank " << source.getRank();
  if (!getTable().getType().isStrided())
    return emitOpError() << "needs a strided table, but has "
                         << getTable().getType();
  return failure(failed(verifyIsGlobal(*this, getTable().getType())) ||
                 failed(verifyDescriptor(*this)));
}

static LogicalResult verifyInterleave(DescriptorOp op) {
  MemRefType source = op.getSource().getType();
  int64_t slice = getSliceBytes(op) * 8 / source.getElementTypeBitWidth();
  if (source.getRank() >= 4 && source.getRank() <= 6 &&
      source.getShape().back() == slice)
    return success();
  return op.emitOpError()
         << "has " << stringifyEnum(op.getInterleave())
         << ", so needs a memref of images, slices, 1 to 3 spatial dimensions "
            "and "
         << slice << " channels, but has " << source;
}

LogicalResult DescriptorOp::verify() {
  if (getSliceBytes(*this) != 0)
    return failure(failed(verifyDescriptor(*this)) ||
                   failed(verifyInterleave(*this)));
  MemRefType source = getSource().getType();
  DescriptorType type = getType();
  if (failed(verifyHasLayout([&] { return emitOpError(); }, source)) ||
      failed(verifyDescriptor(*this)))
    return failure();
  // Along a dimension of size 1, any stride is as good as 1.
  if (std::optional<Layout> given = type.getLayout();
      given && hasLayout(source, *given) == false &&
      source.getShape().take_back(2)[*given == Layout::RowMajor] != 1)
    return emitOpError() << "says " << stringifyEnum(*given) << ", but "
                         << source << " is not; drop the word, or correct it";
  return success();
}

LogicalResult RingOp::inferReturnTypes(MLIRContext *context,
                                       std::optional<Location> location,
                                       Adaptor adaptor,
                                       SmallVectorImpl<Type> &types) {
  SmallVector<TileType> tiles;
  for (Type type : adaptor.getDescriptors().getTypes()) {
    auto descriptor = dyn_cast<DescriptorType>(type);
    if (!descriptor)
      return emitOptionalError(location, "a ring takes descriptors, not ",
                               type);
    tiles.push_back(TileType::getChecked(
        location.value_or(UnknownLoc::get(context)), context,
        descriptor.getShape(), descriptor.getElementType(),
        descriptor.getLayout()));
    if (!tiles.back())
      return failure();
  }
  if (tiles.empty())
    return emitOptionalError(location, "a ring needs at least one descriptor");
  types.push_back(RingType::get(context, tiles));
  return success();
}

LogicalResult RingLoadOp::verify() {
  size_t tiles = getRing().getType().getTiles().size();
  if (getIndices().size() != tiles)
    return emitOpError() << "has " << getIndices().size()
                         << " lists of indices, but a stage has " << tiles
                         << " tiles";
  if (auto ring = getRing().getDefiningOp<RingOp>())
    for (auto [descriptor, indices] :
         llvm::zip(ring.getDescriptors(), getIndices()))
      if (failed(verifyIndices(*this, descriptor, indices)))
        return failure();
  return success();
}

YieldOp lane::findYield(Region &region) {
  Block &body = region.front();
  return body.empty() ? YieldOp() : dyn_cast<YieldOp>(body.back());
}

LogicalResult lane::verifyIsPerThread(Operation *op) {
  WalkResult walk = op->getRegion(0).walk([&](Operation *inner) -> WalkResult {
    if (isa<TileOpInterface, CrossLaneOpInterface>(inner))
      return inner->emitOpError()
             << "involves other threads, so it cannot be in a "
             << op->getName().getStringRef() << "; compute it before";
    return success();
  });
  return failure(walk.wasInterrupted());
}

LogicalResult RingStreamOp::verifyRegions() {
  Type index = IndexType::get(getContext());
  if (!llvm::equal(getBody().getArgumentTypes(), ArrayRef(index)))
    return emitOpError("region must take one index, the number of the load");
  YieldOp yield = findYield(getBody());
  if (!yield ||
      !llvm::all_of(yield.getOperandTypes(), llvm::IsaPred<IndexType>))
    return emitOpError("region must end in a lane.yield of indices");
  if (getRing().getDefiningOp<RingStreamOp>())
    return emitOpError("takes a stream; give it the ring itself");
  auto ring = getRing().getDefiningOp<RingOp>();
  if (!ring)
    return verifyIsPerThread(*this);
  int64_t needed = 0;
  for (Value descriptor : ring.getDescriptors()) {
    auto source = descriptor.getDefiningOp<DescriptorOpInterface>();
    if (!source)
      return verifyIsPerThread(*this);
    needed += source.getSource().getType().getRank();
  }
  if (yield.getNumOperands() != needed)
    return emitOpError() << "yields " << yield.getNumOperands()
                         << " indices, but the memrefs of its ring need "
                         << needed;
  return verifyIsPerThread(*this);
}

LogicalResult RingWaitOp::inferReturnTypes(MLIRContext *,
                                           std::optional<Location> location,
                                           Adaptor adaptor,
                                           SmallVectorImpl<Type> &types) {
  auto ring = dyn_cast<RingType>(adaptor.getRing().getType());
  if (!ring)
    return emitOptionalError(location, "only a !lane.ring can be waited for");
  llvm::append_range(types, ring.getTiles());
  return success();
}

LogicalResult MmaOp::readProperties(DialectBytecodeReader &reader,
                                    OperationState &state) {
  auto &own = state.getOrAddProperties<Properties>();
  return failure(failed(reader.readOptionalAttribute(own.transpose_a)) ||
                 failed(reader.readOptionalAttribute(own.transpose_b)) ||
                 (FormatVersion::of(reader) > 1 &&
                  (failed(reader.readOptionalAttribute(own.tf32)) ||
                   failed(reader.readOptionalAttribute(own.fp4)))));
}

void MmaOp::writeProperties(DialectBytecodeWriter &writer) {
  writer.writeOptionalAttribute(getProperties().transpose_a);
  writer.writeOptionalAttribute(getProperties().transpose_b);
  writer.writeOptionalAttribute(getProperties().tf32);
  writer.writeOptionalAttribute(getProperties().fp4);
}

static LogicalResult verifySparse(MmaOp op) {
  TileType a = op.getA().getType(), b = op.getB().getType(),
           meta = cast<TileType>(op.getMeta().getType());
  if (!isa<Float16Type, BFloat16Type>(a.getElementType()) ||
      !meta.getElementType().isInteger(16))
    return op.emitOpError() << "has sparse values of " << a.getElementType()
                            << " and metadata of " << meta.getElementType()
                            << "; use f16 or bf16, and i16";
  if (op.getKDimension(0) != 1)
    return op.emitOpError("cannot transpose a sparse A; compress it along K");
  unsigned kOfB = op.getKDimension(1);
  int64_t m = op.getType().getShape()[0], n = op.getType().getShape()[1];
  for (int64_t k : {128, 256})
    if (agree(a.getShape(), {m, k / 2}) &&
        agree(meta.getShape(), {m, k / 16}) &&
        agree({b.getShape()[1 - kOfB], b.getShape()[kOfB]}, {n, k}))
      return success();
  return op.emitOpError() << "has " << a << ", " << b << ", " << op.getType()
                          << " and " << meta << "; they must be [M,K/2], "
                          << (kOfB ? "[N,K]" : "[K,N]")
                          << ", [M,N] and [M,K/16], for a K of 128 or 256";
}

static LogicalResult verifyScaled(MmaOp op) {
  auto types =
      llvm::map_to_vector(op.getExtras().getTypes(), llvm::CastTo<TileType>);
  Type element = op.getA().getType().getElementType();
  if (!(op.getFp4() ? element.isInteger(8)
                    : isa<Float8E4M3FNType, Float8E5M2Type>(element)) ||
      types.size() != 2 || !llvm::all_of(types, [](TileType own) {
        return isa<Float8E8M0FNUType>(own.getElementType());
      }))
    return op.emitOpError("needs two scales of f8E8M0FNU, for operands of "
                          "f8E4M3FN, f8E5M2, or with fp4 of i8");
  if (op.getKDimension(0) != 1 || op.getKDimension(1) != 1)
    return op.emitOpError("cannot transpose an operand that has scales");
  ArrayRef<int64_t> shape = op.getType().getShape();
  for (int64_t k : {128, 256})
    if (llvm::all_of(llvm::seq(2), [&](int side) {
          return agree(cast<TileType>(op.getOperand(side).getType()).getShape(),
                       {shape[side], op.getFp4() ? k / 2 : k}) &&
                 agree(types[side].getShape(), {k / 32, shape[side]});
        }))
      return success();
  return op.emitOpError()
         << "has " << op.getOperandTypes() << "; they must be "
         << (op.getFp4() ? "[M,K/2], [N,K/2]" : "[M,K], [N,K]")
         << ", [M,N], [K/32,M] and [K/32,N], for a K of 128 or 256";
}

LogicalResult MmaOp::verify() {
  TileType a = getA().getType(), b = getB().getType();
  Type element = a.getElementType(), sum = getType().getElementType();
  if (a.getShape()[0] == 1 || b.getShape()[0] == 1)
    return emitOpError("cannot multiply a tile of one row; read it with "
                       "lane.tile_to_acc");
  if (element != b.getElementType())
    return emitOpError() << "multiplies " << element << " by "
                         << b.getElementType() << "; both need the same type";
  if (!fitsTile(element))
    return emitOpError() << "cannot multiply tiles of " << element
                         << "; unpack them with lane.tile_to_acc first";
  if (Type needed =
          getFp4() ? Float32Type::get(getContext()) : getSumType(element);
      sum != needed)
    return emitOpError() << "cannot add products of " << element << " to "
                         << sum << "; use "
                         << llvm::formatv("{0}", needed).str();
  if (getTf32() && !element.isF32())
    return emitOpError() << "says tf32, but multiplies " << element
                         << "; that word is for tiles of f32";
  if (getExtras().size() > 1 || getFp4())
    return verifyScaled(*this);
  if (getMeta())
    return verifySparse(*this);
  unsigned kOfA = getKDimension(0), kOfB = getKDimension(1);
  if (agree(a.getShape()[kOfA], b.getShape()[kOfB]) &&
      agree({a.getShape()[1 - kOfA], b.getShape()[1 - kOfB]},
            getType().getShape()))
    return success();
  return emitOpError() << "has " << a << ", " << b << " and " << getType()
                       << "; they must be " << (kOfA ? "[M,K]" : "[K,M]")
                       << ", " << (kOfB ? "[N,K]" : "[K,N]") << " and [M,N]";
}

LogicalResult InTurnOp::verifyRegions() {
  YieldOp yield = findYield(getBody());
  if (getBody().getNumArguments() != 0 || !yield ||
      !llvm::equal(yield.getOperandTypes(), getResultTypes()))
    return emitOpError() << "region must take no arguments, and end in a "
                            "lane.yield of ("
                         << getResultTypes() << ")";
  for (Operation &inner : getBody().front())
    if (!isa<RingWaitOp, MmaOp, AccSplatOp>(inner) &&
        !isMemoryEffectFree(&inner))
      return inner.emitOpError(
          "may wait for other subgroups or touch memory, so it cannot be in a "
          "lane.in_turn; move it before or after");
  return success();
}
