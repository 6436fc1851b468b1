cmake_minimum_required(VERSION 3.25)
project(FerruleExamples C CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(Ferrule 0.1 REQUIRED)
endif()

add_executable(embed embed.cpp)
target_link_libraries(embed PRIVATE Ferrule::host)

add_executable(embed_c embed.c)
target_link_libraries(embed_c PRIVATE Ferrule::host)
