// Linear layers on integer weights with a scale for each group, whose input is floats or was quantized as the model
// ran.
#include <functional>

#include "kernels/simd/convert.hpp"
#include "kernels/simd/quantize.hpp"
#include "multiplication.hpp"

namespace ferrule::cpu {
namespace {

/// What is worked out once from a layer's scales or zero points.
struct Summary {
  size_t digest = 0;  ///< A packing of the weight holds them, and the same weight may come with others.
  bool fits_four_bits = true;
};

Summary summary_of(plugin::Host host, const std::optional<Value>& constant) {
  if (!constant) return {};
  return *static_cast<const Summary*>(host.pack(*constant, "cpu summary", sizeof(Summary), [&](void* to) {
    const std::string_view bytes(constant->constant<char>(), constant->byte_count());
    const auto is_small = [](char byte) { return static_cast<uint8_t>(byte + 8) < 16; };
    new (to) Summary{std::hash<std::string_view>()(bytes), std::ranges::all_of(bytes, is_small)};
  }));
}

struct Weights {
  explicit Weights(const Node& node)
      : numbers(node.value("weight")), scales(node.value("scales")), zero_points(node.optional_value("zero_points")) {}

  bool has_four_bits() const { return numbers.dtype() == DType::kUInt8; }
  int64_t depth() const { return numbers.size(1) * (has_four_bits() ? 2 : 1); }
  int64_t group_size() const { return depth() / scales.size(1); }

  /// With each scale and zero point repeated for every run of its group.
  simd::WeightSource source_for(const simd::WeightLayout& layout) const {
    const TensorView view{DType::kInt8, 3, {1, numbers.size(0), depth()}, {0, depth(), 1}};
    simd::WeightSource source{view.at(numbers.constant<std::byte>()), has_four_bits()};
    const ConstantFloats floats(scales);
    const int64_t repeats = group_size() / layout.segment_length;
    source.scales.resize(scales.element_count() * repeats);
    source.zero_points.resize(zero_points ? source.scales.size() : 0);
    const float* const given = floats.data();
    for (int64_t group = 0, count = scales.element_count(); group < count; ++group) {
      std::fill_n(&source.scales[group * repeats], repeats, given[group]);
      if (zero_points)
        std::fill_n(&source.zero_points[group * repeats], repeats, zero_points->constant<int8_t>()[group]);
    }
    return source;
  }

  Value numbers;
  Value scales;
  std::optional<Value> zero_points;
};

simd::Arithmetic arithmetic_for(DType input, const Weights& weights, bool has_small_zero_points,
                                const Settings& settings) {
  using enum simd::Arithmetic;
  if (is_float(input)) return kFloats;
  if (settings.extensions.has_byte_dots)
    return !weights.zero_points || (weights.has_four_bits() && has_small_zero_points) ? kQuads : kPairs;
  const bool has_short_runs =
      weights.group_size() <= simd::kLongestShortRun || weights.group_size() % simd::kLongestShortRun == 0;
  return simd::has_short_quads() && weights.has_four_bits() && !weights.zero_points && has_short_runs ? kShortQuads
                                                                                                      : kPairs;
}

simd::Product product_for(Value input, const Weights& weights, simd::Arithmetic arithmetic) {
  const int64_t depth = weights.depth();
  simd::Product product = simd::product_of(1, input.element_count() / depth, depth, weights.numbers.size(0));
  product.segment_length = arithmetic == simd::Arithmetic::kShortQuads
                               ? std::min(weights.group_size(), simd::kLongestShortRun)
                               : weights.group_size();
  product.segments.resize(depth / product.segment_length);
  for (int64_t at = 0; at < std::ssize(product.segments); ++at) product.segments[at] = at * product.segment_length;
  return product;
}

/// A layer's input as int8 in scratch memory, with a scale and a zero point for each row.
class RoundedRows {
 public:
  explicit RoundedRows(const Node& node)
      : quantizer_{node.output().size(-1), node.number<float>("quant_min"), node.number<float>("quant_max"),
                   node.number<float>("eps")},
        rows_(node.output().element_count() / quantizer_.length) {}

