// Pooling. Backends see only batched 2-D forms.
#include "core/operators/families.hpp"
#include "core/operators/picking.hpp"
#include "core/operators/promotion.hpp"
#include "core/operators/window.hpp"

namespace ferrule::core {
namespace {

Traced with_batch_dim(Call& call) {
  check(call.self().rank() == 3, "needs 3 or 4 dims, not {}", call.self().shape());
  call["self"] = call.self().unsqueeze(0);
  return call.builder().call(call.op().name, call.arguments()).squeeze(0);
}

/// Also gives each list its two entries.
Shape pooled_shape(Call& call) {
  const Traced self = call.self();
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
  return shape;
}

Results pool(Call& call) {
  return call.self().rank() != 4 ? with_batch_dim(call) : call.keep({call.self().dtype(), pooled_shape(call)});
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

/// [windows, taps] of positions along an axis. A tap outside its window repeats one inside.
Traced window_positions(Call& call, int64_t axis, size_t axes, int64_t size) {
  if (call.has("output_size")) {
    const int64_t count = per_axis(call, "output_size", axes, 1)[axis];
    return position_table(call.builder(), count, (size + count - 1) / count + 1, [&](int64_t window, int64_t tap) {
      return std::min(window * size / count + tap, ((window + 1) * size - 1) / count);
    });
  }
  const int64_t kernel = per_axis(call, "kernel_size", axes, 1)[axis];
  const int64_t stride = call.get<Ints>("stride").empty() ? kernel : per_axis(call, "stride", axes, 1)[axis];
  const int64_t padding = per_axis(call, "padding", axes, 0)[axis];
  const int64_t dilation = per_axis(call, "dilation", axes, 1)[axis];
  const int64_t count = window_count(size, kernel, stride, padding, dilation, call.get<bool>("ceil_mode"));
  return position_table(call.builder(), count, kernel, [&](int64_t window, int64_t tap) {
    const int64_t start = window * stride - padding;
    const int64_t first = std::max<int64_t>(dilation - 1 - start, 0) / dilation;
    return start + std::min(std::max(tap, first), (size - 1 - start) / dilation) * dilation;
  });
}

/// Where in its plane each maximum lies. Going from the last axis to the first finds the first of equals.
Traced indices_of_maxima(Call& call, size_t axes) {
  Traced values = call.self();
  const int64_t first = values.rank() - static_cast<int64_t>(axes);
  const Shape plane = sizes_of(values, first, values.rank());
  Traced indices = arange(call.builder(), element_count(plane)).view(plane).expand(values.shape());
  for (int64_t dim = values.rank() - 1; dim >= first; --dim) {
    const Traced positions = window_positions(call, dim - first, axes, values.size(dim));
    const Traced windows = take_along(values, dim, positions);
    const Traced best = windows.call("aten.argmax.default", {dim + 1, true});
    values = gather(windows, dim + 1, best).squeeze(dim + 1);
    indices = gather(take_along(indices, dim, positions), dim + 1, best).squeeze(dim + 1);
  }
  return indices;
}

/// Backends get the arguments of max_pool2d.
Results max_pool_indices(Call& call) {
  if (expect_number(call.self()).rank() != 4) return with_batch_dim(call);
  pooled_shape(call);
  return call.keep_whole([&] { return indices_of_maxima(call, 2); });
}

Results max_pool_with_indices(Call& call) {
  Builder& builder = call.builder();
  const ValueId indices =
      builder.wants_all_results ? builder.call("ferrule.max_pool_indices.default", call.arguments()) : kNoValue;
  return ValueIds{builder.call("aten.max_pool2d.default", call.arguments()), indices};
}

template <size_t Axes, Results (*Rule)(Call&)>
Results with_indices(Call& call) {
  const ValueId indices = call.builder().wants_all_results ? indices_of_maxima(call, Axes) : kNoValue;
  return ValueIds{Rule(call).ids.front(), indices};
}

Results adaptive_max_pool(Call& call) {
  Traced result = call.self();
  if (const auto window = even_window(call)) return result.call("aten.max_pool2d.default", {*window});
  Ints window;
  for (const int64_t dim : {-2, -1}) {
    const Traced positions = window_positions(call, dim + 2, 2, result.size(dim));
    window.push_back(positions.size(1));
    result = take_along(result, dim, flat(positions));
  }
  return result.call("aten.max_pool2d.default", {window});
}

/// A 3-D pool is a 2-D one over each plane, and then one along the depth.
template <Name Target>
Results three_dimensional(Call& call) {
  const Traced self = call.self();
  const Shape outer = sizes_of(self, 0, self.rank() - 3);
  const auto pool_of = [&](Traced planes, bool is_depth) {
    Call part = call;
    part["self"] = planes;
    for (const char* name : {"kernel_size", "stride", "padding", "dilation", "output_size"}) {
      if (!call.has(name) || call.get<Ints>(name).empty()) continue;
      const Ints all = per_axis(call, name, 3, 0);
      const int64_t unchanged = name == std::string_view("output_size") ? planes.size(-1) : 1;
      part[name] = is_depth ? Ints{all[0], name == std::string_view("padding") ? 0 : unchanged} : Ints{all[1], all[2]};
    }
    if (is_depth && call.has("divisor_override")) part["divisor_override"] = 1;
    return call.builder().call(Target.text, part.arguments());
  };
  const Traced planes = pool_of(replace_dims(self, 0, self.rank() - 3, {element_count(outer)}), false);
  const Traced columns = pool_of(planes.call("aten.flatten.using_ints", {-2}).unsqueeze(0), true);
  return columns.view(joined(outer, {columns.size(-2), planes.size(-2), planes.size(-1)}));
}

/// The averages of the planes are not rounded to 16 bits on the way.
template <Name Target>
Results three_dimensional_average(Call& call) {
  const DType dtype = call.self().dtype();
  call["self"] = call.self().widened();
  return call.builder()[three_dimensional<Target>(call).ids.front()].to(dtype);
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
      {kSpelling, "aten.adaptive_avg_pool2d.default", kAdaptive, same_as<"aten._adaptive_avg_pool2d.default">},
      {kSpelling, "aten.max_pool1d.default", kMax, one_dimensional<"aten.max_pool2d.default">},
      {kSpelling, "aten.avg_pool1d.default", kAverage, one_dimensional<"aten.avg_pool2d.default">},
      {kSpelling, "aten.adaptive_avg_pool1d.default", kAdaptive, one_dimensional<"aten._adaptive_avg_pool2d.default">},
      {kSpelling, "aten.max_pool3d.default", kMax, three_dimensional<"aten.max_pool2d.default">},
      {kSpelling, "aten.avg_pool3d.default", kAverage, three_dimensional_average<"aten.avg_pool2d.default">},
      {kSpelling, "aten.adaptive_avg_pool3d.default", kAdaptive,
       three_dimensional_average<"aten._adaptive_avg_pool2d.default">},
      {kSpelling, "aten._adaptive_avg_pool3d.default", kAdaptive,
       three_dimensional_average<"aten._adaptive_avg_pool2d.default">},
      {kSpelling, "aten.max_pool1d_with_indices.default", kMax, with_indices<1, same_as<"aten.max_pool1d.default">>},
      {kSpelling, "aten.max_pool2d_with_indices.default", kMax, max_pool_with_indices},
      {kComposite, "ferrule.max_pool_indices.default", kMax, max_pool_indices, kSinceSet2},
      {kSpelling, "aten.max_pool3d_with_indices.default", kMax, with_indices<3, same_as<"aten.max_pool3d.default">>},
      {kSpelling, "aten.adaptive_max_pool1d.default", kAdaptive,
       with_indices<1, one_dimensional<"aten.adaptive_max_pool2d.default">>},
      {kSpelling, "aten.adaptive_max_pool2d.default", kAdaptive, with_indices<2, adaptive_max_pool>},
      {kSpelling, "aten.adaptive_max_pool3d.default", kAdaptive,
       with_indices<3, three_dimensional<"aten.adaptive_max_pool2d.default">>},
  };
}

}  // namespace ferrule::core
