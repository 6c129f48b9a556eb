//===- RuntimeArchives.cpp - The runtime, for the linker ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Program/RuntimeArchives.h"

using namespace mlir;

#define LANEWISE_EMBED(NAME, PATH)                                             \
  asm(".pushsection .rodata\n" #NAME "Start: .incbin \"" PATH "\"\n" #NAME     \
      "End:\n.popsection");                                                    \
  extern "C" [[gnu::visibility("hidden")]] const char NAME##Start[], NAME##End[]

LANEWISE_EMBED(lanewiseCuda, LANEWISE_ARCHIVES "/libLanewiseCuda.a");
LANEWISE_EMBED(lanewiseRuntime, LANEWISE_ARCHIVES "/libLanewiseRuntime.a");

std::string_view lane::getCudaArchive() {
  return {lanewiseCudaStart, size_t(lanewiseCudaEnd - lanewiseCudaStart)};
}

std::string_view lane::getRuntimeArchive() {
  return {lanewiseRuntimeStart,
          size_t(lanewiseRuntimeEnd - lanewiseRuntimeStart)};
}
