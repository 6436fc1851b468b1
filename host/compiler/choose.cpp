#include "host/compiler/choose.hpp"

#include <algorithm>
#include <optional>

#include "core/operators/builder.hpp"
#include "core/data/check.hpp"
#include "core/data/interrupt.hpp"
#include "core/passes/narrow_indices.hpp"
#include "core/graph/work.hpp"
#include "host/compiler/integer_nodes.hpp"
#include "host/compiler/nan_rules.hpp"

namespace ferrule::host {
namespace {

using core::ValueId;

/// Whether the backend has operators that take or give indices, but none on int64.
bool wants_narrow_indices(const Backend& backend) {
  const auto has_int64 = [](const OperatorInfo& op) { return std::ranges::count(op.dtypes, DType::kInt64) > 0; };
  const std::array targets{"aten.index_select.default", "aten.embedding.default", "aten.argmax.default",
                           "aten.argmin.default"};
  return std::ranges::any_of(targets, [&](const char* target) { return backend.declares(target); }) &&
         std::ranges::none_of(backend.info().operators, has_int64);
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

class Placer {
 public:
  Placer(core::Graph graph, const Candidates& candidates, const Bans& bans, const core::Evaluator& evaluate)
      : graph_(std::move(graph)),
        candidates_(candidates),
        bans_(bans),
        evaluate_(evaluate),
        users_(graph_),
        nan_rules_(graph_),
        is_behind_results_(nodes_behind_results(graph_)),
        states_(graph_.nodes.size()) {
    for (const Backend* backend : candidates.backends) wants_narrow_indices_.push_back(wants_narrow_indices(*backend));
  }

  /// Returns the debug handles of the integer nodes that were declined after all, once their dim orders were known.
  std::set<uint32_t> place_nodes() {
    for (size_t node = 0, count = graph_.nodes.size(); node < count; ++node) {
      core::check_interrupt();
      if (const std::optional<size_t> backend = pin_of(node)) {
        place_pinned(node, *backend);
      } else if (const std::optional<size_t> wish = wish_for(node); !wish || !offer(node, *wish).empty()) {
        place(node, !candidates_.is_strict || is_at_border(node));
      }
    }
    std::set<uint32_t> declined;
    for (const size_t node : left_over_) {
      if (graph_.nodes[node].is_quantized) declined.insert(graph_.nodes[node].debug_handle);
    }
    return declined;
  }

  Placement finish(const IntegerDeclines& integer_declines) && {
    add_declines(integer_declines);
    if (left_over_.empty()) insert_conversions();
    report_left_over();

    Placement placement{std::move(graph_), {}, {}};
    for (const size_t step : schedule_) placement.steps.push_back(std::move(steps_[step]));
    for (NodeState& state : states_) placement.declines.push_back(std::move(state.declines));
    return placement;
  }

 private:
  struct NodeState {
    std::optional<size_t> step;
    std::vector<core::Decline> declines;
  };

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
    if (node.op->name != core::kCast && !is_quantization_border(*node.op)) return false;
    return users_.is_result(node.outputs.front()) || std::ranges::count(graph_.inputs, node.inputs().front()) > 0;
  }

  std::optional<size_t> entry_for(const std::map<uint32_t, size_t>& backends, size_t node) const {
    const auto found = backends.find(graph_.nodes[node].debug_handle);
    return found == backends.end() ? std::nullopt : std::optional(found->second);
  }
  std::optional<size_t> pin_of(size_t node) const { return entry_for(candidates_.pins, node); }
  std::optional<size_t> wish_for(size_t node) const { return entry_for(candidates_.wishes, node); }

  void place_pinned(size_t node, size_t backend) {
    const std::string refusal = offer(node, backend);
    if (refusal.empty()) return;
    if (is_at_border(node)) return place(node, true);
    states_[node].declines.push_back({candidates_.backends[backend]->name(), refusal + " (the node is pinned there)"});
    left_over_.push_back(node);
  }

  void place(size_t node, bool may_fall_back) {
    const size_t count = may_fall_back ? candidates_.backends.size() - candidates_.only_pinned : candidates_.preferred;
    for (size_t backend = 0; backend < count; ++backend) {
      // Faster backends may take some of the parts, even though none took them all.
      const std::string& name = candidates_.backends[backend]->name();
      if (backend > 0 && name == kReferenceBackend && !states_[node].step && place_parts(node, may_fall_back)) return;
      std::string refusal = offer(node, backend);
      if (refusal.empty()) return;
      states_[node].declines.push_back({name, std::move(refusal)});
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

  /// Offers the node whole, then in parts. Returns the reason if the backend takes neither.
  std::string offer(size_t node, size_t backend) {
    std::string refusal = states_[node].step ? "" : offer_whole(node, backend);
    if (!refusal.empty() && candidates_.on_refusal)
      candidates_.on_refusal(candidates_.backends[backend]->name(), refusal);
    if (const std::optional<size_t> step = states_[node].step) {
      // A chain runs where its last node stood: only there is every input sure to exist.
      if (steps_[*step].claim.nodes.back() == node) schedule_.push_back(*step);
      return "";
    }
    const Trial trial = begin_trial();
    const bool narrows = !graph_.nodes[node].is_quantized && wants_narrow_indices_[backend];
    const std::optional<core::NodeRange> narrowed =
        narrows ? replace(node, core::call_with_narrow_indices) : std::nullopt;
    const std::optional<core::NodeRange> parts = narrowed ? narrowed : decompose(node);
    if (!parts) return refusal;
    for (size_t part = parts->begin; part < parts->end; ++part) {
      if (narrowed && graph_.nodes[part].op != graph_.nodes[node].op) {
        place(part, true);
      } else if (const std::string reason = offer(part, backend); !reason.empty()) {
        undo(trial);
        return reason.starts_with(refusal) ? refusal : fmt::format("{}; in parts, {}", refusal, reason);
      }
    }
    return "";
  }

  Claim ask(size_t node, size_t backend, const std::set<size_t>& reserved) const {
    const Backend& candidate = *candidates_.backends[backend];
    const auto ban_on = [&](size_t index) { return bans_.find({&candidate, graph_.nodes[index].debug_handle}); };
    if (ban_on(node) != bans_.end()) return refuse(ban_on(node)->second);
    const auto objection_to = [&](size_t index) {
      return nan_rules_.objection_to(candidate, !candidates_.is_default || pin_of(index) == backend, graph_,
                                     graph_.nodes[index]);
    };
    if (const auto objection = objection_to(node); objection && candidate.declares(graph_.nodes[node].op->name))
      return refuse(*objection);
    const auto may_claim = [&](size_t other) {
      return !states_[other].step && !reserved.contains(other) && ban_on(other) == bans_.end() &&
             !objection_to(other) && pin_of(other).value_or(wish_for(other).value_or(backend)) == backend;
    };
    return visit(candidate, {graph_, users_, node, may_claim});
  }

  /// The estimate, with the conversions that the claim needs, for each cycle of nominal work: chains differ in length.
  double cost_of(const Claim& claim) const {
    constexpr double kBytesConvertedInACycle = 4;
    double cycles = claim.cycles.value_or(0);
    for (const auto& [id, order] : claim.orders) {
      const core::Value& value = graph_[id];
      if (!value.constant && std::ranges::count(claim.inputs, id) > 0 &&
          !same_layout(value.type.shape, value.order, order))
        cycles += static_cast<double>(value.type.byte_count()) / kBytesConvertedInACycle;
    }
    double work = 0;
    for (const size_t node : claim.nodes) work += nominal_cycles_of(graph_, graph_.nodes[node]);
    return cycles / work;
  }

  /// Passes the node on to the later backend with the lowest estimate, if that is lower.
  void prefer_cheaper(size_t node, const std::set<size_t>& reserved, size_t& backend, Claim& claim) {
    for (size_t other = backend + 1; other < candidates_.preferred; ++other) {
      Claim rival = ask(node, other, reserved);
      if (!rival.refusal.empty() || !rival.cycles || cost_of(rival) >= cost_of(claim)) continue;
      states_[node].declines.push_back(
          {candidates_.backends[backend]->name(),
           fmt::format("by their estimates, {} needs {:.0f}% of its time", candidates_.backends[other]->name(),
                       100 * cost_of(rival) / cost_of(claim))});
      backend = other;
      claim = std::move(rival);
    }
  }

  /// Whether a backend with a higher priority would take the node, so that no chain of this one may.
  bool is_wanted_before(size_t node, size_t backend) {
    bool is_wanted = false;
    for (size_t earlier = 0; earlier < backend && !is_wanted && !pin_of(node) && !wish_for(node); ++earlier) {
      const Trial trial = begin_trial();
      is_wanted = offer(node, earlier).empty();
      undo(trial);
    }
    return is_wanted;
  }

  std::string offer_whole(size_t node, size_t backend) {
    std::set<size_t> reserved;
    Claim claim = ask(node, backend, reserved);
    for (size_t link = 1; claim.refusal.empty() && !pin_of(node) && link < claim.nodes.size(); ++link) {
      if (!is_wanted_before(claim.nodes[link], backend)) continue;
      reserved.insert(claim.nodes[std::exchange(link, 0)]);
      claim = ask(node, backend, reserved);
    }
    if (!claim.refusal.empty()) return claim.refusal;
    if (candidates_.goes_by_estimates && claim.cycles && !pin_of(node) && wish_for(node) != backend)
      prefer_cheaper(node, reserved, backend, claim);

    for (const size_t claimed : claim.nodes) states_[claimed].step = steps_.size();
    for (const ValueId output : graph_.nodes[claim.nodes.back()].outputs)
      graph_[output].order = claim.orders.at(output);
    steps_.push_back({backend, std::move(claim)});
    return "";
  }

  std::optional<core::NodeRange> decompose(size_t index) { return replace(index, &core::Builder::decompose); }

  /// Replaces the node by the parts that `build` appends, the last of which makes the node's own value.
  std::optional<core::NodeRange> replace(size_t index,
                                         const std::function<bool(core::Builder&, const core::Node&)>& build) {
    const core::Node& node = graph_.nodes[index];
    const core::Checkpoint before(graph_);
    core::Builder builder(graph_, node.debug_handle, graph_.name_of(node));
    if (!build(builder, node)) return {};

    const ValueId output = node.outputs.front();
    graph_.nodes.back().outputs = {output};
    if (evaluate_) fold_constants(graph_, before.first_new_node(), std::span(&output, 1), evaluate_);

    users_.remove(graph_, index);
    replaced_.push_back(index);
    states_.resize(graph_.nodes.size());
    for (size_t part = before.first_new_node(); part < graph_.nodes.size(); ++part) users_.add(graph_, part);
    return core::NodeRange{static_cast<uint32_t>(before.first_new_node()), static_cast<uint32_t>(graph_.nodes.size())};
  }

  Trial begin_trial() { return {core::Checkpoint(graph_), steps_.size(), schedule_.size(), replaced_.size()}; }

  void undo(const Trial& trial) {
    for (; steps_.size() > trial.steps; steps_.pop_back()) {
      for (const size_t node : steps_.back().claim.nodes) states_[node].step.reset();
    }
    for (; replaced_.size() > trial.replaced; replaced_.pop_back()) users_.add(graph_, replaced_.back());
    for (size_t part = trial.graph.first_new_node(); part < graph_.nodes.size(); ++part) users_.remove(graph_, part);
    schedule_.resize(trial.schedule);
    trial.graph.roll_back();
    states_.resize(graph_.nodes.size());
  }

  void insert_conversions() {
    for (const size_t step : std::exchange(schedule_, {})) {
      const Claim& claim = steps_[step].claim;
      for (const size_t node : claim.nodes) {
        for_each_input(graph_.nodes[node], [&](ValueId& input) {
          if (std::ranges::count(claim.inputs, input) == 0) return;
          input = in_order(input, claim.orders.at(input), graph_.nodes[node].debug_handle);
        });
      }
      schedule_.push_back(step);
    }
    std::map<ValueId, uint32_t> handles;
    for (const core::Node& node : graph_.nodes) {
      for (const ValueId output : node.outputs) {
        if (users_.is_result(output)) handles[output] = node.debug_handle;
      }
    }
    for_each_result(graph_, [&](ValueId& result) {
      result = in_order(result, contiguous_order(graph_[result].order.size()), handles[result]);
    });
  }

  /// The value itself if it lies that way already, else a conversion of it, made once.
  ValueId in_order(ValueId id, const DimOrder& order, uint32_t debug_handle) {
    const core::Value& value = graph_[id];
    if (same_layout(value.type.shape, value.order, order)) return id;
    const auto [entry, is_new] = conversions_.try_emplace({id, order}, id);
    if (!is_new) return entry->second;

    const std::string name = fmt::format("{}.order_{}", value.name, fmt::join(order, ""));
    if (value.constant) {
      entry->second = graph_.add_constant(name, {value.type, reordered(value, *value.constant, order)});
      graph_[entry->second].order = order;
      graph_[entry->second].quantization = value.quantization;
      return entry->second;
    }
    core::Builder builder(graph_, debug_handle, name);
    entry->second = builder.call(core::kReorder, {id, core::Ints(order.begin(), order.end())});
    builder.name_result(entry->second);
    graph_[entry->second].quantization = value.quantization;
    states_.resize(graph_.nodes.size());
    place(graph_.nodes.size() - 1, true);
    graph_[entry->second].order = order;
    return entry->second;
  }

  static core::Buffer reordered(const core::Value& value, const core::Buffer& bytes, const DimOrder& order) {
    const core::Ints strides = strides_of(value.type.shape, value.order);
    return core::Tensor::gather(bytes, {value.type.dtype, shape_in_order(value.type.shape, order)},
                                shape_in_order(strides, order))
        .buffer;
  }

  /// Tells the nodes of a float pattern why it did not run on integers.
  void add_declines(const IntegerDeclines& integer_declines) {
    for (size_t node = 0; node < states_.size(); ++node) {
      const auto found = integer_declines.find(graph_.nodes[node].debug_handle);
      if (found == integer_declines.end()) continue;
      std::vector<core::Decline>& declines = states_[node].declines;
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

  void report_left_over() const {
    constexpr size_t kShown = 20;
    if (left_over_.empty()) return;
    std::string lines;
    for (const size_t index : std::span(left_over_).first(std::min(left_over_.size(), kShown))) {
      const core::Node& node = graph_.nodes[index];
      for (const auto& [backend, reason] : states_[index].declines) {
        lines += fmt::format("\n  {}: {} declines {}: {}", graph_.describe(node), backend, node.op->name, reason);
      }
    }
    if (left_over_.size() > kShown) lines += fmt::format("\n  and {} more nodes", left_over_.size() - kShown);
    core::fail("no {}backend takes {} of the model's nodes:{}", candidates_.is_strict ? "named " : "",
               left_over_.size(), lines);
  }

  core::Graph graph_;
  const Candidates& candidates_;
  const Bans& bans_;
  const core::Evaluator& evaluate_;
  std::vector<bool> wants_narrow_indices_;
  Users users_;
  NanRules nan_rules_;
  std::vector<bool> is_behind_results_;
  std::vector<NodeState> states_;
  std::deque<Step> steps_;
  std::vector<size_t> schedule_;
  std::vector<size_t> replaced_;
  std::vector<size_t> left_over_;
  std::map<std::pair<ValueId, DimOrder>, ValueId> conversions_;
};

}  // namespace

Placement place(const core::Graph& graph, const Candidates& candidates, const Bans& bans,
                const core::Evaluator& evaluate) {
  for (std::set<uint32_t> kept_in_floats;;) {
    core::Graph prepared = graph;
    const IntegerDeclines declines = choose_integer_nodes(prepared, candidates, bans, kept_in_floats, evaluate);
    Placer placer(std::move(prepared), candidates, bans, evaluate);
    std::set<uint32_t> declined = placer.place_nodes();
    if (declined.empty()) return std::move(placer).finish(declines);
    kept_in_floats.merge(declined);
  }
}

}  // namespace ferrule::host
