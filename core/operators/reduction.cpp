// Reductions. Backends get a sorted list of at least one dim, and any dtype argument as a cast before.
#include <algorithm>
#include <numeric>
#include <ranges>

#include "core/operators/families.hpp"
#include "core/operators/promotion.hpp"
#include "core/operators/reduction.hpp"

namespace ferrule::core {

Traced cast_for_sum(Call& call) {
  const DType dtype = call.get_or("dtype", is_float(call.self().dtype()) ? call.self().dtype() : DType::kInt64);
  call["self"] = call.self().to(dtype);
  call["dtype"] = dtype;
  return expect_number(call.self());
}

namespace {

/// None and the empty list mean every dim.
Ints reduced_dims(Call& call) {
  const int64_t rank = call.self().rank();
  Ints dims = call.get_or("dim", Ints{});
  if (dims.empty()) {
    dims.resize(static_cast<size_t>(rank));
    std::iota(dims.begin(), dims.end(), 0);
  }
  for (int64_t& dim : dims) dim = wrap_dim(dim, rank);
  std::ranges::sort(dims);
  check(std::ranges::adjacent_find(dims) == dims.end(), "a dim is listed twice in {}", dims);
  return rank == 0 ? Ints{} : dims;
}

int64_t reduced_count(Traced self, const Ints& dims) {
  int64_t count = 1;
  for (const int64_t dim : dims) count *= self.size(dim);
  return count;
}

Shape reduced_shape(Call& call, const Ints& dims) {
  Shape shape = call.self().shape();
  for (auto dim = dims.rbegin(); dim != dims.rend(); ++dim) {
    shape[*dim] = 1;
    if (!call.get_or("keepdim", false)) shape.erase(shape.begin() + *dim);
  }
  return shape;
}

Results reduce(Call& call) {
  const Ints dims = reduced_dims(call);
  call["dim"] = dims;
  return dims.empty() ? call.self() : call.keep({call.self().dtype(), reduced_shape(call, dims)});
}

Results total(Call& call) {
  cast_for_sum(call);
  return reduce(call);
}

Results average(Call& call) {
  const Traced self = expect_float(cast_for_sum(call));
  const Ints dims = reduced_dims(call);
  if (dims.empty()) return self;
  call["dim"] = dims;
  return call.keep_whole([&] {
    return (self.widened().call("aten.sum.dim_IntList", {dims, call["keepdim"]}) / reduced_count(self, dims))
        .to(self.dtype());
  });
}

Results extreme(Call& call) {
  check(reduced_count(call.self(), reduced_dims(call)) > 0, "cannot reduce over a dim of size 0");
  return reduce(call);
}

template <Name Target>
Results over_all(Call& call) {
  std::vector<Argument> rest{Ints{}, false};
  if (call.has("dtype")) rest.push_back(call["dtype"]);
  return call.self().call(Target.text, rest);
}

Results extreme_index(Call& call) {
  const Traced self = expect_number(call.self());
  if (!call.has("dim") || self.rank() == 0) {
    const Traced index = self.view({-1}).call(call.op().name, {0});
    return index.view(Shape(call.get<bool>("keepdim") ? self.shape().size() : 0, 1));
  }
  const int64_t dim = call.dim("dim", self.rank());
  check(self.size(dim) > 0, "cannot reduce over a dim of size 0");
  const DType dtype = call.get_or("index_dtype", DType::kInt64);
  check(dtype == DType::kInt64 || dtype == DType::kInt32, "an index cannot be {}", dtype);
  call["index_dtype"] = dtype;
  return call.keep({dtype, reduced_shape(call, {dim})});
}

template <Name Extreme, Name Index>
Results extreme_and_index(Call& call) {
  const Traced self = call.self();
  const Traced ordered = self.dtype() == DType::kBool ? self.to(DType::kUInt8) : self;
  return ValueIds{self.call(Extreme.text, {call["dim"], call["keepdim"]}),
                  ordered.call(Index.text, {call["dim"], call["keepdim"]})};
}

template <bool IsAll>
Results any_or_all(Call& call) {
  const Traced self = call.self();
  const DType dtype = self.dtype() == DType::kUInt8 ? DType::kUInt8 : DType::kBool;
  // Unlike other reductions, these take an empty list to mean no dim.
  const Ints dims = call.get_or("dim", Ints{0}).empty() ? Ints{} : reduced_dims(call);
  if (self.is_empty()) return call.builder().call("aten.full.default", {reduced_shape(call, dims), IsAll, dtype});
  const Traced flags = self.to(DType::kBool);
  if (dims.empty()) return flags.to(dtype);
  if (const Shape shape = reduced_shape(call, dims); element_count(shape) == element_count(self.shape()))
    return flags.view(shape).to(dtype);
  return flags.call(IsAll ? "aten.amin.default" : "aten.amax.default", {dims, call.get_or("keepdim", false)}).to(dtype);
}

/// The variance, or its root. PyTorch sums in float64. Moving the elements into [-1, 1] first does as well in float32:
/// no square overflows or underflows, and a large mean costs no digits.
template <bool IsRoot>
Results spread(Call& call) {
  const Traced self = expect_float(call.self());
  const Ints dims = reduced_dims(call);
  if (self.is_empty()) return full(call.builder(), reduced_shape(call, dims), kNaN, self.dtype());
  const Traced x = self.widened();
  const Traced half_highest = x.call("aten.amax.default", {dims, true}) * 0.5;
  const Traced half_lowest = x.call("aten.amin.default", {dims, true}) * 0.5;
  const Traced radius = clamp(half_highest - half_lowest, std::numeric_limits<float>::min());
  const Traced unit = (x - (half_highest + half_lowest)) / radius;
  const Traced centred = unit - mean(unit, dims, true);

  const double correction = call.get_or("correction", call.get_or("unbiased", true) ? 1.0 : 0.0);
  const double freedom = std::max(0.0, static_cast<double>(reduced_count(self, dims)) - correction);
  const Traced scaled = sum(centred * centred, dims, true) / freedom;
  return (IsRoot ? sqrt(scaled) * radius : scaled * radius * radius).to(self.dtype()).view(reduced_shape(call, dims));
}

constexpr auto kVariance = spread<false>;
constexpr auto kDeviation = spread<true>;

template <Results (*Spread)(Call&)>
Results with_mean(Call& call) {
  return ValueIds{Spread(call).ids.front(), mean(call.self(), call["dim"], call.get<bool>("keepdim"))};
}

Results both_extremes(Call& call) {
  const std::vector<Argument> rest{call.get_or("dim", Ints{}), call["keepdim"]};
  return ValueIds{call.self().call("aten.amin.default", rest), call.self().call("aten.amax.default", rest)};
}

/// Multiplies the two halves of a long dim, and then what is left in order. That is how PyTorch's kernel goes, and
/// another order can overflow where it does not.
Results product(Call& call) {
  constexpr int64_t kMostInOrder = 32;
  const Traced self = cast_for_sum(call);
  const Ints dims = reduced_dims(call);
  if (self.is_empty()) return full(call.builder(), reduced_shape(call, dims), 1, self.dtype());
  Traced x = self.widened();
  for (const int64_t dim : dims | std::views::reverse) {
    while (x.size(dim) > kMostInOrder) {
      const int64_t half = x.size(dim) / 2;
      x = cat(call.builder(), {x.slice(dim, 0, half) * x.slice(dim, half, 2 * half), x.slice(dim, 2 * half, INT64_MAX)},
              dim);
    }
    Traced running = x.slice(dim, 0, 1);
    for (int64_t at = 1; at < x.size(dim); ++at) running = running * x.slice(dim, at, at + 1);
    x = running;
  }
  return x.to(self.dtype()).view(reduced_shape(call, dims));
}

Results log_sum_exp(Call& call) {
  const DType dtype = as_float(call.self().dtype());
  const Traced x = call.self().to(dtype).widened();
  const Ints dims = reduced_dims(call);
  if (x.is_empty()) return full(call.builder(), reduced_shape(call, dims), -kInfinity, dtype);
  const Traced largest = x.call("aten.amax.default", {dims, true});
  const Traced shift = where(is_infinite(largest), 0, largest);
  return (log(sum(exp(x - shift), dims, true)) + shift).to(dtype).view(reduced_shape(call, dims));
}

template <bool IsMean>
Results passing_over_nan(Call& call) {
  const Traced self = call.self();
  const Traced total = where(is_nan(self), call.builder().tensor_of(0, self.dtype()), self)
                           .call("aten.sum.dim_IntList", {call["dim"], call["keepdim"], call["dtype"]});
  return IsMean ? total / sum(~is_nan(self), call["dim"], call.get<bool>("keepdim")) : total;
}

Results count_nonzero(Call& call) { return sum(call.self().to(DType::kBool), call["dim"]); }

Results sum_to_size(Call& call) {
  const Traced self = call.self();
  const Shape& shape = call.get<Ints>("size");
  Ints dims;
  for (int64_t dim = -self.rank(); dim < 0; ++dim) {
    if (-dim > std::ssize(shape) || shape.end()[dim] != self.size(dim)) dims.push_back(dim);
  }
  return dims.empty() ? self : sum(self, dims).view(shape);
}

}  // namespace

std::vector<Row> reduction_operators() {
  constexpr const char* kSum = "Tensor self, int[]? dim, bool keepdim=False, ScalarType? dtype=None";
  constexpr const char* kSumOfAll = "Tensor self, ScalarType? dtype=None";
  constexpr const char* kExtreme = "Tensor self, int[] dim=[], bool keepdim=False";
  constexpr const char* kIndex = "Tensor self, int? dim=None, bool keepdim=False, ScalarType? index_dtype=None";
  constexpr const char* kOneDim = "Tensor self, int dim, bool keepdim=False";
  constexpr const char* kAny = "Tensor self, int[]? dim=None, bool keepdim=False";
  constexpr const char* kCorrected = "Tensor self, int[]? dim=None, float? correction=None, bool keepdim=False";
  constexpr const char* kUnbiased = "Tensor self, int[]? dim=None, bool unbiased=True, bool keepdim=False";
  return {
      {kPrimitive, "aten.sum.dim_IntList", kSum, total},
      {kComposite, "aten.mean.dim", kSum, average},
      {kPrimitive, "aten.amax.default", kExtreme, extreme},
      {kPrimitive, "aten.amin.default", kExtreme, extreme},
      {kPrimitive, "aten.argmax.default", kIndex, extreme_index, {.gives_indices = true}},
      {kPrimitive, "aten.argmin.default", kIndex, extreme_index, {.gives_indices = true}},
      {kSpelling, "aten.sum.default", kSumOfAll, over_all<"aten.sum.dim_IntList">},
      {kSpelling, "aten.mean.default", kSumOfAll, over_all<"aten.mean.dim">},
      {kSpelling, "aten.max.default", "Tensor self", over_all<"aten.amax.default">},
      {kSpelling, "aten.min.default", "Tensor self", over_all<"aten.amin.default">},
      {kSpelling, "aten.max.dim", kOneDim, extreme_and_index<"aten.amax.default", "aten.argmax.default">},
      {kSpelling, "aten.min.dim", kOneDim, extreme_and_index<"aten.amin.default", "aten.argmin.default">},
      {kSpelling, "aten.any.default", kAny, any_or_all<false>},
      {kSpelling, "aten.any.dim", kAny, any_or_all<false>},
      {kSpelling, "aten.any.dims", kAny, any_or_all<false>},
      {kSpelling, "aten.all.default", kAny, any_or_all<true>},
      {kSpelling, "aten.all.dim", kAny, any_or_all<true>},
      {kSpelling, "aten.all.dims", kAny, any_or_all<true>},
      {kSpelling, "aten.var.correction", kCorrected, kVariance},
      {kSpelling, "aten.var.default", kUnbiased, kVariance},
      {kSpelling, "aten.var.dim", kUnbiased, kVariance},
      {kSpelling, "aten.std.correction", kCorrected, kDeviation},
      {kSpelling, "aten.std.default", kUnbiased, kDeviation},
      {kSpelling, "aten.std.dim", kUnbiased, kDeviation},
      {kSpelling, "aten.var_mean.correction", kCorrected, with_mean<kVariance>},
      {kSpelling, "aten.var_mean.default", kUnbiased, with_mean<kVariance>},
      {kSpelling, "aten.var_mean.dim", kUnbiased, with_mean<kVariance>},
      {kSpelling, "aten.std_mean.correction", kCorrected, with_mean<kDeviation>},
      {kSpelling, "aten.std_mean.default", kUnbiased, with_mean<kDeviation>},
      {kSpelling, "aten.std_mean.dim", kUnbiased, with_mean<kDeviation>},
      {kSpelling, "aten.aminmax.default", kAny, both_extremes},
      {kSpelling, "aten.prod.default", kSum, product},
      {kSpelling, "aten.prod.dim_int", kSum, product},
      {kSpelling, "aten.logsumexp.default", kExtreme, log_sum_exp},
      {kSpelling, "aten.nansum.default", kSum, passing_over_nan<false>},
      {kSpelling, "aten.nanmean.default", kSum, passing_over_nan<true>},
      {kSpelling, "aten.count_nonzero.default", kAny, count_nonzero},
      {kSpelling, "aten.count_nonzero.dim_IntList", kAny, count_nonzero},
      {kSpelling, "aten.sum_to_size.default", "Tensor self, int[] size", sum_to_size, kAliasesIfUnchanged},
  };
}

}  // namespace ferrule::core
