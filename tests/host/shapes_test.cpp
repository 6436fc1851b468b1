// Free dims, state and written inputs.
#include <atomic>
#include <future>
#include <numeric>

#include "ferrule/ferrule.hpp"
#include "ferrule/plugin.hpp"
#include "host/runtime/runner.hpp"
#include "support/expectations.hpp"
#include "support/graphs.hpp"

namespace ferrule::host {
namespace {

using test::on;
using testing::Each;
using testing::ElementsAre;

constexpr const char* kDecoder = FIXTURES "/files/decoder.pt2";
constexpr const char* kFree = FIXTURES "/files/free.core.pt2";

/// Writes rows of ones from `first` on, and returns how many the cache then holds.
float append(ferrule::Runner& runner, int64_t first, int64_t count) {
  const Tensor rows(DType::kFloat32, {count, 4});
  const Tensor positions(DType::kInt64, {count});
  std::ranges::fill(rows.values<float>(), 1);
  std::iota(positions.values<int64_t>().begin(), positions.values<int64_t>().end(), first);
  return runner.run({rows, positions}).at(0).values<float>()[0];
}

core::Shapes free_shapes(int64_t length) { return {{1, 3, 9, 9}, {1, length}, {2 * length + 1}}; }

Program compiled(const char* path, Options options, const std::vector<const FerrulePlugin*>& more = {}) {
  const auto registry = test::registry(more);
  return {read_model(core::Buffer::map(path), *registry), registry, std::move(options)};
}

TEST(Shapes, StateOutlivesChangesOfShapeBelongsToOneRunnerAndCanBeReset) {
  const ferrule::Program program = compile(ferrule::Registry(), kDecoder);
  ferrule::Runner runner(program);
  ferrule::Runner other(program);
  int64_t length = 0;
  for (const int64_t count : {5, 1, 1, 2, 3, 4, 6, 7, 5, 1}) {
    EXPECT_EQ(append(runner, length, count), length + count);
    length += count;
  }
  EXPECT_REFUSAL(append(runner, 63, 2), "the index 64 is out of range");
  EXPECT_EQ(append(runner, 0, 1), length);
  EXPECT_EQ(append(other, 0, 3), 3);
  runner.reset();
  EXPECT_EQ(append(runner, 9, 1), 1);
}

TEST(Shapes, AProgramTellsItsFreeDimsAndTheOutputsForAShape) {
  const ferrule::Program program = compile(ferrule::Registry(), kFree, ferrule::Options().shapes({{"tokens", {4, 6}}}));
  EXPECT_THAT(program.inputs().at(0).shape, ElementsAre(4, 3, 9, 11));
  EXPECT_THAT(program.inputs().at(2).shape, ElementsAre(13));
  const FreeDim derived = program.inputs().at(2).free_dims.at(0);
  EXPECT_EQ(std::pair(derived.minimum, derived.maximum), (std::pair<int64_t, int64_t>(7, 65)));
  EXPECT_THAT(program.outputs_for(free_shapes(9)).at(0).shape, ElementsAre(1, 9, 4));
}

TEST(Shapes, TheCacheIsBoundedByBytesButKeepsWhatIsInUse) {
  Program unbounded = compiled(kFree, on({}));
  for (int64_t length = 4; length <= 32; ++length) unbounded.plan_for(free_shapes(length));
  EXPECT_EQ(unbounded.shape_cache().shapes, 29);

  Options options = on({});
  options.shape_cache_size = unbounded.shape_cache().bytes / 3;
  Program model = compiled(kFree, options);
  const auto held = model.plan_for(free_shapes(3));
  std::vector<std::weak_ptr<const Plan>> plans;
  for (int64_t length = 4; length <= 32; ++length) {
    plans.emplace_back(model.plan_for(free_shapes(length)));
    model.plan_for(free_shapes(4));
  }
  const ShapeCacheInfo cache = model.shape_cache();
  EXPECT_THAT(cache.shapes, testing::AllOf(testing::Ge(8), testing::Le(11)));
  EXPECT_EQ(cache.shapes + cache.evictions, 30);
  EXPECT_EQ(std::ranges::count(plans, true, &std::weak_ptr<const Plan>::expired), cache.evictions);
  EXPECT_FALSE(plans[0].expired()) << "it was used again and again";
  EXPECT_TRUE(plans[1].expired());
  EXPECT_EQ(model.plan_for(free_shapes(3)), held);
}

TEST(Shapes, HitsAndMissesAreCountedOverAllRunners) {
  const ferrule::Program program = compile(ferrule::Registry(), kDecoder);
  ferrule::Runner runner(program);
  ferrule::Runner other(program);
  for (const int64_t count : {7, 7, 8, 9, 10, 11, 12, 7}) append(runner, 0, count);
  append(other, 0, 8);
  const ShapeCacheInfo cache = program.shape_cache();
  EXPECT_EQ(std::tuple(cache.hits, cache.misses, cache.shapes, cache.evictions), std::tuple(3, 6, 6, 0));
  EXPECT_GT(cache.hit_seconds, 0);
  EXPECT_GT(cache.miss_seconds, 0);
  EXPECT_THAT(cache.bytes, testing::AllOf(testing::Gt(0), testing::Le(cache.byte_limit)));
}

TEST(Shapes, ARunnersShapesShareOneArena) {
  Program model = compiled(kFree, on({}));
  Runner runner(model.first_plan());
  size_t largest = runner.arena_size();
  for (const int64_t side : {20, 60, 9, 40, 60, 20}) {
    const auto plan = model.plan_for({{1, 3, side, side}, {1, 3}, {7}});
    std::vector<core::Tensor> inputs;
    for (const core::ValueId id : plan->graph().inputs) {
      const core::Tensor& input = inputs.emplace_back(core::Tensor::allocate(plan->graph()[id].type));
      for (int64_t at = 0; at < core::element_count(input.type.shape); ++at)
        store_as(input.type.dtype, input.buffer.mutable_data(), at, at % 3);
    }
    runner.select(plan);
    EXPECT_EQ(runner.run(inputs).at(0).buffer.text(), Runner(*plan).run(inputs).at(0).buffer.text());
    largest = std::max(largest, plan->memory.host_size());
    EXPECT_EQ(runner.arena_size(), largest);
  }
}

TEST(Shapes, FoldedWeightsAreSharedAlsoWithThoseThatAFileHolds) {
  const auto transposed_weight = [](const Plan& plan) {
    const core::Graph& graph = plan.graph();
    const auto product = std::ranges::find(graph.nodes, core::find_operator("aten.bmm.default"), &core::Node::op);
    return graph[product->inputs().back()].constant.value_or(core::Buffer()).data();
  };
  Program imported = compiled(kFree, on({"reference"}));
  Program stored(read_model(core::Buffer::copy_of(imported.serialize()), imported.registry()), test::registry(),
                 on({}));
  for (Program* model : {&imported, &stored}) {
    const std::byte* first = transposed_weight(model->plan());
    EXPECT_NE(first, nullptr);
    for (const int64_t length : {7, 8}) EXPECT_EQ(transposed_weight(*model->plan_for(free_shapes(length))), first);
  }
}

TEST(Shapes, LoweringANewOneHoldsUpNoOtherRunner) {
  static std::function<void()> while_lowering;
  while_lowering = [] {};
  const auto create = [](plugin::Host, const plugin::Options&) {
    const auto decline = [](plugin::Visit&, const plugin::Node&) {
      while_lowering();
      plugin::require(false, "it only watches");
    };
    return plugin::Backend{.visitors = {{"aten.sum.dim_IntList", kAllDTypes, decline}}};
  };
  static const plugin::Plugin watcher{"watcher", "1", create};
  Program model = compiled(kDecoder, on({"watcher"}), {test::plugin_of([] { return watcher; })});
  model.plan();

  std::vector<std::future<void>> calls;
  std::vector<std::future_status> outcomes;
  while_lowering = [&] {
    calls.push_back(std::async(std::launch::async, [&] { Runner(model.plan()).run(model.model().samples); }));
    outcomes.push_back(calls.back().wait_for(std::chrono::seconds(30)));
  };
  model.plan_for({{9, 4}, {9}});
  EXPECT_FALSE(outcomes.empty());
  EXPECT_THAT(outcomes, Each(std::future_status::ready));
}

TEST(State, ACacheIsUpdatedInItsOwnBuffer) {
  for (const char* path : {kDecoder, FIXTURES "/operators/state_cache.pt2"}) {
    for (const char* backend : {"cpu", "reference"}) {
      Program model = compiled(path, on({backend}));
      const Plan& plan = model.plan();
      const auto cache = std::ranges::max_element(plan.graph().states, {},
                                                  [](const core::State& state) { return state.initial.size(); });
      EXPECT_GE(plan.memory.updates_in_place.at(cache - plan.graph().states.begin()).size(), 2) << path << backend;
    }
  }
  EXPECT_LT(compiled(kDecoder, on({})).plan().memory.host_size(), sizeof(float) * 64 * 4);
}

TEST(State, AWriteToAnInputReachesTheCaller) {
  for (const char* path : {FIXTURES "/operators/input_written.pt2", FIXTURES "/operators/input_written.core.pt2"}) {
    const ferrule::Program program = compile(ferrule::Registry(), path);
    std::array<float, 6> x{1, 2, 3, 4, 5, 6};
    const Tensor y(DType::kFloat32, {3});
    const std::vector<Tensor> outputs =
        ferrule::Runner(program).run({Tensor::borrow(DType::kFloat32, {2, 3}, x.data()), y});
    EXPECT_THAT(x, ElementsAre(2, 4, 6, 4, 5, 6));
    EXPECT_EQ(outputs.at(0).values<float>()[0], 1);
    EXPECT_TRUE(program.inputs().at(0).is_written);
    EXPECT_FALSE(program.inputs().at(1).is_written);
  }
}

}  // namespace
}  // namespace ferrule::host
