#include "host/conformance/kernel_shapes.hpp"

#include <array>

#include "core/graph/quantization.hpp"
#include "host/conformance/recipes.hpp"

namespace ferrule::conformance {
namespace {

using core::Shape;
using core::Traced;

constexpr std::string_view kConvolution = "aten.convolution.default";

Traced data(CaseMaker& maker, const Shape& shape) { return maker.input(shape, Numbers::kFinite); }

Traced image(CaseMaker& maker, int64_t channels, int64_t side) {
  return data(maker, {1, channels, side + maker.choose().below(2), side + maker.choose().below(2)});
}

/// Square, and padded to keep the size at stride 1.
Traced convolve(CaseMaker& maker, Traced x, int64_t outputs, int64_t width, int64_t groups = 1, int64_t stride = 1) {
  return x.call(kConvolution, {maker.weight({outputs, x.size(1) / groups, width, width}, 0),
                               maker.optional_parameter(outputs), stride, width / 2, 1, false, 0, groups});
}

/// Winograd's method pays from a few dozen channels on: with tiles of 2 by 2 on a small image, and 4 by 4 on a larger.
template <int64_t Channels, int64_t Side>
Traced wide_3x3(CaseMaker& maker) {
  return convolve(maker, image(maker, Channels + maker.choose().among({0, 3}), Side), Channels, 3);
}

template <int64_t Width>
Traced depthwise(CaseMaker& maker) {
  const Traced x = image(maker, maker.choose().among({16, 35}), 17);
  return convolve(maker, x, x.size(1), Width, x.size(1), maker.choose().between(1, 2));
}

Traced depthwise_with_several_filters(CaseMaker& maker) {
  const Traced x = image(maker, 9, 17);
  return convolve(maker, x, x.size(1) * maker.choose().between(2, 3), 3, x.size(1));
}

/// The image in the middle is too large for a cache, so a backend may run the block row by row.
Traced inverted_residual(CaseMaker& maker) {
  const Traced x = image(maker, 4, 32);
  const Traced expanded = convolve(maker, x, 64, 1).call("aten.relu.default");
  return convolve(maker, convolve(maker, expanded, 64, 3, 64).call("aten.relu.default"), 4, 1) + x;
}

template <int64_t Rows, int64_t Depth>
Traced large_linear(CaseMaker& maker) {
  const Traced x = data(maker, {Rows, Depth + maker.choose().below(3)});
  const int64_t columns = maker.choose().among({64, 70});
  return x.call("aten.linear.default", {maker.weight({columns, x.size(1)}, 0), maker.optional_parameter(columns)});
}

/// With groups as language models have them, or one long group.
template <int64_t Rows>
Traced grouped_linear(CaseMaker& maker) {
  const int64_t depth = maker.choose().among({576, 1088});
  const Traced x = maker.input({Rows, depth}, is_float(maker.dtype()) ? Numbers::kFinite : Numbers::kAny);
  const int64_t columns = maker.choose().among({64, 70});
  const int64_t group_size = maker.choose().among<int64_t>({32, 16, 64, depth});
  return maker.builder().call(core::kQuantizedLinear, quantized_linear_on(maker, x, columns, depth / group_size));
}

/// More keys than one block of a running softmax holds.
Traced long_attention(CaseMaker& maker) {
  const int64_t keys = maker.choose().among({131, 260});
  const Traced query = data(maker, {1, 2, keys > 200 ? maker.choose().among<int64_t>({1, 19}) : keys, 16});
  const Traced key = maker.input({1, 2, keys, 16}, Numbers::kSmall);
  const Traced value = maker.input(key.shape(), Numbers::kSmall);
  return query.call("aten.scaled_dot_product_attention.default",
                    {key, value, core::None{}, 0.0, query.size(2) == keys});
}

Traced long_cache(CaseMaker& maker) {
  const Traced query = data(maker, {1, 6, maker.choose().among<int64_t>({1, 1, 37}), 80});
  const Traced key = maker.input({1, 2, 200, 80}, Numbers::kSmall);
  const Traced value = maker.input(key.shape(), Numbers::kSmall);
  const Traced mask = maker.operand({1, 1, query.size(2), 200}, Numbers::kSmall, DType::kBool);
  return query.call("ferrule.cache_attention.default", {key, value, mask, 0.1});
}

/// A batch norm as it is written out, with an activation.
Traced scale_and_shift(CaseMaker& maker) {
  Traced x = image(maker, 19, 9);
  for (const char* target : {"aten.sub.Tensor", "aten.mul.Tensor", "aten.add.Tensor"})
    x = x.call(target, {maker.operand({19, 1, 1}, Numbers::kSmall)});
  return x.call("aten.relu.default");
}

Traced long_columns(CaseMaker& maker) { return data(maker, {512, 130}).call("aten.mean.dim", {core::Ints{0}, false}); }

Traced long_rows(CaseMaker& maker) { return data(maker, {3, maker.choose().among({768, 1031})}); }
Traced long_softmax(CaseMaker& maker) { return long_rows(maker).call("aten._softmax.default", {1, false}); }
Traced long_layer_norm(CaseMaker& maker) {
  const Traced x = long_rows(maker);
  return x.call("aten.layer_norm.default", {Shape{x.size(1)}});
}

}  // namespace

std::span<const KernelShape> kernel_shapes() {
  static constexpr auto kShapes = std::to_array<KernelShape>({
      {kConvolution, "wide_3x3_small_image", wide_3x3<48, 9>},
      {kConvolution, "wide_3x3_large_image", wide_3x3<32, 19>},
      {kConvolution, "depthwise_3", depthwise<3>},
      {kConvolution, "depthwise_5", depthwise<5>},
      {kConvolution, "depthwise_7", depthwise<7>},
      {kConvolution, "depthwise_9", depthwise<9>},
      {kConvolution, "depthwise_multiplier", depthwise_with_several_filters},
      {kConvolution, "inverted_residual", inverted_residual, 6},
      {"aten.linear.default", "one_row", large_linear<1, 2048>},
      {"aten.linear.default", "many_rows", large_linear<50, 300>},
      {core::kQuantizedLinear, "one_row", grouped_linear<1>},
      {core::kQuantizedLinear, "many_rows", grouped_linear<14>},
      {"aten.scaled_dot_product_attention.default", "many_keys", long_attention},
      {"ferrule.cache_attention.default", "many_keys", long_cache},
      {"aten.mul.Tensor", "chain", scale_and_shift, 4},
      {"aten.mean.dim", "long_columns", long_columns},
      {"aten._softmax.default", "long_rows", long_softmax},
      {"aten.layer_norm.default", "long_rows", long_layer_norm},
  });
  return kShapes;
}

}  // namespace ferrule::conformance
