#include "host/runtime/runner.hpp"

#include <algorithm>
#include <utility>

#include "core/data/check.hpp"
#include "core/data/interrupt.hpp"

namespace ferrule::host {
namespace {

using core::ValueId;

/// "node conv2d_3 (features.2.conv)" for the one of these nodes that has the handle, or else nothing.
std::string blamed_node(const core::Graph& graph, core::NodeRange nodes, std::optional<uint32_t> handle) {
  const auto end = graph.nodes.begin() + nodes.end;
  const auto blamed = std::ranges::find(graph.nodes.begin() + nodes.begin, end, handle, &core::Node::debug_handle);
  if (blamed == end) return "";
  const core::Origin& origin = graph.origins[blamed->debug_handle];
  return "node " + origin.describe(origin.name);
}

/// The handle is that of the node which the plugin blames, if it does. On a device, that may have been queued earlier.
std::string describe(const core::Graph& graph, const Task& task, std::optional<uint32_t> handle = {}) {
  std::string place =
      blamed_node(graph, {task.backend->device() != nullptr ? 0 : task.nodes.begin, task.nodes.end}, handle);
  if (place.empty()) {
    const bool is_partition = task.backend->info().is_graph_backend && task.nodes.end - task.nodes.begin > 1;
    place = (is_partition ? "the partition that starts at " : "") + graph.describe(graph.nodes[task.nodes.begin]);
  }
  return fmt::format("{} failed in {}", task.backend->name(), place);
}

}  // namespace

Runner::Runner(std::shared_ptr<const Plan> plan) { select(std::move(plan)); }
Runner::Runner(const Plan& plan) : Runner(std::shared_ptr<const Plan>(std::shared_ptr<void>(), &plan)) {}

void Runner::bring_to_front(std::list<Recent>::iterator entry) {
  has_addresses_ = has_addresses_ && entry == recent_.begin();
  recent_.splice(recent_.begin(), recent_, entry);
}

void Runner::forget(std::list<Recent>::iterator entry) {
  places_.erase(entry->plan.get());
  recent_.erase(entry);
}

void Runner::select(std::shared_ptr<const Plan> shared) {
  if (const auto found = places_.find(shared.get()); found != places_.end()) return bring_to_front(found->second);
  Recent added{std::move(shared), {}, {}};
  const Plan& plan = *added.plan;
  for (const core::State& state : plan.graph().states) added.states.push_back(&states_.buffers_of(plan.graph(), state));
  added.contexts.reserve(plan.tasks.size());
  for (const Task& task : plan.tasks) {
    call_.bind(task, [](ValueId /*id*/) { return Address{}; });  // so that a run allocates nothing
    try {
      added.contexts.emplace_back(task);
    } catch (const Error& error) {
      core::fail("{}: {}", describe(plan.graph(), task), error.what());
    }
  }
  recent_.push_front(std::move(added));
  places_[&plan] = recent_.begin();
  if (recent_.size() > recent_limit_) forget(std::prev(recent_.end()));
  has_addresses_ = false;

  try {
    // Looking at all of a flow's plans for each new one would take time that grows with the square of their number.
    if (++added_plans_ % (recent_limit_ / kRecentPlans) == 0) {
      std::vector<const MemoryPlan*> needs;
      needs.reserve(recent_.size());
      for (const Recent& entry : recent_) needs.push_back(&entry.plan->memory);
      arenas_.trim_to(needs);
    }
    assign_addresses();
  } catch (...) {
    // A plan that does not fit must not make the others look small.
    if (recent_.size() > 1) forget(recent_.begin());
    throw;
  }
}

/// Comes before any other work is queued, as a device may drop what follows a failure.
void Runner::back_up_states() {
  for (size_t index = 0; plan().updates.has_backup && index < current().states.size(); ++index) {
    const States::Buffers& buffers = *current().states[index];
    if (!plan().memory.updates_in_place[index].empty())
      queues_.copy(buffers.current.address, buffers.next.address, buffers.current.size);
  }
}

void Runner::begin_updates() {
  has_backup_ = plan().updates.has_backup;
  states_.is_half_updated = true;
}

void Runner::undo_updates() {
  if (!has_backup_) return;
  for (size_t index = 0; index < current().states.size(); ++index) {
    if (!plan().memory.updates_in_place[index].empty())
      std::swap(current().states[index]->current, current().states[index]->next);
  }
  states_.is_half_updated = false;
}

void Runner::stop_if_cancelled() {
  if (!is_cancelled_) return;
  is_cancelled_ = false;
  core::check_interrupt();
  core::fail("the run was cancelled");
}

void Runner::run_task(size_t index, NodeTimes* node_times) {
  const Task& task = plan().tasks[index];
  if (task.is_transfer()) {
    const ValueId copy = task.outputs.front();
    if (!is_given_[index_of(copy)]) queues_.copy(address_of(task.inputs.front()), address_of(copy), size_of(copy));
    return;
  }
  const auto is_in_place = [&](Reuse reuse) {
    return reuse.is_view && address_of(reuse.input) == address_of(reuse.output);
  };
  // A view that shares its input's buffer has nothing to do.
  if (task.outputs.size() == 1 && std::ranges::any_of(task.reuses, is_in_place) && index != plan().updates.first_task &&
      index != plan().updates.last_task)
    return;
  core::check_interrupt();
  const Device* const device = task.backend->device();
  const auto is_on_host = [&](ValueId id) { return address_of(id).device == nullptr && !plan().value_of(id).constant; };
  if (device == nullptr || (!task.on_host.empty() && std::ranges::any_of(task.inputs, is_on_host)))
    queues_.wait_for_host();
  if (index == plan().updates.first_task) begin_updates();
  call_.bind(task, [&](ValueId id) { return address_of(id); });
  const auto [arena, offset] = plan().memory.scratch[index];
  call_.scratch = arena_starts_[arena] + offset;
  call_.node_times = node_times;
  call_.queue = nullptr;
  if (device != nullptr) {
    core::NodeRange& queued = queued_nodes_[device];
    queued = {queued.end == 0 || !queues_.is_busy(*device) ? task.nodes.begin : queued.begin, task.nodes.end};
    call_.queue = queues_.for_work(*device, std::ranges::any_of(task.outputs, is_on_host));
  }
  const auto fail_unless_stopped = [&](const Error& error, std::optional<uint32_t> handle) {
    if (is_cancelled_) return;
    // A task that refuses its inputs, such as an index into a cache, has brought no state up to date.
    if (index == plan().updates.first_task && device == nullptr) states_.is_half_updated = false;
    core::fail("{}: {}", describe(graph(), task, handle), error.what());
  };
  try {
    current().contexts[index].run(call_);
  } catch (const NodeError& error) {
    fail_unless_stopped(error, error.debug_handle);
  } catch (const Error& error) {
    fail_unless_stopped(error, {});
  }
  stop_if_cancelled();
  if (index == plan().updates.last_task && queued_nodes_.empty()) states_.is_half_updated = false;
}

/// As early as possible, because what follows a check may fail less clearly on the same input.
void Runner::enforce_checks(size_t finished_tasks) {
  for (auto [entry, end] = plan().checks.equal_range(finished_tasks); entry != end; ++entry) {
    queues_.wait_for_host();
    const Address condition = address_of(plan().locations.find(entry->second->condition, nullptr));
    core::check(*condition.bytes() != std::byte{}, "{}", entry->second->message);
  }
}

void Runner::run_tasks(Watcher* watcher) {
  enforce_checks(0);
  for (size_t index = 0; index < plan().tasks.size(); ++index) {
    if (watcher == nullptr) {
      run_task(index, nullptr);
    } else {
      const Task& task = plan().tasks[index];
      watcher->before(*this, task);
      run_task(index, watcher->node_times(task));
      queues_.wait();
      watcher->after(*this, task);
    }
    enforce_checks(index + 1);
  }
}

std::string Runner::describe_failure(const QueueError& error) const {
  const auto found = queued_nodes_.find(error.device);
  if (found == queued_nodes_.end() || found->second.end == 0) return error.what();
  const auto [begin, end] = found->second;
  std::string place = blamed_node(graph(), {0, end}, error.debug_handle);
  if (place.empty()) {
    place = graph().describe(graph().nodes[begin]);
    if (end - begin > 1) place = fmt::format("the work from {} to {}", place, graph().describe(graph().nodes[end - 1]));
  }
  return fmt::format("{} failed in {}: {}", error.device->name, place, error.reason.what());
}

void Runner::run(std::span<const Binding> inputs, std::span<const Binding> outputs, Watcher* watcher) {
  states_.check_is_whole();
  if (!has_addresses_) assign_addresses();
  has_backup_ = false;
  for (auto& [device, nodes] : queued_nodes_) nodes = {};
  try {
    back_up_states();
    bind(inputs, outputs);
    run_tasks(watcher);
    // A caller's input must not be written back from work that failed.
    if (!graph().input_writes.empty()) queues_.wait();
    deliver(inputs, outputs);
  } catch (const QueueError& error) {
    queues_.drain();
    undo_updates();
    throw Error(describe_failure(error));
  } catch (...) {
    queues_.drain();
    undo_updates();
    throw;
  }
  states_.is_half_updated = false;
}

std::vector<core::Tensor> Runner::run(std::span<const core::Tensor> inputs, Watcher* watcher) {
  const auto bindings_of = [](std::span<const core::Tensor> tensors) {
    std::vector<Binding> bindings;
    for (const core::Tensor& tensor : tensors) bindings.push_back({tensor.buffer.mutable_data(), true});
    return bindings;
  };
  std::vector<core::Tensor> outputs;
  outputs.reserve(graph().outputs.size());
  for (const ValueId output : graph().outputs) outputs.push_back(core::Tensor::allocate(graph()[output].type));
  run(bindings_of(inputs), bindings_of(outputs), watcher);
  return outputs;
}

}  // namespace ferrule::host
