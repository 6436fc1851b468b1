#include "host/compiler/tuning.hpp"

#include <algorithm>
#include <list>
#include <set>

#include "core/graph/work.hpp"
#include "host/compiler/lowering.hpp"
#include "host/runtime/task_timer.hpp"
#include "host/system/median.hpp"

namespace ferrule::host {
namespace {

/// A change must gain this much to count as more than noise.
constexpr double kMargin = 0.98;

/// One placement, loaded, with the times of its calls.
struct Trial {
  Trial(std::string description, Preference tried, Plan loaded, std::vector<core::Tensor> tensors)
      : name(std::move(description)),
        preference(std::move(tried)),
        plan(std::move(loaded)),
        runner(plan),
        buffers(std::move(tensors)),
        task_seconds(plan.tasks.size()) {
    for (const core::ValueId output : plan.graph().outputs)
      buffers.push_back(core::Tensor::allocate(plan.graph()[output].type));
    for (const core::Tensor& tensor : buffers) bindings.push_back({tensor.buffer.mutable_data(), true});
  }

  /// The first call of a turn only brings back the caches and the threads.
  void take_turn() {
    constexpr double kTurnSeconds = 0.03;
    constexpr size_t kMostCalls = 100;
    TaskTimer timer(plan);
    const std::vector<Interval>& times = timer.times;
    const size_t inputs = plan.graph().inputs.size();
    const auto call = [&](TaskTimer* watcher) {
      const auto start = Interval::Clock::now();
      runner.run(std::span(bindings).first(inputs), std::span(bindings).subspan(inputs), watcher);
      return seconds_between(start, Interval::Clock::now());
    };
    call(nullptr);
    std::vector<double> calls;
    double spent = 0;
    while (spent < kTurnSeconds && calls.size() < kMostCalls) spent += calls.emplace_back(call(nullptr));
    turns.push_back(median_of(calls));
    call(&timer);  // Apart from the others, as it makes the host wait for a device after each task.
    for (size_t task = 0; task < times.size(); ++task)
      task_seconds[task].push_back(seconds_between(times[task].start, times[task].end));
  }

  /// Shares each task's time among the source nodes in it. A conversion counts for the node that needs it.
  std::map<uint32_t, double> seconds_by_handle() const {
    std::map<uint32_t, double> seconds;
    const core::Graph& graph = plan.graph();
    for (size_t task = 0; task < plan.tasks.size(); ++task) {
      const auto [begin, end] = plan.tasks[task].nodes;
      double work = 0;
      for (size_t node = begin; node < end; ++node) work += nominal_cycles_of(graph, graph.nodes[node]);
      const double rate = median_of(task_seconds[task]) / work;
      for (size_t node = begin; node < end; ++node)
        seconds[graph.nodes[node].debug_handle] += rate * nominal_cycles_of(graph, graph.nodes[node]);
    }
    return seconds;
  }

