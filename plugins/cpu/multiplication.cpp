#include "multiplication.hpp"

namespace ferrule::cpu {
namespace {

/// None for float32. Segments of odd length, as in a picture's first layer, would be mostly padding.
std::optional<simd::WeightLayout> narrow_layout(const simd::Product& product, Value weight, const Settings& settings) {
  if (!weight.is_constant() || product.depth() == 0 ||
      (product.segments.size() > 1 && product.segment_length % 2 != 0) ||
      (weight.dtype() == DType::kFloat32 && !settings.rounds_to_bfloat16))
    return {};
  if (weight.dtype() == DType::kFloat16)
    return layout_for(product, simd::Storage::kFloat16, simd::Arithmetic::kFloats, settings.extensions);
  const auto arithmetic =
      settings.extensions.has_bfloat16_dots ? simd::Arithmetic::kBFloat16Pairs : simd::Arithmetic::kFloats;
  return layout_for(product, simd::Storage::kBFloat16, arithmetic, settings.extensions);
}

}  // namespace

double cycles_of(const simd::Product& product, Value weight, const Settings& settings) {
  const std::optional<simd::WeightLayout> layout = narrow_layout(product, weight, settings);
  return layout ? cycles_in(layout->arithmetic, product) : product.cycles() + packing_cycles(weight);
}

const std::byte* packed_compressed(plugin::Host host, Value weight, const simd::WeightLayout& layout,
                                   const std::string& name, const std::function<simd::WeightSource()>& source) {
  return static_cast<const std::byte*>(
      host.pack(weight, "cpu words" + layout.name() + name, layout.size(),
                [&](void* packed) { simd::pack(host, layout, source(), static_cast<std::byte*>(packed)); }));
}

Multiplication::Multiplication(Visit& visit, const simd::Product& product, Value weight, const TensorView& right,
                               const Settings& settings) {
  const plugin::Host host = visit.host();
  if (const std::optional<simd::WeightLayout> layout = narrow_layout(product, weight, settings)) {
    const auto source = [&] { return simd::WeightSource{right.at(weight.constant<std::byte>())}; };
    narrow_ = {packed_compressed(host, weight, *layout, layout_text(right), source), {host, product, *layout, false}};
  } else {
    wide_ = {Packed::panels(visit, weight, visit.index_of(weight), right), {host, product}};
  }
}

size_t Multiplication::scratch_floats() const {
  if (narrow_) return simd::in_whole_lines(static_cast<int64_t>(narrow_->multiplier.scratch_size() / sizeof(float)));
  return wide_ ? wide_->weights.scratch_floats() : 0;
}

void Multiplication::operator()(const Call& call, const float* left, const simd::Finish& finish, float* output) const {
  if (wide_) wide_->multiplier(left, wide_->weights.in(call), finish, output);
  if (narrow_) narrow_->multiplier({.numbers = left}, narrow_->weights, finish, call.scratch<std::byte>(), output);
}

}  // namespace ferrule::cpu
