//===- FrontEnds.h - The ops of torch-mlir and of IREE ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_PREPARE_FRONTENDS_H
#define LANEWISE_LIB_OFFLOAD_PREPARE_FRONTENDS_H

// These are known by name only, whether their dialect is the real one, the
// stand-in that parses them, or none.

#include "Support/CodeBuilder.h"

namespace mlir::lane::offload {

constexpr StringLiteral kTorchDialect = "tm_tensor",
                        kIreeDialect = "iree_linalg_ext";

/// Such an op, on its way into ours.
struct FrontEndOp {
  Attribute find(StringRef name) const;
  /// Reports what the op lacks, and gives no results.
  Tuple refuse(const Twine &need) const;

  Operation *op;
  Tuple inputs, outputs;
};

/// Replaces the scans, sorts, scatters, gathers and attention in `root`.
LogicalResult importFrontEndOps(Operation *root);
/// What to do about another op of those dialects. Empty for any other op.
std::string adviseOnFrontEndOp(OperationName name);

Tuple importAttention(CodeBuilder &b, const FrontEndOp &op);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_PREPARE_FRONTENDS_H
