// The acme backend, whose tensors lie in an accelerator's memory. The host allocates that, copies to and from it and
// waits for it, so a kernel only queues its work.
#include <cstdint>
#include <ferrule/plugin.hpp>

#include "accelerator.hpp"

namespace {

using ferrule::DType;
using namespace ferrule::plugin;
using simulation::Accelerator;
using simulation::Queue;

void visit_relu(Visit& visit, const Node& node) {
  visit.allow_reuse(node.output(), node.value("self"));
  visit.run([count = node.output().element_count(), handle = node.debug_handle()](const Call& call) {
    // The call is gone when the work runs, so the work captures its regions.
    call.queue<Queue>().launch(handle,
                               [count, from = call.input_region(0), to = call.output_region()](Accelerator& device) {
                                 const auto* x = device.at<float>(from, count);
                                 auto* result = device.at<float>(to, count);
                                 for (int64_t at = 0; at < count; ++at) result[at] = x[at] < 0 ? 0 : x[at];
                               });
  });
}

void visit_add(Visit& visit, const Node& node) {
  // A decline leaves the node to the next backend, and `ferrule explain` shows the reason.
  require(node.value("self").shape() == node.value("other").shape(), "it cannot broadcast");
  visit.run([count = node.output().element_count(), handle = node.debug_handle()](const Call& call) {
    // A constant is an input like any other: the host has uploaded it, once for all shapes and runners.
    const DeviceRegion left = call.input_region(0);
    const DeviceRegion right = call.input_region(1);
    call.queue<Queue>().launch(handle, [count, left, right, to = call.output_region()](Accelerator& device) {
      const auto* x = device.at<float>(left, count);
      const auto* y = device.at<float>(right, count);
      auto* result = device.at<float>(to, count);
      for (int64_t at = 0; at < count; ++at) result[at] = x[at] + y[at];
    });
  });
}

Backend create(Host /*host*/, const Options& /*options*/) {
  static auto* const accelerator = new Accelerator;  // never deleted, as tensors can outlive every backend
  Backend backend;
  backend.device = "simulated accelerator";
  backend.execution = FERRULE_EXECUTES_EMULATED;  // It is then used only when named. Remove this for real hardware.
  backend.flags = FERRULE_PROPAGATES_NAN;
  backend.memory = accelerator;
  backend.visitors = {
      {"aten.relu.default", {DType::kFloat32}, visit_relu},
      {"aten.add.Tensor", {DType::kFloat32}, visit_add},
  };
  return backend;
}

}  // namespace

FERRULE_PLUGIN("acme", "0.1.0", create)
