// Reductions, running sums, pooling, and what works on whole rows: softmax and the norms.
#include <algorithm>
#include <array>
#include <cstdint>

#include "spirv/pool_shader.hpp"
#include "spirv/reduce_shader.hpp"
#include "spirv/rows_shader.hpp"
#include "spirv/scan_shader.hpp"
#include "visitors.hpp"

namespace ferrule::vulkan {
namespace {

/// The sizes and strides of some dims of a dense view, with neighbours joined, from the innermost outwards.
void add_dims(Parameters& parameters, const TensorView& view) {
  const kernels::simd::StridedLoop<1> loop({view});
  std::array<int64_t, 4> sizes{};
  std::array<int64_t, 4> strides{};
  // Kept and reduced dims take turns, so neither has more than four groups.
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    sizes[dim] = std::max<int64_t>(loop.dims[dim].size, 1);
    strides[dim] = loop.dims[dim].strides[0];
  }
  parameters.vector(sizes).vector(strides);
}

enum class Reduction : uint8_t { kSum, kMean, kLargest, kSmallest };

template <Reduction Kind>
void visit_reduction(Step& step, const Node& node) {
  const Value self = node.value("self");
  const bool gives_place = node.argument("dim").kind == FERRULE_ARGUMENT_INT;
  const std::vector<int64_t> dims = gives_place ? std::vector{node.integer("dim")} : node.integers("dim");
  const Operand source = step.take(self);
  const Operand result =
      step.give(node.output(), node.flag("keepdim") ? self.order() : order_without(self.order(), dims));
  TensorView kept = source.view;
  TensorView reduced = source.view;
  for (int64_t dim = 0; dim < source.view.rank; ++dim)
    (std::ranges::count(dims, dim) > 0 ? kept : reduced).shape[dim] = 1;
  const int64_t team = team_for(reduced.element_count());
  Parameters parameters;
  add_dims(parameters, kept);
  add_dims(parameters, reduced);
  step.add({.shader = reduce_shader,
            .constants = {static_cast<uint32_t>(Kind), gives_place ? 1U : 0U},
            .inputs = {source},
            .result = result,
            .parameters = parameters.ints({kept.element_count(), reduced.element_count(), team}),
            .groups = divide_up(kept.element_count() * team, kLanes),
            .loop_turns = reduced.element_count() / team});
}

void visit_cumulative_sum(Step& step, const Node& node) {
  const Value self = node.value("self");
  const int64_t dim = node.integer("dim");
  const Operand source = step.take(self);
  const int64_t lines = self.element_count() / self.size(dim);
  step.add({.shader = scan_shader,
            .inputs = {source},
            .result = step.give(node.output(), self.order()),
            .parameters = Parameters().ints({lines, self.size(dim), source.view.strides[dim]}),
            .groups = divide_up(lines, kLanes),
            .loop_turns = self.size(dim)});
}

void visit_pool(Step& step, const Node& node) {
  const Value image = node.value("self");
  const Value result = node.output();
  const bool is_maximum = node.target() == "aten.max_pool2d.default";
  const bool is_adaptive = node.target() == "aten._adaptive_avg_pool2d.default";
  const bool is_average = !is_maximum && !is_adaptive;
  const auto pair = [&](const char* name, bool is_given, int64_t otherwise) {
    std::vector<int64_t> numbers = is_given ? node.integers(name) : std::vector{otherwise, otherwise};
    require(std::ranges::max(numbers) < (1 << 15), "its ", name, " is too large");
    return numbers;
  };
  std::vector<int64_t> window = pair("kernel_size", !is_adaptive, 0);
  Parameters parameters;
  parameters.ints({image.size(2), image.size(3), result.size(2), result.size(3)});
  for (const auto& numbers :
       {window, pair("stride", !is_adaptive, 1), pair("padding", !is_adaptive, 0), pair("dilation", is_maximum, 1)})
    parameters.ints({numbers[0], numbers[1]});
  for (int64_t axis = 0; is_adaptive && axis < 2; ++axis) {
    require((image.size(2 + axis) + 1) * (result.size(2 + axis) + 1) <= INT32_MAX, "its image is too large");
    window[axis] = image.size(2 + axis) / result.size(2 + axis) + 2;
  }
  parameters.ints({result.element_count(), result.size(1), is_average && node.flag("count_include_pad") ? 1 : 0})
      .floats({is_average ? node.number_or<float>("divisor_override", 0) : 0});
  const Operand source = step.take(image, channels_last_order(4));
  step.add({pool_shader,
            {is_maximum ? 1U : 0U, is_adaptive ? 1U : 0U},
            {source},
            step.give(result, channels_last_order(4)),
            parameters,
            divide_up(result.element_count(), kLanes),
            (window[0] + 1) * (window[1] + 2)});
}

enum class RowKind : uint8_t { kSoftmax, kLogSoftmax, kLayerNorm, kRmsNorm, kRoundRows };

/// In that order, a row is the innermost `length` elements.
void add_rows(Step& step, const Node& node, RowKind kind, const DimOrder& order, int64_t length,
              const std::array<float, 3>& numbers = {}) {
  const Value self(node.arguments().front()->value);
  const bool is_norm = kind == RowKind::kLayerNorm || kind == RowKind::kRmsNorm;
  const int64_t rows = self.element_count() / length;
  const int64_t team = team_for(length);
  step.add(
      {.shader = rows_shader,
       .constants = {static_cast<uint32_t>(kind)},
       .inputs = {step.take(self, order), step.take_optional(is_norm ? node.optional_value("weight") : std::nullopt),
                  step.take_optional(kind == RowKind::kLayerNorm ? node.optional_value("bias") : std::nullopt)},
       .result = step.give(node.output(), order),
       .parameters = Parameters().ints({rows, length, team}).floats({numbers[0], numbers[1], numbers[2]}),
       .groups = divide_up(rows * team, kLanes),
       .loop_turns = 3 * length / team});
}

template <RowKind Kind>
void visit_softmax(Step& step, const Node& node) {
  const Value self = node.value("self");
  add_rows(step, node, Kind, with_innermost(self.order(), node.integer("dim")), self.size(node.integer("dim")));
}

template <RowKind Kind>
void visit_norm(Step& step, const Node& node) {
  const Value input = node.value("input");
  DimOrder order = input.order();
  int64_t length = 1;
  for (auto dim = static_cast<int64_t>(input.rank() - node.integers("normalized_shape").size());
       dim < std::ssize(order); ++dim) {
    order = with_innermost(order, dim);
    length *= input.size(dim);
  }
  add_rows(step, node, Kind, order, length, {node.number<float>("eps")});
}

void visit_round_rows(Step& step, const Node& node) {
  const Value self = node.value("self");
  add_rows(step, node, RowKind::kRoundRows, contiguous_order(self.rank()), self.size(-1),
           {node.number<float>("eps"), node.number<float>("quant_min"), node.number<float>("quant_max")});
}

}  // namespace

