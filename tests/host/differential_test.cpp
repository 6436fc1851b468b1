// Seeded random graphs on random mixes of backends. FERRULE_GRAPHS sets how many.
#include <gtest/gtest.h>

#include <cstdlib>
#include <future>

#include "core/program/program_file.hpp"
#include "host/compiler/folding.hpp"
#include "host/compiler/lowering.hpp"
#include "host/conformance/cases.hpp"
#include "host/inspect/oracle.hpp"
#include "host/runtime/runner.hpp"
#include "support/graphs.hpp"

namespace ferrule::host {
namespace {

/// Goes through every pass, a placement that asks a random backend first for each node, and a program file.
Plan mixed_plan(core::Graph graph, BackendSet& backends, std::mt19937_64& random) {
  std::vector<std::string> names{"cpu", "onednn",    "xnnpack",   "tosa",
                                 "mps", "reference", "simulated", "simulated_graph"};
  for (size_t place = 0; place < names.size(); ++place)
    std::swap(names[place], names[place + random() % (names.size() - place)]);
  // These take few operators, and so would seldom get one.
  for (const char* rare : {"onednn", "simulated_graph"}) {
    if (random() % 4 == 0) std::iter_swap(names.begin(), std::ranges::find(names, rare));
  }
  names.resize(1 + random() % names.size());
  Preference preference;
  for (uint32_t handle = 0; handle < graph.origins.size(); ++handle) {
    if (random() % 2 == 0) preference.first_choices[handle] = names[random() % names.size()];
  }
  simplify(graph, backends);
  std::vector<std::byte> file;
  core::write_program(
      {graph,
       {*lower(graph, backends, {.backends = names, .preference = preference, .weighs_transfers = random() % 4 == 0})
             .lowering},
       {},
       "none"},
      [&](core::Parts parts) {
        for (const auto part : parts) file.insert(file.end(), part.begin(), part.end());
      });
  const core::Model stored = read_program(core::Buffer::copy_of(file), {});
  return load({std::make_shared<core::Lowering>(stored.lowerings.at(0)), {}}, backends);
}

size_t count_of_departures(const Oracle& oracle, const std::vector<core::Tensor>& outputs) {
  size_t count = 0;
  for (size_t output = 0; output < outputs.size(); ++output) {
    for (int64_t at = 0, size = core::element_count(outputs[output].type.shape); at < size; ++at)
      count += oracle.fit_of(output, outputs[output], at) == Oracle::Fit::kOff ? 1 : 0;
  }
  return count;
}

TEST(Differential, RandomGraphsOnRandomMixesAgreeWithTheReferenceBackend) {
  const char* wanted = std::getenv("FERRULE_GRAPHS");
  const size_t count = wanted == nullptr ? 500 : std::stoul(wanted);
  Options options = test::on({});
  options.set_option("simulated.indices", "host");
  BackendSet backends(test::registry(), options);
  PluginInfo subject = backends.get("reference").info();
  subject.propagates_nan = false;
  std::map<std::string, size_t> tasks;
  for (size_t seed = 0; seed < count; ++seed) {
    std::mt19937_64 random(seed);
    std::optional<conformance::Case> test;
    while (!test) {
      conformance::Choices choices(random);
      test = make_graph_case(seed % 8 == 7 ? DType::kInt32 : DType::kFloat32, 24, choices, subject);
    }
    SCOPED_TRACE(fmt::format("seed {}:\n{}", seed, describe(*test)));
    const Plan plan = mixed_plan(test->graph, backends, random);
    for (const Task& task : plan.tasks) ++tasks[task.is_transfer() ? "transfer" : task.backend->name()];
    // A second runner works meanwhile, with a queue of its own on each device.
    auto other = std::async(std::launch::async, [&] { return Runner(plan).run(test->inputs[0]); });
    Runner runner(plan);
    for (const std::vector<core::Tensor>& inputs : test->inputs) {
      const std::vector<core::Tensor> outputs = runner.run(inputs);
      const Oracle oracle(test->graph, inputs, test->depth, subject, backends);
      EXPECT_EQ(count_of_departures(oracle, outputs) + (other.valid() ? count_of_departures(oracle, other.get()) : 0),
                0);
    }
    backends.forget_unused_packings();
  }
  for (const auto& [library, defaults] : backends.registry().open_all())
    EXPECT_TRUE(library.name.starts_with("tape") || library.is_only_when_named() || tasks[library.name] >= count / 50)
        << library.name << " ran too little";
  EXPECT_GE(tasks["transfer"], count / 2);
}

}  // namespace
}  // namespace ferrule::host
