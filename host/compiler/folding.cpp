#include "host/compiler/folding.hpp"

#include "core/data/progress.hpp"
#include "host/compiler/lowering.hpp"
#include "host/runtime/runner.hpp"

namespace ferrule::host {
namespace {

std::vector<core::Tensor> compute(const core::Graph& graph, BackendSet& backends) {
  core::ProgressScope::report("folding constants");
  const core::ProgressScope silence(nullptr);
  const Plan plan = load(lower_on_fallbacks(graph, backends), backends);
  core::Slabs slabs;
  std::vector<core::Tensor> results;
  std::vector<Binding> bindings;
  for (const core::ValueId output : graph.outputs) {
    results.push_back({graph[output].type, slabs.allocate(graph[output].type.byte_count())});
    bindings.push_back({results.back().buffer.mutable_data(), true});
  }
  Runner(plan).run({}, bindings);
  for (const core::Value& value : graph.values) {
    if (value.constant) value.constant->drop_pages();
  }
  return results;
}

}  // namespace

core::Evaluator evaluator_for(BackendSet& backends, core::WeightMemo* memo) {
  if (backends.registry().find(kReferenceBackend) == nullptr) return {};
  core::Evaluator evaluate = [&backends](const core::Graph& graph) { return compute(graph, backends); };
  if (memo == nullptr) return evaluate;
  return [memo, evaluate](const core::Graph& graph) { return memo->evaluate(graph, evaluate); };
}

void simplify(core::Graph& graph, BackendSet& backends, core::WeightMemo* memo) {
  remove_dead_code(graph);
  if (const core::Evaluator evaluate = evaluator_for(backends, memo)) core::simplify(graph, evaluate);
}

}  // namespace ferrule::host
