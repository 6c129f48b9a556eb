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

using namespace mlir;
using namespace mlir::lane;

/// On a map's argument: that of its memref, whether that is column-major, and
/// the fields of its request from the type to the box.
constexpr StringLiteral kRequestAttrName = "lane_tile.map";
constexpr unsigned kWords = sizeof(runtime::MapRequest) / sizeof(uint64_t),
                   kMostDimensions = 5, kAlignment = 64;

static Type getMapType(Builder &b) {
  return LLVM::LLVMArrayType::get(b.getI64Type(), kWords);
}

Value lane::askHostForMap(const Kernel &kernel, DescriptorOpInterface op,
                          unsigned width, unsigned lines) {
  auto function = dyn_cast<gpu::GPUFuncOp>(kernel.getOp());
  auto source = dyn_cast<BlockArgument>(op.getSource());
  if (!notes::kInternal.isOn(kernel.getOp()) || !source ||
      !llvm::is_contained(
          function.getArguments().take_front(function.getNumArguments()),
          source))
    return {};
  Builder b(op);
  Type element = getElementType(op);
  bool hasNaN = op.getOob() == TensorMapOOBKind::OOB_NAN;
  unsigned bytes = getBytes(element), number = function.getNumArguments();
  NamedAttribute attributes[] = {
      {LLVM::LLVMDialect::getReadonlyAttrName(), b.getUnitAttr()},
      {LLVM::LLVMDialect::getAlignAttrName(), b.getI64IntegerAttr(kAlignment)},
      {kRequestAttrName,
       b.getDenseI64ArrayAttr(
           {source.getArgNumber(), op.getType().getLayout() == Layout::ColMajor,
            getMapElementCode(element, bytes, hasNaN, MapMaker::Driver),
            getMapSwizzleCode(width * bytes), hasNaN, width, lines})}};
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

/// The words of a `MapRequest`.
static Tuple describe(CodeBuilder &b, Value memref, bool isColMajor,
                      ArrayRef<int64_t> fields) {
  auto parts = memref::ExtractStridedMetadataOp::create(b, memref);
  unsigned bytes = getBytes(getElementTypeOrSelf(memref));
  Tuple sizes(llvm::reverse(parts.getSizes())),
      strides(llvm::reverse(parts.getStrides()));
  if (isColMajor) {
    std::swap(sizes[0], sizes[1]);
    std::swap(strides[0], strides[1]);
  }
  Tuple words = {
      b.of(parts.getOffset()) * bytes +
          Value(memref::ExtractAlignedPointerAsIndexOp::create(b, memref)),
      b.index(int64_t(sizes.size()))};
  for (int64_t field : fields)
    words.push_back(b.index(field));
  sizes.resize(kMostDimensions, b.index(0));
  words.append(sizes);
  for (Value stride : llvm::drop_begin(strides))
    words.push_back(b.of(stride) * bytes);
  return words;
}

void lane::prepareInternalLaunch(gpu::LaunchFuncOp launch,
                                 gpu::GPUFuncOp kernel) {
  CodeBuilder b(launch.getLoc(), launch);
  Type type = getMapType(b);
  for (unsigned number : llvm::seq(kernel.getNumArguments())) {
    auto request =
        kernel.getArgAttrOfType<DenseI64ArrayAttr>(number, kRequestAttrName);
    if (!request)
      continue;
    auto start = ImplicitLocOpBuilder::atBlockBegin(
        b.getLoc(), &launch->getParentOfType<FunctionOpInterface>().front());
    Value place = LLVM::AllocaOp::create(
        start, b.getType<LLVM::LLVMPointerType>(), type,
        LLVM::ConstantOp::create(start, b.getI32Type(), 1), kAlignment);
    Value words = LLVM::ZeroOp::create(b, type);
    for (auto [at, word] : llvm::enumerate(
             describe(b, launch.getKernelOperand(request[0]), request[1],
                      request.asArrayRef().drop_front(2))))
      words = LLVM::InsertValueOp::create(b, words, Value(b.of(word).toI64()),
                                          ArrayRef<int64_t>(int64_t(at)));
    LLVM::StoreOp::create(b, words, place);
    callRuntime(b, "lanewise_encode_map", place);
    launch.getKernelOperandsMutable().append(
        Value(LLVM::LoadOp::create(b, type, place)));
  }
  callRuntime(b, "lanewise_start_early", {});
}
