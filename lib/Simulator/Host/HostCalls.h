//===- HostCalls.h - The libraries that host code calls ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_HOST_HOSTCALLS_H
#define LANEWISE_LIB_SIMULATOR_HOST_HOSTCALLS_H

#include "Simulator/Host/Streams.h"

namespace mlir::lane::sim {

/// The cells of all arguments, and then zeros.
using Arguments = llvm::ArrayRef<Word>;
using Handler = std::function<Word(Wave &, Arguments)>;

/// What stands for a function of the C library, of the support library, or of
/// the GPU runtime apart from its modules and launches. Null for any other.
Handler findHostFunction(llvm::StringRef name, Streams &streams);

/// Global memory, or a fault.
Word allocate(const Wave &wave, Word bytes, Origin origin);
void release(const Wave &wave, unsigned lane, Word address);

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_HOST_HOSTCALLS_H
