// RESIZE samples at rational positions. Where those are not PyTorch's, the node is declined and comes back in parts.
#include <cmath>
#include <numeric>

#include "requantize.hpp"

namespace ferrule::tosa {
namespace {

/// Output pixel i is sampled at (i * step + offset) / unit.
struct Sampling {
  int64_t unit;
  int64_t step;
  int64_t offset;
};

Sampling sampling_of(const Node& node, int64_t dim, bool is_bilinear) {
  const int64_t from = node.value("input").size(dim);
  const int64_t to = node.output().size(dim);
  if (is_bilinear && from == to) return {1, 1, 0};
  if (is_bilinear && node.flag("align_corners")) {
    if (from == 1) return {to, 1, 0};
    require(to > 1, "RESIZE cannot align the corners of one pixel");
    const int64_t common = std::gcd(from - 1, to - 1);
    return {(to - 1) / common, (from - 1) / common, 0};
  }
  const float even = static_cast<float>(from) / static_cast<float>(to);
  const float step =
      node.has("scale_factors") ? static_cast<float>(1 / node.argument("scale_factors").reals[dim - 2]) : even;
  bool agrees = !is_bilinear || std::abs(step - even) <= even * 0x1p-22F;
  for (int64_t pixel = 0; pixel < to && agrees && !is_bilinear; ++pixel)
    agrees = static_cast<int64_t>(static_cast<float>(pixel) * step) == pixel * from / to;
  require(agrees, "RESIZE would sample other positions than PyTorch does");
  // A bilinear resize aligns the pixels' centres. RESIZE rounds to the nearest pixel, where PyTorch rounds down.
  const int64_t common = std::gcd(from, to);
  return {2 * to / common, 2 * from / common, ((is_bilinear ? from : 0) - to) / common};
}

void visit_resize(NodeWriter& tosa, const Node& node) {
  const bool is_bilinear = node.target() == "aten.upsample_bilinear2d.vec";
  const Value value = node.value("input");
  require(value.rank() == 4, "RESIZE takes only 2-D images");
  const DimOrder order = channels_last_order(4);
  const Term input = tosa.take(value, order);
  Ints scale;
  Ints offset;
  Ints border;
  for (const int64_t dim : {2, 3}) {
    const Sampling sampling = sampling_of(node, dim, is_bilinear);
    scale.insert(scale.end(), {sampling.unit, sampling.step});
    offset.push_back(sampling.offset);
    border.push_back((node.output().size(dim) - 1) * sampling.step + sampling.offset -
                     (value.size(dim) - 1) * sampling.unit);
  }
  const auto resize = [&](Term x, Type result) {
    return x.apply(Op::RESIZE, {x.sizes(scale), x.sizes(offset), x.sizes(border)}, {.is_bilinear = is_bilinear},
                   result);
  };
  // RESIZE works out a position's fraction in the tensor's own float type, and bfloat16 has only 8 bits for that.
  const bool is_too_fine = input.type() == Type::BF16 && std::max(scale[0], scale[2]) > 256;
  if (!is_bilinear && !is_too_fine) return tosa.give(node.output(), order, resize(input, input.type()));
  if (!node.is_quantized())
    return tosa.give(node.output(), order, in_float32([&](Term x) { return resize(x, Type::FP32); }, input));

  const auto weight = static_cast<double>(scale[0] * scale[2]);
  const Term sums =
      resize(input, input.type() == Type::INT8 ? Type::INT32 : Type::INT48) + -zero_point_of(node, value) * weight;
  tosa.give(node.output(), order,
            quantize_as(node.output(), sums, {value.quantization().scale() / weight}, weight * reach_of(value)));
}

}  // namespace

std::vector<Row> resize_visitors() {
  return {
      {{"aten.upsample_nearest2d.vec"}, visit_resize, Op::RESIZE, kTosaFloats | kNarrowIntegers},
      {{"aten.upsample_bilinear2d.vec"}, visit_resize, Op::RESIZE, kTosaFloats, true},
  };
}

}  // namespace ferrule::tosa
