# A project that takes Lanewise in each of the ways that CMake has.
cmake_minimum_required(VERSION 3.20)
project(Consumer LANGUAGES C CXX)

if(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(Lanewise GIT_REPOSITORY ${GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(Lanewise)
elseif(BESIDE_MLIR)
  # The same folders as FetchContent's, so that the objects serve both.
  find_package(MLIR REQUIRED CONFIG)
  add_subdirectory(${CMAKE_BINARY_DIR}/_deps/lanewise-src _deps/lanewise-build)
elseif(NOT TARGET Lanewise::Dialect)
  find_package(Lanewise 0.1 REQUIRED)
endif()

add_executable(queries Queries.cpp)
target_link_libraries(queries PRIVATE Lanewise::Dialect)
add_executable(programs Programs.cpp)
target_link_libraries(programs PRIVATE Lanewise::Program)
target_compile_options(programs PRIVATE -fno-exceptions)
add_executable(capi capi.c)
target_link_libraries(capi PRIVATE Lanewise::CAPI)
