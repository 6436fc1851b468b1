if(FERRULE_OTHER_STANDARD_LIBRARY)
  add_subdirectory(/usr/src/googletest googletest SYSTEM)
  set_target_properties(gtest gtest_main gmock gmock_main PROPERTIES COMPILE_WARNING_AS_ERROR OFF)
else()
  find_package(GTest REQUIRED)
  find_package(rapidcheck QUIET)
endif()
find_package(hwy CONFIG REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(ferrule_tape_backend OBJECT plugins/tape.cpp)
target_link_libraries(ferrule_tape_backend PUBLIC Ferrule::plugin_api)

include_directories(.)
add_compile_definitions(FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures" PLUGINS="${FERRULE_PLUGIN_FOLDER}"
  TEST_PLUGINS="${PROJECT_BINARY_DIR}/test_plugins")

add_library(ferrule_fuzz_targets STATIC fuzz/operator_call.cpp fuzz/seeds.cpp fuzz/targets.cpp)
target_compile_options(ferrule_fuzz_targets PRIVATE -O0)
target_link_libraries(ferrule_fuzz_targets PUBLIC ferrule_host_conformance)

# Only the sanitizers preset can link it.
add_executable(ferrule_fuzz fuzz/main.cpp)
target_link_libraries(ferrule_fuzz PRIVATE ferrule_fuzz_targets nlohmann_json::nlohmann_json stdc++)
# Clang would put the C++ library ahead of the sanitizer, which must come first.
target_link_options(ferrule_fuzz PRIVATE -fsanitize=fuzzer -rdynamic -nostdlib++)

add_library(ferrule_test_graphs STATIC support/graphs.cpp)
target_compile_options(ferrule_test_graphs PRIVATE -O0)
target_link_libraries(ferrule_test_graphs PUBLIC ferrule_host_conformance PRIVATE ferrule_tape_backend)

add_executable(ferrule_thread_tests host/differential_test.cpp host/thread_pool_test.cpp host/threads_test.cpp)
target_compile_options(ferrule_thread_tests PRIVATE -O0)
target_link_libraries(ferrule_thread_tests PRIVATE ferrule_test_graphs Ferrule::host GTest::gmock_main)

add_executable(ferrule_tests
  conformance/recipes_test.cpp
  core/generic_graph_test.cpp
  core/machine_test.cpp
  core/npy_test.cpp
  core/operators_test.cpp
  core/passes_test.cpp
  core/program_file_test.cpp
  core/recompose_test.cpp
  core/size_expression_test.cpp
  fuzz/regressions_test.cpp
  host/api_test.cpp
  host/c_api_test.cpp
  host/changed_file_test.cpp
  host/choice_test.cpp
  host/custom_operators_test.cpp
  host/device_test.cpp
  host/generator_test.cpp
  host/integer_sums_test.cpp
  host/memory_test.cpp
  host/nan_rules_test.cpp
  host/opset_test.cpp
  host/oracle_test.cpp
  host/pte_test.cpp
  host/runner_test.cpp
  host/shapes_test.cpp
  plugins/cpu_test.cpp
  plugins/mps_test.cpp
  plugins/onednn_test.cpp
  plugins/winograd_test.cpp
  plugins/xnnpack_test.cpp
  support/main.cpp)
add_dependencies(ferrule_tests ferrule_thread_tests)
# Optimising the tests' own code would double their build time and save nothing.
target_compile_options(ferrule_tests PRIVATE -O0)
target_link_libraries(ferrule_tests PRIVATE
  ferrule_fuzz_targets ferrule_simd_kernels ferrule_test_graphs Ferrule::host GTest::gmock)
if(rapidcheck_FOUND)
  target_sources(ferrule_tests PRIVATE host/partition_test.cpp host/placement_test.cpp)
  target_link_libraries(ferrule_tests PRIVATE rapidcheck)
else()
  message(NOTICE "RapidCheck is not at hand, so the tests of partitions and placement are left out")
endif()

add_executable(ferrule_write_cases support/write_cases.cpp)
target_link_libraries(ferrule_write_cases PRIVATE ferrule_host_conformance)
add_dependencies(ferrule_tests ferrule_write_cases)

add_executable(ferrule_peak bench/peak.cpp)
target_include_directories(ferrule_peak PRIVATE bench)
target_compile_definitions(ferrule_peak PRIVATE $<TARGET_PROPERTY:ferrule_simd_kernels,COMPILE_DEFINITIONS>)
target_link_libraries(ferrule_peak PRIVATE ferrule_simd_kernels)

add_library(ferrule_abi_layout OBJECT abi/layout.c)
target_link_libraries(ferrule_abi_layout PRIVATE Ferrule::plugin_api)
add_dependencies(ferrule_tests ferrule_abi_layout)

# Builds test_plugins/<folder>/libferrule_<name>.so from one source, with these macros.
function(add_test_plugin name folder source)
  ferrule_add_plugin(${name} ${source})
  target_compile_definitions(ferrule_${name} PRIVATE ${ARGN})
  set_target_properties(ferrule_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test_plugins/${folder})
  add_dependencies(ferrule_tests ferrule_${name})
endfunction()

add_test_plugin(example example ../plugin_api/example/example.c)
add_test_plugin(frozen frozen ../plugin_api/example/example.c)
target_include_directories(ferrule_frozen BEFORE PRIVATE abi/1.0)
add_test_plugin(acme acme ../plugin_api/template/step/plugin.cpp)
add_test_plugin(simulated simulated plugins/simulated.cpp NAME="simulated" KIND="step")
add_test_plugin(simulated_graph simulated plugins/simulated.cpp NAME="simulated_graph" KIND="graph")
add_test_plugin(faulty_device faulty_device conformance/faulty_device.cpp)
# The tutorials' tests build these two as a stranger would. They are targets so that the lint sees them.
ferrule_add_plugin(graph_template ../plugin_api/template/graph/plugin.cpp)
ferrule_add_plugin(device_template ../plugin_api/template/device/plugin.cpp)
add_test_plugin(tape tape plugins/tape_plugin.cpp HALF="whole")
target_link_libraries(ferrule_tape PRIVATE ferrule_tape_backend)

add_dependencies(ferrule_thread_tests ferrule_simulated ferrule_simulated_graph)

find_library(VULKAN_LOADER vulkan)
if(TARGET ferrule_vulkan AND VULKAN_LOADER)
  add_library(ferrule_vulkan_shim MODULE plugins/vulkan_shim.c)
  set_target_properties(ferrule_vulkan_shim PROPERTIES
    OUTPUT_NAME vulkan SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test_plugins/vulkan_shim)
  target_compile_definitions(ferrule_vulkan_shim PRIVATE REAL_LOADER="${VULKAN_LOADER}")
  target_link_libraries(ferrule_vulkan_shim PRIVATE ${CMAKE_DL_LIBS})
  add_dependencies(ferrule_tests ferrule_vulkan_shim)
endif()

foreach(variant shorter longer wrong_major refusing)
  add_test_plugin(${variant} other_versions abi/other_version.c VARIANT="${variant}")
endforeach()

foreach(fault
    none wrong_at_one_size skips_last imprecise loses_infinity loses_nan ignores_layout reuses_badly
    overruns_output overruns_scratch overreads_plain_input writes_input keeps_node keeps_buffer races drifts
    crashes crashes_in_visitor crashes_on_load exits_on_load hangs_on_load exits hangs fails_to_run changes_its_mind declines_silently
    claims_int32 misspells_operator declares_nothing extra_symbol missing_symbol answers_any_extension
    blurs_small_numbers declares_half payload_none payload_needs_its_process payload_unchecked
    payload_trusts_sizes payload_trusts_ids)
  add_test_plugin(${fault} faulty conformance/faulty.c FAULT="${fault}" FAULT_${fault})
endforeach()
foreach(fault layer_none layer_spreads_outliers layer_fills_zeros layer_counts_inexactly)
  add_test_plugin(${fault} faulty conformance/faulty_layer.c FAULT="${fault}")
endforeach()
# The lint goes by the compile commands, and need see each source only once.
set_target_properties(ferrule_simulated_graph ferrule_frozen PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
# ferrule_add_plugin() would prevent these two faults.
set_target_properties(ferrule_extra_symbol ferrule_missing_symbol PROPERTIES LINK_OPTIONS "$<$<PLATFORM_ID:Darwin>:LINKER:-undefined,dynamic_lookup>")
