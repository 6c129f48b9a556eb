//===- lower.c - Lowers a reduction from C --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// `lower gfx942` prints what a sum over 16 lanes becomes on that chip.
//
//===----------------------------------------------------------------------===//

#include "lanewise-c/Dialect.h"
#include "lanewise-c/Passes.h"
#include <stdio.h>

static const char kSource[] =
    "llvm.func @sum(%v: f32) -> f32 {\n"
    "  %r = lane.reduce add %v cluster(size = 16) : f32\n"
    "  llvm.return %r : f32\n"
    "}";

static void print(MlirStringRef text, void *file) {
  (void)fwrite(text.data, 1, text.length, file);
}

int main(int argc, char **argv) {
  MlirContext context = mlirContextCreate();
  mlirLaneLoadLoweringDialects(context);
  MlirModule module =
      mlirModuleCreateParse(context, mlirStringRefCreateFromCString(kSource));
  MlirOperation root = mlirModuleGetOperation(module);

  MlirPassManager passes = mlirPassManagerCreate(context);
  MlirStringRef chip =
      mlirStringRefCreateFromCString(argc > 1 ? argv[1] : "gfx942");
  mlirPassManagerAddOwnedPass(passes, mlirCreateLaneLowerPass(chip, 0));
  bool lowered =
      mlirLogicalResultIsSuccess(mlirPassManagerRunOnOp(passes, root));
  if (lowered)
    mlirOperationPrint(root, print, stdout);

  mlirPassManagerDestroy(passes);
  mlirModuleDestroy(module);
  mlirContextDestroy(context);
  return !lowered;
}
