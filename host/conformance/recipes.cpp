#include "host/conformance/recipes.hpp"

#include <algorithm>
#include <limits>

#include "core/data/check.hpp"

namespace ferrule::conformance {
namespace {

using core::Argument;
using core::Ints;
using core::None;
using core::Shape;
using core::Traced;
using Arguments = std::vector<Argument>;

int64_t any_dim(CaseMaker& maker, Traced x) { return maker.choose().below(x.rank()); }

Ints per_axis(CaseMaker& maker, int64_t axes, int64_t low, int64_t high) {
  Ints list(static_cast<size_t>(axes));
  for (int64_t& number : list) number = maker.choose().between(low, high);
  return list;
}

Ints any_order(CaseMaker& maker, Traced x) {
  const DimOrder order = maker.order(x.shape().size());
  return {order.begin(), order.end()};
}

Shape with_size(Shape shape, int64_t dim, int64_t size) {
  shape.at(dim) = size;
  return shape;
}

Argument bound(CaseMaker& maker, Traced x) {
  if (maker.choose().below(4) == 0) return None{};
  if (!is_float(x.dtype())) return maker.choose().among<int64_t>({0, 3, -2, 1000});
  return maker.choose().among({0.0, 6.0, -0.25, 0.75});
}

// ---- Element-wise ----

Arguments unary(CaseMaker& /*maker*/, Traced x) { return {x}; }

Arguments binary(CaseMaker& maker, Traced x) {
  if (maker.choose().one_in(10)) return {x, x};
  Shape shape = maker.narrower(x.shape());
  // Both sides may broadcast.
  if (x.rank() == std::ssize(shape) && x.rank() > 0 && x.size(-1) == 1 && maker.choose().flag())
    shape.back() = maker.size(9);
  const Traced other = maker.operand(shape);
  return maker.choose().flag() ? Arguments{other, x} : Arguments{x, other};
}

Arguments power(CaseMaker& maker, Traced x) {
  const Shape shape = maker.narrower(x.shape());
  return {x, maker.operand(shape, is_float(x.dtype()) ? Numbers::kAny : Numbers::kPositive)};
}

Arguments divide(CaseMaker& maker, Traced x) {
  return is_float(x.dtype()) ? binary(maker, x) : Arguments{x, maker.choose().among<int64_t>({3, 1, -2, 7, -1})};
}

Arguments divide_integers(CaseMaker& maker, Traced x) { return {x, divide(maker, x).back(), "trunc"}; }

Arguments cast(CaseMaker& maker, Traced x) {
  const DType dtype = kDTypeTable[maker.choose().below(std::ssize(kDTypeTable))].dtype;
  // PyTorch leaves it undefined what a float becomes in an integer type that cannot hold it.
  return {is_float(x.dtype()) && is_integer(dtype)
              ? maker.input(x.shape(), dtype == DType::kUInt8 ? Numbers::kPositive : Numbers::kSmall)
              : x,
          dtype};
}

Arguments where(CaseMaker& maker, Traced x) {
  return {maker.operand(maker.narrower(x.shape()), Numbers::kAny, DType::kBool), x,
          maker.operand(maker.narrower(x.shape()))};
}

Arguments clamp(CaseMaker& maker, Traced x) { return {x, bound(maker, x), bound(maker, x)}; }
Arguments hardtanh(CaseMaker& maker, Traced x) {
  return {x, maker.choose().among({0.0, -1.0, 0.5}), maker.choose().among({6.0, 1.0, 0.5})};
}
Arguments leaky_relu(CaseMaker& maker, Traced x) { return {x, maker.choose().among({0.01, 0.2, 3.0, -0.5})}; }
Arguments gelu(CaseMaker& maker, Traced x) { return {x, maker.choose().among({"none", "tanh"})}; }
Arguments softplus(CaseMaker& maker, Traced x) {
  return {x, maker.choose().among({1.0, 2.0}), maker.choose().among({20.0, 8.0})};
}
Arguments prelu(CaseMaker& maker, Traced x) {
  return {x, maker.operand({maker.choose().flag() ? x.size(1) : 1}, Numbers::kSmall)};
}

Arguments elu(CaseMaker& maker, Traced x) {
  return {x, maker.choose().among({1.0, 0.3}), maker.choose().among({1.0, 1.5}), maker.choose().among({1.0, 0.5})};
}

Arguments quantize(CaseMaker& maker, Traced x) {
  const DType dtype =
      is_float(x.dtype()) ? maker.choose().among({DType::kInt8, DType::kUInt8, DType::kInt16}) : x.dtype();
  core::check(is_integer(dtype), "bool cannot be dequantized");
  const int64_t low = dtype == DType::kUInt8 ? 0 : -128;
  return {x,    maker.choose().among({0.02, 0.0039, 1.0}), low + maker.choose().among({128, 0, 37}), low, low + 255,
          dtype};
}

Arguments quantize_per_channel(CaseMaker& maker, Traced x) {
  Arguments arguments = quantize(maker, x);
  const int64_t axis = any_dim(maker, x);
  arguments[1] = maker.operand({x.size(axis)}, Numbers::kPositive, DType::kFloat32);
  arguments[2] = maker.indices({x.size(axis)}, 20);
  arguments.insert(arguments.begin() + 3, axis);
  return arguments;
}

Arguments lookup(CaseMaker& maker, Traced x) {
  core::check(is_integer(x.dtype()) && size_of(x.dtype()) <= 2, "the table would be too large");
  return {x, maker.operand({highest_of(x.dtype()) - lowest_of(x.dtype()) + 1})};
}

// ---- Reductions and normalisation ----

Arguments reduction(CaseMaker& maker, Traced x) {
  Ints dims;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if (maker.choose().flag()) dims.push_back(dim);
  }
  return {x, dims, maker.choose().flag()};
}

Arguments sum(CaseMaker& maker, Traced x) {
  Arguments arguments = reduction(maker, x);
  arguments.emplace_back(x.dtype());
  return arguments;
}

Arguments index_of_extreme(CaseMaker& maker, Traced x) { return {x, any_dim(maker, x), maker.choose().flag()}; }
Arguments cumulative_sum(CaseMaker& maker, Traced x) { return {x, any_dim(maker, x), x.dtype()}; }
Arguments softmax(CaseMaker& maker, Traced x) { return {x, any_dim(maker, x), false}; }

Arguments batch_norm(CaseMaker& maker, Traced x) {
  const int64_t channels = x.size(1);
  return {x,
          maker.optional_parameter(channels),
          maker.optional_parameter(channels),
          maker.parameter(channels),
          maker.parameter(channels, Numbers::kPositive),
          false,
          0.1,
          maker.choose().among({1e-5, 0.1})};
}

Arguments layer_norm(CaseMaker& maker, Traced x) {
  const Shape normalized(x.shape().end() - maker.choose().between(1, std::min<int64_t>(x.rank(), 2)), x.shape().end());
  // A few numbers can lie so close together that dividing by their spread magnifies rounding.
  const double epsilon = core::element_count(normalized) < 7 || maker.choose().flag() ? 0.1 : 1e-5;
  return {x, normalized, maker.optional_operand(normalized), maker.optional_operand(normalized), epsilon};
}

Arguments rms_norm(CaseMaker& maker, Traced x) {
  Arguments arguments = layer_norm(maker, x);
  arguments.erase(arguments.end() - 2);
  return arguments;
}

Arguments argsort(CaseMaker& maker, Traced x) { return {x, true, x.rank() - 1, maker.choose().flag()}; }

// ---- Layers ----

int64_t any_divisor(CaseMaker& maker, int64_t number) {
  Ints divisors{1};
  for (int64_t divisor = 2; divisor <= std::min<int64_t>(number, 65); ++divisor) {
    if (number % divisor == 0) divisors.push_back(divisor);
  }
  return divisors[maker.choose().below(std::ssize(divisors))];
}

/// The reference backend has to compute the case too.
void check_work(int64_t products) { core::check(products <= 1500000, "the case is too large"); }

Arguments convolution(CaseMaker& maker, Traced x) {
  const int64_t axes = x.rank() - 2;
  const int64_t kind = maker.choose().below(4);
  const int64_t groups = kind == 3 ? std::max<int64_t>(x.size(1), 1) : any_divisor(maker, kind == 2 ? x.size(1) : 1);
  const int64_t outputs = kind == 3 ? maker.choose().among({1, 1, 2}) : maker.size(65 / groups);
  const bool is_transposed = maker.choose().one_in(5);
  Shape weight = is_transposed ? Shape{x.size(1), outputs} : Shape{groups * outputs, x.size(1) / groups};
  for (int64_t axis = 0; axis < axes; ++axis) weight.push_back(maker.choose().among({1, 3, 3, 2, 5, 7}));
  const Ints stride = per_axis(maker, axes, 1, maker.choose().among({1, 2, 3}));
  const Ints padding = per_axis(maker, axes, 0, maker.choose().among({0, 1, 3}));
  const Ints dilation = per_axis(maker, axes, 1, maker.choose().among({1, 1, 2}));
  Ints output_padding(stride.size());
  for (size_t axis = 0; is_transposed && axis < stride.size(); ++axis)
    output_padding[axis] = maker.choose().below(stride[axis]);
  check_work(core::element_count(x.shape()) / std::max<int64_t>(x.size(1), 1) * core::element_count(weight) *
             (is_transposed ? core::element_count(stride) : 1));
  return {x,
          maker.weight(weight, is_transposed ? 1 : 0),
          maker.optional_parameter(groups * outputs),
          stride,
          padding,
          dilation,
          is_transposed,
          output_padding,
          groups};
}

Traced right_side(CaseMaker& maker, Traced x) {
  const int64_t columns = maker.size();
  check_work(core::element_count(x.shape()) * columns);
  const Shape shape = with_size(with_size(x.shape(), x.rank() - 2, x.size(-1)), x.rank() - 1, columns);
  return x.rank() == 2 ? maker.weight(shape, 1) : maker.operand(shape, Numbers::kSmall);
}

Arguments product(CaseMaker& maker, Traced x) { return {x, right_side(maker, x)}; }

Arguments addmm(CaseMaker& maker, Traced x) {
  const Traced right = right_side(maker, x);
  return {maker.parameter(right.size(1)), x, right};
}

Arguments linear(CaseMaker& maker, Traced x) {
  const int64_t columns = maker.size();
  check_work(core::element_count(x.shape()) * columns);
  return {x, maker.weight({columns, x.size(-1)}, 0), maker.optional_parameter(columns)};
}

Arguments quantized_linear(CaseMaker& maker, Traced x) {
  const int64_t columns = maker.size();
  check_work(core::element_count(x.shape()) * columns);
  return quantized_linear_on(maker, x, columns, any_divisor(maker, x.size(-1)));
}

Arguments attention(CaseMaker& maker, Traced query) {
  const bool shares_heads = maker.choose().one_in(4);
  const Shape keys{query.size(0), shares_heads ? any_divisor(maker, query.size(1)) : query.size(1), maker.size(17),
                   query.size(3)};
  const Traced key = maker.operand(keys, Numbers::kSmall);
  const Traced value = maker.operand(with_size(keys, 3, maker.size(17)), Numbers::kSmall);
  const int64_t masking = maker.choose().below(4);
  Argument mask;
  if (masking >= 2)
    mask = maker.operand({query.size(2), keys[2]}, Numbers::kSmall, masking == 2 ? DType::kBool : query.dtype());
  return {query, key, value, mask, 0.0, masking == 1, maker.choose().flag() ? Argument(0.3) : None{}, shares_heads};
}

Arguments written_out_attention(CaseMaker& maker, Traced query) {
  const Shape keys = with_size(query.shape(), query.rank() - 2, maker.size(17));
  const Traced key = maker.operand(keys, Numbers::kSmall);
  const Traced value = maker.operand(with_size(keys, query.rank() - 1, maker.size(17)), Numbers::kSmall);
  const auto mask = [&](DType dtype) -> Argument {
    if (maker.choose().flag()) return None{};
    return maker.operand(maker.narrower(with_size(query.shape(), query.rank() - 1, key.size(-2))), Numbers::kSmall,
                         dtype);
  };
  return {query, key, value, 0.3, mask(query.dtype()), mask(DType::kBool), maker.choose().among({-1e4, -2.0})};
}

Arguments cache_attention(CaseMaker& maker, Traced query) {
  const Shape keys{query.size(0), any_divisor(maker, query.size(1)), maker.size(17), query.size(3)};
  const Traced key = maker.operand(keys, Numbers::kSmall);
  const Traced value = maker.operand(with_size(keys, 3, maker.size(17)), Numbers::kSmall);
  Shape flags = with_size(query.shape(), 3, keys[2]);
  for (size_t dim = 0; dim < 3; ++dim) flags[dim] = maker.choose().flag() ? 1 : flags[dim];
  return {query, key, value, maker.operand(flags, Numbers::kSmall, DType::kBool), 0.3};
}

Arguments rotary(CaseMaker& maker, Traced x) {
  if (x.size(3) % 2 != 0) x = maker.operand(with_size(x.shape(), 3, x.size(3) + 1), Numbers::kFinite);
  Shape table = x.shape();
  for (size_t dim = 0; dim < 3; ++dim) table[dim] = maker.choose().flag() ? 1 : table[dim];
  return {x, maker.operand(table, Numbers::kSmall), maker.operand(table, Numbers::kSmall)};
}

Arguments round_rows(CaseMaker& maker, Traced x) {
  return {x, maker.choose().among<int64_t>({-128, -127, 0}), int64_t{127}, maker.choose().among({0x1p-126, 1e-5})};
}

/// The kernel, stride and padding.
Arguments pool(CaseMaker& maker, Traced x) {
  const Ints kernel = per_axis(maker, 2, 1, 4);
  return {x, kernel, per_axis(maker, 2, 1, 3),
          Ints{maker.choose().between(0, kernel[0] / 2), maker.choose().between(0, kernel[1] / 2)}};
}

Arguments max_pool(CaseMaker& maker, Traced x) {
  Arguments arguments = pool(maker, x);
  // On a tiny image, a dilated window can hold nothing but padding.
  const int64_t dilation = std::min(x.size(2), x.size(3)) > 2 ? maker.choose().among({1, 1, 2}) : 1;
  arguments.insert(arguments.end(), {dilation, maker.choose().flag()});
  return arguments;
}

Arguments average_pool(CaseMaker& maker, Traced x) {
  Arguments arguments = pool(maker, x);
  arguments.insert(arguments.end(),
                   {maker.choose().flag(), maker.choose().flag(), maker.choose().one_in(6) ? Argument(3) : None{}});
  return arguments;
}

Arguments adaptive_pool(CaseMaker& maker, Traced x) { return {x, per_axis(maker, 2, 1, 7)}; }

Arguments resize_nearest(CaseMaker& maker, Traced x) {
  if (maker.choose().flag()) return {x, per_axis(maker, 2, 1, 12), None{}};
  return {x, None{},
          core::Floats{maker.choose().among({2.0, 1.0, 0.5, 1.7}), maker.choose().among({2.0, 1.0, 0.5, 1.7})}};
}

Arguments resize_bilinear(CaseMaker& maker, Traced x) {
  Arguments arguments = resize_nearest(maker, x);
  arguments.insert(arguments.begin() + 2, maker.choose().flag());
  return arguments;
}

// ---- Movement ----

Arguments rearrange(CaseMaker& maker, Traced x) { return {x, any_order(maker, x)}; }

Arguments view(CaseMaker& maker, Traced x) {
  Shape shape = x.shape();
  if (maker.choose().flag()) {
    const int64_t count = core::element_count(shape);
    const int64_t first = any_divisor(maker, count);
    shape = {first, count / first};
  }
  if (maker.choose().flag()) std::erase(shape, 1);
  if (maker.choose().flag()) shape.insert(shape.begin() + maker.choose().between(0, std::ssize(shape)), 1);
  return {x, shape};
}

Arguments expand(CaseMaker& maker, Traced x) {
  Shape shape = x.shape();
  for (int64_t& size : shape) size = size == 1 ? maker.size(9) : size;
  if (maker.choose().flag()) shape.insert(shape.begin(), maker.size(3));
  return {x, shape};
}

Arguments slice(CaseMaker& maker, Traced x) {
  const int64_t dim = any_dim(maker, x);
  const int64_t start = maker.choose().between(0, x.size(dim) / 2);
  return {x, dim, start, x.size(dim) - maker.choose().between(0, x.size(dim) / 2), maker.choose().among({1, 1, 2, 3})};
}

Arguments slice_scatter(CaseMaker& maker, Traced x) {
  Arguments arguments = slice(maker, x);
  const Shape shape = maker.builder().call("aten.slice.Tensor", arguments).shape();
  arguments.insert(arguments.begin() + 1, maker.operand(shape));
  return arguments;
}

Arguments concatenate(CaseMaker& maker, Traced x) {
  const int64_t dim = any_dim(maker, x);
  core::ValueIds tensors{x};
  for (int64_t more = maker.choose().among({1, 2, 5}); more > 0; --more) {
    tensors.push_back(maker.choose().one_in(5) ? x : maker.operand(with_size(x.shape(), dim, maker.size(9))));
  }
  return {tensors, dim};
}

Arguments pad(CaseMaker& maker, Traced x) {
  const int64_t dims = maker.choose().between(1, std::min<int64_t>(x.rank(), 3));
  return {x, per_axis(maker, 2 * dims, 0, 2),
          is_float(x.dtype()) ? Argument(maker.choose().among({0.0, -0.75})) : maker.choose().among({0, 1})};
}

Arguments index_select(CaseMaker& maker, Traced x) {
  const int64_t dim = any_dim(maker, x);
  return {x, dim, maker.indices({maker.size(9)}, x.size(dim))};
}

Arguments gather(CaseMaker& maker, Traced x) {
  const int64_t dim = any_dim(maker, x);
  return {x, dim, maker.indices(with_size(x.shape(), dim, maker.size(9)), x.size(dim))};
}

/// With one index, as PyTorch does not say which of two writes to one place wins.
Arguments index_copy(CaseMaker& maker, Traced x) {
  const int64_t dim = any_dim(maker, x);
  return {x, dim, maker.indices({1}, x.size(dim)), maker.operand(with_size(x.shape(), dim, 1))};
}

Arguments index_reduce(CaseMaker& maker, Traced x) {
  const int64_t dim = any_dim(maker, x);
  const int64_t count = maker.size(5);
  return {x, dim, maker.indices({count}, x.size(dim)), maker.operand(with_size(x.shape(), dim, count), Numbers::kSmall),
          maker.choose().among({"sum", "prod", "amax", "amin"})};
}

Arguments embedding(CaseMaker& maker, Traced x) {
  return {x, maker.indices({maker.size(3), maker.size(9)}, x.size(0))};
}

// ---- Searching, signals and regions ----

/// A constant list that starts at 0 and never falls, below `limit`.
Traced rising(CaseMaker& maker, int64_t count, int64_t limit) {
  Ints list = per_axis(maker, count, 0, std::max<int64_t>(limit - 1, 0));
  std::ranges::sort(list);
  if (!list.empty()) list[0] = 0;
  return maker.builder().indices(list);
}

Traced constant_of(CaseMaker& maker, const Ints& numbers, const Shape& shape, DType dtype) {
  const core::Tensor list{{DType::kInt64, shape}, core::Buffer::copy_of(std::as_bytes(std::span(numbers)))};
  return maker.builder().constant(list.to(dtype));
}

Arguments first_ranks(CaseMaker& maker, Traced x) {
  return {x, maker.choose().between(0, std::min<int64_t>(x.size(-1), 6)), maker.choose().flag()};
}
Arguments nonzero(CaseMaker& maker, Traced x) { return {x, maker.size(), maker.choose().among({-1, 0})}; }
Arguments scan(CaseMaker& maker, Traced x) {
  return {x, any_dim(maker, x), maker.choose().among({"amax", "amin", "prod", "logaddexp"})};
}

Arguments search(CaseMaker& maker, Traced x) {
  const int64_t count = maker.size(17);
  Ints boundaries = per_axis(maker, x.size(0) * count, x.dtype() == DType::kUInt8 ? 0 : -3, 3);
  std::ranges::sort(boundaries);
  return {x, constant_of(maker, boundaries, {x.size(0), count}, x.dtype()), maker.choose().flag()};
}

Arguments bags(CaseMaker& maker, Traced x) {
  const int64_t count = maker.size(17);
  const Traced indices = maker.indices({count}, x.size(0));
  const Traced offsets = rising(maker, maker.size(5), count + 1);
  const std::string reduction = maker.choose().among({"sum", "mean", "amax"});
  const Argument factors =
      reduction == "sum" && maker.choose().flag() ? Argument(maker.operand({count}, Numbers::kSmall)) : None{};
  return {x, indices, offsets, factors, reduction, maker.choose().flag(), maker.choose().among({-1, 0})};
}

Arguments distances(CaseMaker& maker, Traced x) {
  const Traced other = maker.operand(with_size(x.shape(), 1, maker.size()), Numbers::kSmall);
  check_work(core::element_count(x.shape()) * other.size(1) * 8);
  return {x, other, maker.choose().among({2.0, 1.0, 3.0, std::numeric_limits<double>::infinity()})};
}

Arguments bit_cast(CaseMaker& maker, Traced x) {
  return {x, maker.choose().among({DType::kInt32, DType::kUInt8, DType::kInt16})};
}

Arguments uniform(CaseMaker& maker, Traced /*x*/) {
  return {maker.input({2}, Numbers::kAny), maker.shape(0, 3), maker.choose().among({DType::kFloat32, DType::kFloat64})};
}

Arguments special(CaseMaker& maker, Traced x) {
  return {x, None{}, maker.choose().among({"lgamma", "digamma", "erfcx", "i0e", "j1", "k0", "log_ndtr"})};
}

/// Only functions whose results are unique, and change little with their matrices.
Arguments linear_algebra(CaseMaker& maker, Traced /*x*/) {
  const int64_t size = maker.size(9);
  return {maker.input({maker.size(3), size, size}, Numbers::kSmall), None{},
          maker.choose().among({"svdvals", "eigvalsh", "exp"})};
}

Arguments fft(CaseMaker& maker, Traced /*x*/) {
  const int64_t length = maker.choose().flag() ? maker.size() : maker.choose().between(1, 150);
  const auto [from, to] = maker.choose().among({std::pair("complex", "complex"), std::pair("real", "half"),
                                                std::pair("half", "real"), std::pair("real", "complex")});
  const Shape shape{maker.size(20), from == std::string_view("half") ? length / 2 + 1 : length,
                    from == std::string_view("real") ? 1 : 2};
  return {maker.input(shape, Numbers::kSmall), from, to, maker.choose().flag(), maker.choose().below(3), length};
}

/// Without the nearest pixel, which a rounding error can change.
Arguments grid_sample(CaseMaker& maker, Traced x) {
  return {x, maker.operand({x.size(0), maker.size(9), maker.size(9), 2}, Numbers::kSmall), maker.choose().among({0, 2}),
          maker.choose().below(3), maker.choose().flag()};
}

Arguments suppress(CaseMaker& maker, Traced /*x*/) {
  return {maker.input({maker.size(), 4}, Numbers::kPositive), maker.choose().among({0.3, 0.0})};
}

Arguments roi_pool(CaseMaker& maker, Traced x) {
  const int64_t count = maker.size(5);
  Ints regions = per_axis(maker, 5 * count, -2, 12);
  for (int64_t region = 0; region < count; ++region)
    regions[5 * region] = maker.choose().below(std::max<int64_t>(x.size(0), 1));
  return {x, constant_of(maker, regions, {count, 5}, x.dtype()), maker.choose().among({1.0, 0.5}), maker.size(3),
          maker.size(3)};
}

Arguments roi_align(CaseMaker& maker, Traced x) {
  Arguments arguments = roi_pool(maker, x);
  arguments.insert(arguments.end(), {maker.choose().among({2, -1}), maker.choose().flag()});
  return arguments;
}

}  // namespace

