# A project of its own, against an installed gputape:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.20)
project(gputape_samples C)

if(NOT TARGET gputape::gputape)
  find_package(gputape 0.1 REQUIRED)
endif()
link_libraries(gputape::gputape)

add_library(failed_calls MODULE failed_calls.c)
add_library(gpu_log MODULE gpu_log.c)
add_executable(slowest_kernels slowest_kernels.c)
