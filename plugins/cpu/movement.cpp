// Layout changes, views, slices, joins and gathers, in any dtype.
#include "kernels/movement.hpp"

#include <algorithm>

#include "kernels/simd/copy.hpp"
#include "visitors.hpp"

namespace ferrule::cpu {
namespace {

namespace simd = kernels::simd;

void visit_movement(Visit& visit, const Node& node) {
  const std::vector<kernels::Move> moves = kernels::plan_moves(visit, node);
  std::vector<simd::StridedCopy> copies;
  copies.reserve(moves.size());
  for (const kernels::Move& move : moves) copies.emplace_back(move.from, move.to);
  visit.run([=, host = visit.host()](const Call& call) {
    for (size_t index = 0; index < moves.size(); ++index) copies[index](host, moves[index].source(call), call.output());
  });
}

/// In memory the input is [outer, size, inner] whatever its order, and each index picks one block of `inner`.
void visit_index_select(Visit& visit, const Node& node) {
  const Value self = node.value("self");
  const int64_t dim = node.integer("dim");
  const Input input(visit, self);
  const Input indices(visit, node.value("index"));
  const Output output(visit, node.output(), self.order());
  const int64_t size = self.size(dim);
  const int64_t count = indices.view.shape[0];
  const int64_t inner = output.view.strides[dim];
  const int64_t block = inner * static_cast<int64_t>(size_of(self.dtype()));
  visit.run([=, host = visit.host(), blocks = node.output().element_count() / inner](const Call& call) {
    const auto index_at = [view = indices.in(call)](int64_t position) {
      return load_as<int64_t>(view.dtype, view.data, position);
    };
    for (int64_t position = 0; position < count; ++position) {
      const int64_t index = index_at(position);
      if (index < 0 || index >= size)
        throw Error(plugin::concatenate("the index ", index, " is out of range for a size of ", size));
    }
    host.parallel_for(blocks, simd::grain_for(inner), [&](int64_t begin, int64_t end) {
      for (int64_t at = begin; at < end; ++at) {
        std::copy_n(call.input<std::byte>(input.index) + (at / count * size + index_at(at % count)) * block, block,
                    call.output<std::byte>() + at * block);
      }
    });
  });
}

}  // namespace

void add_movement_visitors(std::vector<plugin::Visitor>& visitors) {
  for (const char* target : kernels::kMovementTargets) visitors.push_back({target, kAllDTypes, visit_movement});
  visitors.push_back({"aten.index_select.default", kAllDTypes, visit_index_select});
}

}  // namespace ferrule::cpu
