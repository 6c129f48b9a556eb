//===- LLVMPrinter.h - What the two vendors' printers share -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_CONVERSION_LLVMPRINTER_H
#define LANEWISE_LIB_CONVERSION_LLVMPRINTER_H

#include "Transforms/Printer.h"
#include "mlir/Conversion/ArithCommon/AttrToLLVMConverter.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::lane {

class LLVMPrinter : public Printer {
public:
  Value pickNumber(ValueBuilder &builder, bool isMax, Value lhs, Value rhs,
                   arith::FastMathFlags fastmath) const final {
    LLVM::FastmathFlags flags =
        arith::convertArithFastMathFlagsToLLVM(fastmath);
    if (isMax)
      return LLVM::MaxNumOp::create(builder, lhs, rhs, flags);
    return LLVM::MinNumOp::create(builder, lhs, rhs, flags);
  }

protected:
  /// Calls an intrinsic that MLIR has no op for.
  static Value call(ValueBuilder &builder, StringRef name, ValueRange arguments,
                    Type result = {}) {
    return LLVM::CallIntrinsicOp::create(builder,
                                         result ? result : builder.getI32Type(),
                                         builder.getStringAttr(name), arguments)
        .getResult(0);
  }
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_CONVERSION_LLVMPRINTER_H
