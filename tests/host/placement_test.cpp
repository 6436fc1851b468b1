#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "core/graph/quantization.hpp"
#include "core/passes/passes.hpp"
#include "host/inspect/difference.hpp"
#include "support/expectations.hpp"
#include "support/graphs.hpp"
#include "support/properties.hpp"

namespace ferrule::host {
namespace {

using core::Traced;
using test::on;
using test::placement_of;
using test::TestGraph;
using testing::ElementsAre;
using testing::HasSubstr;

/// Returns the placement, once it has checked the results against the reference backend's.
std::vector<std::string> placed(const core::Model& model, const Options& options,
                                const std::vector<const FerrulePlugin*>& more = {}) {
  Program compiled(model, test::registry(more), options);
  EXPECT_THAT(test::run(compiled), testing::Pointwise(testing::FloatNear(1e-5F), test::run_on_reference(model)));
  return placement_of(compiled);
}

Traced convolve(TestGraph& test, Traced image) {
  return image.call("aten.conv2d.default",
                    {test.constant({image.size(1), image.size(1), 3, 3}), test.constant({image.size(1)}), 1, 1});
}

TEST(Placement, ByDefaultOnlyNativeBackendsAreUsedAndLayoutsChangeAtTheBorders) {
  TestGraph test;
  const Traced pooled = test.input({1, 16, 6, 6})
                            .call("aten.conv_transpose2d.input", {test.constant({16, 8, 1, 1})})
                            .call("aten.max_pool2d.default", {2});
  EXPECT_THAT(placed(test.returning({pooled * pooled}), on({})),
              ElementsAre("reorder@cpu", "convolution@onednn", "max_pool2d@cpu", "mul@cpu", "reorder@cpu"));
}

TEST(Placement, OrdersThatDifferOnlyInUnitDimsNeedNoConversion) {
  TestGraph test;
  EXPECT_THAT(placed(test.returning({convolve(test, test.input({1, 4, 1, 1}))}), on({"onednn"})),
              ElementsAre("convolution@onednn"));
}

TEST(Placement, AChainIsOneStepAndWaitsForItsLastOperand) {
  TestGraph test;
  const Traced image = test.input({1, 1, 4, 4});
  const Traced convolved = convolve(test, image);
  const core::Model model = test.returning({(convolved + image.call("aten.exp.default")).call("aten.relu.default")});
  EXPECT_THAT(placed(model, on({"onednn"})), ElementsAre("exp@cpu", "convolution@onednn", "add@onednn", "relu@onednn"));
  EXPECT_EQ(Program(model, test::registry(), on({"onednn"})).plan().tasks.size(), 2);
}

TEST(Placement, AChainLeavesANodeToABackendOfHigherPriority) {
  TestGraph test;
  const Traced x = test.input({1, 1, 4, 4});
  Options options = on({"tape_a"});
  options.backend_options["tape_a"]["operations"] = "clamp";
  EXPECT_THAT(placed(test.returning({(convolve(test, x) + x).call("aten.relu.default")}), options),
              ElementsAre("convolution@cpu", "add@cpu", "clamp@tape_a"));
}

TEST(Placement, ABackendGetsADecompositionOnlyIfItTakesEveryPart) {
  TestGraph test;
  const core::Model model = test.returning({test.input({4}).call("aten.silu.default")});
  Options options = on({"tape_a"});
  EXPECT_THAT(placed(model, options), ElementsAre("sigmoid@tape_a", "mul@tape_a"));
  options.backend_options["tape_a"]["operations"] = "sigmoid";
  EXPECT_THAT(placed(model, options), ElementsAre("silu@cpu"));
  EXPECT_THAT(Program(model, test::registry(), options).lowering()->declines.at(0).at(0).reason,
              HasSubstr("in parts, it has no visitor for aten.mul.Tensor"));
}

TEST(Placement, PartsArePlacedOneByOneBeforeANodeFallsToReference) {
  TestGraph test;
  const std::vector<std::string> placement =
      placed(test.returning({test.input({4}, DType::kFloat64).call("aten.elu.default")}), on({"cpu"}));
  EXPECT_THAT(placement, testing::IsSupersetOf({"mul@cpu", "expm1@cpu"}));
}

TEST(Placement, StrictListsEveryNodeLeftOverButSparesConversionsAndBorderCasts) {
  TestGraph test;
  const Traced x = test.input({2, 3}, DType::kFloat64).to(DType::kFloat32).call("aten.tanh.default");
  Options options = on({"tape_a"});
  options.is_strict = true;
  options.backend_options["tape_a"]["order"] = "reversed";
  EXPECT_THAT(placed(test.returning({x}), options),
              ElementsAre("_to_copy@cpu", "reorder@cpu", "tanh@tape_a", "reorder@cpu"));

  const core::Model model = test.returning({x.call("aten.exp.default") + 1});
  EXPECT_REFUSAL(Program(model, test::registry(), options),
                 "(module): tape_a declines aten.exp.default: it has no visitor");
  EXPECT_REFUSAL(Program(model, test::registry(), options), "tape_a declines aten.add.Tensor: it cannot broadcast");
}

TEST(Placement, ABackendThatFailsWhileLoweringLosesItsPartitionWithAWarning) {
  TestGraph test;
  Options options = on({"tape_a", "tape_b"});
  options.backend_options["tape_a"]["fault"] = "lowering";
  std::vector<std::string> warnings;
  options.log = [&](LogLevel, std::string_view message) { warnings.emplace_back(message); };
  EXPECT_THAT(placed(test.returning({test.input({3}).call("aten.tanh.default")}), options), ElementsAre("tanh@tape_b"));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("the tape ran out")));
}

