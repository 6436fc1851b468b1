// The first stage of placement. Each node goes to the first backend that takes it whole, or else takes all the parts of
// its decomposition. A decomposition is tried on the graph itself, and undone if one part is declined.
#include <algorithm>
#include <optional>
#include <set>

#include "core/data/check.hpp"
#include "core/data/interrupt.hpp"
#include "core/data/progress.hpp"
#include "core/graph/work.hpp"
#include "core/operators/builder.hpp"
#include "core/passes/narrow_indices.hpp"
#include "core/passes/quantized/integer_nodes.hpp"
#include "host/compiler/placement.hpp"

namespace ferrule::host {
namespace {

using core::ValueId;

/// Why a backend declined a node, then the part of it at which it gave up, and so on. Empty if it took the node.
using Refusals = std::vector<Refusal>;

/// For people. It stops where a part only repeats what was said of the whole.
std::string text_of(const Refusals& refusals) {
  std::string text = refusals.front().reason;
  for (size_t part = 1; part < refusals.size() && refusals[part].reason != refusals[part - 1].reason; ++part)
    text.append("; in parts, ").append(refusals[part].reason);
  return text;
}

/// True if the backend has operators that take or give indices, but none on int64.
bool wants_narrow_indices(const Backend& backend) {
  const auto has_int64 = [](const OperatorInfo& op) { return std::ranges::count(op.dtypes, DType::kInt64) > 0; };
  const auto has_indices = [](const OperatorInfo& declared) {
    const core::Operator* op = core::find_operator(declared.target);
    return op != nullptr && (op->traits.indices || op->traits.gives_indices);
  };
  const std::vector<OperatorInfo>& operators = backend.info().operators;
  return std::ranges::none_of(operators, has_int64) && std::ranges::any_of(operators, has_indices);
}

/// True for each node that the model's outputs, state or written inputs depend on. The rest serve only its checks.
std::vector<bool> nodes_behind_results(const core::Graph& graph) {
  std::vector<bool> is_needed(graph.values.size());
  const core::ValueIds results = graph.results();
  for (const ValueId id : std::span(results).first(results.size() - graph.checks.size()))
    is_needed[index_of(id)] = true;
  std::vector<bool> nodes(graph.nodes.size());
  for (size_t index = nodes.size(); index-- > 0;) {
    const core::Node& node = graph.nodes[index];
    nodes[index] = std::ranges::any_of(node.outputs, [&](ValueId id) -> bool { return is_needed[index_of(id)]; });
    if (nodes[index]) for_each_input(node, [&](ValueId id) { is_needed[index_of(id)] = true; });
  }
  return nodes;
}

/// The estimate, with the conversions that the claim needs, for each cycle of nominal work: chains differ in length.
double cost_of(const core::Graph& graph, const Claim& claim) {
  constexpr double kBytesConvertedInACycle = 4;
  double cycles = claim.cycles.value_or(0);
  for (const auto& [id, order] : claim.orders) {
    const core::Value& value = graph[id];
    if (!value.constant && std::ranges::count(claim.inputs, id) > 0 && !value.lies_in(order))
      cycles += static_cast<double>(value.type.byte_count()) / kBytesConvertedInACycle;
  }
  double work = 0;
  for (const size_t node : claim.nodes) work += nominal_cycles_of(graph, graph.nodes[node]);
  return cycles / work;
}

/// Tells the nodes of a float pattern why it did not run on integers.
void add_integer_declines(Choices& choices, const IntegerDeclines& integer_declines) {
  for (size_t node = 0; node < choices.declines.size() && !integer_declines.empty(); ++node) {
    const auto found = integer_declines.find(choices.graph.nodes[node].debug_handle);
    if (found == integer_declines.end()) continue;
    std::vector<core::Decline>& declines = choices.declines[node];
    for (const auto& [backend, reason] : found->second) {
      const auto same = std::ranges::find(declines, backend, &core::Decline::backend);
      if (same == declines.end()) {
        declines.push_back({backend, reason});
      } else {
        same->reason = fmt::format("{}; in floats, {}", reason, same->reason);
      }
    }
  }
}

class Chooser {
 public:
  Chooser(core::Graph graph, const Gate& gate, const core::Evaluator& evaluate)
      : graph_(std::move(graph)),
        gate_(gate),
        candidates_(gate.candidates()),
        evaluate_(evaluate),
        uses_(graph_),
        is_behind_results_(nodes_behind_results(graph_)),
        step_of_(graph_.nodes.size()),
        declines_(graph_.nodes.size()) {}

