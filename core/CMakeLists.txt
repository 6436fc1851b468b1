find_package(Boost REQUIRED)
find_package(FlatBuffers REQUIRED)
find_package(nlohmann_json REQUIRED)
# Its checksum is much faster than that of zlib, and every weight goes through it. Debian 12 has no CMake package.
find_library(DEFLATE_LIBRARY deflate REQUIRED)
find_path(DEFLATE_INCLUDE_DIR libdeflate.h REQUIRED)

add_library(ferrule_core STATIC
  atomic_file.cpp
  buffer.cpp
  builder.cpp
  bus_errors.cpp
  frl/read.cpp
  frl/write.cpp
  graph.cpp
  input_file.cpp
  limits.cpp
  machine.cpp
  mapped_file.cpp
  narrow_indices.cpp
  npy.cpp
  operator.cpp
  operators/activation.cpp
  operators/arithmetic.cpp
  operators/convolution.cpp
  operators/creation.cpp
  operators/distance.cpp
  operators/division.cpp
  operators/einsum.cpp
  operators/fourier.cpp
  operators/functions.cpp
  operators/indexing.cpp
  operators/joining.cpp
  operators/logic.cpp
  operators/loss.cpp
  operators/matrix.cpp
  operators/normalization.cpp
  operators/ordering.cpp
  operators/padding.cpp
  operators/picking.cpp
  operators/pooling.cpp
  operators/promotion.cpp
  operators/quantization.cpp
  operators/recurrent.cpp
  operators/reduction.cpp
  operators/resize.cpp
  operators/sampling.cpp
  operators/scans.cpp
  operators/scattering.cpp
  operators/shape.cpp
  operators/strided.cpp
  passes/dead_code.cpp
  passes/fold_batch_norms.cpp
  passes/fold_constants.cpp
  passes/hoist_casts.cpp
  passes/integer_nodes.cpp
  passes/integer_sums.cpp
  passes/move_quantization.cpp
  passes/recompose_activations.cpp
  passes/recompose_attention.cpp
  passes/recompose_layers.cpp
  passes/rewriter.cpp
  passes/verify.cpp
  pt2/aliases.cpp
  pt2/complex.cpp
  pt2/exported_program.cpp
  pt2/guards.cpp
  pt2/import.cpp
  pt2/numbers.cpp
  pt2/other_files.cpp
  pt2/pickle.cpp
  pt2/signature.cpp
  pt2/size_expression.cpp
  pt2/source.cpp
  pt2/stack_trace.cpp
  pt2/storage.cpp
  pt2/targets.cpp
  pt2/trace.cpp
  pt2/zip.cpp
  quantization.cpp
  schema.cpp
  tensor.cpp
  work.cpp)
ferrule_layer(ferrule_core core)
ferrule_flatbuffer(ferrule_core frl/program.fbs)
target_link_libraries(ferrule_core
  PUBLIC Ferrule::plugin_api fmt::fmt
  PRIVATE Boost::headers nlohmann_json::nlohmann_json ${DEFLATE_LIBRARY})
target_include_directories(ferrule_core SYSTEM PRIVATE ${DEFLATE_INCLUDE_DIR})
