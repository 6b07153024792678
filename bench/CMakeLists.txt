add_executable(rendezvous_bench rendezvous.cpp)
set_target_properties(rendezvous_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
target_link_libraries(rendezvous_bench PRIVATE muster_protocol)

if(MUSTER_TRAINER)
  add_executable(collectives_bench collectives.cpp)
  set_target_properties(collectives_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
  # Else where a loop of a few instructions happens to lie decides its time.
  target_compile_options(collectives_bench PRIVATE -falign-functions=64 -falign-loops=64)
  target_link_libraries(collectives_bench PRIVATE muster_collectives muster_numeric_hosts muster_common)
endif()
