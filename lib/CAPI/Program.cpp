//===- Program.cpp - C API for whole programs -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise-c/Program.h"
#include "lanewise/Program/SharedLibrary.h"
#include "lanewise/Program/Simulation.h"
#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Pass.h"
#include "mlir/CAPI/Support.h"

using namespace mlir;
using namespace mlir::lane;

namespace {
struct Handle {
  MlirLogicalResult finish(llvm::Error outcome) {
    bool isFailure = bool(outcome);
    error = toString(std::move(outcome));
    return wrap(failure(isFailure));
  }

  Simulation simulation;
  std::string error;
};
} // namespace

DEFINE_C_API_PTR_METHODS(MlirLaneSimulation, Handle)

static ProgramOptions convert(const MlirLaneProgramOptions &given) {
  ProgramOptions options = {{unwrap(given.target).str(), given.waveSize}};
  options.offloads = given.offloads;
  options.allowsTf32 = given.allowsTf32;
  options.explain = given.explain;
  options.lineTables = given.lineTables;
  return options;
}

static SmallVector<HostArray, 0> convert(const MlirLaneHostArray *arrays,
                                         intptr_t count) {
  return llvm::map_to_vector<0>(
      ArrayRef(arrays, count), [](const MlirLaneHostArray &own) {
        return HostArray(own.element ? own.element : "no type", own.data,
                         ArrayRef(own.sizes, own.rank),
                         ArrayRef(own.strides, own.strides ? own.rank : 0));
      });
}

void mlirLaneLoadProgramDialects(MlirContext context) {
  loadProgramDialects(*unwrap(context));
}

void mlirLaneBuildPipeline(MlirOpPassManager passes,
                           const MlirLaneProgramOptions *options,
                           MlirAttribute format) {
  ProgramOptions all = convert(*options);
  if (unwrap(format))
    all.format = cast<CompilationTargetAttr>(unwrap(format)).getValue();
  buildLanePipeline(*unwrap(passes), all);
}

MlirLogicalResult
mlirLaneCompileSharedLibrary(MlirModule module,
                             const MlirLaneProgramOptions *options,
                             MlirStringCallback write, void *userData) {
  std::optional<std::string> library =
      compileSharedLibrary(unwrap(module), convert(*options));
  if (library)
    write(wrap(StringRef(*library)), userData);
  return wrap(success(library.has_value()));
}

MlirLaneSimulation
mlirLaneSimulationCreate(MlirModule module,
                         const MlirLaneProgramOptions *options) {
  SimulatorOptions simulator;
  simulator.seed = options->seed;
  if (options->maxSteps != 0)
    simulator.maxSteps = options->maxSteps;
  std::optional<Simulation> simulation =
      Simulation::compile(unwrap(module), convert(*options), simulator);
  return wrap(simulation ? new Handle{std::move(*simulation)} : nullptr);
}

void mlirLaneSimulationDestroy(MlirLaneSimulation simulation) {
  delete unwrap(simulation);
}

MlirLogicalResult mlirLaneSimulationCall(MlirLaneSimulation simulation,
                                         MlirStringRef function,
                                         intptr_t numArguments,
                                         const MlirLaneHostArray *arguments,
                                         intptr_t numResults,
                                         const MlirLaneHostArray *results) {
  Handle &handle = *unwrap(simulation);
  return handle.finish(handle.simulation.call(unwrap(function),
                                              convert(arguments, numArguments),
                                              convert(results, numResults)));
}

MlirLogicalResult
mlirLaneSimulationGetResultSizes(MlirLaneSimulation simulation,
                                 MlirStringRef function, intptr_t numArguments,
                                 const MlirLaneHostArray *arguments,
                                 MlirLaneSizesCallback take, void *userData) {
  Handle &handle = *unwrap(simulation);
  auto shapes = handle.simulation.getResultSizes(
      unwrap(function), convert(arguments, numArguments));
  if (shapes)
    for (const std::vector<int64_t> &sizes : *shapes)
      take(intptr_t(sizes.size()), sizes.data(), userData);
  return handle.finish(shapes.takeError());
}

MlirLogicalResult mlirLaneSimulationLaunch(MlirLaneSimulation simulation,
                                           MlirStringRef kernel,
                                           const int64_t grid[3],
                                           const int64_t block[3],
                                           intptr_t numArguments,
                                           const MlirLaneHostArray *arguments) {
  Handle &handle = *unwrap(simulation);
  return handle.finish(handle.simulation.launch(
      unwrap(kernel), {grid[0], grid[1], grid[2]},
      {block[0], block[1], block[2]}, convert(arguments, numArguments)));
}

const char *mlirLaneSimulationGetError(MlirLaneSimulation simulation) {
  return unwrap(simulation)->error.c_str();
}
