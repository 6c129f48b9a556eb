//===- Partials.cpp - Sums that are split among workgroups ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Rows/Partials.h"

#include "Offload/Schedules/Rows/Model.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

Partials::Partials(KernelBuilder &b, const Fusion &fusion, Type element)
    : parts(b.op.getExtras()[0]), axis(int(fusion.sizes.size())) {
  Size count = b.sizes.of(parts), all = fusion.getSize(fusion.kept) * count;
  for (const Reduction &reduction : fusion.reductions) {
    Access &access = totals.emplace_back();
    access.view = b.views.allocate(
        {all.getConstant() ? all : b.sizes.of(b.op.getExtras()[1])},
        element ? element : widenFloat(reduction.term.getType()));
    access.view.sizes = fusion.sizes;
    access.view.sizes.push_back(count);
    access.view.strides.assign(axis + 1, 0);
    access.axes = {axis};
    // A product's tiles are stored along the same axis as its result.
    access.axes.append(element ? orderAxes(fusion.outputs.front(), fusion.kept)
                               : RowAxes(fusion).kept);
    Size stride;
    for (int own : llvm::reverse(access.axes)) {
      access.view.strides[own] = stride;
      stride = stride * access.view.sizes[own];
    }
  }
}

void offload::launchMerge(KernelBuilder &b, const Fusion &fusion,
                          const Partials &partials) {
  RowAxes axes(fusion);
  axes.kept = orderAxes(fusion.outputs.front(), fusion.kept);
  int64_t parts = getConstantIntValue(partials.parts).value_or(16);
  b.withWidths(
      fusion, axes.kept.back(),
      [&](unsigned width) {
        launchRowKernel(b, fusion, axes,
                        planAcross(fusion,
                                   estimate(fusion.getSize(fusion.kept)), parts,
                                   {axes.kept.back(), width}),
                        &partials, /*stage=*/1);
      },
      fusion.reduced);
}
