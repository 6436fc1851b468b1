// Resizing: nearest, linear and cubic, with and without antialiasing.
#include <algorithm>
#include <cmath>
#include <map>

#include "core/operators/families.hpp"
#include "core/operators/picking.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

/// One spatial dim of a resize. PyTorch works out the positions in float32 unless it filters a float64 or uint8 image,
/// and so must we, to pick the same pixels.
struct ResizedDim {
  int64_t dim;
  int64_t from;
  int64_t to;
  double step;  ///< in the input, for each output pixel
  bool aligns_corners;
  bool is_float64;

  double rounded(double number) const { return is_float64 ? number : convert<float>(number); }
  double centre_of(int64_t position) const { return rounded(step * (static_cast<double>(position) + 0.5)); }
  double source_of(int64_t position) const {
    return rounded(aligns_corners ? step * static_cast<double>(position) : centre_of(position) - 0.5);
  }
};

std::vector<ResizedDim> resized_dims(Call& call, bool filters_bytes = false) {
  const Traced input = call.self();
  const Ints sizes = call.get_or("output_size", Ints{});
  const Floats factors = call.get_or("scale_factors", Floats{});
  check((sizes.empty() || factors.empty()) && std::ssize(sizes) + std::ssize(factors) == input.rank() - 2,
        "needs a size or a factor for each spatial dim of {}", input.shape());
  const bool aligns_corners = call.get_or("align_corners", false);
  std::vector<ResizedDim> dims;
  for (int64_t dim = 2; dim < input.rank(); ++dim) {
    const int64_t from = input.size(dim);
    const double factor = factors.empty() ? call.get_or(dim == 2 ? "scales_h" : "scales_w", 0.0) : factors[dim - 2];
    const int64_t to = factors.empty() ? sizes[dim - 2] : convert<int64_t>(static_cast<double>(from) * factor);
    check(from > 0 && to > 0, "cannot make {} elements from {}", to, from);
    double step = factor > 0 ? 1 / factor : static_cast<double>(from) / static_cast<double>(to);
    if (aligns_corners) step = to == 1 ? 0 : static_cast<double>(from - 1) / static_cast<double>(to - 1);
    ResizedDim axis{dim, from, to, step, aligns_corners, input.dtype() == DType::kFloat64 || filters_bytes};
    axis.step = axis.rounded(step);
    dims.push_back(axis);
  }
  return dims;
}

template <bool IsExact>
Traced nearest(Call& call) {
  Traced result = call.self();
  const std::vector<ResizedDim> axes = resized_dims(call);
  // For small images PyTorch's CPU kernel ignores the factor if the size stays or exactly doubles.
  const bool is_small = !IsExact && axes.size() == 2 && axes[0].to <= 128 && axes[1].to <= 128 - axes[0].to;
  for (const ResizedDim& axis : axes) {
    result = pick(result, axis.dim, axis.to, [&](int64_t position) {
      if (is_small && (axis.to == axis.from || axis.to == 2 * axis.from)) return position * axis.from / axis.to;
      const float at = static_cast<float>(position) + (IsExact ? 0.5F : 0.0F);
      return std::min(convert<int64_t>(at * convert<float>(axis.step)), axis.from - 1);
    });
  }
  return result;
}

/// Of the shape of `like`, which holds positions.
Traced weight_table(Traced like, DType dtype, const std::function<double(int64_t row, int64_t column)>& weight) {
  const Tensor table = Tensor::allocate({dtype, like.shape()});
  const int64_t columns = like.size(1);
  for (int64_t at = 0; at < element_count(like.shape()); ++at)
    store_as(dtype, table.buffer.mutable_data(), at, weight(at / columns, at % columns));
  return like.builder().constant(table);
}

Traced linear(Traced input, const ResizedDim& axis) {
  if (axis.from == axis.to) return input;
  const auto source = [&](int64_t position) { return std::max(axis.source_of(position), 0.0); };
  const auto below = [&](int64_t position) { return std::min(convert<int64_t>(source(position)), axis.from - 1); };
  const Traced lows = position_table(input.builder(), axis.to, 1, [&](int64_t row, int64_t) { return below(row); });
  const Traced high =
      pick(input, axis.dim, axis.to, [&](int64_t position) { return std::min(below(position) + 1, axis.from - 1); });
  const Traced shares = weight_table(
      lows, input.dtype(), [&](int64_t row, int64_t) { return source(row) - static_cast<double>(below(row)); });
  const Traced share = along(shares, axis.dim, input.rank());
  return take_along(input, axis.dim, flat(lows)) * (1 - share) + high * share;
}

