muster_test(trainer_test SOURCES trainer_test.cpp LINK muster_trainer)

add_executable(trainer_probe trainer_probe.cpp)
set_target_properties(trainer_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_compile_options(trainer_probe PRIVATE -O0)
target_link_libraries(trainer_probe PRIVATE muster_trainer)
