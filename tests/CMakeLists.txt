find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test_plugins/tape)
ferrule_add_plugin(tape plugins/tape.cpp plugins/tape_plugin.cpp)

add_executable(ferrule_tests
  core/npy_test.cpp
  core/operators_test.cpp
  core/passes_test.cpp
  core/program_file_test.cpp
  host/api_test.cpp
  host/partition_test.cpp
  host/placement_test.cpp
  host/session_test.cpp
  plugins/tape.cpp
  support/graphs.cpp
  support/main.cpp)
target_include_directories(ferrule_tests PRIVATE .)
target_compile_definitions(ferrule_tests PRIVATE
  FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures"
  PLUGINS="${FERRULE_PLUGIN_FOLDER}")
# Optimising the tests' own code would double their build time and save nothing.
target_compile_options(ferrule_tests PRIVATE -O0)
target_link_libraries(ferrule_tests PRIVATE ferrule_host_internals Ferrule::host GTest::gmock rapidcheck)
add_dependencies(ferrule_tests ferrule_tape)
