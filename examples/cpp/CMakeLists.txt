cmake_minimum_required(VERSION 3.24)
project(example LANGUAGES CXX)

find_package(pydenoise REQUIRED)
add_executable(example example.cpp)
target_link_libraries(example PRIVATE pydenoise::pydenoise)