  Choices run(const IntegerDeclines& integer_declines) && {
    for (size_t node = 0, count = graph_.nodes.size(); node < count; ++node) {
      core::check_interrupt();
      core::ProgressScope::report("placing nodes", node, count);
      place_as_asked(node, is_at_border(node));
    }
    Choices choices{std::move(graph_), {}, std::move(declines_)};
    add_integer_declines(choices, integer_declines);
    if (!left_over_.empty()) refuse_nodes(choices, left_over_, candidates_.is_strict);
    choices.steps.reserve(schedule_.size());
    for (const size_t step : schedule_) choices.steps.push_back(std::move(steps_[step]));
    return choices;
  }

 private:
  /// The sizes of everything that a trial of a decomposition adds to.
  struct Trial {
    core::Checkpoint graph;
    size_t steps;
    size_t schedule;
    size_t replaced;
  };

  /// The model's checks may fall back even when placement is strict, as may a cast, quantize or dequantize of its own
  /// inputs or outputs.
  bool is_at_border(size_t index) const {
    if (!is_behind_results_[index]) return true;
    const core::Node& node = graph_.nodes[index];
    if (node.op->name != core::kCast && !node.op->is_quantization_border()) return false;
    return uses_.is_result(node.outputs.front()) || std::ranges::count(graph_.inputs, node.first_input()) > 0;
  }

  std::optional<size_t> entry_for(const std::map<uint32_t, size_t>& backends, size_t node) const {
    const auto found = backends.find(graph_.nodes[node].debug_handle);
    return found == backends.end() ? std::nullopt : std::optional(found->second);
  }
  std::optional<size_t> pin_of(size_t node) const { return entry_for(candidates_.pins, node); }
  std::optional<size_t> first_choice_for(size_t node) const { return entry_for(candidates_.first_choices, node); }
  const std::string& name_of(size_t backend) const { return candidates_.backends[backend]->name(); }

  void place_as_asked(size_t node, bool is_at_border) {
    const size_t known = left_over_.size();
    if (const std::optional<size_t> pin = pin_of(node)) {
      place_pinned(node, *pin, is_at_border);
    } else if (const std::optional<size_t> first = first_choice_for(node); !first || !offer(node, *first).empty()) {
      place(node, !candidates_.is_strict || is_at_border);
    }
    if (!graph_.nodes[node].is_quantized || left_over_.size() == known) return;
    left_over_.resize(known);
    place_in_floats(node);
  }

  /// For an integer node that was taken when it was formed, and is declined now that its dim orders are known.
  void place_in_floats(size_t node) {
    const auto build = [](core::Builder& builder, const core::Node& whole) {
      call_in_floats(builder, whole, builder.graph()[whole.outputs.front()]);
      return true;
    };
    const core::NodeRange parts = replace(node, build, core::Dequantizes::kFolded).value_or(core::NodeRange{});
    for (size_t part = parts.begin; part < parts.end; ++part) {
      if (graph_.nodes[part].op->is_quantization_border()) {
        place(part, !candidates_.is_strict);
        continue;
      }
      for (const auto& [backend, reason] : declines_[node])
        declines_[part].push_back({backend, "as an integer node, " + reason});
      place_as_asked(part, false);
    }
  }

  void place_pinned(size_t node, size_t backend, bool may_fall_back) {
    const Refusals refusals = offer(node, backend);
    if (refusals.empty()) return;
    if (may_fall_back) return place(node, true);
    declines_[node].push_back({name_of(backend), text_of(refusals) + " (the node is pinned there)"});
    left_over_.push_back(node);
  }

  /// True if the backend is so slow that it should get only those parts of the node which no other takes.
  bool is_last_resort(size_t backend, size_t node) const {
    const Backend* candidate = candidates_.backends[backend];
    return candidate == candidates_.foreign_fallback ? !candidate->declares(graph_.nodes[node].op->name)
                                                     : candidate->name() == kReferenceBackend;
  }

