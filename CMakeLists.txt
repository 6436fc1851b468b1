cmake_minimum_required(VERSION 3.25)
set(CMAKE_OSX_DEPLOYMENT_TARGET 14.0 CACHE STRING "The oldest macOS to build for")
project(Ferrule VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "A compiler and runtime for PyTorch models, with backends as plugins")

option(FERRULE_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
# Not the first on the PATH: Python packages bring their own, which do not fit the headers.
set(FERRULE_FLATC flatbuffers::flatc CACHE STRING "The FlatBuffers compiler")
option(FERRULE_FUZZER_COVERAGE "Instrument the parsers for libFuzzer" OFF)
option(FERRULE_OTHER_STANDARD_LIBRARY "Use no C++ library of the system's, as those were built for another standard library" OFF)
option(FERRULE_PYTHON "Build the Python package, which needs nanobind" OFF)
# Most of a file's time goes to the standard library's headers and templates, which a batch pays for once.
option(CMAKE_UNITY_BUILD "Compile each target's sources in batches" ${PROJECT_IS_TOP_LEVEL})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16 CACHE STRING "The most sources in a batch")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
add_compile_options(-Wall -Wextra -Wpedantic)
# GCC 12 wrongly reports every moved std::variant.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

# The build tree has the layout of an installation, so the host finds its plugins the same way in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
# In a run path, the folder of the file that has it.
set(FERRULE_ORIGIN $ORIGIN)
if(APPLE)
  set(FERRULE_ORIGIN @loader_path)
endif()
set(FERRULE_PLUGIN_FOLDER ${PROJECT_BINARY_DIR}/lib/ferrule/plugins)

find_package(fmt REQUIRED)
if(FERRULE_OTHER_STANDARD_LIBRARY)
  set_target_properties(fmt::fmt PROPERTIES INTERFACE_COMPILE_DEFINITIONS FMT_HEADER_ONLY)
endif()
find_package(Threads REQUIRED)

# Lets the target, and whatever links it, include "<folder>/...". The source root is on no include path, so a layer
# can include only the layers that it links.
function(ferrule_expose target folder)
  string(MAKE_C_IDENTIFIER ${folder} name)
  set(root ${PROJECT_BINARY_DIR}/layers/${name})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${root}/${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${root}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${root})
endfunction()

# Makes the library ferrule_core_data of the folder core/data. It sees the targets after ON, and all that they see.
function(ferrule_add_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "ON;SOURCES")
  string(MAKE_C_IDENTIFIER ferrule_${folder} target)
  list(TRANSFORM layer_SOURCES PREPEND ${PROJECT_SOURCE_DIR}/${folder}/)
  add_library(${target} STATIC ${layer_SOURCES})
  ferrule_expose(${target} ${folder})
  target_link_libraries(${target} PUBLIC ${layer_ON})
endfunction()

# For code that leaves its vectors to the compiler. No result changes: it may only skip errno and floating-point traps.
function(ferrule_vectorize target)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release,RelWithDebInfo>:-O3> -fno-math-errno -fno-trapping-math)
endfunction()

add_custom_target(ferrule_generated) # all that the lint needs built

# Generates <name>_generated.h from a schema, for this target alone. Further arguments go to flatc.
function(ferrule_flatbuffer target schema)
  cmake_path(GET schema STEM name)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/generated)
  add_custom_command(
    OUTPUT ${folder}/${name}_generated.h
    COMMAND ${FERRULE_FLATC} --cpp ${ARGN} -o ${folder} ${CMAKE_CURRENT_SOURCE_DIR}/${schema}
    DEPENDS ${schema})
  add_custom_target(${target}_${name}_schema DEPENDS ${folder}/${name}_generated.h)
  add_dependencies(${target} ${target}_${name}_schema)
  add_dependencies(ferrule_generated ${target}_${name}_schema)
  target_include_directories(${target} SYSTEM PRIVATE ${folder})
  target_link_libraries(${target} PRIVATE flatbuffers::flatbuffers)
endfunction()

if(SKBUILD)
  find_program(CCACHE ccache)
  if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
  endif()
endif()

add_subdirectory(plugin_api)
add_subdirectory(core)
add_subdirectory(kernels)
add_subdirectory(plugins)
add_subdirectory(host)

add_executable(ferrule_demo docs/demo/demo.cpp)
target_link_libraries(ferrule_demo PRIVATE Ferrule::host)

add_subdirectory(docs/examples EXCLUDE_FROM_ALL)
install(DIRECTORY docs/examples DESTINATION share/ferrule)

# What the fuzzer is steered by: all that reads a file. The kernels would only slow it down.
if(FERRULE_FUZZER_COVERAGE)
  foreach(target core_data core_archives core_graph core_operators core_generic core_passes core_program core_formats
      core_formats_pte tosa mps xnnpack)
    target_compile_options(ferrule_${target} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT APPLE)
  include(host/debian_package.cmake)
endif()

if(FERRULE_TESTS)
  add_subdirectory(tests EXCLUDE_FROM_ALL)
endif()