TEST(Placement, AModelIsPlacedAgainOnlyOnce) {
  TestGraph test;
  Options options = on({"tape_a", "tape_b"});
  options.backend_options["tape_a"]["fault"] = options.backend_options["tape_b"]["fault"] = "lowering";
  options.log = [](LogLevel, std::string_view) {};
  EXPECT_REFUSAL(Program(test.returning({test.input({3}).call("aten.tanh.default")}), test::registry(), options),
                 "tape_b failed while lowering when the model was placed again");
}

TEST(Placement, AnIntegerNodeThatIsDeclinedOnceItsOrdersAreKnownRunsInFloats) {
  const FerrulePlugin* fussy = test::plugin_of([] {
    return plugin::Plugin{
        "fussy", "1", [](plugin::Host, const plugin::Options&) {
          const auto visit = [](plugin::Visit&, const plugin::Node& node) {
            plugin::require(node.value("self").order() == contiguous_order(4), "it takes only C order");
          };
          return plugin::Backend{
              .visitors = {
                  {.target = "aten.sin.default", .dtypes = {}, .visit = visit, .quantized_dtypes = {DType::kInt8}}}};
        }};
  });
  TestGraph test;
  const std::vector<core::Argument> steps{0.05, 0, -128, 127, DType::kInt8};
  const Traced stored = test.input({1, 2, 3, 4}).call(core::kQuantize, steps).permute({0, 3, 1, 2});
  const core::Model model =
      test.returning({stored.call(core::kDequantize, steps).call("aten.sin.default").call(core::kQuantize, steps)});
  const Program program(model, test::registry({fussy}), on({"fussy"}));
  EXPECT_TRUE(std::ranges::none_of(program.lowering()->graph.nodes, &core::Node::is_quantized));
  const auto placement = placed(model, on({"fussy"}), {fussy});
  const auto sine = std::ranges::find_if(placement, [](const std::string& name) { return name.starts_with("sin@"); });
  EXPECT_EQ(program.lowering()->declines.at(sine - placement.begin()).at(0).reason,
            "as an integer node, it takes only C order");
}

