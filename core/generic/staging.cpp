#include "core/generic/staging.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <unordered_set>
#include <utility>

#include "core/data/check.hpp"
#include "core/data/interrupt.hpp"
#include "core/generic/control.hpp"
#include "core/generic/graph_part.hpp"
#include "core/generic/input_shapes.hpp"
#include "core/generic/lineage.hpp"
#include "core/generic/problems.hpp"
#include "core/operators/table.hpp"

namespace ferrule::core {
namespace {

ValueIds tensors_at(const GenericNode& node, size_t position) {
  const auto* tensors = std::get_if<ValueIds>(&node.arguments[position]);
  return tensors != nullptr ? *tensors : ValueIds{};
}

uint32_t measured_symbol(const GenericNode& node) {
  return static_cast<uint32_t>(std::get<int64_t>(node.arguments[2]));
}

/// Most numbers from `item()` are only computed with, which needs no stage.
void drop_unread_measures(GenericGraph& graph) {
  const auto is_measure = [](const GenericNode& node) { return control_of(node.op) == Control::kMeasure; };
  if (std::ranges::none_of(graph.nodes, is_measure)) return;
  std::vector<bool> is_read(graph.symbols.size());
  for (const GenericNode& node : graph.nodes) {
    for (const uint32_t symbol : symbols_in(graph, node)) is_read[symbol] = true;
  }
  std::erase_if(graph.nodes,
                [&](const GenericNode& node) { return is_measure(node) && !is_read[measured_symbol(node)]; });
}

class Splitter {
 public:
  explicit Splitter(GenericGraph& graph)
      : graph_(graph), lineage_(graph), homes_(graph.tensors.size()), sources_(graph.symbols.size()) {
    const Symbols given = bind_symbols(graph, graph.exported_shapes);
    for (size_t symbol = 0; symbol < given.size(); ++symbol) sources_[symbol].is_known = given[symbol].has_value();
    for (const Check& entry : graph.checks) checks_.emplace(entry.condition, &entry.message);
    for (const GenericNode& node : graph.nodes)
      depends_on_data_.push_back(
          std::ranges::any_of(symbols_in(graph, node), [&](uint32_t symbol) { return !given[symbol]; }));
  }

  Flow run() && {
    make_border();
    for (const GenericInput& input : graph_.inputs) {
      if (input.is_number) graph_.tensors[index_of(input.tensor)] = {.name = graph_[input.tensor].name};
    }
    flow_.blocks.emplace_back();
    for (const GenericInput& input : graph_.inputs) flow_.blocks[0].inputs.push_back(new_slot_for(input.tensor));
    read_steps(0);
    check(next_ == graph_.nodes.size(), "{}", kUnbalanced);
    add_state_updates();
    for (uint32_t index = 0; index < graph_.inputs.size(); ++index) {
      const auto [tensor, update, is_number] = graph_.inputs[index];
      if (update != kNoValue || lineage_.is_written(tensor))
        flow_.write_backs.push_back({index, slot_with(update == kNoValue ? tensor : update)});
    }
    const Slots outputs = slots_with(graph_.outputs);
    flow_.blocks[0].outputs = outputs;
    finish_stages();
    complete(flow_);
    return std::move(flow_);
  }

 private:
  static constexpr std::string_view kUnbalanced = "the model's control flow is malformed";
  /// The symbols that are read from data, and from which some others follow.
  using Causes = std::set<uint32_t>;

  /// A stage in the making. Later ones add to its outputs as they find what they need.
  struct Draft {
    GraphPart part;
    size_t block;
    size_t step;
    std::unordered_set<ValueId> present{};
    std::set<ValueId> written{};  ///< roots
    std::set<uint32_t> own_symbols{};
    size_t shared_symbols = 0;  ///< how many of the part's share_symbols() has seen
    Causes causes{};
  };

  struct Home {
    std::optional<size_t> stage;  ///< that computes it; for a weight, the last that reads it
    std::optional<Slot> slot;
  };

  struct Source {
    bool is_known = false;
    Causes causes{};
    /// Unless a slot is measured for it already: the stage, the tensor and the dim that define it.
    std::optional<size_t> stage{};
    ValueId tensor = kNoValue;
    int32_t dim = 0;
  };

  FlowStep& step_of(const Draft& draft) { return flow_.blocks[draft.block].steps[draft.step]; }
  Slot new_slot() { return Slot{flow_.slot_count++}; }
  Slot new_slot_for(ValueId tensor) { return homes_[index_of(tensor)].slot.emplace(new_slot()); }

