// Operators that only move elements.
#include "kernels/movement.hpp"

#include <algorithm>

#include "requantize.hpp"

namespace ferrule::tosa {
namespace {

void visit_relabelling(NodeWriter& tosa, const Node& node) {
  const auto [from, to] = kernels::relabelling_of(node);
  tosa.give(node.output(), to, tosa.take(node.value("self"), from));
}

void visit_reorder(NodeWriter& tosa, const Node& node) {
  const Value self = node.value("self");
  Ints dims;
  for (const int32_t dim : node.output().order()) dims.push_back(axis_of(dim, self.order()));
  tosa.give(node.output(), node.output().order(), tosa.take(self, self.order()).transpose(dims));
}

void visit_expand(NodeWriter& tosa, const Node& node) {
  const Value self = node.value("self");
  const Value result = node.output();
  const DimOrder order = self.rank() == result.rank() ? self.order() : contiguous_order(result.rank());
  const Term input = tosa.take_broadcast(self, order);
  Ints counts = shape_in_order(result.shape(), order);
  std::ranges::transform(counts, input.shape(), counts.begin(), std::divides());
  tosa.give(result, order, input.tile(counts));
}

void visit_slice(NodeWriter& tosa, const Node& node) {
  const Value self = node.value("self");
  const int64_t dim = node.integer("dim");
  const Term input = tosa.take(self, self.order());
  tosa.give(
      node.output(), self.order(),
      input.slice(axis_of(dim, self.order()), node.integer("start"), node.output().size(dim), node.integer("step")));
}

/// An operand that ends up in the result as it is.
Term take_part(NodeWriter& tosa, const Node& node, Value value, const DimOrder& order) {
  const Term term = tosa.take(value, order);
  return node.is_quantized() ? requantize(term, value, node.output()) : term;
}

void give_whole(NodeWriter& tosa, const Node& node, const DimOrder& order, Term whole) {
  tosa.give(node.output(), order, node.is_quantized() ? clamp_to_range(whole, node.output()) : whole);
}

void visit_slice_scatter(NodeWriter& tosa, const Node& node) {
  const DimOrder order = node.value("self").order();
  const int64_t axis = axis_of(node.integer("dim"), order);
  const Term old = take_part(tosa, node, node.value("self"), order);
  const Term written = take_part(tosa, node, node.value("src"), order);
  const int64_t start = node.integer("start");
  const int64_t step = node.integer("step");
  if (step > 1) {
    Ints positions(static_cast<size_t>(old.size(axis)));
    std::iota(positions.begin(), positions.end(), 0);
    for (int64_t index = 0; index < written.size(axis); ++index)
      positions[start + index * step] = old.size(axis) + index;
    return give_whole(tosa, node, order, concatenate({old, written}, axis).pick(axis, positions));
  }
  const int64_t end = start + written.size(axis);
  std::vector<Term> parts{written};
  if (start > 0) parts.insert(parts.begin(), old.slice(axis, 0, start));
  if (end < old.size(axis)) parts.push_back(old.slice(axis, end, old.size(axis) - end));
  give_whole(tosa, node, order, concatenate(parts, axis));
}

void visit_concatenate(NodeWriter& tosa, const Node& node) {
  const std::vector<Value> tensors = node.values("tensors");
  const DimOrder order = std::ranges::max(tensors, {}, [](Value tensor) {
                           return tensor.is_constant() ? 0 : tensor.element_count();
                         }).order();
  std::vector<Term> parts;
  parts.reserve(tensors.size());
  for (const Value tensor : tensors) parts.push_back(take_part(tosa, node, tensor, order));
  give_whole(tosa, node, order, concatenate(parts, axis_of(node.integer("dim"), order)));
}

void visit_pad(NodeWriter& tosa, const Node& node) {
  const Value self = node.value("self");
  const Ints pairs = node.integers("pad");
  Ints padding;
  for (const int32_t dim : self.order())
    padding.insert(padding.end(), {pairs.end()[-2 * dim - 2], pairs.end()[-2 * dim - 1]});
  const double value = node.is_quantized()
                           ? static_cast<double>(quantization_of(node.output()).quantize(node.number("value")))
                           : dispatch(self.dtype(), [&]<class T>(T) {
                               return convert<double>(node.number<T>("value"));
                             }) - offset_of(self.dtype());
  give_whole(tosa, node, self.order(), take_part(tosa, node, self, self.order()).pad(padding, value));
}

/// Along the dim of `self`, which lies in this order.
Term select(NodeWriter& tosa, Value self, const DimOrder& order, int64_t dim, Value index) {
  const Term input = tosa.take(self, order);
  const int64_t axis = axis_of(dim, order);
  if (!index.is_constant()) {
    const Term given = tosa.take(index);
    const Ints row{1, index.element_count()};
    // The FP profile cannot reshape INT32, but float32 holds every index that is in range.
    const bool as_floats = !tosa.builder().spec().has("INT") && given.shape() != row && self.size(dim) < (1 << 24);
    return input.gather(axis, given.cast(as_floats ? Type::FP32 : Type::INT32).reshape(row).cast(Type::INT32));
  }
  const auto view = kernels::TensorView::dense(index.dtype(), index.shape(), index.order()).at(index.constant<void>());
  Ints positions;
  for_each_index(view, [&](const kernels::Index& place) { positions.push_back(view.get<int64_t>(place)); });
  const auto [lowest, highest] = std::ranges::minmax(positions);
  require(lowest >= 0 && highest < self.size(dim), "an index is out of range");
  return input.pick(axis, positions);
}

void visit_index_select(NodeWriter& tosa, const Node& node) {
  const Value self = node.value("self");
  tosa.give(node.output(), self.order(), select(tosa, self, self.order(), node.integer("dim"), node.value("index")));
}

void visit_embedding(NodeWriter& tosa, const Node& node) {
  tosa.give(node.output(), select(tosa, node.value("weight"), {0, 1}, 0, node.value("indices")));
}

}  // namespace

std::vector<Row> movement_visitors() {
  return {
      {{"aten.view.default", "aten.permute.default"}, visit_relabelling, Op::RESHAPE, kTosaDTypes},
      {{"ferrule.reorder.default"}, visit_reorder, Op::TRANSPOSE, kTosaDTypes},
      {{"aten.expand.default"}, visit_expand, Op::TILE, kTosaDTypes},
      {{"aten.slice.Tensor"}, visit_slice, Op::SLICE, kTosaDTypes},
      {{"aten.slice_scatter.default"}, visit_slice_scatter, Op::CONCAT, kTosaDTypes, true},
      {{"aten.cat.default"}, visit_concatenate, Op::CONCAT, kTosaDTypes, true},
      {{"aten.constant_pad_nd.default"}, visit_pad, Op::PAD, kTosaDTypes, true},
      {{"aten.index_select.default"}, visit_index_select, Op::SLICE, kTosaDTypes},
      {{"aten.embedding.default"}, visit_embedding, Op::GATHER, kTosaNumbers},
  };
}

}  // namespace ferrule::tosa
