#include <array>
#include <memory>

#include "ferrule/ferrule.h"
#include "support/expectations.hpp"

namespace {

using testing::ElementsAre;
using testing::HasSubstr;

template <class Handle>
auto owned(Handle* handle, void (*free)(Handle*)) {
  return std::unique_ptr<Handle, void (*)(Handle*)>(handle, free);
}

class CApi : public testing::Test {
 protected:
  auto compiled(const char* path) {
    return owned(ferrule_compile(registry_.get(), path, options_.get()), ferrule_program_free);
  }

  std::shared_ptr<FerruleRegistry> registry_ =
      owned(ferrule_registry_new(nullptr, 0, FERRULE_SEARCH_INSTALLED), ferrule_registry_free);
  std::shared_ptr<FerruleOptions> options_ = owned(ferrule_options_new(), ferrule_options_free);
};

TEST_F(CApi, ListsOperatorsWithTheirDtypes) {
  const FerrulePluginInfo* cpu = ferrule_registry_plugin(registry_.get(), 0);
  ASSERT_STREQ(cpu->name, "cpu");
  EXPECT_EQ(cpu->execution, FERRULE_EXECUTES_NATIVELY);
  EXPECT_NE(cpu->operators[cpu->operator_count - 1]->dtypes, 0);
  EXPECT_EQ(ferrule_registry_plugin(registry_.get(), 99), nullptr);
  EXPECT_EQ(ferrule_registry_failure(registry_.get(), 0), nullptr);
}

TEST_F(CApi, RunsInBorrowedMemoryOnTheNamedBackendAndResets) {
  const char* backend = "tosa";
  ASSERT_EQ(ferrule_options_backends(options_.get(), &backend, 1), FERRULE_OK);
  auto program = compiled(FIXTURES "/operators/state_accumulates.pt2");
  EXPECT_THAT(ferrule_program_explain(program.get()), HasSubstr(R"("backend":"tosa")"));
  const FerruleTensorInfo* info = ferrule_program_input(program.get(), 0);
  std::array<float, 3> step{1, 2, 3};
  std::array<float, 3> total{};
  const auto input = owned(ferrule_tensor_new(info->dtype, info->shape, info->rank, step.data()), ferrule_tensor_free);
  const auto output = owned(ferrule_tensor_new(info->dtype, info->shape, 1, total.data()), ferrule_tensor_free);
  const auto runner = owned(ferrule_runner_new(program.get()), ferrule_runner_free);
  program.reset();

  std::array tensors{input.get(), output.get()};
  for (int call = 0; call < 2; ++call) ferrule_runner_run(runner.get(), tensors.data(), 1, &tensors[1], 1);
  EXPECT_THAT(total, ElementsAre(6, 10, 14));
  ferrule_runner_reset(runner.get());
  ASSERT_EQ(ferrule_runner_run(runner.get(), tensors.data(), 1, &tensors[1], 1), FERRULE_OK);
  EXPECT_THAT(total, ElementsAre(4, 6, 8));
}

TEST_F(CApi, ASeedRepeatsTheRandomNumbers) {
  const auto runner = owned(ferrule_runner_new(compiled(FIXTURES "/flows/draws.pt2").get()), ferrule_runner_free);
  std::array<float, 4> weights{1, 1, 1, 1};
  constexpr std::array<int64_t, 2> kSizes{20000, 4};
  const auto zeros = owned(ferrule_tensor_new(FERRULE_FLOAT32, kSizes.data(), 1, nullptr), ferrule_tensor_free);
  const auto classes = owned(ferrule_tensor_new(FERRULE_FLOAT32, &kSizes[1], 1, weights.data()), ferrule_tensor_free);
  const auto first_draw = [&](uint64_t seed) {
    std::array inputs{zeros.get(), classes.get()};
    std::array<FerruleTensor*, 26> outputs{};
    EXPECT_EQ(ferrule_runner_seed(runner.get(), seed), FERRULE_OK);
    EXPECT_EQ(ferrule_runner_run(runner.get(), inputs.data(), 2, outputs.data(), outputs.size()), FERRULE_OK);
    const float drawn = *static_cast<const float*>(ferrule_tensor_data(outputs[0]));
    for (FerruleTensor* output : outputs) ferrule_tensor_free(output);
    return drawn;
  };
  EXPECT_EQ(first_draw(7), first_draw(7));
  EXPECT_NE(first_draw(7), first_draw(8));
}

TEST_F(CApi, AFailureIsAMessageEvenIfTheCallerGoesOnWithNull) {
  EXPECT_EQ(compiled("nothing.pt2"), nullptr);
  EXPECT_THAT(ferrule_last_error(), HasSubstr("nothing.pt2: cannot open"));
  EXPECT_EQ(ferrule_runner_new(nullptr), nullptr);
  EXPECT_THAT(ferrule_last_error(), HasSubstr("has an earlier call failed?"));
  EXPECT_EQ(ferrule_options_threads(options_.get(), -1), FERRULE_FAILED);
  EXPECT_EQ(ferrule_tensor_new(99, nullptr, 0, nullptr), nullptr);

  const auto runner = owned(ferrule_runner_new(compiled(FIXTURES "/files/network.pt2").get()), ferrule_runner_free);
  FerruleTensor* output = nullptr;
  EXPECT_EQ(ferrule_runner_run(runner.get(), nullptr, 0, &output, 1), FERRULE_FAILED);
  EXPECT_THAT(ferrule_last_error(), HasSubstr("the model has 1 input"));
  EXPECT_EQ(output, nullptr);
}

}  // namespace