Arguments quantized_linear_on(CaseMaker& maker, Traced x, int64_t columns, int64_t groups) {
  const DType dtype = is_float(x.dtype()) ? x.dtype() : maker.choose().among({DType::kFloat32, DType::kBFloat16});
  const bool has_four_bits = x.size(-1) % 2 == 0 && !maker.choose().one_in(3);
  const auto sometimes = [&](const auto& make) { return maker.choose().flag() ? Argument(make()) : None{}; };
  const auto by_row = [&](Numbers numbers, DType type) -> Argument {
    if (is_float(x.dtype()) || x.is_empty() || maker.choose().one_in(4)) return None{};
    const int64_t count = maker.choose().one_in(3) ? 1 : core::element_count(x.shape()) / x.size(-1);
    return maker.operand({count}, numbers, type);
  };
  const Numbers zero_points = maker.choose().among({Numbers::kSmall, Numbers::kAny});
  return {x,
          maker.constant({columns, x.size(-1) / (has_four_bits ? 2 : 1)}, Numbers::kAny,
                         has_four_bits ? DType::kUInt8 : DType::kInt8),
          sometimes([&] { return maker.operand({columns}, Numbers::kSmall, dtype); }),
          maker.constant({columns, groups}, Numbers::kSmall, dtype == DType::kFloat64 ? DType::kFloat32 : dtype),
          sometimes([&] { return maker.constant({columns, groups}, zero_points, DType::kInt8); }),
          by_row(Numbers::kSmall, DType::kFloat32),
          by_row(Numbers::kAny, x.dtype()),
          dtype};
}

