// Winograd's kernel with each size of tile, judged by the terms in each output's own window.
#include "kernels/simd/winograd.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <random>

#include "host/backends/services.hpp"
#include "support/instruction_sets.hpp"

namespace ferrule::kernels::simd {
namespace {

constexpr int64_t kInputs = 19;
constexpr int64_t kOutputs = 35;
constexpr int64_t kHeight = 14;
constexpr int64_t kWidth = 13;

/// Changes the random number at a row, column and channel of the image.
using Pattern = std::function<float(float number, int64_t row, int64_t column, int64_t channel)>;

struct Case {
  explicit Case(const Pattern& pattern, float first_channel_scale = 1) {
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
    std::normal_distribution<float> normal;
    for (int64_t at = 0; at < kHeight * kWidth * kInputs; ++at)
      image.push_back(pattern(normal(random), at / kInputs / kWidth, at / kInputs % kWidth, at % kInputs));
    for (int64_t at = 0; at < kOutputs * kInputs * 9; ++at)
      weights.push_back(normal(random) * (at / 9 % kInputs == 0 ? first_channel_scale : 1));
  }

  static Winograd shape(int64_t side) {
    const DimOrder pixels = channels_last_order(4);
    return {side,
            1,
            1,
            TensorView::dense(DType::kFloat32, std::vector<int64_t>{1, kInputs, kHeight, kWidth}, pixels),
            TensorView::dense(DType::kFloat32, std::vector<int64_t>{kOutputs, kInputs, 3, 3}, contiguous_order(4)),
            TensorView::dense(DType::kFloat32, std::vector<int64_t>{1, kOutputs, kHeight, kWidth}, pixels)};
  }

  std::vector<float> convolved(int64_t side) const {
    const host::Services services({});
    const plugin::Host host(services.abi());
    std::vector<float> packed(shape(side).packed_size() / sizeof(float));
    shape(side).pack(host, weights.data(), packed.data());
    const WinogradConvolver convolver(host, shape(side));
    std::vector<float> scratch(convolver.scratch_floats(), NAN);
    std::vector<float> output(kHeight * kWidth * kOutputs);
    convolver({image.data(), packed.data(), {}, scratch.data(), output.data()});
    return output;
  }

  /// The output at this place, and the sum of its terms' magnitudes.
  std::pair<double, double> exactly(int64_t at) const {
    double sum = 0;
    double size = 0;
    for (int64_t step = 0; step < 9 * kInputs; ++step) {
      const int64_t row = at / kOutputs / kWidth + step % 9 / 3 - 1;
      const int64_t column = at / kOutputs % kWidth + step % 3 - 1;
      if (row < 0 || row >= kHeight || column < 0 || column >= kWidth) continue;
      const double term = static_cast<double>(image[(row * kWidth + column) * kInputs + step / 9]) *
                          weights[at % kOutputs * 9 * kInputs + step];
      sum += term;
      size += std::abs(term);
    }
    return {sum, size};
  }

  void expect_local_errors() const {
    std::vector<std::pair<double, double>> expected(kHeight * kWidth * kOutputs);
    for (int64_t at = 0; at < std::ssize(expected); ++at) expected[at] = exactly(at);
    test::on_each_instruction_set([&](int64_t target) {
      for (const int64_t side : {2, 4}) {
        const std::vector<float> output = convolved(side);
        size_t departures = 0;
        for (size_t at = 0; at < output.size(); ++at) {
          const auto [sum, size] = expected[at];
          const bool is_same = output[at] == sum || (std::isnan(output[at]) && std::isnan(sum));
          departures += is_same || (std::isfinite(size) && std::abs(output[at] - sum) <= 1e-5 * size) ? 0 : 1;
        }
        EXPECT_EQ(departures, 0) << hwy::TargetName(target) << " with tiles of " << side;
      }
    });
  }

  std::vector<float> image;
  std::vector<float> weights;
};

TEST(Winograd, AnOutlierOfAnySizeStaysInItsWindow) {
  for (const float outlier : {30.0F, 1e3F, 1e9F, 1e37F, INFINITY, NAN}) {
    Case([=](float number, int64_t row, int64_t column, int64_t channel) {
      return (row * kWidth + column) % 37 == 5 && channel == row ? outlier : number;
    }).expect_local_errors();
  }
}

TEST(Winograd, AWindowOfZerosGivesZero) {
  Case([](float number, int64_t row, int64_t column, int64_t /*channel*/) {
    return (row > 1 && row < 7 && column > 2 && column < 6) || (row > 11 && column > 10) ? 0 : number;
  }).expect_local_errors();
}

TEST(Winograd, ADimRegionIsAsAccurateAsABrightOne) {
  for (const float factor : {0.1F, 1e-2F, 1e-20F}) {
    Case([=](float number, int64_t row, int64_t column, int64_t /*channel*/) {
      return row + column > 12 ? number * factor : number;
    }).expect_local_errors();
  }
}

TEST(Winograd, ALargeChannelWithSmallWeightsHidesNoOutlier) {
  const auto pattern = [](float number, int64_t row, int64_t column, int64_t channel) {
    return channel == 0 || (row == 6 && column == 6) ? number * 1e7F : number;
  };
  Case(pattern, 1e-7F).expect_local_errors();
}

TEST(Winograd, LeavesFiltersOfWholeNumbersAndMaskedOnesToDirectConvolution) {
  const Case usual([](float number, int64_t /*row*/, int64_t /*column*/, int64_t /*channel*/) { return number; });
  const auto suits_with = [&](const std::function<float(size_t at, float weight)>& change) {
    std::vector<float> weights = usual.weights;
    for (size_t at = 0; at < weights.size(); ++at) weights[at] = change(at, weights[at]);
    return Case::shape(4).suits(weights.data());
  };
  constexpr size_t kFilter = 9 * kInputs;
  EXPECT_TRUE(suits_with([](size_t at, float weight) { return at / kFilter == 3 ? 0 : weight; }));
  EXPECT_FALSE(suits_with([](size_t at, float weight) { return at / kFilter == 3 ? 1 : weight; }));
  EXPECT_FALSE(suits_with([](size_t /*at*/, float weight) { return std::round(weight * 16) / 16; }));
  EXPECT_FALSE(suits_with([](size_t at, float weight) { return at % 9 > 4 ? 0 : weight; }));
}

}  // namespace
}  // namespace ferrule::kernels::simd
