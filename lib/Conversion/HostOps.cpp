//===- HostOps.cpp - Host ops, as calls of the runtime --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/HostOps.h"

#include "Support/CodeBuilder.h"
#include "Support/MemRefs.h"
#include "Support/RuntimeCall.h"
#include "lanewise/Dialect/LaneOps.h"
#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;

namespace {
class HostConverter {
public:
  explicit HostConverter(ModuleOp module)
      : b(module.getLoc(), module.getContext()), symbols(module),
        converter(module.getContext()),
        pointer(b.getType<LLVM::LLVMPointerType>()) {}

  void convert(Operation *op);

private:
  Value wrap(Value address, MemRefType type, Value size = {});
  Value countMultiprocessors();
  Value convert(WorkspaceOp op);
  Value copyToDevice(Operation *op, FlatSymbolRefAttr name);

  CodeBuilder b;
  SymbolTable symbols;
  LLVMTypeConverter converter;
  Type pointer;
  DenseSet<Operation *> marked;
  DenseMap<Attribute, LLVM::GlobalOp> handles;
};
} // namespace

/// `size` is that of a memref of one dynamic dimension.
Value HostConverter::wrap(Value address, MemRefType type, Value size) {
  auto shaped = size ? MemRefType::get(0, type.getElementType()) : type;
  auto descriptor = MemRefDescriptor::fromStaticShape(b, b.getLoc(), converter,
                                                      shaped, address);
  if (size)
    descriptor.setSize(b, b.getLoc(), 0, size);
  return UnrealizedConversionCastOp::create(b, type, Value(descriptor))
      .getResult(0);
}

Value HostConverter::countMultiprocessors() {
  return callRuntime(b, "lanewise_count_multiprocessors", {}, b.getI64Type());
}

Value HostConverter::convert(WorkspaceOp op) {
  auto function = op->getParentOfType<FunctionOpInterface>();
  if (marked.insert(function).second) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(&function.front());
    Value mark =
        callRuntime(b, "lanewise_count_workspaces", {}, b.getI64Type());
    for (Block &block : function.getFunctionBody())
      if (block.getTerminator()->hasTrait<OpTrait::ReturnLike>()) {
        b.setInsertionPoint(block.getTerminator());
        callRuntime(b, "lanewise_release_workspaces", mark);
      }
  }
  Value bytes = b.of(op.getBytes()).toI64();
  return wrap(callRuntime(b, "lanewise_take_workspace", bytes, pointer),
              op.getType(), bytes);
}

Value HostConverter::copyToDevice(Operation *op, FlatSymbolRefAttr name) {
  LLVM::GlobalOp &handle = handles[name];
  if (!handle) {
    OpBuilder detached(b.getContext());
    handle = LLVM::GlobalOp::create(
        detached, b.getLoc(), b.getI64Type(), /*isConstant=*/false,
        LLVM::Linkage::Internal, (name.getValue() + "_copies").str(),
        b.getI64IntegerAttr(0));
    symbols.insert(handle);
  }
  auto type = cast<MemRefType>(op->getResult(0).getType());
  Value global = memref::GetGlobalOp::create(b, type, name.getValue()),
        data = LLVM::IntToPtrOp::create(
            b, pointer,
            Value(
                b.of(memref::ExtractAlignedPointerAsIndexOp::create(b, global))
                    .toI64()));
  int64_t bytes = type.getNumElements() *
                  int64_t(llvm::PowerOf2Ceil(getBufferBytes(
                      op, MemRefType::get({}, type.getElementType()))));
  return wrap(callRuntime(b, "lanewise_copy_constant",
                          {LLVM::AddressOfOp::create(b, handle), data,
                           b.index(bytes).toI64()},
                          pointer),
              type);
}

void HostConverter::convert(Operation *op) {
  b.setInsertionPoint(op);
  b.setLoc(op->getLoc());
  Value result =
      TypeSwitch<Operation *, Value>(op)
          .Case([&](WorkspaceOp typed) { return convert(typed); })
          .Case<DeviceConstantOp, DeviceGlobalOp>(
              [&](auto typed) { return copyToDevice(op, typed.getNameAttr()); })
          .Case([&](ResidentClustersOp typed) {
            Value size = b.of(typed.getSize()).toI64();
            return b
                .of(callRuntime(b, "lanewise_count_clusters",
                                {size, countMultiprocessors()}, b.getI64Type()))
                .toIndex();
          })
          .Default([&](Operation *) {
            return b.of(countMultiprocessors()).toIndex();
          });
  op->replaceAllUsesWith(ValueRange(result));
  op->erase();
}

LogicalResult lane::convertHostOps(Operation *root, Operation *scope) {
  SmallVector<Operation *> ops;
  root->walk([&](Operation *op) {
    if (isa<WorkspaceOp, DeviceConstantOp, DeviceGlobalOp, MultiprocessorsOp,
            ResidentClustersOp>(op))
      ops.push_back(op);
  });
  DenseMap<Operation *, std::unique_ptr<HostConverter>> converters;
  for (Operation *op : ops) {
    auto module = op->getParentOfType<ModuleOp>();
    if (op->getParentOfType<gpu::GPUModuleOp>() ||
        op->getParentOfType<gpu::LaunchOp>() ||
        !op->getParentOfType<FunctionOpInterface>())
      return op->emitOpError("runs only in a host function; pass its result to "
                             "the kernel as an argument");
    if (!module || !scope->isAncestor(module))
      return op->emitOpError("needs a declaration in its module; run this pass "
                             "on the module, and not on the function");
    std::unique_ptr<HostConverter> &converter = converters[module];
    if (!converter)
      converter = std::make_unique<HostConverter>(module);
    converter->convert(op);
  }
  return success();
}
