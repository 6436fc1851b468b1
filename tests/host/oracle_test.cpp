// An element's tolerance comes from the numbers that go into it, and from no others.
#include "host/inspect/oracle.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "host/inspect/difference.hpp"
#include "support/graphs.hpp"

namespace ferrule::host {
namespace {

using core::Traced;
using Fit = Oracle::Fit;

core::Tensor tensor_of(DType dtype, const core::Shape& shape, const std::vector<double>& numbers) {
  core::Tensor tensor = core::Tensor::allocate({dtype, shape});
  for (int64_t at = 0; at < std::ssize(numbers); ++at) store_as(dtype, tensor.buffer.mutable_data(), at, numbers[at]);
  return tensor;
}

/// Judges one operator on rows of two numbers.
class Rows {
 public:
  Rows(DType dtype, const std::vector<double>& numbers, const char* target, std::vector<core::Argument> rest) {
    test::TestGraph graph;
    const Traced x = graph.input({std::ssize(numbers) / 2, 2}, dtype);
    const core::Model model = graph.returning({x.call(target, std::move(rest))});
    const std::array inputs{tensor_of(dtype, x.shape(), numbers)};
    oracle_ = std::make_unique<Oracle>(model.graph, inputs, 1, backends_.get("reference").info(), backends_);
  }

  Fit fit_of(int64_t index, double given) const {
    const core::Tensor actual = core::Tensor::allocate(oracle_->expected().front().type);
    store_as(actual.type.dtype, actual.buffer.mutable_data(), index, given);
    return oracle_->fit_of(0, actual, index);
  }

 private:
  BackendSet backends_{test::registry(), test::on({})};
  std::unique_ptr<Oracle> oracle_;
};

Rows sums(DType dtype, const std::vector<double>& numbers) {
  return {dtype, numbers, "aten.sum.dim_IntList", {core::Ints{1}}};
}

TEST(Oracle, ASumMayBeOffByALittleOfItsOwnTerms) {
  const Rows rows = sums(DType::kFloat32, {1e6, -1e6, 0.5, -0.5, 0, 0});
  EXPECT_EQ(rows.fit_of(0, 1), Fit::kClose);
  EXPECT_EQ(rows.fit_of(0, 100), Fit::kOff);
  EXPECT_EQ(rows.fit_of(1, 1e-6), Fit::kClose);
  EXPECT_EQ(rows.fit_of(1, 1e-4), Fit::kOff);
  EXPECT_EQ(rows.fit_of(2, 1e-20), Fit::kOff);
}

TEST(Oracle, SixteenBitFloatsAreJudgedByElementToo) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    const Rows rows = sums(dtype, {2e4, 2e4, 0.5, 0.5});
    EXPECT_EQ(rows.fit_of(1, 1.002), Fit::kClose);
    EXPECT_EQ(rows.fit_of(1, 1.05), Fit::kOff);
  }
}

TEST(Oracle, ASumOfWholeNumbersMustBeExact) {
  EXPECT_EQ(sums(DType::kFloat32, {3, 4}).fit_of(0, 7.000001), Fit::kOff);
  EXPECT_EQ(sums(DType::kFloat32, {3.5, 3.5}).fit_of(0, 7.000001), Fit::kClose);
}

TEST(Oracle, OnlyTermsThatOverflowExcuseAnInfinity) {
  const Rows rows = sums(DType::kFloat32, {3e38, -3e38, 1e38, -1e38, NAN, 1});
  EXPECT_EQ(rows.fit_of(0, INFINITY), Fit::kExcused);
  EXPECT_EQ(rows.fit_of(1, INFINITY), Fit::kOff);
  EXPECT_EQ(rows.fit_of(2, 1), Fit::kOff);
}

TEST(Oracle, ANormMayLoseOnlyTheDigitsThatItsOwnMeanTakes) {
  const Rows rows(DType::kFloat32, {2999, 3001, -1, 1}, "aten.layer_norm.default", {core::Ints{2}});
  EXPECT_EQ(rows.fit_of(1, 1.001), Fit::kClose);
  EXPECT_EQ(rows.fit_of(1, 1.2), Fit::kOff);
  EXPECT_EQ(rows.fit_of(3, 1.001), Fit::kOff);
}

TEST(Oracle, ASineMayHaveAnyOfItsValuesOnlyIfItsAngleIsUncertainByAWholeTurn) {
  test::TestGraph graph;
  const Traced x = graph.input({2});
  const core::Model model = graph.returning({(x * 0.5).call("aten.sin.default")});
  // The product may be off by a millionth, which for the first is 2 pi.
  const std::array inputs{tensor_of(DType::kFloat32, {2}, {12566370, 1000})};
  BackendSet backends(test::registry(), test::on({}));
  const Oracle oracle(model.graph, inputs, 2, backends.get("reference").info(), backends);
  const auto fit_of = [&](int64_t at, double given) {
    return oracle.fit_of(0, tensor_of(DType::kFloat32, {2}, {given, given}), at);
  };
  EXPECT_EQ(fit_of(0, 1), Fit::kClose);
  EXPECT_EQ(fit_of(0, -1), Fit::kClose);
  EXPECT_EQ(fit_of(0, 4), Fit::kOff);
  EXPECT_EQ(fit_of(1, std::sin(500) + 0.01), Fit::kOff);
}

TEST(Oracle, ASoftmaxOfLargeNumbersMayNotOverflow) {
  const Rows rows(DType::kFloat32, {1e30, 0, 0, -20}, "aten._softmax.default", {1, false});
  EXPECT_EQ(rows.fit_of(0, NAN), Fit::kOff);
  EXPECT_EQ(rows.fit_of(3, 0), Fit::kOff);
}

TEST(Oracle, AnOutlierHidesNothingInTheOutputOfAModel) {
  const core::Value value{"output", {DType::kFloat32, {2, 3}}, {0, 1}};
  const auto compared = [&](const std::vector<double>& numbers) {
    return compare_as_a_model(value, tensor_of(DType::kFloat32, {2, 3}, numbers),
                              tensor_of(DType::kFloat32, {2, 3}, {1e6, 1, 0, 2, -1, 1}), kModelTolerance);
  };
  EXPECT_FALSE(compared({1e6 + 10, 1, 1e-4, 2, -1, 1}).is_off);
  const auto [difference, is_off] = compared({1e6 + 10, 1.01, 0, 2, -1, 1});
  EXPECT_TRUE(is_off);
  EXPECT_EQ(difference.position, (core::Shape{0, 1}));
}

}  // namespace
}  // namespace ferrule::host