/// Keys' kernel, with its free parameter.
double cubic_weight(double distance, double a) {
  const double x = std::abs(distance);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

Traced weighted_sum(Traced input, int64_t dim, Traced positions, Traced weights) {
  const Traced spread = weights.view(joined(weights.shape(), Shape(input.rank() - dim - 1, 1)));
  return sum(take_along(input, dim, positions) * spread, dim + 1);
}

Traced cubic(Traced input, const ResizedDim& axis) {
  const auto tap = [&](int64_t row, int64_t column) {
    return std::min(convert<int64_t>(std::floor(axis.source_of(row))), axis.from - 1) - 1 + column;
  };
  const Traced positions = position_table(input.builder(), axis.to, 4, [&](int64_t row, int64_t column) {
    return std::clamp<int64_t>(tap(row, column), 0, axis.from - 1);
  });
  return weighted_sum(input, axis.dim, positions,
                      weight_table(positions, input.dtype(), [&](int64_t row, int64_t column) {
                        return cubic_weight(axis.source_of(row) - static_cast<double>(tap(row, column)), -0.75);
                      }));
}

/// The kernel is as much wider as the image gets smaller, and is cut off at the borders.
template <bool IsCubic>
Traced antialiased(Traced input, const ResizedDim& axis) {
  if (axis.from == axis.to) return input;
  const double scale = std::clamp<double>(axis.step, 1, static_cast<double>(kMaxElements));
  const double support = scale * (IsCubic ? 2 : 1);
  const auto bound = [&](int64_t row, double reach) {
    return std::clamp<int64_t>(convert<int64_t>(axis.rounded(axis.centre_of(row) + reach) + 0.5), 0, axis.from);
  };
  const auto last = [&](int64_t row) { return std::max<int64_t>(bound(row, support) - 1, 0); };
  // The taps left over repeat the window's last pixel and share its weight. A weight of zero would not hide a NaN.
  const int64_t taps = convert<int64_t>(2 * std::ceil(support)) + 1;
  const auto tap = [&](int64_t row, int64_t column) { return std::min(bound(row, -support) + column, last(row)); };
  const Traced positions = position_table(input.builder(), axis.to, taps, tap);
  const Traced weights = weight_table(positions, input.dtype(), [&](int64_t row, int64_t column) {
    const double distance = (static_cast<double>(tap(row, column)) - axis.centre_of(row) + 0.5) / scale;
    const int64_t repeats = tap(row, column) == last(row) ? taps - (last(row) - tap(row, 0)) : 1;
    return (IsCubic ? cubic_weight(distance, -0.5) : std::max(1 - std::abs(distance), 0.0)) /
           static_cast<double>(repeats);
  });
  return weighted_sum(input, axis.dim, positions, weights / sum(weights, 1, true));
}

/// The weight of each input pixel that an output pixel reads, as PyTorch works it out for uint8 images.
std::map<int64_t, double> weights_for_bytes(const ResizedDim& axis, int64_t row, bool is_cubic, bool antialiases) {
  const auto kernel = [&](double x) {
    return is_cubic ? cubic_weight(x, antialiases ? -0.5 : -0.75) : std::max(1 - std::abs(x), 0.0);
  };
  const int64_t reach = is_cubic ? 2 : 1;
  std::map<int64_t, double> weights;
  if (!antialiases) {
    const double source = is_cubic ? axis.source_of(row) : std::max(axis.source_of(row), 0.0);
    const int64_t below = std::min(convert<int64_t>(std::floor(source)), axis.from - 1);
    const double share = std::clamp(source - static_cast<double>(below), 0.0, 1.0);
    for (int64_t tap = 1 - reach; tap <= reach; ++tap)
      weights[std::clamp<int64_t>(below + tap, 0, axis.from - 1)] += kernel(static_cast<double>(tap) - share);
    return weights;
  }
  const double scale = std::max(axis.step, 1.0);
  const double centre = axis.centre_of(row);
  const double support = scale * static_cast<double>(reach);
  double total = 0;
  for (int64_t at = std::max<int64_t>(convert<int64_t>(centre - support + 0.5), 0);
       at < std::min(convert<int64_t>(centre + support + 0.5), axis.from); ++at)
    total += weights[at] = kernel((static_cast<double>(at) - centre + 0.5) * (1 / scale));
  for (auto& [at, weight] : weights) weight = total == 0 ? weight : weight / total;
  return weights;
}

/// In fixed point, with the most bits that leave each weight an int16, and rounded to a byte again.
Traced filter_bytes(Traced input, const ResizedDim& axis, bool is_cubic, bool antialiases) {
  if (axis.from == axis.to) return input;
  check_memory(256 * (axis.from + axis.to));
  std::vector<std::vector<std::pair<int64_t, double>>> rows;
  int64_t taps = 1;
  double largest = 0;
  for (int64_t row = 0; row < axis.to; ++row) {
    const std::map<int64_t, double> weights = weights_for_bytes(axis, row, is_cubic, antialiases);
    taps = std::max<int64_t>(taps, std::ssize(rows.emplace_back(weights.begin(), weights.end())));
    for (const auto& [at, weight] : weights) largest = std::max(largest, weight);
  }
  constexpr int kMostBits = 22;
  int bits = 0;
  while (bits < kMostBits && std::ldexp(largest, bits + 1) + 0.5 < 1 << 15) ++bits;
  for (auto& row : rows) row.resize(taps);
  const Traced positions =
      position_table(input.builder(), axis.to, taps, [&](int64_t row, int64_t tap) { return rows[row][tap].first; });
  const Traced weights = weight_table(positions, DType::kFloat64, [&](int64_t row, int64_t tap) {
    return std::ldexp(std::round(std::ldexp(rows[row][tap].second, bits)), -bits);
  });
  // Each partial sum is a multiple of 2^-bits below 512, which float32 holds if that takes at most 24 bits.
  const DType exact = bits <= 15 ? DType::kFloat32 : DType::kFloat64;
  const Traced sums = weighted_sum(input.to(exact), axis.dim, positions, weights.to(exact));
  return clamp(floor(sums + 0.5), 0, UINT8_MAX).to(DType::kUInt8);
}

template <Traced (*Filter)(Traced, const ResizedDim&)>
Traced filtered(Call& call) {
  if (call.self().dtype() == DType::kUInt8 && call.self().rank() == 4) {
    const std::string& name = call.op().name;
    const std::vector<ResizedDim> axes = resized_dims(call, true);
    const auto filter = [&](Traced input, size_t axis) {
      return filter_bytes(input, axes[axis], name.find("cubic") != std::string::npos,
                          name.find("_aa.") != std::string::npos);
    };
    return filter(filter(call.self(), 1), 0);
  }
  Traced result = expect_float(call.self()).widened();
  for (const ResizedDim& axis : resized_dims(call)) result = Filter(result, axis);
  return result.to(call.self().dtype());
}

template <Traced (*Resize)(Call&)>
Results whole_image(Call& call) {
  check(call.self().rank() == 4, "needs 4 dims, not {}", call.self().shape());
  // Backends have no say in how bytes are rounded.
  if (call.self().dtype() == DType::kUInt8 && call.has("align_corners")) return Resize(call);
  return call.keep_whole([&] { return Resize(call); });
}

}  // namespace

