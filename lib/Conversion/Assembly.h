//===- Assembly.h - The instructions that stay inline assembly --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Everything else that tiles need is an NVVM or ROCDL op, or a call of an
// intrinsic. Each function here says why it is not.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_CONVERSION_ASSEMBLY_H
#define LANEWISE_LIB_CONVERSION_ASSEMBLY_H

#include "Support/ValueBuilder.h"

namespace mlir::lane {

/// Gives `values` as if an instruction had made them here. No op ties a value
/// to a place in the program, which a wait that makes registers readable needs.
Tuple pinRegisters(ValueBuilder &b, ValueRange values);

/// `nvvm.wgmma.mma_async` takes no A from registers, nor a sparse one. It also
/// becomes assembly that clobbers no memory, and only in a pass that stock
/// pipelines may lack. `a` is a descriptor or four words. Unless it `adds`,
/// `sums` may be empty.
Tuple wgmma(ValueBuilder &b, Type element, ValueRange a, Value descriptorOfB,
            ValueRange sums, VectorType result, ArrayRef<bool> isKMajor,
            bool adds, Value meta, unsigned selector);

/// `nvvm.mma.sync` takes no 8-bit floats, and no 16 rows of f64. `name` ends
/// with the shape.
Tuple mmaSync(ValueBuilder &b, StringRef name, Type element, ValueRange lhs,
              ValueRange rhs, ValueRange sums);

/// `nvvm.cp.async.shared.global` cannot say how much the L2 cache is to fetch.
void copyAndPromote(ValueBuilder &b, Value to, Value from, Value bytes,
                    unsigned fetchedBytes);

/// No op or intrinsic stands for `st.async`. Both pointers are into a peer's
/// memory.
void storeAndSignal(ValueBuilder &b, Value to, Value word, Value signal);

/// No op or intrinsic stands for `tensormap.cp_fenceproxy`.
void publishTensorMap(ValueBuilder &b, Value address, Value draft);

} // namespace mlir::lane

#endif // LANEWISE_LIB_CONVERSION_ASSEMBLY_H
