cmake_minimum_required(VERSION 3.25.2)
project(Muster VERSION 0.1.0 LANGUAGES CXX)

option(MUSTER_TRAINER "Build muster-train, which needs LibTorch" ON)
option(MUSTER_TESTS "Build the C++ tests" ON)
option(MUSTER_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

include(cmake/Compiler.cmake)
include(cmake/Targets.cmake)

find_package(nlohmann_json 3.10 REQUIRED)
find_package(spdlog REQUIRED)
find_package(CLI11 REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(common)
add_subdirectory(api)
add_subdirectory(operator/kube)
add_subdirectory(operator/webhook)
if(MUSTER_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
