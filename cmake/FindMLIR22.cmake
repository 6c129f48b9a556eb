# Finds MLIR 22 with its shared library, or says what to install.

if(NOT MLIR_DIR AND DEFINED ENV{MLIR_DIR})
  set(MLIR_DIR $ENV{MLIR_DIR})
endif()
if(NOT MLIR_DIR)
  find_program(LANEWISE_LLVM_CONFIG NAMES llvm-config-22 llvm-config)
  if(LANEWISE_LLVM_CONFIG)
    execute_process(COMMAND ${LANEWISE_LLVM_CONFIG} --libdir
                    OUTPUT_VARIABLE llvm_libdir OUTPUT_STRIP_TRAILING_WHITESPACE)
    set(MLIR_DIR ${llvm_libdir}/cmake/mlir)
  endif()
endif()

string(CONCAT lanewise_mlir_advice
  "Install libmlir-22-dev, mlir-22-tools and llvm-22-dev (./dev build does), "
  "or set MLIR_DIR to the lib/cmake/mlir folder of an MLIR 22.")
if(NOT EXISTS "${MLIR_DIR}/MLIRConfig.cmake")
  message(FATAL_ERROR "No MLIR in '${MLIR_DIR}'. ${lanewise_mlir_advice}")
endif()
find_package(MLIR REQUIRED CONFIG PATHS ${MLIR_DIR} NO_DEFAULT_PATH)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "Lanewise needs MLIR 22, but ${MLIR_DIR} is "
                      "${LLVM_PACKAGE_VERSION}. ${lanewise_mlir_advice}")
endif()
if(NOT TARGET MLIR OR NOT TARGET LLVM)
  message(FATAL_ERROR "The MLIR in ${MLIR_DIR} has no shared libMLIR and "
                      "libLLVM. ${lanewise_mlir_advice}")
endif()
