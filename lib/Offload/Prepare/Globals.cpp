//===- Globals.cpp - State that lasts from call to call -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Views.h"
#include "Offload/Prepare/Foreign.h"
#include "Offload/Prepare/Selection.h"
#include "Offload/Prepare/Steps.h"
#include "lanewise/Dialect/LaneOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// A scalar is kept as a tensor of no dimensions.
static RankedTensorType toTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? tensor : RankedTensorType::get({}, type);
}

/// The first value of `global`. One that has none starts at zero.
static FailureOr<ElementsAttr> findElements(ml_program::GlobalOp global) {
  Type type = global.getType();
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (tensor ? !tensor.hasStaticShape() || tensor.getEncoding() ||
                   !tensor.getElementType().isIntOrIndexOrFloat()
             : !type.isIntOrIndexOrFloat())
    return global.emitOpError()
           << "holds " << type
           << "; offloading needs a number, or a dense tensor of numbers with "
              "static sizes";
  auto value = dyn_cast<TypedAttr>(
      global.getValue().value_or(Builder(global).getZeroAttr(type)));
  if (!value || value.getType() != type ||
      !isa<ElementsAttr, IntegerAttr, FloatAttr>(value))
    return global.emitOpError()
           << "has no value of its own type in this module; give it one, or "
              "pass it as an argument";
  return tensor ? cast<ElementsAttr>(value)
                : DenseElementsAttr::get(toTensor(type), Attribute(value));
}

static Value getMemory(CodeBuilder &b, ml_program::GlobalOp global) {
  RankedTensorType type = toTensor(global.getType());
  return DeviceGlobalOp::create(
      b, MemRefType::get(type.getShape(), type.getElementType()),
      global.getName());
}

static LogicalResult convertUse(Operation *op, ml_program::GlobalOp global,
                                ElementsAttr first) {
  CodeBuilder b(op->getLoc(), op);
  bool isScalar = !isa<TensorType>(global.getType());
  if (auto store = dyn_cast<ml_program::GlobalStoreOp>(op)) {
    Value value = store.getValue();
    if (isScalar)
      value = tensor::FromElementsOp::create(b, first.getType(), value);
    writeTensor(b, value, getMemory(b, global));
  } else if (isa<ml_program::GlobalLoadOp, ml_program::GlobalLoadConstOp>(op)) {
    Value value = global.getIsMutable() ? readTensor(b, getMemory(b, global))
                                        : arith::ConstantOp::create(b, first);
    if (isScalar)
      value = tensor::ExtractOp::create(b, value, ValueRange());
    op->replaceAllUsesWith(ValueRange(value));
  } else {
    return op->emitOpError("cannot be offloaded; use ml_program.global_load "
                           "and global_store, in a func.func");
  }
  op->erase();
  return success();
}

LogicalResult offload::convertGlobals(ModuleOp module) {
  auto globals = llvm::to_vector(module.getOps<ml_program::GlobalOp>());
  if (globals.empty())
    return success();
  SymbolTable symbols(module);
  SymbolUsers users(module);
  for (ml_program::GlobalOp global : globals) {
    auto own = llvm::filter_to_vector(users.of(global), std::not_fn(isLeft));
    bool stays = users.of(global).empty()
                     ? isLeft(global)
                     : own.size() != users.of(global).size();
    if (stays && global.getIsMutable()) {
      // There is one state, so it stays where the other functions have it.
      for (Operation *user : own)
        hold(user, symbols);
    } else if (!own.empty()) {
      std::optional<ElementsAttr> first = findElements(global);
      if (!first)
        return failure();
      for (Operation *user : own)
        if (failed(convertUse(user, global, *first)))
          return failure();
      CodeBuilder b(global.getLoc(), global);
      ShapedType type = first->getShapedType();
      if (global.getIsMutable())
        memref::GlobalOp::create(
            b, global.getName(), b.getStringAttr("private"),
            MemRefType::get(type.getShape(), type.getElementType()), *first,
            /*constant=*/false, b.getI64IntegerAttr(kVectorBytes));
    }
    if (!stays)
      global.erase();
  }
  return success();
}
