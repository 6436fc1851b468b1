// Ferrule's own vectorised, threaded kernels.
#include "kernels/simd/elementwise.hpp"
#include "visitors.hpp"

namespace ferrule::cpu {
namespace {

plugin::Backend create(plugin::Host /*host*/, const plugin::Options& /*options*/) {
  plugin::Backend backend{
      .device = "CPU (" + kernels::simd::instruction_set() + ")",
      .flags = FERRULE_PROPAGATES_NAN | FERRULE_TAKES_PLAIN_BUFFERS | FERRULE_FORGETS_RELEASED_CONSTANTS,
      .priority = -100};
  for (const auto add : {add_attention_visitors, add_convolution_visitors, add_elementwise_visitors,
                         add_matrix_visitors, add_movement_visitors, add_reduction_visitors, add_scalar_visitors})
    add(backend.visitors);
  return backend;
}

}  // namespace
}  // namespace ferrule::cpu

FERRULE_PLUGIN("cpu", FERRULE_VERSION, ferrule::cpu::create)
