#include "host/runtime/runner.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "core/data/check.hpp"
#include "core/data/interrupt.hpp"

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

}  // namespace

Runner::Runner(std::shared_ptr<const Plan> plan) { select(std::move(plan)); }
Runner::Runner(const Plan& plan) : Runner(std::shared_ptr<const Plan>(std::shared_ptr<void>(), &plan)) {}

void Runner::select(std::shared_ptr<const Plan> shared) {
  if (select_recent([&](const Plan& known) { return &known == shared.get(); })) return;
  Recent added{std::move(shared), {}, {}};
  const Plan& plan = *added.plan;
  for (size_t index = 0; index < plan.graph().states.size(); ++index) {
    States::Buffers& buffers =
        *added.states.emplace_back(&states_.buffers_of(plan.graph(), plan.graph().states[index]));
    if ((plan.updates.has_backup || plan.memory.updates_in_place[index].empty()) && buffers.next.data() == nullptr)
      buffers.next = core::Buffer::allocate(buffers.current.size());
  }
  added.contexts.reserve(plan.tasks.size());
  for (const Task& task : plan.tasks) {
    task_inputs_.resize(std::max(task_inputs_.size(), task.inputs.size()));
    task_outputs_.resize(std::max(task_outputs_.size(), task.outputs.size()));
    try {
      added.contexts.emplace_back(task);
    } catch (const Error& error) {
      core::fail("{}: {}", describe(plan.graph(), task), error.what());
    }
  }
  recent_.push_front(std::move(added));
  if (recent_.size() > kRecentPlans) recent_.pop_back();
  has_addresses_ = false;

  // One huge input must not hold its memory for ever. A small arena is not worth the page faults of making it again.
  constexpr size_t kAlwaysKept = size_t{64} << 20U;
  const auto need_of = [](const Recent& entry) { return entry.plan->memory.size; };
  const size_t needed = need_of(*std::ranges::max_element(recent_, {}, need_of));
  if (arena_.size() > std::max(kAlwaysKept, 4 * needed)) make_arena(needed);
  assign_addresses();
}

void Runner::make_arena(size_t size) {
  arena_ = {};  // First, so that the two never count towards the memory limit together.
  arena_ = core::Buffer::allocate(size);
}

void Runner::assign_addresses() {
  if (arena_.data() == nullptr || arena_.size() < plan().memory.size) make_arena(plan().memory.size);
  addresses_.resize(graph().values.size());
  for (size_t value = 0; value < addresses_.size(); ++value) addresses_[value] = home_of(static_cast<ValueId>(value));
  has_addresses_ = true;
}

