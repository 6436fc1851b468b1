// The onednn backend cuts each layer into one piece for each thread.
#include <gmock/gmock.h>

#include <cmath>

#include "core/operators/notation.hpp"
#include "support/graphs.hpp"

namespace ferrule::host {
namespace {

using core::Ints;
using core::Traced;
using test::TestGraph;
using test::through_integers;

/// With a NaN in the first input, which must reach just the outputs that it does on the reference backend.
void expect_right_on_any_thread_count(const core::Model& model, const std::string& layer) {
  const core::Tensor& sample = model.samples.front();
  store_as(DType::kFloat32, sample.buffer.mutable_data(), core::element_count(sample.type.shape) / 2, NAN);
  const std::vector<float> expected = test::run_on_reference(model);
  for (const int threads : {1, 2, 5}) {
    host::Options options = test::on({"onednn"});
    options.threads = threads;
    Program compiled(model, test::registry(), options);
    EXPECT_THAT(test::placement_of(compiled), testing::Contains(layer + "@onednn"));
    EXPECT_THAT(test::run(compiled), testing::Pointwise(testing::NanSensitiveFloatNear(5e-5F), expected)) << threads;
  }
}

TEST(OneDnn, ConvolutionsAreCutAlongTheBatchOrTheRows) {
  for (const auto& [batch, height, size, stride, padding, dilation] : {std::array<int64_t, 6>{3, 9, 3, 1, 1, 1},
                                                                       {1, 23, 3, 2, 1, 1},
                                                                       {1, 22, 1, 3, 0, 1},
                                                                       {1, 13, 3, 1, 4, 2},
                                                                       {1, 1, 1, 1, 0, 1}}) {
    TestGraph test;
    const Traced image = test.input({batch, 16, height, 40});
    const Traced sums = image.call(
        "aten.conv2d.default", {test.constant({32, 16, size, size}), test.constant({32}), stride, padding, dilation});
    expect_right_on_any_thread_count(test.returning({(sums + test.input(sums.shape())).call("aten.relu.default")}),
                                     "convolution");
  }
}

TEST(OneDnn, TransposedConvolutionsAreCutBetweenTheirWindows) {
  for (const auto& [size, stride, padding, extra] :
       {std::array<int64_t, 4>{2, 2, 0, 0}, {4, 2, 1, 0}, {3, 2, 1, 1}, {3, 1, 1, 0}, {5, 3, 2, 2}, {2, 3, 1, 0}}) {
    TestGraph test;
    const Traced sums = test.input({1, 16, 11, 20})
                            .call("aten.conv_transpose2d.input",
                                  {test.constant({16, 16, size, size}), test.constant({16}), stride, padding, extra});
    expect_right_on_any_thread_count(test.returning({sums.call("aten.relu6.default")}), "convolution");
  }
}

TEST(OneDnn, EveryFusedActivationKeepsANaN) {
  for (const char* activation : {"aten.relu.default", "aten.hardtanh.default", "aten.hardsigmoid.default",
                                 "aten.sigmoid.default", "aten.tanh.default", "aten.gelu.default"}) {
    TestGraph test;
    const Traced product = test.input({67, 100}).call("aten.linear.default", {test.constant({90, 100})});
    expect_right_on_any_thread_count(test.returning({product.call(activation)}), "linear");
  }
}

TEST(OneDnn, ProductsOfTwoInputsAreCutAlongTheBatchOrTheRows) {
  for (const int64_t batch : {1, 7}) {
    TestGraph test;
    const Traced left = test.input({batch, 67, 60});
    expect_right_on_any_thread_count(test.returning({left.call("aten.bmm.default", {test.input({batch, 60, 90})})}),
                                     "bmm");
  }
}

/// A layer with a residual, whose weights are up to `largest` steps from zero.
core::Model integer_layer(DType dtype, double largest) {
  TestGraph test;
  const Traced image = through_integers(test.input({1, 70, 19, 11}) * 3, 1.0 / 127, lowest_of(dtype) + 90, dtype);
  const Traced weight = through_integers(test.constant({70, 70, 3, 3}), 1 / largest, 0, DType::kInt8);
  const Traced sums = image.call("aten.conv2d.default", {weight, test.constant({70}), 1, 1});
  const int64_t middle = lowest_of(dtype) + 128;
  return test.returning({through_integers(through_integers(sums, 0.5, middle, dtype) + image, 0.5, middle, dtype)});
}

TEST(OneDnn, TakesIntegerLayersWhereTheyCannotSaturate) {
  for (const DType dtype : {DType::kInt8, DType::kUInt8}) {
    for (const double largest : {64, 127}) {
      const core::Model model = integer_layer(dtype, largest);
      host::Options options = test::on({"onednn"});
      options.threads = 3;
      Program compiled(model, test::registry(), options);
      EXPECT_THAT(test::run(compiled), testing::Pointwise(testing::FloatNear(0.51F), test::run_on_reference(model)));
      EXPECT_THAT(test::placement_of(compiled), testing::Contains("convolution@onednn"));
      const core::Lowering& lowering = *compiled.lowering();
      for (size_t at = 0; at < lowering.graph.nodes.size() && largest == 64; ++at) {
        if (lowering.graph.nodes[at].op->name != "aten.convolution.default") continue;
        EXPECT_TRUE(lowering.graph.nodes[at].is_quantized) << lowering.declines[at].at(0).reason;
      }
    }
  }
}

}  // namespace
}  // namespace ferrule::host
