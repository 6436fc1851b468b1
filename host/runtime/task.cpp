#include "host/runtime/task.hpp"

#include <set>
#include <utility>

#include "core/data/check.hpp"
#include "core/data/interrupt.hpp"
#include "host/backends/abi_call.hpp"
#include "host/backends/abi_graph.hpp"
#include "host/backends/payloads.hpp"

namespace ferrule::host {
namespace {

/// Empty if there is nothing wrong with it.
std::string fault_of(const FerruleExecutable& executable) {
  if (executable.run == nullptr) return "it supplied nothing to run";
  if (executable.scratch_size <= core::kMaxElements) return "";
  return fmt::format("it asks for {} bytes of scratch memory", executable.scratch_size);
}

/// A plugin that packs a constant for one of its uses may read it as it is for another, so only a sole use counts.
core::ValueIds unreleased_constants(const Backend& backend, const core::Graph& graph, core::NodeRange nodes) {
  core::ValueIds constants;
  std::set<const void*> released = backend.take_released();
  for (size_t node = nodes.begin; node < nodes.end; ++node) {
    for_each_input(graph.nodes[node], [&](core::ValueId input) {
      const std::optional<core::Buffer>& constant = graph[input].constant;
      if (constant && released.erase(constant->data()) == 0) constants.push_back(input);
    });
  }
  return constants;
}

}  // namespace

Task prepare_step(const Backend& backend, const core::Uses& uses, core::NodeRange step) {
  const core::Graph& graph = uses.graph();
  backend.take_released();
  auto executable = std::make_shared<Executable>();
  Claim claim = revisit(backend, uses, step, nullptr, &executable->abi());
  if (const std::string fault = fault_of(executable->abi()); !fault.empty())
    core::fail("{}: {}", graph.describe(graph.nodes[step.begin]), fault);
  return {&backend,
          step,
          std::move(claim.inputs),
          graph.nodes[step.end - 1].outputs,
          std::move(claim.reuses),
          std::move(executable),
          unreleased_constants(backend, graph, step)};
}

Task load_payload(const Backend& backend, const core::Uses& uses, core::NodeRange nodes, const core::Payload& payload) {
  const std::optional<FerruleGraphExecutor>& executor = backend.executor();
  if (!executor || backend.info().execution == Execution::kElsewhere)
    core::fail("it can compile here but not execute; run the program on its device, or name other backends");
  backend.take_released();
  Border border = border_of(uses, nodes);
  AbiGraph abi_graph(uses.graph(), backend.abi_memory());
  const FerrulePayload abi_payload = abi_of(payload);
  auto executable = std::make_shared<Executable>();
  ErrorSlot error;
  const FerruleStatus status =
      executor->load(backend.abi().state, abi_graph.partition(border), &abi_payload, &executable->abi(), error.abi());
  if (status != FERRULE_OK) executable->abi() = {};
  if (status == FERRULE_INCOMPATIBLE) throw Incompatible(error.message());
  error.throw_unless_ok(status);
  if (const std::string fault = fault_of(executable->abi()); !fault.empty()) throw Error(fault);
  return {&backend,
          nodes,
          std::move(border.inputs),
          std::move(border.outputs),
          {},
          std::move(executable),
          unreleased_constants(backend, uses.graph(), nodes)};
}

TaskContext::TaskContext(const Task& task) : executable_(&task.executable->abi()) {
  if (executable_->create_context == nullptr) return;
  void* created = nullptr;
  ErrorSlot error;
  error.throw_unless_ok(executable_->create_context(executable_->state, &created, error.abi()));
  context_ = {created, executable_->destroy_context != nullptr ? executable_->destroy_context : +[](void*) {}};
}

void TaskContext::run(std::span<const void* const> inputs, std::span<void* const> outputs, void* scratch,
                      std::atomic<bool>& is_cancelled) {
  const auto poll = [](const FerruleCall* call) {
    std::atomic<bool>& flag = *static_cast<std::atomic<bool>*>(call->host_data);
    if (core::InterruptScope::poll()) flag = true;
    return static_cast<int32_t>(flag.load());
  };
  const FerruleCall call{sizeof(call),   static_cast<uint32_t>(inputs.size()),
                         inputs.data(),  outputs.size(),
                         outputs.data(), scratch,
                         &is_cancelled,  poll};
  ErrorSlot error;
  error.throw_unless_ok(executable_->run(executable_->state, context_.get(), &call, error.abi()));
}

}  // namespace ferrule::host
