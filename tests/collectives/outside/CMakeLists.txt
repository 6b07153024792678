# A project that knows Muster only as an installed package.
cmake_minimum_required(VERSION 3.25)
project(Outside LANGUAGES CXX)

find_package(Muster 0.1 REQUIRED)
add_executable(outside main.cpp)
target_link_libraries(outside PRIVATE Muster::collectives Muster::numeric_hosts)
