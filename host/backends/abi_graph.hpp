#pragma once

#include <array>
#include <memory>
#include <memory_resource>
#include <unordered_map>

#include "core/graph/uses.hpp"
#include "core/program/model.hpp"
#include "ferrule/plugin.h"

namespace ferrule::host {

/// What a run of nodes reads from outside and what it must leave behind, each in the order of first appearance.
/// Payloads rely on this order, so it is part of the file format.
struct Border {
  core::ValueIds inputs;
  core::ValueIds outputs;
  core::ValueIds constants;
};

/// `uses` is that of a graph whose nodes are in their order of execution.
Border border_of(const core::Uses& uses, core::NodeRange nodes);

/// Shows the parts of a graph that a plugin asks for as C structs. They, and all that they point to but the elements
/// of constants, live as long as this object.
class AbiGraph {
 public:
  /// `memory` is PluginLibrary::abi_memory.
  AbiGraph(const core::Graph& graph, std::pmr::memory_resource* memory)
      : graph_(&graph), arena_(memory != nullptr ? Arena(kUsualSize, memory) : Arena(room_.data(), room_.size())) {}

  const FerruleValue* value(core::ValueId id);
  const FerruleNode* node(size_t index);
  const FerrulePartition* partition(const Border& border);

  static const core::Value& source_of(const FerruleValue& value) {
    return *static_cast<const core::Value*>(value.host_data);
  }

 private:
  using Arena = std::pmr::monotonic_buffer_resource;
  static constexpr size_t kUsualSize = 4000;  ///< enough for most visits

  template <class Struct>
  Struct& make() {
    Struct& object = *std::pmr::polymorphic_allocator<>(&arena_).new_object<Struct>();
    object.struct_size = sizeof(Struct);
    return object;
  }

  /// With a zero behind the items, which ends a string.
  template <class Items, class Item = typename Items::value_type>
  const Item* copy(const Items& items) {
    Item* first = std::pmr::polymorphic_allocator<>(&arena_).allocate_object<Item>(items.size() + 1);
    std::construct_at(std::uninitialized_copy(items.begin(), items.end(), first));
    return first;
  }

  const FerruleValue* const* values(const core::ValueIds& ids);
  const FerruleArgument* argument(const core::Argument& source, const std::string& name);

  const core::Graph* graph_;
  std::array<std::byte, kUsualSize> room_;
  Arena arena_;
  std::pmr::unordered_map<core::ValueId, const FerruleValue*> values_{&arena_};
  std::pmr::unordered_map<size_t, const FerruleNode*> nodes_{&arena_};
};

/// The dtype by which a backend's capabilities are looked up: see FerruleNode.dtype.
DType dtype_of(const core::Graph& graph, const core::Node& node);

}  // namespace ferrule::host