std::vector<Row> reduction_visitors() {
  return {
      {"aten.sum.dim_IntList", kGpuNumbers, visit_reduction<Reduction::kSum>},
      {"aten.mean.dim", kGpuFloats, visit_reduction<Reduction::kMean>},
      {"aten.amax.default", kGpuDTypes, visit_reduction<Reduction::kLargest>},
      {"aten.amin.default", kGpuDTypes, visit_reduction<Reduction::kSmallest>},
      {"aten.argmax.default", kGpuNumbers, visit_reduction<Reduction::kLargest>},
      {"aten.argmin.default", kGpuNumbers, visit_reduction<Reduction::kSmallest>},
      {"aten.cumsum.default", kGpuNumbers, visit_cumulative_sum},
      {"aten.max_pool2d.default", kGpuFloats, visit_pool},
      {"aten.avg_pool2d.default", kGpuFloats, visit_pool},
      {"aten._adaptive_avg_pool2d.default", kGpuFloats, visit_pool},
      {"aten._softmax.default", kGpuFloats, visit_softmax<RowKind::kSoftmax>},
      {"aten._log_softmax.default", kGpuFloats, visit_softmax<RowKind::kLogSoftmax>},
      {"aten.layer_norm.default", kGpuFloats, visit_norm<RowKind::kLayerNorm>},
      {"aten.rms_norm.default", kGpuFloats, visit_norm<RowKind::kRmsNorm>},
      {"ferrule.round_rows.default", {DType::kFloat32}, visit_round_rows},
  };
}

}  // namespace ferrule::vulkan
