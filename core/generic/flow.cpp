#include "core/generic/flow.hpp"

#include <algorithm>
#include <bit>

#include "core/data/check.hpp"
#include "core/generic/specialize.hpp"

namespace ferrule::core {
namespace {

constexpr std::string_view kMalformed = "the model's control flow is malformed";

/// Walks the blocks in order. A slot belongs to the block that first names it, and is finished by that block's last
/// step that names it at any depth. So one from outside a loop outlives the loop.
class BlockWalk {
 public:
  explicit BlockWalk(Flow& flow) : flow_(flow), uses_(flow.slot_count), is_seen_(flow.blocks.size()) {}

  void run() {
    check(!flow_.blocks.empty() && flow_.blocks[0].inputs.size() == flow_.border.inputs.size() &&
              flow_.blocks[0].outputs.size() == flow_.border.outputs.size(),
          "{}", kMalformed);
    walk(0);
    for (const auto& [input, slot] : flow_.write_backs) {
      check(input < flow_.border.inputs.size() && index_of(slot) < uses_.size(), "{}", kMalformed);
      uses_[index_of(slot)].step = kNone;
    }
    for (uint32_t slot = 0; slot < uses_.size(); ++slot) {
      const Use& use = uses_[slot];
      if (use.step != kNone) flow_.blocks[use.block].steps[use.step].finished.push_back(Slot{slot});
    }
  }

 private:
  static constexpr size_t kNone = SIZE_MAX;

  struct Use {
    size_t block = kNone;
    size_t step = kNone;
    size_t depth = 0;
  };

  void touch(const Slots& slots) {
    for (const Slot slot : slots) {
      check(index_of(slot) < uses_.size(), "{}", kMalformed);
      Use& use = uses_[index_of(slot)];
      if (use.block == kNone) use = path_.back();
      if (use.depth < path_.size() && path_[use.depth].block == use.block) use = path_[use.depth];
    }
  }

  bool fits(const FlowStep& step) const {
    if (step.kind == FlowStep::Kind::kStage) {
      return step.index < flow_.stages.size() && flow_.stages[step.index].graph.inputs.size() == step.inputs.size() &&
             flow_.stages[step.index].graph.outputs.size() == step.outputs.size();
    }
    if (step.kind > FlowStep::Kind::kScan || step.index + step.block_count() > flow_.blocks.size()) return false;
    const auto has = [&](size_t block, size_t inputs, size_t outputs) {
      return flow_.blocks[step.index + block].inputs.size() == inputs &&
             flow_.blocks[step.index + block].outputs.size() == outputs;
    };
    const size_t inputs = step.inputs.size();
    const size_t outputs = step.outputs.size();
    if (step.kind == FlowStep::Kind::kBranch) return inputs == 1 && has(0, 0, outputs) && has(1, 0, outputs);
    if (step.kind == FlowStep::Kind::kWhile) return inputs == outputs && has(0, inputs, 1) && has(1, inputs, outputs);
    return step.carried < inputs && step.carried <= outputs && has(0, inputs, outputs);
  }

  void walk(size_t index) {
    check(!is_seen_[index], "{}", kMalformed);
    check(std::cmp_less_equal(path_.size(), kMaxNesting), "control flow is past the limit of {} levels", kMaxNesting);
    is_seen_[index] = true;
    Block& block = flow_.blocks[index];
    path_.push_back({index, kNone, path_.size()});
    touch(block.inputs);
    for (size_t place = 0; place < block.steps.size(); ++place) {
      FlowStep& step = block.steps[place];
      check(fits(step) && step.debug_handle < flow_.border.origins.size(), "{}", kMalformed);
      path_.back().step = place;
      step.finished.clear();
      touch(step.inputs);
      for (size_t inner = 0; inner < step.block_count(); ++inner) walk(step.index + inner);
      touch(step.outputs);
    }
    path_.back().step = kNone;
    touch(block.outputs);
    path_.pop_back();
  }

  Flow& flow_;
  std::vector<Use> uses_;
  std::vector<bool> is_seen_;
  std::vector<Use> path_;  ///< the current step of each block around it
};

}  // namespace

std::span<const Measure> Flow::measures_of(Slot slot) const {
  const auto found = std::ranges::equal_range(measures, slot, {}, &Measure::slot);
  return {found.begin(), found.end()};
}

void complete(Flow& flow) {
  check(flow.stages.size() <= kMaxStages, "the model is past the limit of {} stages", kMaxStages);
  check_graph_size(flow.blocks.size(), flow.slot_count);
  const size_t symbol_count = flow.border.symbols.size();
  const auto is_symbol = [&](uint32_t symbol) { return symbol < symbol_count || symbol == Stage::kOwnSymbol; };
  for (const auto& [graph, symbols] : flow.stages)
    check(symbols.size() == graph.symbols.size() && std::ranges::all_of(symbols, is_symbol), "{}", kMalformed);
  for (const auto& [slot, symbol, dim] : flow.measures)
    check(symbol < symbol_count && dim >= Measure::kContents, "{}", kMalformed);
  for (size_t input = 0; input < flow.border.inputs.size(); ++input)
    check(!flow.border.inputs[input].is_number || flow.border.exported_shapes[input].size() == 1, "{}", kMalformed);
  std::ranges::stable_sort(flow.measures, {}, &Measure::slot);
  BlockWalk(flow).run();
}

void set_symbols(Variant& variant, const Stage& stage, const Symbols& symbols) {
  variant.symbols.clear();
  for (const uint32_t symbol : stage.symbols) {
    const std::optional<double> value = symbol == Stage::kOwnSymbol ? 0.0 : symbols[symbol];
    if (!value) fail("{}", kMalformed);
    variant.symbols.push_back(std::bit_cast<int64_t>(*value));
  }
}

Graph specialize(const Flow& flow, const Variant& variant, std::string_view headline) {
  const Stage& stage = flow.stages[variant.stage];
  Symbols symbols(stage.symbols.size());
  for (size_t index = 0; index < symbols.size(); ++index) {
    if (stage.symbols[index] != Stage::kOwnSymbol) symbols[index] = std::bit_cast<double>(variant.symbols[index]);
  }
  std::vector<TensorType> inputs;
  inputs.reserve(variant.shapes.size());
  for (size_t index = 0; index < variant.shapes.size(); ++index)
    inputs.push_back({variant.dtypes[index], variant.shapes[index]});
  return specialize(stage.graph, inputs, std::move(symbols), headline);
}

}  // namespace ferrule::core
