//===- NvidiaFaults.h - Ways around faults on the way to SASS ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_BACKEND_NVIDIAFAULTS_H
#define LANEWISE_LIB_BACKEND_NVIDIAFAULTS_H

#include "llvm/ADT/StringRef.h"

namespace llvm {
class Module;
} // namespace llvm

namespace mlir::lane {

/// The back end turns a load of 128 bytes or more that is only stored into a
/// copy at the place of the store, past any barrier or write between the two.
/// This hides each such pair from it.
void keepLoadsInPlace(llvm::Module &module);

/// Mends the `ptx` that LLVM has made of `module`, where it says less than the
/// module does, or where NVIDIA's assembler would misread it.
std::string repairPtx(const llvm::Module &module, llvm::StringRef ptx);

} // namespace mlir::lane

#endif // LANEWISE_LIB_BACKEND_NVIDIAFAULTS_H
