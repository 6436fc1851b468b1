// Convolutions and matrix products, with their bias, residual and activation. product.glsl has the terms.
#include <algorithm>
#include <array>

#include "functions.hpp"
#include "spirv/narrow_product_shader.hpp"
#include "spirv/row_product_shader.hpp"
#include "spirv/split_sums_shader.hpp"
#include "spirv/tiled_product_shader.hpp"
#include "tiling.hpp"
#include "visitors.hpp"

namespace ferrule::vulkan {
namespace {

using Quad = std::array<int64_t, 4>;
using Pair = std::array<int64_t, 2>;

struct Product {
  enum Kind : uint8_t { kMatrix, kConvolution, kTransposed };

  std::vector<Operand> inputs() const { return {left, weight, bias, residual, scales, zeros}; }
  std::vector<uint32_t> constants() const { return {kind, static_cast<uint32_t>(activation.function)}; }

  Kind kind = kMatrix;
  Operand left{};
  Operand weight{};
  Operand bias{};
  Operand residual{};
  Operand scales{};
  Operand zeros{};
  Operand result{};
  Link activation{};

  int64_t batches = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  Quad left_strides{};
  Quad weight_strides{};
  Quad result_strides{};
  std::array<Pair, 5> geometry{};  ///< the sizes of the image and the result, the stride, padding and dilation
  int64_t window_width = 1;
  int64_t channels = 1;
  int64_t group_size = 1;
  int64_t first_column = 0;
};

Parameters parameters_of(const Product& product, int64_t splits = 1, int64_t split_depth = 0) {
  Parameters parameters;
  parameters.ints({product.batches, product.rows, product.columns, product.depth});
  parameters.vector(product.left_strides).vector(product.weight_strides).vector(product.result_strides);
  for (const auto& [of_rows, of_columns] : product.geometry) parameters.ints({of_rows, of_columns});
  return parameters.floats({product.activation.low, product.activation.high})
      .ints({product.window_width, product.channels, product.group_size, product.first_column, splits, split_depth});
}

/// True if each run of so many steps in depth lies side by side in both operands, is aligned, and has one scale.
bool lies_in_runs_of(int64_t length, const Product& product) {
  const int64_t innermost = product.kind == Product::kMatrix ? product.depth : product.channels;
  const bool has_scales = product.scales.home != Operand::Home::kAbsent;
  const auto [of_batch, of_column, of_tap, of_channel] = product.weight_strides;
  return innermost % length == 0 && (!has_scales || product.group_size % length == 0) && of_channel == 1 &&
         of_batch % length == 0 && of_column % length == 0 && of_tap % length == 0;
}

void add_tiles(Step& step, const Product& product) {
  const auto [tile_rows, tiles, splits, split_depth] =
      tiling_of(product.batches, product.rows, product.columns, product.depth);
  const Parameters parameters = parameters_of(product, splits, split_depth);
  const auto own_rows = static_cast<uint32_t>(tile_rows / 8);
  const uint32_t is_in_fours = lies_in_runs_of(4, product) ? 1 : 0;
  const std::vector<uint32_t> constants = product.constants();
  if (splits == 1) {
    return step.add({tiled_product_shader,
                     {constants[0], constants[1], 0, own_rows, is_in_fours},
                     product.inputs(),
                     product.result,
                     parameters,
                     tiles});
  }
  const Operand sums = step.scratch(DType::kFloat32, {splits, product.batches, product.rows, product.columns});
  step.add({tiled_product_shader,
            {constants[0], 0, 1, own_rows, is_in_fours},
            {product.left, product.weight, {}, {}, product.scales, product.zeros},
            sums,
            parameters,
            tiles * splits});
  step.add({split_sums_shader,
            {Product::kMatrix, constants[1]},
            {sums, {}, product.bias, product.residual},
            product.result,
            parameters,
            divide_up(product.batches * product.rows * product.columns, kLanes),
            splits});
}

void add_kernel(Step& step, const Product& product) {
  constexpr int64_t kFewRows = 4;
  constexpr int64_t kFewColumns = 4;
  constexpr int64_t kTeam = 32;
  const int64_t results = product.batches * product.rows * product.columns;
  if (product.kind == Product::kMatrix && product.rows <= kFewRows && lies_in_runs_of(8, product)) {
    step.add({row_product_shader, product.constants(), product.inputs(), product.result, parameters_of(product),
              divide_up(results * kTeam, kLanes), product.depth / (8 * kTeam)});
  } else if (product.columns <= kFewColumns && product.depth <= 1024) {
    step.add({narrow_product_shader, product.constants(), product.inputs(), product.result, parameters_of(product),
              divide_up(results, kLanes)});
  } else {
    add_tiles(step, product);
  }
}

/// A weight that is more than one binding can reach goes in pieces of whole columns.
void add_product(Step& step, const Product& product) {
  if (product.weight.bytes <= step.binding_range() || product.batches > 1 || product.weight_strides[1] != product.depth)
    return add_kernel(step, product);
  const int64_t column_bytes = static_cast<int64_t>(product.weight.bytes) / product.columns;
  const int64_t most = step.rows_in_a_piece(column_bytes);
  for (Product piece = product; piece.first_column < product.columns; piece.first_column += most) {
    piece.columns = std::min(most, product.columns - piece.first_column);
    piece.weight = product.weight.piece(piece.first_column * column_bytes, piece.columns * column_bytes);
    add_kernel(step, piece);
  }
}

void add_epilogue(Step& step, const Node& node, const DimOrder& order, Product& product) {
  const plugin::Epilogue epilogue = claim_epilogue(step.visit(), node, [](const plugin::Activation&) { return true; });
  if (epilogue.residual) product.residual = step.take(*epilogue.residual, order);
  if (epilogue.activation) product.activation = Link::of(*epilogue.activation);
  product.result = step.give(epilogue.result, order);
}

void visit_convolution(Step& step, const Node& node) {
  const Value image = node.value("input");
  require(image.rank() == 4, "it has only two spatial dims");
  require(image.element_count() > 0, "its input is empty");
  const DimOrder order = channels_last_order(4);
  const bool is_transposed = node.flag("transposed");
  Product product{.kind = is_transposed ? Product::kTransposed : Product::kConvolution,
                  .left = step.take(image, order),
                  .bias = step.take_optional(node.optional_value("bias"))};
  add_epilogue(step, node, order, product);
  // The weight is [outputs, inputs of a group, ...], or when transposed [inputs, outputs of a group, ...].
  product.weight = step.take_weight(node.value("weight"), is_transposed ? DimOrder{1, 2, 3, 0} : order);

  const TensorView& left = product.left.view;
  const TensorView& weight = product.weight.view;
  const TensorView& result = product.result.view;
  product.batches = node.integer("groups");
  product.channels = left.shape[1] / product.batches;
  product.window_width = weight.shape[3];
  product.rows = result.shape[0] * result.shape[2] * result.shape[3];
  product.columns = result.shape[1] / product.batches;
  product.depth = weight.shape[2] * weight.shape[3] * product.channels;
  product.left_strides = {product.channels, left.strides[0], 0, left.shape[1]};
  product.weight_strides = is_transposed
                               ? Quad{product.channels, weight.strides[1], weight.strides[3], 1}
                               : Quad{product.columns * weight.strides[0], weight.strides[0], weight.strides[3], 1};
  product.result_strides = {product.columns, result.shape[1], 1, product.columns};
  product.geometry = {Pair{left.shape[2], left.shape[3]}, Pair{result.shape[2], result.shape[3]}};
  for (size_t index = 2; const char* name : {"stride", "padding", "dilation"}) {
    const std::vector<int64_t> pair = node.integers(name);
    require(std::ranges::max(pair) < (1 << 15), "its ", name, " is too large");
    product.geometry[index++] = {pair[0], pair[1]};
  }
  const auto& [image_size, result_size, stride, padding, dilation] = product.geometry;
  if (product.depth == product.channels && image_size == result_size && stride == Pair{1, 1} && padding == Pair{}) {
    product.kind = Product::kMatrix;  // Each pixel is a row.
    product.left_strides = {product.channels, left.shape[1], 1};
  }
  add_product(step, product);
}

/// For operands in C order, but for a weight that has its depth innermost.
void set_sizes(Product& product, int64_t rows, int64_t depth, int64_t columns) {
  product.rows = rows;
  product.depth = depth;
  product.columns = columns;
  product.left_strides = {rows * depth, depth, 1};
  product.weight_strides = {columns * depth, depth, 0, 1};
  product.result_strides = {rows * columns, columns, 1};
}

void visit_matrix_product(Step& step, const Node& node) {
  const auto [left, right, bias, is_transposed, sizes] = plugin::matrix_product_of(node);
  require(sizes.depth > 0, "its operands are empty");
  Product product{
      .left = step.take(left, contiguous_order(left.rank())), .bias = step.take_optional(bias), .batches = sizes.batch};
  add_epilogue(step, node, contiguous_order(node.output().rank()), product);
  // A constant is stored with its depth innermost. Any other weight is taken as it lies.
  const auto rank = static_cast<int64_t>(right.rank());
  const int64_t depth_dim = is_transposed ? 1 : rank - 2;
  DimOrder order = right == left ? contiguous_order(rank) : right.order();
  if (right.is_constant()) order = with_innermost(contiguous_order(rank), depth_dim);
  product.weight = step.take_weight(right, order);
  set_sizes(product, sizes.rows, sizes.depth, sizes.columns);
  const auto stride_of = [&](int64_t dim) { return right.size(dim) == 1 ? 0 : product.weight.view.strides[dim]; };
  product.weight_strides = {rank == 3 ? stride_of(0) : 0, stride_of(is_transposed ? 0 : rank - 1), 0,
                            stride_of(depth_dim)};
  add_product(step, product);
}

/// The floats that an integer input stands for, in scratch.
Operand dequantized_input(Step& step, const Node& node, const Operand& stored, int64_t rows, int64_t depth) {
  const auto as_rows = [](const Operand& operand, int64_t count, int64_t length) {
    return operand.with(TensorView::dense(operand.view.dtype, std::array{count, length}, contiguous_order(2)));
  };
  std::vector inputs{as_rows(stored, rows, depth)};
  std::vector<Link> links{Link{}};
  for (const auto& [name, function] :
       {std::pair("input_zero_points", Function::kSub), std::pair("input_scales", Function::kMul)}) {
    if (!node.has(name)) continue;
    links.push_back({function, static_cast<uint32_t>(inputs.size())});
    inputs.push_back(as_rows(step.take(node.value(name)), node.value(name).element_count(), 1));
  }
  const Operand real = step.scratch(node.output().dtype(), {rows, depth});
  add_chain(step, inputs, links, real);
  return real;
}

void visit_quantized_linear(Step& step, const Node& node) {
  const Value input = node.value("input");
  const Value weight = node.value("weight");
  const int64_t depth = input.size(-1);
  const int64_t rows = input.element_count() / depth;
  require(weight.element_count() <= INT32_MAX / 2, "its weight is too large");
  Product product{.left = step.take(input, contiguous_order(input.rank())),
                  .weight = step.take_optional(weight),
                  .bias = step.take_optional(node.optional_value("bias")),
                  .scales = step.take_optional(node.value("scales")),
                  .zeros = step.take_optional(node.optional_value("zero_points")),
                  .group_size = depth / node.value("scales").size(1)};
  product.weight.holds_nibbles = weight.dtype() == DType::kUInt8;
  add_epilogue(step, node, contiguous_order(node.output().rank()), product);
  if (is_integer(input.dtype())) product.left = dequantized_input(step, node, product.left, rows, depth);
  set_sizes(product, rows, depth, weight.size(0));
  add_product(step, product);
}

}  // namespace

std::vector<Row> product_visitors() {
  std::vector<Row> rows{
      {"aten.convolution.default", kGpuFloats, visit_convolution},
      {"ferrule.quantized_linear.default", kGpuFloats | DTypeSet{DType::kInt8, DType::kUInt8}, visit_quantized_linear}};
  for (const char* target : plugin::kMatrixProductTargets) rows.push_back({target, kGpuFloats, visit_matrix_product});
  return rows;
}

}  // namespace ferrule::vulkan
