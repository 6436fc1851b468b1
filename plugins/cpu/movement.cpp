// Layout changes, views, slices, joins and scatters, in any dtype.
#include "kernels/movement.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/general/typed_step.hpp"
#include "kernels/simd/copy.hpp"
#include "visitors.hpp"

namespace ferrule::cpu {
namespace {

void visit_movement(Visit& visit, const Node& node) {
  const std::vector<kernels::Move> moves = kernels::plan_moves(visit, node);
  std::vector<simd::StridedCopy> copies;
  copies.reserve(moves.size());
  for (const kernels::Move& move : moves) copies.emplace_back(move.from, move.to);
  visit.run([=, host = visit.host()](const Call& call) {
    for (size_t index = 0; index < moves.size(); ++index) copies[index](host, moves[index].source(call), call.output());
  });
}

/// For many small slices, such as a scatter's single elements. The source is taken in the order of the rest.
void visit_scatter(Visit& visit, const Node& node) {
  const Value self = node.value("self");
  const kernels::Lanes lanes(self, self.order(), node.integer("dim"));
  const auto form_of = [&](Value value) { return kernels::Form(value, self.dtype(), self.order()); };
  if (self != node.value("source") && self != node.value("index")) visit.allow_reuse(node.output(), self);
  kernels::run_typed(visit, {form_of(self), node.value("index"), form_of(node.value("source"))}, form_of(node.output()),
                     [=, count = node.value("index").size(0), total = self.byte_count(),
                      block = lanes.inner * size_of(self.dtype())](const kernels::TypedBuffers& buffers) {
                       const auto* const places = buffers.input<int64_t>(1);
                       kernels::check_indices(places, count, lanes.length);
                       if (buffers.inputs[0] != buffers.result) std::memcpy(buffers.result, buffers.inputs[0], total);
                       const auto scatter = [=](auto bytes) {
                         const auto* from = buffers.input<std::byte>(2);
                         for (auto* to = buffers.output<std::byte>(); to != buffers.output<std::byte>() + total;
                              to += lanes.length * bytes) {
                           for (int64_t at = 0; at < count; ++at, from += bytes)
                             std::memcpy(to + places[at] * bytes, from, bytes);
                         }
                       };
                       block == sizeof(float) ? scatter(std::integral_constant<size_t, sizeof(float)>())
                                              : scatter(block);
                     });
}

/// Writes only the indexed slices if the host lets the output share the input's buffer, as it does for a KV cache.
void visit_index_copy(Visit& visit, const Node& node) {
  const Value self = node.value("self");
  const int64_t dim = node.integer("dim");
  constexpr int64_t kSmallSlice = 64;
  if (const int64_t count = node.value("index").size(0);
      count > 1 && node.value("source").element_count() < count * kSmallSlice)
    return visit_scatter(visit, node);
  const Input input(visit, self);
  const Input indices(visit, node.value("index"));
  const Input source(visit, node.value("source"));
  const Output output(visit, node.output(), self.order());
  visit.allow_reuse(node.output(), self);
  const simd::StridedCopy copy_all(input.view, output.view);
  const simd::StridedCopy copy_slice(source.view.sliced(dim, 0, 1), output.view.sliced(dim, 0, 1));
  visit.run([=, host = visit.host(), width = static_cast<int64_t>(size_of(self.dtype()))](const Call& call) {
    const kernels::TensorView places = indices.in(call);
    check_indices(places, output.view.shape[dim]);
    copy_all(host, call.input(input.index), call.output());
    for (int64_t position = 0; position < places.shape[0]; ++position) {
      copy_slice(host, call.input<std::byte>(source.index) + position * source.view.strides[dim] * width,
                 call.output<std::byte>() + places.get<int64_t>({position}) * output.view.strides[dim] * width);
    }
  });
}

}  // namespace

void add_movement_visitors(std::vector<plugin::Visitor>& visitors) {
  for (const char* target : kernels::kMovementTargets) visitors.push_back({target, kAllDTypes, visit_movement});
  visitors.push_back({"aten.index_copy.default", kAllDTypes, visit_index_copy});
}

}  // namespace ferrule::cpu
