// The cpu backend's kernels at sizes that conformance cases do not reach, on each instruction set that this CPU has.
#include <gtest/gtest.h>

#include <cmath>

#include "core/operators/notation.hpp"
#include "support/expectations.hpp"
#include "support/graphs.hpp"
#include "support/instruction_sets.hpp"

namespace ferrule::host {
namespace {

using core::Ints;
using core::None;
using core::Shape;
using core::Traced;
using test::hold_to;
using test::TestGraph;
using test::through_integers;

/// At least 1. A sum that cancels is off by a share of its terms, which are about this large. Outliers do not move it.
float typical_size_of(const std::vector<float>& numbers) {
  std::vector<float> sizes{1};
  for (const float number : numbers) {
    if (std::isfinite(number) && std::abs(number) > 1) sizes.push_back(std::abs(number));
  }
  std::ranges::sort(sizes);
  return sizes[(sizes.size() - 1) / 2];
}

size_t count_of_departures(const std::vector<float>& actual, const std::vector<float>& expected, float allowed) {
  const float typical = typical_size_of(expected);
  size_t count = 0;
  for (size_t at = 0; at < expected.size(); ++at) {
    const bool is_same = actual[at] == expected[at] || (std::isnan(actual[at]) && std::isnan(expected[at]));
    const float tolerance = allowed > 0 ? allowed : 1e-4F * std::abs(expected[at]) + 1e-5F * typical;
    count += is_same || std::abs(actual[at] - expected[at]) <= tolerance ? 0 : 1;
  }
  return count;
}

/// Checks that cpu alone matches reference, and returns its steps that are more than a change of layout. `allowed`
/// replaces the tolerance for float32.
size_t steps_on_cpu(const core::Model& model, float allowed = 0, const std::string& extensions = "auto") {
  const std::vector<float> expected = test::run_on_reference(model);
  size_t steps = 0;
  int threads = 0;
  test::on_each_instruction_set([&](int64_t target) {
    host::Options options = test::on({"cpu"});
    options.is_strict = true;
    options.backend_options["cpu"]["extensions"] = extensions;
    options.threads = 3 - threads++ % 3;
    Program compiled(model, test::registry(), options);
    EXPECT_THAT(compiled.plan().tasks.front().backend->info().device, testing::HasSubstr(hwy::TargetName(target)));
    EXPECT_EQ(count_of_departures(test::run(compiled), expected, allowed), 0) << hwy::TargetName(target);
    steps = std::ranges::count_if(compiled.plan().tasks, [&](const Task& task) {
      return compiled.plan().graph().nodes[task.nodes.begin].op->name != core::kReorder;
    });
  });
  return steps;
}

Traced convolve(TestGraph& test, Traced image, int64_t outputs, int64_t size, int64_t stride = 1, int64_t groups = 1,
                int64_t dilation = 1) {
  const Traced weight = test.constant({outputs, image.size(1) / groups, size, size});
  return image.call("aten.conv2d.default", {weight, test.constant({outputs}), stride, size / 2, dilation, groups});
}

Traced depthwise(TestGraph& test, Traced image, int64_t size, int64_t stride = 1, int64_t dilation = 1) {
  return convolve(test, image, image.size(1), size, stride, image.size(1), dilation);
}

float* sample_of(const core::Model& model, size_t input) {
  return reinterpret_cast<float*>(model.samples[input].buffer.mutable_data());
}

TEST(Cpu, AProgramCompiledWithTheBestInstructionSetRunsOnTheBaseline) {
  TestGraph test;
  const Traced image = depthwise(test, convolve(test, test.input({1, 32, 18, 18}), 48, 3).call("aten.gelu.default"), 3);
  const core::Model model = test.returning({image.call("aten.linear.default", {test.constant({40, 18})})});
  for (const char* backend : {"cpu", "tosa", "mps", "xnnpack"}) {
    const std::vector<std::byte> file = Program(model, test::registry(), test::on({backend})).serialize();
    hold_to(HWY_STATIC_TARGET);
    host::Options as_stored = test::on({});
    as_stored.is_strict = true;
    Program moved(read_model(core::Buffer::copy_of(file), *test::registry()), test::registry(), as_stored);
    EXPECT_THAT(test::placement_of(moved), testing::Contains(std::string("convolution@") + backend));
    EXPECT_THAT(moved.other_backends().get("cpu").info().device,
                testing::HasSubstr(hwy::TargetName(HWY_STATIC_TARGET)));
    EXPECT_EQ(count_of_departures(test::run(moved), test::run_on_reference(model), 0), 0) << backend;
    hold_to(0);
  }
}

TEST(Cpu, ProductsOfAnySizeHaveTheirEpilogue) {
  for (const auto& [rows, depth, columns] :
       {std::array<int64_t, 3>{1, 1001, 83}, {7, 1600, 24}, {401, 9, 50}, {13, 800, 301}}) {
    for (const char* activation : {"aten.relu.default", "aten.gelu.default"}) {
      TestGraph test;
      const Traced residual = -test.input({1, rows, columns});
      const Traced product = test.constant({columns}).call(
          "aten.addmm.default", {test.input({rows, depth}), test.constant({depth, columns})});
      EXPECT_EQ(steps_on_cpu(test.returning({(product.view(residual.shape()) + residual).call(activation)})), 2);
    }
  }
}

TEST(Cpu, AProductReadsATransposedLeftSideWithoutACopy) {
  TestGraph test;
  const Traced left = test.input({3, 20, 30}).transpose(1, 2);
  const core::Model model = test.returning(
      {matmul(left, test.input({3, 20, 9})), left.call("aten.linear.default", {test.constant({9, 20})})});
  steps_on_cpu(model);
  EXPECT_THAT(test::placement_of(Program(model, test::registry(), test::on({"cpu"}))),
              testing::ElementsAre("permute@cpu", "bmm@cpu", "linear@cpu"));
}

TEST(Cpu, WinogradTilesCoverImagesOfAnySize) {
  for (const auto& [batch, inputs, outputs, height, width] :
       {std::array<int64_t, 5>{1, 64, 64, 7, 7}, {2, 19, 43, 18, 23}, {1, 16, 150, 29, 14}}) {
    for (const char* activation : {"aten.relu.default", "aten.silu.default"}) {
      TestGraph test;
      const Traced residual = convolve(test, test.input({batch, 1, height, width}), outputs, 1);
      const Traced image = test.input({batch, inputs, height, width});
      const Traced scaled = residual.call("aten.abs.default");
      EXPECT_EQ(steps_on_cpu(test.returning({(convolve(test, image, outputs, 3) + scaled).call(activation)})), 3);
    }
  }
}

TEST(Cpu, WinogradKeepsANaNToThePixelsThatSeeIt) {
  for (const int64_t size : {8, 24}) {
    TestGraph test;
    const core::Model model = test.returning({convolve(test, test.input({1, 32, size, size}), 32, 3)});
    sample_of(model, 0)[3 * size + 2] = sample_of(model, 0)[2 * size * size - 1] = NAN;
    EXPECT_EQ(std::ranges::count_if(test::run_on_reference(model), [](float x) { return std::isnan(x); }), 13 * 32);
    steps_on_cpu(model);
  }
}

TEST(Cpu, AFilterOfOnesCountsExactly) {
  TestGraph test;
  const Traced valid = (test.input({1, 32, 24, 24}) > 0).to(DType::kFloat32);
  const Traced ones = core::full(test.builder(), {32, 32, 3, 3}, 1, DType::kFloat32);
  steps_on_cpu(test.returning({valid.call("aten.conv2d.default", {ones, None{}, 1, 1})}),
               std::numeric_limits<float>::min());
}

TEST(Cpu, DepthwiseWindowsOfEveryKind) {
  for (const int64_t size : {2, 3, 5, 7, 9}) {
    for (const auto& [stride, dilation] : {std::pair(1, 1), {2, 1}, {3, 1}, {1, 2}}) {
      TestGraph test;
      const Traced result = depthwise(test, test.input({2, 19, 9, 33}), size, stride, dilation);
      EXPECT_EQ(steps_on_cpu(test.returning({(result + test.input(result.shape())).call("aten.hardswish.default")})),
                1);
    }
  }
}

TEST(Cpu, AChannelMayHaveSeveralFilters) {
  TestGraph test;
  const Traced result = convolve(test, test.input({2, 7, 9, 20}), 21, 3, 2, 7);
  EXPECT_EQ(steps_on_cpu(test.returning({result + test.input(result.shape())})), 1);
}

TEST(Cpu, AViewOfDimsThatLieTogetherNeedsNoConversion) {
  TestGraph test;
  const Traced image = convolve(test, test.input({2, 3, 4, 6}), 10, 1);
  const core::Model model =
      test.returning({image.view({2, 2, 5, 3, 8}).permute({0, 3, 4, 1, 2}), image.view({2, 40, 6})});
  steps_on_cpu(model);
  EXPECT_THAT(test::placement_of(Program(model, test::registry(), test::on({"cpu"}))),
              testing::ElementsAre("convolution@cpu", "view@cpu", "permute@cpu", "reorder@cpu", "view@cpu"));
}

TEST(Cpu, ADepthwiseConvolutionOfALargeImageIsOneStepWithItsNeighbours) {
  TestGraph test;
  const Traced image = test.input({2, 4, 29, 31});
  const auto expanded = [&](int64_t size) { return convolve(test, image, 44, size).call("aten.relu6.default"); };
  const Traced block = convolve(test, depthwise(test, expanded(1), 3).call("aten.silu.default"), 4, 1) + image;
  EXPECT_EQ(steps_on_cpu(test.returning({block})), 1);
  EXPECT_EQ(steps_on_cpu(test.returning({convolve(test, depthwise(test, expanded(3), 5, 2), 9, 1)})), 1);
  const Traced dilated = depthwise(test, expanded(1), 3, 1, 2);
  EXPECT_EQ(steps_on_cpu(test.returning({dilated + test.input(dilated.shape())})), 1);
}

TEST(Cpu, AttentionOverSeveralBlocksOfKeys) {
  constexpr const char* kAttention = "aten.scaled_dot_product_attention.default";
  TestGraph test;
  const Traced query = (test.input({2, 147, 4, 10}) * 8).transpose(1, 2);
  const Traced key = test.input({2, 2, 270, 10});
  const Traced value = test.input({2, 2, 7, 270}).transpose(2, 3);
  // Some queries see no key at all, and many see none in the first block.
  const Traced visible = core::arange(test.builder(), 270).to(DType::kFloat32) > test.input({147, 1}) * -300;
  for (const core::Argument& mask :
       {core::Argument(), core::Argument(visible), core::Argument(test.input({2, 1, 1, 270}))})
    steps_on_cpu(test.returning({query.call(kAttention, {key, value, mask, 0.0, false, None{}, true})}));
  steps_on_cpu(test.returning({query.call(kAttention, {key, value, None{}, 0.0, true, None{}, true})}));
  for (const double fill : {-core::kInfinity, -1e9}) {
    steps_on_cpu(test.returning({query.slice(1, 0, 2).call(
        "ferrule.attention.default", {key, value, 0.2, test.input({147, 270}), ~visible, fill})}));
  }
}

TEST(Cpu, ACausallyHiddenKeyOrValueIsNotRead) {
  constexpr int64_t kLength = 150;
  for (const int64_t hidden : {5, 31, 80, 149}) {
    for (const size_t input : {0, 1}) {
      TestGraph test;
      const Traced key = test.input({1, kLength, 4});
      const Traced value = test.input({1, kLength, 4});
      const core::Model model =
          test.returning({test.input({1, kLength, 4})
                              .call("aten.scaled_dot_product_attention.default", {key, value, None{}, 0.0, true})});
      std::fill_n(sample_of(model, input) + hidden * 4, 4, NAN);
      EXPECT_EQ(std::ranges::count_if(test::run_on_reference(model), [](float x) { return std::isnan(x); }),
                (kLength - hidden) * 4);
      steps_on_cpu(model);
    }
  }
}

TEST(Cpu, AttentionNeedsNoMemoryForAllItsScores) {
  TestGraph test;
  const Traced x = test.input({1, 4096, 8});
  Program model(test.returning({x.call("aten.scaled_dot_product_attention.default", {x, x})}), test::registry(),
                test::on({"cpu"}));
  EXPECT_LT(model.plan().memory.host_size(), 4096 * 4096 / 4);
}

TEST(Cpu, ElementwiseNodesRunAsOneChain) {
  TestGraph test;
  const Traced x = -test.input({2, 37, 31, 17});
  const Traced chain = (test.input({31, 17}) - (x * test.constant({37, 1, 1}) + x)) / 3;
  EXPECT_EQ(steps_on_cpu(test.returning({chain.call("aten.relu.default")})), 2);
}

TEST(Cpu, ALongReductionGoesInParts) {
  TestGraph test;
  const Traced x = test.input({2, 910, 41});
  EXPECT_EQ(steps_on_cpu(test.returning({mean(x, 1), x.call("aten.amax.default", {1})})), 2);
}

TEST(Cpu, IntegerSumsOfExtremeValuesDoNotSaturate) {
  for (const DType dtype : {DType::kInt8, DType::kUInt8}) {
    for (const int64_t groups : {1, 64}) {
      TestGraph test;
      // The inputs are all 255 steps from their zero point, and so is nearly every weight.
      const Traced image = through_integers(test.input({1, 64, 9, 9}) + 1000, 1, lowest_of(dtype), dtype);
      const Traced weight = through_integers(test.constant({64, 64 / groups, 3, 3}) * 10 - 260, 1, 127, DType::kInt8);
      const double step = 9.0 * 255 * 64 / static_cast<double>(groups);
      const Traced sums = image.call("aten.conv2d.default", {weight, None{}, 1, 1, 1, groups});
      const core::Model model = test.returning({through_integers(sums, step, highest_of(dtype), dtype)});
      steps_on_cpu(model, static_cast<float>(1.01 * step));
      const Program compiled(model, test::registry(), test::on({"cpu"}));
      EXPECT_EQ(std::ranges::count(compiled.lowering()->graph.nodes, true, &core::Node::is_quantized), 1);
    }
  }
}

TEST(Cpu, AProductTakesInItsGate) {
  for (const auto& [rows, depth] : {std::pair<int64_t, int64_t>{1, 70}, {101, 33}, {1, 9000}, {50, 5000}}) {
    TestGraph test;
    const Traced product = test.input({rows, depth}).call("aten.linear.default", {test.constant({75, depth}) / 8});
    EXPECT_EQ(steps_on_cpu(test.returning({test.input({rows, 75}) * product.call("aten.silu.default")})), 1);
  }
}

TEST(Cpu, AttentionOverACacheStopsAtTheLastKeyThatItSees) {
  for (const int64_t queries : {1, 70}) {
    TestGraph test;
    const Traced seen = core::arange(test.builder(), 5000).view({1, 1, 1, 5000}) <=
                        (core::arange(test.builder(), queries) + 130).view({1, 1, queries, 1});
    const Traced query = test.input({1, 4, queries, 20});
    const Traced cache = test.input({1, 2, 5000, 20});
    core::Model model = test.returning({query.call("ferrule.cache_attention.default", {cache, cache, seen, 0.3})});
    const std::vector<float> expected = test::run_on_reference(model);
    for (int64_t key = 130 + queries; key < 5000; ++key)
      store_as(DType::kFloat32, model.samples[1].buffer.mutable_data(), key * 20, NAN);
    Program compiled(model, test::registry(), test::on({"cpu"}));
    EXPECT_EQ(count_of_departures(test::run(compiled), expected, 0), 0);
  }
}

TEST(Cpu, AnIntegerLayerTakesInItsResidual) {
  for (const char* extensions : {"auto", "none", "emulated"}) {
    TestGraph test;
    const Traced image = through_integers(test.input({2, 70, 19, 21}), 1.0 / 127, 3, DType::kInt8);
    const Traced weight = through_integers(test.constant({70, 70, 3, 3}), 1.0 / 127, 0, DType::kInt8);
    const Traced sums =
        through_integers(image.call("aten.conv2d.default", {weight, None{}, 1, 1}), 0.25, -9, DType::kInt8);
    // A quantize, the layer and a dequantize.
    EXPECT_EQ(steps_on_cpu(test.returning({through_integers(sums + image, 0.25, 5, DType::kInt8)}), 0.26F, extensions),
              3);
  }
}

TEST(Cpu, CompressedWeightsServeOneRowAndMany) {
  for (const auto& [rows, depth, columns, group] :
       {std::array<int64_t, 4>{1, 1536, 150, 32}, {1, 200, 9, 200}, {7, 1152, 70, 128}, {101, 96, 67, 6}}) {
    for (const int variant : {0, 1, 2, 3, 4, 5, 6, 7}) {
      const bool has_four_bits = (variant & 1) != 0;
      const bool has_zero_points = (variant & 2) != 0;
      TestGraph test;
      const Traced floats = test.input({rows, depth});
      std::vector<core::Argument> arguments{has_four_bits ? test.integers({columns, depth / 2}, DType::kUInt8, 0, 255)
                                                          : test.integers({columns, depth}, DType::kInt8, -128, 127),
                                            test.constant({columns}),
                                            test.constant({columns, depth / group}),
                                            None{},
                                            None{},
                                            None{},
                                            DType::kFloat32};
      if (has_zero_points) arguments[3] = test.integers({columns, depth / group}, DType::kInt8, -8, 7);
      if (variant >= 4) {
        arguments[4] = test.constant({rows});
        arguments[5] = test.integers({rows}, DType::kInt8, -128, 127);
      }
      const Traced input = variant >= 4 ? (floats * 127).to(DType::kInt8) : floats;
      const core::Model model = test.returning({input.call("ferrule.quantized_linear.default", arguments)});
      for (const char* extensions : {"auto", "emulated"})
        EXPECT_EQ(steps_on_cpu(model, 0, extensions), variant >= 4 ? 2 : 1) << rows << " rows, variant " << variant;
    }
  }
}

}  // namespace
}  // namespace ferrule::host
