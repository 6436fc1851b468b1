// Random numbers. Each operator draws once from the model's random state, which the importer then moves on.
#include <cmath>
#include <numbers>

#include "core/operators/families.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

/// Multiples of 2^-24 or 2^-53 from 0 up to 1, each a function of the state and its own position.
Results draw_uniform(Call& call) {
  const DType dtype = call.get<DType>("dtype");
  check(call.self().type() == TensorType{DType::kInt64, {2}} && (dtype == DType::kFloat32 || dtype == DType::kFloat64),
        "needs an int64 [2] as its state, and gives float32 or float64");
  return call.keep({dtype, call.get<Ints>("size")});
}

Traced draw(Call& call, const Shape& shape, DType dtype) {
  return call.tensor("state").call("ferrule.uniform.default", {shape, dtype});
}

/// From the arguments `size` and `dtype`, else from `self`.
TensorType drawn_type(Call& call, DType fallback = DType::kFloat32) {
  const bool has_self = call.has("self");
  return {call.get_or("dtype", has_self ? call.self().dtype() : fallback),
          call.get_or("size", has_self ? call.self().shape() : Shape{})};
}

DType precision_for(DType dtype) { return dtype == DType::kFloat64 ? dtype : DType::kFloat32; }

/// Rounding may reach the upper end, which is excluded.
Results uniform(Call& call) {
  const auto [dtype, shape] = drawn_type(call);
  const double low = call.get_or("from", 0.0);
  const double high = call.get_or("to", 1.0);
  check(is_float(dtype) && low <= high, "needs a float dtype, and bounds in order");
  const Traced unit = draw(call, shape, precision_for(dtype));
  if (low == 0 && high == 1 && unit.dtype() == dtype) return unit;
  const Traced result = (unit * (high - low) + low).to(dtype);
  return where(result >= high, low, result);
}

/// By the method of Box and Muller.
Traced standard_normal(Call& call, const TensorType& type) {
  check(is_float(type.dtype), "needs a float dtype");
  const Traced pairs = draw(call, {2, element_count(type.shape)}, precision_for(type.dtype));
  const Traced radius = sqrt(log(1 - select(pairs, 0, 0)) * -2);
  return (radius * cos(select(pairs, 0, 1) * (2 * std::numbers::pi))).view(type.shape);
}

Results normal(Call& call) {
  const TensorType type = drawn_type(call);
  const Traced unit = standard_normal(call, type);
  if (!call.has("std")) return unit.to(type.dtype);
  check(call.number("std") >= 0, "std must not be negative");
  return (unit * call["std"] + call["mean"]).to(type.dtype);
}

Results normal_of_tensors(Call& call) {
  const DType dtype = operand_dtype(call);
  const Shape shape = unify_operands(call, dtype);
  call.require(call.tensor("std") >= 0, "std must not be negative");
  return (standard_normal(call, {dtype, shape}) * call["std"] + call["mean"]).to(dtype);
}

Results log_normal(Call& call) {
  const TensorType type = drawn_type(call);
  return exp(standard_normal(call, type) * call["std"] + call["mean"]).to(type.dtype);
}

/// In float64 and never 0, as samplers divide by it.
Traced standard_exponential(Call& call, const Shape& shape) {
  return -log1p(-clamp(draw(call, shape, DType::kFloat64), 0x1p-54));
}

Results exponential(Call& call) {
  check(call.number("lambd") > 0, "lambd must be positive");
  return (standard_exponential(call, call.self().shape()) / call["lambd"]).to(expect_float(call.self()).dtype());
}

Results geometric(Call& call) {
  const double chance = call.number("p");
  check(chance > 0 && chance < 1, "p must lie between 0 and 1");
  return (standard_exponential(call, call.self().shape()) / -std::log1p(-chance))
      .call("aten.ceil.default")
      .to(call.self().dtype());
}

Results cauchy(Call& call) {
  const Traced angle = (draw(call, call.self().shape(), DType::kFloat64) - 0.5) * std::numbers::pi;
  return (angle.call("aten.tan.default") * call["sigma"] + call["median"]).to(expect_float(call.self()).dtype());
}

Results bernoulli(Call& call) {
  const Argument& given = call.has("p") ? call["p"] : call["self"];
  const Traced chance = call.builder().tensor_of(given, DType::kFloat32);
  call.require((chance >= 0) & (chance <= 1), "a probability must be from 0 to 1");
  return (draw(call, call.self().shape(), DType::kFloat32) < chance).to(call.self().dtype());
}

Results integers(Call& call) {
  const auto [dtype, shape] = drawn_type(call, DType::kInt64);
  const int64_t low = call.get<int64_t>("low");
  const double span = call.number("high") - static_cast<double>(low);
  // With 53 random bits, no number is then likelier than another by more than a part in 8,000.
  check(span > 0 && span <= 0x1p40, "only ranges of 1 to 2^40 numbers are supported");
  return ((draw(call, shape, DType::kFloat64) * span).to(DType::kInt64) + low).to(dtype);
}

