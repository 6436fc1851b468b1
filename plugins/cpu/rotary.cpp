// Rotary embeddings, which write straight into a cache where that is all that reads them.
#include "kernels/simd/rotary.hpp"

#include "kernels/simd/copy.hpp"
#include "visitors.hpp"

namespace ferrule::cpu {
namespace {

struct CacheWrite {
  Input cache;
  Input places;
  int64_t dim;
  Value result;
};

std::optional<CacheWrite> claim_cache_write(Visit& visit, const Node& node) {
  const std::optional<Node> next = visit.sole_user(node.output());
  if (!next || next->target() != "aten.index_copy.default" || next->integer("dim") == 3) return {};
  const Value cache = next->value("self");
  if (cache == node.output() || cache == node.value("self") || cache == node.value("cos") ||
      cache == node.value("sin") || !visit.claim(*next))
    return {};
  visit.allow_reuse(next->output(), cache);
  return CacheWrite{
      {visit, cache, contiguous_order(4)}, {visit, next->value("index")}, next->integer("dim"), next->output()};
}

void visit_rotary(Visit& visit, const Node& node) {
  const auto take = [&](const char* name) {
    const Value value = node.value(name);
    Input input(visit, value, with_innermost(value.order(), 3));
    input.view = input.view.broadcast_to(view_of(node.output(), contiguous_order(4)));
    return input;
  };
  const std::array inputs{take("self"), take("cos"), take("sin")};
  const std::optional<CacheWrite> write = claim_cache_write(visit, node);
  const Output output = write ? Output(visit, write->result)
                              : Output(visit, node.output(), with_innermost(node.value("self").order(), 3));
  const simd::StridedCopy copy_cache(output.view, output.view);
  visit.run([=, host = visit.host(), dtype = node.dtype()](const Call& call) {
    const kernels::Index& shape = inputs[0].view.shape;
    const int64_t heads = shape[0] * shape[1] * shape[2];
    const auto size = static_cast<int64_t>(size_of(dtype));
    if (write) {
      check_indices(write->places.in(call), output.view.shape[write->dim]);
      copy_cache(host, call.input(write->cache.index), call.output());
    }
    // One thread writes a cache, because a place may come twice.
    host.parallel_for(heads, write ? heads : simd::grain_for(shape[3]), [&](int64_t begin, int64_t end) {
      for (int64_t head = begin; head < end; ++head) {
        kernels::Index index{head / (shape[1] * shape[2]), head / shape[2] % shape[1], head % shape[2]};
        const auto row_of = [&](const Input& input) {
          return call.input<std::byte>(input.index) + input.view.offset_of(index) * size;
        };
        const std::array rows{row_of(inputs[0]), row_of(inputs[1]), row_of(inputs[2])};
        if (write) index[write->dim] = write->places.in(call).get<int64_t>({index[write->dim]});
        simd::rotate(dtype, rows[0], rows[1], rows[2], shape[3] / 2,
                     call.output<std::byte>() + output.view.offset_of(index) * size);
      }
    });
  });
}

}  // namespace

void add_rotary_visitors(std::vector<plugin::Visitor>& visitors) {
  visitors.push_back({"ferrule.rotary.default", kUpToFloat32, visit_rotary});
}

}  // namespace ferrule::cpu
