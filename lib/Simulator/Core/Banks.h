//===- Banks.h - Bank conflicts in workgroup memory -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_CORE_BANKS_H
#define LANEWISE_LIB_SIMULATOR_CORE_BANKS_H

#include "lanewise/Target/Target.h"
#include "llvm/ADT/MapVector.h"

namespace llvm {
class Instruction;
} // namespace llvm

namespace mlir::lane::sim {

class BankCounts {
public:
  /// Counts an access of `bytes` at `addresses[lane]` in each of `lanes`.
  void add(const Target &target, const llvm::Instruction *where, bool writes,
           uint64_t lanes, const uint64_t *addresses, uint64_t bytes);
  /// A line for the reads, and one for the writes, of each place in the source.
  void print(llvm::raw_ostream &os) const;

private:
  struct Count {
    /// A pass serves as many lanes as the banks can. Each conflict adds one.
    uint64_t passes = 0, conflicts = 0;
  };
  llvm::MapVector<std::pair<const llvm::Instruction *, unsigned>, Count> counts;
};

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_CORE_BANKS_H
