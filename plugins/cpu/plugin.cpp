// Ferrule's own vectorised, threaded kernels.
#include <algorithm>
#include <cctype>

#include "kernels/general/visitors.hpp"
#include "kernels/simd/elementwise.hpp"
#include "visitors.hpp"

namespace ferrule::cpu {
namespace {

std::string in_lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

simd::Extensions extensions_of(const std::string& option) {
  if (option == "auto") return simd::Extensions::of_this_cpu();
  if (option == "none") return {};
  if (option == "emulated") return {true, true, true};
  throw Error("cpu.extensions must be auto, none or emulated, not '" + option + "'");
}

bool asks_for_bfloat16(const std::string& option) {
  if (option == "fp32" || option == "float32") return false;
  if (option == "bf16" || option == "bfloat16") return true;
  throw Error("cpu.precision must be fp32 or bf16, not '" + option + "'");
}

std::string device_with(const simd::Extensions& extensions) {
  std::string features = simd::instruction_set();
  if (extensions.has_byte_dots) features += ", int8 dot products";
  if (extensions.has_bfloat16_dots) features += ", bfloat16 dot products";
  return "CPU (" + features + (extensions.is_emulated ? ", both emulated)" : ")");
}

plugin::Backend create(plugin::Host /*host*/, const plugin::Options& options) {
  const simd::Extensions extensions = extensions_of(in_lower_case(options.at("extensions")));
  const Settings settings{extensions,
                          asks_for_bfloat16(in_lower_case(options.at("precision"))) && extensions.has_bfloat16_dots};
  plugin::Backend backend{
      .device = device_with(extensions),
      .flags = FERRULE_PROPAGATES_NAN | FERRULE_TAKES_PLAIN_BUFFERS | FERRULE_FORGETS_RELEASED_CONSTANTS,
      .precision = settings.rounds_to_bfloat16 ? DType::kBFloat16 : DType::kFloat32,
      .priority = -100};
  for (const auto add :
       {add_attention_visitors, add_elementwise_visitors, add_movement_visitors, add_reduction_visitors,
        add_rotary_visitors, add_indexing_visitors, add_map_visitors, add_ordering_visitors, add_picking_visitors,
        add_sampling_visitors, kernels::add_general_visitors})
    add(backend.visitors);
  for (const auto add : {add_convolution_visitors, add_matrix_visitors, add_quantized_linear_visitors})
    add(backend.visitors, settings);
  return backend;
}

}  // namespace
}  // namespace ferrule::cpu

FERRULE_PLUGIN("cpu", FERRULE_VERSION, ferrule::cpu::create,
               {{"precision", "fp32", "bf16 rounds the factors of float32 layers to bfloat16, where that is faster",
                 FERRULE_OPTION_LOAD_TIME},
                {"extensions", "auto",
                 "for tests: none shuns the dot-product instructions, and emulated spells them out",
                 FERRULE_OPTION_LOAD_TIME}})
