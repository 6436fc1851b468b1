// Distances between all pairs of rows, from their differences. Those of squares would cancel where rows are close.
#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/general/typed_step.hpp"
#include "kernels/general/vectorized.hpp"
#include "kernels/general/visitors.hpp"

namespace ferrule::kernels {
namespace {

using plugin::Node;
using plugin::Value;
using plugin::Visit;

/// `add(total, gap)` takes in one feature, and `finish` makes a distance of the total.
template <class T, class Add, class Finish>
void run_distances(Visit& visit, const Node& node, Add add, Finish finish) {
  // So many rows of the right side are turned, and then stay in the cache while the left side goes by.
  constexpr int64_t kColumns = 256 / sizeof(T);
  const Value left = node.value("self");
  const int64_t rows = left.size(1);
  const int64_t depth = left.size(2);
  const int64_t columns = node.value("other").size(1);
  const int64_t strips = (columns + kColumns - 1) / kColumns;
  const Parts parts(visit.host(), left.size(0) * strips, rows * depth * kColumns / 8);
  const auto kernel = [=](const TypedBuffers& buffers) {
    parts.for_each([&](int64_t item, int64_t part) {
      const int64_t batch = item / strips;
      const int64_t first = item % strips * kColumns;
      const int64_t count = std::min(kColumns, columns - first);
      T* const turned = buffers.scratch<T>() + part * depth * kColumns;
      const T* const right = buffers.input<T>(1) + (batch * columns + first) * depth;
      for (int64_t column = 0; column < kColumns; ++column) {
        for (int64_t at = 0; at < depth; ++at)
          turned[at * kColumns + column] = column < count ? right[column * depth + at] : 0;
      }
      vectorized([=, from = buffers.input<T>(0) + batch * rows * depth,
                  to = buffers.output<T>() + batch * rows * columns + first] {
        for (int64_t row = 0; row < rows; ++row) {
          std::array<T, kColumns> totals{};
          for (int64_t at = 0; at < depth; ++at) {
            const T own = from[row * depth + at];
            for (int64_t column = 0; column < kColumns; ++column)
              totals[column] = add(totals[column], own - turned[at * kColumns + column]);
          }
          for (T& total : totals) total = finish(total);
          std::copy_n(totals.begin(), count, to + row * columns);
        }
      });
    });
  };
  run_typed(visit, {left, node.value("other")}, node.output(), kernel, parts.count() * depth * kColumns * sizeof(T));
}

void visit_distances(Visit& visit, const Node& node) {
  in_float_type(node.dtype(), [&]<class T>(T) {
    const auto order = node.number<T>("p");
    const auto as_it_is = [](T total) { return total; };
    const auto run = [&](auto add, auto finish) { run_distances<T>(visit, node, add, finish); };
    if (order == 2)
      return run([](T total, T gap) { return total + gap * gap; }, [](T total) { return std::sqrt(total); });
    if (order == 1) return run([](T total, T gap) { return total + std::abs(gap); }, as_it_is);
    if (order == 0) return run([](T total, T gap) { return total + (gap != 0 ? 1 : 0); }, as_it_is);
    if (std::isinf(order))
      return run([](T total, T gap) { return std::abs(gap) > total || std::isnan(gap) ? std::abs(gap) : total; },
                 as_it_is);
    run([=](T total, T gap) { return total + std::pow(std::abs(gap), order); },
        [=](T total) { return std::pow(total, 1 / order); });
  });
}

}  // namespace

void add_distance_visitors(std::vector<plugin::Visitor>& visitors) {
  visitors.push_back({"ferrule.distances.default", kFloats, visit_distances});
}

}  // namespace ferrule::kernels
