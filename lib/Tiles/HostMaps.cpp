//===- HostMaps.cpp - The launches of internal kernels --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/HostMaps.h"

#include "Runtime/MapRequest.h"
#include "Support/CodeBuilder.h"
#include "Support/RuntimeCall.h"
#include "Tiles/MapCodes.h"
#include "Tiles/Notes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;

/// On a map's argument, a list. First come the number of its memref, whether
/// that is column-major, and the fields of its request from the type to the
/// box. Then each spatial dimension of a window has its stride, its padding and
/// the recipe of its places.
constexpr StringLiteral kRequestAttrName = "lane_tile.map";
constexpr unsigned kMapWords = 16, kMostDimensions = 5, kAlignment = 64;
constexpr int64_t kLongestStride = 8;

/// The number of the argument of an internal kernel that `value` is.
static std::optional<unsigned> findArgument(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  auto kernel =
      argument ? dyn_cast<gpu::GPUFuncOp>(argument.getOwner()->getParentOp())
               : nullptr;
  if (!kernel || !notes::kInternal.isOn(kernel) ||
      !argument.getOwner()->isEntryBlock() ||
      argument.getArgNumber() >= kernel.getNumArguments())
    return std::nullopt;
  return argument.getArgNumber();
}

/// How the host can compute `value`: the number of an argument, or an op's
/// name, attributes and type, and the recipes of its operands. Null if it
/// cannot.
static Attribute findRecipe(Value value, unsigned depth = 0) {
  constexpr unsigned kDeepest = 16;
  Builder b(value.getContext());
  if (std::optional<unsigned> number = findArgument(value))
    return b.getI64IntegerAttr(*number);
  Operation *op = value.getDefiningOp();
  if (!op || depth == kDeepest || op->getNumResults() != 1 || !isPure(op) ||
      !(isa<arith::ArithDialect>(op->getDialect()) ||
        isa<memref::CastOp, memref::DimOp>(op)))
    return {};
  SmallVector<Attribute> parts = {op->getName().getIdentifier(),
                                  op->getAttrDictionary(),
                                  TypeAttr::get(value.getType())};
  for (Value operand : op->getOperands())
    if (!parts.emplace_back(findRecipe(operand, depth + 1)))
      return {};
  return b.getArrayAttr(parts);
}

static Value follow(CodeBuilder &b, Attribute recipe, ValueRange arguments) {
  if (auto number = dyn_cast<IntegerAttr>(recipe))
    return arguments[number.getInt()];
  ArrayRef<Attribute> parts = cast<ArrayAttr>(recipe).getValue();
  OperationState state(b.getLoc(), cast<StringAttr>(parts[0]));
  state.addAttributes(cast<DictionaryAttr>(parts[1]).getValue());
  state.addTypes(cast<TypeAttr>(parts[2]).getValue());
  for (Attribute operand : parts.drop_front(3))
    state.addOperands(follow(b, operand, arguments));
  return b.OpBuilder::create(state)->getResult(0);
}

/// Whether the type shows that a map cannot take the memref.
static bool isIrregular(MemRefType type) {
  auto [strides, offset] = type.getStridesAndOffset();
  int64_t last = std::exchange(strides.back(), offset),
          chunk = plan::kChunkBytes / getBytes(type.getElementType());
  return (ShapedType::isStatic(last) && last != 1) ||
         llvm::any_of(strides, [&](int64_t elements) {
           return ShapedType::isStatic(elements) && elements % chunk != 0;
         });
}

std::string lane::findMapObstacle(Value descriptor, bool stores) {
  auto op = descriptor.getDefiningOp<WindowDescriptorOp>();
  if (!op)
    return hasScatteredLines(descriptor) ? "its rows come from a table" : "";
  MemRefType type = op.getSource().getType();
  if (!findArgument(op.getSource()))
    return "only the host can make its tensor map, and does so for the "
           "arguments of a 'lane.internal' kernel";
  if (isIrregular(type))
    return "its channels are not contiguous, or its pixels do not start at "
           "multiples of 16 bytes";
  int64_t limit = runtime::getCornerLimit(type.getRank());
  for (auto [places, size, stride, before] :
       llvm::zip(op.getPlaces(), type.getShape().drop_front(), op.getStrides(),
                 op.getBefore())) {
    if (!findRecipe(places))
      return "its places are not arithmetic on the kernel's arguments";
    if (stride > kLongestStride)
      return llvm::formatv("it has a stride of more than {0}", kLongestStride);
    int64_t upper = 0;
    if (std::optional<int64_t> count = getConstantIntValue(places);
        count && llvm::isInt<32>(*count) && ShapedType::isStatic(size))
      upper = getUpperCorner(*count, size, stride, before);
    if (std::min(-before, upper) < -limit || std::max(-before, upper) >= limit)
      return llvm::formatv("its first and last places must be from {0} to {1} "
                           "elements past the first and last of the image",
                           -limit, limit - 1);
    if (stores && std::max(before, upper) > 0)
      return "it has places outside the image";
  }
  return "";
}

