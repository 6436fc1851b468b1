// Convolution, matrix products, normalisation, pooling, resizing and reductions.
#include <bit>
#include <cmath>
#include <utility>

#include "kernels/window.hpp"
#include "visitors/visitors.hpp"

namespace ferrule::mps {
namespace {

void visit_convolution(Builder& mps, const Node& node) {
  require(node.output().rank() == 4, "it has only 2-D convolution");
  std::vector inputs{mps.take(node.value("input")), mps.take(node.value("weight"))};
  if (node.has("bias")) inputs.push_back(mps.take(node.value("bias")));
  const auto fill = [&](wire::ConvolutionT& table) {
    table.stride = node.integers("stride");
    table.padding = node.integers("padding");
    table.dilation = node.integers("dilation");
    table.groups = node.integer("groups");
    table.transposed = node.flag("transposed");
  };
  mps.give(node.output(), mps.add(kind<wire::ConvolutionT>(fill), inputs, node.output().shape()));
}

void visit_matrix_product(Builder& mps, const Node& node) {
  const auto [left, right, bias, is_right_transposed, sizes] = matrix_product_of(node);
  const auto [batch, rows, depth, columns] = sizes;
  // PyTorch adds the bias of a float16 layer before it rounds the sums.
  const DType dtype = bias && node.dtype() == DType::kFloat16 ? DType::kFloat32 : mps.held_as(node.dtype());
  const auto take = [&](Value operand) { return mps.cast(mps.take(operand), dtype); };
  const TensorId first = mps.reshape(take(left), {batch, rows, depth});
  TensorId second = take(right);
  if (is_right_transposed)
    second = mps.add(kind<wire::TransposeT>([](auto& table) { table.dims = {1, 0}; }), {second}, {depth, columns});
  TensorId sums =
      mps.add(kind<wire::MatMulT>(), {first, mps.reshape(second, {batch, depth, columns})}, {batch, rows, columns});
  if (bias)
    sums = mps.add(kind<wire::BinaryT>([](auto& table) { table.function = wire::BinaryFunction::Add; }),
                   {sums, take(*bias)}, mps.shape(sums));
  mps.give(node.output(), sums);
}

/// A parameter of a norm in the input's dtype, or the number that stands for a missing one.
TensorId parameter(Builder& mps, const Node& node, const char* name, double missing, TensorId input) {
  return node.has(name) ? mps.cast(mps.take(node.value(name)), mps.dtype(input))
                        : mps.constant(mps.dtype(input), {}, {missing});
}

void visit_batch_norm(Builder& mps, const Node& node) {
  const TensorId input = mps.take(node.value("input"));
  std::vector inputs{input};
  for (const auto& [name, missing] : {std::pair("running_mean", 0), {"running_var", 1}, {"weight", 1}, {"bias", 0}}) {
    const TensorId numbers = parameter(mps, node, name, missing, input);
    Ints per_channel(node.output().rank() - 1, 1);
    per_channel.front() = element_count(mps.shape(numbers));
    inputs.push_back(mps.reshape(numbers, per_channel));
  }
  mps.give(node.output(),
           mps.add(kind<wire::BatchNormT>([&](auto& table) { table.epsilon = node.number<float>("eps"); }), inputs,
                   mps.shape(input)));
}

void visit_layer_norm(Builder& mps, const Node& node) {
  const TensorId input = mps.take(node.value("input"));
  const auto fill = [&](wire::LayerNormT& table) {
    table.first_dim = static_cast<int32_t>(node.output().rank() - node.integers("normalized_shape").size());
    table.epsilon = node.number<float>("eps");
  };
  const std::vector inputs{input, parameter(mps, node, "weight", 1, input), parameter(mps, node, "bias", 0, input)};
  mps.give(node.output(), mps.add(kind<wire::LayerNormT>(fill), inputs, mps.shape(input)));
}

void visit_pool(Builder& mps, const Node& node) {
  const bool is_maximum = node.target() == "aten.max_pool2d.default";
  require(is_maximum || !node.has("divisor_override"), "MPSGraph's average has no divisor of its own");
  TensorId input = mps.take(node.value("self"));
  Ints padding = node.integers("padding");
  // Padding that counts is added first, so that what ceil_mode adds to it does not.
  if (!is_maximum && node.flag("count_include_pad") && padding != Ints{0, 0}) {
    const Ints& shape = mps.shape(input);
    input = mps.add(kind<wire::PadT>([&](auto& table) { table.before = {0, 0, padding[0], padding[1]}; }), {input},
                    {shape[0], shape[1], shape[2] + 2 * padding[0], shape[3] + 2 * padding[1]});
    padding = {0, 0};
  }
  const auto fill = [&](wire::PoolT& table) {
    table.maximum = is_maximum;
    table.kernel = node.integers("kernel_size");
    table.stride = node.integers("stride");
    table.padding = padding;
    table.dilation = is_maximum ? node.integers("dilation") : Ints{1, 1};
  };
  mps.give(node.output(), mps.add(kind<wire::PoolT>(fill), {input}, node.output().shape()));
}

/// As [outer, size, inner], for a dim that MPSGraph cannot work along where it stands.
TensorId around(Builder& mps, TensorId input, int64_t dim) {
  const Ints shape = mps.shape(input);
  return mps.reshape(input, {element_count(std::span(shape).first(dim)), shape[dim],
                             element_count(std::span(shape).subspan(dim + 1))});
}

TensorId reduce(Builder& mps, wire::Reduction function, TensorId input, const Ints& dims) {
  Ints shape = mps.shape(input);
  if (is_before_last_four(dims.front(), shape)) {
    // Several steps would each round to float16.
    if (mps.dtype(input) == DType::kFloat16) input = mps.cast(input, DType::kFloat32);
    for (const int64_t dim : dims) {
      shape[dim] = 1;
      input = mps.reshape(reduce(mps, function, around(mps, input, dim), {1}), shape);
    }
    return input;
  }
  for (const int64_t dim : dims) shape[dim] = 1;
  const auto fill = [&](wire::ReduceT& table) {
    table.function = function;
    table.dims = dims;
  };
  if (function < wire::Reduction::ArgMaximum) return mps.add(kind<wire::ReduceT>(fill), {input}, shape);
  // MPSGraph can give -1 where all elements are the same infinity. PyTorch gives 0.
  const TensorId indices = mps.add(kind<wire::ReduceT>(fill), {input}, shape, DType::kInt32);
  return mps.add(kind<wire::BinaryT>([](auto& table) { table.function = wire::BinaryFunction::Maximum; }),
                 {indices, mps.constant(DType::kInt32, {}, {0})}, shape);
}

/// MPSGraph's windows are all of one size, so uneven ones are averaged one by one.
void visit_adaptive_pool(Builder& mps, const Node& node) {
  const kernels::Pooling pooling = kernels::pooling_of(node);
  TensorId image = mps.take(node.value("self"));
  for (const int64_t dim : {2, 3}) {
    std::vector<TensorId> means;
    for (const kernels::PoolSpan& span : dim == 2 ? pooling.rows : pooling.columns)
      means.push_back(
          reduce(mps, wire::Reduction::Mean, slice(mps, image, dim, span.begin, span.end - span.begin), {dim}));
    image = concatenate(mps, means, dim);
  }
  mps.give(node.output(), image);
}

void visit_resize(Builder& mps, const Node& node) {
  const Value input = node.value("input");
  const bool is_bilinear = node.target() == "aten.upsample_bilinear2d.vec";
  const bool aligns_corners = is_bilinear && node.flag("align_corners");
  require(input.rank() == 4, "it resizes only 2-D images");
  for (int64_t dim = 2; dim < 4 && !aligns_corners; ++dim) {
    const int64_t from = input.size(dim);
    const int64_t to = node.output().size(dim);
    const double factor = node.has("scale_factors") ? node.argument("scale_factors").reals[dim - 2]
                                                    : static_cast<double>(to) / static_cast<double>(from);
    require(std::abs(factor * static_cast<double>(from) / static_cast<double>(to) - 1) < 0x1p-22,
            "MPSGraph goes by sizes, and the scale factor does not give a whole one");
    // Otherwise PyTorch's rounding in float32 decides which pixel is the nearest.
    require(is_bilinear || (to % from == 0 && std::has_single_bit(static_cast<uint64_t>(to / from))),
            "MPSGraph picks PyTorch's pixels only for a factor that is a power of two");
  }
  const auto fill = [&](wire::ResizeT& table) {
    table.bilinear = is_bilinear;
    table.align_corners = aligns_corners;
  };
  mps.give(node.output(), mps.add(kind<wire::ResizeT>(fill), {mps.take(input)}, node.output().shape()));
}

auto reduction(wire::Reduction function) {
  return [=](Builder& mps, const Node& node) {
    const Ints dims = function >= wire::Reduction::ArgMaximum ? Ints{node.integer("dim")} : node.integers("dim");
    const TensorId input = mps.take(node.value("self"));
    mps.give(node.output(),
             reduce(mps, function, is_float(node.dtype()) ? input : mps.cast(input, DType::kInt32), dims));
  };
}

void visit_cumulative_sum(Builder& mps, const Node& node) {
  TensorId input = mps.take(node.value("self"));
  int64_t dim = node.integer("dim");
  if (is_before_last_four(dim, mps.shape(input))) input = around(mps, input, std::exchange(dim, 1));
  mps.give(node.output(),
           mps.add(kind<wire::CumulativeSumT>([&](auto& table) { table.dim = static_cast<int32_t>(dim); }), {input},
                   mps.shape(input)));
}

}  // namespace

std::vector<Row> layer_visitors() {
  using enum wire::Reduction;
  std::vector<Row> rows{
      {"aten.convolution.default", kMpsFloats, visit_convolution, Width::kHalf},
      {"aten.batch_norm.default", kMpsFloats, visit_batch_norm, Width::kFull},
      {"aten.layer_norm.default", kMpsFloats, visit_layer_norm, Width::kFull},
      {"aten.max_pool2d.default", kMpsFloats, visit_pool},
      {"aten.avg_pool2d.default", kMpsFloats, visit_pool},
      {"aten._adaptive_avg_pool2d.default", kMpsFloats, visit_adaptive_pool, Width::kFull},
      {"aten.upsample_nearest2d.vec", kMpsFloats, visit_resize},
      {"aten.upsample_bilinear2d.vec", kMpsFloats, visit_resize},
      {"aten.sum.dim_IntList", kMpsNumbers, reduction(Sum), Width::kFull},
      {"aten.mean.dim", kMpsFloats, reduction(Mean), Width::kFull},
      {"aten.amax.default", kMpsDTypes, reduction(Maximum)},
      {"aten.amin.default", kMpsDTypes, reduction(Minimum)},
      {"aten.argmax.default", kMpsNumbers, reduction(ArgMaximum)},
      {"aten.argmin.default", kMpsNumbers, reduction(ArgMinimum)},
      {"aten.cumsum.default", kMpsNumbers, visit_cumulative_sum, Width::kFull},
  };
  for (const char* target : plugin::kMatrixProductTargets)
    rows.push_back({target, kMpsFloats, visit_matrix_product, Width::kHalf});
  return rows;
}

}  // namespace ferrule::mps
