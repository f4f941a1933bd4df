cmake_minimum_required(VERSION 3.20)
project(read_digit C CXX)

include(../build/netc.cmake)
find_package(Threads REQUIRED)

netc_compile(lenet.c ../lenet/lenet.prototxt -O2 --embed-weights)

add_executable(read_digit read_digit.cpp lenet.c lenet.h)
target_compile_features(read_digit PRIVATE cxx_std_17)
target_include_directories(read_digit PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(read_digit PRIVATE Threads::Threads m)

# The kernels need the optimiser, even in a debug build.
set_source_files_properties(lenet.c PROPERTIES COMPILE_OPTIONS -O2)
