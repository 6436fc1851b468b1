// Operators that make or overwrite a whole tensor. They become constants and broadcasts.
#include <cmath>
#include <numeric>

#include <numbers>

#include "core/operators/families.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

/// Shape and dtype come from the arguments `size` and `dtype`, else from `self`.
Traced filled(Call& call, const Argument& value, DType fallback) {
  const bool has_self = call.has("self");
  const DType dtype = call.get_or("dtype", has_self ? call.self().dtype() : fallback);
  return call.builder().tensor_of(value, dtype).expand(call.get_or("size", has_self ? call.self().shape() : Shape{}));
}

template <int Number>
Results filled_with(Call& call) {
  return filled(call, Number, DType::kFloat32);
}

template <Name Parameter>
Results filled_from(Call& call) {
  return filled(call, call[Parameter.text], promoted_dtype(call.builder().graph(), {call[Parameter.text]}));
}

Results scalar_tensor(Call& call) { return filled(call, call["s"], DType::kFloat32); }

/// end - start. Integers are subtracted as such, since a double does not hold them all.
double span_between(const Argument& start, const Argument& end) {
  const auto* first = std::get_if<int64_t>(&start);
  const auto* last = std::get_if<int64_t>(&end);
  const bool is_exact = first != nullptr && last != nullptr && (*first < 0) == (*last < 0);
  return is_exact ? static_cast<double>(*last - *first) : number_of(end) - number_of(start);
}

Results range(Call& call) {
  Argument start = call.has("start") ? call["start"] : 0;
  Argument end = call["end"];
  Argument step = call.has("step") ? call["step"] : 1;
  // For int64, PyTorch truncates all three before it counts.
  for (Argument* number : {&start, &end, &step}) {
    if (call["dtype"] == Argument(DType::kInt64) && std::holds_alternative<double>(*number))
      *number = convert<int64_t>(number_of(*number));
  }
  const DType natural = promoted_dtype(call.builder().graph(), {start, end, step});
  const double count = std::ceil(span_between(start, end) / number_of(step));
  check(count >= 0 && count <= static_cast<double>(kMaxElements), "the range has no valid length");
  Tensor steps = Tensor::allocate({DType::kInt64, {static_cast<int64_t>(count)}});
  auto* first = reinterpret_cast<int64_t*>(steps.buffer.mutable_data());
  std::iota(first, first + steps.type.shape[0], int64_t{0});
  const Traced exact =
      call.builder().constant(std::move(steps)).to(is_float(natural) ? DType::kFloat64 : DType::kInt64);
  return (exact * step + start).to(call.get_or("dtype", natural));
}

Results identity_matrix(Call& call) {
  const Traced rows = arange(call.builder(), call.get<int64_t>("n")).unsqueeze(1);
  return equals(rows, arange(call.builder(), call.get_or("m", rows.size(0)))).to(call.get_or("dtype", DType::kFloat32));
}

/// Counts from both ends, so that both are exact. With a base, these are the exponents.
Results evenly_spaced(Call& call) {
  const int64_t count = call.get<int64_t>("steps");
  const DType dtype = call.get_or("dtype", DType::kFloat32);
  const auto bound = [&](const char* name) { return call.builder().tensor_of(call[name], dtype).to(DType::kFloat64); };
  const Traced start = bound("start");
  const Traced end = bound("end");
  const Traced index = arange(call.builder(), count);
  const Traced step = (end - start) / std::max<int64_t>(count - 1, 1);
  const Traced line = where(index < std::max<int64_t>(count / 2, 1), step * index.to(DType::kFloat64) + start,
                            end - step * (count - 1 - index).to(DType::kFloat64));
  return (call.has("base") ? call.builder().call("aten.pow.Tensor_Tensor", {call["base"], line}) : line).to(dtype);
}

/// The rows, then the columns.
template <bool IsUpper>
Results triangle_indices(Call& call) {
  const Shape shape{call.get<int64_t>("row"), call.get<int64_t>("col")};
  check_shape(shape);
  check_memory(2 * sizeof(int64_t) * (element_count(shape) + shape[0]));
  const int64_t offset = std::clamp(call.get<int64_t>("offset"), -kMaxElements, kMaxElements);
  Ints rows;
  Ints columns;
  for (int64_t row = 0; row < shape[0]; ++row) {
    const int64_t end = IsUpper ? shape[1] : std::min(shape[1], row + offset + 1);
    for (int64_t column = IsUpper ? std::max<int64_t>(row + offset, 0) : 0; column < end; ++column) {
      rows.push_back(row);
      columns.push_back(column);
    }
  }
  return call.builder()
      .indices(joined(rows, columns))
      .view({2, std::ssize(rows)})
      .to(call.get_or("dtype", DType::kInt64));
}

