// A pattern stays in floats if its integer sums could overflow or its bias cannot be kept, and only then.
#include <gmock/gmock.h>

#include "core/graph/quantization.hpp"
#include "host/compiler/integer_nodes.hpp"
#include "support/graphs.hpp"

namespace ferrule {
namespace {

using core::Shape;
using core::Traced;
using testing::HasSubstr;

/// Builds one quantized pattern whose inputs are all at the top of their range, which gives the largest sums.
class IntegerSums : public testing::TestWithParam<std::string> {
 protected:
  static constexpr double kInputScale = 0.03;

  Traced filled(const Shape& shape, DType dtype, double number) {
    const core::Tensor tensor = core::Tensor::allocate({dtype, shape});
    for (int64_t index = 0; index < core::element_count(shape); ++index)
      store_as(dtype, tensor.buffer.mutable_data(), index, number);
    return graph_.builder().constant(tensor);
  }

  static std::vector<core::Argument> arguments_for(double scale, int64_t zero_point, DType dtype) {
    return {scale, zero_point, lowest_of(dtype), highest_of(dtype), dtype};
  }

  Traced stored(const Shape& shape, double number, double scale, DType dtype = DType::kInt8) {
    return filled(shape, dtype, number).call(core::kDequantize, arguments_for(scale, 0, dtype));
  }

  Traced activation(const Shape& shape, DType dtype = DType::kInt8) {
    const auto arguments = arguments_for(kInputScale, dtype == DType::kInt8 ? -128 : 0, dtype);
    return (graph_.input(shape) + 1e4).call(core::kQuantize, arguments).call(core::kDequantize, arguments);
  }

  static Traced convolved(Traced x, Traced weight, core::Argument bias, int64_t groups, bool is_transposed = false) {
    return x.call("aten.convolution.default", {weight, std::move(bias), 1, 0, 1, is_transposed, 0, groups});
  }

  core::Model model_of(Traced result, double scale, DType dtype = DType::kInt8) {
    return graph_.returning({result.call(core::kQuantize, arguments_for(scale, 0, dtype))});
  }

  static host::Options options() {
    host::Options options = test::on({GetParam()});
    options.backend_options["tosa"]["spec"] = "TOSA-1.0+INT+FP+int16";
    return options;
  }

  /// Checks the numbers, and returns the backend's reasons for declining, or "on integers".
  static std::string outcome_of(const core::Model& model) {
    host::Program compiled(model, test::registry(), options());
    EXPECT_THAT(test::run(compiled), testing::Pointwise(testing::FloatNear(1), test::run_on_reference(model)));
    const core::Lowering& lowering = *compiled.lowering();
    EXPECT_EQ(host::unsound_integer_node(lowering.graph, model.graph), "");
    if (std::ranges::any_of(lowering.graph.nodes, &core::Node::is_quantized)) return "on integers";
    std::string reasons;
    for (const std::vector<core::Decline>& declines : lowering.declines) {
      for (const auto& [backend, reason] : declines) reasons += backend == GetParam() ? reason + '\n' : "";
    }
    return reasons;
  }

  std::string outcome_of_linear(int64_t depth, double weight) {
    const Traced x = activation({1, depth});
    return outcome_of(model_of(x.call("aten.linear.default", {stored({2, depth}, weight, 5e-8)}), 0.05));
  }

  /// Its second channel has the given int32 bias.
  core::Model biased_convolution(int64_t groups, double bias, bool is_transposed = false) {
    const Traced x = activation({1, 2, 4, 4});
    const Traced weight = stored({2, 2 / groups, 3, 3}, bias < 0 ? -100 : 100, 3e-8);
    const core::Tensor biases = core::Tensor::allocate({DType::kInt32, {2}});
    store_as(DType::kInt32, biases.buffer.mutable_data(), 0, 100);
    store_as(DType::kInt32, biases.buffer.mutable_data(), 1, bias);
    const Traced real =
        graph_.builder().constant(biases).call(core::kDequantize, arguments_for(kInputScale * 3e-8, 0, DType::kInt32));
    return model_of(convolved(x, weight, real, groups, is_transposed), 0.05);
  }

  /// The steps of its sums are 30 times those of its result.
  core::Model coarse_linear(double bias) {
    const Traced x = activation({1, 4});
    return model_of(x.call("aten.linear.default", {stored({2, 4}, 0, 1), filled({2}, DType::kFloat32, bias)}), 0.001);
  }

