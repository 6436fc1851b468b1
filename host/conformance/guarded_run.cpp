#include "host/conformance/guarded_run.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/transform.hpp>

#include "host/conformance/guarded_memory.hpp"

namespace ferrule::conformance {
namespace {

using core::ValueId;
using Values = std::map<ValueId, core::Buffer>;

void run_task(const core::Graph& graph, const host::Task& task, host::TaskContext& context,
              GuardedRunner::Manner manner, Values& values) {
  const bool is_padded = !manner.takes_liberties || (task.backend->abi().flags & FERRULE_TAKES_PLAIN_BUFFERS) == 0;
  std::deque<GuardedBuffer> buffers;
  std::map<ValueId, GuardedBuffer*> buffer_of;
  for (const ValueId input : task.inputs) {
    if (buffer_of.contains(input)) continue;
    buffer_of[input] = &buffers.emplace_back(values.at(input).size(), is_padded, manner.fill);
    std::ranges::copy(values.at(input).bytes(), buffer_of[input]->data());
  }
  std::map<ValueId, GuardedBuffer*> read_only = buffer_of;
  for (const auto& [output, input, is_view] : task.reuses) {
    const bool fits = may_share(graph, task, {output, input}) && !graph[input].constant;
    if (manner.takes_liberties && fits && read_only.contains(input) && !buffer_of.contains(output))
      buffer_of[output] = read_only.extract(input).mapped();
  }
  for (const auto& [input, buffer] : read_only) buffer->make_read_only();
  for (const ValueId output : task.outputs) {
    if (!buffer_of.contains(output))
      buffer_of[output] = &buffers.emplace_back(graph[output].type.byte_count(), is_padded, manner.fill);
  }
  const GuardedBuffer scratch(task.executable->abi().scratch_size, true, manner.fill);

  const auto address_of = [&](ValueId id) { return buffer_of.at(id)->data(); };
  const auto inputs = task.inputs | ranges::views::transform(address_of) | ranges::to<std::vector<const void*>>;
  const auto outputs = task.outputs | ranges::views::transform(address_of) | ranges::to<std::vector<void*>>;
  std::atomic<bool> is_cancelled = false;
  context.run(inputs, outputs, scratch.data(), is_cancelled);

  scratch.check_surroundings("its scratch memory");
  for (const ValueId output : task.outputs) {
    buffer_of.at(output)->check_surroundings("an output");
    values[output] = core::Buffer::copy_of(buffer_of.at(output)->bytes());
  }
}

}  // namespace

GuardedRunner::GuardedRunner(const host::Plan& plan) : plan_(&plan) {
  for (const host::Task& task : plan.tasks) contexts_.emplace_back(task);
}

std::vector<core::Tensor> GuardedRunner::run(std::span<const core::Tensor> inputs, Manner manner) {
  const core::Graph& graph = plan_->graph();
  Values values;
  for (size_t index = 0; index < graph.values.size(); ++index) {
    if (const auto& constant = graph.values[index].constant) values[static_cast<ValueId>(index)] = *constant;
  }
  for (size_t index = 0; index < inputs.size(); ++index) values[graph.inputs[index]] = inputs[index].buffer;
  for (size_t task = 0; task < contexts_.size(); ++task)
    run_task(graph, plan_->tasks[task], contexts_[task], manner, values);

  std::vector<core::Tensor> outputs;
  outputs.reserve(graph.outputs.size());
  for (const ValueId output : graph.outputs) outputs.push_back({graph[output].type, values.at(output)});
  return outputs;
}

}  // namespace ferrule::conformance
