# Gives Ferrule::plugin_api, Ferrule::host, Ferrule::cli, ferrule_add_plugin() and ferrule_add_conformance_test().
include(${CMAKE_CURRENT_LIST_DIR}/FerruleTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/FerrulePlugin.cmake)
