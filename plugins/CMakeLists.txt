set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${FERRULE_PLUGIN_FOLDER})
set(CMAKE_INSTALL_RPATH ${FERRULE_ORIGIN}/../..)
add_compile_definitions(FERRULE_VERSION="${PROJECT_VERSION}")

find_package(Boost REQUIRED)
find_package(FlatBuffers REQUIRED)

ferrule_add_plugin(reference reference/elementwise.cpp reference/plugin.cpp reference/structure.cpp)
target_link_libraries(ferrule_reference PRIVATE ferrule_general_kernels)

if(TARGET ferrule_simd_kernels)
  ferrule_add_plugin(cpu
    cpu/attention.cpp
    cpu/convolution.cpp
    cpu/convolution_block.cpp
    cpu/elementwise.cpp
    cpu/float_step.cpp
    cpu/integer_layers.cpp
    cpu/matrix.cpp
    cpu/movement.cpp
    cpu/multiplication.cpp
    cpu/plugin.cpp
    cpu/quantized_linear.cpp
    cpu/reduction.cpp
    cpu/rotary.cpp)
  add_library(ferrule_cpu_loops OBJECT
    cpu/loops/indexing.cpp
    cpu/loops/maps.cpp
    cpu/loops/ordering.cpp
    cpu/loops/picking.cpp
    cpu/loops/products.cpp
    cpu/loops/reduction.cpp
    cpu/loops/sampling.cpp)
  ferrule_vectorize(ferrule_cpu_loops)
  target_link_libraries(ferrule_cpu_loops PUBLIC ferrule_general_kernels ferrule_simd_kernels)
  target_link_libraries(ferrule_cpu PRIVATE ferrule_cpu_loops fmt::fmt)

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
    tosa/node_writer.cpp
    tosa/plugin.cpp
    tosa/requantize.cpp
    tosa/spec.cpp
    tosa/term.cpp
    tosa/vela.cpp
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
  target_link_libraries(ferrule_tosa PRIVATE ferrule_step_kernels ferrule_core_archives ferrule_host_system Boost::headers)

  ferrule_add_plugin(mps
    mps/builder.cpp
    mps/graph.cpp
    mps/known_faults.cpp
    mps/plugin.cpp
    mps/portable.cpp
    mps/rules.cpp
    mps/visitors/elementwise.cpp
    mps/visitors/layers.cpp
    mps/visitors/movement.cpp)
  ferrule_flatbuffer(ferrule_mps mps/mps.fbs --scoped-enums --gen-object-api)
  target_include_directories(ferrule_mps PRIVATE mps)
  target_link_libraries(ferrule_mps PRIVATE ferrule_step_kernels)
  if(APPLE)
    enable_language(OBJCXX)
    target_sources(ferrule_mps PRIVATE mps/native.mm)
    set_target_properties(ferrule_mps PROPERTIES OBJCXX_STANDARD 20 OBJCXX_VISIBILITY_PRESET hidden)
    target_compile_options(ferrule_mps PRIVATE "$<$<COMPILE_LANGUAGE:OBJCXX>:-fobjc-arc;-fobjc-arc-exceptions>")
    foreach(framework CoreGraphics Foundation Metal MetalPerformanceShaders MetalPerformanceShadersGraph)
      target_link_libraries(ferrule_mps PRIVATE "$<LINK_LIBRARY:FRAMEWORK,${framework}>")
    endforeach()
  endif()
else()
  message(NOTICE "Highway was not found, so the cpu, mps and tosa plugins are left out")
endif()

