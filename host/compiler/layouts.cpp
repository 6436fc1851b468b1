// The second stage of placement. A constant is stored again in the order that is wanted, and any other value gets a
// conversion, which goes to the first backend that takes it.
#include <algorithm>
#include <utility>

#include "core/data/check.hpp"
#include "core/operators/builder.hpp"
#include "host/compiler/placement.hpp"

namespace ferrule::host {
namespace {

using core::ValueId;

class Layouts {
 public:
  Layouts(Choices choices, const Gate& gate, core::WeightMemo* memo)
      : result_{std::move(choices)}, graph_(result_.graph), gate_(gate), memo_(memo) {}

  LaidOutChoices run() && {
    std::vector<uint32_t> producers_handles(graph_.values.size());
    givers_.resize(graph_.values.size());
    for (Step& step : std::exchange(result_.steps, {})) {
      for (const size_t index : step.claim.nodes) {
        core::Node& node = graph_.nodes[index];
        for_each_input(node, [&](ValueId& input) {
          if (std::ranges::count(step.claim.inputs, input) > 0)
            input = in_order(input, step.claim.order_of(input), node.debug_handle, step.backend);
        });
        for (const ValueId output : node.outputs) {
          producers_handles[index_of(output)] = node.debug_handle;
          givers_[index_of(output)] = step.backend;
        }
      }
      result_.steps.push_back(std::move(step));
    }
    for_each_result(graph_, [&](ValueId& id) {
      id = in_order(id, contiguous_order(graph_[id].order.size()), producers_handles[index_of(id)], {});
    });
    if (!left_over_.empty()) refuse_nodes(result_, left_over_, gate_.candidates().is_strict);
    return std::move(result_);
  }

 private:
  /// The value itself if it lies that way already, else a conversion of it, made once.
  ValueId in_order(ValueId id, const DimOrder& order, uint32_t debug_handle, std::optional<size_t> reader) {
    const core::Value& value = graph_[id];
    if (value.lies_in(order)) return id;
    const auto [entry, is_new] = conversions_.try_emplace({id, order}, id);
    ValueId& converted = entry->second;
    if (!is_new) return converted;

    const std::string name = fmt::format("{}.order_{}", value.name, fmt::join(order, ""));
    if (value.constant) {
      converted = graph_.add_constant(name, {value.type, reordered(value, *value.constant, order)});
    } else {
      core::Builder builder(graph_, debug_handle, name);
      converted = builder.call(core::kReorder, {id, core::Ints(order.begin(), order.end())});
      builder.name_result(converted);
    }
    graph_[converted].order = order;
    graph_[converted].quantization = value.quantization;
    if (!value.constant) place_conversion(graph_.nodes.size() - 1, backends_for(id, reader));
    return converted;
  }

  core::Buffer reordered(const core::Value& value, const core::Buffer& bytes, const DimOrder& order) const {
    const auto reorder = [&] {
      const core::Ints strides = strides_of(value.type.shape, value.order);
      return core::Tensor::gather(bytes, {value.type.dtype, shape_in_order(value.type.shape, order)},
                                  shape_in_order(strides, order))
          .buffer;
    };
    return memo_ != nullptr ? memo_->reordered(value, order, reorder) : reorder();
  }

  /// A conversion causes no transfer of its own: a device that has the value or wants it goes first, and no other is
  /// asked.
  std::vector<size_t> backends_for(ValueId value, std::optional<size_t> reader) const {
    const Candidates& candidates = gate_.candidates();
    const auto has_device = [&](size_t backend) { return candidates.backends[backend]->device() != nullptr; };
    std::vector<size_t> backends;
    for (const std::optional<size_t> near : {reader, givers_[index_of(value)]}) {
      if (near && has_device(*near) && std::ranges::count(backends, *near) == 0) backends.push_back(*near);
    }
    for (size_t backend = 0; backend < candidates.backends.size() - candidates.only_pinned; ++backend) {
      if (!has_device(backend)) backends.push_back(backend);
    }
    return backends;
  }

  /// It may fall back even when placement is strict.
  void place_conversion(size_t node, const std::vector<size_t>& backends) {
    const Candidates& candidates = gate_.candidates();
    std::vector<core::Decline>& declines = result_.declines.emplace_back();
    // A conversion starts no chain, so it is shown with no users.
    const core::Uses no_users = core::Uses::none(graph_);
    for (const size_t backend : backends) {
      Verdict verdict = gate_.ask(backend, no_users, node, [](size_t) { return false; });
      if (auto* claim = std::get_if<Claim>(&verdict)) return result_.steps.push_back({backend, std::move(*claim)});
      auto& refusal = std::get<Refusal>(verdict);
      gate_.report(backend, graph_.nodes[node], refusal);
      declines.push_back({candidates.backends[backend]->name(), std::move(refusal.reason)});
    }
    left_over_.push_back(node);
  }

  LaidOutChoices result_;
  core::Graph& graph_;
  const Gate& gate_;
  core::WeightMemo* memo_;
  std::map<std::pair<ValueId, DimOrder>, ValueId> conversions_;
  std::vector<std::optional<size_t>> givers_;  ///< the backend of each value that a step gives
  std::vector<size_t> left_over_;
};

}  // namespace

LaidOutChoices assign_layouts(Choices choices, const Gate& gate, core::WeightMemo* memo) {
  return Layouts(std::move(choices), gate, memo).run();
}

}  // namespace ferrule::host
