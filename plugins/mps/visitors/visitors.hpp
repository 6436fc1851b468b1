#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "builder.hpp"

namespace ferrule::mps {

struct Row {
  std::string_view target;
  DTypeSet dtypes;
  std::function<void(Builder& mps, const Node& node)> visit;
  Width width = Width::kOfOperands;
};

std::vector<Row> elementwise_visitors();
std::vector<Row> layer_visitors();
std::vector<Row> movement_visitors();

/// Adds the node as one operation on its argument `self`.
inline void lower_as(Builder& mps, const Node& node, wire::KindUnion kind) {
  mps.give(node.output(), mps.add(std::move(kind), {mps.take(node.value("self"))}, node.output().shape()));
}

TensorId slice(Builder& mps, TensorId input, int64_t dim, int64_t start, int64_t count, int64_t step = 1);
TensorId concatenate(Builder& mps, const std::vector<TensorId>& parts, int64_t dim);

}  // namespace ferrule::mps
