lanewise_precompile(Mlir)
lanewise_precompile(Linalg)
lanewise_precompile(Llvm)

lanewise_library(Target Target/Rates.cpp Target/Target.cpp LINK Lanewise::MLIR)

lanewise_library(Dialect
  Dialect/CollectiveOps.cpp
  Dialect/HostOps.cpp
  Dialect/LaneAttributes.cpp
  Dialect/LaneDialect.cpp
  Dialect/LaneOps.cpp
  Dialect/LaneTypes.cpp
  Dialect/Layout.cpp
  Dialect/MoveOps.cpp
  Dialect/QueryOps.cpp
  Dialect/TargetLookup.cpp
  Dialect/TileOps.cpp
  Dialect/UpstreamEnums.cpp
  PRECOMPILED Mlir
  LINK LanewiseTarget)

lanewise_library(Plan
  Plan/AccessPlan.cpp
  Plan/ConversionPlan.cpp
  Plan/Fit.cpp
  Plan/Gather.cpp
  Plan/Instructions.cpp
  Plan/LaneFormula.cpp
  Plan/MatrixPlan.cpp
  Plan/MovePlan.cpp
  Plan/Packing.cpp
  Plan/Panels.cpp
  Plan/ReducePlan.cpp
  Plan/RelayoutPlan.cpp
  Plan/ScanPlan.cpp
  Plan/Search.cpp
  Plan/SearchPairs.cpp
  Plan/TileLayout.cpp
  LINK LanewiseTarget)

lanewise_library(Transforms
  Transforms/Batching.cpp
  Transforms/CodeBuilder.cpp
  Transforms/Combiner.cpp
  Transforms/Compress.cpp
  Transforms/Converge.cpp
  Transforms/Emitter.cpp
  Transforms/Expand.cpp
  Transforms/ImportStock.cpp
  Transforms/Kernel.cpp
  Transforms/Keys.cpp
  Transforms/LaneValues.cpp
  Transforms/Limits.cpp
  Transforms/LowerKernel.cpp
  Transforms/MemRefs.cpp
  Transforms/Moves.cpp
  Transforms/PresentLanes.cpp
  Transforms/Queries.cpp
  Transforms/Reduce.cpp
  Transforms/RuntimeCall.cpp
  Transforms/Scan.cpp
  Transforms/Sites.cpp
  Transforms/Sort.cpp
  Transforms/StaticMaps.cpp
  Transforms/Structure.cpp
  Transforms/Trace.cpp
  Transforms/TraceSvg.cpp
  Transforms/Uniformity.cpp
  Transforms/ValueBuilder.cpp
  Transforms/Votes.cpp
  Transforms/Words.cpp
  Transforms/Workgroup.cpp
  PRECOMPILED Mlir
  LINK LanewiseDialect LanewisePlan)

add_subdirectory(Tiles/IR)
lanewise_library(Tiles
  Tiles/AssignLayouts.cpp
  Tiles/Barriers.cpp
  Tiles/Chains.cpp
  Tiles/Expand/Accumulators.cpp
  Tiles/Expand/CopyRings.cpp
  Tiles/Expand/Expand.cpp
  Tiles/Expand/Extras.cpp
  Tiles/Expand/Extremes.cpp
  Tiles/Expand/GlobalMatrix.cpp
  Tiles/Expand/MapRing.cpp
  Tiles/Expand/MapStore.cpp
  Tiles/Expand/Multiplies.cpp
  Tiles/Expand/RegisterRing.cpp
  Tiles/Expand/Ring.cpp
  Tiles/Expand/Share.cpp
  Tiles/Expand/TensorMaps.cpp
  Tiles/Expand/TensorMemory.cpp
  Tiles/Expand/TileBuilder.cpp
  Tiles/Flow.cpp
  Tiles/IR/TileDialect.cpp
  Tiles/HostMaps.cpp
  Tiles/InFlight.cpp
  Tiles/Launches.cpp
  Tiles/MemoryLayouts.cpp
  Tiles/Notes.cpp
  Tiles/Peers.cpp
  Tiles/PlanMemory.cpp
  Tiles/Products.cpp
  Tiles/Rules.cpp
  Tiles/Settle.cpp
  Tiles/Slice.cpp
  Tiles/SplitRoles.cpp
  Tiles/Streams.cpp
  Tiles/Subgroup/Matrices.cpp
  Tiles/Subgroup/MatrixBuilder.cpp
  Tiles/Subgroup/Vectors.cpp
  PRECOMPILED Mlir
  LINK LanewiseTransforms)
