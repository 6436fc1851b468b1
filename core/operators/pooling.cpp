// Pooling. Backends see only batched 2-D forms.
#include "core/operators/families.hpp"
#include "core/operators/promotion.hpp"
#include "core/operators/window.hpp"

namespace ferrule::core {
namespace {

Traced with_batch_dim(Call& call) {
  check(call.self().rank() == 3, "needs 3 or 4 dims, not {}", call.self().shape());
  call["self"] = call.self().unsqueeze(0);
  return call.builder().call(call.op().name, call.arguments()).squeeze(0);
}

Results pool(Call& call) {
  const Traced self = call.self();
  if (self.rank() != 4) return with_batch_dim(call);
  const Ints kernel = per_axis(call, "kernel_size", 2, 1);
  if (call.get<Ints>("stride").empty()) call["stride"] = kernel;
  const Ints stride = per_axis(call, "stride", 2, 1);
  const Ints padding = per_axis(call, "padding", 2, 0);
  const Ints dilation = call.has("dilation") ? per_axis(call, "dilation", 2, 1) : Ints{1, 1};
  Shape shape = self.shape();
  for (size_t axis = 0; axis < 2; ++axis) {
    check(padding[axis] <= kernel[axis] / 2, "padding must be at most half of kernel_size");
    shape[axis + 2] = window_count(shape[axis + 2], kernel[axis], stride[axis], padding[axis], dilation[axis],
                                   call.get<bool>("ceil_mode"));
  }
  return call.keep({self.dtype(), shape});
}

Results max_pool(Call& call) {
  expect_number(call.self());
  return pool(call);
}

Results average_pool(Call& call) {
  expect_float(call.self());
  check(call.get_or<int64_t>("divisor_override", 1) != 0, "divisor_override must not be zero");
  return pool(call);
}

template <Results (*Rule)(Call&)>
Results without_indices(Call& call) {
  return ValueIds{Rule(call).ids.front(), kNoValue};
}

/// The window that pools evenly to output_size, if there is one.
std::optional<Ints> even_window(Call& call) {
  const Ints size = per_axis(call, "output_size", 2, 1);
  const Traced self = call.self();
  check(self.size(-2) > 0 && self.size(-1) > 0, "cannot pool the empty shape {}", self.shape());
  if (self.size(-2) % size[0] != 0 || self.size(-1) % size[1] != 0) return {};
  return Ints{self.size(-2) / size[0], self.size(-1) / size[1]};
}

Results adaptive_average_pool(Call& call) {
  const Traced self = expect_float(call.self());
  const std::optional<Ints> window = even_window(call);
  const Ints& size = call.get<Ints>("output_size");
  if (size == Ints{1, 1}) return self.call("aten.mean.dim", {Ints{-2, -1}, true});
  if (window) return *window == Ints{1, 1} ? self : self.call("aten.avg_pool2d.default", {*window});
  if (self.rank() != 4) return with_batch_dim(call);
  return call.keep({self.dtype(), {self.size(0), self.size(1), size[0], size[1]}});
}

/// Neighbouring windows of uneven length overlap, so the shorter ones repeat their last element.
Results adaptive_max_pool(Call& call) {
  Traced result = call.self();
  if (const auto window = even_window(call)) return result.call("aten.max_pool2d.default", {*window});
  Ints window;
  for (const int64_t dim : {-2, -1}) {
    const int64_t size = result.size(dim);
    const int64_t count = call.get<Ints>("output_size")[dim + 2];
    window.push_back((size + count - 1) / count + 1);
    Ints indices;
    for (int64_t index = 0; index < count; ++index) {
      const int64_t last = ((index + 1) * size - 1) / count;
      for (int64_t step = 0; step < window.back(); ++step)
        indices.push_back(std::min(index * size / count + step, last));
    }
    result = result.call("aten.index_select.default", {dim, call.builder().indices(indices)});
  }
  return result.call("aten.max_pool2d.default", {window});
}

/// A 1-D pool is the 2-D one with a height of 1.
template <Name Target>
Results one_dimensional(Call& call) {
  for (const char* name : {"kernel_size", "stride", "padding", "dilation", "output_size"}) {
    if (!call.has(name) || call.get<Ints>(name).empty()) continue;
    call[name] = Ints{name == std::string_view("padding") ? 0 : 1, call.get<Ints>(name).front()};
  }
  call["self"] = call.self().unsqueeze(-2);
  return call.builder().call(Target.text, call.arguments()).squeeze(-2);
}

}  // namespace

std::vector<Row> pooling_operators() {
  constexpr const char* kMax =
      "Tensor self, int[] kernel_size, int[] stride=[], int[] padding=0, int[] dilation=1, bool ceil_mode=False";
  constexpr const char* kAverage =
      "Tensor self, int[] kernel_size, int[] stride=[], int[] padding=0, bool ceil_mode=False, "
      "bool count_include_pad=True, int? divisor_override=None";
  constexpr const char* kAdaptive = "Tensor self, int[] output_size";
  return {
      {kPrimitive, "aten.max_pool2d.default", kMax, max_pool},
      {kPrimitive, "aten.avg_pool2d.default", kAverage, average_pool},
      {kPrimitive, "aten._adaptive_avg_pool2d.default", kAdaptive, adaptive_average_pool},
      {kSpelling, "aten.max_pool2d_with_indices.default", kMax, without_indices<same_as<"aten.max_pool2d.default">>},
      {kSpelling, "aten.adaptive_avg_pool2d.default", kAdaptive, same_as<"aten._adaptive_avg_pool2d.default">},
      {kSpelling, "aten.adaptive_max_pool2d.default", kAdaptive, without_indices<adaptive_max_pool>},
      {kSpelling, "aten.max_pool1d.default", kMax, one_dimensional<"aten.max_pool2d.default">},
      {kSpelling, "aten.avg_pool1d.default", kAverage, one_dimensional<"aten.avg_pool2d.default">},
      {kSpelling, "aten.adaptive_avg_pool1d.default", kAdaptive, one_dimensional<"aten._adaptive_avg_pool2d.default">},
      {kSpelling, "aten.adaptive_max_pool1d.default", kAdaptive,
       without_indices<one_dimensional<"aten.adaptive_max_pool2d.default">>},
  };
}

}  // namespace ferrule::core
