// A plugin never meets what is newer than the operator set that it was built for.
#include <gmock/gmock.h>

#include "core/operators/builder.hpp"
#include "support/graphs.hpp"

namespace ferrule::host {
namespace {

using core::Traced;
using testing::ElementsAre;

/// As if the next set had given ReLU a second operand. An older visitor would pass over it, and give wrong numbers.
const core::Operator& relu_of_next_set() {
  static const core::Operator op(
      core::Operator::Kind::kComposite, "aten.relu.default", "Tensor self, Tensor other",
      [](core::Call& call) -> core::Results {
        return call.keep_whole([&] { return (call.self() + call["other"]).call("aten.relu.default"); });
      },
      {.opset = FERRULE_OPSET + 1});
  return op;
}

/// With the C example, compiled against the frozen header of ABI 1.0.
std::shared_ptr<const Registry> registry_with_frozen_plugin(std::optional<uint32_t> claimed_opset = {}) {
  auto registry = std::make_shared<Registry>(find_plugin_files({PLUGINS}, ferrule::Registry::Search::kNamedOnly));
  registry->open_all();
  PluginLibrary library = PluginLibrary::open(TEST_PLUGINS "/frozen/libferrule_frozen.so");
  EXPECT_EQ(std::pair(library.abi.abi_minor, library.abi.opset), std::pair(0U, 1U));
  library.abi.opset = claimed_opset.value_or(library.abi.opset);
  registry->add(std::move(library));
  return registry;
}

core::Model product_then_new_relu() {
  test::TestGraph test;
  const Traced product = test.input({4, 3}).call("aten.mm.default", {test.constant({3, 5})});
  return test.returning(test.builder().call(relu_of_next_set(), {product, test.input({4, 5})}));
}

TEST(Opset, AnOlderPluginGetsThePartsOfANewerOperator) {
  const core::Model model = product_then_new_relu();
  Program program(model, registry_with_frozen_plugin(), test::on({"example"}));
  EXPECT_THAT(test::placement_of(program), ElementsAre("mm@example", "add@example", "relu@example"));
  EXPECT_THAT(test::run(program), testing::Pointwise(testing::FloatNear(1e-5F), test::run_on_reference(model)));
}

TEST(Opset, APluginOfThatSetGetsItWhole) {
  EXPECT_THAT(test::placement_of(Program(product_then_new_relu(), registry_with_frozen_plugin(FERRULE_OPSET + 1),
                                         test::on({"example"}))),
              ElementsAre("mm@example", "relu@example"));
}

TEST(Opset, TheReasonNamesBothSets) {
  test::TestGraph test;
  const core::Model model = test.returning(test.builder().call(relu_of_next_set(), {test.input({4}), test.input({1})}));
  Options options = test::on({"example"});
  options.is_strict = true;
  EXPECT_THAT([&] { Program(model, registry_with_frozen_plugin(), options); },
              testing::ThrowsMessage<Error>(testing::HasSubstr(fmt::format(
                  "built for operator set 1, and this aten.relu.default needs set {}", FERRULE_OPSET + 1))));
}

TEST(Opset, ANewerUserIsHiddenFromAVisitorThatLooksForAChain) {
  static std::vector<std::pair<size_t, bool>> seen;
  seen.clear();
  const FerrulePlugin* spy = test::plugin_of([] {
    return plugin::Plugin{"spy", "1", [](plugin::Host, const plugin::Options&) {
                            const auto visit = [](plugin::Visit& offer, const plugin::Node& node) {
                              seen.emplace_back(offer.users(node.output()).size(),
                                                offer.is_model_output(node.output()));
                              plugin::require(false, "it only looks");
                            };
                            return plugin::Backend{.visitors = {{"aten.mm.default", kFloats, visit}}};
                          }};
  });
  const core::Model model = product_then_new_relu();
  Program program(model, test::registry({spy}), test::on({"spy"}));
  EXPECT_THAT(seen, ElementsAre(std::pair(size_t{0}, true)));
  // cpu fuses a ReLU into a product, and must not take this one for such.
  EXPECT_THAT(test::run(program), testing::Pointwise(testing::FloatNear(1e-5F), test::run_on_reference(model)));
}

}  // namespace
}  // namespace ferrule::host
