// A model that is saved as a .pte and read again gives the answers that it gave before.
#include <gmock/gmock.h>
#include <unistd.h>

#include "host/program/open.hpp"
#include "host/runtime/runner.hpp"
#include "support/graphs.hpp"

namespace ferrule::host {
namespace {

std::vector<float> third_call_of(Program& program, const std::vector<core::Tensor>& inputs) {
  Runner runner(program.plan());
  runner.run(inputs);
  runner.run(inputs);
  std::vector<float> numbers;
  for (const core::Tensor& output : runner.run(inputs)) {
    for (int64_t at = 0; at < core::element_count(output.type.shape); ++at)
      numbers.push_back(load_as<float>(output.type.dtype, output.buffer.data(), at));
  }
  return numbers;
}

MATCHER(is_close, "") {
  const auto [actual, expected] = arg;
  return actual == expected || std::abs(actual - expected) <= 1e-5F + 1e-4F * std::abs(expected) ||
         (std::isnan(actual) && std::isnan(expected));
}

TEST(Pte, WhatIsWrittenIsReadBack) {
  const std::filesystem::path file =
      std::filesystem::path(testing::TempDir()) / fmt::format("ferrule_{}.pte", getpid());
  for (const char* name : {"arithmetic",
                           "arithmetic_int",
                           "attention",
                           "avg_pool",
                           "broadcast",
                           "casts",
                           "comparisons",
                           "conv_1d",
                           "conv_depthwise",
                           "conv_groups",
                           "conv_transposed",
                           "conv_windows",
                           "division",
                           "embedding",
                           "gathering",
                           "indices_of_extremes",
                           "input_constant_and_none_returned",
                           "joins",
                           "linear",
                           "matmul",
                           "max_pool",
                           "mm_zero_depth",
                           "pads",
                           "permutes",
                           "prelu",
                           "reductions",
                           "resize",
                           "same_output_twice",
                           "slices",
                           "softmax",
                           "state_cache",
                           "state_swaps",
                           "transformer_layer",
                           "views",
                           "where"}) {
    const core::Model model =
        read_model(core::Buffer::map(fmt::format(FIXTURES "/operators/{}.pt2", name)), *test::registry());
    for (const char* backend : {"cpu", "xnnpack"}) {
      SCOPED_TRACE(fmt::format("{} for {}", name, backend));
      Program(model, test::registry(), test::on({backend})).save(file);
      Program before(model, test::registry(), test::on({"reference"}));
      Program after(read_model(core::Buffer::map(file), *test::registry()), test::registry(), test::on({"cpu"}));
      EXPECT_THAT(third_call_of(after, model.samples),
                  testing::Pointwise(is_close(), third_call_of(before, model.samples)));
    }
  }
  std::filesystem::remove(file);
}

TEST(Pte, AProgramThatIsPlacedForExecuTorchNeitherRunsNorBecomesAProgramFile) {
  test::TestGraph test;
  Options options = test::on({});
  options.is_for_executorch = true;
  Program program(test.returning({test.input({2}).call("aten.silu.default")}), test::registry(), options);
  EXPECT_THAT(test::placement_of(program), testing::Each(testing::EndsWith("@executorch")));
  EXPECT_THAT([&] { program.plan(); }, testing::ThrowsMessage<Error>(testing::HasSubstr("cannot run here")));
  EXPECT_THAT([&] { program.serialize(); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("only be saved as a .pte")));
}

}  // namespace
}  // namespace ferrule::host
