find_package(Boost REQUIRED)
find_package(FlatBuffers REQUIRED)
find_package(nlohmann_json REQUIRED)
# Its checksum is much faster than that of zlib, and every weight goes through it. Debian 12 has no CMake package.
find_library(DEFLATE_LIBRARY deflate REQUIRED)
find_path(DEFLATE_INCLUDE_DIR libdeflate.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

ferrule_add_layer(core/data ON Ferrule::plugin_api fmt::fmt SOURCES
  atomic_file.cpp
  buffer.cpp
  bus_errors.cpp
  input_file.cpp
  limits.cpp
  machine.cpp
  mapped_file.cpp
  tensor.cpp)
ferrule_vectorize(ferrule_core_data) # A call may convert its inputs and results.

ferrule_add_layer(core/archives ON ferrule_core_data SOURCES
  npy.cpp
  zip.cpp)
target_link_libraries(ferrule_core_archives PRIVATE Boost::headers)

ferrule_add_layer(core/graph ON ferrule_core_data SOURCES
  graph.cpp
  operator.cpp
  opset.cpp
  quantization.cpp
  schema.cpp
  uses.cpp
  work.cpp)

ferrule_add_layer(core/operators ON ferrule_core_graph SOURCES
  activation.cpp
  arithmetic.cpp
  builder.cpp
  compression.cpp
  convolution.cpp
  counted.cpp
  creation.cpp
  decoding.cpp
  detection.cpp
  distance.cpp
  division.cpp
  einsum.cpp
  factorization.cpp
  factors.cpp
  fourier.cpp
  functions.cpp
  indexing.cpp
  joining.cpp
  linear_algebra.cpp
  logic.cpp
  loss.cpp
  matrix.cpp
  normalization.cpp
  ordering.cpp
  padding.cpp
  picking.cpp
  pooling.cpp
  promotion.cpp
  quantization.cpp
  random.cpp
  recurrent.cpp
  reduction.cpp
  resize.cpp
  sampling.cpp
  scans.cpp
  scattering.cpp
  shape.cpp
  special.cpp
  strided.cpp
  table.cpp)

ferrule_add_layer(core/generic ON ferrule_core_operators SOURCES
  aliases.cpp
  complex.cpp
  compress_weights.cpp
  control.cpp
  flow.cpp
  flow_examples.cpp
  generic_graph.cpp
  graph_part.cpp
  input_shapes.cpp
  join_quantizers.cpp
  lineage.cpp
  size_expression.cpp
  sizes.cpp
  specialize.cpp
  staging.cpp)

ferrule_add_layer(core/passes ON ferrule_core_generic SOURCES
  dead_code.cpp
  fold_batch_norms.cpp
  fold_constants.cpp
  hoist_casts.cpp
  merge_repeats.cpp
  narrow_indices.cpp
  quantized/compressed_layers.cpp
  quantized/dequantized.cpp
  quantized/integer_nodes.cpp
  quantized/integer_sums.cpp
  quantized/move_quantization.cpp
  recompose_activations.cpp
  recompose_attention.cpp
  recompose_decoders.cpp
  recompose_layers.cpp
  rewriter.cpp
  simplify.cpp
  validate.cpp
  weight_memo.cpp)
target_include_directories(ferrule_core_passes SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})

ferrule_add_layer(core/program ON ferrule_core_passes SOURCES
  flow_tables.cpp
  generic_tables.cpp
  model.cpp
  read.cpp
  reader.cpp
  write.cpp
  writer.cpp)
ferrule_flatbuffer(ferrule_core_program program/program.fbs)

ferrule_add_layer(core/formats ON ferrule_core_program ferrule_core_archives SOURCES
  pt2/exported_program.cpp
  pt2/extra_calls.cpp
  pt2/guards.cpp
  pt2/import.cpp
  pt2/numbers.cpp
  pt2/other_files.cpp
  pt2/pickle.cpp
  pt2/signature.cpp
  pt2/size_parser.cpp
  pt2/stack_trace.cpp
  pt2/storage.cpp
  pt2/subclasses.cpp
  pt2/targets.cpp
  pt2/translate.cpp
  pt2/translation.cpp)
target_link_libraries(ferrule_core_formats PRIVATE Boost::headers nlohmann_json::nlohmann_json)

ferrule_add_layer(core/formats/pte ON ferrule_core_formats SOURCES
  container.cpp
  decoder_kernels.cpp
  import.cpp
  kernel_calls.cpp
  method_values.cpp
  method_writer.cpp
  xnnpack_nodes.cpp
  xnnpack_values.cpp)
ferrule_flatbuffer(ferrule_core_formats_pte formats/pte/pte.fbs --scoped-enums)
ferrule_flatbuffer(ferrule_core_formats_pte ../schemas/xnnpack.fbs --scoped-enums)
target_link_libraries(ferrule_core_formats_pte PRIVATE Boost::headers)

foreach(target ferrule_core_data ferrule_core_archives)
  target_link_libraries(${target} PRIVATE ${DEFLATE_LIBRARY})
  target_include_directories(${target} SYSTEM PRIVATE ${DEFLATE_INCLUDE_DIR})
endforeach()
