#include <gmock/gmock.h>

#include <cmath>

#include "core/operators/notation.hpp"
#include "support/expectations.hpp"
#include "support/graphs.hpp"

namespace ferrule::host {
namespace {

using core::Traced;
using testing::ElementsAre;

/// A native backend of high priority whose ReLU turns NaN into 0, and which declares nothing else.
std::shared_ptr<const Registry> registry_with_lossy() {
  return test::registry({test::plugin_of([] {
    return plugin::Plugin{"lossy", "1", [](plugin::Host /*host*/, const plugin::Options& /*options*/) {
                            const auto visit_relu = [](plugin::Visit& visit, const plugin::Node& node) {
                              visit.run([count = node.output().element_count()](const plugin::Call& call) {
                                for (int64_t at = 0; at < count; ++at)
                                  call.output<float>()[at] = std::max(0.0F, call.input<float>(0)[at]);
                              });
                            };
                            return plugin::Backend{.visitors = {{"aten.relu.default", {DType::kFloat32}, visit_relu}}};
                          }};
  })});
}

/// Calls an operator as a node of the export would, with an origin of its own.
Traced exported(test::TestGraph& test, const char* target, std::vector<core::Argument> arguments) {
  test.graph().origins.add({"step" + std::to_string(test.graph().origins.size()), target, "module"});
  core::Builder builder(test.graph(), static_cast<uint32_t>(test.graph().origins.size() - 1), "step");
  return test.builder()[builder.call(target, std::move(arguments))];
}

core::Model with_nan(core::Model model) {
  store_as(DType::kFloat32, model.samples[0].buffer.mutable_data(), 0, NAN);
  return model;
}

TEST(NanRules, ABackendThatMayLoseNaNGetsFloatsOnlyWhenNamedOrPinned) {
  test::TestGraph test;
  const core::Model model = with_nan(test.returning({exported(test, "aten.relu.default", {test.input({1})})}));
  Program by_default(model, registry_with_lossy(), test::on({}));
  EXPECT_THAT(test::run(by_default), ElementsAre(testing::IsNan()));
  EXPECT_THAT(by_default.lowering()->declines[0][0].reason, testing::HasSubstr("may lose a NaN"));

  Options pinned = test::on({});
  pinned.pins = {{"module", "lossy"}};
  for (const Options& options : {test::on({"lossy"}), pinned})
    EXPECT_THAT(test::placement_of(Program(model, registry_with_lossy(), options)), ElementsAre("relu@lossy"));
}

TEST(NanRules, APlacementOfTheFirstReleaseThatLosesNaNIsMadeAnew) {
  test::TestGraph test;
  const core::Model model = with_nan(test.returning({exported(test, "aten.relu.default", {test.input({1})})}));
  core::Model stored = test::as_first_release({model, registry_with_lossy(), test::on({"lossy"})});
  EXPECT_THAT(test::placement_of(Program(stored, registry_with_lossy(), {})), ElementsAre("relu@lossy"));

  stored.lowerings[0].named_backends.clear();
  Program placed_by_default(stored, registry_with_lossy(), {});
  EXPECT_THAT(test::run(placed_by_default), ElementsAre(testing::IsNan()));
}

TEST(NanRules, ANamedBackendGetsNothingThatFeedsATestForNaN) {
  for (const std::string target :
       {"aten.isnan.default", "aten.isfinite.default", "aten.nan_to_num.default", "aten.ne.Tensor"}) {
    test::TestGraph test;
    const Traced fed = exported(test, "aten.neg.default", {exported(test, "aten.relu.default", {test.input({1})})});
    const Traced tested =
        exported(test, target.c_str(), std::vector<core::Argument>(target == "aten.ne.Tensor" ? 2 : 1, fed));
    const core::Model model =
        with_nan(test.returning({exported(test, "aten.relu.default", {tested.to(DType::kFloat32)})}));
    Options options = test::on({"lossy"});
    Program compiled(model, registry_with_lossy(), options);
    EXPECT_EQ(test::run(compiled), test::run_on_reference(model));
    EXPECT_EQ(test::placement_of(compiled).front(), "relu@cpu");
    EXPECT_EQ(test::placement_of(compiled).back(), "relu@lossy");
    options.is_strict = true;
    EXPECT_REFUSAL(Program(model, registry_with_lossy(), options), "which the model tests for in node step3");
  }
}

TEST(NanRules, ATestOfTheStateCoversWhatWritesIt) {
  test::TestGraph test;
  const Traced kept = exported(test, "aten.relu.default", {test.input({1})});
  const core::ValueId state = test.graph().add_value("state", kept.type());
  test.graph().states.push_back({state, kept, core::Buffer::allocate(sizeof(float))});
  const core::Model model = test.returning({exported(test, "aten.isnan.default", {state})});
  EXPECT_THAT(test::placement_of(Program(model, registry_with_lossy(), test::on({"lossy"}))),
              testing::Contains("relu@cpu"));
}

}  // namespace
}  // namespace ferrule::host
