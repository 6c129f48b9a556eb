cmake_minimum_required(VERSION 3.20)
project(Embedding LANGUAGES C CXX)

if(NOT TARGET Lanewise::Pipelines)
  find_package(Lanewise 0.1 REQUIRED)
endif()

add_executable(row-compiler RowCompiler.cpp)
target_link_libraries(row-compiler PRIVATE Lanewise::Pipelines)

add_executable(toy Toy.cpp)
target_link_libraries(toy PRIVATE Lanewise::Program)

# `cmake --build build --target check-toy` runs the scripts in test.
find_program(TOY_LIT NAMES lit lit.py llvm-lit
             HINTS ${LLVM_TOOLS_BINARY_DIR} ${LLVM_TOOLS_BINARY_DIR}/../build/utils/lit)
add_custom_target(check-toy
  COMMAND ${TOY_LIT} -sv ${CMAKE_CURRENT_SOURCE_DIR}/test
          --param build=$<TARGET_FILE_DIR:toy> --param llvm=${LLVM_TOOLS_BINARY_DIR}
  DEPENDS toy USES_TERMINAL VERBATIM)
