// Activations, softmax and dropout.
#include <cmath>
#include <numbers>

#include "core/operators/families.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

/// A composite on a float tensor, whose parts work in at least float32.
template <Traced (*Formula)(Call&, Traced)>
Results activation(Call& call) {
  const Traced self = expect_float(call.self());
  return call.keep_whole([&] { return Formula(call, self.widened()).to(self.dtype()); });
}

Results relu(Call& call) {
  const Traced self = expect_number(call.self());
  return call.keep_whole([&] { return self.call("aten.clamp.default", {0}); });
}

Results hardtanh(Call& call) {
  const Traced self = expect_number(call.self());
  const double low = call.number("min_val");
  const double high = call.number("max_val");
  check(low <= high, "min_val must not be above max_val");
  if (!is_float(self.dtype())) {
    const auto whole = [](const Argument& bound) {
      return std::holds_alternative<int64_t>(bound) ? bound : Argument(convert<int64_t>(number_of(bound)));
    };
    return clamp(self, whole(call["min_val"]), whole(call["max_val"]));
  }
  call["min_val"] = low;
  call["max_val"] = high;
  return call.keep_whole([&] { return self.call("aten.clamp.default", {low, high}); });
}

Results relu6(Call& call) { return call.self().call("aten.hardtanh.default", {0, 6}); }

Traced hardsigmoid(Call& /*call*/, Traced x) { return (x + 3).call("aten.clamp.default", {0, 6}) / 6; }
Traced hardswish(Call& /*call*/, Traced x) { return x * x.call("aten.hardsigmoid.default"); }
Traced silu(Call& /*call*/, Traced x) { return x * x.call("aten.sigmoid.default"); }
Traced mish(Call& /*call*/, Traced x) { return x * x.call("aten.softplus.default").call("aten.tanh.default"); }

/// Needs no comparison, which some backends lack.
Traced leaky(Traced x, const Argument& slope) {
  return x.call("aten.relu.default") + x.call("aten.clamp.default", {None{}, 0}) * slope;
}

Traced leaky_relu(Call& call, Traced x) { return leaky(x, call["negative_slope"]); }

bool is_finite_constant(Traced x) {
  const std::optional<Buffer>& constant = x.builder().graph()[x].constant;
  for (int64_t at = 0; constant && at < element_count(x.shape()); ++at) {
    if (!std::isfinite(load_as<double>(x.dtype(), constant->data(), at))) return false;
  }
  return constant.has_value();
}

Traced prelu(Call& call, Traced x) {
  const Traced weight = call.tensor("weight");
  Shape shape(x.shape().size(), 1);
  if (x.rank() > 1) shape[1] = element_count(weight.shape());
  const Traced slope = weight.to(x.dtype()).view(shape);
  // A slope that is NaN or infinite must not reach the positive elements.
  const Traced result = is_finite_constant(weight) ? leaky(x, slope) : where(x > 0, x, x * slope);
  check(result.shape() == x.shape(), "needs one weight, or one for each channel");
  return result;
}

Traced elu(Call& call, Traced x) {
  const Traced negative =
      (x * call["input_scale"]).call("aten.expm1.default") * (call.number("alpha") * call.number("scale"));
  return where(x > 0, call.number("scale") == 1 ? x : x * call["scale"], negative);
}

Traced softplus(Call& call, Traced x) {
  const Traced scaled = x * call["beta"];
  return where(scaled > call["threshold"], x, log1p(exp(scaled)) / call["beta"]);
}

Traced gelu(Call& call, Traced x) {
  const std::string& form = call.get<std::string>("approximate");
  if (form == "none") return x * 0.5 * ((x * (1 / std::numbers::sqrt2)).call("aten.erf.default") + 1);
  check(form == "tanh", "approximate must be none or tanh, not {}", form);
  return x * 0.5 * (((x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi)).call("aten.tanh.default") + 1);
}

/// Backends get a tensor that is neither 0-d nor empty, and half_to_float as a cast.
template <bool IsLog>
Results softmax(Call& call) {
  const Traced self = call.get<bool>("half_to_float") ? expect_float(call.self()).widened() : expect_float(call.self());
  const int64_t dim = call.dim("dim", self.rank());
  if (self.is_empty()) return self;
  if (self.rank() == 0) return self.view({1}).call(call.op().name, {0, false}).view({});
  call["self"] = self;
  call["half_to_float"] = false;
  return call.keep_whole([&] {
    const Traced x = self.widened();
    const Traced shifted = x - x.call("aten.amax.default", {dim, true});
    const Traced powers = shifted.call("aten.exp.default");
    const Traced total = powers.call("aten.sum.dim_IntList", {dim, true});
    return (IsLog ? shifted - total.call("aten.log.default") : powers / total).to(self.dtype());
  });
}

template <Name Target>
Results softmax_in_dtype(Call& call) {
  return call.self().to(call.get_or("dtype", call.self().dtype())).call(Target.text, {call["dim"], false});
}

Results dropout(Call& call) {
  check(!call.get<bool>("train") || call.number("p") == 0, "{}", kInTraining);
  return call.self();
}

Results native_dropout(Call& call) {
  check(!call.get_or("train", true) || call.number("p") == 0, "{}", kInTraining);
  return ValueIds{call.self(), full(call.builder(), call.self().shape(), true, DType::kBool)};
}

Results selu(Call& call) { return call.self().call("aten.elu.default", {1.6732632423543772, 1.0507009873554805}); }

Results celu(Call& call) { return call.self().call("aten.elu.default", {call["alpha"], 1, 1 / call.number("alpha")}); }

