#include "kernels/simd/product.hpp"

#include <array>

#include "kernels/simd/sharing.hpp"
#include "kernels/simd/transpose.hpp"

namespace ferrule::kernels::simd {
namespace {

constexpr int64_t kDeepestPassOfOneRow = 8192;

/// A deep product is made in passes, so that a block of the left side can be tall and still fit the cache.
int64_t pass_depth_of(const Product& product) {
  const int64_t deepest = product.rows.element_count() == 1 ? kDeepestPassOfOneRow : 768;
  const int64_t depth = std::max<int64_t>(product.depth(), 1);
  return in_whole_lines(divide_up(depth, divide_up(depth, deepest)));
}

/// 0, 1, 2 and so on: the steps of a pass through a row that lies in one piece.
const int64_t* consecutive_steps() {
  static const std::vector<int64_t> kSteps = Product{.rows = {}, .segment_length = kDeepestPassOfOneRow}.steps(1);
  return kSteps.data();
}

/// Few enough rows to stay in the second-level cache while the panels pass, and enough work to be worth handing out.
Blocking::Size largest_block(const Product& product, int64_t pass_depth) {
  constexpr int64_t kCachedFloats = 40000;
  constexpr int64_t kFewestRows = 24;
  constexpr int64_t kPanelsInAPass = 8;
  constexpr int64_t kFewestSteps = 16384;  // of one row against one panel
  const int64_t rows = std::clamp(kCachedFloats / pass_depth, kFewestRows, kMostStripRows);
  const int64_t steps = std::min(rows, product.rows.element_count()) * pass_depth;
  return {rows, pass_depth < product.depth() ? kPanelsInAPass : std::max<int64_t>(kFewestSteps / steps, 1)};
}

/// Copies some steps of depth, which lie at these offsets, for each column.
void pack_steps(const float* source, int64_t column_stride, int64_t columns, std::span<const int64_t> steps,
                int64_t width, float* target) {
  if (columns < width) std::fill_n(target, std::ssize(steps) * width, 0.0F);
  if (std::ranges::adjacent_find(steps, [](int64_t step, int64_t next) { return next != step + 1; }) == steps.end())
    return transpose(source + steps.front(), column_stride, columns, std::ssize(steps), target, width);
  for (int64_t step = 0; step < std::ssize(steps) && column_stride == 1; ++step)
    std::copy_n(source + steps[step], columns, target + step * width);
  for (int64_t column = 0; column < columns && column_stride != 1; ++column, source += column_stride) {
    for (int64_t step = 0; step < std::ssize(steps); ++step) target[step * width + column] = source[steps[step]];
  }
}

}  // namespace

std::vector<int64_t> Product::steps(int64_t stride) const {
  std::vector<int64_t> all;
  all.reserve(segments.size() * divide_up(segment_length, stride));
  for (const int64_t segment : segments) {
    for (int64_t at = 0; at < segment_length; at += stride) all.push_back(segment + at);
  }
  return all;
}

void Product::find_rows(int64_t first, int64_t count, int64_t* starts) const {
  const int64_t last = rows.rank - 1;
  for (int64_t done = 0; done < count;) {
    int64_t start = 0;
    for (int64_t dim = last, row = first + done; dim >= 0; row /= rows.shape[dim--])
      start += row % rows.shape[dim] * rows.strides[dim];
    const int64_t end = std::min(count, done + rows.shape[last] - (first + done) % rows.shape[last]);
    for (const int64_t stride = rows.strides[last]; done < end; start += stride) starts[done++] = start;
  }
}

double Product::cycles() const {
  // A tile has to start and to finish, and a narrow or low one waits on its own sums.
  constexpr int64_t kTileOverhead = 8;
  const Panels panels(columns);
  const auto height = static_cast<double>(std::max<int64_t>(rows.element_count(), 4));
  const auto width = static_cast<double>(std::max(panels.padded, panels.lanes * 3 / 2));
  return cycles_for(static_cast<double>(groups * (depth() + kTileOverhead)) * height * width);
}

size_t packed_size(const TensorView& right) {
  return static_cast<size_t>(right.shape[0] * Panels(right.shape[1]).padded * depth_of(right).element_count()) *
         sizeof(float);
}

void pack(plugin::Host host, const TensorView& right, float* packed) {
  const Panels panels(right.shape[1]);
  const TensorView depth = depth_of(right);
  const int64_t steps = depth.element_count();
  const auto pack_panel = [&](int64_t group, int64_t panel) {
    const float* corner =
        static_cast<const float*>(right.data) + group * right.strides[0] + panels.first(panel) * right.strides[1];
    float* target = packed + (group * panels.padded + panels.first(panel)) * steps;
    std::array<int64_t, 64> offsets{};
    int64_t done = 0;
    size_t held = 0;
    for_each_index(depth, [&](const Index& index) {
      offsets[held++] = depth.offset_of(index);
      if (++done < steps && held < offsets.size()) return;
      pack_steps(corner, right.strides[1], panels.columns_of(panel, panel + 1), std::span(offsets).first(held),
                 panels.width(panel), target);
      target += std::exchange(held, 0) * panels.width(panel);
    });
  };
  host.parallel_for(right.shape[0] * panels.count, grain_for(steps * panels.width(0)), [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) pack_panel(item / panels.count, item % panels.count);
  });
}

