// The acme backend. To teach it an operator, write a visitor and add a row to `create`.
#include <cstdint>
#include <ferrule/plugin.hpp>

namespace {

using ferrule::DType;
using namespace ferrule::plugin;

// A visitor runs first as a dry run, to ask whether it takes the node, and again if the node is placed here.
// Its kernel must capture numbers, never the Node or a Value: those are gone when the visitor returns.
void visit_relu(Visit& visit, const Node& node) {
  const Value self = node.value("self");
  // Any dim order will do here, so taking the one that the input has saves a conversion. The default is C order.
  visit.take(self, self.order());
  visit.give(node.output(), self.order());
  visit.run([count = self.element_count()](const Call& call) {
    const auto* x = call.input<float>(0);
    auto* result = call.output<float>();
    for (int64_t at = 0; at < count; ++at) result[at] = x[at] < 0 ? 0 : x[at];
  });
}

void visit_add(Visit& visit, const Node& node) {
  // A decline leaves the node to the next backend, and `ferrule explain` shows the reason.
  require(node.value("self").shape() == node.value("other").shape(), "it cannot broadcast");
  visit.run([count = node.output().element_count(), host = visit.host()](const Call& call) {
    const auto* x = call.input<float>(0);
    const auto* y = call.input<float>(1);
    auto* result = call.output<float>();
    host.parallel_for(count, /*grain=*/16384, [&](int64_t begin, int64_t end) {
      for (int64_t at = begin; at < end; ++at) result[at] = x[at] + y[at];
    });
  });
}

Backend create(Host /*host*/, const Options& /*options*/) {
  Backend backend;
  backend.flags = FERRULE_PROPAGATES_NAN;
  backend.visitors = {
      {"aten.relu.default", {DType::kFloat32}, visit_relu},
      {"aten.add.Tensor", {DType::kFloat32}, visit_add},
  };
  return backend;
}

}  // namespace

FERRULE_PLUGIN("acme", "0.1.0", create)