TEST(Placement, AVisitorThatClaimsAChainWithAnOutsideUserIsRefused) {
  const FerrulePlugin* greedy = test::plugin_of([] {
    return plugin::Plugin{"greedy", "1", [](plugin::Host, const plugin::Options&) {
                            const auto visit = [](plugin::Visit& offer, const plugin::Node& node) {
                              plugin::require(offer.claim(offer.users(node.output()).at(0)), "taken");
                            };
                            return plugin::Backend{.visitors = {{"aten.exp.default", kFloats, visit}}};
                          }};
  });
  TestGraph test;
  const Traced x = test.input({3}).call("aten.exp.default");
  const core::Model model = test.returning({x.call("aten.tanh.default") + x});
  std::string warnings;
  Options options = on({"greedy"});
  options.log = [&](LogLevel /*level*/, std::string_view message) { warnings += message; };
  EXPECT_THAT(placed(model, options, {greedy}), ElementsAre("exp@cpu", "tanh@cpu", "add@cpu"));
  EXPECT_THAT(warnings, testing::HasSubstr("whose inner result is needed outside it"));
}

using test::below;

/// Every value has the same shape, so that any can feed any.
core::Model random_model() {
  TestGraph test;
  const core::Shape shape{2, 3, 3, 3};
  std::vector<Traced> values{test.input(shape), test.input(shape), test.constant(shape)};
  const auto any = [&] { return values[values.size() - 1 - below(std::min<size_t>(values.size(), 5))]; };
  const auto dim = [] { return static_cast<int64_t>(1 + below(3)); };
  const std::vector<std::function<Traced(Traced)>> makers{
      [&](Traced x) { return x + any(); },
      [&](Traced x) { return x * any().call("aten.tanh.default"); },
      [&](Traced x) { return x.call("aten.relu.default"); },
      [&](Traced x) { return x.call("aten.silu.default"); },
      [&](Traced x) { return x.call("aten.mish.default"); },
      [&](Traced x) { return convolve(test, x); },
      [&](Traced x) { return x.call("aten.linear.default", {test.constant({3, 3}), test.constant({3})}); },
      [&](Traced x) { return x.call("aten.max_pool2d.default", {3, 1, 1}); },
      [&](Traced x) { return x.call("aten.cumsum.default", {dim()}); },
      [&](Traced x) { return x.call("aten.softmax.int", {dim()}); },
      [&](Traced x) { return x - x.call("aten.mean.dim", {dim(), true}); },
      [&](Traced x) { return x.transpose(1, dim()); },
      [&](Traced x) {
        return test.builder().call("aten.cat.default", {core::ValueIds{x.slice(1, 0, 1), any().slice(1, 1, 3)}, 1});
      },
  };
  for (size_t count = 1 + below(20); count > 0; --count) values.push_back(makers[below(makers.size())](any()));
  return test.returning({values.back(), any(), values[below(values.size())]});
}

RC_GTEST_PROP(Placement, RandomGraphsOnRandomBackendsHaveNoCycleAndKeepTheirResults, ()) {
  const core::Model model = random_model();
  std::vector<std::string> names{"tape_a", "tape_b", "onednn", "cpu", "reference"};
  Options options = on({});
  for (size_t count = 1 + below(4); count > 0; --count) options.backends.push_back(names[below(names.size())]);
  for (const char* tape : {"tape_a", "tape_b"}) {
    OptionValues& values = options.backend_options[tape];
    values = {{"order", below(2) == 0 ? "plain" : "reversed"}, {"operations", ""}};
    for (const char* operation : {"add", "mul", "clamp", "tanh", "sigmoid"})
      values["operations"] += below(3) == 0 ? "" : operation;
  }
  Program compiled(model, test::registry(), options);
  // The nodes stand in the order of their partitions, so a cycle would show as a use before its definition.
  validate(compiled.lowering()->graph);

  const auto as_tensor = [](const std::vector<float>& numbers) {
    return core::Tensor{{DType::kFloat32, {std::ssize(numbers)}},
                        core::Buffer::copy_of(std::as_bytes(std::span(numbers)))};
  };
  const core::Tensor expected = as_tensor(test::run_on_reference(model));
  const core::Value outputs{"outputs", expected.type, {0}};
  RC_ASSERT(!compare_as_a_model(outputs, as_tensor(test::run(compiled)), expected, kModelTolerance).is_off);
}

}  // namespace
}  // namespace ferrule::host
