lanewise_precompile(Mlir)
lanewise_precompile(Linalg)
lanewise_precompile(Llvm)

lanewise_library(Target Target/Rates.cpp Target/Target.cpp LINK Lanewise::MLIR)

lanewise_library(Dialect
  Dialect/AccOps.cpp
  Dialect/AtomicOps.cpp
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
  Dialect/TensorOps.cpp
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

lanewise_library(Support
  Support/CodeBuilder.cpp
  Support/Kernel.cpp
  Support/MemRefs.cpp
  Support/Remarks.cpp
  Support/RuntimeCall.cpp
  Support/Statistics.cpp
  Support/ValueBuilder.cpp
  Support/Words.cpp
  PRECOMPILED Mlir
  LINK LanewiseDialect LanewisePlan)

lanewise_library(Analysis
  Analysis/LaneValues.cpp
  Analysis/Uniformity.cpp
  PRECOMPILED Mlir
  LINK LanewiseSupport)

lanewise_library(Collectives
  Collectives/Batching.cpp
  Collectives/Combiner.cpp
  Collectives/Compress.cpp
  Collectives/Converge.cpp
  Collectives/Emitter.cpp
  Collectives/Expand.cpp
  Collectives/ImportStock.cpp
  Collectives/Keys.cpp
  Collectives/Limits.cpp
  Collectives/LowerKernel.cpp
  Collectives/Moves.cpp
  Collectives/PresentLanes.cpp
  Collectives/Queries.cpp
  Collectives/Reduce.cpp
  Collectives/Scan.cpp
  Collectives/Sites.cpp
  Collectives/Sort.cpp
  Collectives/StaticMaps.cpp
  Collectives/Structure.cpp
  Collectives/Trace.cpp
  Collectives/TraceSvg.cpp
  Collectives/Votes.cpp
  Collectives/Workgroup.cpp
  PRECOMPILED Mlir
  LINK LanewiseAnalysis)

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
  Tiles/Expand/Lines.cpp
  Tiles/Expand/MapRing.cpp
  Tiles/Expand/MapStore.cpp
  Tiles/Expand/Maps.cpp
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
  LINK LanewiseCollectives)
