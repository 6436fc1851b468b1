// What a program consists of, and so what a .frl file holds.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/generic/flow.hpp"
#include "core/passes/weight_memo.hpp"

namespace ferrule::core {

/// A run of consecutive nodes.
struct NodeRange {
  uint32_t begin = 0;
  uint32_t end = 0;
};

struct Payload {
  uint32_t version = 0;
  Buffer bytes;
};

struct Partition {
  std::string backend;
  std::string plugin_version;
  std::map<std::string, std::string> options;  ///< the compile-time ones
  std::vector<NodeRange> steps;                ///< each a node or a claimed chain; consecutive, and at least one
  std::optional<Payload> payload;              ///< of a graph backend

  NodeRange nodes() const { return {steps.front().begin, steps.back().end}; }
};

struct Decline {
  std::string backend;
  std::string reason;
};

/// A user's wish that the nodes of a module or an operator go to one backend.
struct Pin {
  std::string subject;
  std::string backend;
};

/// The model placed for one set of input shapes, which are those of `graph`.
struct Lowering {
  Graph graph;                                 ///< with dim orders, conversions and decompositions
  std::vector<Partition> partitions;           ///< They cover the nodes, in order.
  std::vector<std::vector<Decline>> declines;  ///< for each node, from the backends that were asked before its own
  std::vector<std::string> named_backends;     ///< those that the user asked for, in case it must be placed again
  std::vector<Pin> pins{};                     ///< likewise
  uint32_t stage = 0;                          ///< in a flow; see Variant
  Ints symbols{};
};

struct Model {
  /// True if the graph has the inputs, outputs and state that this model has at every shape.
  bool has_border_of(const Graph& other) const;
  /// True for a file in a backend's own format. Its one node stands for the whole payload, and cannot be placed anew.
  bool is_opaque() const { return !graph.nodes.empty() && graph.nodes.front().op->traits.is_opaque; }

  /// The graph that has the inputs' free dims and conditions, or null if their shapes are fixed and it is no flow.
  const GenericGraph* generic_border() const { return flow ? &flow->border : generic.get(); }
  /// Of the generic graph or the stages, which may repeat them.
  std::vector<const GenericWeight*> generic_weights() const;
  Variant variant_of(const Lowering& lowering) const;

  /// At the exported shapes. It knows no backend, so it can always be placed anew. Of a flow, only its border_graph().
  Graph graph;
  std::vector<Lowering> lowerings;
  std::vector<Tensor> samples;
  std::string sample_problem;                     ///< why there are no samples, if so
  std::shared_ptr<const GenericGraph> generic{};  ///< only if the model has free dims
  std::vector<KnownConstant> known_constants{};   ///< likewise; they spare other shapes the work on weights
  std::string signature{};                        ///< see core/formats/pt2/signature.hpp
  std::shared_ptr<const Flow> flow{};             ///< in place of a generic graph
  /// The places of those that the module has as complex tensors. Here they are as view_as_real shows them.
  std::vector<uint32_t> complex_inputs{};
  std::vector<uint32_t> complex_outputs{};
  std::string warning{};        ///< what the user should know of the file that it was read from
  uint32_t format_version = 0;  ///< of the .frl that it was read from, if any
};

/// Makes a model of what an importer has translated. Throws if it has nodes that are not supported.
Model model_of(GenericGraph generic);

inline bool fits_inputs(const Graph& graph, std::span<const Tensor> tensors) {
  return std::ranges::equal(graph.inputs, tensors,
                            [&](ValueId input, const Tensor& tensor) { return graph[input].type == tensor.type; });
}

}  // namespace ferrule::core