void Runner::begin_updates() {
  for (size_t index = 0; plan().updates.has_backup && index < current().states.size(); ++index) {
    if (!plan().memory.updates_in_place[index].empty())
      std::ranges::copy(current().states[index]->current.bytes(), current().states[index]->next.mutable_data());
  }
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

std::byte* Runner::home_of(ValueId id) const {
  if (const auto& constant = graph()[id].constant) return constant->mutable_data();
  return arena_.mutable_data() + plan().memory.value_offsets[index_of(id)].value_or(0);
}

/// Backends work in the caller's buffers where that is safe, and otherwise on copies in the arena.
void Runner::bind(std::span<const Binding> inputs, std::span<const Binding> outputs) {
  const auto is_usable = [&](ValueId id, const Binding& binding) {
    return binding.is_padded || !plan().needs_padding[index_of(id)];
  };
  for (size_t index = 0; index < inputs.size(); ++index) {
    const ValueId id = graph().inputs[index];
    const std::span<const std::byte> given(inputs[index].data, size_of(id));
    if (graph()[id].type.dtype == DType::kBool && has_loose_booleans(given)) {
      addresses_[index_of(id)] = home_of(id);
      std::ranges::transform(given, home_of(id), [](std::byte byte) { return std::min(byte, std::byte{1}); });
      continue;
    }
    const auto is_overwritten_by = [&](const Binding& output) {
      return overlap(given, {output.data, size_of(graph().outputs[static_cast<size_t>(&output - outputs.data())])});
    };
    // An input that is written back must keep its old value for whatever is delivered after it.
    const bool is_direct = is_usable(id, inputs[index]) && std::ranges::none_of(outputs, is_overwritten_by) &&
                           std::ranges::count(graph().input_writes, index, &core::InputWrite::input) == 0;
    addresses_[index_of(id)] = is_direct ? inputs[index].data : home_of(id);
    copy(inputs[index].data, size_of(id), addresses_[index_of(id)]);
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    const ValueId id = graph().outputs[index];
    if (plan().is_computed[index_of(id)])
      addresses_[index_of(id)] = is_usable(id, outputs[index]) ? outputs[index].data : home_of(id);
  }
  for (size_t index = 0; index < current().states.size(); ++index) {
    const auto& [input, output, initial] = graph().states[index];
    addresses_[index_of(input)] = current().states[index]->current.mutable_data();
    for (const ValueId id : plan().memory.updates_in_place[index])
      addresses_[index_of(id)] = addresses_[index_of(input)];
    if (plan().memory.updates_in_place[index].empty() && plan().memory.value_offsets[index_of(output)] &&
        plan().is_computed[index_of(output)])
      addresses_[index_of(output)] = current().states[index]->next.mutable_data();
  }
}

void Runner::run_task(size_t index) {
  const Task& task = plan().tasks[index];
  const auto address_of = [&](ValueId id) { return addresses_[index_of(id)]; };
  const auto is_in_place = [&](Reuse reuse) {
    return reuse.is_view && address_of(reuse.input) == address_of(reuse.output);
  };
  // A view that shares its input's buffer has nothing to do.
  if (task.outputs.size() == 1 && std::ranges::any_of(task.reuses, is_in_place) && index != plan().updates.first_task &&
      index != plan().updates.last_task)
    return;
  core::check_interrupt();
  TaskContext& context = current().contexts[index];
  std::ranges::transform(task.inputs, task_inputs_.begin(), address_of);
  std::ranges::transform(task.outputs, task_outputs_.begin(), address_of);
  const auto fail_unless_stopped = [&](const Error& error, std::optional<uint32_t> handle) {
    if (is_cancelled_) return;
    // A task that refuses its inputs, such as an index into a cache, has brought no state up to date.
    if (index == plan().updates.first_task) states_.is_half_updated = false;
    core::fail("{}: {}", describe(graph(), task, handle), error.what());
  };
  if (index == plan().updates.first_task) begin_updates();
  try {
    context.run(std::span(task_inputs_).first(task.inputs.size()), std::span(task_outputs_).first(task.outputs.size()),
                arena_.mutable_data() + plan().memory.scratch_offsets[index], is_cancelled_);
  } catch (const NodeError& error) {
    fail_unless_stopped(error, error.debug_handle);
  } catch (const Error& error) {
    fail_unless_stopped(error, {});
  }
  if (is_cancelled_) {
    is_cancelled_ = false;
    core::check_interrupt();
    core::fail("the run was cancelled");
  }
  if (index == plan().updates.last_task) states_.is_half_updated = false;
}

/// As early as possible, because what follows a check may fail less clearly on the same input.
void Runner::enforce_checks(size_t finished_tasks) const {
  for (auto [entry, end] = plan().checks.equal_range(finished_tasks); entry != end; ++entry)
    core::check(*addresses_[index_of(entry->second->condition)] != std::byte{}, "{}", entry->second->message);
}

void Runner::run_tasks(Watcher* watcher) try {
  has_backup_ = false;
  enforce_checks(0);
  for (size_t task = 0; task < plan().tasks.size(); ++task) {
    if (watcher != nullptr) watcher->before(*this, plan().tasks[task]);
    run_task(task);
    if (watcher != nullptr) watcher->after(*this, plan().tasks[task]);
    enforce_checks(task + 1);
  }
} catch (...) {
  undo_updates();
  throw;
}

void Runner::run(std::span<const Binding> inputs, std::span<const Binding> outputs, Watcher* watcher) {
  states_.check_is_whole();
  if (!has_addresses_) assign_addresses();
  bind(inputs, outputs);
  run_tasks(watcher);

  const auto deliver = [&](ValueId id, std::byte* to) { copy(addresses_[index_of(id)], size_of(id), to); };
  for (size_t index = 0; index < outputs.size(); ++index) deliver(graph().outputs[index], outputs[index].data);
  for (const auto& [input, value] : graph().input_writes) deliver(value, inputs[input].data);
  // One state's new value may be another's old one, so each goes to a second buffer.
  for (size_t index = 0; index < current().states.size(); ++index) {
    if (!plan().memory.updates_in_place[index].empty()) continue;
    deliver(graph().states[index].output, current().states[index]->next.mutable_data());
    std::swap(current().states[index]->current, current().states[index]->next);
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
