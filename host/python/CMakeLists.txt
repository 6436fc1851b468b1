find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# With python/ of the build tree on PYTHONPATH, the package works uninstalled.
set(package ${PROJECT_BINARY_DIR}/python/ferrule)
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/ferrule ferrule/*.py*)
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/ferrule/${module} ${package}/${module} SYMBOLIC)
endforeach()

nanobind_add_module(ferrule_python NB_DOMAIN ferrule NOMINSIZE PROTECT_STACK NB_SUPPRESS_WARNINGS
  arrays.cpp devices.cpp interpreter.cpp module.cpp)
set_target_properties(ferrule_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH ${FERRULE_ORIGIN}/lib)
target_link_libraries(ferrule_python PRIVATE Ferrule::host ferrule_host_inspect_presentation)

if(SKBUILD)
  install(TARGETS ferrule_python DESTINATION .)
endif()
