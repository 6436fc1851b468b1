// One convolution of floats: direct, by Winograd's method, or depthwise.
#include "convolution_layer.hpp"
#include "kernels/simd/winograd.hpp"
#include "multiplication.hpp"

namespace ferrule::cpu {
namespace {

void run_direct(Visit& visit, const Layer& layer, const Settings& settings) {
  const Image image(visit, layer, layer.epilogue.residual == layer.input);
  visit.take(layer.weight, layer.weight.order());
  const Finisher finisher = layer.finisher(visit);
  const simd::Product product = layer.product_on(image.view());
  give_result(visit, layer.epilogue, layer.order);
  visit.estimate(cycles_of(product, layer.weight, settings));
  if (visit.is_dry_run()) return;

  const Multiplication multiply(visit, product, layer.weight, layer.filters(), settings);
  run_on_floats(
      visit, layer.node, layer.operands(), layer.epilogue.result,
      [=](const Call& call) {
        multiply(call, image.in(call, call.scratch<float>() + multiply.scratch_floats()), finisher.in(call),
                 call.output<float>());
      },
      (multiply.scratch_floats() + image.scratch_floats()) * sizeof(float));
}

void run_winograd(Visit& visit, const Layer& layer, const simd::Winograd& shape) {
  const size_t input = visit.take(layer.input, layer.order);
  const size_t weight = visit.take(layer.weight, layer.weight.order());
  const Finisher finisher = layer.finisher(visit);
  give_result(visit, layer.epilogue, layer.order);
  visit.estimate(shape.cycles());
  if (visit.is_dry_run()) return;

  const Packed packed(visit, layer.weight, weight, "cpu winograd" + layout_text(shape.weight), shape.packed_size(),
                      [shape, host = visit.host()](const float* from, float* to) { shape.pack(host, from, to); });
  const simd::WinogradConvolver convolver(visit.host(), shape);
  run_on_floats(
      visit, layer.node, layer.operands(), layer.epilogue.result,
      [=](const Call& call) {
        convolver({call.input<float>(input), packed.in(call), finisher.in(call), call.scratch<float>(),
                   call.output<float>()});
      },
      convolver.scratch_floats() * sizeof(float));
}

void run_depthwise(Visit& visit, const Layer& layer) {
  const size_t input = visit.take(layer.input, layer.order);
  const size_t weight = visit.take(layer.weight, layer.weight.order());
  const Finisher finisher = layer.finisher(visit);
  visit.give(layer.epilogue.result, layer.order);
  visit.estimate(layer.depthwise().cycles());
  if (visit.is_dry_run()) return;

  const Packed packed = packed_taps(visit, layer, weight);
  run_on_floats(
      visit, layer.node, layer.operands(), layer.epilogue.result,
      [=, host = visit.host(), depthwise = layer.depthwise()](const Call& call) {
        depthwise.convolve(host, call.input<float>(input), packed.in(call), finisher.in(call), call.output<float>());
      },
      packed.scratch_floats() * sizeof(float));
}

/// Several filters for each channel: a depthwise convolution of rows in which each channel is repeated.
void run_repeating(Visit& visit, const Layer& layer) {
  const size_t input = visit.take(layer.input, layer.order);
  const size_t weight = visit.take(layer.weight, layer.weight.order());
  const Finisher finisher = layer.finisher(visit);
  simd::Depthwise depthwise = layer.depthwise();
  const int64_t row_size = depthwise.input_row_size();
  depthwise.channels = layer.weight.size(0);
  const double cycles = depthwise.cycles() + static_cast<double>(layer.input.element_count());
  visit.give(layer.epilogue.result, layer.order);
  visit.estimate(cycles);
  if (visit.is_dry_run()) return;

  const Packed packed = packed_taps(visit, layer, weight);
  const simd::SlidingDepthwise sliding(visit.host(), depthwise, cycles);
  const auto repeat = [row_size, times = depthwise.input_row_size() / row_size](const float* from, float* to) {
    for (int64_t copy = 0; copy < times; ++copy) {
      for (int64_t at = 0; at < row_size; ++at) to[at * times + copy] = from[at];
    }
  };
  run_on_floats(
      visit, layer.node, layer.operands(), layer.epilogue.result,
      [=](const Call& call) {
        sliding(
            packed.in(call), finisher.in(call), call.scratch<float>() + packed.scratch_floats(), call.output<float>(),
            [&](int64_t row, float* to) { repeat(call.input<float>(input) + row * row_size, to); },
            [](int64_t /*row*/, const float* /*from*/) {});
      },
      (packed.scratch_floats() + sliding.scratch_floats()) * sizeof(float));
}

void visit_convolution(Visit& visit, const Node& node, const Settings& settings) {
  plugin::require(!node.flag("transposed"), "it has no transposed convolution");
  if (node.is_quantized()) return visit_integer_convolution(visit, node, settings);
  const Value weight = node.value("weight");
  plugin::require(weight.rank() != 3 || weight.size(1) > 1 || node.integer("groups") != weight.size(0),
                  "it takes a depthwise convolution only as 2-D");
  const Layer layer(visit, node);
  if (is_depthwise(node)) return run_depthwise(visit, layer);
  if (weight.rank() == 4 && weight.size(1) == 1 && weight.size(0) < 8 * layer.geometry.groups &&
      layer.geometry.groups > 1 && layer.input.element_count() > 0 && fits_sliding(node))
    return run_repeating(visit, layer);

  if (visit_block(visit, layer)) return;

  const auto winograd =
      simd::Winograd::best_for(layer.geometry, layer.input_view, layer.weight_view, layer.output_view);
  if (winograd && layer.weight.is_constant() &&
      winograd->cycles() < 0.9 * cycles_of(layer.product_on(layer.input_view), weight, settings) &&
      winograd->suits(ConstantFloats(weight).data()))
    return run_winograd(visit, layer, *winograd);

  run_direct(visit, layer, settings);
}

}  // namespace

void add_convolution_visitors(std::vector<plugin::Visitor>& visitors, const Settings& settings) {
  visitors.push_back(
      with_integers({"aten.convolution.default", kUpToFloat32, with_settings(visit_convolution, settings)}));
}

}  // namespace ferrule::cpu
