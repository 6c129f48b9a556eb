foreach(pair "h;decls" "cpp;defs")
  list(GET pair 0 ext)
  list(GET pair 1 part)
  set(from ${CMAKE_CURRENT_SOURCE_DIR})
  set(to ${CMAKE_CURRENT_BINARY_DIR})
  lanewise_tablegen(${from}/TileBase.td ${to}/TileOpsDialect.${ext}.inc
                    -gen-dialect-${part} -dialect=lane_tile)
  lanewise_tablegen(${from}/TileBase.td ${to}/TileEnums.${ext}.inc -gen-enum-${part})
  lanewise_tablegen(${from}/TileBase.td ${to}/TileAttributes.${ext}.inc
                    -gen-attrdef-${part} -attrdefs-dialect=lane_tile)
  lanewise_tablegen(${from}/TileOps.td ${to}/TileOps.${ext}.inc -gen-op-${part})
endforeach()

get_property(generated DIRECTORY PROPERTY LANEWISE_GENERATED)
add_custom_target(lanewise-tile-tablegen DEPENDS ${generated})
