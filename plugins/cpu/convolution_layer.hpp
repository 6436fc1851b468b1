// What the ways to run a convolution of floats share.
#pragma once

#include <algorithm>

#include "kernels/simd/convolution.hpp"
#include "kernels/simd/copy.hpp"
#include "kernels/simd/depthwise.hpp"
#include "kernels/simd/padding.hpp"
#include "layer.hpp"

namespace ferrule::cpu {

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

  /// For run_on_floats.
  Operands operands() const { return {input, unless_constant(weight), node.optional_value("bias"), epilogue.residual}; }
  Finisher finisher(Visit& visit) const { return {visit, epilogue, node.optional_value("bias"), order}; }
  TensorView filters() const { return simd::filters_of(geometry, weight_view); }
  simd::Depthwise depthwise() const { return {geometry, input_view, weight_view, output_view}; }
  simd::Product product_on(const TensorView& image) const {
    return simd::product_of(geometry, image, weight_view, output_view);
  }
};

inline Packed packed_taps(Visit& visit, const Layer& layer, size_t weight) {
  return {visit,
          layer.weight,
          weight,
          "cpu depthwise",
          layer.weight.element_count() * sizeof(float),
          [copy = simd::StridedCopy(float_view_of(layer.weight, layer.weight.order()),
                                    float_view_of(layer.weight, {1, 2, 3, 0})),
           host = visit.host()](const float* from, float* to) { copy(host, from, to); }};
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

inline bool fits_sliding(const Node& node) {
  return (node.value("weight").size(2) - 1) * node.integers("dilation")[0] < simd::SlidingDepthwise::kLargestSpan;
}

/// Takes the layer together with a depthwise convolution behind it, if that pays. The answer does not depend on the
/// CPU, so that a stored program fits any.
bool visit_block(Visit& visit, const Layer& first);

}  // namespace ferrule::cpu
