# What only the tests need is looked for here, and missed only when they run.
find_package(GTest QUIET)
find_program(LANEWISE_LIT NAMES lit lit.py llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR}
             ${LLVM_TOOLS_BINARY_DIR}/../build/utils/lit)

function(lanewise_has_numpy result program)
  execute_process(COMMAND ${program} -c "import numpy" RESULT_VARIABLE status
                  OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(LANEWISE_PYTHON python3 VALIDATOR lanewise_has_numpy)

if(NOT GTest_FOUND OR NOT LANEWISE_LIT OR NOT LANEWISE_PYTHON)
  string(CONCAT advice "The tests need GoogleTest, lit and Python with NumPy. "
    "Install libgtest-dev, llvm-22-tools and python3-numpy (./dev test does).")
  message(STATUS "${advice}")
  foreach(name check-lanewise lanewise-lit-depends lanewise-test-depends)
    add_custom_target(${name} COMMAND ${CMAKE_COMMAND} -E echo "${advice}"
                      COMMAND ${CMAKE_COMMAND} -E false VERBATIM)
  endforeach()
  return()
endif()

lanewise_executable(lane-unit-tests
  Dialect/EnumsTest.cpp
  Dialect/LayoutTest.cpp
  Offload/SizesTest.cpp
  Pipelines/LoweringTest.cpp
  PRECOMPILED Mlir
  LINK LanewisePipelines GTest::gtest_main)
lanewise_executable(lane-plan-tests
  Launch/LaunchTest.cpp
  Plan/ConversionPlanTest.cpp
  Plan/MovePlanTest.cpp
  Plan/RelayoutPlanTest.cpp
  Plan/TileLayoutTest.cpp
  Plan/TilesTest.cpp
  Target/TargetTest.cpp
  LINK LanewiseLaunch LanewisePlan GTest::gtest_main)
add_subdirectory(fuzzers)

# test_package.py builds these against the installed package. Here they gain
# compile commands, for clang-tidy and editors.
add_subdirectory(package/consumer EXCLUDE_FROM_ALL)
add_subdirectory(../examples/c c EXCLUDE_FROM_ALL)
add_subdirectory(../examples/embed embed EXCLUDE_FROM_ALL)

set(LANEWISE_TABLES ${PROJECT_SOURCE_DIR}/../shared CACHE PATH
    "The tables of third-party tools; the tests against them skip without it")
# `./dev test` runs this itself, so that the count of the tests is its last line.
set(run ${PROJECT_BINARY_DIR}/run-tests)
configure_file(run-tests.in ${run} @ONLY)
add_custom_target(lanewise-lit-depends)
add_dependencies(lanewise-lit-depends lane-opt lane-compile lane-run lane-launch lane-lsp-server
                 LanePlugin lane-unit-tests lane-plan-tests)
add_custom_target(lanewise-test-depends)
add_dependencies(lanewise-test-depends lanewise-lit-depends LanewiseCAPI lanewise-python)
add_custom_target(check-lanewise COMMAND ${run} USES_TERMINAL VERBATIM)
add_dependencies(check-lanewise lanewise-test-depends)
add_custom_target(check-lanewise-lit COMMAND ${run} --no-python USES_TERMINAL VERBATIM)
add_dependencies(check-lanewise-lit lanewise-lit-depends)

# `./dev lint` loads this into Debian's clang-tidy, whichever MLIR the rest uses.
add_library(OwnCodeOnly MODULE EXCLUDE_FROM_ALL lint/OwnCodeOnly.cpp)
target_include_directories(OwnCodeOnly SYSTEM PRIVATE /usr/lib/llvm-22/include)
