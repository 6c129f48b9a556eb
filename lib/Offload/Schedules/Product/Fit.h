//===- Fit.h - The constants of the products' cost model --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_FIT_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_FIT_H

namespace mlir::lane::offload {

/// The compiler takes these as they are. A refit tries other values.
struct ProductFit {
#define CONSTANT(name, value) double name = value;
#include "Offload/Schedules/Product/Fit.def"
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_FIT_H
