# Compiles each shaders/NAME.comp to SPIR-V, as the array NAME_shader in the header spirv/NAME_shader.hpp.
file(GLOB kernels CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/shaders/*.comp)
file(GLOB included CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/shaders/*.glsl)
set(folder ${CMAKE_CURRENT_BINARY_DIR}/generated_shaders)
file(MAKE_DIRECTORY ${folder}/spirv)
foreach(kernel ${kernels})
  cmake_path(GET kernel STEM name)
  add_custom_command(
    OUTPUT ${folder}/spirv/${name}_shader.hpp
    COMMAND ${GLSLANG} --quiet --target-env vulkan1.2 --vn ${name}_shader -o ${folder}/spirv/${name}_shader.hpp ${kernel}
    DEPENDS ${kernel} ${included})
  list(APPEND headers ${folder}/spirv/${name}_shader.hpp)
endforeach()
add_custom_target(ferrule_vulkan_shaders DEPENDS ${headers})
add_dependencies(ferrule_vulkan ferrule_vulkan_shaders)
add_dependencies(ferrule_generated ferrule_vulkan_shaders)
target_include_directories(ferrule_vulkan SYSTEM PRIVATE ${folder})
