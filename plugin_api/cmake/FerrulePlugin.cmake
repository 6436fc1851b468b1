# ferrule_add_plugin(<name> <source>...)
#
# Adds the target ferrule_<name>, which builds libferrule_<name>.so. It exports only the entry point, and a missing
# symbol is an error when it is linked, not when it is loaded.
function(ferrule_add_plugin name)
  set(target ferrule_${name})
  add_library(${target} MODULE ${ARGN})
  target_link_libraries(${target} PRIVATE Ferrule::plugin_api)
  set_target_properties(${target} PROPERTIES
    PREFIX lib
    SUFFIX .so
    C_VISIBILITY_PRESET hidden
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
  if(CMAKE_CXX_COMPILER_LOADED)
    target_compile_features(${target} PRIVATE cxx_std_20)
  endif()
  if(APPLE)
    target_link_options(${target} PRIVATE LINKER:-exported_symbol,_ferrule_plugin_entry)
  else()
    # Hidden visibility alone would still export templates of the C++ standard library.
    target_link_options(${target} PRIVATE
      "LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map" LINKER:--no-undefined)
  endif()
endfunction()

# ferrule_add_conformance_test(<name> [<argument>...])
#
# Adds the CTest test <name>_conformance, which runs `ferrule conformance` on the plugin with these arguments.
function(ferrule_add_conformance_test name)
  add_test(NAME ${name}_conformance COMMAND Ferrule::cli conformance $<TARGET_FILE:ferrule_${name}> ${ARGN})
endfunction()
