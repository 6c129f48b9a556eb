//===- Backend.h - From LLVM IR to an object for one chip -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_BACKEND_BACKEND_H
#define LANEWISE_LIB_BACKEND_BACKEND_H

#include "lanewise/Dialect/LaneDialect.h"

namespace llvm {
class Module;
} // namespace llvm

namespace mlir::lane {

/// What to tell the user about an object.
struct Finding {
  Location location;
  /// That of a remark; empty for a warning.
  StringLiteral name;
  std::string text;
};

struct ObjectRequest {
  /// The function of `source` that has this name, or else `source` itself.
  Location locate(StringRef function) const;
  /// Says that `function` spills `amount`, such as "3 registers".
  void noteSpill(StringRef function, const Twine &amount) const;

  /// The `gpu.module`, at which and at whose functions diagnostics are located.
  Operation *source;
  Target target;
  /// The `#nvvm.target` or `#rocdl.target` that holds further settings.
  Attribute upstream;
  CompilationTarget format;
  /// Whether the driver loads the object. Then a cubin comes with its PTX, for
  /// newer GPUs, and PTX alone will do.
  bool allowsPtx;
  bool hasLineTables;
  /// Objects are made on several threads, so these are reported later.
  std::vector<Finding> &findings;
};

struct Object {
  std::string bytes;
  CompilationTarget format;
};

/// Optimises `module`, and gives it as `request` says. Modules of different
/// contexts may take this at the same time.
llvm::Expected<Object> generateObject(llvm::Module &module,
                                      const ObjectRequest &request);

/// Optimises `module` for this machine, and gives an object file.
llvm::Expected<std::string> generateHostObject(llvm::Module &module);

std::string writeBitcode(const llvm::Module &module);

} // namespace mlir::lane

#endif // LANEWISE_LIB_BACKEND_BACKEND_H