Results randomized_relu(Call& call) {
  check(!call.get<bool>("training"), "{}", kInTraining);
  return call.self().call("aten.leaky_relu.default", {(call.number("lower") + call.number("upper")) / 2});
}

Results randomized_relu_and_noise(Call& call) {
  return ValueIds{randomized_relu(call).ids.front(), call.tensor("noise")};
}

Results log_sigmoid(Call& call) {
  const Traced x = expect_float(call.self()).widened();
  return (clamp(x, None{}, 0) - log1p(exp(-abs(x)))).to(call.self().dtype());
}

Results gated(Call& call) {
  const int64_t dim = call.get<int64_t>("dim");
  const int64_t half = call.self().size(dim) / 2;
  const Traced x = expect_float(call.self()).widened();
  const Traced gate = sigmoid(x.slice(dim, half, 2 * half));
  return (x.slice(dim, 0, half) * gate).to(call.self().dtype());
}

Results threshold(Call& call) {
  const Traced self = call.self();
  const Traced x = self.widened();
  const Traced is_below = x <= call.builder().tensor_of(call["threshold"], x.dtype());
  return where(is_below, call.builder().tensor_of(call["value"], self.dtype()), self);
}

Results hard_shrink(Call& call) { return where(abs(call.self()) <= call["lambd"], 0, call.self()); }

Results soft_shrink(Call& call) {
  const Traced x = expect_float(call.self()).widened();
  return (x - clamp(x, -call.number("lambd"), call["lambd"])).to(call.self().dtype());
}

/// A row with nothing but -inf gives zeros, not NaN.
Results safe_softmax(Call& call) {
  const Traced weights = call.builder().call("aten.softmax.int", call.arguments());
  if (weights.is_empty()) return weights;
  return where(equals(call.self().call("aten.amax.default", {call["dim"], true}), -kInfinity), 0.0, weights);
}

}  // namespace

std::vector<Row> activation_operators() {
  constexpr const char* kUnary = "Tensor self";
  constexpr const char* kSoftmax = "Tensor self, int dim, bool half_to_float";
  constexpr const char* kSoftmaxInDType = "Tensor self, int dim, ScalarType? dtype=None";
  constexpr const char* kDropout = "Tensor input, float p, bool train";
  return {
      {kComposite, "aten.relu.default", kUnary, relu, kElementwise},
      {kComposite, "aten.hardtanh.default", "Tensor self, Scalar min_val=-1, Scalar max_val=1", hardtanh, kElementwise},
      {kSpelling, "aten.relu6.default", kUnary, relu6},
      {kComposite, "aten.hardsigmoid.default", kUnary, activation<hardsigmoid>, kElementwise},
      {kComposite, "aten.hardswish.default", kUnary, activation<hardswish>, kElementwise},
      {kComposite, "aten.silu.default", kUnary, activation<silu>, kElementwise},
      {kComposite, "aten.mish.default", kUnary, activation<mish>, kElementwise},
      {kComposite, "aten.leaky_relu.default", "Tensor self, float negative_slope=0.01", activation<leaky_relu>,
       kElementwise},
      {kComposite, "aten.prelu.default", "Tensor self, Tensor weight", activation<prelu>},
      {kComposite, "aten.elu.default", "Tensor self, float alpha=1, float scale=1, float input_scale=1",
       activation<elu>, kElementwise},
      {kComposite, "aten.softplus.default", "Tensor self, float beta=1, float threshold=20", activation<softplus>,
       kElementwise},
      {kComposite, "aten.gelu.default", "Tensor self, str approximate='none'", activation<gelu>, kElementwise},

      {kComposite, "aten._softmax.default", kSoftmax, softmax<false>},
      {kComposite, "aten._log_softmax.default", kSoftmax, softmax<true>},
      {kSpelling, "aten.softmax.int", kSoftmaxInDType, softmax_in_dtype<"aten._softmax.default">},
      {kSpelling, "aten.log_softmax.int", kSoftmaxInDType, softmax_in_dtype<"aten._log_softmax.default">},

      {kSpelling, "aten.dropout.default", kDropout, dropout, kAliases},
      {kSpelling, "aten.feature_dropout.default", kDropout, dropout, kAliases},
      {kSpelling, "aten.alpha_dropout.default", kDropout, dropout, kAliases},
      {kSpelling, "aten.feature_alpha_dropout.default", kDropout, dropout, kAliases},
      {kSpelling, "aten.native_dropout.default", "Tensor input, float p, bool? train", native_dropout},
      {kSpelling, "aten._safe_softmax.default", kSoftmaxInDType, safe_softmax},
      {kSpelling, "aten.selu.default", kUnary, selu},
      {kSpelling, "aten.celu.default", "Tensor self, float alpha=1", celu},
      {kSpelling, "aten.rrelu.default",
       "Tensor self, float lower=0.125, float upper=0.3333333333333333, bool training=False", randomized_relu},
      {kSpelling, "aten.rrelu_with_noise_functional.default",
       "Tensor self, Tensor noise, float lower=0.125, float upper=0.3333333333333333, bool training=False",
       randomized_relu_and_noise},
      {kSpelling, "aten.log_sigmoid.default", kUnary, log_sigmoid},
      {kSpelling, "aten.glu.default", "Tensor self, int dim=-1", gated},
      {kSpelling, "aten.threshold.default", "Tensor self, Scalar threshold, Scalar value", threshold},
      {kSpelling, "aten.hardshrink.default", "Tensor self, float lambd=0.5", hard_shrink},
      {kSpelling, "aten.softshrink.default", "Tensor self, float lambd=0.5", soft_shrink},
  };
}

}  // namespace ferrule::core
