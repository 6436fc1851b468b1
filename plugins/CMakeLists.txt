set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${FERRULE_PLUGIN_FOLDER})
add_compile_definitions(FERRULE_VERSION="${PROJECT_VERSION}")

find_package(FlatBuffers REQUIRED)

ferrule_add_plugin(reference reference/elementwise.cpp reference/plugin.cpp reference/structure.cpp)
target_link_libraries(ferrule_reference PRIVATE ferrule_kernels)

if(TARGET ferrule_simd_kernels)
  ferrule_add_plugin(cpu cpu/elementwise.cpp cpu/layers.cpp cpu/movement.cpp cpu/plugin.cpp cpu/reduction.cpp)
  target_link_libraries(ferrule_cpu PRIVATE ferrule_simd_kernels)

  ferrule_add_plugin(tosa
    tosa/builder.cpp
    tosa/executor/elementwise.cpp
    tosa/executor/executor.cpp
    tosa/executor/layers.cpp
    tosa/format/graph.cpp
    tosa/format/read.cpp
    tosa/format/shapes.cpp
    tosa/format/signatures.cpp
    tosa/format/write.cpp
    tosa/lowering.cpp
    tosa/plugin.cpp
    tosa/requantize.cpp
    tosa/spec.cpp
    tosa/term.cpp
    tosa/visitors/activation.cpp
    tosa/visitors/arithmetic.cpp
    tosa/visitors/convolution.cpp
    tosa/visitors/logic.cpp
    tosa/visitors/movement.cpp
    tosa/visitors/pooling.cpp
    tosa/visitors/reduction.cpp
    tosa/visitors/resize.cpp)
  ferrule_flatbuffer(ferrule_tosa tosa/format/tosa.fbs --scoped-enums)
  target_include_directories(ferrule_tosa PRIVATE tosa)
  target_link_libraries(ferrule_tosa PRIVATE ferrule_step_kernels)
else()
  message(NOTICE "Highway was not found, so the cpu and tosa plugins are left out")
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
list(FILTER shipped EXCLUDE REGEX _schema$)
install(TARGETS ${shipped} DESTINATION lib/ferrule/plugins)
