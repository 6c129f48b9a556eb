//===- TileOps.cpp - Ops that load and multiply tiles ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// `lane-lower` runs these verifiers again once it knows every size.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Interleave.h"
#include "Dialect/Kinds.h"
#include "Dialect/LaneBytecode.h"
#include "Dialect/PeerStride.h"
#include "Dialect/Spaces.h"
#include "Dialect/TileElements.h"
#include "lanewise/Dialect/LaneOps.h"
#include "lanewise/Dialect/Layout.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMAttrs.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;

static bool agree(ArrayRef<int64_t> first, ArrayRef<int64_t> second) {
  return succeeded(verifyCompatibleShape(first, second));
}

static LogicalResult verifySizes(Operation *op, ValueRange sizes,
                                 ArrayRef<int64_t> shape) {
  size_t open = llvm::count_if(shape, ShapedType::isDynamic);
  if (sizes.size() == open)
    return success();
  return op->emitOpError() << "has " << sizes.size()
                           << " size operands; it needs one for each '?' of "
                              "its result, which has "
                           << open;
}

static LogicalResult verifyIndices(Operation *op, Value descriptor,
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

/// The terminator of `region`, if it is a `lane.yield`.
static YieldOp findYield(Region &region) {
  Block &body = region.front();
  return body.empty() ? YieldOp() : dyn_cast<YieldOp>(body.back());
}

/// For a region that each thread runs on its own.
static LogicalResult verifyIsPerThread(Operation *op) {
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

/// Whether the shapes agree, and `narrow` has the elements of `wide` or
/// narrower floats.
template <typename Wide, typename Narrow>
static bool isNarrowing(Wide wide, Narrow narrow) {
  Type from = wide.getElementType(), to = narrow.getElementType();
  return agree(wide.getShape(), narrow.getShape()) &&
         (from == to ||
          (isa<FloatType>(from) && isa<FloatType>(to) &&
           from.getIntOrFloatBitWidth() > to.getIntOrFloatBitWidth()));
}

template <typename To>
static LogicalResult verifyNarrowing(Operation *op, AccType from, To to) {
  if (isNarrowing(from, to))
    return success();
  return op->emitOpError() << "cannot store " << from << " in " << to
                           << "; it needs the same shape, and the same "
                              "elements or narrower floats";
}

template <typename From>
static LogicalResult verifyWidening(Operation *op, From from, AccType to) {
  if (isNarrowing(to, from))
    return success();
  return op->emitOpError() << "cannot read " << from << " as " << to
                           << "; it needs the same shape, and the same "
                              "elements or wider floats";
}

LogicalResult AccToTileOp::verify() {
  return verifyNarrowing(*this, getValue().getType(), getType());
}

LogicalResult TileToAccOp::verify() {
  return verifyWidening(*this, getTile().getType(), getType());
}

LogicalResult AccSplatOp::verify() {
  return verifySizes(*this, getSizes(), getType().getShape());
}

static Type getElement(Value value) {
  return cast<AccType>(value.getType()).getElementType();
}

/// If it `repeats`, an op also takes operands with sizes of 1.
static LogicalResult verifyShapes(Operation *op, bool repeats) {
  if (op->getNumOperands() == 0)
    return op->emitOpError("needs at least one accumulator");
  auto result = cast<AccType>(op->getResult(0).getType());
  for (Type type : op->getOperandTypes())
    for (auto [size, wanted] :
         llvm::zip(cast<AccType>(type).getShape(), result.getShape()))
      if (!agree(size, wanted) && (!repeats || size != 1))
        return op->emitOpError() << "makes " << result << " of " << type
                                 << "; use lane.acc_broadcast to match shapes";
  return success();
}

LogicalResult AccElementwiseOp::verify() {
  using Kind = MMAElementwiseOp;
  StringRef name = stringifyEnum(getKind());
  size_t arity =
      llvm::is_contained({Kind::NEGATEF, Kind::NEGATES, Kind::EXTF}, getKind())
          ? 1
          : 2;
  if (getValues().size() != arity)
    return emitOpError() << name << " takes " << arity
                         << " operand(s), but has " << getValues().size();
  Type to = getElement(getResult());
  bool onFloats = name.ends_with("f"), widens = getKind() == Kind::EXTF;
  for (Value value : getValues()) {
    Type from = getElement(value);
    if (isa<FloatType>(from) != onFloats || isa<FloatType>(to) != onFloats ||
        (widens ? from.getIntOrFloatBitWidth() >= to.getIntOrFloatBitWidth()
                : from != to))
      return emitOpError() << name << " cannot make " << to << " of " << from
                           << "; it takes "
                           << (onFloats ? "floats" : "integers")
                           << (widens ? " to wider ones" : " of one type");
  }
  return verifyShapes(*this, /*repeats=*/false);
}

/// The region of `op` gets an element of each operand, and then its place.
static LogicalResult verifyElements(Operation *op) {
  Block &body = op->getRegion(0).front();
  SmallVector<Type> types = llvm::map_to_vector(op->getOperands(), getElement);
  types.append(2, IndexType::get(op->getContext()));
  if (llvm::equal(body.getArgumentTypes(), types))
    return success();
  return op->emitOpError() << "region takes ("
                           << TypeRange(body.getArgumentTypes())
                           << "); it needs the elements, then m and n: ("
                           << types << ")";
}

LogicalResult AccForEachOp::verifyRegions() {
  if (getValues().empty())
    return emitOpError("needs at least one accumulator");
  auto first = cast<AccType>(getValues().front().getType());
  for (Type type : getValues().getTypes())
    if (!agree(cast<AccType>(type).getShape(), first.getShape()))
      return emitOpError() << "takes " << first << " and " << type
                           << "; use lane.acc_broadcast to match shapes";
  if (getBody().front().back().getNumOperands() != 0)
    return emitOpError("region yields a value; lane.acc_map takes one");
  return failure(failed(verifyElements(*this)) ||
                 failed(verifyIsPerThread(*this)));
}

LogicalResult AccMapOp::verifyRegions() {
  if (failed(verifyElements(*this)))
    return failure();
  Type element = getElement(getResult());
  YieldOp yield = findYield(getBody());
  if (!yield || !llvm::equal(yield.getOperandTypes(), ArrayRef(element)))
    return emitOpError() << "region must end in a lane.yield of " << element;
  return failure(failed(verifyIsPerThread(*this)) ||
                 failed(verifyShapes(*this, /*repeats=*/true)));
}

/// `op` must give the elements of its operand in `shape`.
static LogicalResult verifyResult(Operation *op, ArrayRef<int64_t> shape) {
  auto type = cast<AccType>(op->getResult(0).getType());
  Type element = getElement(op->getOperand(0));
  if (agree(shape, type.getShape()) && element == type.getElementType())
    return success();
  return op->emitOpError() << "gives " << type << "; it should give "
                           << AccType::get(op->getContext(), shape, element);
}

template <typename OpT>
static LogicalResult verifyAlong(OpT op) {
  if (op.getDim() == MatrixDim::K)
    return op.emitOpError("is over k, but an accumulator has only m and n");
  return verifyKind(op, op.getKind(), getElement(op.getValue()));
}

LogicalResult AccReduceOp::verify() {
  SmallVector<int64_t> shape(getValue().getType().getShape());
  shape[getDim() == MatrixDim::N] = 1;
  return failure(failed(verifyAlong(*this)) ||
                 failed(verifyResult(*this, shape)));
}

LogicalResult AccScanOp::verify() { return verifyAlong(*this); }

LogicalResult AccTransposeOp::verify() {
  ArrayRef<int64_t> shape = getValue().getType().getShape();
  return verifyResult(*this, {shape[1], shape[0]});
}

LogicalResult AccBroadcastOp::verify() {
  AccType from = getValue().getType();
  for (auto [size, wanted] : llvm::zip(from.getShape(), getType().getShape()))
    if ((size != 1 && !agree(size, wanted)) ||
        from.getElementType() != getType().getElementType())
      return emitOpError() << "cannot make " << getType() << " of " << from
                           << "; only a size of 1 can change";
  return verifySizes(*this, getSizes(), getType().getShape());
}

LogicalResult AccExtractOp::verify() {
  AccType from = getValue().getType();
  if (llvm::all_equal({from.getShape()[0], from.getShape()[1], int64_t(1)}))
    return success();
  return emitOpError() << "takes a 1 x 1 accumulator, but got " << from
                       << "; reduce it over m and n first";
}

LogicalResult AccLoadOp::verify() {
  if (failed(verifyWidening(*this, getDescriptor().getType(), getType())))
    return failure();
  return verifyIndices(*this, getDescriptor(), getIndices());
}

LogicalResult AccStoreOp::verify() {
  if (failed(verifyNarrowing(*this, getValue().getType(),
                             getDescriptor().getType())))
    return failure();
  return verifyIndices(*this, getDescriptor(), getIndices());
}

LogicalResult AccAddOp::verify() {
  Type element = getElement(getValue());
  if (!element.isF32() && !element.isF64() && !element.isInteger(32))
    return emitOpError() << "adds " << element << "; it takes f32, f64 or i32";
  if (getDescriptor().getType().getElementType() != element)
    return emitOpError() << "adds " << element << " to "
                         << getDescriptor().getType().getElementType()
                         << "; they must be the same";
  if (bool(getTurn()) != bool(getCounters()))
    return emitOpError("needs both a turn and a counter, or neither");
  size_t rank = getCounters() ? getCounters().getType().getRank() : 0;
  if (getCounterIndices().size() != rank)
    return emitOpError() << "has " << getCounterIndices().size()
                         << " indices for its counter; that needs " << rank;
  return failure(failed(verifyNarrowing(*this, getValue().getType(),
                                        getDescriptor().getType())) ||
                 failed(verifyIndices(*this, getDescriptor(), getIndices())));
}
