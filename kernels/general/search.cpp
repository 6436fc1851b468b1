// Finding positions: of the elements that are true, and of values among sorted ones.
#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/general/typed_step.hpp"
#include "kernels/general/vectorized.hpp"
#include "kernels/general/visitors.hpp"

namespace ferrule::kernels {
namespace {

using plugin::Node;
using plugin::Value;
using plugin::Visit;

void visit_nonzero(Visit& visit, const Node& node) {
  const Value self = node.value("self");
  run_typed(visit, {{self, DType::kBool}}, node.output(),
            [shape = self.shape(), count = self.element_count(), size = node.output().element_count(),
             filler = node.integer("fill_value")](const TypedBuffers& buffers) {
              const auto* flags = buffers.input<uint8_t>(0);
              auto* const hits = buffers.output<int64_t>();
              const int64_t rank = std::ssize(shape);
              // Without a branch on each flag, which could not be predicted. A miss is overwritten.
              int64_t found = 0;
              for (int64_t at = 0, most = size / rank; at < count && found < most; ++at) {
                hits[found] = at;
                found += static_cast<int64_t>(flags[at] != 0);
              }
              std::fill(hits + found * rank, hits + size, filler);
              while (rank > 1 && found-- > 0) {
                int64_t rest = hits[found];
                for (int64_t dim = rank - 1; dim > 0; rest /= shape[dim--])
                  hits[found * rank + dim] = rest % shape[dim];
                hits[found * rank] = rest;
              }
            });
}

/// Several searches go in step, so that their loads overlap.
template <bool IsRight, class T>
void search_row(const T* values, int64_t count, const T* boundaries, int64_t size, int64_t* places) {
  constexpr int64_t kTogether = 8;
  const auto is_before = [](T boundary, T value) { return IsRight ? !(boundary > value) : !(boundary >= value); };
  for (int64_t first = 0; first < count; first += kTogether) {
    std::array<T, kTogether> wanted{};
    std::array<int64_t, kTogether> low{};
    const int64_t used = std::min(kTogether, count - first);
    std::copy_n(values + first, used, wanted.begin());
    for (int64_t left = size; left > 1; left -= left / 2) {
      for (int64_t at = 0; at < kTogether; ++at)
        low[at] += left / 2 * static_cast<int64_t>(is_before(boundaries[low[at] + left / 2 - 1], wanted[at]));
    }
    for (int64_t at = 0; at < used; ++at)
      places[first + at] = low[at] + static_cast<int64_t>(is_before(boundaries[low[at]], wanted[at]));
  }
}

void visit_search(Visit& visit, const Node& node) {
  constexpr int64_t kGrain = 2048;
  const Value self = node.value("self");
  in_working_type(node.dtype(), [&]<class T>(T) {
    run_typed(visit, {self, node.value("boundaries")}, node.output(),
              [host = visit.host(), total = self.element_count(), length = self.size(1),
               size = node.value("boundaries").size(1),
               search = node.flag("right") ? search_row<true, T> : search_row<false, T>](const TypedBuffers& buffers) {
                host.parallel_for(total, kGrain, [&](int64_t begin, int64_t end) {
                  for (int64_t count = 0; begin < end; begin += count) {
                    count = std::min(end - begin, length - begin % length);
                    search(buffers.input<T>(0) + begin, count, buffers.input<T>(1) + begin / length * size, size,
                           buffers.output<int64_t>() + begin);
                  }
                });
              });
  });
}

}  // namespace

void add_search_visitors(std::vector<plugin::Visitor>& visitors) {
  visitors.push_back({"aten.nonzero_static.default", {DType::kBool}, visit_nonzero});
  visitors.push_back({"ferrule.search.default", kNumbers, visit_search});
}

}  // namespace ferrule::kernels
