cmake_minimum_required(VERSION 3.22)
project(Verbena VERSION 0.1.0 DESCRIPTION "A user-space RDMA stack" LANGUAGES C CXX)

include(cmake/Toolchain.cmake)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(tl-expected REQUIRED)

add_subdirectory(src)
