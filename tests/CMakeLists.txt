find_package(GTest REQUIRED)
include(GoogleTest)

muster_test(common_test SOURCES common/common_test.cpp LINK muster_common)
add_subdirectory(kube)
add_subdirectory(webhook)
