add_subdirectory(kube)
add_subdirectory(webhook)
add_subdirectory(controller)

add_executable(muster-operator main.cpp)
target_link_libraries(muster-operator PRIVATE muster_controller muster_webhook CLI11::CLI11)
