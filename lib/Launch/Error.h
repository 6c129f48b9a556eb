//===- Error.h - What a caller is told --------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_LAUNCH_ERROR_H
#define LANEWISE_LIB_LAUNCH_ERROR_H

#include <stdexcept>

namespace mlir::lane::launch {

/// A fault in what the user gave. The message is complete.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

} // namespace mlir::lane::launch

#endif // LANEWISE_LIB_LAUNCH_ERROR_H
