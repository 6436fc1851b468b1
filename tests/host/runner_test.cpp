#include "host/runtime/runner.hpp"

#include <atomic>
#include <thread>

#include "host/backends/abi_graph.hpp"
#include "support/expectations.hpp"
#include "support/graphs.hpp"

namespace ferrule::host {
namespace {

using core::Traced;
using test::on;
using test::TestGraph;

/// A backend whose only step, for aten.neg, is the kernel that `Make` returns.
template <class Make>
std::shared_ptr<const Registry> with_step(Make /*make*/) {
  return test::registry({test::plugin_of([] {
    return plugin::Plugin{"step", "1", [](plugin::Host, const plugin::Options&) {
                            const auto visit = [](plugin::Visit& offer, const plugin::Node& node) {
                              offer.run(Make()(offer, node));
                            };
                            return plugin::Backend{.visitors = {{"aten.neg.default", kFloats, visit}}};
                          }};
  })});
}

core::Model negation() {
  TestGraph test;
  return test.returning({test.input({1}).call("aten.neg.default")});
}

TEST(Runner, TheArenaDoesNotGrowWithTheDepthOfTheModel) {
  const auto arena_for = [](int depth) {
    TestGraph test;
    Traced x = test.input({1024});
    for (int layer = 0; layer < depth; ++layer) x = x.call("aten.cumsum.default", {0}).call("aten.tanh.default") + x;
    return Program(test.returning({x}), test::registry(), on({})).plan().memory.host_size();
  };
  EXPECT_EQ(arena_for(50), arena_for(2));
}

TEST(Runner, ViewsOfAnInputAndOfAResultLieInTheCallersBuffers) {
  struct Places : Runner::Watcher {
    void before(Runner& /*runner*/, const Task& /*task*/) override {}
    void after(Runner& runner, const Task& task) override {
      written.push_back(runner.address_of(task.outputs[0]).bytes());
    }
    std::vector<const std::byte*> written;
  } places;
  TestGraph test;
  const core::Model model =
      test.returning({test.input({4, 4}).view({16}).call("aten.cumsum.default", {0}).view({2, 8})});
  Program program(model, test::registry(), on({"cpu"}));
  const std::vector<core::Tensor> results = Runner(program.plan()).run(model.samples, &places);
  const std::byte* const output = results[0].buffer.data();
  EXPECT_EQ(places.written, (std::vector{model.samples[0].buffer.data(), output, output}));
  EXPECT_EQ(test::run(program), test::run_on_reference(model));
}

TEST(Runner, NothingWritesOverAViewOfTheCallersInput) {
  TestGraph test;
  const Traced x = test.input({4, 4});
  const core::Model model =
      test.returning({x.view({16}).call("aten.neg.default").call("aten.abs.default"), x.view({2, 8})});
  const std::string before(model.samples[0].buffer.text());
  Program program(model, test::registry(), on({"cpu"}));
  const std::vector<core::Tensor> results = Runner(program.plan()).run(model.samples);
  EXPECT_EQ(model.samples[0].buffer.text(), before);
  EXPECT_EQ(results[1].buffer.text(), before);
}

TEST(Runner, AViewSharesTheBufferOfAValueThatIsReadAgainAndNothingWritesOverThat) {
  TestGraph test;
  const Traced x = test.input({8, 8}).call("aten.exp.default");
  const Traced view = x.view({64});
  const Traced turned = x.transpose(0, 1);
  const core::Model model =
      test.returning({view.call("aten.neg.default").view({8, 8}) + turned.call("aten.sqrt.default") * x});
  Program compiled(model, test::registry(), on({}));
  EXPECT_THAT(test::run(compiled), testing::Pointwise(testing::FloatNear(1e-5F), test::run_on_reference(model)));
  const Plan& plan = compiled.plan();
  const auto offset_of = [&](size_t task) { return plan.memory.values[index_of(plan.tasks[task].outputs[0])]; };
  EXPECT_THAT((std::array{offset_of(1), offset_of(2)}), testing::Each(offset_of(0)));
}

TEST(Runner, APluginGetsAlignedBuffersEvenIfTheCallersAreNot) {
  Program model(negation(), with_step([](plugin::Visit&, const plugin::Node&) -> plugin::Kernel {
                  return [](const plugin::Call& call) {
                    EXPECT_EQ(reinterpret_cast<uintptr_t>(call.input(0)) % FERRULE_ALIGNMENT, 0);
                    EXPECT_EQ(reinterpret_cast<uintptr_t>(call.output()) % FERRULE_ALIGNMENT, 0);
                    *call.output<float>() = -*call.input<float>(0);
                  };
                }),
                on({"step"}));
  alignas(FERRULE_ALIGNMENT) std::array<float, 3> memory{0, 5, 0};
  const Binding input{reinterpret_cast<std::byte*>(&memory[1]), false};
  const Binding output{reinterpret_cast<std::byte*>(&memory[2]), false};
  Runner(model.plan()).run({&input, 1}, {&output, 1});
  EXPECT_EQ(test::placement_of(model).at(0), "neg@step");
  EXPECT_THAT(memory, testing::ElementsAre(0, 5, -5));
}

TEST(Runner, AnExecutorsErrorNamesBackendAndNodeAndLeavesTheRunnerUsable) {
  Program model(negation(), with_step([](plugin::Visit&, const plugin::Node&) -> plugin::Kernel {
                  return [calls = 0](const plugin::Call&) mutable {
                    if (++calls == 1) throw Error("the device is busy");
                  };
                }),
                on({"step"}));
  Runner runner(model.plan());
  EXPECT_REFUSAL(runner.run(model.model().samples), "step failed in node node.1 (module): the device is busy");
  EXPECT_NO_THROW(runner.run(model.model().samples));
}

TEST(Runner, ARunCanBeCancelledFromAnotherThread) {
  Program model(negation(), with_step([](plugin::Visit&, const plugin::Node&) -> plugin::Kernel {
                  return [](const plugin::Call& call) {
                    while (!call.is_cancelled()) std::this_thread::yield();
                  };
                }),
                on({"step"}));
  Runner runner(model.plan());
  const std::jthread canceller([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) runner.is_cancelled() = true;
  });
  EXPECT_REFUSAL(runner.run(model.model().samples), "cancelled");
}

TEST(Services, AConstantIsPackedOnceForEachPacking) {
  TestGraph test;
  const Traced weight = test.constant({4});
  AbiGraph abi(test.graph(), nullptr);
  const plugin::Value constant(abi.value(weight));
  const Services services({});
  const plugin::Host host(services.abi());
  int fills = 0;
  const auto fill = [&](void*) { ++fills; };
  const void* first = host.pack(constant, "one", 8, fill);
  EXPECT_EQ(host.pack(constant, "one", 8, fill), first);
  EXPECT_NE(host.pack(constant, "another", 8, fill), first);
  EXPECT_EQ(fills, 2);
  EXPECT_REFUSAL(host.pack(constant, "failing", 8, [](void*) { throw Error("no"); }), "no");
}

TEST(Services, ParallelForCoversTheRangeOnceWithDistinctWorkers) {
  Options options;
  options.threads = 3;
  const Services services(options);
  std::array<std::atomic<int>, 100> visits{};
  std::array<std::atomic<int>, 3> workers{};
  plugin::Host(services.abi()).parallel_for(100, 1, [&](int64_t begin, int64_t end, uint32_t worker) {
    ++workers.at(worker);
    for (int64_t index = begin; index < end; ++index) ++visits.at(index);
  });
  EXPECT_THAT(std::vector<int>(visits.begin(), visits.end()), testing::Each(1));
  EXPECT_THAT(std::vector<int>(workers.begin(), workers.end()), testing::Each(1));
}

}  // namespace
}  // namespace ferrule::host