target_include_directories(LanewiseTiles SYSTEM
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
add_dependencies(LanewiseTiles lanewise-tile-tablegen)

lanewise_library(Conversion
  Conversion/Approximations.cpp
  Conversion/Assembly.cpp
  Conversion/AtomicOps.cpp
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

lanewise_library(Instrumentation
  Instrumentation/SimulatorChecks.cpp
  Instrumentation/TileChecks.cpp
  PRECOMPILED Mlir
  LINK LanewiseConversion)

lanewise_library(Backend
  Backend/AmdFaults.cpp
  Backend/Backend.cpp
  Backend/CodeObject.cpp
  Backend/Crowding.cpp
  Backend/DeviceChecks.cpp
  Backend/DeviceLibraries.cpp
  Backend/ExternalTools.cpp
  Backend/HostChecks.cpp
  Backend/InternalKernels.cpp
  Backend/LineTables.cpp
  Backend/LongFunctions.cpp
  Backend/NvidiaFaults.cpp
  Backend/Ptxas.cpp
  Backend/Suffixes.cpp
  Backend/ToLLVM.cpp
  Backend/UpstreamTarget.cpp
  PRECOMPILED Mlir
  LINK LanewiseInstrumentation LanewiseStock)
set_source_files_properties(Backend/ExternalTools.cpp PROPERTIES
  COMPILE_DEFINITIONS LANEWISE_LLVM_TOOLS_DIR="${LLVM_TOOLS_BINARY_DIR}")

add_subdirectory(Offload/IR)
add_subdirectory(Offload/Transform)
lanewise_library(Offload
  Offload/Analysis/Casts.cpp
  Offload/Analysis/Contraction.cpp
  Offload/Analysis/Convolution.cpp
  Offload/Analysis/Fusion.cpp
  Offload/Analysis/Memories.cpp
  Offload/Analysis/Orders.cpp
  Offload/Analysis/Reductions.cpp
  Offload/Analysis/Searches.cpp
  Offload/Analysis/Sizes.cpp
  Offload/Analysis/Softmax.cpp
  Offload/Analysis/Subscripts.cpp
  Offload/Analysis/Views.cpp
  Offload/Buffers/AssignBuffers.cpp
  Offload/Buffers/Destinations.cpp
  Offload/Buffers/Isolation.cpp
  Offload/Buffers/Models.cpp
  Offload/Buffers/OwnKernels.cpp
  Offload/Buffers/Strides.cpp
  Offload/Canonicalize.cpp
  Offload/Dialects.cpp
  Offload/Emit/CodeMatch.cpp
  Offload/Emit/Codes.cpp
  Offload/Emit/EmitKernels.cpp
  Offload/Emit/Exchanges.cpp
  Offload/Emit/Fragments.cpp
  Offload/Emit/HostBuilder.cpp
  Offload/Emit/KernelBuilder.cpp
  Offload/Emit/Places.cpp
  Offload/Emit/Point.cpp
  Offload/Emit/SmallIntegers.cpp
  Offload/Emit/TileCode.cpp
  Offload/Forall/Forall.cpp
  Offload/Forall/Launch.cpp
  Offload/Forall/Tiling.cpp
  Offload/Forall/Untile.cpp
  Offload/Fuse/Batches.cpp
  Offload/Fuse/Constants.cpp
  Offload/Fuse/Consumers.cpp
  Offload/Fuse/DeviceNumbers.cpp
  Offload/Fuse/Editor.cpp
  Offload/Fuse/Epilogues.cpp
  Offload/Fuse/FormFusions.cpp
  Offload/Fuse/Formula.cpp
  Offload/Fuse/Group.cpp
  Offload/Fuse/Grouping.cpp
  Offload/Fuse/Inline.cpp
  Offload/Fuse/Inserts.cpp
  Offload/Fuse/Layouts.cpp
  Offload/Fuse/Loads.cpp
  Offload/Fuse/Marks.cpp
  Offload/Fuse/MatVecs.cpp
  Offload/Fuse/Norms.cpp
  Offload/Fuse/Packing.cpp
  Offload/Fuse/Padding.cpp
  Offload/Fuse/Parts.cpp
  Offload/Fuse/Pitches.cpp
  Offload/Fuse/Preparations.cpp
  Offload/Fuse/Reads.cpp
  Offload/Fuse/Scatters.cpp
  Offload/Fuse/Siblings.cpp
  Offload/Fuse/Storage.cpp
  Offload/Fuse/Stores.cpp
  Offload/Fuse/TensorOps.cpp
  Offload/Fuse/Twins.cpp
  Offload/Fuse/WideSums.cpp
  Offload/Host/Memory.cpp
  Offload/Host/PlaceBuffers.cpp
  Offload/Host/Queue.cpp
  Offload/Host/Summary.cpp
  Offload/HostCode.cpp
  Offload/IR/FuseDialect.cpp
  Offload/Prepare/Boundary.cpp
  Offload/Prepare/CallSites.cpp
  Offload/Prepare/Calls.cpp
  Offload/Prepare/Checks.cpp
  Offload/Prepare/Disguises.cpp
  Offload/Prepare/Foreign.cpp
  Offload/Prepare/FrontEndAttention.cpp
  Offload/Prepare/FrontEndSyntax.cpp
  Offload/Prepare/FrontEnds.cpp
  Offload/Prepare/Generics.cpp
  Offload/Prepare/Globals.cpp
  Offload/Prepare/PrepareTensors.cpp
  Offload/Prepare/Refusals.cpp
  Offload/Prepare/Reshapes.cpp
  Offload/Prepare/Selection.cpp
  Offload/Prepare/Simplify.cpp
  Offload/Prepare/Soundness.cpp
  Offload/Prepare/Spellings.cpp
  Offload/Prepare/Stacks.cpp
  Offload/Prepare/ZeroPoints.cpp
  Offload/Schedules/Attention/Attention.cpp
  Offload/Schedules/Attention/Blocks.cpp
  Offload/Schedules/Attention/Kernel.cpp
  Offload/Schedules/Attention/Logit.cpp
  Offload/Schedules/Attention/Match.cpp
  Offload/Schedules/Attention/Plan.cpp
  Offload/Schedules/ChooseSchedules.cpp
  Offload/Schedules/CoarseMath.cpp
  Offload/Schedules/Fields.cpp
  Offload/Schedules/Loops/Loops.cpp
  Offload/Schedules/Map/Kernel.cpp
  Offload/Schedules/Map/Map.cpp
  Offload/Schedules/Map/Staged.cpp
  Offload/Schedules/MatVec/Kernel.cpp
  Offload/Schedules/MatVec/MatVec.cpp
  Offload/Schedules/MatVec/Match.cpp
  Offload/Schedules/MatVec/Part.cpp
  Offload/Schedules/MatVec/Plan.cpp
  Offload/Schedules/MatVec/Several.cpp
  Offload/Schedules/MatVec/Staged.cpp
  Offload/Schedules/MatVec/UnitPart.cpp
  Offload/Schedules/Product/Alignment.cpp
  Offload/Schedules/Product/Kernel.cpp
  Offload/Schedules/Product/Matrices.cpp
  Offload/Schedules/Product/Model.cpp
  Offload/Schedules/Product/Packed.cpp
  Offload/Schedules/Product/Plan.cpp
  Offload/Schedules/Product/Product.cpp
  Offload/Schedules/Product/Search.cpp
  Offload/Schedules/Product/Tasks.cpp
  Offload/Schedules/Product/Thirds.cpp
  Offload/Schedules/Product/Tiles.cpp
  Offload/Schedules/Quotients.cpp
  Offload/Schedules/Rows/Cross.cpp
  Offload/Schedules/Rows/Kernel.cpp
  Offload/Schedules/Rows/Model.cpp
  Offload/Schedules/Rows/Online.cpp
  Offload/Schedules/Rows/Partials.cpp
  Offload/Schedules/Rows/Rows.cpp
  Offload/Schedules/Scan/Kernel.cpp
  Offload/Schedules/Scan/Scan.cpp
  Offload/Schedules/Scan/Totals.cpp
  Offload/Schedules/Schedule.cpp
  Offload/Schedules/Scores/Kernel.cpp
  Offload/Schedules/Scores/Match.cpp
  Offload/Schedules/Scores/Plan.cpp
  Offload/Schedules/Scores/Recompute.cpp
  Offload/Schedules/Scores/Scores.cpp
  Offload/Schedules/Scores/Terms.cpp
  Offload/Schedules/Sort/Entries.cpp
  Offload/Schedules/Sort/Merges.cpp
  Offload/Schedules/Sort/Radix.cpp
  Offload/Schedules/Sort/Selection.cpp
  Offload/Schedules/Sort/Sort.cpp
  Offload/Schedules/Window/Box.cpp
  Offload/Schedules/Window/Kernel.cpp
  Offload/Schedules/Window/Model.cpp
  Offload/Schedules/Window/Tiling.cpp
  Offload/Schedules/Window/Window.cpp
  Offload/Transform/Draft.cpp
  Offload/Tuning/Call.cpp
  Offload/Tuning/MakeTrials.cpp
  Offload/Tuning/Sites.cpp
  Offload/Tuning/Trial.cpp
  PRECOMPILED Linalg
  LINK LanewiseMath)
add_dependencies(LanewiseOffload lanewise-fuse-tablegen)

lanewise_library(Pipelines
  Offload/Transform/TransformOps.cpp
  Pipelines/Compile.cpp
  Pipelines/Distribution.cpp
  Pipelines/Lower.cpp
  Pipelines/LowerPasses.cpp
  Pipelines/OffloadPasses.cpp
  Pipelines/Outline.cpp
  Pipelines/Patterns.cpp
  Pipelines/Pipeline.cpp
  Pipelines/Spelling.cpp
  PRECOMPILED Mlir
  LINK LanewiseBackend LanewiseConversion LanewiseLaunch LanewiseOffload)
add_dependencies(LanewisePipelines lanewise-transform-tablegen)

lanewise_library(Program
  Program/ArgumentUses.cpp
  Program/EntryPoints.cpp
  Program/Launchers.cpp
  Program/Library.cpp
  Program/Program.cpp
  Program/RuntimeArchives.cpp
  Program/RuntimeCalls.cpp
  Program/SharedLibrary.cpp
  Program/Simulation.cpp
  PRECOMPILED Mlir
  LINK LanewisePipelines LanewiseSimulator)
set(archives ${CMAKE_ARCHIVE_OUTPUT_DIRECTORY})
set_source_files_properties(Program/RuntimeArchives.cpp PROPERTIES
  COMPILE_DEFINITIONS LANEWISE_ARCHIVES="${archives}" SKIP_PRECOMPILE_HEADERS ON
  OBJECT_DEPENDS "${archives}/libLanewiseCuda.a;${archives}/libLanewiseRuntime.a")
add_dependencies(LanewiseProgram LanewiseCuda LanewiseRuntime)

lanewise_library(CAPI CAPI/Dialect.cpp CAPI/Passes.cpp CAPI/Program.cpp
  PRECOMPILED Mlir
  LINK LanewiseProgram Lanewise::MLIRCAPI)

lanewise_library(Simulator
  Simulator/Amd/Buffers.cpp
  Simulator/Amd/CrossLane.cpp
  Simulator/Amd/Math.cpp
  Simulator/Amd/Multiplies.cpp
  Simulator/Amd/Tiles.cpp
  Simulator/Amd/Waits.cpp
  Simulator/Core/Banks.cpp
  Simulator/Core/Barriers.cpp
  Simulator/Core/Grid.cpp
  Simulator/Core/Image.cpp
  Simulator/Core/Memory.cpp
  Simulator/Core/Ordering.cpp
  Simulator/Core/Residents.cpp
  Simulator/Core/Schedule.cpp
  Simulator/Core/Traffic.cpp
  Simulator/Core/Wave.cpp
  Simulator/Core/Workgroup.cpp
  Simulator/Host/HostCalls.cpp
  Simulator/Host/Streams.cpp
  Simulator/Instructions/Access.cpp
  Simulator/Instructions/Arithmetic.cpp
  Simulator/Instructions/Atomics.cpp
  Simulator/Instructions/Binary.cpp
  Simulator/Instructions/Decoder.cpp
  Simulator/Instructions/Environment.cpp
  Simulator/Instructions/Matrix.cpp
  Simulator/Nvidia/Barriers.cpp
  Simulator/Nvidia/Copies.cpp
  Simulator/Nvidia/CrossLane.cpp
  Simulator/Nvidia/Intrinsics.cpp
  Simulator/Nvidia/Math.cpp
  Simulator/Nvidia/Mbarriers.cpp
  Simulator/Nvidia/Multiplies.cpp
  Simulator/Nvidia/Ptx.cpp
  Simulator/Nvidia/TensorCopies.cpp
  Simulator/Nvidia/TensorMemory.cpp
  Simulator/Simulator.cpp
  Simulator/Tiles/Checker.cpp
  Simulator/Tiles/Memory.cpp
  Simulator/Tiles/Protocol.cpp
  PRECOMPILED Llvm
  LINK LanewiseLaunch LanewiseRuntime LanewiseTarget)

# The rest link neither LLVM nor MLIR. The runtime reads two of MLIR's
# headers, which stand alone.
lanewise_library(Launch
  Launch/Argument.cpp
  Launch/Files.cpp
  Launch/Frame.cpp
  Launch/Halves.cpp
  Launch/Launch.cpp
  Launch/Npy.cpp
  Launch/SharedLibrary.cpp
  Launch/Signature.cpp
  Launch/View.cpp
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
