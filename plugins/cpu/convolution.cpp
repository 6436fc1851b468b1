// Float32 convolution: direct, by Winograd's method, depthwise, or a depthwise one together with its neighbours.
#include "kernels/simd/convolution.hpp"

#include <algorithm>

#include "kernels/simd/copy.hpp"
#include "kernels/simd/depthwise.hpp"
#include "kernels/simd/padding.hpp"
#include "kernels/simd/winograd.hpp"
#include "layer.hpp"

namespace ferrule::cpu {
namespace {

/// A convolution with the epilogue that was claimed for it.
struct Layer {
  Layer(Visit& visit, const Node& convolution)
      : node(convolution), geometry(kernels::convolution_of(node)), epilogue(claim_whole_epilogue(visit, node)) {}

  Node node;
  kernels::Convolution geometry;
  plugin::Epilogue epilogue;
  Value input = node.value("input");
  Value weight = node.value("weight");
  DimOrder order = channels_last_order(input.rank());
  TensorView input_view = view_of(input, order);
  TensorView weight_view = view_of(weight, weight.order());
  TensorView output_view = view_of(node.output(), order);

  Finisher finisher(Visit& visit) const { return {visit, epilogue, node.optional_value("bias"), order}; }
  simd::Depthwise depthwise() const { return {geometry, input_view, weight_view, output_view}; }
  simd::Product product_on(const TensorView& image) const {
    return simd::product_of(geometry, image, weight_view, output_view);
  }
};

Packed packed_filters(Visit& visit, const Layer& layer, size_t weight) {
  return Packed::panels(visit, layer.weight, weight, simd::filters_of(layer.geometry, layer.weight_view));
}

Packed packed_taps(Visit& visit, const Layer& layer, size_t weight) {
  return {visit,
          layer.weight,
          weight,
          "cpu depthwise",
          layer.weight.byte_count(),
          [copy = simd::StridedCopy(layer.weight_view, view_of(layer.weight, {1, 2, 3, 0})), host = visit.host()](
              const float* from, float* to) { copy(host, from, to); }};
}

/// The left side of a direct convolution: its input, or a padded copy of that.
class Image {
 public:
  /// A picture's few planes are read as they lie, unless the chain needs them channels-last as a residual.
  Image(Visit& visit, const Layer& layer, bool is_residual_too)
      : Image(visit, layer, layer.input.size(1) <= 4 && !is_residual_too ? layer.input.order() : layer.order) {}

  const TensorView& view() const { return padding_.image(); }
  size_t scratch_floats() const { return padding_.is_needed() ? simd::in_whole_lines(view().element_count()) : 0; }

  const float* in(const Call& call, float* scratch) const {
    if (!padding_.is_needed()) return call.input<float>(index_);
    padding_(host_, call.input<float>(index_), scratch,
             [](const float* from, int64_t count, float* to) { std::copy_n(from, count, to); });
    return scratch;
  }

 private:
  Image(Visit& visit, const Layer& layer, const DimOrder& order)
      : host_(visit.host()),
        index_(visit.take(layer.input, order)),
        padding_(layer.geometry, layer.input.shape(), order) {}

