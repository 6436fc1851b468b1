// Losses, which models also use to score their inputs.
#include "core/operators/families.hpp"
#include "core/operators/picking.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

enum Reduction : uint8_t { kEach, kMean, kSum };

Traced reduced(Call& call, Traced losses) {
  const int64_t reduction = call.get<int64_t>("reduction");
  if (reduction == kEach) return losses;
  return reduction == kMean ? mean(losses, None{}) : sum(losses, None{});
}

template <Traced (*Formula)(Call&, Traced, Traced)>
Results elementwise(Call& call) {
  const DType dtype = as_float(operand_dtype(call));
  const Traced input = call.self().to(dtype).widened();
  const Traced losses = Formula(call, input, call.tensor("target").to(dtype).widened());
  return reduced(call, call.has("weight") ? losses * call["weight"] : losses).to(dtype);
}

Traced absolute_error(Call& /*call*/, Traced x, Traced target) { return abs(x - target); }

Traced squared_error(Call& /*call*/, Traced x, Traced target) { return pow(x - target, 2); }

Traced smoothed(Traced error, double width) {
  return where(error < width, error * error * 0.5 / width, error - width / 2);
}

Traced smooth_error(Call& call, Traced x, Traced target) { return smoothed(abs(x - target), call.number("beta")); }

Traced huber(Call& call, Traced x, Traced target) {
  return smoothed(abs(x - target), call.number("delta")) * call["delta"];
}

Traced binary_cross_entropy(Call& /*call*/, Traced x, Traced target) {
  constexpr double kLowestLogarithm = -100;
  return (target - 1) * clamp(log1p(-x), kLowestLogarithm) - target * clamp(log(x), kLowestLogarithm);
}

Traced binary_cross_entropy_of_logits(Call& call, Traced x, Traced target) {
  Traced likelihood = x.call("aten.log_sigmoid.default");
  if (const auto weight = call.optional_tensor("pos_weight")) likelihood = likelihood * ((*weight - 1) * target + 1);
  return (1 - target) * x - likelihood;
}

Traced divergence(Call& call, Traced x, Traced target) {
  return call.get<bool>("log_target") ? exp(target) * (target - x)
                                      : target.call("aten.xlogy.Tensor", {target}) - target * x;
}

Traced negative_likelihood(Call& call, Traced logarithms) {
  const int64_t dim = logarithms.rank() > 1 ? 1 : 0;
  const int64_t classes = logarithms.size(dim);
  const double smoothing = call.get_or("label_smoothing", 0.0);
  const Traced target = call.tensor("target");
  const Traced weights =
      call.has("weight") ? call.tensor("weight") : full(call.builder(), {classes}, 1, logarithms.dtype());
  const auto terms = [&] { return -logarithms * along(weights, dim, logarithms.rank()); };
  const auto blended = [&](Traced losses) {
    return smoothing == 0 ? losses : losses * (1 - smoothing) + mean(terms(), dim) * smoothing;
  };
  if (is_float(target.dtype())) return reduced(call, blended(sum(terms() * target, dim)));

  const Traced counts = differs(target, call["ignore_index"]);
  const Traced chosen = where(counts, target.to(DType::kInt64), 0);
  const Traced picked = -gather(logarithms, dim, chosen.unsqueeze(dim)).squeeze(dim);
  const Traced shares =
      call.has("weight") ? take_along(weights, 0, chosen) : call.builder().tensor_of(1, picked.dtype());
  const Traced losses = where(counts, blended(call.has("weight") ? picked * shares : picked), 0);
  if (call.get<int64_t>("reduction") != kMean) return reduced(call, losses);
  return sum(losses, None{}) / sum(where(counts, shares, 0), None{});
}

template <bool TakesLogits>
Results class_loss(Call& call) {
  const Traced x = expect_float(call.self()).widened();
  return negative_likelihood(call, TakesLogits ? x.call("aten.log_softmax.int", {x.rank() > 1 ? 1 : 0}) : x)
      .to(call.self().dtype());
}

}  // namespace

std::vector<Row> loss_operators() {
  constexpr const char* kPlain = "Tensor self, Tensor target, int reduction=1";
  constexpr const char* kClasses =
      "Tensor self, Tensor target, Tensor? weight=None, int reduction=1, int ignore_index=-100, float "
      "label_smoothing=0";
  return {
      {kSpelling, "aten.l1_loss.default", kPlain, elementwise<absolute_error>},
      {kSpelling, "aten.mse_loss.default", kPlain, elementwise<squared_error>},
      {kSpelling, "aten.smooth_l1_loss.default", "Tensor self, Tensor target, int reduction=1, float beta=1",
       elementwise<smooth_error>},
      {kSpelling, "aten.huber_loss.default", "Tensor self, Tensor target, int reduction=1, float delta=1",
       elementwise<huber>},
      {kSpelling, "aten.binary_cross_entropy.default",
       "Tensor self, Tensor target, Tensor? weight=None, int reduction=1", elementwise<binary_cross_entropy>},
      {kSpelling, "aten.binary_cross_entropy_with_logits.default",
       "Tensor self, Tensor target, Tensor? weight=None, Tensor? pos_weight=None, int reduction=1",
       elementwise<binary_cross_entropy_of_logits>},
      {kSpelling, "aten.kl_div.default", "Tensor self, Tensor target, int reduction=1, bool log_target=False",
       elementwise<divergence>},
      {kSpelling, "aten.nll_loss_nd.default", kClasses, class_loss<false>},
      {kSpelling, "aten.cross_entropy_loss.default", kClasses, class_loss<true>},
  };
}

}  // namespace ferrule::core
