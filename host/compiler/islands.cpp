#include "host/compiler/islands.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "core/graph/operator.hpp"
#include "core/graph/work.hpp"

namespace ferrule::host {
namespace {

using core::ValueId;

/// How much faster than one core a device is taken to be where its visitor gives no estimate.
constexpr double kUsualSpeedup = 10;

struct Island {
  const Backend* backend = nullptr;
  double saved_cycles = 0;
  std::set<ValueId> crossing;
  std::set<uint32_t> debug_handles;
  size_t steps = 0;
  bool must_stay = false;
};

class Survey {
 public:
  Survey(const LaidOutChoices& choices, const Candidates& candidates)
      : graph_(choices.graph), steps_(choices.steps), candidates_(candidates), leaders_(steps_.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
    for (size_t step = 0; step < steps_.size(); ++step) {
      for (const ValueId output : graph_.nodes[steps_[step].claim.nodes.back()].outputs) givers_[output] = step;
    }
    // A state stays where its new value is made.
    for (const core::State& state : graph_.states) {
      if (givers_.contains(state.output)) givers_[state.input] = givers_[state.output];
    }
  }

  std::map<size_t, Island> islands() && {
    for_each_read([&](ValueId /*value*/, std::optional<size_t> giver, size_t reader) {
      if (giver && has_device(reader) && steps_[*giver].backend == steps_[reader].backend)
        leaders_[leader_of(*giver)] = leader_of(reader);
    });
    for (size_t step = 0; step < steps_.size(); ++step) {
      if (has_device(step)) add_step(islands_[leader_of(step)], steps_[step]);
    }
    for_each_read([&](ValueId value, std::optional<size_t> giver, size_t reader) {
      if (giver && leader_of(*giver) == leader_of(reader)) return;
      cross(value, giver);
      cross(value, reader);
    });
    for (const ValueId output : graph_.outputs) cross(output, giver_of(output));
    for (const core::InputWrite& write : graph_.input_writes) cross(write.value, giver_of(write.value));
    for (const core::Check& check : graph_.checks) cross(check.condition, giver_of(check.condition));
    return std::move(islands_);
  }

 private:
  bool has_device(size_t step) const { return candidates_.backends[steps_[step].backend]->device() != nullptr; }

  std::optional<size_t> giver_of(ValueId value) const {
    const auto found = givers_.find(value);
    return found == givers_.end() ? std::nullopt : std::optional(found->second);
  }

  size_t leader_of(size_t step) {
    while (leaders_[step] != step) step = leaders_[step] = leaders_[leaders_[step]];
    return step;
  }

  template <class Function>
  void for_each_read(const Function& function) const {
    for (size_t step = 0; step < steps_.size(); ++step) {
      core::ValueIds inside;
      for (const size_t node : steps_[step].claim.nodes) {
        for_each_input(graph_.nodes[node], [&](ValueId input) {
          if (!graph_[input].constant && std::ranges::count(inside, input) == 0) function(input, giver_of(input), step);
        });
        std::ranges::copy(graph_.nodes[node].outputs, std::back_inserter(inside));
      }
    }
  }

  void cross(ValueId value, std::optional<size_t> step) {
    if (step && has_device(*step) && std::ranges::count(steps_[*step].claim.on_host, value) == 0)
      islands_[leader_of(*step)].crossing.insert(value);
  }

  void add_step(Island& island, const Step& step) const {
    island.backend = candidates_.backends[step.backend];
    ++island.steps;
    double cycles = 0;
    for (const size_t index : step.claim.nodes) {
      const core::Node& node = graph_.nodes[index];
      cycles += nominal_cycles_of(graph_, node);
      island.debug_handles.insert(node.debug_handle);
      const auto is_sent_here = [&](const std::map<uint32_t, size_t>& backends) {
        return backends.contains(node.debug_handle) && backends.at(node.debug_handle) == step.backend;
      };
      // No other backend has a custom operator.
      if (is_sent_here(candidates_.pins) || is_sent_here(candidates_.first_choices) ||
          node.op->kind == core::Operator::Kind::kCustom)
        island.must_stay = true;
    }
    island.saved_cycles += cycles - step.claim.cycles.value_or(cycles / kUsualSpeedup);
  }

  const core::Graph& graph_;
  const std::vector<Step>& steps_;
  const Candidates& candidates_;
  std::vector<size_t> leaders_;  ///< a union-find forest of the steps
  std::map<ValueId, size_t> givers_;
  std::map<size_t, Island> islands_;
};

}  // namespace

Bans ban_costly_islands(const LaidOutChoices& choices, const Candidates& candidates) {
  const auto has_device = [&](const Step& step) { return candidates.backends[step.backend]->device() != nullptr; };
  if (!candidates.weighs_transfers || std::ranges::none_of(choices.steps, has_device)) return {};
  const auto is_with_first = [&](const Step& step) { return step.backend == choices.steps.front().backend; };
  if (!candidates.is_default && std::ranges::all_of(choices.steps, is_with_first)) return {};

  Bans bans;
  std::set<Bans::key_type> needed;
  for (const auto& [leader, island] : Survey(choices, candidates).islands()) {
    const FerruleDevice& device = island.backend->device()->abi;
    size_t bytes = 0;
    for (const ValueId value : island.crossing) bytes += choices.graph[value].type.byte_count();
    const double cost = static_cast<double>(island.crossing.size()) * device.cycles_per_transfer +
                        static_cast<double>(bytes) / device.bytes_per_cycle;
    for (const uint32_t handle : island.debug_handles) {
      if (island.must_stay || cost <= island.saved_cycles) {
        needed.emplace(island.backend, handle);
        continue;
      }
      bans[{island.backend, handle}] = {
          Refusal::Cause::kTooFar,
          fmt::format("reaching its device would cost more than it saves: {} transfers of {} bytes in all, for an "
                      "island of {} step{}",
                      island.crossing.size(), bytes, island.steps, island.steps == 1 ? "" : "s")};
    }
  }
  // The parts of one exported node may lie on several islands, and a ban is for them all.
  for (const auto& key : needed) bans.erase(key);
  return bans;
}

}  // namespace ferrule::host
