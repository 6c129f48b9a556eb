# Finds MLIR 22, or says what to install, and defines Lanewise::MLIR and
# Lanewise::MLIRCAPI. Both the build and the installed package include this.

string(CONCAT lanewise_mlir_advice
  "Install libmlir-22-dev, mlir-22-tools and llvm-22-dev (./dev build does), "
  "or set MLIR_DIR to the lib/cmake/mlir folder of an MLIR 22.")

# An enclosing project may have found or built MLIR already.
if(NOT TARGET MLIRIR OR NOT MLIR_INCLUDE_DIRS)
  if(NOT MLIR_DIR AND DEFINED ENV{MLIR_DIR})
    set(MLIR_DIR $ENV{MLIR_DIR})
  elseif(NOT MLIR_DIR AND EXISTS "${lanewise_built_mlir_dir}/MLIRConfig.cmake")
    set(MLIR_DIR ${lanewise_built_mlir_dir})
  elseif(NOT MLIR_DIR)
    find_program(LANEWISE_LLVM_CONFIG NAMES llvm-config-22 llvm-config)
    if(LANEWISE_LLVM_CONFIG)
      execute_process(COMMAND ${LANEWISE_LLVM_CONFIG} --libdir
                      OUTPUT_VARIABLE llvm_libdir OUTPUT_STRIP_TRAILING_WHITESPACE)
      set(MLIR_DIR ${llvm_libdir}/cmake/mlir)
    endif()
  endif()
  if(NOT EXISTS "${MLIR_DIR}/MLIRConfig.cmake")
    message(FATAL_ERROR "No MLIR in '${MLIR_DIR}'. ${lanewise_mlir_advice}")
  endif()
  # LLVM's package runs checks in C.
  enable_language(C)
  find_package(MLIR REQUIRED CONFIG PATHS ${MLIR_DIR} NO_DEFAULT_PATH)
endif()

if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "Lanewise needs MLIR 22, but ${MLIR_DIR} is "
                      "${LLVM_PACKAGE_VERSION}. ${lanewise_mlir_advice}")
endif()
if(TARGET Lanewise::MLIR)
  return()
endif()

add_library(Lanewise::MLIR INTERFACE IMPORTED GLOBAL)
add_library(Lanewise::MLIRCAPI INTERFACE IMPORTED GLOBAL)
target_include_directories(Lanewise::MLIR INTERFACE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
target_compile_features(Lanewise::MLIR INTERFACE cxx_std_17)
if(NOT LLVM_ENABLE_RTTI)
  target_compile_options(Lanewise::MLIR INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-fno-rtti>)
endif()

if(TARGET MLIR AND NOT LANEWISE_STATIC_MLIR)
  # A component such as MLIRIR would link a second, static MLIR. libMLIR has no
  # C API, so that archive is named by its file, without what it depends on.
  target_link_libraries(Lanewise::MLIR INTERFACE MLIR LLVM)
  get_target_property(lanewise_capi_is_imported MLIRCAPIIR IMPORTED)
  if(lanewise_capi_is_imported)
    get_target_property(lanewise_capi MLIRCAPIIR LOCATION)
  else()
    set(lanewise_capi $<TARGET_FILE:MLIRCAPIIR>)
  endif()
  target_link_libraries(Lanewise::MLIRCAPI INTERFACE ${lanewise_capi} Lanewise::MLIR)
else()
  if(LLVM_LINK_LLVM_DYLIB)
    set(lanewise_llvm LLVM)
  else()
    llvm_map_components_to_libnames(lanewise_llvm
      ${LLVM_TARGETS_TO_BUILD} BitWriter IRReader Linker Passes)
  endif()
  target_link_libraries(Lanewise::MLIR INTERFACE
    MLIRRegisterAllDialects MLIRRegisterAllExtensions MLIRRegisterAllPasses
    MLIRToLLVMIRTranslationRegistration MLIROptLib MLIRLspServerLib ${lanewise_llvm})
  target_link_libraries(Lanewise::MLIRCAPI INTERFACE MLIRCAPIIR)
endif()
