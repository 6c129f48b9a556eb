//===- PeerStride.h - Peers that are not neighbours -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_DIALECT_PEERSTRIDE_H
#define LANEWISE_LIB_DIALECT_PEERSTRIDE_H

#include "mlir/IR/Operation.h"

namespace mlir::lane {

/// It is no property of `lane.descriptor`, as saved bytecode fixes those.
constexpr StringLiteral kPeerStrideAttrName = "lane.peer_stride";
/// The workgroups that all chips with clusters can keep together.
constexpr unsigned kLargestCluster = 8;

/// How many workgroups apart the peers of a descriptor are.
inline unsigned getPeerStride(Operation *descriptor) {
  auto stride = descriptor->getAttrOfType<IntegerAttr>(kPeerStrideAttrName);
  return stride ? stride.getValue().getZExtValue() : 1;
}

} // namespace mlir::lane

#endif // LANEWISE_LIB_DIALECT_PEERSTRIDE_H
