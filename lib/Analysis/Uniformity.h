//===- Uniformity.h - Which lanes agree on a value or a branch --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_ANALYSIS_UNIFORMITY_H
#define LANEWISE_LIB_ANALYSIS_UNIFORMITY_H

#include "Support/Kernel.h"

namespace mlir::lane {

/// The widest group of threads that is sure to agree, widest first.
enum class Agreement : uint8_t { Workgroup, Subgroup, None };

/// The answers about branches stay right while ops without regions are
/// replaced. Those about values hold only until the IR changes.
class Uniformity {
public:
  explicit Uniformity(const Kernel &kernel);

  Agreement ofValue(Value value) const { return values.lookup(value); }

  /// Who agrees on entering `block`, of the threads that run its parent op.
  Agreement ofBranch(Block *block) const;

  /// Who agrees on running `op`, of the threads that enter the kernel.
  Agreement ofControl(Operation *op) const;

  /// Whether `op` is run by all the lanes that its subgroup has.
  bool isConverged(Operation *op) const {
    return kernel.isEntry() && ofControl(op) != Agreement::None;
  }

private:
  Agreement join(ValueRange range) const;
  void raise(Value value, Agreement agreement);
  void raise(ValueRange targets, ValueRange sources, Agreement floor = {});
  Agreement ofThreadId(Dimension dimension, int64_t divisor) const;
  Agreement ofResults(Operation *op) const;
  void visitRegions(Operation *op);
  void visitBlocks(Region &region);

  const Kernel &kernel;
  DenseMap<Value, Agreement> values;
  DenseMap<Operation *, Agreement> branches;
  /// For regions of several blocks.
  DenseMap<Region *, Agreement> jumps;
  bool changed = true;
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_ANALYSIS_UNIFORMITY_H