  plugin::Host host_;
  size_t index_;
  simd::Padding padding_;
};

void run_direct(Visit& visit, const Layer& layer) {
  const Image image(visit, layer, layer.epilogue.residual == layer.input);
  const size_t weight = visit.take(layer.weight, layer.weight.order());
  const Finisher finisher = layer.finisher(visit);
  const simd::Product product = layer.product_on(image.view());
  give_over_residual(visit, layer.epilogue, layer.order);
  visit.estimate(product.cycles() + packing_cycles(layer.weight));
  if (visit.is_dry_run()) return;

  const Packed packed = packed_filters(visit, layer, weight);
  visit.run(
      [=, multiplier = simd::Multiplier(visit.host(), product)](const Call& call) {
        multiplier(image.in(call, call.scratch<float>() + packed.scratch_floats()), packed.in(call), finisher.in(call),
                   call.output<float>());
      },
      (packed.scratch_floats() + image.scratch_floats()) * sizeof(float));
}

void run_winograd(Visit& visit, const Layer& layer, const simd::Winograd& shape) {
  const size_t input = visit.take(layer.input, layer.order);
  const size_t weight = visit.take(layer.weight, layer.weight.order());
  const Finisher finisher = layer.finisher(visit);
  give_over_residual(visit, layer.epilogue, layer.order);
  visit.estimate(shape.cycles());
  if (visit.is_dry_run()) return;

  const Packed packed(visit, layer.weight, weight, "cpu winograd" + layout_text(shape.weight), shape.packed_size(),
                      [shape, host = visit.host()](const float* from, float* to) { shape.pack(host, from, to); });
  const simd::WinogradConvolver convolver(visit.host(), shape);
  visit.run(
      [=](const Call& call) {
        convolver({call.input<float>(input), call.input<float>(weight), packed.in(call), finisher.in(call),
                   call.scratch<float>(), call.output<float>()});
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
  visit.run(
      [=, host = visit.host(), depthwise = layer.depthwise()](const Call& call) {
        depthwise.convolve(host, call.input<float>(input), packed.in(call), finisher.in(call), call.output<float>());
      },
      packed.scratch_floats() * sizeof(float));
}

bool fits_sliding(const Node& node) {
  return (node.value("weight").size(2) - 1) * node.integers("dilation")[0] < simd::SlidingDepthwise::kLargestSpan;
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
  visit.run(
      [=](const Call& call) {
        sliding(
            packed.in(call), finisher.in(call), call.scratch<float>() + packed.scratch_floats(), call.output<float>(),
            [&](int64_t row, float* to) { repeat(call.input<float>(input) + row * row_size, to); },
            [](int64_t /*row*/, const float* /*from*/) {});
      },
      (packed.scratch_floats() + sliding.scratch_floats()) * sizeof(float));
}

/// One convolution of a block, as it runs.
struct Stage {
  Packed weights;
  Finisher finisher;
  std::optional<simd::Multiplier> multiplier;
};

/// A convolution, a depthwise one and perhaps a pointwise one, row by row.
void run_block(Visit& visit, const Layer& first, const Layer& middle, const std::optional<Layer>& last) {
  const plugin::Epilogue& end = (last ? *last : middle).epilogue;
  const Image image(visit, first, middle.epilogue.residual == first.input || end.residual == first.input);
  visit.give(end.result, first.order);
  if (last && end.residual) visit.allow_reuse(end.result, *end.residual);
  double cycles = 0;
  std::vector<Stage> stages;
  for (const Layer* layer : {&first, &middle, last ? &*last : nullptr}) {
    if (layer == nullptr) continue;
    const size_t weight = visit.take(layer->weight, layer->weight.order());
    const Finisher finisher = layer->finisher(visit);
    const simd::Product product = layer->product_on(layer == &first ? image.view() : layer->input_view);
    cycles += layer == &middle ? middle.depthwise().cycles() : product.cycles();
    if (visit.is_dry_run()) continue;
    stages.push_back(layer == &middle ? Stage{packed_taps(visit, middle, weight), finisher, {}}
                                      : Stage{packed_filters(visit, *layer, weight), finisher,
                                              simd::Multiplier(visit.host(), product)});
  }
  visit.estimate(cycles);
  if (visit.is_dry_run()) return;

  const simd::Depthwise depthwise = middle.depthwise();
  const simd::SlidingDepthwise sliding(visit.host(), depthwise, cycles);
  visit.run(
      [=, row_size = depthwise.columns.output * end.result.size(1)](const Call& call) {
        const float* pixels = image.in(call, call.scratch<float>());
        const auto multiply = [&](const Stage& stage, int64_t from_row, int64_t count, const float* left, int64_t start,
                                  float* output) {
          if (stage.multiplier)
            stage.multiplier->multiply_rows(from_row, count, left, stage.weights.in(call),
                                            stage.finisher.in(call).from(0, start), output);
        };
        const int64_t width = depthwise.columns.input;
        const bool has_last = stages.size() == 3;
        sliding(
            stages[1].weights.in(call), stages[1].finisher.in(call), call.scratch<float>() + image.scratch_floats(),
            has_last ? nullptr : call.output<float>(),
            [&](int64_t row, float* to) { multiply(stages[0], row * width, width, pixels, 0, to); },
            [&](int64_t row, const float* from) {
              if (has_last)
                multiply(stages[2], 0, depthwise.columns.output, from, row * row_size,
                         call.output<float>() + row * row_size);
            });
      },
      (image.scratch_floats() + sliding.scratch_floats()) * sizeof(float));
}

/// In a block the weights are read again for every row, so they must stay in the cache.
bool fits_a_block(const Node& node) {
  constexpr size_t kLargestWeight = 65536;
  return node.target() == "aten.convolution.default" && !node.flag("transposed") &&
         node.value("weight").is_constant() && node.value("weight").byte_count() <= kLargestWeight;
}

/// Claims the depthwise convolution behind the layer, if the image between them is too large for the cache.
std::optional<Layer> claim_middle(Visit& visit, const Layer& first) {
  constexpr int64_t kFewestFloats = 65536;
  constexpr int64_t kNarrowest = 24;
  const Value between = first.epilogue.result;
  const std::optional<Node> next = visit.sole_user(between);
  if (!next || first.epilogue.residual || first.geometry.groups > 1 || !fits_a_block(first.node) ||
      !fits_a_block(*next) || !is_depthwise(*next) || between.element_count() < kFewestFloats ||
      between.size(-1) < kNarrowest || !fits_sliding(*next))
    return {};
  if (!visit.claim(*next)) return {};
  return Layer(visit, *next);
}

std::optional<Layer> claim_last(Visit& visit, const Layer& middle) {
  const std::optional<Node> next = visit.sole_user(middle.epilogue.result);
  const std::vector<int64_t> ones{1, 1};
  if (!next || !fits_a_block(*next) ||
      next->value("weight").element_count() != next->output().size(1) * middle.input.size(1) ||
      next->integer("groups") > 1 || next->integers("stride") != ones ||
      next->integers("padding") != std::vector<int64_t>{0, 0} || !visit.claim(*next))
    return {};
  return Layer(visit, *next);
}

void visit_convolution(Visit& visit, const Node& node) {
  plugin::require(!node.flag("transposed"), "it has no transposed convolution");
  if (node.is_quantized()) return visit_integer_convolution(visit, node);
  const Value weight = node.value("weight");
  plugin::require(weight.rank() != 3 || weight.size(1) > 1 || node.integer("groups") != weight.size(0),
                  "it takes a depthwise convolution only as 2-D");
  const Layer layer(visit, node);
  if (is_depthwise(node)) return run_depthwise(visit, layer);
  if (weight.rank() == 4 && weight.size(1) == 1 && weight.size(0) < 8 * layer.geometry.groups &&
      layer.geometry.groups > 1 && layer.input.element_count() > 0 && fits_sliding(node))
    return run_repeating(visit, layer);

  // What is claimed must not depend on the CPU, so that a stored program fits any.
  if (const std::optional<Layer> middle = claim_middle(visit, layer))
    return run_block(visit, layer, *middle, claim_last(visit, *middle));

  const auto winograd =
      simd::Winograd::best_for(layer.geometry, layer.input_view, layer.weight_view, layer.output_view);
  if (winograd && layer.weight.is_constant() && winograd->cycles() < 0.9 * layer.product_on(layer.input_view).cycles())
    return run_winograd(visit, layer, *winograd);

  run_direct(visit, layer);
}

}  // namespace

void add_convolution_visitors(std::vector<plugin::Visitor>& visitors) {
  visitors.push_back(with_integers({"aten.convolution.default", kFloat32, visit_convolution}));
}

}  // namespace ferrule::cpu
