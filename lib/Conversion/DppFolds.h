//===- DppFolds.h - DPP moves that LLVM must not fold -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_CONVERSION_DPPFOLDS_H
#define LANEWISE_LIB_CONVERSION_DPPFOLDS_H

#include "mlir/IR/Value.h"

namespace mlir::lane {

/// The results of the DPP moves in `function` that a 64-bit instruction might
/// read. No such instruction takes DPP, but LLVM 22 folds a move into one that
/// has a 32-bit operand, such as `v_cvt_f64_f32`, `v_lshlrev_b64` or
/// `v_mad_u64_u32`, and writes code that the chip cannot run. It does the
/// same with a user that has a constant operand, unless the chip's DPP
/// `takesConstants`.
SmallVector<Value> findUnfoldableMoves(Operation *function,
                                       bool takesConstants);

} // namespace mlir::lane

#endif // LANEWISE_LIB_CONVERSION_DPPFOLDS_H
