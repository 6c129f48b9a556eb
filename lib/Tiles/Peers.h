//===- Peers.h - The workgroups of a cluster --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_PEERS_H
#define LANEWISE_LIB_TILES_PEERS_H

#include "Support/ValueBuilder.h"

namespace mlir::lane {

/// The workgroup's number in its cluster, as an `i32`.
Expression getClusterRank(ValueBuilder &b);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_PEERS_H
