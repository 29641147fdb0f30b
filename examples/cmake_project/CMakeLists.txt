# A project of its own, which uses an installed Kukri from C++ and from C.
cmake_minimum_required(VERSION 3.25)
project(uses_kukri LANGUAGES C CXX)

find_package(kukri REQUIRED)

add_executable(products ../products.cpp)
target_link_libraries(products PRIVATE kukri::kukri)

add_executable(from_cublas from_cublas.c)
target_link_libraries(from_cublas PRIVATE kukri::c)
