foreach(pair "h;decls" "cpp;defs")
  list(GET pair 0 ext)
  list(GET pair 1 part)
  lanewise_tablegen(Dialect/LaneBase.td Dialect/LaneOpsDialect.${ext}.inc
                    -gen-dialect-${part} -dialect=lane)
  lanewise_tablegen(Dialect/LaneEnums.td Dialect/LaneEnums.${ext}.inc
                    -gen-enum-${part})
  lanewise_tablegen(Dialect/LaneAttributes.td Dialect/LaneAttributes.${ext}.inc
                    -gen-attrdef-${part} -attrdefs-dialect=lane)
  lanewise_tablegen(Dialect/LaneTypes.td Dialect/LaneTypes.${ext}.inc
                    -gen-typedef-${part} -typedefs-dialect=lane)
  lanewise_tablegen(Dialect/LaneInterfaces.td Dialect/LaneInterfaces.${ext}.inc
                    -gen-op-interface-${part})
  lanewise_tablegen(Dialect/LaneOps.td Dialect/LaneOps.${ext}.inc
                    -gen-op-${part})
endforeach()
lanewise_tablegen(Pipelines/Passes.td Pipelines/Passes.h.inc
                  -gen-pass-decls -name=Lane)

get_property(generated DIRECTORY PROPERTY LANEWISE_GENERATED)
add_custom_target(lanewise-tablegen DEPENDS ${generated})
add_dependencies(lanewise-headers lanewise-tablegen)