target_include_directories(LanewiseTiles SYSTEM
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
add_dependencies(LanewiseTiles lanewise-tile-tablegen)

lanewise_library(Conversion
  Conversion/Approximations.cpp
  Conversion/Assembly.cpp
  Conversion/DppFolds.cpp
  Conversion/HostOps.cpp
  Conversion/LaneToGPU.cpp
  Conversion/LaneToNVVM.cpp
  Conversion/LaneToROCDL.cpp
  Conversion/MultipliesToNVVM.cpp
  Conversion/PtxasFaults.cpp
  Conversion/TileConversion.cpp
  Conversion/TilesToNVVM.cpp
  Conversion/TilesToROCDL.cpp
  PRECOMPILED Mlir
  LINK LanewiseTiles)

lanewise_library(Math
  Math/MathExpansion.cpp
  Math/Powers.cpp
  Math/SmallFloats.cpp
  Math/Trigonometry.cpp
  PRECOMPILED Mlir
  LINK LanewiseConversion)

lanewise_library(Stock
  Stock/Atomics.cpp
  Stock/Buffers.cpp
  Stock/Decompose.cpp
  Stock/LaneZero.cpp
  Stock/Orderings.cpp
  Stock/Printing.cpp
  Stock/Refusals.cpp
  Stock/Streams.cpp
  Stock/Tasks.cpp
  Stock/Vectors.cpp
  PRECOMPILED Mlir
  LINK LanewiseMath)

lanewise_library(Backend
  Backend/AmdFaults.cpp
  Backend/Backend.cpp
  Backend/CodeObject.cpp
  Backend/Crowding.cpp
  Backend/DeviceChecks.cpp
  Backend/DeviceLibraries.cpp
  Backend/ExternalTools.cpp
  Backend/HostChecks.cpp
  Backend/LineTables.cpp
  Backend/NvidiaFaults.cpp
  Backend/Ptxas.cpp
  Backend/SimulatorChecks.cpp
  Backend/Suffixes.cpp
  Backend/TileChecks.cpp
  Backend/ToLLVM.cpp
  Backend/UpstreamTarget.cpp
  PRECOMPILED Mlir
  LINK LanewiseStock)
set_source_files_properties(Backend/ExternalTools.cpp PROPERTIES
  COMPILE_DEFINITIONS LANEWISE_LLVM_TOOLS_DIR="${LLVM_TOOLS_BINARY_DIR}")

lanewise_library(Offload
  Offload/Attention.cpp
  Offload/AttentionKernel.cpp
  Offload/AttentionLogit.cpp
  Offload/AttentionPlan.cpp
  Offload/Boundary.cpp
  Offload/Bufferize.cpp
  Offload/Buffers.cpp
  Offload/Checks.cpp
  Offload/Combiners.cpp
  Offload/Contraction.cpp
  Offload/Fusion.cpp
  Offload/Generics.cpp
  Offload/Globals.cpp
  Offload/Groups.cpp
  Offload/KernelBuilder.cpp
  Offload/Launch.cpp
  Offload/Maps.cpp
  Offload/Memory.cpp
  Offload/Offload.cpp
  Offload/Online.cpp
  Offload/Overrule.cpp
  Offload/Point.cpp
  Offload/ProductKernel.cpp
  Offload/ProductModel.cpp
  Offload/Products.cpp
  Offload/Queue.cpp
  Offload/Quotients.cpp
  Offload/Refusals.cpp
  Offload/Reshapes.cpp
  Offload/RowKernel.cpp
  Offload/Rows.cpp
  Offload/Simplify.cpp
  Offload/Sizes.cpp
  Offload/Soundness.cpp
  Offload/TileCode.cpp
  Offload/WideSums.cpp
  PRECOMPILED Linalg
  LINK LanewiseMath)

lanewise_library(Pipelines
  Pipelines/ArgumentUses.cpp
  Pipelines/Compile.cpp
  Pipelines/Distribution.cpp
  Pipelines/EntryPoints.cpp
  Pipelines/Library.cpp
  Pipelines/Lower.cpp
  Pipelines/LowerPasses.cpp
  Pipelines/OffloadPass.cpp
  Pipelines/Patterns.cpp
  Pipelines/Program.cpp
  Pipelines/RuntimeCalls.cpp
  Pipelines/Spelling.cpp
  PRECOMPILED Mlir
  LINK LanewiseBackend LanewiseConversion LanewiseLaunch LanewiseOffload)

lanewise_library(CAPI CAPI/Dialect.cpp CAPI/Passes.cpp
  PRECOMPILED Mlir
  LINK LanewisePipelines Lanewise::MLIRCAPI)

lanewise_library(Simulator
  Simulator/Access.cpp
  Simulator/Amd.cpp
  Simulator/AmdBuffers.cpp
  Simulator/AmdMath.cpp
  Simulator/AmdMultiplies.cpp
  Simulator/AmdTiles.cpp
  Simulator/AmdWaits.cpp
  Simulator/Arithmetic.cpp
  Simulator/Atomics.cpp
  Simulator/Banks.cpp
  Simulator/Barriers.cpp
  Simulator/Binary.cpp
  Simulator/Decoder.cpp
  Simulator/Environment.cpp
  Simulator/Grid.cpp
  Simulator/HostCalls.cpp
  Simulator/Image.cpp
  Simulator/Matrix.cpp
  Simulator/Memory.cpp
  Simulator/Nvidia.cpp
  Simulator/Ordering.cpp
  Simulator/Ptx.cpp
  Simulator/PtxBarriers.cpp
  Simulator/PtxCopies.cpp
  Simulator/PtxIntrinsics.cpp
  Simulator/PtxMath.cpp
  Simulator/PtxMbarriers.cpp
  Simulator/PtxMultiplies.cpp
  Simulator/PtxTensorCopies.cpp
  Simulator/PtxTensorMemory.cpp
  Simulator/Schedule.cpp
  Simulator/Simulator.cpp
  Simulator/Streams.cpp
  Simulator/TileChecker.cpp
  Simulator/TileMemory.cpp
  Simulator/TileProtocol.cpp
  Simulator/Wave.cpp
  Simulator/Workgroup.cpp
  PRECOMPILED Llvm
  LINK LanewiseLaunch LanewiseRuntime LanewiseTarget)

# The rest link neither LLVM nor MLIR. The runtime reads two of MLIR's
# headers, which stand alone.
lanewise_library(Launch
  Launch/Argument.cpp
  Launch/Files.cpp
  Launch/Halves.cpp
  Launch/Launch.cpp
  Launch/Npy.cpp
  Launch/SharedLibrary.cpp
  Launch/Signature.cpp
  LINK ${CMAKE_DL_LIBS})
lanewise_library(Runtime Runtime/Assertions.cpp Runtime/Support.cpp)
set(gpu_runtime
  Runtime/Driver.cpp
  Runtime/HostMemory.cpp
  Runtime/Launches.cpp
  Runtime/Memory.cpp
  Runtime/Occupancy.cpp
  Runtime/Sparse.cpp
  Runtime/Streams.cpp
  Runtime/TensorMaps.cpp
  Runtime/Workspace.cpp)
lanewise_library(Cuda ${gpu_runtime})
target_compile_definitions(LanewiseCuda PRIVATE LANEWISE_IS_HIP=false)
# This stands in for MLIR's ROCm runtime, so it is shared as that is.
add_library(LanewiseHip SHARED ${gpu_runtime})
lanewise_configure(LanewiseHip)
target_compile_definitions(LanewiseHip PRIVATE LANEWISE_IS_HIP=true)
target_link_libraries(LanewiseHip PRIVATE ${CMAKE_DL_LIBS})
foreach(library LanewiseRuntime LanewiseCuda LanewiseHip)
  target_include_directories(${library} SYSTEM PRIVATE ${MLIR_INCLUDE_DIRS})
endforeach()
