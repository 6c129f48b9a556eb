add_compile_definitions(LANEWISE_VERSION="${PROJECT_VERSION}")

lanewise_library(Driver Driver.cpp Instruments.cpp PRECOMPILED Mlir LINK LanewiseProgram)
add_dependencies(LanewiseDriver LanewiseHip)

lanewise_executable(lane-opt lane-opt.cpp PRECOMPILED Mlir LINK LanewisePipelines)
lanewise_executable(lane-compile lane-compile.cpp PRECOMPILED Mlir LINK LanewiseDriver)
lanewise_executable(lane-run lane-run.cpp PRECOMPILED Mlir LINK LanewiseDriver)
# The wheel holds this worker, and the linker that it runs.
find_program(LANEWISE_LLD NAMES ld.lld ld.lld-22 HINTS ${LLVM_TOOLS_BINARY_DIR})
lanewise_executable(lane-worker lane-worker.cpp PRECOMPILED Mlir LINK LanewiseDriver)
lanewise_executable(lane-lsp-server lane-lsp-server.cpp PRECOMPILED Mlir
                    LINK LanewiseDialect)
lanewise_executable(lane-launch lane-launch.cpp LINK LanewiseLaunch)

add_library(LanePlugin MODULE LanePlugin.cpp)
lanewise_configure(LanePlugin)
set_target_properties(LanePlugin PROPERTIES PREFIX "")
target_link_libraries(LanePlugin PRIVATE LanewisePipelines)
lanewise_use_precompiled(LanePlugin Mlir)
