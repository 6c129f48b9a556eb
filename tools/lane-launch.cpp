//===- lane-launch.cpp - Runs a compiled library on a GPU -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launch/Launch.h"

#include <getopt.h>
#include <iostream>

using namespace mlir::lane::launch;

constexpr const char *kUsage = R"(Usage: lane-launch LIBRARY.so [options]

Runs a library from `lane-compile --emit shared` on a GPU. It needs the driver,
but not LLVM. For AMD, name libLanewiseHip.so in LD_PRELOAD.

  --entry NAME      A kernel or a host function; the default is main
  --grid X,Y,Z      The workgroups of a kernel
  --block X,Y,Z     The threads of each
  --arg VALUE       The next argument: x.npy, zeros as 64x8xf32, or i32=7
  --out N=FILE.npy  Save argument N after the run; without it, memrefs are printed
)";

int main(int argc, char **argv) {
  constexpr option options[] = {{"entry", required_argument, nullptr, 'e'},
                                {"grid", required_argument, nullptr, 'g'},
                                {"block", required_argument, nullptr, 'b'},
                                {"arg", required_argument, nullptr, 'a'},
                                {"out", required_argument, nullptr, 'o'},
                                {"help", no_argument, nullptr, 'h'},
                                {"version", no_argument, nullptr, 'v'},
                                {}};
  Request request;
  for (int letter = 0;
       (letter = getopt_long(argc, argv, "h", options, nullptr)) != -1;) {
    switch (letter) {
    case 'e':
      request.entry = optarg;
      break;
    case 'g':
      request.grid = optarg;
      break;
    case 'b':
      request.block = optarg;
      break;
    case 'a':
      request.arguments.emplace_back(optarg);
      break;
    case 'o':
      request.outputs.emplace_back(optarg);
      break;
    case 'h':
      return std::cout << kUsage, 0;
    case 'v':
      return std::cout << "Lanewise " LANEWISE_VERSION "\n", 0;
    default:
      return 1;
    }
  }
  if (optind + 1 != argc)
    return std::cerr << kUsage, 1;
  try {
    checkOutputs(request, argv[optind]);
    runSharedLibrary(argv[optind], request);
  } catch (const std::exception &error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
  return 0;
}
