#include "host/conformance/guarded_run.hpp"

#include <algorithm>
#include <deque>
#include <optional>

#include "host/conformance/fault.hpp"
#include "host/conformance/guarded_device.hpp"
#include "host/conformance/guarded_memory.hpp"

namespace ferrule::conformance {
namespace {

using core::ValueId;

/// An operand or scratch, guarded in the way that its memory allows.
class Guarded {
 public:
  Guarded(const host::Device* device, host::Queues& queues, std::span<const std::byte> contents, bool is_padded) {
    if (device != nullptr) {
      region_.emplace(*device, queues, contents, is_padded);
    } else {
      std::ranges::copy(contents, buffer_.emplace(contents.size(), is_padded, std::byte{}).data());
    }
  }

  host::Address address() const {
    return region_ ? region_->address() : host::on_host(buffer_ ? buffer_->data() : nullptr);
  }
  void make_read_only() {
    if (buffer_) buffer_->make_read_only();
  }
  /// Takes back an input in host memory. One on a device stays.
  void withdraw() { buffer_.reset(); }

  /// Nothing once it is withdrawn.
  std::optional<core::Buffer> read(const char* what) const {
    if (region_) return region_->read(what);
    if (!buffer_) return {};
    buffer_->check_surroundings(what);
    return core::Buffer::copy_of(buffer_->bytes());
  }

 private:
  std::optional<GuardedBuffer> buffer_;
  std::optional<GuardedRegion> region_;
};

}  // namespace

GuardedRunner::GuardedRunner(const host::Plan& plan) : plan_(&plan) {
  for (const host::Task& task : plan.tasks) contexts_.emplace_back(task);
}

void GuardedRunner::run_task(size_t index, Manner manner, Contents& contents) {
  const host::Task& task = plan_->tasks[index];
  const host::Locations& locations = plan_->locations;
  const host::Device* const device = task.backend->device();
  const bool is_padded = !manner.takes_liberties || (task.backend->abi().flags & FERRULE_TAKES_PLAIN_BUFFERS) == 0;
  const auto contents_of = [&](ValueId id) { return contents.at(locations.original_of(id)).bytes(); };
  std::deque<Guarded> buffers;
  std::map<ValueId, Guarded*> buffer_of;
  for (const ValueId input : task.inputs) {
    if (!buffer_of.contains(input))
      buffer_of[input] = &buffers.emplace_back(locations.device_of(input), queues_, contents_of(input), is_padded);
  }
  std::map<ValueId, Guarded*> read_only = buffer_of;
  for (const auto& [output, input, is_view] : task.reuses) {
    const bool fits = may_share(plan_->graph(), locations, task, {output, input}) && !plan_->value_of(input).constant;
    if (manner.takes_liberties && fits && read_only.contains(input) && !buffer_of.contains(output))
      buffer_of[output] = read_only.extract(input).mapped();
  }
  for (const auto& [input, buffer] : read_only) buffer->make_read_only();
  for (const ValueId output : task.outputs) {
    if (buffer_of.contains(output)) continue;
    const std::vector filled(plan_->value_of(output).type.byte_count(), manner.fill);
    buffer_of[output] = &buffers.emplace_back(locations.device_of(output), queues_, filled, is_padded);
  }
  const Guarded scratch(device, queues_, std::vector(task.executable->abi().scratch_size, manner.fill), true);

  std::atomic<bool> is_cancelled = false;
  host::TaskCall call{&is_cancelled};
  call.bind(task, [&](ValueId id) { return buffer_of.at(id)->address(); });
  call.scratch = scratch.address();
  host::NodeTimes times;
  if (manner.is_profiled && task.backend->info().is_graph_backend) call.node_times = &times;
  queues_.wait();
  if (device != nullptr) call.queue = queues_.for_work(*device);
  const auto read_results = [&] {
    scratch.read("its scratch memory");
    for (const ValueId output : task.outputs)
      contents[output] = buffer_of.at(output)->read("an output").value_or(core::Buffer());
  };
  const auto check_handle = [&](std::optional<uint32_t> handle, const char* use) {
    const auto first = plan_->graph().nodes.begin();
    expect(!handle || std::ranges::count(first + task.nodes.begin, first + task.nodes.end, *handle,
                                         &core::Node::debug_handle) > 0,
           "wrong debug handle", "{} names the handle {}, which none of its nodes has", use, handle.value_or(0));
  };
  const auto check_failure = [&](std::optional<uint32_t> handle) {
    queues_.drain();
    check_handle(handle, "an error");
    read_results();
  };
  try {
    contexts_[index].run(call);
    for (const auto& [input, buffer] : read_only) buffer->withdraw();
    queues_.wait();
  } catch (const NodeError& error) {
    check_failure(error.debug_handle);
    throw;
  } catch (const host::QueueError& error) {
    check_failure(error.debug_handle);
    throw;
  } catch (const Error&) {
    check_failure({});
    throw;
  }

  read_results();
  for (const auto& [handle, seconds] : times) check_handle(handle, "a time for the profile");
  for (const auto& [input, buffer] : read_only) {
    const std::optional<core::Buffer> after = buffer->read("an input");
    expect(!after || std::ranges::equal(after->bytes(), contents_of(input)), "writes to an input",
           "inputs are read-only");
  }
  for (const auto& [output, input, is_view] : task.reuses) {
    expect(!is_view || std::ranges::equal(contents_of(output), contents_of(input)), "false view",
           "it declares {} a view of {}, but gives other bytes", plan_->value_of(output).name,
           plan_->value_of(input).name);
  }
}

std::vector<core::Tensor> GuardedRunner::run(std::span<const core::Tensor> inputs, Manner manner) {
  const core::Graph& graph = plan_->graph();
  Contents contents;
  for (size_t index = 0; index < graph.values.size(); ++index) {
    if (const auto& constant = graph.values[index].constant) contents[static_cast<ValueId>(index)] = *constant;
  }
  for (size_t index = 0; index < inputs.size(); ++index) contents[graph.inputs[index]] = inputs[index].buffer;
  for (size_t task = 0; task < contexts_.size(); ++task) {
    if (!plan_->tasks[task].is_transfer()) run_task(task, manner, contents);
  }

  std::vector<core::Tensor> outputs;
  outputs.reserve(graph.outputs.size());
  for (const ValueId output : graph.outputs) outputs.push_back({graph[output].type, contents.at(output)});
  return outputs;
}

}  // namespace ferrule::conformance
