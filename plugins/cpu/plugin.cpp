// Ferrule's own vectorised, threaded kernels.
#include "kernels/simd/elementwise.hpp"
#include "visitors.hpp"

namespace ferrule::cpu {
namespace {

plugin::Backend create(plugin::Host /*host*/, const plugin::Options& /*options*/) {
  plugin::Backend backend{.device = "CPU (" + kernels::simd::instruction_set() + ")",
                          .flags = FERRULE_PROPAGATES_NAN | FERRULE_TAKES_PLAIN_BUFFERS,
                          .priority = -200};
  add_elementwise_visitors(backend.visitors);
  add_layer_visitors(backend.visitors);
  add_movement_visitors(backend.visitors);
  add_reduction_visitors(backend.visitors);
  return backend;
}

}  // namespace
}  // namespace ferrule::cpu

FERRULE_PLUGIN("cpu", FERRULE_VERSION, ferrule::cpu::create)
