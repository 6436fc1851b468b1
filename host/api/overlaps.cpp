#include "overlaps.hpp"

#include "core/data/check.hpp"

namespace ferrule {
namespace {

bool overlap(const Tensor& left, const Tensor& right) {
  return host::overlap(address_of(left), Access::impl(left)->type.byte_count(), address_of(right),
                       Access::impl(right)->type.byte_count());
}

}  // namespace

void check_overlaps(const core::Graph& graph, std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  for (const auto& [written, value] : graph.input_writes) {
    const std::string& name = graph[graph.inputs[written]].name;
    for (size_t other = 0; other < inputs.size(); ++other) {
      core::check(other == written || !overlap(inputs[written], inputs[other]),
                  "the model writes to the input {}, so that must not share memory with the input {}", name,
                  graph[graph.inputs[other]].name);
    }
    for (size_t output = 0; output < outputs.size(); ++output) {
      const bool is_same = graph.outputs[output] == value && address_of(outputs[output]) == address_of(inputs[written]);
      core::check(is_same || !overlap(inputs[written], outputs[output]),
                  "the model writes to the input {}, so that must not share memory with output {}", name, output);
    }
  }
}

void check_are_apart(const core::Graph& graph, std::span<const Tensor> outputs) {
  for (size_t second = 1; second < outputs.size(); ++second) {
    for (size_t first = 0; first < second; ++first) {
      const bool is_same =
          graph.outputs[first] == graph.outputs[second] && address_of(outputs[first]) == address_of(outputs[second]);
      core::check(is_same || !overlap(outputs[first], outputs[second]), "outputs {} and {} must not share memory",
                  first, second);
    }
  }
}

}  // namespace ferrule