  void place(size_t node, bool may_fall_back) {
    const size_t count = may_fall_back ? candidates_.backends.size() - candidates_.only_pinned : candidates_.preferred;
    for (size_t backend = 0; backend < count; ++backend) {
      // Faster backends may take some of the parts, even though none took them all.
      if (backend > 0 && is_last_resort(backend, node) && !step_of_[node] && place_parts(node, may_fall_back)) return;
      const Refusals refusals = offer(node, backend);
      if (refusals.empty()) return;
      declines_[node].push_back({name_of(backend), text_of(refusals)});
    }
    const size_t known = left_over_.size();
    if (count > 1 && place_parts(node, may_fall_back) && left_over_.size() == known) return;
    left_over_.resize(known);
    left_over_.push_back(node);
  }

  bool place_parts(size_t node, bool may_fall_back) {
    const std::optional<core::NodeRange> parts = decompose(node);
    if (!parts) return false;
    for (size_t part = parts->begin; part < parts->end; ++part) place(part, may_fall_back);
    return true;
  }

  /// Offers the node whole, then in parts.
  Refusals offer(size_t node, size_t backend) {
    std::optional<Refusal> refusal = step_of_[node] ? std::nullopt : offer_whole(node, backend);
    if (!refusal) {
      // A chain runs where its last node stood: only there is every input sure to exist.
      const size_t step = step_of_[node].value_or(0);
      if (steps_[step].claim.nodes.back() == node) schedule_.push_back(step);
      return {};
    }
    gate_.report(backend, graph_.nodes[node], *refusal);
    const Trial trial = begin_trial();
    const std::optional<core::NodeRange> narrowed = narrow_indices(node, backend);
    const std::optional<core::NodeRange> parts = narrowed ? narrowed : decompose(node);
    if (!parts) return {std::move(*refusal)};
    for (size_t part = parts->begin; part < parts->end; ++part) {
      if (narrowed && graph_.nodes[part].op != graph_.nodes[node].op) {
        place(part, true);
      } else if (Refusals refusals = offer(part, backend); !refusals.empty()) {
        undo(trial);
        refusals.insert(refusals.begin(), std::move(*refusal));
        return refusals;
      }
    }
    return {};
  }

  /// Makes a step of the node, and of any chain that the backend claims with it.
  std::optional<Refusal> offer_whole(size_t node, size_t backend) {
    std::set<size_t> reserved;
    Verdict verdict = ask(node, backend, reserved);
    while (const std::optional<size_t> wanted = link_wanted_before(verdict, backend)) {
      reserved.insert(*wanted);
      verdict = ask(node, backend, reserved);
    }
    if (auto* refusal = std::get_if<Refusal>(&verdict)) return std::move(*refusal);
    Step step{backend, std::move(std::get<Claim>(verdict))};
    if (candidates_.goes_by_estimates && step.claim.cycles && !pin_of(node) && first_choice_for(node) != backend)
      prefer_cheaper(step, reserved);

    for (const size_t claimed : step.claim.nodes) step_of_[claimed] = steps_.size();
    for (const ValueId output : graph_.nodes[step.claim.nodes.back()].outputs)
      graph_[output].order = step.claim.order_of(output);
    steps_.push_back(std::move(step));
    return {};
  }

  /// No chain may claim the reserved nodes.
  Verdict ask(size_t node, size_t backend, const std::set<size_t>& reserved) const {
    const auto may_claim = [&](size_t other) {
      return !step_of_[other] && !reserved.contains(other) &&
             pin_of(other).value_or(first_choice_for(other).value_or(backend)) == backend;
    };
    return gate_.ask(backend, uses_, node, std::cref(may_claim));
  }

  /// The first node behind the head of a chain that a backend with a higher priority would take.
  std::optional<size_t> link_wanted_before(const Verdict& verdict, size_t backend) {
    const auto* claim = std::get_if<Claim>(&verdict);
    if (claim == nullptr || pin_of(claim->nodes.front())) return {};
    for (const size_t link : std::span(claim->nodes).subspan(1)) {
      for (size_t earlier = 0; earlier < backend && !pin_of(link) && !first_choice_for(link); ++earlier) {
        const Trial trial = begin_trial();
        const bool is_wanted = offer(link, earlier).empty();
        undo(trial);
        if (is_wanted) return link;
      }
    }
    return {};
  }

