//===- Statistics.cpp - What each step leaves in the IR -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/Statistics.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>
#include <mutex>

using namespace mlir;

void lane::reportStatistics(const Pass &step, Operation *root) {
  llvm::cl::Option *flag =
      llvm::cl::getRegisteredOptions().lookup("mlir-pass-statistics");
  if (!flag || !static_cast<llvm::cl::opt<bool> *>(flag)->getValue())
    return;
  size_t kernels = 0, launches = 0;
  std::map<StringRef, size_t> ops;
  root->walk([&](Operation *op) {
    kernels += isa<gpu::LaunchOp>(op) ||
               op->hasAttr(gpu::GPUDialect::getKernelFuncAttrName());
    launches += isa<gpu::LaunchOp, gpu::LaunchFuncOp>(op);
    ops[op->getName().getDialectNamespace()] += op != root;
  });

  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  llvm::errs() << step.getName() << " (" << step.getArgument() << ")\n";
  auto print = [](size_t count, const Twine &name) {
    if (count != 0)
      llvm::errs() << llvm::formatv("  (S) {0,6} {1}\n", count, name.str());
  };
  print(kernels, "kernels");
  print(launches, "launches");
  for (auto [dialect, count] : ops)
    print(count, dialect + " ops");
}