  test::TestGraph graph_;
};

TEST_P(IntegerSums, ALongSumOfLargeWeightsRunsInFloats) {
  EXPECT_THAT(outcome_of_linear(68000, 127),
              HasSubstr("as an integer node, a sum of 68000 terms can reach 2202180000, which overflows int32"));
}

TEST_P(IntegerSums, ALongSumOfSmallWeightsStaysOnIntegers) { EXPECT_EQ(outcome_of_linear(68000, 120), "on integers"); }

TEST_P(IntegerSums, ABiasAtTheTopOfInt32RunsInFloats) {
  EXPECT_THAT(outcome_of(biased_convolution(1, INT32_MAX)), HasSubstr("overflows int32"));
}

TEST_P(IntegerSums, ADepthwiseBiasAtTheBottomOfInt32RunsInFloats) {
  EXPECT_THAT(outcome_of(biased_convolution(2, -INT32_MAX)), HasSubstr("overflows int32"));
}

TEST_P(IntegerSums, ATransposedBiasAtTheTopOfInt32RunsInFloats) {
  EXPECT_THAT(outcome_of(biased_convolution(2, INT32_MAX, true)), HasSubstr("overflows int32"));
}

TEST_P(IntegerSums, ABiasThatJustLeavesRoomStaysOnIntegers) {
  EXPECT_EQ(outcome_of(biased_convolution(1, INT32_MAX - 18 * 100 * 255)), "on integers");
}

TEST_P(IntegerSums, AStoredNodeOfTheFirstReleaseThatCanOverflowIsPlacedAnew) {
  core::Model old = test::as_first_release({biased_convolution(1, 5), test::registry(), options()});
  const auto runs_on_integers = [&] {
    const host::Program compiled(old, test::registry(), {});
    return std::ranges::any_of(compiled.lowering()->graph.nodes, &core::Node::is_quantized);
  };
  EXPECT_TRUE(runs_on_integers());

  const core::Tensor biases = core::Tensor::allocate({DType::kInt32, {2}});
  for (const int64_t channel : {0, 1}) store_as(DType::kInt32, biases.buffer.mutable_data(), channel, INT32_MAX);
  for (core::Graph* graph : {&old.graph, &old.lowerings[0].graph}) {
    for (core::Value& value : graph->values) {
      if (value.constant && value.type == biases.type) value.constant = biases.buffer;
    }
  }
  EXPECT_FALSE(runs_on_integers());
}

TEST_P(IntegerSums, ABiasThatRoundingWouldMoveRunsInFloats) {
  EXPECT_THAT(outcome_of(coarse_linear(0.04)), HasSubstr("moves the result by 10.0 steps"));
}

TEST_P(IntegerSums, ACoarseBiasThatIsExactStaysOnIntegers) {
  EXPECT_EQ(outcome_of(coarse_linear(0.06)), "on integers");
}

TEST_P(IntegerSums, ALongProductOfTwoActivationsRunsInFloats) {
  const Traced left = activation({1, 1, 34000});
  EXPECT_THAT(outcome_of(model_of(left.call("aten.bmm.default", {activation({1, 34000, 1})}), 2e4)),
              HasSubstr("overflows int32"));
}

TEST_P(IntegerSums, AnAverageOfMuchInt16RunsInFloats) {
  const Traced mean = activation({1, 1, 256, 256}, DType::kInt16).call("aten.mean.dim", {core::Ints{2, 3}, true});
  EXPECT_THAT(outcome_of(model_of(mean, 10, DType::kInt16)), HasSubstr("overflows int32"));
}

TEST_P(IntegerSums, ALargePoolOfInt16RunsInFloats) {
  const Traced mean = activation({1, 1, 300, 600}, DType::kInt16).call("aten.avg_pool2d.default", {300});
  EXPECT_THAT(outcome_of(model_of(mean, 10, DType::kInt16)), HasSubstr("overflows int32"));
}

TEST_P(IntegerSums, Int16ProductsHave48Bits) {
  const Traced x = activation({1, 4096}, DType::kInt16);
  const std::string outcome =
      outcome_of(model_of(x.call("aten.linear.default", {stored({2, 4096}, 127, 1e-3)}), 100, DType::kInt16));
  EXPECT_EQ(outcome == "on integers", GetParam() == "tosa") << outcome;
}

INSTANTIATE_TEST_SUITE_P(On, IntegerSums, testing::Values("cpu", "tosa", "xnnpack"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace ferrule
