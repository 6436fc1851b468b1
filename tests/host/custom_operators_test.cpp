#include "core/program/program_file.hpp"
#include "support/expectations.hpp"
#include "support/graphs.hpp"

namespace ferrule::host {
namespace {

/// Returns the sum and the negation of a vector.
plugin::Backend create(plugin::Host /*host*/, const plugin::Options& options) {
  const auto visit = [](plugin::Visit& offer, const plugin::Node& node) {
    offer.run([count = node.value("x").size(0), start = node.number<float>("start")](const plugin::Call& call) {
      float& sum = *call.output<float>(0) = start;
      for (int64_t at = 0; at < count; ++at) sum -= call.output<float>(1)[at] = -call.input<float>(0)[at];
    });
  };
  const auto infer = [](const plugin::Node& node) -> std::vector<plugin::ResultType> {
    plugin::require(node.value("x").rank() == 1, "x must be a vector");
    return {{node.dtype(), {}}, {node.dtype(), node.value("x").shape()}};
  };
  return {.visitors = {{"test.two.default", {DType::kFloat32}, visit, options.at("schema"), infer}}};
}

std::shared_ptr<const Registry> registry() {
  return test::registry({test::plugin_of([] {
    return plugin::Plugin{
        "custom", "1", create, {{"schema", "two(Tensor x, *, float start=10) -> (Tensor, Tensor)", ""}}};
  })});
}

TEST(CustomOperators, RunWithTheirDefaultsAndSeveralResultsAndSurviveAProgramFile) {
  const auto plugins = registry();
  test::TestGraph test;
  const core::Traced x = test.input({2});
  const core::Model model =
      test.returning(test.builder().call(plugins->custom_operators().at("test.two.default"), {x}));
  const test::TemporaryFile file;
  Program(model, plugins, test::on({})).save(file.path);

  Program loaded(read_model(core::Buffer::map(file.path), *plugins), plugins, test::on({}));
  const auto* input = reinterpret_cast<const float*>(model.samples[0].buffer.data());
  EXPECT_THAT(test::run(loaded), testing::ElementsAre(10 + input[0] + input[1], -input[0], -input[1]));
  EXPECT_THAT(test::placement_of(loaded), testing::ElementsAre("two@custom"));
  EXPECT_REFUSAL(read_model(core::Buffer::map(file.path), *test::registry()),
                 "test.two.default, which needs a newer Ferrule or the plugin");
}

TEST(CustomOperators, AShapeRuleRefusesInItsOwnWords) {
  test::TestGraph test;
  EXPECT_REFUSAL(test.builder().call(registry()->custom_operators().at("test.two.default"), {test.input({2, 2})}),
                 "x must be a vector");
}

TEST(CustomOperators, OneThatWritesToAnArgumentCannotBeDeclared) {
  const FerrulePlugin* mutating =
      test::plugin_of([] { return plugin::Plugin{"custom", "1", create, {{"schema", "Tensor(a!) x", ""}}}; });
  EXPECT_REFUSAL(test::registry({mutating}), "test.two.default: the parameter type Tensor(a!) is not supported");
}

}  // namespace
}  // namespace ferrule::host
