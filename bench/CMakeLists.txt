lanewise_executable(lane-plan-bench planner.cpp LINK LanewisePlan)
target_include_directories(lane-plan-bench PRIVATE ${PROJECT_SOURCE_DIR}/test)

lanewise_executable(lane-estimate cost_model/estimate.cpp PRECOMPILED Mlir LINK LanewiseOffload)
add_dependencies(lanewise-test-depends lane-estimate)
