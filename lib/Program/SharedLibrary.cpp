//===- SharedLibrary.cpp - A module as a library for a GPU ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Program/SharedLibrary.h"

#include "Program/Library.h"
#include "llvm/IR/Module.h"

using namespace mlir;
using namespace mlir::lane;

FailureOr<std::string>
lane::compileSharedLibrary(ModuleOp module, const ProgramOptions &options) {
  loadProgramDialects(*module.getContext());
  CompileOptions all = {options};
  all.allowsPtx = true;
  OwningOpRef<ModuleOp> copy = module.clone();
  llvm::LLVMContext context;
  std::optional<Program> program = compileProgram(*copy, all, context);
  if (!program)
    return failure();
  TimingScope timer = startTimer(all, "Host code to a library");
  llvm::Expected<std::string> library = linkSharedLibrary(*program);
  if (!library)
    return emitError(module.getLoc(), toString(library.takeError()));
  return std::move(*library);
}
