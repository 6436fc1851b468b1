// What MPSGraph is known to fail on never reaches it. The lowering checks every node that it adds, so a node that stays
// on mps has been written in another way.
#include <gmock/gmock.h>

#include "support/graphs.hpp"

namespace ferrule::host {
namespace {

using core::Ints;
using core::Traced;

std::string reasons_on_mps(const std::function<Traced(test::TestGraph&)>& build) {
  test::TestGraph test;
  const core::Model model = test.returning({build(test)});
  Program program(model, test::registry(), test::on({"mps"}));
  EXPECT_THAT(test::run(program), testing::Pointwise(testing::FloatNear(1e-2F), test::run_on_reference(model)));
  std::string reasons;
  const auto lowering = program.lowering();
  for (const std::vector<core::Decline>& declines : lowering->declines) {
    for (const auto& [backend, reason] : declines) reasons += backend == "mps" ? reason : "";
  }
  return reasons;
}

TEST(Mps, SizesThatGiveWrongNumbersAreDeclined) {
  const auto convolution = [](int64_t width, int64_t kernel) {
    return reasons_on_mps([=](test::TestGraph& test) {
      return test.input({1, 1, 1, width}).call("aten.conv2d.default", {test.constant({1, 1, 1, kernel})});
    });
  };
  EXPECT_EQ(convolution(300, 255), "");
  EXPECT_THAT(convolution(300, 256), testing::HasSubstr("kernel is 256 or more"));
  EXPECT_THAT(convolution(65537, 1), testing::HasSubstr("a dim above 65536"));

  const auto product = [](int64_t depth, int64_t columns) {
    return reasons_on_mps([=](test::TestGraph& test) {
      return test.input({1, depth}).call("aten.mm.default", {test.input({depth, columns})});
    });
  };
  EXPECT_EQ(product(32766, 2), "");
  EXPECT_THAT(product(32767, 2), testing::HasSubstr("a depth of 32767 or more"));
  EXPECT_THAT(product(2, 32769), testing::HasSubstr("a dim above 32768"));

  const auto pad = [](test::TestGraph& test) {
    return test.input({1, 1, 1, 256, 256}).call("aten.constant_pad_nd.default", {Ints{0, 0, 0, 0, 1, 0}});
  };
  EXPECT_THAT(reasons_on_mps(pad), testing::HasSubstr("in five or more dims"));
}

TEST(Mps, WhatWouldEndTheProcessIsWrittenInAnotherWay) {
  const auto on_six_dims = [](std::string_view target, const std::vector<core::Argument>& rest) {
    return reasons_on_mps([&](test::TestGraph& test) { return test.input({3, 2, 2, 1, 2, 3}).call(target, rest); });
  };
  EXPECT_EQ(on_six_dims("aten.cumsum.default", {1}), "");
  EXPECT_EQ(on_six_dims("aten.sum.dim_IntList", {Ints{0, 4}}), "");
  EXPECT_EQ(on_six_dims("aten.mean.dim", {Ints{0, 1}}), "");
  EXPECT_EQ(on_six_dims("aten.amax.default", {Ints{1}}), "");
  EXPECT_EQ(on_six_dims("aten.argmin.default", {0, false, DType::kInt32}), "");
  EXPECT_EQ(on_six_dims("aten.softmax.int", {0}), "");
  EXPECT_EQ(
      reasons_on_mps([](test::TestGraph& test) {
        return test.input({4}).call("aten.gt.Tensor", {0}).call("aten.constant_pad_nd.default", {Ints{1, 2}, true});
      }),
      "");
}

}  // namespace
}  // namespace ferrule::host
