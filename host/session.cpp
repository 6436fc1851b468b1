#include "host/session.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/check.hpp"
#include "host/abi_call.hpp"

namespace ferrule::host {
namespace {

using core::ValueId;

/// The handle is that of the node which the plugin blames, if it does.
std::string describe(const core::Graph& graph, const Task& task, std::optional<uint32_t> handle = {}) {
  const auto first = graph.nodes.begin() + task.nodes.begin;
  const auto end = graph.nodes.begin() + task.nodes.end;
  if (const auto blamed = std::ranges::find(first, end, handle, &core::Node::debug_handle); blamed != end) {
    const core::Origin& origin = graph.origins[blamed->debug_handle];
    return fmt::format("{} failed in node {}", task.backend->name(), origin.describe(origin.name));
  }
  const bool is_partition = task.backend->info().is_graph_backend && end - first > 1;
  return fmt::format("{} failed in {}{}", task.backend->name(), is_partition ? "the partition that starts at " : "",
                     graph.describe(*first));
}

void copy(const std::byte* from, size_t size, std::byte* to) {
  if (from != to) std::copy_n(from, size, to);
}

}  // namespace

TaskContext::TaskContext(const Task& task)
    : inputs(task.inputs.size()), outputs(task.outputs.size()), executable_(&task.executable->abi()) {
  if (executable_->create_context == nullptr) return;
  void* created = nullptr;
  ErrorSlot error;
  error.throw_unless_ok(executable_->create_context(executable_->state, &created, error.abi()));
  context_ = {created, executable_->destroy_context != nullptr ? executable_->destroy_context : +[](void*) {}};
}

void TaskContext::run(void* scratch, std::atomic<bool>& is_cancelled) {
  const auto poll = [](const FerruleCall* call) {
    return static_cast<int32_t>(static_cast<std::atomic<bool>*>(call->host_data)->load());
  };
  const FerruleCall call{sizeof(call),   static_cast<uint32_t>(inputs.size()),
                         inputs.data(),  outputs.size(),
                         outputs.data(), scratch,
                         &is_cancelled,  poll};
  ErrorSlot error;
  error.throw_unless_ok(executable_->run(executable_->state, context_.get(), &call, error.abi()));
}

RunnerState::Buffers& RunnerState::buffers_of(const core::Graph& graph, const core::State& state) {
  const std::string& name = graph[state.input].name;
  if (!states_.contains(name)) states_[name] = {state.initial, core::Buffer::copy_of(state.initial.bytes())};
  core::check(states_[name].current.size() == state.initial.size(), "the state {} changes its size", name);
  return states_[name];
}

void RunnerState::reset() {
  for (const auto& [name, buffers] : states_)
    std::ranges::copy(buffers.initial.bytes(), buffers.current.mutable_data());
}

Session::Session(const Plan& plan, std::shared_ptr<RunnerState> state)
    : plan_(plan),
      graph_(plan.graph()),
      arena_(core::Buffer::allocate(plan.memory.size)),
      is_computed_(graph_.values.size()),
      needs_padding_(graph_.values.size()),
      state_(std::move(state)) {
  for (size_t value = 0; value < graph_.values.size(); ++value)
    addresses_.push_back(home_of(static_cast<ValueId>(value)));
  for (size_t index = 0; index < graph_.states.size(); ++index) {
    RunnerState::Buffers& buffers = *states_.emplace_back(&state_->buffers_of(graph_, graph_.states[index]));
    if (plan.memory.updates_in_place[index].empty() && buffers.next.data() == nullptr)
      buffers.next = core::Buffer::allocate(buffers.current.size());
  }
  std::vector<size_t> known_after(graph_.values.size());
  for (const Task& task : plan.tasks) {
    core::in_context(describe(graph_, task), [&] { contexts_.emplace_back(task); });
    for (const ValueId output : task.outputs) {
      is_computed_[index_of(output)] = true;
      known_after[index_of(output)] = contexts_.size();
    }
    if ((task.backend->abi().flags & FERRULE_TAKES_PLAIN_BUFFERS) != 0) continue;
    for (const ValueId id : task.inputs) needs_padding_[index_of(id)] = true;
    for (const ValueId id : task.outputs) needs_padding_[index_of(id)] = true;
  }
  for (const core::Check& check : graph_.checks) checks_.emplace(known_after[index_of(check.condition)], &check);
}

std::byte* Session::home_of(ValueId id) const {
  if (const auto& constant = graph_[id].constant) return constant->mutable_data();
  return arena_.mutable_data() + plan_.memory.value_offsets[index_of(id)].value_or(0);
}

/// Backends work in the caller's buffers where that is safe, and otherwise on copies in the arena.
void Session::bind(std::span<const Binding> inputs, std::span<const Binding> outputs) {
  const auto is_usable = [&](ValueId id, const Binding& binding) {
    return binding.is_padded || !needs_padding_[index_of(id)];
  };
  for (size_t index = 0; index < inputs.size(); ++index) {
    const ValueId id = graph_.inputs[index];
    const auto is_overwritten_by = [&](const Binding& output) {
      const size_t size = size_of(graph_.outputs[static_cast<size_t>(&output - outputs.data())]);
      return std::less()(output.data, inputs[index].data + size_of(id)) &&
             std::less()(inputs[index].data, output.data + size);
    };
    // An input that is written back must keep its old value for whatever is delivered after it.
    const bool is_direct = is_usable(id, inputs[index]) && std::ranges::none_of(outputs, is_overwritten_by) &&
                           std::ranges::count(graph_.input_writes, index, &core::InputWrite::input) == 0;
    addresses_[index_of(id)] = is_direct ? inputs[index].data : home_of(id);
    copy(inputs[index].data, size_of(id), addresses_[index_of(id)]);
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    const ValueId id = graph_.outputs[index];
    if (is_computed_[index_of(id)])
      addresses_[index_of(id)] = is_usable(id, outputs[index]) ? outputs[index].data : home_of(id);
  }
  for (size_t index = 0; index < states_.size(); ++index) {
    const auto& [input, output, initial] = graph_.states[index];
    addresses_[index_of(input)] = states_[index]->current.mutable_data();
    for (const ValueId id : plan_.memory.updates_in_place[index])
      addresses_[index_of(id)] = addresses_[index_of(input)];
    if (plan_.memory.updates_in_place[index].empty() && plan_.memory.value_offsets[index_of(output)] &&
        is_computed_[index_of(output)])
      addresses_[index_of(output)] = states_[index]->next.mutable_data();
  }
}

void Session::run_task(size_t index) {
  const Task& task = plan_.tasks[index];
  TaskContext& context = contexts_[index];
  const auto address_of = [&](ValueId id) { return addresses_[index_of(id)]; };
  std::ranges::transform(task.inputs, context.inputs.begin(), address_of);
  std::ranges::transform(task.outputs, context.outputs.begin(), address_of);
  try {
    context.run(arena_.mutable_data() + plan_.memory.scratch_offsets[index], state_->is_cancelled);
  } catch (const NodeError& error) {
    if (!state_->is_cancelled) core::fail("{}: {}", describe(graph_, task, error.debug_handle), error.what());
  } catch (const Error& error) {
    if (!state_->is_cancelled) core::fail("{}: {}", describe(graph_, task), error.what());
  }
  core::check(!state_->is_cancelled, "the run was cancelled");
}

/// As early as possible, because what follows a check may fail less clearly on the same input.
void Session::enforce_checks(size_t finished_tasks) const {
  for (auto [entry, end] = checks_.equal_range(finished_tasks); entry != end; ++entry)
    core::check(*addresses_[index_of(entry->second->condition)] != std::byte{}, "{}", entry->second->message);
}

void Session::run(std::span<const Binding> inputs, std::span<const Binding> outputs, Watcher* watcher) {
  state_->is_cancelled = false;
  bind(inputs, outputs);
  enforce_checks(0);
  for (size_t task = 0; task < contexts_.size(); ++task) {
    if (watcher != nullptr) watcher->before(*this, plan_.tasks[task]);
    run_task(task);
    if (watcher != nullptr) watcher->after(*this, plan_.tasks[task]);
    enforce_checks(task + 1);
  }

  const auto deliver = [&](ValueId id, std::byte* to) { copy(addresses_[index_of(id)], size_of(id), to); };
  for (size_t index = 0; index < outputs.size(); ++index) deliver(graph_.outputs[index], outputs[index].data);
  for (const auto& [input, value] : graph_.input_writes) deliver(value, inputs[input].data);
  // One state's new value may be another's old one, so each goes to a second buffer.
  for (size_t index = 0; index < states_.size(); ++index) {
    if (!plan_.memory.updates_in_place[index].empty()) continue;
    deliver(graph_.states[index].output, states_[index]->next.mutable_data());
    std::swap(states_[index]->current, states_[index]->next);
  }
}

std::vector<core::Tensor> Session::run(std::span<const core::Tensor> inputs, Watcher* watcher) {
  const auto bindings_of = [](std::span<const core::Tensor> tensors) {
    std::vector<Binding> bindings;
    for (const core::Tensor& tensor : tensors) bindings.push_back({tensor.buffer.mutable_data(), true});
    return bindings;
  };
  std::vector<core::Tensor> outputs;
  outputs.reserve(graph_.outputs.size());
  for (const ValueId output : graph_.outputs) outputs.push_back(core::Tensor::allocate(graph_[output].type));
  run(bindings_of(inputs), bindings_of(outputs), watcher);
  return outputs;
}

}  // namespace ferrule::host
