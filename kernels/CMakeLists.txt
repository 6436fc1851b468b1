add_library(ferrule_kernels STATIC
  movement.cpp
  reference/layers.cpp
  reference/movement.cpp
  reference/reduction.cpp
  window.cpp)
ferrule_expose(ferrule_kernels kernels)
target_link_libraries(ferrule_kernels PUBLIC Ferrule::plugin_api)

add_library(ferrule_general_kernels STATIC
  general/bits.cpp
  general/detection.cpp
  general/distances.cpp
  general/fft.cpp
  general/fourier.cpp
  general/scans.cpp
  general/search.cpp
  general/typed_step.cpp)
ferrule_vectorize(ferrule_general_kernels)

find_package(Boost REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
add_library(ferrule_library_kernels OBJECT general/linear_algebra.cpp general/special.cpp)
set_target_properties(ferrule_library_kernels PROPERTIES UNITY_BUILD OFF)
target_link_libraries(ferrule_library_kernels PRIVATE ferrule_kernels Boost::headers Eigen3::Eigen)
target_sources(ferrule_general_kernels PRIVATE $<TARGET_OBJECTS:ferrule_library_kernels>)
target_link_libraries(ferrule_general_kernels PUBLIC ferrule_kernels)

find_package(hwy CONFIG QUIET)
if(hwy_FOUND)
  add_library(ferrule_simd_kernels STATIC
    simd/activation.cpp
    simd/attention.cpp
    simd/compressed/extensions.cpp
    simd/compressed/finish.cpp
    simd/compressed/integer_layer.cpp
    simd/compressed/one_row.cpp
    simd/compressed/product.cpp
    simd/compressed/strip.cpp
    simd/compressed/weights.cpp
    simd/convert.cpp
    simd/convolution.cpp
    simd/copy.cpp
    simd/depthwise.cpp
    simd/elementwise.cpp
    simd/functions.cpp
    simd/integer_product.cpp
    simd/one_query.cpp
    simd/pooling.cpp
    simd/product.cpp
    simd/quantize.cpp
    simd/reduction.cpp
    simd/rotary.cpp
    simd/strip.cpp
    simd/winograd.cpp)
  # Each source includes itself, once for each instruction set.
  set_target_properties(ferrule_simd_kernels PROPERTIES UNITY_BUILD OFF)
  # The kernels keep vectors in arrays, which sizeless ones (SVE, RVV) cannot be. SSSE3 adds nothing to the baseline.
  target_compile_definitions(ferrule_simd_kernels PRIVATE
    "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")
  # NEON is Arm's baseline, so this turns off Highway's dispatch there. With the target attributes that it adds, GCC
  # could not construct a std::array of vectors.
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    target_compile_definitions(ferrule_simd_kernels PRIVATE TOOLCHAIN_MISS_SYS_AUXV_H)
  endif()
  target_link_libraries(ferrule_simd_kernels PUBLIC ferrule_kernels hwy::hwy)

  add_library(ferrule_step_kernels STATIC steps/elementwise.cpp steps/layers.cpp steps/movement.cpp steps/step_list.cpp)
  target_link_libraries(ferrule_step_kernels PUBLIC ferrule_simd_kernels)
endif()