  Draft& open_stage() {
    if (std::exchange(is_open_, true)) return drafts_.back();
    check(drafts_.size() < kMaxStages, "the model is past the limit of {} stages", kMaxStages);
    std::vector<FlowStep>& steps = flow_.blocks[block_].steps;
    steps.push_back({.index = static_cast<uint32_t>(drafts_.size())});
    return drafts_.emplace_back(Draft{GraphPart(graph_), block_, steps.size() - 1});
  }

  Slot give(Draft& draft, ValueId tensor, Slot slot) {
    draft.part.graph.outputs.push_back(draft.part.tensor(tensor));
    return step_of(draft).outputs.emplace_back(slot);
  }

  /// Of a tensor that is neither a weight nor replayed.
  Slot slot_of(ValueId tensor) {
    const Home& home = homes_[index_of(tensor)];
    if (home.slot) return *home.slot;
    if (!home.stage) fail("{}", kUnbalanced);
    return give(drafts_[*home.stage], tensor, new_slot_for(tensor));
  }

  /// A slot that holds the tensor's present contents, once the open stage has run.
  Slot slot_with(ValueId tensor) {
    check(tensor != kNoValue, "{}", kUnbalanced);
    if (!lineage_.weight_of(tensor) && !lineage_.is_replayed(tensor)) return slot_of(tensor);
    bring(tensor);
    return give(open_stage(), tensor, new_slot());
  }

  Slots slots_with(const ValueIds& tensors) {
    Slots slots;
    for (const ValueId tensor : tensors) slots.push_back(slot_with(tensor));
    return slots;
  }

  bool is_state(const GenericWeight& weight) const { return !lineage_.is_constant(weight.tensor); }

  void add_input(Draft& draft, ValueId tensor) {
    const Slot slot = slot_of(tensor);
    step_of(draft).inputs.push_back(slot);
    GenericGraph& graph = draft.part.graph;
    graph.exported_shapes.emplace_back();
    ValueId input = draft.part.tensor(tensor);
    if (lineage_.is_written(tensor)) {
      // The stage writes to a copy, and gives that as an output.
      const auto copy = std::exchange(input, static_cast<ValueId>(graph.tensors.size()));
      graph.tensors.push_back({.name = graph_[tensor].name});
      graph.nodes.push_back({.op = find_operator("aten.clone.default"),
                             .arguments = {input},
                             .outputs = {copy},
                             .debug_handle = static_cast<uint32_t>(graph.origins.size() - 1)});
    }
    graph.inputs.push_back({input});
  }

  /// Lets the open stage read the tensor.
  void bring(ValueId wanted) {
    Draft& draft = open_stage();
    std::set<size_t> replays;
    for (ValueIds pending{wanted}; !pending.empty();) {
      const ValueId tensor = pending.back();
      pending.pop_back();
      if (tensor == kNoValue || !draft.present.insert(tensor).second) continue;
      if (const std::optional<size_t> index = lineage_.weight_of(tensor)) {
        const GenericWeight& weight = graph_.weights[*index];
        const ValueId own = draft.part.tensor(tensor);
        draft.part.graph.weights.push_back({own, weight.path, weight.contents, is_state(weight) ? own : kNoValue});
        homes_[index_of(tensor)].stage = drafts_.size() - 1;
      } else if (!lineage_.is_replayed(tensor)) {
        add_input(draft, tensor);
      } else if (const size_t node = lineage_.node_of(tensor).value_or(0); replays.insert(node).second) {
        for_each_input(graph_.nodes[node], [&](ValueId input) { pending.push_back(input); });
      }
    }
    for (const size_t node : replays) copy_node(draft, graph_.nodes[node]);
    share_symbols(draft);
  }

  void copy_node(Draft& draft, const GenericNode& node) {
    check_graph_size(++copied_nodes_, 0);
    draft.part.add(node);
    draft.present.insert(node.outputs.begin(), node.outputs.end());
  }

  /// Sees to it that the draft's newest symbols have their values when it runs.
  void share_symbols(Draft& draft) {
    while (draft.shared_symbols < draft.part.symbols.size()) {
      const uint32_t symbol = draft.part.symbols[draft.shared_symbols++];
      Source& source = sources_[symbol];
      if (!source.is_known) draft.own_symbols.insert(symbol);
      if (!source.stage || draft.own_symbols.contains(symbol)) continue;
      Draft& earlier = drafts_[*source.stage];
      source.stage.reset();
      const Slot slot =
          lineage_.is_replayed(source.tensor) ? give(earlier, source.tensor, new_slot()) : slot_of(source.tensor);
      flow_.measures.push_back({slot, symbol, source.dim});
    }
  }

  /// Calls `define(symbol, dim)` for each dim of the tensor that is a symbol which nothing has defined yet.
  template <class Define>
  void for_each_new_symbol(ValueId tensor, const Define& define) {
    for (int32_t dim = 0; dim < std::ssize(graph_[tensor].shape); ++dim) {
      const std::optional<uint32_t> symbol = graph_[graph_[tensor].shape[dim]].as_symbol();
      if (!symbol || sources_[*symbol].is_known) continue;
      define(*symbol, dim);
      defined_symbols_.push_back(*symbol);
    }
  }

