// Reductions, softmax, layer norm and pooling. Each asks the host for an order that suits its kernel.
#include "kernels/simd/reduction.hpp"

#include <algorithm>

#include "kernels/simd/pooling.hpp"
#include "visitors.hpp"

namespace ferrule::cpu {
namespace {

namespace simd = kernels::simd;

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
  return shape;
}

template <simd::Reduction Kind>
void visit_reduction(Visit& visit, const Node& node) {
  const Value self = node.value("self");
  const std::vector<int64_t> dims = node.integers("dim");
  DimOrder order = self.order();
  for (auto dim = dims.begin(); dim != dims.end() && !as_one_stretch(self, order, dims); ++dim)
    order = with_innermost(order, *dim);
  const simd::ReductionShape shape = as_one_stretch(self, order, dims).value_or(simd::ReductionShape{});
  visit.take(self, order);
  if (!node.flag("keepdim")) {
    std::erase_if(order, [&](int32_t dim) { return std::ranges::binary_search(dims, dim); });
    for (int32_t& dim : order) dim -= static_cast<int32_t>(std::ranges::lower_bound(dims, dim) - dims.begin());
  }
  visit.give(node.output(), order);
  visit.run([shape, host = visit.host()](const Call& call) {
    simd::reduce(host, Kind, shape, call.input<float>(0), call.output<float>());
  });
}

template <bool IsLog>
void visit_softmax(Visit& visit, const Node& node) {
  const Value self = node.value("self");
  const int64_t length = self.size(node.integer("dim"));
  const DimOrder order = with_innermost(self.order(), node.integer("dim"));
  visit.take(self, order);
  visit.give(node.output(), order);
  visit.allow_reuse(node.output(), self);
  visit.run([length, host = visit.host(), rows = self.element_count() / length](const Call& call) {
    simd::softmax(host, IsLog, rows, length, call.input<float>(0), call.output<float>());
  });
}

void visit_layer_norm(Visit& visit, const Node& node) {
  const auto take = [&](const char* name) -> std::optional<Input> {
    if (!node.has(name)) return {};
    plugin::require(node.value(name).dtype() == DType::kFloat32, "its ", name, " must be float32 too");
    return Input(visit, node.value(name), contiguous_order(node.value(name).rank()));
  };
  const Value input = node.value("input");
  const std::optional<Input> weight = take("weight");
  const std::optional<Input> bias = take("bias");
  int64_t length = 1;
  for (const int64_t size : node.integers("normalized_shape")) length *= size;
  visit.take(input);
  visit.allow_reuse(node.output(), input);
  visit.run([=, host = visit.host(), rows = input.element_count() / length,
             epsilon = node.number<float>("eps")](const Call& call) {
    simd::layer_norm(host, rows, length, epsilon, call.input<float>(0), floats_of(weight, call), floats_of(bias, call),
                     call.output<float>());
  });
}

void visit_pool(Visit& visit, const Node& node) {
  const Input input(visit, node.value("self"), channels_last_order(4));
  const Output output(visit, node.output(), channels_last_order(4));
  visit.run([=, host = visit.host(), pooling = kernels::pooling_of(node)](const Call& call) {
    simd::pool(host, pooling, input.in(call), output.in(call));
  });
}

}  // namespace

void add_reduction_visitors(std::vector<plugin::Visitor>& visitors) {
  using enum simd::Reduction;
  visitors.insert(visitors.end(), {
                                      {"aten.sum.dim_IntList", kFloat32, visit_reduction<kSum>},
                                      {"aten.mean.dim", kFloat32, visit_reduction<kMean>},
                                      {"aten.amax.default", kFloat32, visit_reduction<kMaximum>},
                                      {"aten.amin.default", kFloat32, visit_reduction<kMinimum>},
                                      {"aten._softmax.default", kFloat32, visit_softmax<false>},
                                      {"aten._log_softmax.default", kFloat32, visit_softmax<true>},
                                      {"aten.layer_norm.default", kFloat32, visit_layer_norm},
                                      {"aten.max_pool2d.default", kFloat32, visit_pool},
                                      {"aten.avg_pool2d.default", kFloat32, visit_pool},
                                      {"aten._adaptive_avg_pool2d.default", kFloat32, visit_pool},
                                  });
}

}  // namespace ferrule::cpu
