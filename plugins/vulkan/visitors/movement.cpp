// Operators that only move elements.
#include "kernels/movement.hpp"

#include <algorithm>
#include <map>

#include "spirv/gather_shader.hpp"
#include "spirv/scatter_shader.hpp"
#include "visitors.hpp"

namespace ferrule::vulkan {
namespace {

void visit_moves(Step& step, const Node& node) {
  require(node.output().dtype() != DType::kFloat64, "it has no float64");
  // The plan has stated the orders, so the operands are made from its views.
  std::map<size_t, size_t> input_bytes;
  for (const FerruleArgument* argument : node.arguments()) {
    const bool is_list = argument->kind == FERRULE_ARGUMENT_TENSORS;
    if (!is_list && argument->kind != FERRULE_ARGUMENT_TENSOR) continue;
    for (const Value value : is_list ? node.values(argument->name) : std::vector{Value(argument->value)})
      input_bytes[step.visit().index_of(value)] = value.byte_count();
  }
  for (const auto& [input, from, to, filler] : kernels::plan_moves(step.visit(), node)) {
    const Operand result{Operand::Home::kOutput, to, node.output().byte_count()};
    const Operand source = input ? Operand{Operand::Home::kInput, from, input_bytes.at(*input), *input} : Operand{};
    const bool is_whole = source.bytes == result.bytes && to.element_count() == node.output().element_count() &&
                          from.offset == 0 && from.strides == to.strides;
    is_whole ? step.add_copy_unless_shared(source, result) : step.add_copy(source, result, filler);
  }
}

/// A dense tensor as [outer, size, inner] around one of its dims.
struct Slices {
  Slices(const TensorView& view, int64_t dim, const DimOrder& order) : size(view.shape[dim]) {
    for (int64_t place = 0; place < view.rank; ++place) {
      if (order[place] != dim) (place < axis_of(dim, order) ? outer : inner) *= view.shape[order[place]];
    }
  }

  int64_t outer = 1;
  int64_t size;
  int64_t inner = 1;
};

void visit_index_select(Step& step, const Node& node) {
  const Value self = node.value("self");
  const int64_t dim = node.integer("dim");
  const Operand table = step.take(self);
  const Operand indices = step.take(node.value("index"));
  const Operand result = step.give(node.output(), self.order());
  const auto [outer, size, inner] = Slices(table.view, dim, self.order());
  const int64_t count = result.view.element_count();
  // An embedding table may be more than one binding can reach.
  const int64_t slice_bytes = inner * static_cast<int64_t>(size_of(self.dtype()));
  const bool is_in_pieces = outer == 1 && table.bytes > step.binding_range();
  const int64_t piece = is_in_pieces ? step.rows_in_a_piece(slice_bytes) : std::max<int64_t>(size, 1);
  for (int64_t start = 0; start < std::max<int64_t>(size, 1); start += piece) {
    const int64_t length = std::min(piece, size - start);
    step.add(
        {.shader = gather_shader,
         .inputs = {as_bits(is_in_pieces ? table.piece(start * slice_bytes, length * slice_bytes) : table), indices},
         .result = as_bits(result),
         .parameters = Parameters().ints({count, node.output().size(dim), size, inner, start, length}),
         .groups = divide_up(count, kLanes)});
  }
}

void visit_index_copy(Step& step, const Node& node) {
  const Value self = node.value("self");
  const int64_t dim = node.integer("dim");
  const Operand result = step.give(node.output(), self.order());
  step.visit().allow_reuse(node.output(), self);
  step.add_copy_unless_shared(step.take(self), result);
  const Operand source = step.take(node.value("source"));
  const Operand indices = step.take(node.value("index"));
  const auto [outer, size, inner] = Slices(result.view, dim, self.order());
  const int64_t picks = source.view.shape[dim];
  // It walks the lines that run along the dim.
  const TensorView lines = result.view.sliced(dim, 0, 1);
  const std::array source_lines{source.view.sliced(dim, 0, 1)};
  step.add({.shader = scatter_shader,
            .inputs = {as_bits(source), indices},
            .result = as_bits(result),
            .parameters = Parameters().walk(lines, source_lines).ints({picks, size, inner, source.view.strides[dim]}),
            .groups = picks == 0 ? 0 : divide_up(outer * inner, kLanes),
            .loop_turns = picks});
}

}  // namespace

std::vector<Row> movement_visitors() {
  std::vector<Row> rows{{"aten.index_select.default", kGpuDTypes, visit_index_select},
                        {"aten.index_copy.default", kGpuDTypes, visit_index_copy}};
  for (const char* target : kernels::kMovementTargets) rows.push_back({target, kGpuDTypes, visit_moves});
  return rows;
}

}  // namespace ferrule::vulkan
