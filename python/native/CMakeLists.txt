# The wheel, which scikit-build-core builds from here. The component Loader is
# what lanewise.load needs, and Compiler is the rest.
cmake_minimum_required(VERSION 3.26)
project(LanewisePython LANGUAGES CXX)

get_filename_component(root ../.. ABSOLUTE)
set(LANEWISE_BUILD ${PROJECT_BINARY_DIR}/lanewise CACHE PATH
    "A build folder of Lanewise. It is configured if it is new")

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
find_package(nanobind REQUIRED CONFIG)
nanobind_add_module(_native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  Arguments.cpp Array.cpp Framework.cpp Function.cpp Library.cpp Module.cpp
  ${root}/lib/Launch/Frame.cpp ${root}/lib/Launch/Halves.cpp ${root}/lib/Launch/Signature.cpp
  ${root}/lib/Launch/View.cpp)
target_include_directories(_native PRIVATE ${root}/lib)
install(TARGETS _native LIBRARY DESTINATION lanewise COMPONENT Loader)

if(NOT EXISTS ${LANEWISE_BUILD}/CMakeCache.txt)
  # Clang builds Lanewise several times as fast as g++ does.
  if(NOT DEFINED ENV{CXX})
    find_program(LANEWISE_CLANG clang++-22)
  endif()
  set(cxx ${CMAKE_CXX_COMPILER})
  if(LANEWISE_CLANG)
    set(cxx ${LANEWISE_CLANG})
  endif()
  execute_process(COMMAND ${CMAKE_COMMAND} -S ${root} -B ${LANEWISE_BUILD} -G ${CMAKE_GENERATOR}
    -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} -DCMAKE_CXX_COMPILER=${cxx}
    -DLANEWISE_INCLUDE_TESTS=OFF COMMAND_ERROR_IS_FATAL ANY)
endif()
load_cache(${LANEWISE_BUILD} READ_WITH_PREFIX own_ CMAKE_COMMAND LANEWISE_LLD)
if(NOT own_LANEWISE_LLD)
  message(FATAL_ERROR "The wheel holds ld.lld, which is missing. Install lld-22.")
endif()
option(LANEWISE_IS_BUILT "Take that folder as it is" OFF)
if(NOT LANEWISE_IS_BUILT)
  add_custom_target(lanewise ALL USES_TERMINAL
    COMMAND ${own_CMAKE_COMMAND} --build ${LANEWISE_BUILD} --target lane-worker)
endif()

install(FILES ${LANEWISE_BUILD}/lib/libLanewiseHip.so DESTINATION lanewise COMPONENT Loader)
set(compiler lanewise/compiler)
file(REAL_PATH ${own_LANEWISE_LLD} lld)
install(PROGRAMS ${LANEWISE_BUILD}/bin/lane-worker DESTINATION ${compiler}/bin COMPONENT Compiler)
install(PROGRAMS ${lld} RENAME ld.lld DESTINATION ${compiler}/bin COMPONENT Compiler)
# The two programs take along all their libraries but the system's C and C++.
install(CODE "
  set(programs [[${LANEWISE_BUILD}/bin/lane-worker]] [[${lld}]])
  set(folder \"\${CMAKE_INSTALL_PREFIX}/${compiler}/lib\")
  include([[${CMAKE_CURRENT_SOURCE_DIR}/CopyLibraries.cmake]])" COMPONENT Compiler)
