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
  return shape;
}

/// Threads that shared out the columns would each read every other's rows, so a long reduction first goes over equal
/// parts of the rows. Returns their number.
int64_t parts_for(const simd::ReductionShape& shape) {
  if (shape.length < 128 || shape.length * shape.inner < 2 * simd::kGrain || shape.inner == 1) return 1;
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
  visit.take(self, order);
  visit.give(node.output(), node.flag("keepdim") ? order : order_without(order, dims));
  if (const int64_t parts = parts_for(shape); parts > 1 && !node.is_quantized()) {
    return visit.run(
        [=, host = visit.host()](const Call& call) {
          simd::reduce(host, Kind, {shape.outer * parts, shape.length / parts, shape.inner}, call.input<float>(0),
                       call.scratch<float>());
          simd::reduce(host, Kind, {shape.outer, parts, shape.inner}, call.scratch<float>(), call.output<float>());
        },
        shape.outer * parts * shape.inner * sizeof(float));
  }
  run_on_floats(visit, node, std::array{self}, [shape, host = visit.host()](const auto& inputs, float* output) {
    simd::reduce(host, Kind, shape, inputs[0], output);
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

template <bool Centres>
void visit_norm(Visit& visit, const Node& node) {
  const auto take = [&](const char* name) -> std::optional<Input> {
    if (!node.has(name)) return {};
    plugin::require(node.value(name).dtype() == DType::kFloat32, "its ", name, " must be float32 too");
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
  visit.run([=, host = visit.host(), rows = input.element_count() / length,
             epsilon = node.number<float>("eps")](const Call& call) {
    simd::normalize(host, {length, epsilon, Centres, floats_of(weight, call), floats_of(bias, call)}, rows,
                    call.input<float>(0), call.output<float>());
  });
}

void visit_pool(Visit& visit, const Node& node) {
  const Input input(visit, node.value("self"), channels_last_order(4));
  const Output output(visit, node.output(), channels_last_order(4));
  run_on_floats(visit, node, std::array{node.value("self")},
                [=, host = visit.host(), pooling = kernels::pooling_of(node)](const auto& inputs, float* results) {
                  simd::pool(host, pooling, input.view.at(inputs[0]), output.view.at(results));
                });
}

}  // namespace

void add_reduction_visitors(std::vector<plugin::Visitor>& visitors) {
  using enum simd::Reduction;
  visitors.insert(visitors.end(), {
                                      {"aten.sum.dim_IntList", kFloat32, visit_reduction<kSum>},
                                      with_integers({"aten.mean.dim", kFloat32, visit_reduction<kMean>}),
                                      {"aten.amax.default", kFloat32, visit_reduction<kMaximum>},
                                      {"aten.amin.default", kFloat32, visit_reduction<kMinimum>},
                                      {"aten._softmax.default", kFloat32, visit_softmax<false>},
                                      {"aten._log_softmax.default", kFloat32, visit_softmax<true>},
                                      {"aten.layer_norm.default", kFloat32, visit_norm<true>},
                                      {"aten.rms_norm.default", kFloat32, visit_norm<false>},
                                      with_integers({"aten.max_pool2d.default", kFloat32, visit_pool}),
                                      with_integers({"aten.avg_pool2d.default", kFloat32, visit_pool}),
                                      with_integers({"aten._adaptive_avg_pool2d.default", kFloat32, visit_pool}),
                                  });
}

}  // namespace ferrule::cpu
