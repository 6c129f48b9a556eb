//===- Program.h - C API for whole programs -----------------------*- C -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_C_PROGRAM_H
#define LANEWISE_C_PROGRAM_H

#include "mlir-c/Pass.h"

#ifdef __cplusplus
extern "C" {
#endif

/// The options of the tools. Zero is the default of each.
typedef struct MlirLaneProgramOptions {
  /// As `--target` and `--wave`.
  MlirStringRef target;
  unsigned waveSize;
  /// As `--offload`, `--tf32`, `--explain` and `-g`.
  bool offloads, allowsTf32, explain, lineTables;
  /// For the simulator, as `--max-steps` and `--schedule`.
  uint64_t maxSteps, seed;
} MlirLaneProgramOptions;

/// An array in the caller's memory. A scalar is one of rank 0.
typedef struct MlirLaneHostArray {
  /// As MLIR spells it, such as "f32". An integer type serves for any other
  /// that takes as many bytes.
  const char *element;
  /// The first element.
  void *data;
  intptr_t rank;
  /// Strides count elements. With null, the array is dense and row-major.
  const int64_t *sizes, *strides;
} MlirLaneHostArray;

/// A module that is compiled for the simulator. `lanewise/Program/Simulation.h`
/// has its rules.
typedef struct MlirLaneSimulation {
  void *ptr;
} MlirLaneSimulation;

/// Gets the sizes of each result in turn.
typedef void (*MlirLaneSizesCallback)(intptr_t rank, const int64_t *sizes,
                                      void *userData);

/// Lets `context` parse the lane dialect and all of upstream's, and loads those
/// that compiling needs.
MLIR_CAPI_EXPORTED void mlirLaneLoadProgramDialects(MlirContext context);

/// Adds the passes that turn each kernel of a module into a `gpu.binary`, and
/// before that, if the options say so, `linalg` into kernels. `format` is a
/// `#lane.compilation_target`, or null for `bin`.
MLIR_CAPI_EXPORTED void
mlirLaneBuildPipeline(MlirOpPassManager passes,
                      const MlirLaneProgramOptions *options,
                      MlirAttribute format);

/// Gives `write` the bytes of the file that `lane-compile --emit shared` makes
/// of `module`, which stays as it is. Errors are diagnostics.
MLIR_CAPI_EXPORTED MlirLogicalResult mlirLaneCompileSharedLibrary(
    MlirModule module, const MlirLaneProgramOptions *options,
    MlirStringCallback write, void *userData);

/// `module` stays as it is. After an error, which is a diagnostic, the result
/// is null.
MLIR_CAPI_EXPORTED MlirLaneSimulation mlirLaneSimulationCreate(
    MlirModule module, const MlirLaneProgramOptions *options);

static inline bool mlirLaneSimulationIsNull(MlirLaneSimulation simulation) {
  return !simulation.ptr;
}

MLIR_CAPI_EXPORTED void
mlirLaneSimulationDestroy(MlirLaneSimulation simulation);

/// Calls a public host function. `results` has an array for each of its results
/// in order, but for those that are stored over a donated argument.
MLIR_CAPI_EXPORTED MlirLogicalResult mlirLaneSimulationCall(
    MlirLaneSimulation simulation, MlirStringRef function,
    intptr_t numArguments, const MlirLaneHostArray *arguments,
    intptr_t numResults, const MlirLaneHostArray *results);

/// Gives `take` the sizes that each of those arrays must have.
MLIR_CAPI_EXPORTED MlirLogicalResult mlirLaneSimulationGetResultSizes(
    MlirLaneSimulation simulation, MlirStringRef function,
    intptr_t numArguments, const MlirLaneHostArray *arguments,
    MlirLaneSizesCallback take, void *userData);

MLIR_CAPI_EXPORTED MlirLogicalResult mlirLaneSimulationLaunch(
    MlirLaneSimulation simulation, MlirStringRef kernel, const int64_t grid[3],
    const int64_t block[3], intptr_t numArguments,
    const MlirLaneHostArray *arguments);

/// Why the last of those three has failed, or "". It lasts until the next one.
MLIR_CAPI_EXPORTED const char *
mlirLaneSimulationGetError(MlirLaneSimulation simulation);

#ifdef __cplusplus
}
#endif

#endif // LANEWISE_C_PROGRAM_H
