add_library(ferrule_plugin_api INTERFACE)
add_library(Ferrule::plugin_api ALIAS ferrule_plugin_api)
target_include_directories(ferrule_plugin_api INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

include(cmake/FerrulePlugin.cmake)
