//===- Blocks.cpp - Which workgroup takes which rows ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Attention/Blocks.h"

#include "Offload/Schedules/Product/Kernel.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

Blocks::Blocks(KernelBuilder &b, Expression heads, Expression count,
               const std::optional<Mask> &mask, bool persists)
    : b(b), persists(persists), rotates(persists && mask),
      pairs(persists && mask && mask->bounds.size() == 1 &&
            mask->bounds[0].slides),
      shrinks(mask && mask->bounds.size() == 1 && mask->bounds[0].sign < 0),
      count(count), each(count) {
  if (pairs)
    each = each.unless(heads * count > Value(MultiprocessorsOp::create(b)),
                       divideUp(count, 2));
  tasks = heads * each;
}

Value Blocks::countWorkgroups(unsigned residents) const {
  return offload::countWorkgroups(b, tasks, persists, residents);
}

void Blocks::forEach(function_ref<void(Expression, Expression)> body) const {
  forEachTask(b, tasks, persists, [&](Expression head) {
    Expression round = head, early = takeDigit(head, each);
    // The longest tasks must not always fall to the same workgroups.
    if (rotates) {
      round = round - early;
      takeDigit(round, b.of(gpu::GridDimOp::create(b, gpu::Dimension::x)));
      early = takeDigit(round = round + early, each);
    }
    Expression late = count - 1 - early, first = shrinks ? early : late;
    if (!pairs)
      return body(head, first);
    b.iterate(b.index(0), b.index(2).unless(late < each, 1), b.index(1), {},
              [&](Expression part, Tuple) {
                body(head, (shrinks ? late : early).unless(part == 0, first));
                return Tuple();
              });
  });
}
