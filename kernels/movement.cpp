#include "kernels/movement.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include "kernels/operand.hpp"

namespace ferrule::kernels {
namespace {

using plugin::Node;
using plugin::Value;
using plugin::Visit;

/// A view regroups runs of dims. The runs may lie in any order, as long as each lies together and in its own.
Relabelling relabelling_of_view(Value self, Value result) {
  const auto long_dims = [](Value value, DimOrder dims) {
    std::erase_if(dims, [&](int32_t dim) { return value.size(dim) == 1; });
    return dims;
  };
  const DimOrder before = long_dims(self, contiguous_order(self.rank()));
  const DimOrder after = long_dims(result, contiguous_order(result.rank()));
  const DimOrder lying = long_dims(self, self.order());
  std::map<int64_t, DimOrder> runs;  // of the result's dims, by their place in memory
  for (auto from = before.begin(), to = after.begin(); from != before.end();) {
    int64_t place = axis_of(*from, lying);
    DimOrder& run = runs[place];
    for (int64_t given = self.size(*from++), made = 1; made != given;) {
      if (made < given) {
        made *= result.size(run.emplace_back(*to++));
      } else if (axis_of(*from, lying) == ++place) {
        given *= self.size(*from++);
      } else {
        return {contiguous_order(self.rank()), contiguous_order(result.rank())};
      }
    }
  }
  DimOrder order = contiguous_order(result.rank());
  auto slot = after.begin();
  for (const auto& [place, run] : runs) {
    for (const int32_t dim : run) order[*slot++] = dim;
  }
  return {self.order(), order};
}

/// The bytes stay as they lie, so the output can be the input's own buffer.
std::vector<Move> plan_relabelling(Visit& visit, const Node& node) {
  const auto [from, to] = relabelling_of(node);
  const Output output(visit, node.output(), to);
  visit.declare_view(node.output(), node.value("self"));
  return {{visit.take(node.value("self"), from), output.view, output.view}};
}

std::vector<Move> plan_cat(Visit& visit, const Node& node) {
  const std::vector<Value> tensors = node.values("tensors");
  const int64_t dim = node.integer("dim");
  const Output output(visit, node.output(), std::ranges::max_element(tensors, {}, &Value::element_count)->order());
  std::vector<Move> moves;
  int64_t start = 0;
  for (const Value tensor : tensors) {
    const Input input(visit, tensor);
    moves.push_back({input.index, input.view, output.view.sliced(dim, start, tensor.size(dim))});
    start += tensor.size(dim);
  }
  return moves;
}

/// Fills the border one pair of slabs at a time, and copies the input into what is left.
std::vector<Move> plan_pad(const Node& node, const Input& input, TensorView inner) {
  Move fill{{}, {inner.dtype}, {}};
  dispatch(inner.dtype, [&]<class T>(T) {
    const T value = node.number<T>("value");
    std::memcpy(&fill.filler, &value, sizeof(value));
  });
  const std::vector<int64_t> padding = node.integers("pad");
  std::vector<Move> moves;
  for (int64_t dim = 0; dim < inner.rank; ++dim) {
    const int64_t before = padding[2 * (inner.rank - 1 - dim)];
    const int64_t end = before + input.view.shape[dim];
    for (const TensorView& slab : {inner.sliced(dim, 0, before), inner.sliced(dim, end, inner.shape[dim] - end)}) {
      if (slab.element_count() > 0) moves.push_back({{}, fill.from.broadcast_to(slab), slab, fill.filler});
    }
    inner = inner.sliced(dim, before, end - before);
  }
  moves.push_back({input.index, input.view, inner});
  return moves;
}

}  // namespace

Relabelling relabelling_of(const Node& node) {
  const Value self = node.value("self");
  if (node.target() == "aten.view.default") return relabelling_of_view(self, node.output());
  const std::vector<int64_t> dims = node.integers("dims");
  DimOrder order = self.order();
  for (int32_t& dim : order) dim = static_cast<int32_t>(std::ranges::find(dims, dim) - dims.begin());
  return {self.order(), order};
}

std::vector<Move> plan_moves(Visit& visit, const Node& node) {
  const std::string_view target = node.target();
  if (target == "aten.view.default" || target == "aten.permute.default") return plan_relabelling(visit, node);
  if (target == "aten.cat.default") return plan_cat(visit, node);

  const Value self = node.value("self");
  const Value result = node.output();
  const Input input(visit, self);
  DimOrder order = self.rank() == result.rank() ? self.order() : contiguous_order(result.rank());
  if (target == "ferrule.reorder.default") order = result.order();
  const TensorView output = Output(visit, result, order).view;
  if (target == "aten.constant_pad_nd.default") return plan_pad(node, input, output);
  if (!target.starts_with("aten.slice")) return {{input.index, input.view.broadcast_to(output), output}};

  const int64_t dim = node.integer("dim");
  const auto slice_of = [&](const TensorView& whole, int64_t count) {
    return whole.sliced(dim, node.integer("start"), count, node.integer("step"));
  };
  if (target == "aten.slice.Tensor") return {{input.index, slice_of(input.view, output.shape[dim]), output}};
  const Input source(visit, node.value("src"));
  visit.allow_reuse(result, self);
  return {{input.index, input.view, output}, {source.index, source.view, slice_of(output, source.view.shape[dim])}};
}

}  // namespace ferrule::kernels
