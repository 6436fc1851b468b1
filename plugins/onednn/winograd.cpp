#include "winograd.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "primitive.hpp"

namespace ferrule::onednn {
namespace {

/// A tile is 2x2 outputs, made from 4x4 inputs. Each of the 16 transformed positions has a plane of [tiles, channels].
constexpr int64_t kPositions = 16;

struct Geometry {
  explicit Geometry(const plugin::Node& node)
      : input(node.value("input").shape()),
        output(node.output().shape()),
        padding(node.integers("padding")),
        tile_rows((output[2] + 1) / 2),
        tile_columns((output[3] + 1) / 2) {}

  int64_t tiles() const { return input[0] * tile_rows * tile_columns; }
  /// An odd number of cache lines, so that the planes do not all fall into one set of the cache.
  int64_t plane(int64_t channels) const { return ((tiles() * channels / 16 + 1) | 1) * 16; }

  Dims input;
  Dims output;
  Dims padding;
  int64_t tile_rows;
  int64_t tile_columns;
};

/// Where a pixel of a channels-last image starts, or -1 if it is outside.
int64_t pixel_at(const Dims& shape, int64_t image, int64_t row, int64_t column) {
  if (row < 0 || row >= shape[2] || column < 0 || column >= shape[3]) return -1;
  return ((image * shape[2] + row) * shape[3] + column) * shape[1];
}

/// The pixels of a square at one tile, row by row.
template <int64_t Side>
std::array<int64_t, Side * Side> square_at(const Geometry& geometry, const Dims& shape, int64_t tile, int64_t top,
                                           int64_t left) {
  const int64_t image = tile / geometry.tile_columns / geometry.tile_rows;
  const int64_t row = tile / geometry.tile_columns % geometry.tile_rows * 2 - top;
  const int64_t column = tile % geometry.tile_columns * 2 - left;
  std::array<int64_t, Side * Side> pixels{};
  for (int64_t at = 0; at < Side * Side; ++at) pixels[at] = pixel_at(shape, image, row + at / Side, column + at % Side);
  return pixels;
}

/// To [positions, outputs, inputs].
std::vector<float> transform_weights(plugin::Value weight) {
  constexpr std::array<std::array<float, 3>, 4> kSpread{
      {{1, 0, 0}, {0.5F, 0.5F, 0.5F}, {0.5F, -0.5F, 0.5F}, {0, 0, 1}}};
  const int64_t filters = weight.size(0) * weight.size(1);
  std::vector<float> transformed(static_cast<size_t>(kPositions * filters));
  for (int64_t position = 0; position < kPositions; ++position) {
    std::array<float, 9> factors{};
    for (int64_t tap = 0; tap < 9; ++tap)
      factors[tap] = kSpread[position / 4][tap / 3] * kSpread[position % 4][tap % 3];
    for (int64_t filter = 0; filter < filters; ++filter) {
      transformed[position * filters + filter] =
          std::inner_product(factors.begin(), factors.end(), weight.constant<float>() + filter * 9, 0.0F);
    }
  }
  return transformed;
}

void transform_input(const Geometry& geometry, int64_t tile, const float* input, const float* zeros, float* planes) {
  const int64_t channels = geometry.input[1];
  const int64_t plane = geometry.plane(channels);
  const auto square = square_at<4>(geometry, geometry.input, tile, geometry.padding[0], geometry.padding[1]);
  const auto pixel = [&](int64_t at) { return square[at] < 0 ? zeros : input + square[at]; };
  // Each row of the result comes from two rows of the input: first + sign * second.
  constexpr std::array<std::array<int64_t, 3>, 4> kRows{{{0, 2, -1}, {1, 2, 1}, {2, 1, -1}, {1, 3, -1}}};
  float* target = planes + tile * channels;
  for (const auto& [first, second, signum] : kRows) {
    const auto sign = static_cast<float>(signum);
    const std::array a{pixel(4 * first), pixel(4 * first + 1), pixel(4 * first + 2), pixel(4 * first + 3)};
    const std::array b{pixel(4 * second), pixel(4 * second + 1), pixel(4 * second + 2), pixel(4 * second + 3)};
#pragma omp simd
    for (int64_t at = 0; at < channels; ++at) {
      const float x0 = a[0][at] + sign * b[0][at];
      const float x1 = a[1][at] + sign * b[1][at];
      const float x2 = a[2][at] + sign * b[2][at];
      const float x3 = a[3][at] + sign * b[3][at];
      target[at] = x0 - x2;
      target[plane + at] = x1 + x2;
      target[2 * plane + at] = x2 - x1;
      target[3 * plane + at] = x1 - x3;
    }
    target += 4 * plane;
  }
}

struct Finish {
  const float* bias;
  const float* residual;  ///< may be null
  const float* zeros;
  float low;
  float high;
};

void transform_output(const Geometry& geometry, int64_t tile, const float* planes, const Finish& finish,
                      float* output) {
  const int64_t channels = geometry.output[1];
  const int64_t plane = geometry.plane(channels);
  const auto square = square_at<2>(geometry, geometry.output, tile, 0, 0);
  const float* const bias = finish.bias;
  const float low = finish.low;
  const float high = finish.high;
  for (int64_t pixel = 0; pixel < 4; ++pixel) {
    if (square[pixel] < 0) continue;
    // Along each axis, the first output is m0 + m1 + m2 and the second m1 - m2 - m3.
    const float* corner = planes + (pixel / 2 * 4 + pixel % 2) * plane + tile * channels;
    const float down = pixel / 2 == 0 ? 1.0F : -1.0F;
    const float across = pixel % 2 == 0 ? 1.0F : -1.0F;
    const float* residual = finish.residual != nullptr ? finish.residual + square[pixel] : finish.zeros;
    float* target = output + square[pixel];
#pragma omp simd
    for (int64_t at = 0; at < channels; ++at) {
      const float top = corner[at] + across * (corner[plane + at] + corner[2 * plane + at]);
      const float middle = corner[4 * plane + at] + across * (corner[5 * plane + at] + corner[6 * plane + at]);
      const float bottom = corner[8 * plane + at] + across * (corner[9 * plane + at] + corner[10 * plane + at]);
      const float sum = top + down * (middle + bottom) + bias[at] + residual[at];
      const float raised = sum < low ? low : sum;
      target[at] = raised > high ? high : raised;
    }
  }
}

}  // namespace

bool suits_winograd(const plugin::Node& node, const plugin::Epilogue& epilogue) {
  // With fewer channels the transforms outweigh the saving, and with fewer tiles the larger weights do.
  constexpr int64_t kFewest = 32;
  const plugin::Value weight = node.value("weight");
  const Dims ones{1, 1};
  return node.integers("stride") == ones && node.integers("dilation") == ones && node.integer("groups") == 1 &&
         !node.flag("transposed") && weight.is_constant() && weight.size(2) == 3 && weight.size(3) == 3 &&
         std::min({weight.size(0), weight.size(1), Geometry(node).tiles()}) >= kFewest &&
         (!epilogue.activation || epilogue.activation->kind == plugin::Activation::Kind::kClamp);
}

void run_winograd(plugin::Visit& visit, const plugin::Node& node, const plugin::Epilogue& epilogue) {
  const DimOrder order = channels_last_order(4);
  const plugin::Value weight = node.value("weight");
  const size_t input = visit.take(node.value("input"), order);
  const std::optional<size_t> bias = node.has("bias") ? std::optional(visit.take(node.value("bias"))) : std::nullopt;
  const std::optional<size_t> residual = take_residual(visit, epilogue, order);
  if (visit.is_dry_run()) return;

  const Geometry geometry(node);
  const int64_t input_plane = geometry.plane(weight.size(1));
  const int64_t output_plane = geometry.plane(weight.size(0));
  const PackedProducts products(visit.host(), {kPositions, geometry.tiles(), weight.size(1), weight.size(0)}, weight,
                                "winograd", transform_weights);
  const std::vector<float> zeros(static_cast<size_t>(std::max(weight.size(0), weight.size(1))));
  const plugin::Activation clamp = epilogue.activation.value_or(plugin::Activation{});
  const auto make_kernel = [=, host = visit.host()]() -> plugin::Kernel {
    return [=, multiply = products.make_multiplier()](const plugin::Call& call) {
      constexpr int64_t kGrain = 8;
      auto* inputs = call.scratch<float>();
      float* outputs = inputs + kPositions * input_plane;
      host.parallel_for(geometry.tiles(), kGrain, [&](int64_t begin, int64_t end) {
        for (int64_t tile = begin; tile < end; ++tile)
          transform_input(geometry, tile, call.input<float>(input), zeros.data(), inputs);
      });
      for (int64_t position = 0; position < kPositions; ++position) {
        multiply(position, inputs + position * input_plane, outputs + position * output_plane,
                 outputs + kPositions * output_plane);
      }
      const Finish finish{bias ? call.input<float>(*bias) : zeros.data(),
                          residual ? call.input<float>(*residual) : nullptr, zeros.data(), clamp.low, clamp.high};
      host.parallel_for(geometry.tiles(), kGrain, [&](int64_t begin, int64_t end) {
        for (int64_t tile = begin; tile < end; ++tile)
          transform_output(geometry, tile, outputs, finish, call.output<float>());
      });
    };
  };
  visit.run(plugin::Executable{
      make_kernel,
      static_cast<size_t>(kPositions * (input_plane + output_plane)) * sizeof(float) + products.scratch_size()});
}

}  // namespace ferrule::onednn
