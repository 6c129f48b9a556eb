//===- TargetFuzzer.cpp - Target names under libFuzzer --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Target/Target.h"

using mlir::lane::Target;

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  for (unsigned waveSize : {0, 32, 64}) {
    std::optional<Target> target =
        llvm::expectedToOptional(Target::parse({data, size}, waveSize));
    if (!target)
      continue;
    // The canonical name must name the same target.
    std::optional<Target> again = llvm::expectedToOptional(
        Target::parse(target->getName(), target->getWaveSize()));
    if (again != target ||
        (target->getLLVMProcessor() + target->getLLVMFeatures() + target->str())
            .empty())
      std::abort();
  }
  return 0;
}
