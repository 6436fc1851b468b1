// Reductions, softmax, norms and pooling. Each asks the host for an order that suits its kernel.
#include "kernels/simd/reduction.hpp"

#include <algorithm>

#include "float_step.hpp"
#include "kernels/simd/pooling.hpp"

namespace ferrule::cpu {
namespace {

/// The sizes before, of and after the reduced dims, if those lie together in this order.
std::optional<simd::ReductionShape> as_one_stretch(Value input, const DimOrder& order,
                                                   const std::vector<int64_t>& dims) {
  simd::ReductionShape shape;
  for (const int32_t dim : order) {
    if (!std::ranges::binary_search(dims, dim)) {
      (shape.length == 1 ? shape.outer : shape.inner) *= input.size(dim);
      continue;
    }
    if (shape.inner != 1 && input.size(dim) != 1) return {};
    shape.length *= input.size(dim);
  }
  if (shape.length == 1) std::swap(shape.outer, shape.inner);  // Columns go a vector at a time, and rows do not.
  return shape;
}

/// Threads that shared out the columns would each read every other's rows, and one row is no work to share, so a long
/// reduction first goes over equal parts of the rows. Returns their number.
int64_t parts_for(const simd::ReductionShape& shape) {
  if (shape.length < 128 || shape.length * shape.inner < 2 * simd::kGrain || (shape.inner == 1 && shape.outer > 1))
    return 1;
  int64_t parts = 16;
  while (shape.length % parts != 0) --parts;
  return parts;
}

template <simd::Reduction Kind>
void visit_reduction(Visit& visit, const Node& node) {
  const Value self = node.value("self");
  const std::vector<int64_t> dims = node.integers("dim");
  DimOrder order = self.order();
  for (auto dim = dims.begin(); dim != dims.end() && !as_one_stretch(self, order, dims); ++dim)
    order = with_innermost(order, *dim);
  const simd::ReductionShape shape = as_one_stretch(self, order, dims).value_or(simd::ReductionShape{});
  const DimOrder result_order = node.flag("keepdim") ? order : order_without(order, dims);
  if (!node.is_quantized() && !kUpToFloat32.contains(node.dtype()))
    return visit_plain_reduction(visit, node, order, result_order, shape);
  visit.take(self, order);
  visit.give(node.output(), result_order);
  const int64_t parts = parts_for(shape);
  run_on_floats(
      visit, node, {self}, node.output(),
      [=, host = visit.host()](const Call& call) {
        if (parts == 1) return simd::reduce(host, Kind, shape, call.input<float>(0), call.output<float>());
        simd::reduce(host, Kind, {shape.outer * parts, shape.length / parts, shape.inner}, call.input<float>(0),
                     call.scratch<float>());
        simd::reduce(host, Kind, {shape.outer, parts, shape.inner}, call.scratch<float>(), call.output<float>());
      },
      parts > 1 ? shape.outer * parts * shape.inner * sizeof(float) : 0);
}

template <bool IsLog>
void visit_softmax(Visit& visit, const Node& node) {
  const Value self = node.value("self");
  const int64_t length = self.size(node.integer("dim"));
  const DimOrder order = with_innermost(self.order(), node.integer("dim"));
  visit.take(self, order);
  visit.give(node.output(), order);
  visit.allow_reuse(node.output(), self);
  run_on_floats(visit, node, {self}, node.output(),
                [length, host = visit.host(), rows = self.element_count() / length](const Call& call) {
                  simd::softmax(host, IsLog, rows, length, call.input<float>(0), call.output<float>());
                });
}

template <bool Centres>
void visit_norm(Visit& visit, const Node& node) {
  const auto take = [&](const char* name) -> std::optional<Input> {
    if (!node.has(name)) return {};
    plugin::require(kUpToFloat32.contains(node.value(name).dtype()), "its ", name, " must not be float64");
    return Input(visit, node.value(name), contiguous_order(node.value(name).rank()));
  };
  const Value input = node.value("input");
  const std::optional<Input> weight = take("weight");
  const std::optional<Input> bias = Centres ? take("bias") : std::nullopt;
  int64_t length = 1;
  for (const int64_t size : node.integers("normalized_shape")) length *= size;
  // The rows may come in any order.
  const auto rank = std::ssize(input.shape());
  DimOrder order = input.order();
  for (int64_t dim = rank - std::ssize(node.integers("normalized_shape")); dim < rank; ++dim)
    order = with_innermost(order, dim);
  visit.take(input, order);
  visit.give(node.output(), order);
  visit.allow_reuse(node.output(), input);
  run_on_floats(visit, node,
                {input, node.optional_value("weight"), Centres ? node.optional_value("bias") : std::nullopt},
                node.output(),
                [=, host = visit.host(), rows = input.element_count() / length,
                 epsilon = node.number<float>("eps")](const Call& call) {
                  simd::normalize(host, {length, epsilon, Centres, floats_of(weight, call), floats_of(bias, call)},
                                  rows, call.input<float>(0), call.output<float>());
                });
}

void visit_pool(Visit& visit, const Node& node) {
  const Value self = node.value("self");
  const Value result = node.output();
  const Input input(visit, self, channels_last_order(4));
  const Output output(visit, result, channels_last_order(4));
  const kernels::Pooling pooling = kernels::pooling_of(node);
  if (node.is_quantized() && pooling.is_maximum && self.dtype() == result.dtype() &&
      self.quantization().means_the_same_as(result.quantization())) {
    return visit.run([=, host = visit.host(), range = result.quantization()](const Call& call) {
      simd::pool_largest_bytes(host, pooling, input.in(call), range.minimum, range.maximum, output.in(call));
    });
  }
  run_on_floats(visit, node, {self}, result, [=, host = visit.host()](const Call& call) {
    simd::pool(host, pooling, input.in(call), output.in(call));
  });
}

}  // namespace

void add_reduction_visitors(std::vector<plugin::Visitor>& visitors) {
  using enum simd::Reduction;
  visitors.insert(visitors.end(), {
                                      {"aten.sum.dim_IntList", kNumbers, visit_reduction<kSum>},
                                      with_integers({"aten.mean.dim", kUpToFloat32, visit_reduction<kMean>}),
                                      {"aten.amax.default", kAllDTypes, visit_reduction<kMaximum>},
                                      {"aten.amin.default", kAllDTypes, visit_reduction<kMinimum>},
                                      {"aten._softmax.default", kUpToFloat32, visit_softmax<false>},
                                      {"aten._log_softmax.default", kUpToFloat32, visit_softmax<true>},
                                      {"aten.layer_norm.default", kUpToFloat32, visit_norm<true>},
                                      {"aten.rms_norm.default", kUpToFloat32, visit_norm<false>},
                                      with_integers({"aten.max_pool2d.default", kUpToFloat32, visit_pool}),
                                      with_integers({"aten.avg_pool2d.default", kUpToFloat32, visit_pool}),
                                      with_integers({"aten._adaptive_avg_pool2d.default", kUpToFloat32, visit_pool}),
                                  });
}

}  // namespace ferrule::cpu
