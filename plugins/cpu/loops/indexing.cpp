// Reducing by index: into the slices of a tensor, and over bags of a table's rows.
#include <algorithm>
#include <array>
#include <cstring>

#include "../visitors.hpp"
#include "kernels/general/typed_step.hpp"
#include "kernels/general/vectorized.hpp"
#include "kernels/general/visitors.hpp"
#include "kernels/reference/kernels.hpp"
#include "kernels/simd/convert.hpp"

namespace ferrule::cpu {
namespace {

namespace plain = kernels::reference;

template <class T, class Combine>
void run_index_reduce(Visit& visit, const Node& node, Combine combine) {
  // Two indices may be equal, so threads share out the other dims.
  constexpr int64_t kColumns = 2048;
  const Value self = node.value("self");
  const kernels::Lanes lanes(self, self.order(), node.integer("dim"));
  const int64_t count = node.value("index").size(0);
  const int64_t strips = simd::divide_up(lanes.inner, kColumns);
  const kernels::Parts parts(visit.host(), lanes.outer * strips, count * std::min(lanes.inner, kColumns));
  const auto form_of = [&](Value value) {
    return kernels::Form(value, kernels::working_dtype(self.dtype()), self.order());
  };
  if (self != node.value("source") && self != node.value("index")) visit.allow_reuse(node.output(), self);
  kernels::run_typed(
      visit, {form_of(self), node.value("index"), form_of(node.value("source"))}, form_of(node.output()),
      [=, total = self.element_count()](const kernels::TypedBuffers& buffers) {
        const auto* const places = buffers.input<int64_t>(1);
        kernels::check_indices(places, count, lanes.length);
        if (buffers.input<T>(0) != buffers.output<T>()) std::copy_n(buffers.input<T>(0), total, buffers.output<T>());
        parts.for_each([&](int64_t item, int64_t /*part*/) {
          const int64_t first = item % strips * kColumns;
          kernels::vectorized([=, inner = lanes.inner,
                               from = buffers.input<T>(2) + item / strips * count * lanes.inner + first,
                               to = buffers.output<T>() + item / strips * lanes.length * lanes.inner + first] {
            for (int64_t row = 0; inner == 1 && row < count; ++row)
              to[places[row]] = combine(to[places[row]], from[row]);
            for (int64_t row = 0; inner > 1 && row < count; ++row) {
              T* const slice = to + places[row] * inner;
              const int64_t width = std::min(kColumns, inner - first);
              FERRULE_INDEPENDENT
              for (int64_t at = 0; at < width; ++at) slice[at] = combine(slice[at], from[row * inner + at]);
            }
          });
        });
      });
}

void visit_index_reduce(Visit& visit, const Node& node) {
  const std::string_view reduction = node.text("reduce");
  kernels::in_working_type(node.dtype(), [&]<class T>(T) {
    if (reduction == "sum") return run_index_reduce<T>(visit, node, [](T x, T y) { return plain::add(x, y); });
    if (reduction == "prod") return run_index_reduce<T>(visit, node, [](T x, T y) { return plain::multiply(x, y); });
    if (reduction == "amax") return run_index_reduce<T>(visit, node, [](T x, T y) { return plain::maximum(x, y); });
    run_index_reduce<T>(visit, node, [](T x, T y) { return plain::minimum(x, y); });
  });
}

/// The table stays in its own dtype, as a call reads little of it.
struct Bags {
  static constexpr int64_t kColumns = 512;

  /// So many columns of one bag.
  void reduce(const kernels::TypedBuffers& buffers, int64_t bag, int64_t first, int64_t columns) const {
    constexpr int64_t kAhead = 16;
    const auto* const places = buffers.input<int64_t>(1);
    const auto* const offsets = buffers.input<int64_t>(2);
    const auto row_at = [&](int64_t at) {
      return buffers.input<std::byte>(0) + (places[at] * width + first) * element_size;
    };
    float* __restrict const result = buffers.output<float>() + bag * width + first;
    std::array<float, kColumns> widened;
    std::fill_n(result, columns, 0);
    int64_t taken = 0;
    for (int64_t at = offsets[bag], end = bag + 1 < offset_count ? offsets[bag + 1] : count; at < end; ++at) {
      for (int64_t byte = 0; at + kAhead < count && byte < columns * element_size; byte += 64)
        __builtin_prefetch(row_at(at + kAhead) + byte);
      if (places[at] == padding) continue;
      const auto* row = reinterpret_cast<const float*>(row_at(at));
      if (dtype != DType::kFloat32) {
        simd::to_floats(dtype, row_at(at), columns, widened.data());
        row = widened.data();
      }
      const float factor = has_factors ? buffers.input<float>(3)[at] : 1;
      if (is_maximum && taken > 0) {
        for (int64_t column = 0; column < columns; ++column)
          result[column] = plain::maximum(result[column], row[column] * factor);
      } else {
        for (int64_t column = 0; column < columns; ++column) result[column] += row[column] * factor;
      }
      ++taken;
    }
    for (int64_t column = 0; is_mean && taken > 0 && column < columns; ++column)
      result[column] /= static_cast<float>(taken);
  }

  DType dtype;
  int64_t element_size;
  int64_t width;
  int64_t count;  ///< of indices
  int64_t offset_count;
  int64_t padding;
  bool has_factors;
  bool is_maximum;
  bool is_mean;
};

void visit_bags(Visit& visit, const Node& node) {
  const Value table = node.value("weight");
  const Bags bags{table.dtype(),
                  static_cast<int64_t>(size_of(table.dtype())),
                  table.size(1),
                  node.value("indices").size(0),
                  node.value("offsets").size(0),
                  node.integer("padding_idx"),
                  node.has("per_sample_weights"),
                  node.text("reduce") == "amax",
                  node.text("reduce") == "mean"};
  std::vector<kernels::Form> inputs{{table, table.dtype()}, node.value("indices"), node.value("offsets")};
  if (bags.has_factors) inputs.emplace_back(node.value("per_sample_weights"));
  const kernels::Parts parts(visit.host(), node.output().size(0), (bags.count / bags.offset_count + 1) * bags.width);
  run_typed(visit, inputs, node.output(), [=, rows = table.size(0)](const kernels::TypedBuffers& buffers) {
    const auto* const offsets = buffers.input<int64_t>(2);
    kernels::check_indices(buffers.input<int64_t>(1), bags.count, rows);
    if (offsets[0] != 0 || !std::is_sorted(offsets, offsets + bags.offset_count) ||
        offsets[bags.offset_count - 1] > bags.count)
      throw Error("the offsets must start at 0, never fall, and stay within the indices");
    parts.for_each([&](int64_t bag, int64_t /*part*/) {
      for (int64_t first = 0; first < bags.width; first += Bags::kColumns)
        kernels::vectorized([=] { bags.reduce(buffers, bag, first, std::min(Bags::kColumns, bags.width - first)); });
    });
  });
}

}  // namespace

void add_indexing_visitors(std::vector<plugin::Visitor>& visitors) {
  visitors.insert(visitors.end(), {{"aten.index_reduce.default", kNumbers, visit_index_reduce},
                                   {"ferrule.bags.default", kUpToFloat32, visit_bags},
                                   {"aten.cumsum.default", kNumbers, kernels::visit_running_sum}});
}

}  // namespace ferrule::cpu
