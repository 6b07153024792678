muster_test(agent_test SOURCES agent_test.cpp coordinator_test.cpp log_reader_test.cpp LINK muster_agent)

add_library(fake_nvml MODULE fake_nvml.cpp)
set_target_properties(fake_nvml PROPERTIES
  OUTPUT_NAME nvidia-ml SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/fake-driver)
