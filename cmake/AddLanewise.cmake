# Helpers that declare Lanewise's libraries, tools and generated files.

add_custom_target(lanewise-headers)

# Gives a target the project's warnings and its internal headers.
function(lanewise_configure name)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/lib
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_include_directories(${name} SYSTEM
    PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
  target_compile_options(${name} PRIVATE
    -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers
    -Wno-deprecated-declarations
    -fno-semantic-interposition -fvisibility-inlines-hidden
    # With this, ccache can keep what uses a precompiled header.
    "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
endfunction()

# Precompiles lib/Precompiled/NAME.h, for the targets that say PRECOMPILED NAME.
# Upstream's headers take nine tenths of the time of a file that includes them.
function(lanewise_precompile name)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/Precompiled${name}.cpp)
  file(CONFIGURE OUTPUT ${source} CONTENT "")
  add_library(LanewisePrecompiled${name} OBJECT EXCLUDE_FROM_ALL ${source})
  lanewise_configure(LanewisePrecompiled${name})
  target_link_libraries(LanewisePrecompiled${name} PRIVATE Lanewise::MLIR)
  add_dependencies(LanewisePrecompiled${name} lanewise-headers)
  target_precompile_headers(LanewisePrecompiled${name}
    PRIVATE ${PROJECT_SOURCE_DIR}/lib/Precompiled/${name}.h)
endfunction()

function(lanewise_use_precompiled target name)
  if(name)
    target_precompile_headers(${target} REUSE_FROM LanewisePrecompiled${name})
  endif()
endfunction()

# lanewise_library(Name SOURCE... [PRECOMPILED NAME] LINK LIBRARY...)
function(lanewise_library name)
  cmake_parse_arguments(ARG "" "PRECOMPILED" "LINK" ${ARGN})
  add_library(Lanewise${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  add_library(Lanewise::${name} ALIAS Lanewise${name})
  set_target_properties(Lanewise${name} PROPERTIES EXPORT_NAME ${name})
  lanewise_configure(Lanewise${name})
  target_link_libraries(Lanewise${name} PUBLIC ${ARG_LINK})
  lanewise_use_precompiled(Lanewise${name} "${ARG_PRECOMPILED}")
  add_dependencies(Lanewise${name} lanewise-headers)
endfunction()

# lanewise_executable(name SOURCE... [PRECOMPILED NAME] LINK LIBRARY...)
function(lanewise_executable name)
  cmake_parse_arguments(ARG "" "PRECOMPILED" "LINK" ${ARGN})
  add_executable(${name} ${ARG_UNPARSED_ARGUMENTS})
  add_executable(Lanewise::${name} ALIAS ${name})
  lanewise_configure(${name})
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
  lanewise_use_precompiled(${name} "${ARG_PRECOMPILED}")
  # A precompiled header serves only code that is compiled as it was.
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${name} PRIVATE ${CMAKE_CXX_COMPILE_OPTIONS_PIC})
endfunction()

# lanewise_tablegen(INPUT OUTPUT FLAG...). Relative paths are below include/lanewise.
function(lanewise_tablegen input output)
  set(root ${PROJECT_SOURCE_DIR}/include)
  get_filename_component(path ${output} ABSOLUTE BASE_DIR ${PROJECT_BINARY_DIR}/include/lanewise)
  get_filename_component(folder ${path} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  get_filename_component(source ${input} ABSOLUTE BASE_DIR ${root}/lanewise)
  get_filename_component(beside ${source} DIRECTORY)
  file(GLOB_RECURSE inputs CONFIGURE_DEPENDS ${root}/*.td ${beside}/*.td)
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  add_custom_command(OUTPUT ${path}
    COMMAND mlir-tblgen ${ARGN} ${includes} -I${root} -I${PROJECT_SOURCE_DIR}/lib
            ${source} --write-if-changed -o ${path}
    DEPENDS ${inputs} COMMENT "Generating ${output}" VERBATIM)
  set_property(DIRECTORY APPEND PROPERTY LANEWISE_GENERATED ${path})
endfunction()
