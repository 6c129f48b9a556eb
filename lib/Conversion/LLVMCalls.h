//===- LLVMCalls.h - Intrinsics and inline assembly -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_CONVERSION_LLVMCALLS_H
#define LANEWISE_LIB_CONVERSION_LLVMCALLS_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Builders.h"

namespace mlir::lane {

inline Value makePointer(ImplicitLocOpBuilder &b, Value address,
                         unsigned space) {
  return LLVM::IntToPtrOp::create(
      b, LLVM::LLVMPointerType::get(b.getContext(), space), address);
}

/// Calls an intrinsic that MLIR has no op for. Null if there is no `result`.
inline Value callIntrinsic(ImplicitLocOpBuilder &b, const Twine &name,
                           ValueRange arguments, Type result = {}) {
  if (result)
    return LLVM::CallIntrinsicOp::create(b, result, b.getStringAttr(name),
                                         arguments)
        .getResult(0);
  LLVM::CallIntrinsicOp::create(b, b.getStringAttr(name), arguments);
  return {};
}

inline SmallVector<Value, 2> getFields(ImplicitLocOpBuilder &b,
                                       Value structure) {
  SmallVector<Value, 2> fields;
  auto type = cast<LLVM::LLVMStructType>(structure.getType());
  for (int64_t number : llvm::seq<int64_t>(type.getBody().size()))
    fields.push_back(LLVM::ExtractValueOp::create(b, structure, number));
  return fields;
}

inline SmallVector<Value, 2>
callAssembly(ImplicitLocOpBuilder &b, const Twine &text, StringRef constraints,
             ValueRange inputs = {}, TypeRange outputs = {},
             bool hasSideEffects = true) {
  SmallVector<Type> types(outputs);
  if (outputs.size() > 1)
    types = {LLVM::LLVMStructType::getLiteral(b.getContext(), types)};
  auto op = LLVM::InlineAsmOp::create(
      b, types, inputs, text.str(), constraints, hasSideEffects,
      /*is_align_stack=*/false, LLVM::TailCallKind::None,
      LLVM::AsmDialectAttr(), ArrayAttr());
  return outputs.size() > 1 ? getFields(b, op.getRes())
                            : SmallVector<Value, 2>(op->getResults());
}

} // namespace mlir::lane

#endif // LANEWISE_LIB_CONVERSION_LLVMCALLS_H
