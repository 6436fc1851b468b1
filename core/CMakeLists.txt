find_package(FlatBuffers REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(minizip REQUIRED IMPORTED_TARGET minizip)

add_library(ferrule_core STATIC
  atomic_file.cpp
  buffer.cpp
  builder.cpp
  frl/read.cpp
  frl/write.cpp
  graph.cpp
  narrow_indices.cpp
  npy.cpp
  operator.cpp
  operators/activation.cpp
  operators/arithmetic.cpp
  operators/convolution.cpp
  operators/creation.cpp
  operators/indexing.cpp
  operators/logic.cpp
  operators/matrix.cpp
  operators/normalization.cpp
  operators/pooling.cpp
  operators/promotion.cpp
  operators/quantization.cpp
  operators/reduction.cpp
  operators/shape.cpp
  passes/dead_code.cpp
  passes/fold_batch_norms.cpp
  passes/fold_constants.cpp
  passes/integer_nodes.cpp
  passes/move_quantization.cpp
  passes/verify.cpp
  pt2/aliases.cpp
  pt2/exported_program.cpp
  pt2/import.cpp
  pt2/pickle.cpp
  pt2/trace.cpp
  pt2/zip.cpp
  quantization.cpp
  schema.cpp
  tensor.cpp)
ferrule_layer(ferrule_core core)
ferrule_flatbuffer(ferrule_core frl/program.fbs)
target_link_libraries(ferrule_core
  PUBLIC Ferrule::plugin_api fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::minizip ZLIB::ZLIB)
