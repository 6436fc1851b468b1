// Placement by estimates and by tuning.
#include <chrono>
#include <thread>

#include "support/expectations.hpp"
#include "support/graphs.hpp"

namespace ferrule::host {
namespace {

using test::on;
using test::placement_of;
using test::TestGraph;
using testing::ElementsAre;
using testing::HasSubstr;

/// Takes neg and abs with the estimate that its options give, and dawdles over the one that they name.
plugin::Backend create_rival(plugin::Host /*host*/, const plugin::Options& options) {
  const auto visit = [options](plugin::Visit& offer, const plugin::Node& node) {
    if (!options.at("cycles").empty()) offer.estimate(std::stod(options.at("cycles")));
    offer.run([dawdles = node.target() == options.at("slow"),
               negates = node.target() == "aten.neg.default"](const plugin::Call& call) {
      if (dawdles) std::this_thread::sleep_for(std::chrono::milliseconds(20));
      *call.output<float>() = negates ? -*call.input<float>(0) : std::abs(*call.input<float>(0));
    });
  };
  return {.flags = FERRULE_PROPAGATES_NAN,
          .visitors = {{"aten.neg.default", {DType::kFloat32}, visit}, {"aten.abs.default", {DType::kFloat32}, visit}}};
}

Program compiled_with(Options options, std::map<std::string, OptionValues> by_backend) {
  static const std::vector<plugin::Option> kOptions{{"cycles", "", ""}, {"slow", "", ""}};
  TestGraph test;
  options.backend_options = std::move(by_backend);
  const core::Traced result = test.input({1}).call("aten.abs.default").call("aten.neg.default");
  test.graph().origins.add({});
  test.graph().nodes.back().debug_handle = 1;
  return {test.returning({result}),
          test::registry({test::plugin_of([] { return plugin::Plugin{"one", "1", create_rival, kOptions}; }),
                          test::plugin_of([] { return plugin::Plugin{"two", "1", create_rival, kOptions}; })}),
          options};
}

std::vector<std::string> placed_by(const Options& options, const char* one, const char* two) {
  return placement_of(compiled_with(options, {{"one", {{"cycles", one}}}, {"two", {{"cycles", two}}}}));
}

TEST(Estimates, TheLowerOneWinsAndTheReasonSaysSo) {
  EXPECT_THAT(placed_by(on({}), "100", "200"), ElementsAre("abs@one", "neg@one"));
  const Program model = compiled_with(on({}), {{"one", {{"cycles", "200"}}}, {"two", {{"cycles", "50"}}}});
  EXPECT_THAT(placement_of(model), ElementsAre("abs@two", "neg@two"));
  EXPECT_THAT(model.lowering()->declines.at(0).back().reason, HasSubstr("two needs 25% of its time"));
}

TEST(Estimates, CountOnlyBetweenBackendsThatGiveThemAndOnlyIfNoneIsNamed) {
  const auto first = ElementsAre("abs@one", "neg@one");
  EXPECT_THAT(placed_by(on({}), "", "1"), first);
  EXPECT_THAT(placed_by(on({}), "1e9", ""), first);
  EXPECT_THAT(placed_by(on({"one", "two"}), "200", "50"), first);
  Options pinned = on({});
  pinned.pins = {{"aten.neg", "one"}};
  EXPECT_THAT(placed_by(pinned, "200", "50"), ElementsAre("abs@two", "neg@one"));
}

TEST(Estimates, OneThatIsNoNumberIsAFaultOfTheVisitor) {
  std::string warnings;
  Options options = on({});
  options.log = [&](LogLevel /*level*/, std::string_view message) { warnings += message; };
  EXPECT_THAT(placed_by(options, "nan", "50"), ElementsAre("abs@two", "neg@two"));
  EXPECT_THAT(warnings, testing::HasSubstr("an estimate that is negative or no number"));
}

// The slow steps take a thousand times as long as the others, so no load on the machine can change these choices.
TEST(Tuning, FindsTheFasterBackendForEachNode) {
  std::vector<std::string> progress;
  Options options = on({"one", "two"});
  options.tunes = true;
  options.log = [&](LogLevel /*level*/, std::string_view message) { progress.emplace_back(message); };
  EXPECT_THAT(placement_of(compiled_with(
                  options, {{"one", {{"slow", "aten.abs.default"}}}, {"two", {{"slow", "aten.neg.default"}}}})),
              ElementsAre("abs@two", "neg@one"));
  EXPECT_EQ(progress.back(), "chose the fastest for each step");

  options.pins = {{"aten.abs", "one"}};
  EXPECT_THAT(placement_of(compiled_with(options, {{"one", {{"slow", "aten.abs.default"}}}})),
              testing::Contains("abs@one"));
}

}  // namespace
}  // namespace ferrule::host
