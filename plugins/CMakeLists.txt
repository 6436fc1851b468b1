set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${FERRULE_PLUGIN_FOLDER})
add_compile_definitions(FERRULE_VERSION="${PROJECT_VERSION}")

ferrule_add_plugin(reference reference/elementwise.cpp reference/plugin.cpp reference/structure.cpp)
target_link_libraries(ferrule_reference PRIVATE ferrule_kernels)

if(TARGET ferrule_simd_kernels)
  ferrule_add_plugin(cpu cpu/elementwise.cpp cpu/layers.cpp cpu/movement.cpp cpu/plugin.cpp cpu/reduction.cpp)
  target_link_libraries(ferrule_cpu PRIVATE ferrule_simd_kernels)
else()
  message(NOTICE "Highway was not found, so the cpu plugin is left out")
endif()

# find_package(dnnl) aborts without OpenCL's development files.
find_library(DNNL_LIBRARY dnnl)
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp)
if(DNNL_LIBRARY AND DNNL_INCLUDE_DIR)
  ferrule_add_plugin(onednn
    onednn/convolution.cpp onednn/matrix.cpp onednn/plugin.cpp onednn/primitive.cpp onednn/winograd.cpp)
  target_include_directories(ferrule_onednn SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
  target_link_libraries(ferrule_onednn PRIVATE ${DNNL_LIBRARY} OpenMP::OpenMP_CXX)
else()
  message(NOTICE "oneDNN was not found, so the onednn plugin is left out")
endif()

get_directory_property(shipped BUILDSYSTEM_TARGETS)
install(TARGETS ${shipped} DESTINATION lib/ferrule/plugins)