Results permutation(Call& call) {
  return draw(call, {call.get<int64_t>("n")}, DType::kFloat64)
      .call("aten.argsort.default")
      .to(call.get_or("dtype", DType::kInt64));
}

Results multinomial(Call& call) {
  const Traced weights = expect_float(call.self()).to(DType::kFloat64);
  const int64_t count = call.get<int64_t>("num_samples");
  check((weights.rank() == 1 || weights.rank() == 2) && count > 0, "needs one or two dims, and a sample to draw");
  call.require((weights >= 0) & (weights < kInfinity), "the probabilities must be finite and not negative");
  call.require(sum(weights, -1) > 0, "the probabilities must not all be zero");
  if (!call.get<bool>("replacement") && count > 1)
    return (weights / standard_exponential(call, weights.shape())).call("ferrule.first_ranks.default", {count, true});
  const Traced sums = weights.call("aten.cumsum.default", {-1});
  Shape shape = weights.shape();
  shape.back() = count;
  // A share above 0 finds the first class whose running sum reaches it, which cannot be one without weight.
  return sums.call("aten.searchsorted.Tensor",
                   {(1 - draw(call, shape, DType::kFloat64)) * sums.slice(-1, -1, INT64_MAX)});
}

}  // namespace

std::vector<Row> random_operators() {
  constexpr Traits kRandom{.is_random = true};
  constexpr const char* kSized = "int[] size, ScalarType? dtype=None, Tensor? state=None";
  constexpr const char* kLike = "Tensor self, ScalarType? dtype=None, Tensor? state=None";
  constexpr const char* kNormal = "Tensor self, float mean=0, float std=1, Tensor? state=None";
  constexpr const char* kOfTensors = "Operand mean, Operand std=1, Tensor? state=None";
  constexpr const char* kIntegers = "int high, int[] size, int low=0, ScalarType? dtype=None, Tensor? state=None";
  constexpr const char* kIntegersLike = "Tensor self, int high, int low=0, ScalarType? dtype=None, Tensor? state=None";
  constexpr const char* kChance = "Tensor self, Operand p=0.5, Tensor? state=None";
  return {
      {kPrimitive, "ferrule.uniform.default", "Tensor self, int[] size, ScalarType dtype", draw_uniform, kSinceSet2},
      {kSpelling, "aten.rand.default", kSized, uniform, kRandom},
      {kSpelling, "aten.rand_like.default", kLike, uniform, kRandom},
      {kSpelling, "aten.uniform.default", "Tensor self, float from=0, float to=1, Tensor? state=None", uniform,
       kRandom},
      {kSpelling, "aten.randn.default", kSized, normal, kRandom},
      {kSpelling, "aten.randn_like.default", kLike, normal, kRandom},
      {kSpelling, "aten.normal.default", kNormal, normal, kRandom},
      {kSpelling, "aten.normal_functional.default", kNormal, normal, kRandom},
      {kSpelling, "aten.normal.float_float",
       "float mean, float std, int[] size, ScalarType? dtype=None, Tensor? state=None", normal, kRandom},
      {kSpelling, "aten.normal.Tensor_Tensor", kOfTensors, normal_of_tensors, kRandom},
      {kSpelling, "aten.normal.float_Tensor", kOfTensors, normal_of_tensors, kRandom},
      {kSpelling, "aten.log_normal.default", "Tensor self, float mean=1, float std=2, Tensor? state=None", log_normal,
       kRandom},
      {kSpelling, "aten.exponential.default", "Tensor self, float lambd=1, Tensor? state=None", exponential, kRandom},
      {kSpelling, "aten.geometric.default", "Tensor self, float p, Tensor? state=None", geometric, kRandom},
      {kSpelling, "aten.cauchy.default", "Tensor self, float median=0, float sigma=1, Tensor? state=None", cauchy,
       kRandom},
      {kSpelling, "aten.bernoulli.default", "Tensor self, Tensor? state=None", bernoulli, kRandom},
      {kSpelling, "aten.bernoulli.p", kChance, bernoulli, kRandom},
      {kSpelling, "aten.bernoulli.float", kChance, bernoulli, kRandom},
      {kSpelling, "aten.bernoulli.Tensor", kChance, bernoulli, kRandom},
      {kSpelling, "aten.randint.default", kIntegers, integers, kRandom},
      {kSpelling, "aten.randint.low", kIntegers, integers, kRandom},
      {kSpelling, "aten.randint_like.default", kIntegersLike, integers, kRandom},
      {kSpelling, "aten.randint_like.low_dtype", kIntegersLike, integers, kRandom},
      {kSpelling, "aten.randperm.default", "int n, ScalarType? dtype=None, Tensor? state=None", permutation, kRandom},
      {kSpelling, "aten.multinomial.default",
       "Tensor self, int num_samples, bool replacement=False, Tensor? state=None", multinomial, kRandom},
  };
}

}  // namespace ferrule::core
