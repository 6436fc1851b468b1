find_package(Boost REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(range-v3 REQUIRED)

add_library(ferrule_public_headers INTERFACE)
target_include_directories(ferrule_public_headers INTERFACE include)
target_link_libraries(ferrule_public_headers INTERFACE Ferrule::plugin_api fmt::fmt)

ferrule_add_layer(host/system ON ferrule_public_headers SOURCES
  child_process.cpp)

ferrule_add_layer(host/backends ON ferrule_core_program ferrule_host_system range-v3::range-v3 SOURCES
  abi_graph.cpp
  backend.cpp
  backend_set.cpp
  custom_operators.cpp
  device.cpp
  names.cpp
  packed_constants.cpp
  payloads.cpp
  plugin_files.cpp
  plugin_library.cpp
  plugin_trial.cpp
  registry.cpp
  services.cpp
  thread_pool.cpp
  visit.cpp)
list(TRANSFORM FERRULE_SHIPPED_PLUGINS REPLACE ".+" "lib\\0.so" OUTPUT_VARIABLE shipped)
file(CONFIGURE OUTPUT generated/shipped_plugins.hpp @ONLY CONTENT "inline constexpr char kShippedPlugins[] = \";@shipped@;\";\n")
target_include_directories(ferrule_host_backends SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_compile_definitions(ferrule_host_backends PRIVATE BOOST_DLL_USE_STD_FS)
target_link_libraries(ferrule_host_backends PRIVATE Boost::headers Threads::Threads ${CMAKE_DL_LIBS})

ferrule_add_layer(host/runtime ON ferrule_host_backends SOURCES
  arenas.cpp
  binding.cpp
  flow_runner.cpp
  memory_plan.cpp
  plan.cpp
  runner.cpp
  state.cpp
  task.cpp
  transfers.cpp)

ferrule_add_layer(host/compiler ON ferrule_host_runtime SOURCES
  candidates.cpp
  choose.cpp
  folding.cpp
  grouping.cpp
  integer_nodes.cpp
  islands.cpp
  layouts.cpp
  lowering.cpp
  nan_rules.cpp
  partition.cpp
  pins.cpp
  placement.cpp
  tuning.cpp)

ferrule_add_layer(host/executorch ON ferrule_host_compiler ferrule_core_formats_pte SOURCES
  delegates.cpp
  kernels.cpp
  write_pte.cpp)
target_link_libraries(ferrule_host_executorch PRIVATE Boost::headers)

ferrule_add_layer(host/program ON ferrule_host_executorch SOURCES
  model_file.cpp
  open.cpp
  payload_file.cpp
  program.cpp
  shape_cache.cpp
  stored_lowerings.cpp)
target_link_libraries(ferrule_host_program PRIVATE Boost::headers)

ferrule_add_layer(host/generation ON ferrule_host_program SOURCES
  decoder.cpp
  sampler.cpp)

ferrule_add_layer(host/inspect ON ferrule_host_program SOURCES
  difference.cpp
  error_bounds.cpp
  excerpt.cpp
  extract.cpp
  extracted_files.cpp
  inspector.cpp
  node_info.cpp
  oracle.cpp
  profile.cpp
  verify.cpp)
target_link_libraries(ferrule_host_inspect PRIVATE nlohmann_json::nlohmann_json)

# It works on the public reports alone, so the command and the Python package can share it.
ferrule_add_layer(host/inspect/presentation ON ferrule_public_headers nlohmann_json::nlohmann_json SOURCES
  capabilities.cpp
  explanation.cpp
  summary.cpp
  text.cpp
  verification.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS inspect/presentation/page.html)
file(READ inspect/presentation/page.html page)
file(CONFIGURE OUTPUT generated/page_template.hpp @ONLY
  CONTENT "inline constexpr char kPageTemplate[] = R\"page(@page@)page\";\n")
target_include_directories(ferrule_host_inspect_presentation SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

ferrule_add_layer(host/conformance ON ferrule_host_inspect SOURCES
  answers.cpp
  case_maker.cpp
  cases.cpp
  exports.cpp
  floats.cpp
  guarded_device.cpp
  guarded_memory.cpp
  guarded_run.cpp
  kernel_shapes.cpp
  payload_checks.cpp
  recipes.cpp
  state_check.cpp
  subject.cpp)

# The command's side of the conformance kit, which never loads a plugin.
ferrule_add_layer(host/conformance/driver ON ferrule_host_inspect_presentation ferrule_host_system SOURCES
  shrink.cpp
  worker_process.cpp)
target_link_libraries(ferrule_host_conformance_driver PUBLIC Ferrule::host)

add_library(ferrule_host SHARED
  api/c_api.cpp api/device.cpp api/generator.cpp api/options.cpp api/program.cpp api/overlaps.cpp api/registry.cpp api/runner.cpp api/tensor.cpp)
add_library(Ferrule::host ALIAS ferrule_host)
set_target_properties(ferrule_host PROPERTIES OUTPUT_NAME ferrule EXPORT_NAME host SOVERSION 1 INSTALL_RPATH ${FERRULE_ORIGIN})
target_compile_definitions(ferrule_host PRIVATE FERRULE_VERSION="${PROJECT_VERSION}")
target_compile_features(ferrule_host PUBLIC cxx_std_20)
target_include_directories(ferrule_host PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(ferrule_host PUBLIC Ferrule::plugin_api
  PRIVATE ferrule_host_generation ferrule_host_inspect ferrule_host_inspect_presentation)

# The command has only the public API to work with.
add_executable(ferrule_cli
  cli/arguments.cpp
  cli/capabilities.cpp
  cli/conformance.cpp
  cli/conformance_report.cpp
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
set_target_properties(ferrule_cli PROPERTIES OUTPUT_NAME ferrule EXPORT_NAME cli INSTALL_RPATH ${FERRULE_ORIGIN}/../lib)
target_link_libraries(ferrule_cli PRIVATE Ferrule::host ferrule_host_conformance_driver Boost::headers CLI11::CLI11 range-v3::range-v3)

# Adds lib/ferrule/<name>, a program that only Ferrule itself starts.
function(add_child_program target name source)
  add_executable(${target} ${source})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} INSTALL_RPATH ${FERRULE_ORIGIN}/.. RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ferrule)
  target_link_libraries(${target} PRIVATE ${ARGN})
  add_dependencies(ferrule_cli ${target})
  install(TARGETS ${target} DESTINATION lib/ferrule)
endfunction()

add_child_program(ferrule_conformance_worker conformance-worker conformance/worker.cpp
  ferrule_host_conformance nlohmann_json::nlohmann_json)
add_child_program(ferrule_plugin_probe plugin-probe backends/plugin_probe.cpp ferrule_host_backends)

if(FERRULE_PYTHON)
  add_subdirectory(python)
endif()

if(SKBUILD)
  set(namelink NAMELINK_SKIP) # A wheel holds no links.
endif()
install(TARGETS ferrule_host ferrule_cli EXPORT Ferrule
  LIBRARY DESTINATION lib ${namelink} RUNTIME DESTINATION bin INCLUDES DESTINATION include)
install(DIRECTORY include/ DESTINATION include)