  size_t scratch_size() const {
    return sizeof(float) * simd::in_whole_lines(rows_ + simd::divide_up(rows_ * (quantizer_.length + 1), 4));
  }

  simd::LeftSide operator()(plugin::Host host, const float* input, void* scratch) const {
    auto* const scales = static_cast<float*>(scratch);
    auto* const numbers = reinterpret_cast<int8_t*>(scales + rows_);
    int8_t* const zero_points = numbers + rows_ * quantizer_.length;
    host.parallel_for(rows_, simd::grain_for(quantizer_.length), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const auto choice = quantizer_(input + row * quantizer_.length, numbers + row * quantizer_.length);
        scales[row] = choice.scale;
        zero_points[row] = choice.zero_point;
      }
    });
    return {DType::kInt8, numbers, reinterpret_cast<const uint8_t*>(zero_points), 1, scales, 1};
  }

 private:
  simd::RowQuantizer quantizer_;
  int64_t rows_;
};

/// `rounder` is the ferrule.round_rows in front of the layer, if the step starts with one.
void run_quantized_linear(Visit& visit, const Node& node, const std::optional<Node>& rounder,
                          const Settings& settings) {
  const Value input = rounder ? rounder->value("self") : node.value("input");
  const Weights weights(node);
  for (const std::optional<Value>& value : Operands{weights.numbers, weights.scales, weights.zero_points}) {
    plugin::require(!value || value->is_constant(), "its weight, scales and zero points must be constant");
    if (value) visit.take(*value);
  }
  plugin::require(kUpToFloat32.contains(node.output().dtype()), "it does not compute in float64");
  const ProductEpilogue epilogue = claim_product_epilogue(visit, node);
  const DimOrder order = contiguous_order(epilogue.result.rank());
  const size_t left = visit.take(input);
  const std::optional<Value> input_scales = node.optional_value("input_scales");
  const std::optional<Input> scales = Input::optional(visit, input_scales);
  const std::optional<Input> zero_points = Input::optional(visit, node.optional_value("input_zero_points"));
  const Finisher finisher(visit, epilogue, node.optional_value("bias"), order);
  give_result(visit, epilogue, order);

  const plugin::Host host = visit.host();
  const Summary of_zero_points = visit.is_dry_run() ? Summary{} : summary_of(host, weights.zero_points);
  const simd::Arithmetic arithmetic =
      arithmetic_for(rounder ? DType::kInt8 : input.dtype(), weights, of_zero_points.fits_four_bits, settings);
  const simd::Product product = product_for(input, weights, arithmetic);
  visit.estimate(cycles_in(arithmetic, product));
  if (visit.is_dry_run()) return;

  simd::WeightLayout layout = layout_for(product, weights.has_four_bits() ? simd::Storage::kInt4 : simd::Storage::kInt8,
                                         arithmetic, settings.extensions);
  layout.has_scales = true;
  layout.has_zero_points = weights.zero_points.has_value();
  const std::string name = fmt::format(" by {} {} less {}", name_of(weights.scales.dtype()),
                                       summary_of(host, weights.scales).digest, of_zero_points.digest);
  const std::byte* packed =
      packed_compressed(host, weights.numbers, layout, name, [&] { return weights.source_for(layout); });
  const simd::CompressedMultiplier multiplier(host, product, layout, false);
  const DType dtype = is_float(input.dtype()) ? DType::kFloat32 : input.dtype();
  const auto stride_of = [](const std::optional<Input>& list) { return list && list->view.shape[0] > 1 ? 1 : 0; };
  const std::optional<RoundedRows> rounded(rounder);
  const size_t rounded_size = rounded ? rounded->scratch_size() : 0;
  run_on_floats(
      visit, node, {input, input_scales, node.optional_value("bias"), epilogue.residual, epilogue.gate},
      epilogue.result,
      [=](const Call& call) {
        const simd::LeftSide side{dtype,
                                  call.input(left),
                                  zero_points ? call.input<uint8_t>(zero_points->index) : nullptr,
                                  stride_of(zero_points),
                                  floats_of(scales, call),
                                  stride_of(scales)};
        multiplier(rounded ? (*rounded)(host, call.input<float>(left), call.scratch()) : side, packed,
                   finisher.in(call), call.scratch<std::byte>() + rounded_size, call.output<float>());
      },
      rounded_size + multiplier.scratch_size());
}