  /// A stage is lowered again for each new value of its symbols. So it should have few of them, and the nodes that have
  /// none should not stand in it unless they are few.
  bool starts_a_stage(const Causes& causes) const {
    constexpr size_t kFewNodes = 8;
    if (!causes.empty()) return causes != drafts_.back().causes;
    const auto coming = std::span(graph_.nodes).subspan(next_ - 1);
    size_t count = 0;
    for (; count < std::min(kFewNodes, coming.size()) && !depends_on_data_[next_ - 1 + count]; ++count) {
      if (control_of(coming[count].op)) return false;
    }
    return !drafts_.back().causes.empty() && count == kFewNodes;
  }

  void add_node(const GenericNode& node) {
    Causes causes;
    for (const uint32_t symbol : symbols_in(graph_, node))
      causes.insert(sources_[symbol].causes.begin(), sources_[symbol].causes.end());
    if (is_open_ && starts_a_stage(causes)) is_open_ = false;
    Draft& draft = open_stage();
    draft.causes.insert(causes.begin(), causes.end());
    for_each_input(node, [&](ValueId input) { bring(input); });
    copy_node(draft, node);
    share_symbols(draft);
    if (node.written != kNoValue) draft.written.insert(lineage_.root_of(node.written));
    for (const ValueId output : node.outputs) {
      if (output == kNoValue) continue;
      homes_[index_of(output)].stage = drafts_.size() - 1;
      for_each_new_symbol(output, [&](uint32_t symbol, int32_t dim) {
        sources_[symbol] = {true, causes, drafts_.size() - 1, output, dim};
      });
      for (auto [entry, end] = checks_.equal_range(output); entry != end; ++entry)
        draft.part.graph.checks.push_back({draft.part.tensor(output), *entry->second});
    }
  }

  void measure(Slot slot, uint32_t symbol, int32_t dim) {
    flow_.measures.push_back({slot, symbol, dim});
    sources_[symbol] = {true, {symbol}};
  }

  void add_measure(const GenericNode& node) {
    const uint32_t symbol = measured_symbol(node);
    if (sources_[symbol].is_known) return;
    measure(slot_with(tensors_at(node, 0).at(0)), symbol, Measure::kContents);
    defined_symbols_.push_back(symbol);
  }

  const GenericNode& expect(Control control) {
    check(next_ < graph_.nodes.size() && control_of(graph_.nodes[next_].op) == control, "{}", kUnbalanced);
    return graph_.nodes[next_++];
  }

  /// For the tensors that a step of control flow hands to a block, or gives itself.
  Slots slots_for_outputs(const GenericNode& node) {
    Slots slots;
    for (const ValueId output : node.outputs) {
      check(output != kNoValue, "{}", kUnbalanced);
      const Slot slot = slots.emplace_back(new_slot_for(output));
      for_each_new_symbol(output, [&](uint32_t symbol, int32_t dim) { measure(slot, symbol, dim); });
    }
    return slots;
  }

  void read_block(size_t block, int depth) {
    const size_t outer = std::exchange(block_, block);
    const size_t known = defined_symbols_.size();
    is_open_ = false;
    const GenericNode& entry = expect(Control::kEnter);
    flow_.blocks[block].inputs = slots_for_outputs(entry);
    for (const ValueId input : entry.outputs)
      check(!lineage_.is_written(input), "writing to {}, an input of a loop's body, is not supported",
            graph_[input].name);
    read_steps(depth);
    const Slots outputs = slots_with(tensors_at(expect(Control::kYield), 0));
    flow_.blocks[block].outputs = outputs;
    for (; defined_symbols_.size() > known; defined_symbols_.pop_back()) sources_[defined_symbols_.back()] = {};
    is_open_ = false;
    block_ = outer;
  }

  void add_control(const GenericNode& node, FlowStep::Kind kind, int depth) {
    check(depth < kMaxNesting, "control flow is past the limit of {} levels", kMaxNesting);
    FlowStep step{kind, static_cast<uint32_t>(flow_.blocks.size()), 0, node.debug_handle,
                  slots_with(tensors_at(node, 0))};
    step.carried = static_cast<uint32_t>(step.inputs.size());
    std::ranges::copy(slots_with(tensors_at(node, 1)), std::back_inserter(step.inputs));
    flow_.blocks.resize(step.index + step.block_count());
    for (size_t block = 0; block < step.block_count(); ++block) read_block(step.index + block, depth + 1);
    step.outputs = slots_for_outputs(expect(Control::kEnd));
    flow_.blocks[block_].steps.push_back(std::move(step));
  }

