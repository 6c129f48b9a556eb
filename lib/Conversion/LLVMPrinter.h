//===- LLVMPrinter.h - What the two vendors' printers share -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_CONVERSION_LLVMPRINTER_H
#define LANEWISE_LIB_CONVERSION_LLVMPRINTER_H

#include "Collectives/Printer.h"
#include "Conversion/LLVMCalls.h"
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
  static Value call(ValueBuilder &builder, StringRef name, ValueRange arguments,
                    Type result = {}) {
    return callIntrinsic(builder, name, arguments,
                         result ? result : builder.getI32Type());
  }
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_CONVERSION_LLVMPRINTER_H
