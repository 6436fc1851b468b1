// Every primitive operator in every dtype, as plain loops: the oracle for other backends, and the last fallback.
#include "kernels/general/visitors.hpp"
#include "visitors.hpp"

namespace ferrule::reference {
namespace {

plugin::Backend create(plugin::Host /*host*/, const plugin::Options& /*options*/) {
  plugin::Backend backend{
      .device = "CPU (plain loops)", .flags = FERRULE_PROPAGATES_NAN | FERRULE_TAKES_PLAIN_BUFFERS, .priority = -300};
  add_elementwise_visitors(backend.visitors);
  add_structure_visitors(backend.visitors);
  kernels::add_general_visitors(backend.visitors);
  return backend;
}

}  // namespace
}  // namespace ferrule::reference

FERRULE_PLUGIN("reference", FERRULE_VERSION, ferrule::reference::create)