  /// Passes the step on to the later backend with the lowest estimate, if that is lower.
  void prefer_cheaper(Step& step, const std::set<size_t>& reserved) {
    const size_t node = step.claim.nodes.front();
    for (size_t other = step.backend + 1; other < candidates_.preferred; ++other) {
      Verdict verdict = ask(node, other, reserved);
      auto* rival = std::get_if<Claim>(&verdict);
      if (rival == nullptr || !rival->cycles) continue;
      const double share = cost_of(graph_, *rival) / cost_of(graph_, step.claim);
      if (!(share < 1)) continue;
      declines_[node].push_back({name_of(step.backend), fmt::format("by their estimates, {} needs {:.0f}% of its time",
                                                                    name_of(other), 100 * share)});
      step = {other, std::move(*rival)};
    }
  }

  std::optional<core::NodeRange> decompose(size_t index) {
    const core::Operator& op = *graph_.nodes[index].op;
    // A primitive's parts cost more than cpu needs for the whole, so they are only for a backend that was asked for.
    const bool is_asked_for = !candidates_.is_default || pin_of(index);
    if (op.kind != core::Operator::Kind::kComposite && !(op.traits.may_have_parts && is_asked_for)) return {};
    return replace(index, &core::Builder::decompose);
  }

  std::optional<core::NodeRange> narrow_indices(size_t index, size_t backend) {
    const core::Node& node = graph_.nodes[index];
    const bool has_indices = node.op->traits.indices || node.op->traits.gives_indices;
    if (!has_indices || node.is_quantized || !wants_narrow_indices(*candidates_.backends[backend])) return {};
    return replace(index, core::call_with_narrow_indices);
  }

  /// Replaces the node by the parts that `build` appends, the last of which makes the node's own value.
  std::optional<core::NodeRange> replace(size_t index,
                                         const std::function<bool(core::Builder&, const core::Node&)>& build,
                                         core::Dequantizes dequantizes = core::Dequantizes::kKept) {
    const core::Node& node = graph_.nodes[index];
    const size_t first = graph_.nodes.size();
    core::Builder builder(graph_, node.debug_handle, graph_.name_of(node));
    if (!build(builder, node)) return {};

    const ValueId output = node.outputs.front();
    graph_.nodes.back().outputs = {output};
    if (evaluate_) fold_constants(graph_, first, std::span(&output, 1), evaluate_, dequantizes);

    uses_.remove(index);
    replaced_.push_back(index);
    fit_to_graph();
    for (size_t part = first; part < graph_.nodes.size(); ++part) uses_.add(part);
    return core::NodeRange{static_cast<uint32_t>(first), static_cast<uint32_t>(graph_.nodes.size())};
  }

  Trial begin_trial() { return {core::Checkpoint(graph_), steps_.size(), schedule_.size(), replaced_.size()}; }

  void undo(const Trial& trial) {
    for (; steps_.size() > trial.steps; steps_.pop_back()) {
      for (const size_t node : steps_.back().claim.nodes) step_of_[node].reset();
    }
    for (; replaced_.size() > trial.replaced; replaced_.pop_back()) uses_.add(replaced_.back());
    for (size_t part = trial.graph.first_new_node(); part < graph_.nodes.size(); ++part) uses_.remove(part);
    schedule_.resize(trial.schedule);
    trial.graph.roll_back();
    fit_to_graph();
  }

  void fit_to_graph() {
    step_of_.resize(graph_.nodes.size());
    declines_.resize(graph_.nodes.size());
  }

  core::Graph graph_;
  const Gate& gate_;
  const Candidates& candidates_;
  const core::Evaluator& evaluate_;
  core::Uses uses_;
  std::vector<bool> is_behind_results_;
  std::vector<std::optional<size_t>> step_of_;
  std::vector<std::vector<core::Decline>> declines_;
  std::deque<Step> steps_;        ///< in the order in which they were claimed
  std::vector<size_t> schedule_;  ///< the same in the order in which they can run
  std::vector<size_t> replaced_;
  std::vector<size_t> left_over_;
};

}  // namespace

Choices choose(core::Graph graph, const Gate& gate, const core::Evaluator& evaluate,
               const IntegerDeclines& integer_declines) {
  return Chooser(std::move(graph), gate, evaluate).run(integer_declines);
}

}  // namespace ferrule::host
