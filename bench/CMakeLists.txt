lanewise_executable(lane-plan-bench planner.cpp LINK LanewisePlan)
target_include_directories(lane-plan-bench PRIVATE ${PROJECT_SOURCE_DIR}/test)
