find_package(Boost REQUIRED)
find_package(FlatBuffers REQUIRED)
find_package(nlohmann_json REQUIRED)
# Its checksum is much faster than that of zlib, and every weight goes through it. Debian 12 has no CMake package.
find_library(DEFLATE_LIBRARY deflate REQUIRED)
find_path(DEFLATE_INCLUDE_DIR libdeflate.h REQUIRED)

add_library(ferrule_core STATIC
  data/atomic_file.cpp
  data/buffer.cpp
  operators/builder.cpp
  data/bus_errors.cpp
  program/read.cpp
  program/write.cpp
  graph/graph.cpp
  data/input_file.cpp
  data/limits.cpp
  data/machine.cpp
  data/mapped_file.cpp
  passes/narrow_indices.cpp
  formats/npy.cpp
  graph/operator.cpp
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
  passes/quantized/integer_nodes.cpp
  passes/quantized/integer_sums.cpp
  passes/quantized/move_quantization.cpp
  passes/recompose_activations.cpp
  passes/recompose_attention.cpp
  passes/recompose_layers.cpp
  passes/rewriter.cpp
  passes/validate.cpp
  generic/aliases.cpp
  generic/complex.cpp
  formats/pt2/exported_program.cpp
  formats/pt2/guards.cpp
  formats/pt2/import.cpp
  formats/pt2/numbers.cpp
  formats/pt2/other_files.cpp
  formats/pt2/pickle.cpp
  formats/pt2/signature.cpp
  generic/size_expression.cpp
  generic/input_shapes.cpp
  formats/pt2/stack_trace.cpp
  formats/pt2/storage.cpp
  formats/pt2/targets.cpp
  generic/specialize.cpp
  formats/zip.cpp
  graph/quantization.cpp
  graph/schema.cpp
  data/tensor.cpp
  graph/work.cpp)
ferrule_layer(ferrule_core core)
ferrule_flatbuffer(ferrule_core program/program.fbs)
target_link_libraries(ferrule_core
  PUBLIC Ferrule::plugin_api fmt::fmt
  PRIVATE Boost::headers nlohmann_json::nlohmann_json ${DEFLATE_LIBRARY})
target_include_directories(ferrule_core SYSTEM PRIVATE ${DEFLATE_INCLUDE_DIR})