  std::string name;
  Preference preference;
  Plan plan;
  Runner runner;
  std::vector<core::Tensor> buffers;  ///< the inputs, then the outputs
  std::vector<Binding> bindings;
  std::vector<double> turns;
  std::vector<std::vector<double>> task_seconds;
};

bool is_placed_alike(const Plan& left, const Plan& right) {
  return std::ranges::equal(left.tasks, right.tasks, [](const Task& one, const Task& other) {
    return one.backend == other.backend && one.nodes.end == other.nodes.end;
  });
}

/// Starts from the first trial, and gives each task of another to its backend first if it ran faster there.
Preference mix_of(const std::list<Trial>& trials) {
  constexpr double kStepMargin = 0.9;
  Preference mix;
  std::map<uint32_t, double> best = trials.front().seconds_by_handle();
  for (const Trial& trial : trials) {
    std::map<uint32_t, double> seconds = trial.seconds_by_handle();
    for (const Task& task : trial.plan.tasks) {
      if (task.backend->name() != trial.preference.first) continue;
      std::set<uint32_t> handles;
      for (size_t node = task.nodes.begin; node < task.nodes.end; ++node)
        handles.insert(trial.plan.graph().nodes[node].debug_handle);
      double gain = 0;
      for (const uint32_t handle : handles) gain += kStepMargin * best[handle] - seconds[handle];
      for (const uint32_t handle : gain > 0 ? handles : std::set<uint32_t>()) {
        best[handle] = seconds[handle];
        mix.first_choices[handle] = trial.preference.first;
      }
    }
  }
  return mix;
}

std::vector<core::Tensor> inputs_for(const core::Graph& graph, std::span<const core::Tensor> samples) {
  const bool has_samples = fits_inputs(graph, samples);
  std::vector<core::Tensor> inputs;
  for (const core::ValueId input : graph.inputs) {
    const core::Tensor tensor = core::Tensor::allocate(graph[input].type);
    std::fill_n(tensor.buffer.mutable_data(), tensor.buffer.size(), std::byte{});
    if (has_samples)
      std::copy_n(samples[inputs.size()].buffer.data(), tensor.buffer.size(), tensor.buffer.mutable_data());
    inputs.push_back(tensor);
  }
  return inputs;
}

/// The median, over the turns that both took last, of the one's time over the other's.
double ratio_of(const Trial& trial, const Trial& other) {
  std::vector<double> ratios(std::min(trial.turns.size(), other.turns.size()));
  std::transform(trial.turns.rbegin(), trial.turns.rbegin() + std::ssize(ratios), other.turns.rbegin(), ratios.begin(),
                 std::divides());
  return median_of(ratios);
}

}  // namespace

Preference tune(const core::Graph& graph, std::span<const core::Tensor> samples, BackendSet& backends,
                const Request& request) {
  // With backends of their own, the losers' packed weights go when the trials do.
  BackendSet rivals = backends.another();
  std::list<Trial> trials;
  const auto enter = [&](const std::string& name, const Preference& preference) {
    backends.inform(fmt::format("loading {}", name));
    try {
      Plan plan = load(lower(graph, rivals, {request.backends, request.pins, preference}), rivals);
      if (std::ranges::any_of(trials, [&](const Trial& trial) { return is_placed_alike(trial.plan, plan); })) return;
      std::list<Trial> entered;
      entered.emplace_back(name, preference, std::move(plan), inputs_for(graph, samples)).take_turn();
      trials.splice(trials.end(), entered);
    } catch (const Error& error) {
      if (trials.empty()) core::fail("cannot tune: {}", error.what());
      backends.warn(fmt::format("tuning leaves out {}: {}", name, error.what()));
    }
  };
  const auto compete = [&](int rounds, std::string_view stage) {
    for (int round = 1; round <= rounds && trials.size() > 1; ++round) {
      backends.inform(fmt::format("timing {}, round {} of {}", stage, round, rounds));
      for (Trial& trial : trials) trial.take_turn();
    }
  };

  enter("the usual placement", {});
  const Candidates candidates = candidates_for(graph, rivals, {request.backends});
  for (const Backend* backend : std::span(candidates.backends).first(candidates.preferred)) {
    if (backend->name() != kReferenceBackend) enter(backend->name() + " first", {backend->name(), {}});
  }
  compete(5, "the backends");
  if (const Preference mix = mix_of(trials); !mix.first_choices.empty()) enter("the fastest for each step", mix);

  // Those that are far behind need no closer look.
  constexpr double kFarBehind = 1.5;
  const auto report = [&](const Trial& trial) {
    backends.inform(fmt::format("{}: {:.3f} ms", trial.name, 1e3 * median_of(trial.turns)));
  };
  trials.remove_if([&](const Trial& trial) {
    const bool is_out = trial.turns.size() > 1 && ratio_of(trial, trials.front()) > kFarBehind;
    if (is_out) report(trial);
    return is_out;
  });
  compete(9, "the closest");
  const Trial* best = &trials.front();
  for (const Trial& trial : trials) {
    report(trial);
    if (ratio_of(trial, *best) < kMargin) best = &trial;
  }
  backends.inform(fmt::format("chose {}", best->name));
  return best->preference;
}

}  // namespace ferrule::host
