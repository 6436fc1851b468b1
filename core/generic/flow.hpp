// A model that must look at its own data to know what comes next: one with control flow, or with sizes that depend on a
// tensor's contents.
//
// It is cut into stages at each such point. A stage is an ordinary generic graph, which is specialised, placed and
// lowered for the sizes that it meets, so backends see only static graphs. Tensors pass between stages in slots.
#pragma once

#include <compare>
#include <span>
#include <string_view>
#include <vector>

#include "core/generic/generic_graph.hpp"

namespace ferrule::core {

/// The first slots hold the model's inputs.
enum class Slot : uint32_t {};
using Slots = std::vector<Slot>;
constexpr size_t index_of(Slot slot) { return static_cast<size_t>(slot); }

struct Stage {
  /// For a symbol that the stage learns from the shape of one of its own tensors.
  static constexpr uint32_t kOwnSymbol = UINT32_MAX;

  GenericGraph graph;
  std::vector<uint32_t> symbols;  ///< For each of the graph's symbols, the flow's symbol that gives it its value.
};

struct FlowStep {
  /// A .frl stores these codes.
  enum class Kind : uint8_t {
    kStage,
    kBranch,  ///< Runs its first block if its input is true, and else its second.
    kWhile,   ///< Its first block is the condition, and its second the body. All its values are carried.
    kScan,    ///< Runs its block on the carried inputs and one row of each other, and stacks the other results.
  };

  size_t block_count() const { return kind == Kind::kStage ? 0 : kind == Kind::kScan ? 1 : 2; }

  Kind kind = Kind::kStage;
  uint32_t index = 0;    ///< of its stage, or of its first block, which any second one follows
  uint32_t carried = 0;  ///< how many of a scan's first inputs and outputs are
  uint32_t debug_handle = 0;
  Slots inputs{};
  Slots outputs{};
  Slots finished{};  ///< those that nothing reads after it
};

struct Block {
  Slots inputs;
  std::vector<FlowStep> steps;
  Slots outputs;
};

/// Whenever the slot gets a tensor, the symbol takes the size of this dim, or else the tensor's one element.
struct Measure {
  static constexpr int32_t kContents = -1;

  Slot slot;
  uint32_t symbol;
  int32_t dim;
};

/// When a call ends, the caller's input gets what the slot holds.
struct WriteBack {
  uint32_t input;
  Slot slot;
};

struct Flow {
  /// The model's symbols, conditions, inputs, outputs and origins, and the weights that are state. It has no nodes.
  GenericGraph border;
  std::vector<Stage> stages;
  std::vector<Block> blocks;  ///< The first is the model's own.
  uint32_t slot_count = 0;
  std::vector<Measure> measures;  ///< sorted by slot
  std::vector<WriteBack> write_backs;

  std::span<const Measure> measures_of(Slot slot) const;
};

/// All that a lowering is specialised for. A model that is no flow has only its shapes.
struct Variant {
  Shapes shapes;
  uint32_t stage = 0;
  std::vector<DType> dtypes{};
  Ints symbols{};  ///< the bits of each double, so that a NaN equals itself

  auto operator<=>(const Variant&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
};

/// Throws unless every index is in range and the blocks nest, and then works out FlowStep::finished.
void complete(Flow& flow);

/// Gives the variant the values of the stage's symbols, which must have them.
void set_symbols(Variant& variant, const Stage& stage, const Symbols& symbols);

Graph specialize(const Flow& flow, const Variant& variant, std::string_view headline);

}  // namespace ferrule::core