Multiplier::Multiplier(plugin::Host host, const Product& product)
    : host_(host),
      product_(product),
      panels_(product.columns),
      steps_(product.segments.size() == 1 ? std::vector<int64_t>() : product.steps(1)),
      pass_depth_(pass_depth_of(product)),
      workers_(workers_for(host, product.cycles())),
      blocking_(product.groups, {product.rows.element_count(), panels_.count}, largest_block(product, pass_depth_),
                workers_) {}

void Multiplier::multiply_block(const Block& block, const float* left, const float* packed, const Finish& finish,
                                float* output) const {
  std::array<int64_t, kMostStripRows> rows;
  product_.find_rows(block.first_row, block.height, rows.data());
  const int64_t depth = product_.depth();
  left += block.group * product_.left_group_stride;
  const auto slice_at = [&](int64_t panel, int64_t step) {
    return packed + (block.group * panels_.padded + panels_.first(panel)) * depth + step * panels_.width(panel);
  };
  for (int64_t step = 0; step == 0 || step < depth; step += pass_depth_) {
    const bool is_last = step + pass_depth_ >= depth;
    const float* const start = steps_.empty() && depth > 0 ? left + product_.segments.front() + step : left;
    const int64_t* const steps = steps_.empty() ? consecutive_steps() : steps_.data() + step;
    for (int64_t panel = block.first_panel; panel < block.end_panel; ++panel) {
      const int64_t corner = block.group * product_.output_group_stride + panels_.first(panel);
      Finish part = finish.from(block.group * product_.columns + panels_.first(panel), corner);
      if (step > 0) part = {nullptr, output + corner, finish.activation, part.gate};
      if (!is_last) part = {part.bias, part.residual, {}};
      const float* next = slice_at(panel + 1, step);
      if (panel + 1 == block.end_panel)
        next = is_last ? slice_at(panel + 1 < panels_.count ? panel + 1 : 0, 0)
                       : slice_at(block.first_panel, step + pass_depth_);
      multiply({start, rows.data(), block.height, steps, std::min(pass_depth_, depth - step), slice_at(panel, step),
                panels_.columns_of(panel, panel + 1), part, output + corner, product_.output_row_stride, next});
    }
  }
}

void Multiplier::operator()(const float* left, const float* packed, const Finish& finish, float* output) const {
  share(host_, workers_, blocking_.count(), [&](Share& items) {
    while (const std::optional<int64_t> item = items.next()) {
      const Block block = blocking_[*item];
      const int64_t start = block.first_row * product_.output_row_stride;
      multiply_block(block, left, packed, finish.from(0, start), output + start);
    }
  });
}

void Multiplier::multiply_rows(int64_t first, int64_t count, const float* left, const float* packed,
                               const Finish& finish, float* output) const {
  for (int64_t done = 0; done < count; done += kMostStripRows) {
    const int64_t start = done * product_.output_row_stride;
    multiply_block({0, first + done, std::min(kMostStripRows, count - done), 0, panels_.count}, left, packed,
                   finish.from(0, start), output + start);
  }
}

}  // namespace ferrule::kernels::simd
