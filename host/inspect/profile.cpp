#include "host/inspect/profile.hpp"

#include <map>

#include "host/inspect/node_info.hpp"
#include "host/runtime/task_timer.hpp"

namespace ferrule::host {
namespace {

NodeInfo transfer_as_node(const Plan& plan, const Task& task, const NodeInfo& served) {
  const Transfer transfer = describe_transfer(plan.graph(), plan.locations, task);
  NodeInfo node;
  node.name = transfer.tensor.name;
  node.target = transfer.is_upload ? "upload" : "download";
  node.module_path = served.module_path;
  node.output = transfer.tensor;
  node.backend = transfer.backend;
  node.partition = served.partition;
  node.step = served.step;
  node.transfers = {transfer};
  return node;
}

/// Gives a partition a part for each exported node that its payload has timed. The parts stand end to end.
void add_parts(StepProfile& whole, const core::Graph& graph, core::NodeRange nodes,
               const std::vector<NodeTimes>& calls) {
  std::vector<double> ends = whole.starts;
  std::map<uint32_t, size_t> parts;
  for (size_t node = nodes.begin; node < nodes.end; ++node) {
    const uint32_t handle = graph.nodes[node].debug_handle;
    if (calls.empty() || !calls.front().contains(handle)) continue;
    const auto [entry, is_new] = parts.try_emplace(handle, whole.parts.size());
    StepProfile& part = is_new ? whole.parts.emplace_back() : whole.parts[entry->second];
    part.nodes.push_back(whole.nodes[node - nodes.begin]);
    for (size_t call = 0; is_new && call < calls.size(); ++call) {
      part.starts.push_back(ends[call]);
      ends[call] += part.durations.emplace_back(calls[call].contains(handle) ? calls[call].at(handle) : 0);
    }
  }
}

}  // namespace

std::vector<StepProfile> profile(Runner& runner, std::span<const Binding> inputs, std::span<const Binding> outputs,
                                 size_t calls) {
  const Plan& plan = runner.plan();
  const std::vector<NodeInfo> nodes = describe_nodes(*plan.lowering);
  std::vector<StepProfile> steps(plan.tasks.size());
  std::vector<std::vector<NodeTimes>> reported(steps.size());
  TaskTimer timer(plan);
  const auto origin = Interval::Clock::now();
  for (size_t call = 0; call < calls; ++call) {
    runner.run(inputs, outputs, &timer);
    for (size_t step = 0; step < steps.size(); ++step) {
      steps[step].starts.push_back(seconds_between(origin, timer.times[step].start));
      steps[step].durations.push_back(seconds_between(timer.times[step].start, timer.times[step].end));
      if (plan.tasks[step].backend->info().is_graph_backend) reported[step].push_back(timer.reported[step]);
    }
  }
  for (size_t step = 0; step < steps.size(); ++step) {
    const Task& task = plan.tasks[step];
    if (task.is_transfer()) {
      steps[step].nodes = {transfer_as_node(plan, task, nodes[task.nodes.begin])};
      continue;
    }
    steps[step].nodes.assign(nodes.begin() + task.nodes.begin, nodes.begin() + task.nodes.end);
    add_parts(steps[step], plan.graph(), task.nodes, reported[step]);
  }
  return steps;
}

}  // namespace ferrule::host
