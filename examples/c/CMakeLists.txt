cmake_minimum_required(VERSION 3.20)
project(LowerFromC LANGUAGES C CXX)

if(NOT TARGET Lanewise::CAPI)
  find_package(Lanewise 0.1 REQUIRED)
endif()

add_executable(lower lower.c)
target_link_libraries(lower PRIVATE Lanewise::CAPI)