  /// Up to the end of the block.
  void read_steps(int depth) {
    while (next_ < graph_.nodes.size() && control_of(graph_.nodes[next_].op) != Control::kYield) {
      check_interrupt();
      const GenericNode& node = graph_.nodes[next_++];
      const std::optional<Control> control = control_of(node.op);
      const auto is_constant = [&](ValueId output) { return output != kNoValue && lineage_.is_constant(output); };
      if (!control) {
        if (std::ranges::none_of(node.outputs, is_constant)) add_node(node);
      } else if (control == Control::kMeasure) {
        add_measure(node);
      } else {
        check(*control <= Control::kScan, "{}", kUnbalanced);
        add_control(node, static_cast<FlowStep::Kind>(static_cast<int>(*control) + 1), depth);
      }
    }
  }

  /// A decomposed graph names each state's new value. The stage that computes it can store it, which spares a copy, if
  /// that is the last to read the old value. Otherwise the model's last stage does.
  void add_state_updates() {
    const auto bring_if_weight = [&](ValueId tensor) {
      if (tensor != kNoValue && lineage_.weight_of(tensor)) bring(tensor);
    };
    std::ranges::for_each(graph_.outputs, bring_if_weight);
    for (const GenericInput& input : graph_.inputs) bring_if_weight(input.update);
    for (const GenericWeight& weight : graph_.weights) bring_if_weight(weight.update);
    for (const auto& [tensor, path, contents, update] : graph_.weights) {
      if (update == kNoValue) continue;
      std::optional<size_t> stage = homes_[index_of(update)].stage;
      if (!stage || stage != homes_[index_of(tensor)].stage || drafts_[*stage].block != 0 ||
          lineage_.is_written(update)) {
        bring(tensor);
        bring(update);
        stage = drafts_.size() - 1;
      }
      GraphPart& part = drafts_[*stage].part;
      std::ranges::find(part.graph.weights, part.tensor(tensor), &GenericWeight::tensor)->update = part.tensor(update);
    }
  }

  void finish_stages() {
    for (size_t index = 0; index < drafts_.size(); ++index) {
      Draft& draft = drafts_[index];
      for (const ValueId root : draft.written) {
        const auto& [stage, slot] = homes_[index_of(root)];
        if (slot && stage != index) give(draft, root, *slot);
      }
      Stage& stage = flow_.stages.emplace_back(Stage{std::move(draft.part.graph), std::move(draft.part.symbols)});
      for (uint32_t& symbol : stage.symbols) symbol = draft.own_symbols.contains(symbol) ? Stage::kOwnSymbol : symbol;
    }
  }

  void make_border() {
    GraphPart part(graph_);
    for (uint32_t symbol = 0; symbol < graph_.symbols.size(); ++symbol) part.symbol(symbol);
    GenericGraph& border = part.graph;
    border.exported_shapes = graph_.exported_shapes;
    for (const auto& [holds, message] : graph_.conditions) border.conditions.push_back({part.size(holds), message});
    for (const GenericInput& input : graph_.inputs)
      border.inputs.push_back({part.tensor(input.tensor), kNoValue, input.is_number});
    for (const ValueId output : graph_.outputs) border.outputs.push_back(part.tensor(output));
    for (const GenericWeight& weight : graph_.weights) {
      if (is_state(weight)) border.weights.push_back({part.tensor(weight.tensor), weight.path, weight.contents});
    }
    flow_.border = std::move(border);
  }

  GenericGraph& graph_;
  Lineage lineage_;
  std::vector<Home> homes_;                ///< of each tensor
  std::vector<Source> sources_;            ///< of each symbol
  std::vector<uint32_t> defined_symbols_;  ///< in order, so that a block can forget its own
  std::vector<bool> depends_on_data_;      ///< for each node
  std::multimap<ValueId, const std::string*> checks_;
  std::deque<Draft> drafts_;
  bool is_open_ = false;  ///< True if the last draft can take more nodes.
  size_t block_ = 0;
  size_t next_ = 0;  ///< node
  size_t copied_nodes_ = 0;
  Flow flow_;
};

}  // namespace

std::optional<Flow> split_into_stages(GenericGraph& graph) {
  drop_unread_measures(graph);
  const auto is_control = [](const GenericNode& node) { return control_of(node.op).has_value(); };
  if (std::ranges::none_of(graph.nodes, is_control) && std::ranges::none_of(graph.inputs, &GenericInput::is_number))
    return {};
  Problems problems;
  for (const GenericNode& node : graph.nodes) {
    if (!node.problem.empty()) problems.add(graph.origins[node.debug_handle], node.problem);
  }
  problems.report();
  return Splitter(graph).run();
}

}  // namespace ferrule::core