void visit_quantized_linear(Visit& visit, const Node& node, const Settings& settings) {
  run_quantized_linear(visit, node, {}, settings);
}

/// Claims the layer that is the rows' only reader, perhaps through a view.
std::optional<Node> claim_layer(Visit& visit, Value rows) {
  const std::optional<Node> next = visit.sole_user(rows);
  const bool has_view = next && next->target() == "aten.view.default" && next->output().rank() > 0 &&
                        next->output().size(-1) == rows.size(-1);
  const std::optional<Node> layer = has_view ? visit.sole_user(next->output()) : next;
  if (!next || !layer || layer->target() != "ferrule.quantized_linear.default") return {};
  const Value input = has_view ? next->output() : rows;
  const Weights weights(*layer);
  if (layer->value("input") != input || layer->optional_value("bias") == input || !weights.numbers.is_constant() ||
      !weights.scales.is_constant() || (weights.zero_points && !weights.zero_points->is_constant()))
    return {};
  if (has_view && !visit.claim(*next)) return {};
  return visit.claim(*layer) ? layer : std::nullopt;
}

void visit_round_rows(Visit& visit, const Node& node, const Settings& settings) {
  if (const std::optional<Node> layer = claim_layer(visit, node.output()))
    return run_quantized_linear(visit, *layer, node, settings);
  const Value self = node.value("self");
  visit.take(self);
  const RoundedRows rounded(node);
  visit.run(
      [=, host = visit.host(), count = self.element_count(), length = self.size(-1)](const Call& call) {
        const simd::LeftSide rows = rounded(host, call.input<float>(0), call.scratch());
        host.parallel_for(count / length, simd::grain_for(length), [&](int64_t begin, int64_t end) {
          for (int64_t row = begin; row < end; ++row) {
            const int8_t* const numbers = static_cast<const int8_t*>(rows.numbers) + row * length;
            std::transform(numbers, numbers + length, call.output<float>() + row * length,
                           [zero = rows.zero_point_of(row), scale = rows.scales[row]](int8_t number) {
                             return static_cast<float>(number - zero) * scale;
                           });
          }
        });
      },
      rounded.scratch_size());
}

void visit_unpack(Visit& visit, const Node& node) {
  visit.take(node.value("self"));
  visit.run([host = visit.host(), count = node.value("self").element_count()](const Call& call) {
    host.parallel_for(count, simd::kGrain, [&](int64_t begin, int64_t end) {
      const auto* const from = call.input<uint8_t>(0);
      auto* const to = call.output<int8_t>();
      for (int64_t at = begin; at < end; ++at) {
        to[2 * at] = static_cast<int8_t>(((from[at] & 15) ^ 8) - 8);
        to[2 * at + 1] = static_cast<int8_t>(((from[at] >> 4) ^ 8) - 8);
      }
    });
  });
}

}  // namespace

void add_quantized_linear_visitors(std::vector<plugin::Visitor>& visitors, const Settings& settings) {
  visitors.push_back({"ferrule.quantized_linear.default", kUpToFloat32 | DTypeSet{DType::kInt8, DType::kUInt8},
                      with_settings(visit_quantized_linear, settings)});
  visitors.push_back({"ferrule.round_rows.default", {DType::kFloat32}, with_settings(visit_round_rows, settings)});
  visitors.push_back({"ferrule.unpack_int4.default", {DType::kUInt8}, visit_unpack});
}

}  // namespace ferrule::cpu
