#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../plugins/xnnpack/threads.hpp"
#include "core/graph/quantization.hpp"
#include "host/runtime/runner.hpp"
#include "support/graphs.hpp"

namespace ferrule {
namespace {

using core::Traced;
using test::TestGraph;
using testing::Contains;
using testing::ElementsAre;

Traced fake_int8(Traced x, double scale) {
  const std::vector<core::Argument> quantization{scale, 0, -128, 127, DType::kInt8};
  return x.call(core::kQuantize, quantization).call(core::kDequantize, quantization);
}

TEST(Xnnpack, ARunnerThatKeepsLosingItsCoreWorksAloneForAWhile) {
  using std::chrono::milliseconds;
  const xnnpack::CrowdWatch::Clock::time_point now(std::chrono::hours(1));
  xnnpack::CrowdWatch watch;
  watch.count(now, milliseconds(5), milliseconds(1));
  EXPECT_FALSE(watch.is_crowded(now)) << "one late run is no crowd";
  watch.count(now, milliseconds(45), milliseconds(44));
  EXPECT_FALSE(watch.is_crowded(now));
  watch.count(now, milliseconds(50), milliseconds(25));
  EXPECT_TRUE(watch.is_crowded(now + milliseconds(1000)));
  EXPECT_FALSE(watch.is_crowded(now + milliseconds(2000)));
}

TEST(Xnnpack, AnAddWithScalesThatTheLibraryWouldRefuseLateRunsInFloats) {
  for (const double scale : {1e-7, 1e3}) {
    TestGraph graph;
    const Traced left = fake_int8(graph.input({9}), 0.01);
    const core::Model model = graph.returning({fake_int8(left + fake_int8(graph.input({9}), scale), 0.02)});
    host::Program compiled(model, test::registry(), test::on({"xnnpack"}));
    EXPECT_THAT(test::placement_of(compiled), Contains("add@xnnpack"));
    for (const core::Node& node : compiled.lowering()->graph.nodes) EXPECT_FALSE(node.is_quantized);
    EXPECT_EQ(test::run(compiled), test::run_on_reference(model));
  }
}

TEST(Xnnpack, ClampsWhoseRangesDoNotMeetAreNotMerged) {
  TestGraph graph;
  const Traced low = graph.input({9}).call("aten.clamp.default", {-1.0, -0.5});
  const core::Model model = graph.returning({low.call("aten.relu.default")});
  host::Program compiled(model, test::registry(), test::on({"xnnpack"}));
  EXPECT_THAT(test::placement_of(compiled), ElementsAre("clamp@xnnpack", "relu@xnnpack"));
  EXPECT_EQ(test::run(compiled), std::vector<float>(9, 0));
}

TEST(Xnnpack, ALargeGraphRunsOnItsThreadsAlsoInAForkedChild) {
  TestGraph graph;
  const Traced rows = graph.input({256, 256});
  const core::Model model = graph.returning({rows.call("aten.mm.default", {graph.constant({256, 128})})});
  host::Options options = test::on({"xnnpack"});
  options.threads = 2;
  host::Program compiled(model, test::registry(), options);
  EXPECT_THAT(test::placement_of(compiled), ElementsAre("mm@xnnpack"));
  host::Runner runner(compiled.plan());
  const std::string before(runner.run(model.samples).front().buffer.text());
  EXPECT_THAT(test::run(compiled), testing::Pointwise(testing::FloatNear(1e-4F), test::run_on_reference(model)));

  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(runner.run(model.samples).front().buffer.text() == before ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace ferrule
