#include "host/executorch/write_pte.hpp"

#include <algorithm>

#include "core/data/interrupt.hpp"
#include "core/generic/problems.hpp"
#include "host/executorch/delegates.hpp"
#include "host/executorch/kernels.hpp"

namespace ferrule::host::executorch {
namespace {

using core::pte::MethodWriter;

Slot copy_of(MethodWriter& method, Slot tensor) {
  const Slot copy = method.tensor(method.type_of(tensor));
  method.call("aten::clone.out", {tensor, method.plain({})}, {copy});
  return copy;
}

/// ExecuTorch has no assertion. But an index that is out of range makes a call fail.
void enforce(MethodWriter& method, Slot condition) {
  const Slot flag = method.view(condition, {1});
  const Slot fails = method.tensor({DType::kBool, {1}});
  const Slot index = method.tensor({DType::kInt64, {1}});
  method.call("aten::logical_not.out", {flag}, {fails});
  method.call("aten::_to_copy.out", {fails, method.plain(false), method.plain({})}, {index});
  method.call("aten::index_select.out", {flag, method.plain(int64_t{0}), index}, {method.tensor({DType::kBool, {1}})});
}

void add_instructions(Tensors& tensors, const core::Lowering& lowering, BackendSet& backends) {
  const core::Graph& graph = lowering.graph;
  core::Problems problems;
  for (const core::Partition& partition : lowering.partitions) {
    if (partition.backend != kernel_library().name) continue;
    // A trial, so that all refusals are known before a delegate's compiler takes its time.
    MethodWriter unused;
    Tensors trial(graph, unused);
    for (size_t index = partition.nodes().begin; index < partition.nodes().end; ++index) {
      try {
        call_kernels(trial, graph.nodes[index]);
      } catch (const Error& error) {
        problems.add(graph.origins[graph.nodes[index].debug_handle], error.what());
      }
    }
  }
  problems.report("a .pte cannot express all of the model");

  const core::Uses uses(graph);
  for (const core::Partition& partition : lowering.partitions) {
    core::check_interrupt();
    if (partition.backend != kernel_library().name) {
      core::in_context(partition.backend,
                       [&] { call_delegate(tensors, backends.get(partition.backend), uses, partition); });
      continue;
    }
    for (size_t index = partition.nodes().begin; index < partition.nodes().end; ++index)
      call_kernels(tensors, graph.nodes[index]);
  }
}

}  // namespace

void check_is_expressible(const core::Model& model) {
  std::vector<std::string> reasons;
  if (model.flow) reasons.emplace_back("it has control flow, or sizes or numbers that depend on data");
  if (model.is_opaque()) reasons.emplace_back("it is a backend's own file, and holds no graph");
  if (!model.complex_inputs.empty() || !model.complex_outputs.empty())
    reasons.emplace_back("it takes or returns complex tensors");
  for (const core::InputWrite& write : model.graph.input_writes)
    reasons.push_back(fmt::format("it writes to its input {}, which ExecuTorch copies",
                                  model.graph[model.graph.inputs[write.input]].name));
  core::check(reasons.empty(), "a .pte cannot express the model:\n  {}", fmt::join(reasons, "\n  "));
}

void write_pte(const core::Lowering& lowering, BackendSet& backends, const std::function<void(core::Parts)>& sink) {
  const core::Graph& graph = lowering.graph;
  MethodWriter method;
  Tensors tensors(graph, method);
  Slots inputs;
  for (const core::ValueId input : graph.inputs) inputs.push_back(tensors[input]);
  for (const core::State& state : graph.states)
    tensors.define(state.input, method.state(graph[state.input].name, {graph[state.input].type, state.initial}));
  add_instructions(tensors, lowering, backends);
  for (const core::Check& check : graph.checks) enforce(method, tensors[check.condition]);

  // A result may be a state's old value, so it is copied before any state gets its new one.
  const auto settled = [&](core::ValueId id) {
    return method.outlives_a_call(tensors[id]) ? copy_of(method, tensors[id]) : tensors[id];
  };
  Slots outputs;
  std::ranges::transform(graph.outputs, std::back_inserter(outputs), settled);
  Slots updates;
  for (const core::State& state : graph.states) updates.push_back(settled(state.output));
  for (size_t index = 0; index < updates.size(); ++index) {
    const Slot state = tensors[graph.states[index].input];
    method.call("aten::copy_", {state, updates[index], method.plain(false)}, {state}, true);
  }
  method.write(inputs, outputs, sink);
}

}  // namespace ferrule::host::executorch
