// Operators that make or overwrite a whole tensor. They become constants and broadcasts.
#include <cmath>
#include <numeric>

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

Results arange(Call& call) {
  const Argument start = call.has("start") ? call["start"] : 0;
  const Argument step = call.has("step") ? call["step"] : 1;
  const DType natural = promoted_dtype(call.builder().graph(), {start, call["end"], step});
  const double count = std::ceil((call.number("end") - number_of(start)) / number_of(step));
  check(count >= 0 && count <= static_cast<double>(kMaxElements), "the range has no valid length");
  Tensor steps = Tensor::allocate({DType::kInt64, {static_cast<int64_t>(count)}});
  auto* first = reinterpret_cast<int64_t*>(steps.buffer.mutable_data());
  std::iota(first, first + steps.type.shape[0], int64_t{0});
  const Traced exact =
      call.builder().constant(std::move(steps)).to(is_float(natural) ? DType::kFloat64 : DType::kInt64);
  return (exact * step + start).to(call.get_or("dtype", natural));
}

}  // namespace

std::vector<Row> creation_operators() {
  constexpr const char* kSized = "int[] size, ScalarType? dtype=None";
  constexpr const char* kLike = "Tensor self, ScalarType? dtype=None";
  constexpr const char* kNew = "Tensor self, int[] size, ScalarType? dtype=None";
  return {
      {kSpelling, "aten.full.default", "int[] size, Scalar fill_value, ScalarType? dtype=None",
       filled_from<"fill_value">},
      {kSpelling, "aten.full_like.default", "Tensor self, Scalar fill_value, ScalarType? dtype=None",
       filled_from<"fill_value">},
      {kSpelling, "aten.new_full.default", "Tensor self, int[] size, Scalar fill_value, ScalarType? dtype=None",
       filled_from<"fill_value">},
      {kSpelling, "aten.fill.Scalar", "Tensor self, Scalar value", filled_from<"value">},
      {kSpelling, "aten.fill.Tensor", "Tensor self, Tensor value", filled_from<"value">},
      {kSpelling, "aten.copy.default", "Tensor self, Operand src", filled_from<"src">},
      {kSpelling, "aten.scalar_tensor.default", "Scalar s, ScalarType? dtype=None", scalar_tensor},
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
      {kSpelling, "aten.arange.default", "Scalar end, ScalarType? dtype=None", arange},
      {kSpelling, "aten.arange.start", "Scalar start, Scalar end, ScalarType? dtype=None", arange},
      {kSpelling, "aten.arange.start_step", "Scalar start, Scalar end, Scalar step=1, ScalarType? dtype=None", arange},
  };
}

}  // namespace ferrule::core
