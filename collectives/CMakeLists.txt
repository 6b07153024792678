add_library(muster_collectives STATIC
  gpu.cpp group.cpp job.cpp launch.cpp session.cpp spawn.cpp transport.cpp values.cpp)
add_library(Muster::collectives ALIAS muster_collectives)
target_include_directories(muster_collectives PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_features(muster_collectives PUBLIC cxx_std_20)
target_link_libraries(muster_collectives
  PUBLIC LibTorch::cpu nlohmann_json::nlohmann_json
  PRIVATE $<BUILD_INTERFACE:muster_common> Threads::Threads ${CMAKE_DL_LIBS})

add_library(muster_numeric_hosts STATIC numeric_hosts.cpp)
target_link_libraries(muster_numeric_hosts PRIVATE ${CMAKE_DL_LIBS})
target_link_options(muster_numeric_hosts INTERFACE LINKER:--undefined=getnameinfo)

# Part of the CUDA module, which is loaded at run time.
if(TARGET LibTorch::cuda)
  add_library(muster_nccl OBJECT nccl.cpp)
  target_include_directories(muster_nccl PRIVATE ${PROJECT_SOURCE_DIR} include)
  target_link_libraries(muster_nccl PRIVATE LibTorch::cuda)
endif()

muster_library(muster_collective_cases SOURCES check/cases.cpp LINK muster_collectives muster_common)
target_compile_options(muster_collective_cases PRIVATE -O0)

add_executable(muster-check-collectives check/main.cpp)
target_link_libraries(muster-check-collectives PRIVATE muster_collective_cases muster_numeric_hosts)
