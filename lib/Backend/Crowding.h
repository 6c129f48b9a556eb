//===- Crowding.h - Kernels with far too many values ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_BACKEND_CROWDING_H
#define LANEWISE_LIB_BACKEND_CROWDING_H

#include "llvm/IR/LegacyPassManager.h"

namespace mlir::lane {

/// A function of `module` that holds far more values at once than any AMD chip
/// has registers, if there is one. For such a function, LLVM's usual register
/// allocator spends minutes on evictions that cannot help.
const llvm::Function *findCrowdedFunction(const llvm::Module &module);

/// Takes the AMD back end's passes, but gives the vector registers to LLVM's
/// basic allocator. LLVM's own switch for this would affect the whole process.
class CrowdedPassManager final : public llvm::legacy::PassManager {
public:
  void add(llvm::Pass *pass) override;

private:
  unsigned allocators = 0;
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_BACKEND_CROWDING_H
