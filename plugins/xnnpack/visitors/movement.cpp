// Operators that only move elements.
#include "kernels/movement.hpp"

#include <algorithm>

#include "visitors/visitors.hpp"

namespace ferrule::xnnpack {
namespace {

void visit_relabelling(Builder& xnn, const Node& node) {
  const auto [from, to] = kernels::relabelling_of(node);
  xnn.give(node.output(), to, xnn.take(node.value("self"), from, shape_in_order(node.output().shape(), to)));
}

void visit_reorder(Builder& xnn, const Node& node) {
  const Value self = node.value("self");
  Ints dims;
  for (const int32_t dim : node.output().order()) dims.push_back(axis_of(dim, self.order()));
  xnn.give(node.output(), node.output().order(),
           xnn.add({.kind = Kind::Transpose, .inputs = {xnn.take(self, self.order())}, .first = dims}));
}

void visit_slice(Builder& xnn, const Node& node) {
  require(node.integer("step") == 1, "XNNPACK's slice has no step");
  const Value self = node.value("self");
  Ints starts(self.rank());
  starts[axis_of(node.integer("dim"), self.order())] = node.integer("start");
  const Operation slice{.kind = Kind::Slice,
                        .inputs = {xnn.take(self, self.order())},
                        .first = starts,
                        .second = shape_in_order(node.output().shape(), self.order())};
  xnn.give(node.output(), self.order(), xnn.add(slice));
}

/// An operand that ends up in the result as it is.
TensorId take_part(Builder& xnn, const Node& node, Value value, const DimOrder& order) {
  return xnn.clamp(xnn.take(value, order), type_of(node.output()), -kInfinity, kInfinity);
}

void visit_concatenate(Builder& xnn, const Node& node) {
  constexpr size_t kMostParts = 4;
  const std::vector<Value> tensors = node.values("tensors");
  const DimOrder order = std::ranges::max(tensors, {}, &Value::element_count).order();
  std::vector<TensorId> parts;
  for (size_t index = 0; index < tensors.size(); ++index) {
    parts.push_back(take_part(xnn, node, tensors[index], order));
    if (parts.size() < kMostParts && index + 1 < tensors.size()) continue;
    const auto kind = static_cast<Kind>(static_cast<size_t>(Kind::Join2) + parts.size() - 2);
    parts = {xnn.add({.kind = kind, .inputs = parts, .first = {axis_of(node.integer("dim"), order)}})};
  }
  give_requantized(xnn, result_of(node), order, parts.front());
}

void visit_pad(Builder& xnn, const Node& node) {
  const Value self = node.value("self");
  const Ints pairs = node.integers("pad");
  Operation pad{
      .kind = Kind::Pad, .inputs = {take_part(xnn, node, self, self.order())}, .number = node.number<float>("value")};
  for (const int32_t dim : self.order()) {
    pad.first.push_back(pairs.end()[-2 * dim - 2]);
    pad.second.push_back(pairs.end()[-2 * dim - 1]);
  }
  give_requantized(xnn, result_of(node), self.order(), xnn.add(pad));
}

}  // namespace

std::vector<Row> movement_visitors() {
  return {
      {"aten.view.default", visit_relabelling, Kind::Reshape, kBothDTypes},
      {"aten.permute.default", visit_relabelling, Kind::Reshape, kBothDTypes},
      {"ferrule.reorder.default", visit_reorder, Kind::Transpose, kBothDTypes},
      {"aten.slice.Tensor", visit_slice, Kind::Slice, kBothDTypes},
      {"aten.cat.default", visit_concatenate, Kind::Join2, kFloat32, true},
      {"aten.constant_pad_nd.default", visit_pad, Kind::Pad, kFloat32, true},
  };
}

}  // namespace ferrule::xnnpack
