// Lets a float32 kernel serve an integer node too, by way of scratch memory.
#pragma once

#include <array>
#include <optional>

#include "kernels/simd/quantize.hpp"
#include "kernels/simd/strided_loop.hpp"
#include "visitors.hpp"

namespace ferrule::cpu {

/// Converts a whole tensor between float32 and its stored integers.
struct Conversion {
  Quantization quantization;
  DType dtype;
  int64_t count;

  static Conversion of(Value stored) { return {stored.quantization(), stored.dtype(), stored.element_count()}; }

  void quantize(plugin::Host host, const float* from, std::byte* to) const {
    host.parallel_for(count, simd::kGrain, [&](int64_t begin, int64_t end) {
      simd::quantize(quantization, from + begin, dtype, to + begin * size_of(dtype), end - begin);
    });
  }

  void dequantize(plugin::Host host, const std::byte* from, float* to) const {
    host.parallel_for(count, simd::kGrain, [&](int64_t begin, int64_t end) {
      simd::dequantize(quantization, dtype, from + begin * size_of(dtype), to + begin, end - begin);
    });
  }
};

/// Supplies the step `kernel(inputs, output)` for a node whose tensor arguments are these.
template <size_t Count, class Kernel>
void run_on_floats(Visit& visit, const Node& node, const std::array<Value, Count>& operands, const Kernel& kernel) {
  std::vector<Conversion> conversions;
  int64_t floats = 0;
  for (size_t index = 0; node.is_quantized() && index <= Count; ++index) {
    const Value value = index < Count ? operands[index] : node.output();
    plugin::require(value.is_quantized(), value.name(), " must be quantized too");
    floats += simd::in_whole_lines(conversions.emplace_back(Conversion::of(value)).count);
  }
  visit.run(
      [=, host = visit.host()](const Call& call) {
        std::array<const float*, Count> inputs{};
        auto* next = call.scratch<float>();
        for (size_t index = 0; index < Count; ++index) {
          inputs[index] = conversions.empty() ? call.input<float>(index) : next;
          if (conversions.empty()) continue;
          conversions[index].dequantize(host, call.input<std::byte>(index), next);
          next += simd::in_whole_lines(conversions[index].count);
        }
        kernel(inputs, conversions.empty() ? call.output<float>() : next);
        if (!conversions.empty()) conversions.back().quantize(host, next, call.output<std::byte>());
      },
      floats * sizeof(float));
}

}  // namespace ferrule::cpu
