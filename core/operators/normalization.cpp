// Batch, layer, group and instance norm.
#include "core/operators/normalization.hpp"

#include <algorithm>
#include <numeric>

#include "core/operators/families.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {

ChannelAffine batch_norm_affine(Builder& builder, const Node& norm) {
  const auto tensor = [&](std::string_view name) { return builder[std::get<ValueId>(norm.argument(name))].widened(); };
  const auto has = [&](std::string_view name) { return std::holds_alternative<ValueId>(norm.argument(name)); };
  Traced scale = (tensor("running_var") + norm.argument("eps")).call("aten.rsqrt.default");
  if (has("weight")) scale = scale * tensor("weight");
  const Traced offset = tensor("running_mean") * scale;
  return {scale, has("bias") ? tensor("bias") - offset : offset.call("aten.neg.default")};
}

namespace {

constexpr std::string_view kLayerNorm = "aten.layer_norm.default";

/// Shapes one number for each channel so that it broadcasts over the input.
Traced per_channel(Traced numbers, Traced input) {
  Shape shape(input.shape().size(), 1);
  shape[1] = input.size(1);
  return numbers.view(shape);
}

void check_parameters(Call& call, const Shape& shape) {
  for (const char* name : {"weight", "bias", "running_mean", "running_var"}) {
    if (!call.has(name)) continue;
    check(expect_float(call.tensor(name)).shape() == shape, "{} must have the shape {}, not {}", name, shape,
          call.tensor(name).shape());
  }
}

Traced scale_and_shift(Call& call, Traced result) {
  const Traced input = call.self();
  if (const auto weight = call.optional_tensor("weight")) result = result * per_channel(*weight, input);
  if (const auto bias = call.optional_tensor("bias")) result = result + per_channel(*bias, input);
  return result.to(input.dtype());
}

/// With no running statistics, a batch norm uses those of its own input, in inference too.
Traced batch_norm_of_input(Call& call) {
  const Traced channels = expect_float(call.self()).widened().transpose(0, 1);
  const Ints rest(channels.shape().begin() + 1, channels.shape().end());
  return scale_and_shift(call, channels.call(kLayerNorm, {rest, None{}, None{}, call["eps"]}).transpose(0, 1));
}

Results batch_norm(Call& call) {
  const Traced input = expect_float(call.self());
  check_parameters(call, {input.size(1)});
  if (!call.has("running_mean") || !call.has("running_var")) return batch_norm_of_input(call);
  check(!call.get<bool>("training"), "is in training mode; call model.eval() before exporting");
  return call.keep_whole([&] {
    const auto [scale, shift] = batch_norm_affine(call.builder(), {&call.op(), call.arguments(), {}});
    return (input.widened() * per_channel(scale, input) + per_channel(shift, input)).to(input.dtype());
  });
}

/// The native forms also return a mean and a deviation, which only a backward pass reads.
Results without_statistics(Traced result) { return ValueIds{result, kNoValue, kNoValue}; }

Results native_batch_norm(Call& call) {
  return without_statistics(call.self().call(kBatchNorm, {call["weight"], call["bias"], call["running_mean"],
                                                          call["running_var"], false, call["momentum"], call["eps"]}));
}

Results training_batch_norm(Call& /*call*/) { fail("is in training mode; call model.eval() before exporting"); }

Results layer_norm(Call& call) {
  const Traced input = expect_float(call.self());
  const Ints& normalized = call.get<Ints>("normalized_shape");
  check(!normalized.empty() && normalized.size() <= input.shape().size() &&
            std::equal(normalized.rbegin(), normalized.rend(), input.shape().rbegin()),
        "the shape {} does not end in {}", input.shape(), normalized);
  check_parameters(call, normalized);
  return call.keep_whole([&] {
    Ints dims(normalized.size());
    std::iota(dims.begin(), dims.end(), -std::ssize(dims));
    const Traced x = input.widened();
    const Traced centred = x - x.call("aten.mean.dim", {dims, true});
    const Traced variance = (centred * centred).call("aten.mean.dim", {dims, true});
    Traced result = centred * (variance + call["eps"]).call("aten.rsqrt.default");
    if (call.has("weight")) result = result * call["weight"];
    if (call.has("bias")) result = result + call["bias"];
    return result.to(input.dtype());
  });
}

Results native_layer_norm(Call& call) { return without_statistics(call.builder().call(kLayerNorm, call.arguments())); }

Traced normalize_groups(Call& call, int64_t groups) {
  const Traced input = expect_float(call.self());
  check(groups > 0 && input.size(1) % groups == 0, "{} channels cannot form {} groups", input.size(1), groups);
  check_parameters(call, {input.size(1)});
  const int64_t members = element_count(std::span(input.shape()).subspan(1)) / groups;
  const Traced result = input.widened()
                            .view({input.size(0), groups, members})
                            .call(kLayerNorm, {members, None{}, None{}, call["eps"]})
                            .view(input.shape());
  return scale_and_shift(call, result);
}

Results group_norm(Call& call) { return normalize_groups(call, call.get<int64_t>("num_groups")); }
Results native_group_norm(Call& call) { return without_statistics(normalize_groups(call, call.get<int64_t>("group"))); }

Results instance_norm(Call& call) {
  if (!call.get<bool>("use_input_stats")) return same_as<"aten.batch_norm.default">(call);
  check(!call.has("running_mean"), "is in training mode; call model.eval() before exporting");
  return normalize_groups(call, call.self().size(1));
}

Results native_batch_norm_of_input(Call& call) { return without_statistics(batch_norm_of_input(call)); }

}  // namespace

std::vector<Row> normalization_operators() {
  constexpr const char* kBatch =
      "Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, bool training, "
      "float momentum, float eps";
  constexpr const char* kLayer =
      "Tensor input, int[] normalized_shape, Tensor? weight=None, Tensor? bias=None, float eps=1e-5";
  return {
      {kComposite, "aten.batch_norm.default", kBatch, batch_norm},
      {kSpelling, "aten._native_batch_norm_legit_functional.default", kBatch, training_batch_norm},
      {kSpelling, "aten._native_batch_norm_legit_no_training.default",
       "Tensor input, Tensor? weight, Tensor? bias, Tensor running_mean, Tensor running_var, float momentum, float eps",
       native_batch_norm},
      {kSpelling, "aten._native_batch_norm_legit.no_stats",
       "Tensor input, Tensor? weight, Tensor? bias, bool training, float momentum, float eps",
       native_batch_norm_of_input},
      {kComposite, "aten.layer_norm.default", kLayer, layer_norm},
      {kSpelling, "aten.native_layer_norm.default", kLayer, native_layer_norm},
      {kSpelling, "aten.group_norm.default",
       "Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, float eps=1e-5", group_norm},
      {kSpelling, "aten.native_group_norm.default",
       "Tensor input, Tensor? weight, Tensor? bias, int N, int C, int HxW, int group, float eps", native_group_norm},
      {kSpelling, "aten.instance_norm.default",
       "Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, bool use_input_stats, "
       "float momentum, float eps",
       instance_norm},
  };
}

}  // namespace ferrule::core