# find_package(dnnl) aborts without OpenCL's development files.
find_library(DNNL_LIBRARY dnnl)
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp)
find_package(OpenMP COMPONENTS CXX)
if(DNNL_LIBRARY AND DNNL_INCLUDE_DIR AND OpenMP_FOUND AND TARGET ferrule_simd_kernels)
  ferrule_add_plugin(onednn
    onednn/convolution.cpp onednn/integer_layer.cpp onednn/layer.cpp onednn/matrix.cpp onednn/pieces.cpp
    onednn/plugin.cpp onednn/primitive.cpp onednn/step.cpp)
  target_include_directories(ferrule_onednn SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
  target_link_libraries(ferrule_onednn PRIVATE ferrule_simd_kernels fmt::fmt ${DNNL_LIBRARY} OpenMP::OpenMP_CXX)
else()
  message(NOTICE "oneDNN, OpenMP or Highway was not found, so the onednn plugin is left out")
endif()

find_library(XNNPACK_LIBRARY XNNPACK)
find_library(PTHREADPOOL_LIBRARY pthreadpool)
find_path(XNNPACK_INCLUDE_DIR xnnpack.h)
find_path(PTHREADPOOL_INCLUDE_DIR pthreadpool.h)
if(XNNPACK_LIBRARY AND PTHREADPOOL_LIBRARY AND XNNPACK_INCLUDE_DIR AND PTHREADPOOL_INCLUDE_DIR
    AND TARGET ferrule_simd_kernels)
  ferrule_add_plugin(xnnpack
    xnnpack/builder.cpp
    xnnpack/delegate.cpp
    xnnpack/executor.cpp
    xnnpack/format/graph.cpp
    xnnpack/format/read.cpp
    xnnpack/format/write.cpp
    xnnpack/library.cpp
    xnnpack/plugin.cpp
    xnnpack/threads.cpp
    xnnpack/visitors/elementwise.cpp
    xnnpack/visitors/layers.cpp
    xnnpack/visitors/movement.cpp
    xnnpack/visitors/result.cpp
    xnnpack/weights.cpp)
  ferrule_flatbuffer(ferrule_xnnpack ../schemas/xnnpack.fbs --scoped-enums)
  target_include_directories(ferrule_xnnpack PRIVATE xnnpack)
  target_include_directories(ferrule_xnnpack SYSTEM PRIVATE ${XNNPACK_INCLUDE_DIR} ${PTHREADPOOL_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
  target_link_libraries(ferrule_xnnpack PRIVATE ferrule_simd_kernels fmt::fmt ${XNNPACK_LIBRARY} ${PTHREADPOOL_LIBRARY})
  # XNNPACK has no version number. Reading the header keeps up with an upgrade, where a cached check would not.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${XNNPACK_INCLUDE_DIR}/xnnpack.h)
  file(READ ${XNNPACK_INCLUDE_DIR}/xnnpack.h header)
  foreach(function xnn_define_unary xnn_define_concatenate xnn_define_static_constant_pad_v2)
    if(header MATCHES "xnn_status ${function}\\(")
      string(TOUPPER HAS_${function} macro)
      target_compile_definitions(ferrule_xnnpack PRIVATE ${macro})
    endif()
  endforeach()
else()
  message(NOTICE "XNNPACK, pthreadpool or Highway was not found, so the xnnpack plugin is left out")
endif()

# The plugin finds the loader when it is first used, so only the headers are needed here.
find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h)
find_program(GLSLANG glslangValidator)
if(VULKAN_INCLUDE_DIR AND GLSLANG)
  ferrule_add_plugin(vulkan
    vulkan/adapter.cpp
    vulkan/api.cpp
    vulkan/gpu.cpp
    vulkan/plugin.cpp
    vulkan/queue.cpp
    vulkan/recording.cpp
    vulkan/step.cpp
    vulkan/visitors/attention.cpp
    vulkan/visitors/elementwise.cpp
    vulkan/visitors/movement.cpp
    vulkan/visitors/products.cpp
    vulkan/visitors/reduction.cpp
    vulkan/visitors/tiling.cpp
    vulkan/waves.cpp)
  include(vulkan/shaders.cmake)
  target_include_directories(ferrule_vulkan PRIVATE vulkan)
  target_include_directories(ferrule_vulkan SYSTEM PRIVATE ${VULKAN_INCLUDE_DIR})
  target_link_libraries(ferrule_vulkan PRIVATE ferrule_kernels ${CMAKE_DL_LIBS})
else()
  message(NOTICE "Vulkan's headers or glslangValidator were not found, so the vulkan plugin is left out")
endif()

get_directory_property(shipped BUILDSYSTEM_TARGETS)
list(FILTER shipped EXCLUDE REGEX "_(schema|shaders|loops)$")
set(FERRULE_SHIPPED_PLUGINS ${shipped} PARENT_SCOPE)
install(TARGETS ${shipped} DESTINATION lib/ferrule/plugins)
