//===- Instruments.h - MLIR's flags for passes and remarks ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_TOOLS_INSTRUMENTS_H
#define LANEWISE_TOOLS_INSTRUMENTS_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/CommandLine.h"

namespace mlir {
class MLIRContext;
} // namespace mlir

namespace mlir::lane {

/// Declares the flags by which `mlir-opt` prints IR, times passes and writes
/// reproducers. `--help` shows the main ones in `category`.
void registerInstrumentOptions(llvm::cl::OptionCategory &category);

/// Gives `context` the remark engine that the flags ask for.
LogicalResult enableRemarks(MLIRContext &context);

/// The file that takes the remarks; empty if there is none.
std::string getRemarkPath();

} // namespace mlir::lane

#endif // LANEWISE_TOOLS_INSTRUMENTS_H