std::vector<Row> resize_operators() {
  constexpr const char* kNearest = "Tensor input, int[]? output_size, float[]? scale_factors";
  constexpr const char* kFiltered = "Tensor input, int[]? output_size, bool align_corners, float[]? scale_factors";
  constexpr const char* kSized =
      "Tensor self, int[] output_size, bool align_corners, float? scales_h=None, float? scales_w=None";
  return {
      {kComposite, "aten.upsample_nearest2d.vec", kNearest, whole_image<nearest<false>>, kPicksElements},
      {kComposite, "aten.upsample_bilinear2d.vec", kFiltered, whole_image<filtered<linear>>},
      {kSpelling, "aten.upsample_nearest1d.vec", kNearest, one<nearest<false>>},
      {kSpelling, "aten.upsample_nearest3d.vec", kNearest, one<nearest<false>>},
      {kSpelling, "aten._upsample_nearest_exact1d.vec", kNearest, one<nearest<true>>},
      {kSpelling, "aten._upsample_nearest_exact2d.vec", kNearest, one<nearest<true>>},
      {kSpelling, "aten._upsample_nearest_exact3d.vec", kNearest, one<nearest<true>>},
      {kSpelling, "aten.upsample_linear1d.vec", kFiltered, one<filtered<linear>>},
      {kSpelling, "aten.upsample_trilinear3d.vec", kFiltered, one<filtered<linear>>},
      {kSpelling, "aten.upsample_bicubic2d.vec", kFiltered, one<filtered<cubic>>},
      {kSpelling, "aten._upsample_bilinear2d_aa.vec", kFiltered, one<filtered<antialiased<false>>>},
      {kSpelling, "aten._upsample_bicubic2d_aa.vec", kFiltered, one<filtered<antialiased<true>>>},
      {kSpelling, "aten._upsample_bilinear2d_aa.default", kSized, one<filtered<antialiased<false>>>},
      {kSpelling, "aten._upsample_bicubic2d_aa.default", kSized, one<filtered<antialiased<true>>>},
  };
}

}  // namespace ferrule::core
