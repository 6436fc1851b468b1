#include "host/conformance/state_check.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "host/conformance/answers.hpp"

namespace ferrule::conformance {
namespace {

using Tensors = std::vector<core::Tensor>;

/// The places of an input and of a computed output that have one type.
std::optional<std::pair<size_t, size_t>> find_loop(const host::Plan& plan) {
  const core::Graph& graph = plan.graph();
  for (size_t output = 0; output < graph.outputs.size(); ++output) {
    for (size_t input = 0; input < graph.inputs.size(); ++input) {
      if (plan.is_computed[index_of(graph.outputs[output])] &&
          graph[graph.inputs[input]].type == graph[graph.outputs[output]].type)
        return std::pair(input, output);
    }
  }
  return {};
}

}  // namespace

void check_as_state(const host::Plan& plan, std::span<const core::Tensor> inputs, host::BackendSet& backends,
                    const Judge& judge) {
  const auto loop = find_loop(plan);
  if (!loop) return;
  const auto [input, output] = *loop;
  const auto lowering = std::make_shared<core::Lowering>(*plan.lowering);
  core::Graph& graph = lowering->graph;
  graph.states.push_back({graph.inputs[input], graph.outputs[output], inputs[input].buffer});
  graph.inputs.erase(graph.inputs.begin() + static_cast<ptrdiff_t>(input));
  Tensors others(inputs.begin(), inputs.end());
  others.erase(others.begin() + static_cast<ptrdiff_t>(input));

  const host::Plan with_state = load({lowering, {}}, backends);
  host::Runner runner(with_state);
  host::Runner without_state(plan);
  std::vector<Tensors> kept;  // so that no two calls get the same address by chance
  const auto call = [&](const Tensors& given, std::string_view when) {
    Tensors expected;
    try {
      expected = kept.emplace_back(without_state.run(given));
    } catch (const Error&) {
      return;  // The last result is no valid input, such as a divisor of zero.
    }
    const Tensors actual = kept.emplace_back(runner.run(others));
    if (!are_identical(actual, expected)) judge(given, actual, when);
  };
  const Tensors first(inputs.begin(), inputs.end());
  call(first, "in the first call with state, ");
  // After an even number, a negation would be back where a reset puts it.
  for (const char* when : {"in the second call with state, ", "in the third call with state, "}) {
    Tensors next = first;
    next[input] = kept.back()[output];
    call(next, when);
  }
  runner.states().reset();
  call(first, "after a reset of the state, ");
}

}  // namespace ferrule::conformance
