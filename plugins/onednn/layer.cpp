#include "layer.hpp"

#include "kernels/simd/activation.hpp"
#include "kernels/simd/convert.hpp"
#include "step.hpp"

namespace ferrule::onednn {

namespace simd = kernels::simd;

void run_layer(plugin::Visit& visit, const plugin::Node& node, const Layer& layer) {
  if (node.is_quantized()) return run_integer_layer(visit, node, layer);
  const size_t input = visit.take(layer.input, layer.order);
  Step step{layer.problem, layer.weight, visit.take(layer.weight, layer.weight_order)};
  const plugin::Epilogue epilogue = claim_epilogue(visit, node, [](const plugin::Activation&) { return true; });
  visit.give(epilogue.result, layer.order);

  // The sums of bfloat16 are kept in float32 until they are finished.
  const DType dtype = step.problem.input.dtype = step.problem.weight.dtype = node.dtype();
  const bool is_narrow = dtype != DType::kFloat32;
  const auto sums_of = [=](const plugin::Call& call) {
    return is_narrow ? call.scratch<float>() : call.output<float>();
  };
  step.scratch_size = is_narrow ? epilogue.result.element_count() * sizeof(float) : 0;

  if (epilogue.residual) {
    visit.allow_reuse(epilogue.result, *epilogue.residual);
    step.preload = [=, residual = visit.take(*epilogue.residual, layer.order)](const plugin::Call& call, int64_t first,
                                                                               int64_t count) {
      if (call.input(residual) != sums_of(call))
        simd::to_floats(dtype, call.input<std::byte>(residual) + first * size_of(dtype), count, sums_of(call) + first);
    };
  }
  std::optional<size_t> bias;
  if (layer.bias) {
    bias = visit.take(*layer.bias);
    const bool is_matrix = layer.problem.kind == Problem::Kind::kMatrixProduct;
    const Dims shape = is_matrix ? Dims{1, 1, layer.bias->size(0)} : layer.bias->shape();
    step.bias = View::dense(shape, contiguous_order(shape.size()), dtype).layout();
  }
  step.begin = [=](const plugin::Call& call) {
    return Step::Buffers{call.input(input), bias ? call.input(*bias) : nullptr, sums_of(call)};
  };
  // oneDNN's own activations turn a NaN into a number.
  if (epilogue.activation || is_narrow) {
    step.finish = [=, activation = epilogue.activation](const plugin::Call& call, int64_t first, int64_t count) {
      float* const sums = sums_of(call) + first;
      if (activation) simd::activate(*activation, sums, sums, count);
      if (is_narrow) simd::from_floats(dtype, sums, count, call.output<std::byte>() + first * size_of(dtype));
    };
  }
  supply(visit, std::move(step));
}

}  // namespace ferrule::onednn
