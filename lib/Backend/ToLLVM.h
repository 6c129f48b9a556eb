//===- ToLLVM.h - From lowered kernels and host code to LLVM IR -*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_BACKEND_TOLLVM_H
#define LANEWISE_LIB_BACKEND_TOLLVM_H

#include "lanewise/Target/Target.h"
#include "mlir/IR/BuiltinOps.h"

namespace llvm {
class LLVMContext;
class Module;
} // namespace llvm

namespace mlir::lane {

/// Host code calls this with the message of an assertion that fails.
constexpr StringLiteral kAssertionFunction = "lanewise_fail_assertion";

void registerTranslationDialects(DialectRegistry &registry);

/// Converts and translates the one `gpu.module` in `container`, which has been
/// through `lane-lower`. Null after an error. With `forSimulator`, the result
/// has source locations and checks of each index.
std::unique_ptr<llvm::Module>
translateDevice(ModuleOp container, const Target &target, bool forSimulator,
                llvm::LLVMContext &context, bool withLineTables);

/// The same for host code, whose kernels have become `gpu.binary` ops.
std::unique_ptr<llvm::Module> translateHost(ModuleOp module, bool forSimulator,
                                            llvm::LLVMContext &context);

} // namespace mlir::lane

#endif // LANEWISE_LIB_BACKEND_TOLLVM_H
