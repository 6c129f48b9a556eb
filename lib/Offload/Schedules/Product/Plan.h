//===- Plan.h - What is known of a product beforehand -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_PLAN_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_PLAN_H

#include "Offload/Schedules/Product/Kernel.h"

namespace mlir::lane::offload {

struct ProductPlan {
  ProductPlan(HostBuilder &b, Fusion &fusion);

  /// Whether its operands are f32, and the chip could multiply their thirds.
  bool mayTakeThirds() const;
  /// `facts`, as they are with thirds or without.
  ProductFacts getFacts(bool takesThirds) const;

  /// The inputs that are loaded as tiles for the rows or for the columns.
  SmallVector<Access *> findOperands(unsigned side) const;
  /// The axes of such an input, in the order that suits its tiles. The last
  /// should be contiguous.
  SmallVector<int> orderOperand(const Access &input, unsigned side) const;
  /// For the usual GPU of the target. A size that is not known is negative.
  ProductShape<double> getKnownShape() const;
  /// As the host computes it. It asks the GPU about clusters of `clusters`, and
  /// of one, unless all sizes are static.
  ProductShape<Expression> buildShape(ArrayRef<unsigned> clusters) const;

  HostBuilder &b;
  Fusion &fusion;
  Matrices matrices;
  /// Whether its 8-bit floats become f16, for a sum with all its bits.
  bool widens;
  ProductFacts facts;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_PLAN_H
