// Reading elements and slices by index, in any dtype.
#include <algorithm>
#include <array>
#include <cstring>

#include "../visitors.hpp"
#include "kernels/general/typed_step.hpp"

namespace ferrule::cpu {
namespace {

/// Passes a size of one element as a constant, which turns memcpy into a move.
template <class Function>
void with_size(int64_t bytes, const Function& function) {
  switch (bytes) {
    case 1: return function(std::integral_constant<int64_t, 1>());
    case 2: return function(std::integral_constant<int64_t, 2>());
    case 4: return function(std::integral_constant<int64_t, 4>());
    case 8: return function(std::integral_constant<int64_t, 8>());
    default: return function(bytes);
  }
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
    check_indices(indices.in(call), size);
    const auto select = [&](const auto* places) {
      with_size(block, [&](auto bytes) {
        host.parallel_for(blocks, simd::grain_for(inner), [=](int64_t begin, int64_t end) {
          const auto* from = call.input<std::byte>(input.index) + begin / count * size * bytes;
          auto* to = call.output<std::byte>() + begin * bytes;
          const auto* const list = places;
          for (int64_t first = begin % count; begin < end; first = 0, from += size * bytes) {
            const int64_t last = std::min(count, first + end - begin);
#pragma GCC unroll 4
            for (int64_t at = first; at < last; ++at, to += bytes) std::memcpy(to, from + list[at] * bytes, bytes);
            begin += last - first;
          }
        });
      });
    };
    indices.view.dtype == DType::kInt64 ? select(call.input<int64_t>(indices.index))
                                        : select(call.input<int32_t>(indices.index));
  });
}

/// Goes through the index in C order, a row at a time.
void visit_gather(Visit& visit, const Node& node) {
  const Value self = node.value("self");
  const Value index = node.value("index");
  const int64_t dim = node.integer("dim");
  const TensorView places = view_of(index, contiguous_order(index.rank()));
  TensorView source = view_of(self, self.order());
  const int64_t step = std::exchange(source.strides[dim], 0);
  const int64_t last = std::ssize(index.shape()) - 1;
  const int64_t length = places.shape[last];
  const auto kernel = [=, host = visit.host(), size = self.size(dim),
                       count = index.element_count()](const kernels::TypedBuffers& buffers) {
    kernels::check_indices(buffers.input<int64_t>(1), count, size);
    with_size(static_cast<int64_t>(size_of(source.dtype)), [&](auto bytes) {
      host.parallel_for(count / length, simd::grain_for(length), [&](int64_t begin, int64_t end) {
        auto position = places.shape;
        int64_t offset = 0;
        for (int64_t outer = last - 1, rest = begin; outer >= 0; rest /= places.shape[outer--]) {
          position[outer] = rest % places.shape[outer];
          offset += position[outer] * source.strides[outer];
        }
        for (int64_t row = begin; row < end; ++row) {
          const auto* const from = buffers.input<std::byte>(0) + offset * bytes;
          const auto* const list = buffers.input<int64_t>(1) + row * length;
          auto* const to = buffers.output<std::byte>() + row * length * bytes;
          for (int64_t at = 0, stop = length, along = step, across = source.strides[last]; at < stop; ++at)
            std::memcpy(to + at * bytes, from + (list[at] * along + at * across) * bytes, bytes);
          for (int64_t outer = last - 1; outer >= 0; --outer) {
            offset += source.strides[outer];
            if (++position[outer] < places.shape[outer]) break;
            offset -= std::exchange(position[outer], 0) * source.strides[outer];
          }
        }
      });
    });
  };
  kernels::run_typed(visit, {{self, self.dtype(), self.order()}, index}, {node.output(), self.dtype()}, kernel);
}

}  // namespace

void add_picking_visitors(std::vector<plugin::Visitor>& visitors) {
  visitors.push_back({"aten.index_select.default", kAllDTypes, visit_index_select});
  visitors.push_back({"aten.gather.default", kAllDTypes, visit_gather});
}

}  // namespace ferrule::cpu
