add_library(ferrule_plugin_api INTERFACE)
add_library(Ferrule::plugin_api ALIAS ferrule_plugin_api)
target_include_directories(ferrule_plugin_api INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

set_target_properties(ferrule_plugin_api PROPERTIES EXPORT_NAME plugin_api)
include(cmake/FerrulePlugin.cmake)

install(TARGETS ferrule_plugin_api EXPORT Ferrule INCLUDES DESTINATION include)

# The build tree gets the CMake package and the project template too, so a plugin can be written with nothing installed.
set(package lib/cmake/Ferrule)
foreach(file FerruleConfig.cmake FerrulePlugin.cmake plugin.map)
  configure_file(cmake/${file} ${PROJECT_BINARY_DIR}/${package}/${file} COPYONLY)
endforeach()
foreach(file CMakeLists.txt README.md step/plugin.cpp graph/plugin.cpp device/plugin.cpp device/accelerator.hpp)
  configure_file(template/${file} ${PROJECT_BINARY_DIR}/share/ferrule/template/${file} COPYONLY)
endforeach()
include(CMakePackageConfigHelpers)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/${package}/FerruleConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
export(EXPORT Ferrule NAMESPACE Ferrule:: FILE ${PROJECT_BINARY_DIR}/${package}/FerruleTargets.cmake)

install(EXPORT Ferrule NAMESPACE Ferrule:: FILE FerruleTargets.cmake DESTINATION ${package})
install(DIRECTORY cmake/ DESTINATION ${package})
install(FILES ${PROJECT_BINARY_DIR}/${package}/FerruleConfigVersion.cmake DESTINATION ${package})
install(DIRECTORY include/ DESTINATION include)
install(DIRECTORY example template DESTINATION share/ferrule)
