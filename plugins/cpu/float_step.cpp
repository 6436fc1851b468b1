#include "float_step.hpp"

#include <algorithm>

#include "kernels/simd/convert.hpp"
#include "kernels/simd/quantize.hpp"

namespace ferrule::cpu {
namespace {

/// A tensor and its float32 copy, which is a packed constant or lies in scratch memory.
struct Copy {
  size_t index;
  Conversion conversion;
  int64_t count;
  int64_t offset;
  const float* constant = nullptr;
};

bool needs_a_copy(const Node& node, Value value) {
  if (!node.is_quantized() || value.dtype() == DType::kBool) return simd::is_16_bit_float(value.dtype());
  plugin::require(value.is_quantized(), value.name(), " must be quantized too");
  return true;
}

}  // namespace

Conversion Conversion::of(const Node& node, Value value) {
  if (!node.is_quantized()) return {value.dtype()};
  plugin::require(value.is_quantized(), value.name(), " must be quantized too");
  return {value.dtype(), value.quantization()};
}

void Conversion::read(const void* tensor, int64_t first, int64_t count, float* to) const {
  const std::byte* const from = static_cast<const std::byte*>(tensor) + first * size_of(dtype);
  quantization ? simd::dequantize(*quantization, dtype, from, to, count) : simd::to_floats(dtype, from, count, to);
}

void Conversion::write(const float* from, int64_t first, int64_t count, void* tensor) const {
  std::byte* const to = static_cast<std::byte*>(tensor) + first * size_of(dtype);
  quantization ? simd::quantize(*quantization, from, dtype, to, count) : simd::from_floats(dtype, from, count, to);
}

void run_on_floats(Visit& visit, const Node& node, const Operands& operands, const std::optional<Value>& result,
                   plugin::Kernel kernel, size_t scratch_size) {
  const plugin::Host host = visit.host();
  int64_t floats = 0;
  const auto in_scratch = [&](size_t index, Value value) {
    return Copy{index, Conversion::of(node, value), value.element_count(),
                std::exchange(floats, floats + simd::in_whole_lines(value.element_count()))};
  };
  std::vector<Copy> inputs;
  for (const std::optional<Value>& operand : operands) {
    if (!operand || !needs_a_copy(node, *operand) || visit.is_dry_run()) continue;
    const size_t index = visit.index_of(*operand);
    if (std::ranges::count(inputs, index, &Copy::index) > 0) continue;
    if (!operand->is_constant() || node.is_quantized()) {
      inputs.push_back(in_scratch(index, *operand));
      continue;
    }
    const int64_t count = operand->element_count();
    const void* packed = host.pack(*operand, "cpu floats", count * sizeof(float), [&](void* to) {
      simd::to_floats(operand->dtype(), operand->constant<std::byte>(), count, static_cast<float*>(to));
    });
    inputs.push_back({index, {operand->dtype()}, count, 0, static_cast<const float*>(packed)});
  }
  std::optional<Copy> output;
  if (result && needs_a_copy(node, *result)) output = in_scratch(0, *result);
  if (inputs.empty() && !output) return visit.run(std::move(kernel), scratch_size);

  visit.run(
      [=, kernel = std::move(kernel), pointers = std::vector<const void*>()](const Call& call) mutable {
        auto* const scratch = call.scratch<float>();
        pointers.assign(call.abi()->inputs, call.abi()->inputs + call.abi()->input_count);
        for (const Copy& input : inputs) {
          pointers[input.index] = input.constant != nullptr ? input.constant : scratch + input.offset;
          if (input.constant != nullptr) continue;
          host.parallel_for(input.count, simd::kGrain, [&](int64_t begin, int64_t end) {
            input.conversion.read(call.input(input.index), begin, end - begin, scratch + input.offset + begin);
          });
        }
        void* const results = output ? scratch + output->offset : call.output();
        FerruleCall on_floats = *call.abi();
        on_floats.inputs = pointers.data();
        on_floats.outputs = &results;
        on_floats.scratch = scratch + floats;
        kernel(Call(&on_floats));
        if (!output) return;
        host.parallel_for(output->count, simd::kGrain, [&](int64_t begin, int64_t end) {
          output->conversion.write(scratch + output->offset + begin, begin, end - begin, call.output());
        });
      },
      floats * sizeof(float) + scratch_size);
}

ConstantFloats::ConstantFloats(Value constant) : own_(constant.constant<float>()) {
  if (constant.dtype() == DType::kFloat32) return;
  copy_.resize(constant.element_count());
  simd::to_floats(constant.dtype(), own_, constant.element_count(), copy_.data());
}

}  // namespace ferrule::cpu
