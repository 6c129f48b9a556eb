//===- Exchanges.h - How the threads of a kernel talk -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_EMIT_EXCHANGES_H
#define LANEWISE_LIB_OFFLOAD_EMIT_EXCHANGES_H

#include "Offload/Emit/KernelBuilder.h"

namespace mlir::lane::offload {

/// Of all lanes of the subgroup.
Expression reduceLanes(CodeBuilder &b, Kind kind, Value own);
/// The sum of the integers of the lanes before this one, or of the threads.
Expression sumBefore(CodeBuilder &b, Value own, bool inWorkgroup = false);

/// Words through which workgroups tell their later neighbours something. Each
/// is zero until it is posted, and carries all of its news, so that no access
/// needs to acquire or release.
class Board {
public:
  /// On the host. Launches the kernel that clears `count` words.
  Board(KernelBuilder &b, Value count, Type word);

  /// A number for the workgroup, from the counter at `index`. All lower ones
  /// have gone to workgroups that have started, and can be waited for.
  Expression takeTicket(Value index) const;
  void post(Value index, Value word) const;
  SmallVector<Expression> await(ValueRange indices) const;

  KernelBuilder &b;
  Value memory;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_EMIT_EXCHANGES_H
