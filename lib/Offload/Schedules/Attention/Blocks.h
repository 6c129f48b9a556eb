//===- Blocks.h - Which workgroup takes which rows --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_ATTENTION_BLOCKS_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_ATTENTION_BLOCKS_H

#include "Offload/Schedules/Attention/Logit.h"

namespace mlir::lane::offload {

/// Shares out the blocks of rows of some heads. Those of a head run together,
/// and those with the most steps first. Under a causal mask, a workgroup that
/// `persists` takes them in pairs, one from each end, which are equally long.
class Blocks {
public:
  /// On the host. Each head has `count` blocks.
  Blocks(KernelBuilder &b, Expression heads, Expression count,
         const std::optional<Mask> &mask, bool persists);

  /// On the host, for `residents` workgroups on each multiprocessor.
  Value countWorkgroups(unsigned residents) const;
  /// Calls `body` with the numbers of each head and block of this workgroup.
  void forEach(function_ref<void(Expression, Expression)> body) const;

private:
  KernelBuilder &b;
  bool persists, rotates, pairs, shrinks;
  /// The blocks and the tasks of a head, and the tasks of all.
  Expression count, each, tasks;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_ATTENTION_BLOCKS_H
