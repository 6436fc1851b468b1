// Batch, layer, RMS, group and instance norm.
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
Traced per_channel(Traced numbers, Traced input) { return along(numbers, 1, input.rank()); }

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
  if (input.is_empty()) return input;
  check_parameters(call, {input.size(1)});
  if (!call.has("running_mean") || !call.has("running_var")) return batch_norm_of_input(call);
  check(!call.get<bool>("training"), "{}", kInTraining);
  return call.keep_whole([&] {
    const auto [scale, shift] = batch_norm_affine(call.builder(), {&call.op(), call.arguments(), {}});
    return (input.widened() * per_channel(scale, input) + per_channel(shift, input)).to(input.dtype());
  });
}

/// The native forms also return the mean of `x` over the dims, and the reciprocal of its deviation.
Results with_statistics(Call& call, Traced result, const std::function<Traced()>& x, const Ints& dims,
                        bool keeps_dims) {
  if (!call.builder().wants_all_results) return ValueIds{result, kNoValue, kNoValue};
  const Traced wide = x().widened();
  const Traced variance = wide.call("aten.var.correction", {dims, 0.0, keeps_dims});
  return ValueIds{result, mean(wide, dims, keeps_dims), (variance + call["eps"]).call("aten.rsqrt.default")};
}

Ints last_dims(size_t count) {
  Ints dims(count);
  std::iota(dims.begin(), dims.end(), -std::ssize(dims));
  return dims;
}

template <size_t Count>
Results native_batch_norm(Call& call) {
  const Traced input = call.self();
  const auto statistic = [&](const char* name) { return call.has(name) ? call[name] : None{}; };
  const Traced result =
      input.call(kBatchNorm, {call["weight"], call["bias"], statistic("running_mean"), statistic("running_var"),
                              call.get_or("training", false), 0.0, call.has("eps") ? call["eps"] : call["epsilon"]});
  if (!call.has("running_mean"))
    return with_statistics(call, result, [&] { return input.transpose(0, 1); }, last_dims(input.rank() - 1), false);
  ValueIds results(Count, call.builder().wants_all_results ? full(call.builder(), {0}, 0, input.dtype()) : kNoValue);
  results[0] = result;
  return results;
}

/// Also returns the running statistics, which inference leaves as they are.
Results functional_batch_norm(Call& call) {
  ValueIds results = native_batch_norm<3>(call).ids;
  results.insert(results.end(), {call.tensor("running_mean"), call.tensor("running_var")});
  return results;
}

Ints normalized_dims(Call& call) {
  const Traced input = expect_float(call.self());
  const Ints& normalized = call.get<Ints>("normalized_shape");
  check(!normalized.empty() && normalized.size() <= input.shape().size() &&
            std::equal(normalized.rbegin(), normalized.rend(), input.shape().rbegin()),
        "the shape {} does not end in {}", input.shape(), normalized);
  check_parameters(call, normalized);
  return last_dims(normalized.size());
}

/// Divides by the root of the mean square, then scales and shifts.
Traced normalize(Call& call, Traced x, const Ints& dims) {
  Traced result = x * (mean(x * x, dims, true) + call["eps"]).call("aten.rsqrt.default");
  if (call.has("weight")) result = result * call["weight"];
  if (call.has("bias")) result = result + call["bias"];
  return result.to(call.self().dtype());
}

Results layer_norm(Call& call) {
  const Ints dims = normalized_dims(call);
  return call.keep_whole([&] {
    const Traced x = call.self().widened();
    return normalize(call, x - mean(x, dims, true), dims);
  });
}

/// Backends get an eps. By default it is that of the type that the norm is computed in.
Results rms_norm(Call& call) {
  const Ints dims = normalized_dims(call);
  if (!call.has("eps")) call["eps"] = call.self().dtype() == DType::kFloat64 ? 0x1p-52 : 0x1p-23;
  return call.keep_whole([&] { return normalize(call, call.self().widened(), dims); });
}

Results native_layer_norm(Call& call) {
  const Traced result = call.builder().call(kLayerNorm, call.arguments());
  return with_statistics(call, result, [&] { return call.self(); }, normalized_dims(call), true);
}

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
Results native_group_norm(Call& call) {
  const int64_t groups = call.get<int64_t>("group");
  const auto grouped = [&] { return call.self().view({call.self().size(0), groups, -1}); };
  return with_statistics(call, normalize_groups(call, groups), grouped, {-1}, false);
}

Results instance_norm(Call& call) {
  if (!call.get<bool>("use_input_stats")) return same_as<"aten.batch_norm.default">(call);
  check(!call.has("running_mean"), "{}", kInTraining);
  return normalize_groups(call, call.self().size(1));
}

}  // namespace

std::vector<Row> normalization_operators() {
  constexpr const char* kBatch =
      "Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, bool training, "
      "float momentum, float eps";
  constexpr const char* kLayer =
      "Tensor input, int[] normalized_shape, Tensor? weight=None, Tensor? bias=None, float eps=1e-5";
  return {
      {kComposite, "aten.batch_norm.default", kBatch, batch_norm},
      {kSpelling, "aten._native_batch_norm_legit_functional.default", kBatch, functional_batch_norm},
      {kSpelling, "aten._native_batch_norm_legit_no_training.default",
       "Tensor input, Tensor? weight, Tensor? bias, Tensor running_mean, Tensor running_var, float momentum, float eps",
       native_batch_norm<3>},
      {kSpelling, "aten._native_batch_norm_legit.no_stats",
       "Tensor input, Tensor? weight, Tensor? bias, bool training, float momentum, float eps", native_batch_norm<3>},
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
      {kSpelling, "aten.native_batch_norm.default", kBatch, native_batch_norm<3>},
      {kSpelling, "aten._native_batch_norm_legit.default", kBatch, native_batch_norm<3>},
      {kSpelling, "aten.cudnn_batch_norm.default",
       "Tensor input, Tensor weight, Tensor? bias, Tensor running_mean, Tensor running_var, bool training, "
       "float exponential_average_factor, float epsilon",
       native_batch_norm<4>},
      {kComposite, "aten.rms_norm.default",
       "Tensor input, int[] normalized_shape, Tensor? weight=None, float? eps=None", rms_norm},
  };
}

}  // namespace ferrule::core