Value lane::askHostForMap(DescriptorOpInterface op, unsigned width,
                          unsigned lines) {
  std::optional<unsigned> source = findArgument(op.getSource());
  if (!source || !findMapObstacle(op).empty())
    return {};
  auto function = op->getParentOfType<gpu::GPUFuncOp>();
  Builder b(op);
  Type element = getElementType(op);
  bool hasNaN = op.getOob() == TensorMapOOBKind::OOB_NAN;
  unsigned bytes = getBytes(element), number = function.getNumArguments();
  auto interleave = unsigned(op.getInterleave());
  std::array<unsigned, 2> box = getMapBox(width, lines, interleave);
  SmallVector<Attribute> request = {b.getDenseI64ArrayAttr(
      {*source,
       op.getType().getLayout() == Layout::ColMajor && !hasScatteredLines(op) &&
           !interleave,
       getMapElementCode(element, bytes, hasNaN, interleave, MapMaker::Driver),
       getMapSwizzleCode(width * bytes), hasNaN, interleave, box[0], box[1]})};
  if (auto window = dyn_cast<WindowDescriptorOp>(*op))
    for (auto [stride, before, places] : llvm::reverse(llvm::zip_equal(
             window.getStrides(), window.getBefore(), window.getPlaces())))
      request.push_back(
          b.getArrayAttr({b.getI64IntegerAttr(stride),
                          b.getI64IntegerAttr(before), findRecipe(places)}));
  NamedAttribute attributes[] = {
      {LLVM::LLVMDialect::getReadonlyAttrName(), b.getUnitAttr()},
      {LLVM::LLVMDialect::getAlignAttrName(), b.getI64IntegerAttr(kAlignment)},
      {kRequestAttrName, b.getArrayAttr(request)}};
  (void)function.insertArgument(number, b.getType<LLVM::LLVMPointerType>(),
                                b.getDictionaryAttr(attributes), op.getLoc());
  return function.getArgument(number);
}

unsigned lane::countHostMaps(gpu::GPUFuncOp kernel) {
  return llvm::count_if(
      llvm::seq(kernel.getNumArguments()), [&](unsigned number) {
        return bool(kernel.getArgAttr(number, kRequestAttrName));
      });
}

/// The first words of a `MapRequest`. The rest are zero.
static Tuple describe(CodeBuilder &b, ArrayRef<Attribute> request,
                      ValueRange arguments) {
  constexpr unsigned kInterleave = 5;
  ArrayRef<int64_t> fields = cast<DenseI64ArrayAttr>(request.front());
  Value memref = arguments[fields[0]];
  auto parts = memref::ExtractStridedMetadataOp::create(b, memref);
  unsigned bytes = getBytes(getElementTypeOrSelf(memref)),
           skipped = fields[kInterleave] != 0;
  Tuple sizes(llvm::reverse(parts.getSizes().drop_back(skipped))),
      strides(llvm::reverse(parts.getStrides().drop_back(skipped)));
  if (fields[1]) {
    std::swap(sizes[0], sizes[1]);
    std::swap(strides[0], strides[1]);
  }
  Tuple words = {
      b.of(parts.getOffset()) * bytes +
          Value(memref::ExtractAlignedPointerAsIndexOp::create(b, memref)),
      b.index(int64_t(sizes.size()))};
  for (int64_t field : fields.drop_front(2))
    words.push_back(b.index(field));
  sizes.resize(kMostDimensions, b.index(0));
  strides.resize(kMostDimensions, b.index(0));
  words.append(sizes);
  for (Value stride : llvm::drop_begin(strides))
    words.push_back(b.of(stride) * bytes);
  for (auto [entry, size] :
       llvm::zip(request.drop_front(), llvm::drop_begin(sizes))) {
    auto slide = cast<ArrayAttr>(entry);
    int64_t stride = cast<IntegerAttr>(slide[0]).getInt(),
            before = cast<IntegerAttr>(slide[1]).getInt();
    words.append({b.index(stride), b.index(-before),
                  getUpperCorner(b.of(follow(b, slide[2], arguments)),
                                 b.of(size), stride, before)});
  }
  return words;
}

void lane::prepareInternalLaunch(gpu::LaunchFuncOp launch,
                                 gpu::GPUFuncOp kernel) {
  CodeBuilder b(launch.getLoc(), launch);
  auto type = LLVM::LLVMArrayType::get(
      b.getI64Type(), sizeof(runtime::MapRequest) / sizeof(uint64_t));
  for (unsigned number : llvm::seq(kernel.getNumArguments())) {
    auto request = kernel.getArgAttrOfType<ArrayAttr>(number, kRequestAttrName);
    if (!request)
      continue;
    auto start = ImplicitLocOpBuilder::atBlockBegin(
        b.getLoc(), &launch->getParentOfType<FunctionOpInterface>().front());
    Value place = LLVM::AllocaOp::create(
        start, b.getType<LLVM::LLVMPointerType>(), type,
        LLVM::ConstantOp::create(start, b.getI32Type(), 1), kAlignment);
    Value words = LLVM::ZeroOp::create(b, type);
    for (auto [at, word] : llvm::enumerate(
             describe(b, request.getValue(), launch.getKernelOperands())))
      words = LLVM::InsertValueOp::create(b, words, Value(b.of(word).toI64()),
                                          ArrayRef<int64_t>(int64_t(at)));
    LLVM::StoreOp::create(b, words, place);
    callRuntime(b, "lanewise_encode_map", place);
    launch.getKernelOperandsMutable().append(Value(LLVM::LoadOp::create(
        b, LLVM::LLVMArrayType::get(b.getI64Type(), kMapWords), place)));
  }
  callRuntime(b, "lanewise_start_early", {});
}
