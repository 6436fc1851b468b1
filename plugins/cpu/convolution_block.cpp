// A depthwise convolution together with its neighbours, so that the images between them stay in the cache.
#include "convolution_layer.hpp"

namespace ferrule::cpu {
namespace {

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
  Operands operands{first.input};
  std::vector<Stage> stages;
  for (const Layer* layer : {&first, &middle, last ? &*last : nullptr}) {
    if (layer == nullptr) continue;
    const size_t weight = visit.take(layer->weight, layer->weight.order());
    const Finisher finisher = layer->finisher(visit);
    operands.insert(operands.end(), {layer->node.optional_value("bias"), layer->epilogue.residual});
    const simd::Product product = layer->product_on(layer == &first ? image.view() : layer->input_view);
    cycles += layer == &middle ? middle.depthwise().cycles() : product.cycles();
    if (visit.is_dry_run()) continue;
    stages.push_back(layer == &middle ? Stage{packed_taps(visit, middle, weight), finisher, {}}
                                      : Stage{Packed::panels(visit, layer->weight, weight, layer->filters()), finisher,
                                              simd::Multiplier(visit.host(), product)});
  }
  visit.estimate(cycles);
  if (visit.is_dry_run()) return;

  const simd::Depthwise depthwise = middle.depthwise();
  const simd::SlidingDepthwise sliding(visit.host(), depthwise, cycles);
  run_on_floats(
      visit, first.node, operands, end.result,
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
  constexpr int64_t kMostWeights = 16384;
  return node.target() == "aten.convolution.default" && !node.flag("transposed") &&
         node.value("weight").is_constant() && node.value("weight").element_count() <= kMostWeights;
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

}  // namespace

bool visit_block(Visit& visit, const Layer& first) {
  const std::optional<Layer> middle = claim_middle(visit, first);
  if (middle) run_block(visit, first, *middle, claim_last(visit, *middle));
  return middle.has_value();
}

}  // namespace ferrule::cpu
