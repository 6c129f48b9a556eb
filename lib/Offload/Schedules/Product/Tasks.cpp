//===- Tasks.cpp - Workgroups that stay for many tiles --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Product/Kernel.h"

#include "Target/Rates.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

Expression offload::countClusters(HostBuilder &b, unsigned size) {
  if (size <= kSafeCluster)
    return b.of(MultiprocessorsOp::create(b)) / size;
  return b.of(ResidentClustersOp::create(b, Value(b.index(size))));
}

Value offload::countWorkgroups(KernelBuilder &b, Expression tasks,
                               bool persists, unsigned residents,
                               unsigned peers) {
  if (!persists)
    return tasks;
  // The fewest that take no more rounds: each round is then a compact block.
  Expression teams = tasks / peers,
             slots =
                 countClusters(b, peers).apply<arith::MaxUIOp>(1) * residents,
             rounds = divideUp(teams, slots).apply<arith::MaxUIOp>(1);
  return divideUp(teams, rounds) * peers;
}

void offload::forEachTask(KernelBuilder &b, Value tasks, bool persists,
                          function_ref<void(Expression)> body) {
  Expression first = b.getWorkgroup();
  if (!persists)
    return body(first);
  b.iterate(first, tasks, gpu::GridDimOp::create(b, gpu::Dimension::x), {},
            [&](Expression task, Tuple) { return body(task), Tuple(); });
}
