cmake_minimum_required(VERSION 3.25)
project(ferrule_acme LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

find_package(Ferrule REQUIRED)
ferrule_add_plugin(acme plugin.cpp)

enable_testing()
ferrule_add_conformance_test(acme)
