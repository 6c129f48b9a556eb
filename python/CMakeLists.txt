# Assembles mlir/dialects/lane.py, with the modules generated for it, in the build folder.

set(folder ${CMAKE_CURRENT_BINARY_DIR}/mlir/dialects)
lanewise_tablegen(Dialect/LaneAttributes.td ${folder}/_lane_enum_gen.py
                  -gen-python-enum-bindings)
lanewise_tablegen(Dialect/LaneOps.td ${CMAKE_CURRENT_BINARY_DIR}/ops.py
                  -gen-python-op-bindings -bind-dialect=lane)
add_custom_command(OUTPUT ${folder}/_lane_ops_gen.py
  COMMAND ${CMAKE_COMMAND} -DINPUT=ops.py -DOUTPUT=${folder}/_lane_ops_gen.py
          -P ${CMAKE_CURRENT_SOURCE_DIR}/AdaptOps.cmake
  DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/ops.py AdaptOps.cmake VERBATIM)
foreach(module lane.py _lane_results.py)
  configure_file(mlir/dialects/${module} ${folder}/${module} COPYONLY)
endforeach()
add_custom_target(lanewise-python ALL
  DEPENDS ${folder}/_lane_enum_gen.py ${folder}/_lane_ops_gen.py)