template <int Percent>
Results cosine_window(Call& call) {
  const int64_t length = call.get<int64_t>("window_length");
  const DType dtype = call.get_or("dtype", DType::kFloat32);
  if (length == 1) return full(call.builder(), {1}, 1, dtype);
  const double period = call.number("window_length") - (call.get<bool>("periodic") ? 0 : 1);
  const Traced wave = cos(arange(call.builder(), length).to(DType::kFloat64) * (2 * std::numbers::pi / period));
  return (Percent / 100.0 - wave * (1 - Percent / 100.0)).to(dtype);
}

}  // namespace

std::vector<Row> creation_operators() {
  constexpr const char* kSized = "int[] size, ScalarType? dtype=None";
  constexpr const char* kEye = "int n, int? m=None, ScalarType? dtype=None";
  constexpr const char* kTriangle = "int row, int col, int offset=0, ScalarType? dtype=None";
  constexpr const char* kWindow = "int window_length, bool periodic=True, ScalarType? dtype=None";
  constexpr const char* kLike = "Tensor self, ScalarType? dtype=None";
  constexpr const char* kNew = "Tensor self, int[] size, ScalarType? dtype=None";
  return {
      {kSpelling, "aten.full.default", "int[] size, Operand fill_value, ScalarType? dtype=None",
       filled_from<"fill_value">},
      {kSpelling, "aten.full_like.default", "Tensor self, Operand fill_value, ScalarType? dtype=None",
       filled_from<"fill_value">},
      {kSpelling, "aten.new_full.default", "Tensor self, int[] size, Operand fill_value, ScalarType? dtype=None",
       filled_from<"fill_value">},
      {kSpelling, "aten.fill.Tensor", "Tensor self, Operand value", filled_from<"value">},
      {kSpelling, "aten.copy.default", "Tensor self, Operand src", filled_from<"src">},
      {kSpelling, "aten.scalar_tensor.default", "Operand s, ScalarType? dtype=None", scalar_tensor},
      {kSpelling, "aten.zero.default", "Tensor self", filled_with<0>},
      {kSpelling, "aten.zeros.default", kSized, filled_with<0>},
      {kSpelling, "aten.zeros_like.default", kLike, filled_with<0>},
      {kSpelling, "aten.new_zeros.default", kNew, filled_with<0>},
      {kSpelling, "aten.empty.memory_format", kSized, filled_with<0>},
      {kSpelling, "aten.empty_permuted.default", "int[] size, int[] physical_layout, ScalarType? dtype=None",
       filled_with<0>},
      {kSpelling, "aten.empty_like.default", kLike, filled_with<0>},
      {kSpelling, "aten.new_empty.default", kNew, filled_with<0>},
      {kSpelling, "aten.ones.default", kSized, filled_with<1>},
      {kSpelling, "aten.ones_like.default", kLike, filled_with<1>},
      {kSpelling, "aten.new_ones.default", kNew, filled_with<1>},
      {kSpelling, "aten.arange.default", "Scalar end, ScalarType? dtype=None", range},
      {kSpelling, "aten.arange.start", "Scalar start, Scalar end, ScalarType? dtype=None", range},
      {kSpelling, "aten.arange.start_step", "Scalar start, Scalar end, Scalar step=1, ScalarType? dtype=None", range},
      {kSpelling, "aten.empty_strided.default", "int[] size, int[] stride, ScalarType? dtype=None", filled_with<0>},
      {kSpelling, "aten.new_empty_strided.default", "Tensor self, int[] size, int[] stride, ScalarType? dtype=None",
       filled_with<0>},
      {kSpelling, "aten.triu_indices.default", kTriangle, triangle_indices<true>},
      {kSpelling, "aten.tril_indices.default", kTriangle, triangle_indices<false>},
      {kSpelling, "aten.eye.default", kEye, identity_matrix},
      {kSpelling, "aten.eye.m", kEye, identity_matrix},
      {kSpelling, "aten.linspace.default", "Operand start, Operand end, int steps, ScalarType? dtype=None",
       evenly_spaced},
      {kSpelling, "aten.logspace.default",
       "Operand start, Operand end, int steps, float base=10, ScalarType? dtype=None", evenly_spaced},
      {kSpelling, "aten.hann_window.default", kWindow, cosine_window<50>},
      {kSpelling, "aten.hann_window.periodic", kWindow, cosine_window<50>},
      {kSpelling, "aten.hamming_window.default", kWindow, cosine_window<54>},
      {kSpelling, "aten.hamming_window.periodic", kWindow, cosine_window<54>},
  };
}

}  // namespace ferrule::core
