#pragma once

#include <map>
#include <optional>
#include <span>

#include "host/backends/abi_graph.hpp"
#include "host/compiler/lowering.hpp"

namespace ferrule::host {

/// What some values of a lowering held, each in C order.
using Values = std::map<core::ValueId, core::Tensor>;

/// A value's elements, from its own order into C order.
core::Tensor in_c_order(const core::Value& value, const core::Buffer& memory);

/// Consecutive nodes of a lowering as a model of their own, which any backend can be offered. Integer nodes become
/// their float patterns again, and each input is first brought into the order that it had.
class Excerpt {
 public:
  enum class Borders : uint8_t {
    kDirect,
    kCopied,  ///< Then the nodes work in the arena, and so in place wherever they may.
  };

  Excerpt(const core::Uses& uses, core::NodeRange nodes, Borders borders = Borders::kDirect);

  const core::Graph& graph() const { return graph_; }
  /// With the ids of the whole graph.
  const Border& border() const { return border_; }
  std::vector<core::Tensor> inputs_from(const Values& values) const;

  /// Nothing if the backend does not take every node in this form.
  std::optional<PreparedLowering> lower_on(const std::string& backend, BackendSet& backends) const;

 private:
  core::Graph graph_;
  Border border_;
};

}  // namespace ferrule::host
