#include "host/runtime/runner.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>
#include <utility>

#include "core/data/check.hpp"
#include "core/data/interrupt.hpp"
#include "core/graph/work.hpp"
#include "host/backends/abi_call.hpp"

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

/// NumPy and PyTorch take any byte but 0 for true, and kernels expect 1.
bool has_loose_booleans(std::span<const std::byte> bytes) {
  return std::accumulate(bytes.begin(), bytes.end(), std::byte{}, std::bit_or()) > std::byte{1};
}

/// A copy of the states that are updated in place lets a call that stops leave them as they were. It must cost next
/// to nothing beside the call, which rules out the cache of a language model.
bool is_backup_cheap(const Plan& plan) {
  constexpr double kAlwaysCheap = 1 << 10;
  constexpr double kNeverCheap = 1 << 24;
  constexpr double kCyclesForEachByte = 16;  // The copy then takes about 1% of the time.
  const core::Graph& graph = plan.graph();
  size_t bytes = 0;
  for (const core::ValueIds& chain : plan.memory.updates_in_place)
    bytes += chain.empty() ? 0 : graph[chain.front()].type.byte_count();
  if (bytes == 0) return false;
  double cycles = 0;
  for (const core::Node& node : graph.nodes) cycles += nominal_cycles_of(graph, node);
  return static_cast<double>(bytes) <= std::clamp(cycles / kCyclesForEachByte, kAlwaysCheap, kNeverCheap);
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

RunnerState::Buffers& RunnerState::buffers_of(const core::Graph& graph, const core::State& state) {
  const std::string& name = graph[state.input].name;
  if (!states_.contains(name)) states_[name] = {state.initial, core::Buffer::copy_of(state.initial.bytes())};
  core::check(states_[name].current.size() == state.initial.size(), "the state {} changes its size", name);
  return states_[name];
}

void RunnerState::reset() {
  for (const auto& [name, buffers] : states_)
    std::ranges::copy(buffers.initial.bytes(), buffers.current.mutable_data());
  is_half_updated = false;
}

void RunnerState::check_is_whole() const {
  core::check(!is_half_updated,
              "an earlier call stopped when it had updated only part of the model's state; reset that first");
}

Runner::Runner(const Plan& plan, std::shared_ptr<RunnerState> state)
    : plan_(plan),
      graph_(plan.graph()),
      arena_(core::Buffer::allocate(plan.memory.size)),
      is_computed_(graph_.values.size()),
      needs_padding_(graph_.values.size()),
      state_(std::move(state)),
      backs_up_(is_backup_cheap(plan)) {
  for (size_t value = 0; value < graph_.values.size(); ++value)
    addresses_.push_back(home_of(static_cast<ValueId>(value)));
  for (size_t index = 0; index < graph_.states.size(); ++index) {
    RunnerState::Buffers& buffers = *states_.emplace_back(&state_->buffers_of(graph_, graph_.states[index]));
    if ((backs_up_ || plan.memory.updates_in_place[index].empty()) && buffers.next.data() == nullptr)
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
  find_updates();
}

void Runner::find_updates() {
  const std::vector<core::ValueIds>& chains = plan_.memory.updates_in_place;
  std::set<ValueId> in_states;
  for (const core::ValueIds& chain : chains) in_states.insert(chain.begin(), chain.end());
  const bool are_all_in_place = std::ranges::none_of(chains, &core::ValueIds::empty);
  for (size_t task = 0; task < plan_.tasks.size(); ++task) {
    if (std::ranges::none_of(plan_.tasks[task].outputs, [&](ValueId id) { return in_states.contains(id); })) continue;
    first_update_ = std::min(first_update_, task);
    if (are_all_in_place) last_update_ = task;
  }
}

void Runner::begin_updates() {
  for (size_t index = 0; backs_up_ && index < states_.size(); ++index) {
    if (!plan_.memory.updates_in_place[index].empty())
      std::ranges::copy(states_[index]->current.bytes(), states_[index]->next.mutable_data());
  }
  has_backup_ = backs_up_;
  state_->is_half_updated = true;
}

void Runner::undo_updates() {
  if (!has_backup_) return;
  for (size_t index = 0; index < states_.size(); ++index) {
    if (!plan_.memory.updates_in_place[index].empty()) std::swap(states_[index]->current, states_[index]->next);
  }
  state_->is_half_updated = false;
}

std::byte* Runner::home_of(ValueId id) const {
  if (const auto& constant = graph_[id].constant) return constant->mutable_data();
  return arena_.mutable_data() + plan_.memory.value_offsets[index_of(id)].value_or(0);
}

/// Backends work in the caller's buffers where that is safe, and otherwise on copies in the arena.
void Runner::bind(std::span<const Binding> inputs, std::span<const Binding> outputs) {
  const auto is_usable = [&](ValueId id, const Binding& binding) {
    return binding.is_padded || !needs_padding_[index_of(id)];
  };
  for (size_t index = 0; index < inputs.size(); ++index) {
    const ValueId id = graph_.inputs[index];
    const std::span<const std::byte> given(inputs[index].data, size_of(id));
    if (graph_[id].type.dtype == DType::kBool && has_loose_booleans(given)) {
      addresses_[index_of(id)] = home_of(id);
      std::ranges::transform(given, home_of(id), [](std::byte byte) { return std::min(byte, std::byte{1}); });
      continue;
    }
    const auto is_overwritten_by = [&](const Binding& output) {
      return overlap(given, {output.data, size_of(graph_.outputs[static_cast<size_t>(&output - outputs.data())])});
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

void Runner::run_task(size_t index) {
  const Task& task = plan_.tasks[index];
  TaskContext& context = contexts_[index];
  const auto address_of = [&](ValueId id) { return addresses_[index_of(id)]; };
  std::ranges::transform(task.inputs, context.inputs.begin(), address_of);
  std::ranges::transform(task.outputs, context.outputs.begin(), address_of);
  const auto fail_unless_stopped = [&](const Error& error, std::optional<uint32_t> handle) {
    if (state_->is_cancelled) return;
    // A task that refuses its inputs, such as an index into a cache, has brought no state up to date.
    if (index == first_update_) state_->is_half_updated = false;
    core::fail("{}: {}", describe(graph_, task, handle), error.what());
  };
  core::check_interrupt();
  if (index == first_update_) begin_updates();
  try {
    context.run(arena_.mutable_data() + plan_.memory.scratch_offsets[index], state_->is_cancelled);
  } catch (const NodeError& error) {
    fail_unless_stopped(error, error.debug_handle);
  } catch (const Error& error) {
    fail_unless_stopped(error, {});
  }
  if (state_->is_cancelled) {
    state_->is_cancelled = false;
    core::check_interrupt();
    core::fail("the run was cancelled");
  }
  if (index == last_update_) state_->is_half_updated = false;
}

/// As early as possible, because what follows a check may fail less clearly on the same input.
void Runner::enforce_checks(size_t finished_tasks) const {
  for (auto [entry, end] = checks_.equal_range(finished_tasks); entry != end; ++entry)
    core::check(*addresses_[index_of(entry->second->condition)] != std::byte{}, "{}", entry->second->message);
}

void Runner::run_tasks(Watcher* watcher) try {
  has_backup_ = false;
  enforce_checks(0);
  for (size_t task = 0; task < contexts_.size(); ++task) {
    if (watcher != nullptr) watcher->before(*this, plan_.tasks[task]);
    run_task(task);
    if (watcher != nullptr) watcher->after(*this, plan_.tasks[task]);
    enforce_checks(task + 1);
  }
} catch (...) {
  undo_updates();
  throw;
}

void Runner::run(std::span<const Binding> inputs, std::span<const Binding> outputs, Watcher* watcher) {
  state_->check_is_whole();
  bind(inputs, outputs);
  run_tasks(watcher);

  const auto deliver = [&](ValueId id, std::byte* to) { copy(addresses_[index_of(id)], size_of(id), to); };
  for (size_t index = 0; index < outputs.size(); ++index) deliver(graph_.outputs[index], outputs[index].data);
  for (const auto& [input, value] : graph_.input_writes) deliver(value, inputs[input].data);
  // One state's new value may be another's old one, so each goes to a second buffer.
  for (size_t index = 0; index < states_.size(); ++index) {
    if (!plan_.memory.updates_in_place[index].empty()) continue;
    deliver(graph_.states[index].output, states_[index]->next.mutable_data());
    std::swap(states_[index]->current, states_[index]->next);
  }
  state_->is_half_updated = false;
}

std::vector<core::Tensor> Runner::run(std::span<const core::Tensor> inputs, Watcher* watcher) {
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
