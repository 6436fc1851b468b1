// Reductions and scans. TOSA reduces one axis at a time, and keeps it.
#include <algorithm>

#include "requantize.hpp"

namespace ferrule::tosa {
namespace {

/// The input's order, less the dims that the result drops.
DimOrder result_order(const Node& node, const Ints& dims) {
  const DimOrder input = node.value("self").order();
  return node.flag("keepdim") ? input : order_without(input, dims);
}

Term reduce(Op op, Term term, const Node& node) {
  for (const int64_t dim : node.integers("dim")) {
    const int64_t axis = axis_of(dim, node.value("self").order());
    if (term.size(axis) > 1) term = term.apply(op, {}, {.axis = axis});
  }
  return term;
}

/// NPUs average an image better than they sum, and AVG_POOL2D is exact enough unless the result's scale is finer.
bool is_average_pool(const Node& node) {
  constexpr int64_t kLargest = 256;
  const Value self = node.value("self");
  return node.target() == "aten.mean.dim" && self.rank() == 4 && node.integers("dim") == Ints{2, 3} &&
         std::max(self.size(2), self.size(3)) <= kLargest &&
         (!node.is_quantized() || self.quantization().scale() <= node.output().quantization().scale());
}

void visit_sum(NodeWriter& tosa, const Node& node) {
  const Value self = node.value("self");
  const Value result = node.output();
  if (is_average_pool(node)) {
    const Term image = tosa.take(self, channels_last_order(4));
    const Term zero_point = image.list(image.type(), {zero_point_of(node, self)});
    const Attributes window{.kernel = {self.size(2), self.size(3)},
                            .stride = {1, 1},
                            .pad = {0, 0, 0, 0},
                            .accumulator = node.is_quantized() ? Type::INT32 : Type::FP32};
    const Term mean = image.apply(Op::AVG_POOL2D, {zero_point, zero_point}, window);
    return tosa.give(result, channels_last_order(result.rank()), as_result(node, mean, self));
  }
  const Term input = tosa.take(self, self.order());
  const DimOrder order = result_order(node, node.integers("dim"));
  const int64_t count = self.element_count() / result.element_count();
  const double factor = node.target() == "aten.mean.dim" ? 1 / static_cast<double>(count) : 1;
  if (node.is_quantized()) {
    const Term sums = reduce(Op::REDUCE_SUM, widen(input, self), node);
    const double reach = static_cast<double>(count) * reach_of(self);
    return tosa.give(result, order, quantize_as(result, sums, {self.quantization().scale() * factor}, reach));
  }
  const auto sum = [&](Term x) {
    return factor == 1 ? reduce(Op::REDUCE_SUM, x, node) : reduce(Op::REDUCE_SUM, x, node) * factor;
  };
  tosa.give(result, order, in_float32(sum, input));
}

template <Op OnNumbers, Op OnBools>
void visit_extreme(NodeWriter& tosa, const Node& node) {
  const Value self = node.value("self");
  const Term extreme = reduce(self.dtype() == DType::kBool ? OnBools : OnNumbers, tosa.take(self, self.order()), node);
  tosa.give(node.output(), result_order(node, node.integers("dim")), as_result(node, extreme, self));
}

/// -1 - x, which reverses the order and cannot overflow. The Ethos-U55 has no BITWISE_NOT.
Term mirrored(Term x) {
  const Term wide = rescale(x, {1}, 0, Type::INT32, 0);
  return rescale(wide.number(-1) - wide, {1}, 0, x.type(), 0, -static_cast<double>(lowest_of(dtype_of(x.type()))));
}

void visit_index_of_extreme(NodeWriter& tosa, const Node& node) {
  const Value self = node.value("self");
  type_of(node.output().dtype());  // The host then offers the node again with int32 indices.
  Term input = tosa.take(self, self.order());
  if (node.target() == "aten.argmin.default") input = is_float(input.type()) ? input * -1.0 : mirrored(input);
  const int64_t dim = node.integer("dim");
  tosa.give(node.output(), result_order(node, {dim}),
            input.apply(Op::ARGMAX, {}, {.axis = axis_of(dim, self.order())}));
}

/// Each round adds the sums that end twice as far back.
void visit_cumulative_sum(NodeWriter& tosa, const Node& node) {
  const Value self = node.value("self");
  const int64_t axis = axis_of(node.integer("dim"), self.order());
  const auto scan = [&](Term sums) {
    const int64_t size = sums.size(axis);
    for (int64_t back = 1; back < size; back *= 2) sums = sums + sums.slice(axis, 0, size - back).pad(axis, back, 0, 0);
    return sums;
  };
  const Term input = tosa.take(self, self.order());
  if (!node.is_quantized()) return tosa.give(node.output(), self.order(), in_float32(scan, input));
  const double reach = static_cast<double>(input.size(axis)) * reach_of(self);
  tosa.give(node.output(), self.order(),
            quantize_as(node.output(), scan(widen(input, self)), {self.quantization().scale()}, reach));
}

}  // namespace

std::vector<Row> reduction_visitors() {
  return {
      {{"aten.sum.dim_IntList"}, visit_sum, Op::REDUCE_SUM, kWideNumbers, true},
      {{"aten.mean.dim"}, visit_sum, Op::REDUCE_SUM, kTosaFloats, true},
      {{"aten.amax.default"}, visit_extreme<Op::REDUCE_MAX, Op::REDUCE_ANY>, Op::REDUCE_MAX, kTosaDTypes, true},
      {{"aten.amin.default"}, visit_extreme<Op::REDUCE_MIN, Op::REDUCE_ALL>, Op::REDUCE_MIN, kTosaDTypes, true},
      {{"aten.argmax.default", "aten.argmin.default"},
       visit_index_of_extreme,
       Op::ARGMAX,
       kTosaFloats | kNarrowIntegers},
      {{"aten.cumsum.default"}, visit_cumulative_sum, Op::PAD, kWideNumbers, true},
  };
}

}  // namespace ferrule::tosa