namespace {

using Rows = std::vector<std::pair<std::vector<const char*>, Recipe>>;
constexpr Numbers kAny = Numbers::kAny;
constexpr Numbers kFinite = Numbers::kFinite;
constexpr Numbers kSmall = Numbers::kSmall;

Rows arithmetic_and_layers() {
  return {
      {{"aten.abs.default", "aten.neg.default", "aten.cos.default", "aten.sin.default", "aten.erf.default",
        "aten.sigmoid.default", "aten.tanh.default", "aten.relu.default", "aten.hardsigmoid.default",
        "aten.hardswish.default", "aten.silu.default", "aten.mish.default", "aten.logical_not.default"},
       {unary}},
      {{"aten.ceil.default", "aten.floor.default", "aten.round.default", "aten.trunc.default", "aten.exp.default",
        "aten.expm1.default", "aten.log.default", "aten.log1p.default", "aten.sqrt.default", "aten.rsqrt.default",
        "aten.reciprocal.default", "aten.log2.default", "aten.log10.default"},
       {unary, 0, 5, kAny, false}},
      {{"aten.add.Tensor", "aten.sub.Tensor", "aten.mul.Tensor", "aten.maximum.default", "aten.minimum.default",
        "aten.logical_and.default", "aten.logical_or.default", "aten.bitwise_and.Tensor"},
       {binary}},
      {{"aten.div.Tensor", "aten.atan2.default", "aten.eq.Tensor", "aten.ne.Tensor", "aten.ge.Tensor", "aten.gt.Tensor",
        "aten.le.Tensor", "aten.lt.Tensor"},
       {binary, 0, 5, kAny, false}},
      {{"aten.pow.Tensor_Tensor"}, {power, 0, 5, kAny, false}},
      {{"aten.fmod.Tensor"}, {divide, 0, 5, kAny, false}},
      {{"aten.div.Tensor_mode"}, {divide_integers, 0, 5, kAny, false}},
      {{"aten._to_copy.default"}, {cast, 0, 5, kAny, false}},
      {{"quantized_decomposed.quantize_per_tensor.default", "quantized_decomposed.dequantize_per_tensor.default"},
       {quantize, 0, 5, kSmall, false}},
      {{"quantized_decomposed.quantize_per_channel.default", "quantized_decomposed.dequantize_per_channel.default"},
       {quantize_per_channel, 1, 5, kSmall, false}},
      {{"ferrule.lookup.default"}, {lookup, 0, 5, kAny, false}},
      {{"ferrule.unpack_int4.default"}, {unary, 1, 5, kAny, false}},
      {{"aten.where.self"}, {where}},
      {{"aten.clamp.default"}, {clamp}},
      {{"aten.hardtanh.default"}, {hardtanh}},
      {{"aten.leaky_relu.default"}, {leaky_relu}},
      {{"aten.gelu.default"}, {gelu}},
      {{"aten.elu.default"}, {elu}},
      {{"aten.softplus.default"}, {softplus}},
      {{"aten.prelu.default"}, {prelu, 2}},

      {{"aten.amax.default", "aten.amin.default"}, {reduction, 1}},
      {{"aten.sum.dim_IntList"}, {sum, 1, 5, kFinite}},
      {{"aten.mean.dim"}, {sum, 1}},
      {{"aten.argmax.default", "aten.argmin.default"}, {index_of_extreme, 1, 5, kAny, false}},
      {{"aten.cumsum.default"}, {cumulative_sum, 1, 5, kFinite}},
      {{"aten._softmax.default", "aten._log_softmax.default"}, {softmax, 1}},
      {{"aten.batch_norm.default"}, {batch_norm, 2}},
      {{"aten.layer_norm.default"}, {layer_norm, 1, 5, kFinite, false}},
      {{"aten.rms_norm.default"}, {rms_norm, 1, 5, kFinite, false}},
      {{"aten.argsort.stable"}, {argsort, 1, 5, kAny, false}},

      {{"aten.convolution.default"}, {convolution, 3, 5, kFinite}},
      {{"aten.mm.default"}, {product, 2, 2, kFinite}},
      {{"aten.bmm.default"}, {product, 3, 3, kFinite}},
      {{"aten.addmm.default"}, {addmm, 2, 2, kFinite}},
      {{"aten.linear.default"}, {linear, 1, 4, kFinite}},
      {{"ferrule.quantized_linear.default"}, {quantized_linear, 1, 4, kFinite, false}},
      {{"aten.scaled_dot_product_attention.default"}, {attention, 4, 4, kFinite, false}},
      {{"ferrule.attention.default"}, {written_out_attention, 2, 4, kFinite, false}},
      {{"ferrule.cache_attention.default"}, {cache_attention, 4, 4, kFinite, false}},
      {{"ferrule.rotary.default"}, {rotary, 4, 4, kFinite, false}},
      {{"ferrule.round_rows.default"}, {round_rows, 1, 4, kFinite, false}},
      {{"aten.max_pool2d.default"}, {max_pool, 4, 4}},
      {{"aten.avg_pool2d.default"}, {average_pool, 4, 4}},
      {{"aten._adaptive_avg_pool2d.default"}, {adaptive_pool, 4, 4}},
      {{"aten.upsample_nearest2d.vec"}, {resize_nearest, 4, 4}},
      {{"aten.upsample_bilinear2d.vec"}, {resize_bilinear, 4, 4, kFinite, true, false}},

      {{"ferrule.reorder.default", "aten.permute.default"}, {rearrange, 2}},
  };
}

Rows movement_and_algorithms() {
  return {
      {{"aten.view.default"}, {view}},
      {{"aten.expand.default"}, {expand}},
      {{"aten.slice.Tensor"}, {slice, 1}},
      {{"aten.slice_scatter.default"}, {slice_scatter, 1}},
      {{"aten.cat.default"}, {concatenate, 1}},
      {{"aten.constant_pad_nd.default"}, {pad, 1}},
      {{"aten.index_select.default"}, {index_select, 1}},
      {{"aten.gather.default"}, {gather, 1, 5, kAny, false}},
      {{"aten.index_copy.default"}, {index_copy, 1}},
      {{"aten.index_reduce.default"}, {index_reduce, 1, 5, kFinite}},
      {{"aten.embedding.default"}, {embedding, 2, 2}},

      {{"ferrule.first_ranks.default"}, {first_ranks, 1, 5, kAny, false}},
      {{"ferrule.max_pool_indices.default"}, {max_pool, 4, 4, kAny, false}},
      {{"aten.nonzero_static.default"}, {nonzero, 1, 4, kAny, false}},
      {{"ferrule.scan.default"}, {scan, 1, 4, kSmall, false}},
      {{"ferrule.search.default"}, {search, 2, 2, kAny, false}},
      {{"ferrule.bags.default"}, {bags, 2, 2, kSmall, false}},
      {{"ferrule.distances.default"}, {distances, 3, 3, kSmall, false}},
      {{"aten.view.dtype"}, {bit_cast, 1, 4, kAny, false}},
      {{"ferrule.uniform.default"}, {uniform, 0, 0, kAny, false}},
      {{"ferrule.special.default"}, {special, 0, 4, Numbers::kPositive, false}},
      {{"ferrule.linear_algebra.default"}, {linear_algebra, 0, 0, kSmall, false}},
      {{"ferrule.fft.default"}, {fft, 0, 0, kSmall, false}},
      {{"aten.grid_sampler_2d.default"}, {grid_sample, 4, 4, kSmall, false}},
      {{"ferrule.suppress.default"}, {suppress, 0, 0, kSmall, false}},
      {{"torchvision.roi_pool.default"}, {roi_pool, 4, 4, kSmall, false}},
      {{"torchvision.roi_align.default"}, {roi_align, 4, 4, kSmall, false}},
  };
}

}  // namespace

const std::map<std::string, Recipe, std::less<>>& recipes() {
  static const auto table = [] {
    std::map<std::string, Recipe, std::less<>> by_target;
    for (const Rows& rows : {arithmetic_and_layers(), movement_and_algorithms()}) {
      for (const auto& [targets, recipe] : rows) {
        for (const char* target : targets) by_target.emplace(target, recipe);
      }
    }
    return by_target;
  }();
  return table;
}

}  // namespace ferrule::conformance
