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

std::vector<Reuse> reuses_of(const FerruleExecutable& payload, const Border& border) {
  std::vector<Reuse> reuses;
  for (size_t output = 0; payload.reusable_inputs != nullptr && output < border.outputs.size(); ++output) {
    const int32_t input = payload.reusable_inputs[output];
    core::check(input < std::ssize(border.inputs), "it would reuse input {}, which it does not have", input);
    if (input >= 0) reuses.push_back({border.outputs[output], border.inputs[input]});
  }
  return reuses;
}

}  // namespace

Task prepare_step(const Backend& backend, const core::Uses& uses, core::NodeRange step) {
  const core::Graph& graph = uses.graph();
  backend.take_released();
  auto executable = std::make_shared<Executable>();
  Claim claim = revisit(backend, uses, step, nullptr, &executable->abi());
  if (const std::string fault = fault_of(executable->abi()); !fault.empty())
    core::fail("{}: {}", graph.describe(graph.nodes[step.begin]), fault);
  Task task{&backend,
            step,
            std::move(claim.inputs),
            graph.nodes[step.end - 1].outputs,
            std::move(claim.reuses),
            std::move(executable),
            unreleased_constants(backend, graph, step),
            std::move(claim.on_host)};
  // The host uploads those, and then needs them no more.
  std::erase_if(task.constants, [&](core::ValueId id) { return task.device_for(id) != nullptr; });
  return task;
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
  std::vector<Reuse> reuses = reuses_of(executable->abi(), border);
  return {&backend,
          nodes,
          std::move(border.inputs),
          std::move(border.outputs),
          std::move(reuses),
          std::move(executable),
          unreleased_constants(backend, uses.graph(), nodes)};
}

TaskContext::TaskContext(const Task& task) : executable_(task.is_transfer() ? nullptr : &task.executable->abi()) {
  if (executable_ == nullptr || executable_->create_context == nullptr) return;
  void* created = nullptr;
  ErrorSlot error;
  error.throw_unless_ok(executable_->create_context(executable_->state, &created, error.abi()));
  context_ = {created, executable_->destroy_context != nullptr ? executable_->destroy_context : +[](void*) {}};
}

void TaskContext::run(TaskCall& given) {
  const auto poll = [](const FerruleCall* call) {
    std::atomic<bool>& flag = *static_cast<TaskCall*>(call->host_data)->is_cancelled;
    if (core::InterruptScope::poll()) flag = true;
    return static_cast<int32_t>(flag.load());
  };
  // NOLINTNEXTLINE(bugprone-exception-escape): ending the process beats unwinding through a plugin
  const auto report_time = [](const FerruleCall* call, uint32_t debug_handle, double seconds) noexcept {
    if (seconds >= 0) (*static_cast<TaskCall*>(call->host_data)->node_times)[debug_handle] += seconds;
  };
  const FerruleCall call{.struct_size = sizeof(call),
                         .input_count = static_cast<uint32_t>(given.inputs.size()),
                         .inputs = given.inputs.data(),
                         .output_count = given.outputs.size(),
                         .outputs = given.outputs.data(),
                         .scratch = given.scratch.data,
                         .host_data = &given,
                         .is_cancelled = poll,
                         .input_offsets = given.input_offsets.data(),
                         .output_offsets = given.output_offsets.data(),
                         .scratch_offset = given.scratch.offset,
                         .queue = given.queue,
                         .report_time = given.node_times != nullptr ? +report_time : nullptr};
  ErrorSlot error;
  error.throw_unless_ok(executable_->run(executable_->state, context_.get(), &call, error.abi()));
}

}  // namespace ferrule::host
