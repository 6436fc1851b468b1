find_package(Boost REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(range-v3 REQUIRED)

# The host's insides, which the tests link too.
add_library(ferrule_host_internals STATIC
  backends/abi_graph.cpp
  backends/backend.cpp
  backends/backend_set.cpp
  backends/registry.cpp
  program/program.cpp
  compiler/compiler.cpp
  compiler/constant_pool.cpp
  backends/custom_operators.cpp
  inspect/error_bounds.cpp
  inspect/extract.cpp
  inspect/extracted_files.cpp
  compiler/integer_nodes.cpp
  compiler/lowering.cpp
  runtime/memory_plan.cpp
  program/model_file.cpp
  backends/names.cpp
  compiler/nan_rules.cpp
  inspect/node_info.cpp
  program/stored_lowerings.cpp
  inspect/oracle.cpp
  compiler/partition.cpp
  program/payload_file.cpp
  compiler/pins.cpp
  compiler/choose.cpp
  backends/plugin_files.cpp
  backends/plugin_library.cpp
  backends/plugin_trial.cpp
  backends/services.cpp
  runtime/runner.cpp
  backends/thread_pool.cpp
  compiler/tuning.cpp
  inspect/difference.cpp
  inspect/excerpt.cpp
  inspect/inspector.cpp
  inspect/verify.cpp
  backends/visit.cpp)
ferrule_layer(ferrule_host_internals host)
list(TRANSFORM FERRULE_SHIPPED_PLUGINS REPLACE ".+" "lib\\0.so" OUTPUT_VARIABLE shipped)
file(CONFIGURE OUTPUT generated/shipped_plugins.hpp @ONLY CONTENT "inline constexpr char kShippedPlugins[] = \";@shipped@;\";\n")
target_include_directories(ferrule_host_internals PUBLIC include)
target_include_directories(ferrule_host_internals SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_compile_definitions(ferrule_host_internals PRIVATE BOOST_DLL_USE_STD_FS)
target_link_libraries(ferrule_host_internals
  PUBLIC ferrule_core range-v3::range-v3
  PRIVATE Boost::headers nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS inspect/presentation/page.html)
file(READ inspect/presentation/page.html page)
file(CONFIGURE OUTPUT generated/page_template.hpp @ONLY
  CONTENT "inline constexpr char kPageTemplate[] = R\"page(@page@)page\";\n")
add_library(ferrule_presentation STATIC
  inspect/presentation/capabilities.cpp
  inspect/presentation/explanation.cpp
  inspect/presentation/summary.cpp
  inspect/presentation/text.cpp
  inspect/presentation/verification.cpp)
ferrule_layer(ferrule_presentation host)
target_include_directories(ferrule_presentation PUBLIC include)
target_include_directories(ferrule_presentation SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(ferrule_presentation PUBLIC Ferrule::plugin_api fmt::fmt nlohmann_json::nlohmann_json)

add_library(ferrule_host SHARED
  api/c_api.cpp api/options.cpp api/program.cpp api/registry.cpp api/runner.cpp api/tensor.cpp)
add_library(Ferrule::host ALIAS ferrule_host)
set_target_properties(ferrule_host PROPERTIES OUTPUT_NAME ferrule EXPORT_NAME host SOVERSION 1 INSTALL_RPATH $ORIGIN)
target_compile_definitions(ferrule_host PRIVATE FERRULE_VERSION="${PROJECT_VERSION}")
target_compile_features(ferrule_host PUBLIC cxx_std_20)
target_include_directories(ferrule_host PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(ferrule_host PUBLIC Ferrule::plugin_api PRIVATE ferrule_host_internals ferrule_presentation)

# The command has only the public API to work with.
add_executable(ferrule_cli
  cli/arguments.cpp
  cli/capabilities.cpp
  cli/conformance.cpp
  cli/conformance_report.cpp
  conformance/driver/shrink.cpp
  conformance/driver/worker_process.cpp
  cli/inputs.cpp
  cli/main.cpp
  cli/new_plugin.cpp
  cli/output_files.cpp
  cli/placement.cpp
  cli/profile.cpp
  cli/running.cpp
  cli/spelling.cpp
  cli/terminal.cpp
  cli/verify.cpp)
add_executable(Ferrule::cli ALIAS ferrule_cli)
set_target_properties(ferrule_cli PROPERTIES OUTPUT_NAME ferrule EXPORT_NAME cli INSTALL_RPATH $ORIGIN/../lib)
target_link_libraries(ferrule_cli PRIVATE Ferrule::host ferrule_presentation Boost::headers CLI11::CLI11 range-v3::range-v3)

add_library(ferrule_conformance STATIC
  conformance/answers.cpp
  conformance/case_maker.cpp
  conformance/cases.cpp
  conformance/exports.cpp
  conformance/floats.cpp
  conformance/guarded_memory.cpp
  conformance/guarded_run.cpp
  conformance/kernel_shapes.cpp
  conformance/recipes.cpp
  conformance/subject.cpp)
target_link_libraries(ferrule_conformance PUBLIC ferrule_host_internals)

# Adds lib/ferrule/<name>, a program that only Ferrule itself starts.
function(add_child_program target name source)
  add_executable(${target} ${source})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} INSTALL_RPATH $ORIGIN/.. RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ferrule)
  target_link_libraries(${target} PRIVATE ${ARGN})
  add_dependencies(ferrule_cli ${target})
  install(TARGETS ${target} DESTINATION lib/ferrule)
endfunction()

add_child_program(ferrule_conformance_worker conformance-worker conformance/worker.cpp
  ferrule_conformance nlohmann_json::nlohmann_json)
add_child_program(ferrule_plugin_probe plugin-probe backends/plugin_probe.cpp ferrule_host_internals)

if(FERRULE_PYTHON)
  add_subdirectory(python)
endif()

if(SKBUILD)
  set(namelink NAMELINK_SKIP) # A wheel holds no links.
endif()
install(TARGETS ferrule_host ferrule_cli EXPORT Ferrule
  LIBRARY DESTINATION lib ${namelink} RUNTIME DESTINATION bin INCLUDES DESTINATION include)
install(DIRECTORY include/ DESTINATION include)
