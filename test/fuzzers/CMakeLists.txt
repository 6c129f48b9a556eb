# Each fuzzer is an object in every build, so that it keeps compiling. With
# LANEWISE_SANITIZERS naming fuzzer-no-link, it is a libFuzzer program too.
foreach(name Argument Ir Npy Target)
  add_library(Lanewise${name}Fuzzer OBJECT ${name}Fuzzer.cpp)
  lanewise_configure(Lanewise${name}Fuzzer)
  target_link_libraries(Lanewise${name}Fuzzer PUBLIC LanewisePipelines)
  if(LANEWISE_SANITIZERS MATCHES fuzzer)
    string(TOLOWER lane-fuzz-${name} program)
    add_executable(${program})
    target_link_libraries(${program} PRIVATE Lanewise${name}Fuzzer -fsanitize=fuzzer)
  endif()
endforeach()
lanewise_use_precompiled(LanewiseIrFuzzer Mlir)
