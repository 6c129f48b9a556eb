//===- Ptxas.h - From PTX to NVIDIA's binaries ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_BACKEND_PTXAS_H
#define LANEWISE_LIB_BACKEND_PTXAS_H

#include "Backend/Backend.h"

namespace mlir::lane {

/// Makes the cubin or fatbin that `request` asks for, and passes on what ptxas
/// has to say about it.
llvm::Expected<Object> assemblePtx(StringRef ptx, const ObjectRequest &request);

} // namespace mlir::lane

#endif // LANEWISE_LIB_BACKEND_PTXAS_H
