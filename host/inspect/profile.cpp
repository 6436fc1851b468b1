#include "host/inspect/profile.hpp"

#include <map>
#include <unordered_map>
#include <utility>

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

class Recorder : public Runner::Watcher {
 public:
  struct Record {
    std::shared_ptr<const Plan> plan;
    const Task* task;
    StepProfile step{};
    std::vector<NodeTimes> reported{};  ///< in each call, by a payload
  };

  explicit Recorder(size_t calls) : calls_(calls) {}

  void before(Runner& runner, const Task& task) override {
    const auto [entry, is_new] = places_.try_emplace(&task, records.size());
    if (is_new) {
      records.push_back({runner.shared_plan(), &task, {{}, std::vector<double>(calls_), std::vector<double>(calls_)}});
      if (task.backend->info().is_graph_backend) records.back().reported.resize(calls_);
    }
    current_ = &records[entry->second];
    start_ = Interval::Clock::now();
  }

  NodeTimes* node_times(const Task& /*task*/) override {
    return current_->reported.empty() ? nullptr : &current_->reported[call];
  }

  void after(Runner& /*runner*/, const Task& /*task*/) override {
    const double duration = seconds_between(start_, Interval::Clock::now());
    if (current_->step.starts[call] == 0) current_->step.starts[call] = seconds_between(origin_, start_);
    current_->step.durations[call] += duration;
  }

  std::vector<Record> records;  ///< in the order in which they first ran
  size_t call = 0;

 private:
  size_t calls_;
  std::unordered_map<const Task*, size_t> places_;
  Record* current_ = nullptr;
  Interval::Clock::time_point origin_ = Interval::Clock::now();
  Interval::Clock::time_point start_;
};

}  // namespace

std::vector<StepProfile> profile(const std::function<void(Runner::Watcher&)>& call, size_t calls) {
  Recorder recorder(calls);
  for (; recorder.call < calls; ++recorder.call) call(recorder);
  std::map<const Plan*, std::vector<NodeInfo>> described;
  std::vector<StepProfile> steps;
  for (auto& [plan, task, step, reported] : recorder.records) {
    if (!described.contains(plan.get())) described[plan.get()] = describe_nodes(*plan->lowering);
    const std::vector<NodeInfo>& nodes = described[plan.get()];
    if (task->is_transfer()) {
      step.nodes = {transfer_as_node(*plan, *task, nodes[task->nodes.begin])};
    } else {
      step.nodes.assign(nodes.begin() + task->nodes.begin, nodes.begin() + task->nodes.end);
      add_parts(step, plan->graph(), task->nodes, reported);
    }
    steps.push_back(std::move(step));
  }
  return steps;
}

}  // namespace ferrule::host
