// The part of the runner that says where each value lies in a call. Backends work in the caller's buffers where that is
// safe, and otherwise on copies in the arenas.
#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "host/runtime/runner.hpp"

namespace ferrule::host {
namespace {

using core::ValueId;

/// NumPy and PyTorch take any byte but 0 for true, and kernels expect 1.
bool has_loose_booleans(std::span<const std::byte> bytes) {
  return std::accumulate(bytes.begin(), bytes.end(), std::byte{}, std::bit_or()) > std::byte{1};
}

}  // namespace

void Runner::assign_addresses() {
  arenas_.fit(plan().memory, arena_starts_);
  for (size_t index = 0; index < current().states.size(); ++index) {
    states_.move(*current().states[index], plan().locations.device_of(graph().states[index].input),
                 plan().updates.has_backup || plan().memory.updates_in_place[index].empty());
  }
  addresses_.resize(plan().locations.count());
  is_given_.assign(addresses_.size(), false);
  for (size_t value = 0; value < addresses_.size(); ++value) addresses_[value] = home_of(static_cast<ValueId>(value));
  has_addresses_ = true;
}

Address Runner::home_of(ValueId id) const {
  if (const auto& constant = plan().value_of(id).constant)
    return plan().locations.device_of(id) == nullptr ? on_host(constant->data())
                                                     : plan().uploaded_constants.at(id).address;
  const auto [arena, offset] = plan().memory.values[index_of(id)].value_or(MemoryPlan::Place{});
  return arena_starts_[arena] + offset;
}

/// A value that only transfers touch can lie in any memory.
bool Runner::can_work_in(ValueId id, const Binding& binding) const {
  return (binding.device == plan().locations.device_of(id) || !plan().is_worked_on[index_of(id)]) &&
         (binding.is_padded || !plan().needs_padding[index_of(id)]);
}

/// Forgets where the last call had the value and its copies.
void Runner::send_home(ValueId value) {
  for (const MemoryPlan::Arena& arena : plan().memory.arenas) {
    const ValueId id = plan().locations.find(value, arena.device);
    if (id == core::kNoValue) continue;
    addresses_[index_of(id)] = home_of(id);
    is_given_[index_of(id)] = false;
  }
}

void Runner::bind_input(ValueId id, const Binding& binding, bool may_be_direct) {
  const size_t size = size_of(id);
  Address& address = addresses_[index_of(id)];
  if (binding.device == nullptr && graph()[id].type.dtype == DType::kBool && has_loose_booleans({binding.data, size})) {
    std::transform(binding.data, binding.data + size, address.bytes(),
                   [](std::byte byte) { return std::min(byte, std::byte{1}); });
    return;
  }
  if (may_be_direct && can_work_in(id, binding)) address = binding.address();
  queues_.copy(binding.address(), address, size);
  const ValueId copy = plan().locations.find(id, binding.device);
  if (copy == id || copy == core::kNoValue || !may_be_direct || !can_work_in(copy, binding)) return;
  addresses_[index_of(copy)] = binding.address();
  is_given_[index_of(copy)] = true;
}

void Runner::bind_output(ValueId id, const Binding& binding) {
  for (const ValueId form : {id, plan().locations.find(id, nullptr)}) {
    if (plan().is_computed[index_of(form)] && can_work_in(form, binding))
      addresses_[index_of(form)] = binding.address();
  }
}

/// A view's task copies unless both of its sides have one address, so any of them may stay at home. But a view may lie
/// in an input only if its source does, or that copy would write to the input.
void Runner::bind_views(std::span<const Binding> inputs, std::span<const Binding> outputs) {
  const auto place = [&](ValueId id, ValueId neighbour, const Binding& binding) {
    const bool follows = address_of(neighbour) == binding.address() && can_work_in(id, binding);
    addresses_[index_of(id)] = follows ? binding.address() : home_of(id);
  };
  for (size_t index = 0; index < inputs.size(); ++index) {
    for (const auto& [view, source] : plan().memory.input_views[index]) place(view, source, inputs[index]);
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    ValueId view = graph().outputs[index];
    for (const ValueId source : plan().memory.output_sources[index])
      place(source, std::exchange(view, source), outputs[index]);
  }
}

void Runner::bind(std::span<const Binding> inputs, std::span<const Binding> outputs) {
  for (const core::ValueIds* side : {&graph().inputs, &graph().outputs}) {
    for (const ValueId id : *side) send_home(id);
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    const ValueId id = graph().inputs[index];
    const auto is_overwritten_by = [&](const Binding& output) {
      return overlap(inputs[index].address(), size_of(id), output.address(),
                     size_of(graph().outputs[static_cast<size_t>(&output - outputs.data())]));
    };
    // An input that is written back must keep its old value for whatever is delivered after it.
    bind_input(id, inputs[index],
               std::ranges::none_of(outputs, is_overwritten_by) &&
                   std::ranges::count(graph().input_writes, index, &core::InputWrite::input) == 0);
  }
  for (size_t index = 0; index < outputs.size(); ++index) bind_output(graph().outputs[index], outputs[index]);
  bind_views(inputs, outputs);
  for (size_t index = 0; index < current().states.size(); ++index) {
    const auto& [input, output, initial] = graph().states[index];
    const States::Buffers& buffers = *current().states[index];
    addresses_[index_of(input)] = buffers.current.address;
    for (const ValueId id : plan().memory.updates_in_place[index]) addresses_[index_of(id)] = buffers.current.address;
    if (plan().memory.updates_in_place[index].empty() && plan().memory.values[index_of(output)] &&
        plan().is_computed[index_of(output)])
      addresses_[index_of(output)] = buffers.next.address;
  }
}

void Runner::deliver(std::span<const Binding> inputs, std::span<const Binding> outputs) {
  const auto send = [&](ValueId id, Address to) { queues_.copy(address_of(id), to, size_of(id)); };
  for (size_t index = 0; index < outputs.size(); ++index)
    send(plan().locations.find(graph().outputs[index], nullptr), outputs[index].address());
  for (const auto& [input, value] : graph().input_writes) send(value, inputs[input].address());
  // One state's new value may be another's old one, so each goes to a second buffer.
  const auto has_second_buffer = [&](size_t state) { return plan().memory.updates_in_place[state].empty(); };
  for (size_t index = 0; index < current().states.size(); ++index) {
    if (has_second_buffer(index)) send(graph().states[index].output, current().states[index]->next.address);
  }
  queues_.wait();
  for (size_t index = 0; index < current().states.size(); ++index) {
    if (has_second_buffer(index)) std::swap(current().states[index]->current, current().states[index]->next);
  }
}

}  // namespace ferrule::host
