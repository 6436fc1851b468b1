#include "host/runtime/transfers.hpp"

#include <algorithm>
#include <set>

#include "host/backends/abi_graph.hpp"

namespace ferrule::host {
namespace {

using core::ValueId;

class Router {
 public:
  Router(const core::Graph& graph, std::vector<Task>& routed) : graph_(graph), routed_(routed), locations_(graph) {}

  Locations run(std::vector<Task> tasks) && {
    for (const Task& task : tasks) {
      owners_[task.backend->device()] = task.backend;
      for (const ValueId output : task.outputs) {
        locations_.move(output, task.device_for(output));
        last_nodes_[output] = task.nodes.end - 1;
      }
    }
    for (const core::State& state : graph_.states) {
      if (last_nodes_.contains(state.output)) locations_.move(state.input, locations_.device_of(state.output));
    }
    std::set<ValueId> conditions;
    for (const core::Check& check : graph_.checks) conditions.insert(check.condition);
    for (const ValueId condition : conditions) {
      if (!last_nodes_.contains(condition)) bring(condition, nullptr, 0);
    }
    for (Task& task : tasks) {
      const core::ValueIds outputs = task.outputs;
      add(std::move(task));
      for (const ValueId output : outputs) {
        if (conditions.contains(output)) bring(output, nullptr, last_nodes_[output]);
      }
    }
    for (const ValueId output : graph_.outputs) bring(output, nullptr, last_nodes_[output]);
    return std::move(locations_);
  }

 private:
  void add(Task task) {
    for (ValueId& input : task.inputs) input = bring(input, task.device_for(input), task.nodes.begin);
    for (Reuse& reuse : task.reuses) reuse.input = locations_.find(reuse.input, task.device_for(reuse.input));
    for (const ValueId value : core::ValueIds(task.on_host)) task.on_host.push_back(locations_.find(value, nullptr));
    routed_.push_back(std::move(task));
  }

  /// From one device to another, a value goes by way of the host.
  ValueId bring(ValueId value, const Device* device, uint32_t node) {
    if (const ValueId known = locations_.find(value, device); known != core::kNoValue) return known;
    if (graph_[value].constant) return locations_.add_copy(value, device);
    const ValueId source = device == nullptr ? value : bring(value, nullptr, node);
    const ValueId copy = locations_.add_copy(value, device);
    routed_.push_back({.backend = owners_.at(device == nullptr ? locations_.device_of(value) : device),
                       .nodes = {node, node + 1},
                       .inputs = {source},
                       .outputs = {copy},
                       .reuses = {},
                       .executable = {},
                       .transfers = true});
    return copy;
  }

  const core::Graph& graph_;
  std::vector<Task>& routed_;
  Locations locations_;
  std::map<const Device*, const Backend*> owners_;
  std::map<ValueId, uint32_t> last_nodes_;  ///< of the task that gives each value
};

/// With their operands, and nothing to run.
std::vector<Task> outline_tasks(const core::Lowering& lowering, BackendSet& backends) {
  const core::Uses uses(lowering.graph);
  std::vector<Task> tasks;
  for (const core::Partition& partition : lowering.partitions) {
    const Backend& backend = backends.get(partition.backend);
    const bool has_steps = backend.device() != nullptr && !partition.payload;
    for (const core::NodeRange nodes : has_steps ? partition.steps : std::vector{partition.nodes()}) {
      Border border = border_of(uses, nodes);
      tasks.push_back({&backend, nodes, std::move(border.inputs), std::move(border.outputs), {}, {}});
      if (has_steps) tasks.back().on_host = revisit(backend, uses, nodes, nullptr, nullptr).on_host;
    }
  }
  return tasks;
}

}  // namespace

ValueId Locations::add_copy(ValueId value, const Device* device) {
  const auto copy = static_cast<ValueId>(count());
  devices_.push_back(device);
  originals_.push_back(value);
  return copies_[{value, device}] = copy;
}

Locations insert_transfers(const core::Graph& graph, std::vector<Task>& tasks) {
  if (std::ranges::none_of(tasks, [](const Task& task) { return task.backend->device() != nullptr; }))
    return Locations(graph);
  return Router(graph, tasks).run(std::exchange(tasks, {}));
}

Transfer describe_transfer(const core::Graph& graph, const Locations& locations, const Task& transfer) {
  const core::Value& value = graph[locations.original_of(transfer.inputs.front())];
  return {{value.name, value.type.dtype, value.type.shape},
          transfer.backend->name(),
          locations.device_of(transfer.inputs.front()) == nullptr,
          value.type.byte_count()};
}

std::vector<std::pair<size_t, Transfer>> transfers_of(const core::Lowering& lowering, BackendSet& backends) {
  // An input that the model writes to goes back to the caller as an output does.
  core::Lowering whole = lowering;
  for (const core::InputWrite& write : whole.graph.input_writes) whole.graph.outputs.push_back(write.value);
  std::vector<Task> tasks = outline_tasks(whole, backends);
  const Locations locations = insert_transfers(whole.graph, tasks);
  std::vector<std::pair<size_t, Transfer>> transfers;
  for (const Task& task : tasks) {
    if (task.is_transfer()) transfers.emplace_back(task.nodes.begin, describe_transfer(whole.graph, locations, task));
  }
  return transfers;
}

}  // namespace ferrule::host
