#include "host/inspect/inspector.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <ranges>
#include <utility>

#include "host/inspect/difference.hpp"

namespace ferrule::host {
namespace {

using core::NodeRange;
using core::ValueId;
using Cause = Departure::Cause;
using Fit = Oracle::Fit;

/// True if the operand lies in memory that one of the others has too.
bool shares_memory(const Runner& runner, ValueId id, const core::ValueIds& others) {
  const auto size_of = [&](ValueId operand) { return runner.plan().value_of(operand).type.byte_count(); };
  return std::ranges::any_of(others, [&](ValueId other) {
    return overlap(runner.address_of(id), size_of(id), runner.address_of(other), size_of(other));
  });
}

/// A copy of an operand of the task, in C order.
core::Tensor read(Runner& runner, ValueId id) {
  const core::Value& value = runner.plan().value_of(id);
  return in_c_order(value, runner.queues().read(runner.address_of(id), value.type.byte_count()));
}

/// The lowest number in [low, high) for which the test holds, or else `high`, if it goes on holding from there.
template <class Test>
size_t first_where(size_t low, size_t high, const Test& holds) {
  while (low < high) {
    const size_t middle = low + (high - low) / 2;
    if (holds(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return high;
}

}  // namespace

bool has_reference(const core::Graph& graph, NodeRange nodes) {
  return std::none_of(graph.nodes.begin() + nodes.begin, graph.nodes.begin() + nodes.end,
                      [](const core::Node& node) { return node.op->kind == core::Operator::Kind::kCustom; });
}

Inspector::Inspector(const Plan& plan, BackendSet& backends, std::optional<double> minimum_snr)
    : plan_(plan), graph_(plan.graph()), uses_(graph_), backends_(backends), minimum_snr_(minimum_snr) {}

void Inspector::before(Runner& runner, const Task& task) {
  inputs_.clear();
  if (departure_ || task.is_transfer() || task.backend->name() == kReferenceBackend) return;
  for (const ValueId id : task.inputs) {
    if (!plan_.value_of(id).constant) inputs_[plan_.locations.original_of(id)] = read(runner, id);
  }
  // An element that is never written must not be right by chance.
  for (const ValueId id : task.outputs) {
    const std::vector<std::byte> marks(graph_[id].type.byte_count(), std::byte{0x5B});
    if (!shares_memory(runner, id, task.inputs))
      runner.queues().copy(on_host(marks.data()), runner.address_of(id), marks.size());
  }
}

void Inspector::after(Runner& runner, const Task& task) {
  if (departure_ || task.is_transfer() || task.backend->name() == kReferenceBackend) return;
  Values outputs;
  for (const ValueId id : task.outputs) outputs[id] = read(runner, id);
  const auto partition = std::ranges::find_if(
      plan_.lowering->partitions, [&](const core::Partition& other) { return other.nodes().end >= task.nodes.end; });
  if (partition->payload && partition->steps.size() > 1) {
    inspect_partition(task, partition->steps, outputs);
  } else {
    inspect_step(task.nodes, *task.backend, inputs_, outputs);
  }
  for (const ValueId id : task.inputs) {
    const core::Value& value = plan_.value_of(id);
    if (departure_ || value.constant || shares_memory(runner, id, task.outputs)) continue;
    const auto [change, has_changed] =
        compare(value, read(runner, id), inputs_.at(plan_.locations.original_of(id)), [](int64_t) { return true; });
    if (has_changed) departure_ = finding_of(Cause::kChangesInput, task.nodes, *task.backend, inputs_, change);
  }
}

std::optional<Values> Inspector::run_alone(const Excerpt& excerpt, const Backend& backend, const Values& inputs) {
  std::optional<PreparedLowering> lowered = excerpt.lower_on(backend.name(), backends_);
  if (!lowered) return {};
  const Plan plan = load(std::move(*lowered), backends_);
  const std::vector<core::Tensor> results = Runner(plan).run(excerpt.inputs_from(inputs));
  Values outputs;
  for (size_t index = 0; index < results.size(); ++index) outputs[excerpt.border().outputs[index]] = results[index];
  return outputs;
}

Inspector::Verdict Inspector::judge(NodeRange nodes, const Backend& backend, const Values& inputs,
                                    const Values& outputs) {
  const Excerpt excerpt(uses_, nodes);
  const Oracle oracle(excerpt.graph(), excerpt.inputs_from(inputs), static_cast<int>(nodes.end - nodes.begin),
                      backend.info(), backends_);
  Verdict worst;
  for (size_t output = 0; output < oracle.expected().size(); ++output) {
    const ValueId id = excerpt.border().outputs[output];
    const core::Tensor& actual = outputs.at(id);
    Verdict verdict;
    const auto is_off = [&](int64_t index) {
      const Fit fit = minimum_snr_ ? Fit::kClose : oracle.fit_of(output, actual, index);
      verdict.fit = std::max(verdict.fit, fit);
      return fit == Fit::kOff;
    };
    verdict.difference = compare(graph_[id], actual, oracle.expected()[output], is_off).difference;
    if (minimum_snr_ && verdict.difference.snr < *minimum_snr_) verdict.fit = Fit::kOff;
    if (std::pair(verdict.fit, -verdict.difference.snr) > std::pair(worst.fit, -worst.difference.snr)) worst = verdict;
  }
  return worst;
}

Finding Inspector::finding_of(Cause cause, NodeRange nodes, const Backend& backend, const Values& values,
                              Difference difference) const {
  Finding finding{cause, backend.name(), nodes, {}, std::move(difference)};
  for (const ValueId id : border_of(uses_, nodes).inputs) finding.inputs[id] = values.at(id);
  return finding;
}

void Inspector::inspect_step(NodeRange step, const Backend& backend, const Values& inputs, const Values& outputs) {
  if (!has_reference(graph_, step)) {
    unchecked_nodes_ += step.end - step.begin;
    return;
  }
  checked_nodes_ += step.end - step.begin;
  const auto [fit, difference] = judge(step, backend, inputs, outputs);
  if (fit != Fit::kOff) {
    const bool is_worse = !suspect_ || (suspect_->cause == Cause::kRounding &&
                                        (fit == Fit::kExcused || difference.snr < suspect_->difference.snr));
    if (is_worse)
      suspect_ = finding_of(fit == Fit::kExcused ? Cause::kDeclaredLimit : Cause::kRounding, step, backend, inputs,
                            difference);
    return;
  }
  // In a fused chain, the node to blame ends the shortest part that is wrong already.
  for (NodeRange part{step.begin, step.begin + 1}; part.end < step.end; ++part.end) {
    const std::optional<Values> results = run_alone(Excerpt(uses_, part), backend, inputs);
    const Verdict verdict = results ? judge(part, backend, inputs, *results) : Verdict{};
    if (verdict.fit != Fit::kOff) continue;
    departure_ = finding_of(Cause::kWrongResult, part, backend, inputs, verdict.difference);
    return;
  }
  departure_ = finding_of(Cause::kWrongResult, step, backend, inputs, difference);
}

std::optional<Difference> Inspector::mismatch_of(const Values& together, const Values& alone,
                                                 const Backend& backend) const {
  for (const auto& [id, actual] : together) {
    // A backend may round less often between nodes that it has together.
    constexpr double kLowestCoarseSnr = 20;
    const DType dtype = actual.type.dtype;
    const bool is_coarse = backend.info().precision != DType::kFloat32 || graph_[id].quantization ||
                           (is_float(dtype) && size_of(dtype) == 2);
    // A few large values can make up the whole signal, so no float may be off by more than its size either.
    const double coarse_fraction = is_float(dtype) ? 1 : std::numeric_limits<double>::infinity();
    const auto [difference, is_off] =
        compare_as_a_model(graph_[id], actual, alone.at(id), is_coarse ? coarse_fraction : kModelTolerance);
    if (is_off || (is_coarse && difference.snr < kLowestCoarseSnr)) return difference;
  }
  return {};
}

/// Nothing can be read from inside a payload, so each step is lowered and run alone, on the results of those before.
/// If they are all right, the partition must give what they gave.
void Inspector::inspect_partition(const Task& task, std::span<const NodeRange> steps, const Values& outputs) {
  const Backend& backend = *task.backend;
  Values alone = inputs_;
  for (const NodeRange step : steps) {
    const Excerpt excerpt(uses_, step);
    std::optional<Values> results = run_alone(excerpt, backend, alone);
    if (results) {
      inspect_step(step, backend, alone, *results);
      if (departure_) return;
      alone.merge(*results);
      continue;
    }
    if (!has_reference(graph_, step)) {
      unchecked_nodes_ += task.nodes.end - step.begin;
      return;
    }
    unchecked_nodes_ += step.end - step.begin;
    const Oracle oracle(excerpt.graph(), excerpt.inputs_from(alone), 1, backend.info(), backends_);
    for (size_t index = 0; index < oracle.expected().size(); ++index)
      alone[excerpt.border().outputs[index]] = oracle.expected()[index];
  }
  std::optional<Difference> difference = mismatch_of(outputs, alone, backend);
  if (!difference) return;

  const auto goes_wrong = [&](size_t first, size_t last) {
    const Excerpt excerpt(uses_, {steps[first].begin, steps[last].end});
    const std::optional<Values> together = run_alone(excerpt, backend, alone);
    const std::optional<Difference> found = together ? mismatch_of(*together, alone, backend) : std::nullopt;
    if (found) difference = found;
    return found.has_value();
  };
  const size_t last = first_where(1, steps.size() - 1, [&](size_t step) { return goes_wrong(0, step); });
  const size_t first = first_where(1, last, [&](size_t step) { return !goes_wrong(step, last); }) - 1;
  departure_ = finding_of(Cause::kOnlyTogether, {steps[first].begin, steps[last].end}, backend, alone,
                          difference.value_or(Difference{}));
}

}  // namespace ferrule::host
