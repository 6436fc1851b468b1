#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "core/graph.hpp"
#include "core/model.hpp"
#include "ferrule/plugin.h"

namespace ferrule::host {

/// What a run of nodes reads from outside and what it must leave behind, each in the order of first appearance.
/// Payloads rely on this order, so it is part of the file format.
struct Border {
  core::ValueIds inputs;
  core::ValueIds outputs;
  core::ValueIds constants;
};

/// Shows the parts of a graph that a plugin asks for as C structs, which live as long as this object.
class AbiGraph {
 public:
  explicit AbiGraph(const core::Graph& graph) : graph_(&graph) {}

  const FerruleValue* value(core::ValueId id);
  const FerruleNode* node(size_t index);
  const FerrulePartition* partition(const Border& border);

  static const core::Value& source_of(const FerruleValue& value) {
    return *static_cast<const core::Value*>(value.host_data);
  }

 private:
  template <class T>
  T& make() {
    auto object = std::make_shared<T>();
    owned_.push_back(object);
    return *object;
  }

  template <class Struct>
  Struct& make_struct() {
    auto& object = make<Struct>();
    object.struct_size = sizeof(Struct);
    return object;
  }

  const FerruleValue* const* values(const core::ValueIds& ids);
  const FerruleArgument* argument(const core::Argument& source, const char* name);

  const core::Graph* graph_;
  std::vector<std::shared_ptr<void>> owned_;
  std::unordered_map<core::ValueId, const FerruleValue*> values_;
  std::unordered_map<size_t, const FerruleNode*> nodes_;
};

/// The dtype by which a backend's capabilities are looked up: see FerruleNode.dtype.
DType dtype_of(const core::Graph& graph, const core::Node& node);

}  // namespace ferrule::host
