cmake_minimum_required(VERSION 3.20)
project(RowCompiler LANGUAGES C CXX)

if(NOT TARGET Lanewise::Pipelines)
  find_package(Lanewise 0.1 REQUIRED)
endif()

add_executable(row-compiler RowCompiler.cpp)
target_link_libraries(row-compiler PRIVATE Lanewise::Pipelines)
