//===- LanePlugin.cpp - The dialect and passes, for stock mlir-opt --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Pipelines/Lowering.h"
#include "lanewise/Pipelines/Passes.h"
#include "lanewise/Pipelines/TransformOps.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "llvm/Config/llvm-config.h"

#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>

using namespace mlir;

/// The loader checks only the plugin interface's number, which is the same in
/// releases whose C++ is not.
static void checkHostVersion() {
  using GetVersion = void(unsigned *, unsigned *, unsigned *);
  auto *getVersion = reinterpret_cast<GetVersion *>(
      dlsym(dlopen(nullptr, RTLD_LAZY), "LLVMGetVersion"));
  unsigned major = LLVM_VERSION_MAJOR, minor = 0, patch = 0;
  if (getVersion)
    getVersion(&major, &minor, &patch);
  if (major == LLVM_VERSION_MAJOR)
    return;
  std::fprintf(stderr,
               "error: LanePlugin.so is for MLIR %d, but this tool has "
               "%u.%u.%u; use mlir-opt-%d\n",
               LLVM_VERSION_MAJOR, major, minor, patch, LLVM_VERSION_MAJOR);
  std::_Exit(1);
}

extern "C" DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  checkHostVersion();
  return {MLIR_PLUGIN_API_VERSION, "Lanewise", LANEWISE_VERSION,
          [](DialectRegistry *registry) {
            lane::registerLoweringDialects(*registry);
            lane::registerTransformOps(*registry);
            lane::registerLanePasses();
          }};
}

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  checkHostVersion();
  return {MLIR_PLUGIN_API_VERSION, "Lanewise", LANEWISE_VERSION,
          [] { lane::registerLanePasses(); }};
}
