set(from ${CMAKE_CURRENT_SOURCE_DIR}/TransformOps.td)
lanewise_tablegen(${from} ${CMAKE_CURRENT_BINARY_DIR}/TransformOps.h.inc -gen-op-decls)
lanewise_tablegen(${from} ${CMAKE_CURRENT_BINARY_DIR}/TransformOps.cpp.inc -gen-op-defs)

get_property(generated DIRECTORY PROPERTY LANEWISE_GENERATED)
add_custom_target(lanewise-transform-tablegen DEPENDS ${generated})
