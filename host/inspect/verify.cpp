#include "host/inspect/verify.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/data/check.hpp"
#include "core/graph/quantization.hpp"
#include "core/program/program_file.hpp"
#include "host/inspect/background_job.hpp"
#include "host/inspect/difference.hpp"
#include "host/inspect/inspector.hpp"
#include "host/inspect/node_info.hpp"

namespace ferrule::host {
namespace {

using Tensors = std::vector<core::Tensor>;

Tensors copies_of(std::span<const core::Tensor> tensors) {
  Tensors copies;
  copies.reserve(tensors.size());
  for (const auto& [type, buffer] : tensors) copies.push_back({type, core::Buffer::copy_of(buffer.bytes())});
  return copies;
}

/// A custom operator stays on the backend that has it.
Tensors run_on_reference(const core::Graph& graph, const Plan& subject, const Tensors& inputs, BackendSet backends) {
  std::vector<std::string> names{std::string(kReferenceBackend)};
  for (const Task& task : subject.tasks) {
    if (!has_reference(subject.graph(), task.nodes)) names.push_back(task.backend->name());
  }
  const Plan plan = load(lower(graph, backends, {.backends = names}), backends);
  return Runner(plan).run(inputs);
}

/// Whether anything is computed in less than float32.
bool is_coarse(const Plan& plan) {
  const auto is_narrow = [](const core::Value& value) {
    return value.quantization || (is_float(value.type.dtype) && size_of(value.type.dtype) == 2);
  };
  return std::ranges::any_of(plan.graph().values, is_narrow) ||
         std::ranges::any_of(plan.graph().nodes, core::is_quantize) ||
         std::ranges::any_of(plan.tasks,
                             [](const Task& task) { return task.backend->info().precision != DType::kFloat32; });
}

/// Returns whether a node of the reproducer departs too.
bool write_reproducer(const Finding& finding, const core::Graph& whole, BackendSet& backends,
                      const VerifyOptions& options) {
  const Excerpt excerpt(core::Uses(whole), finding.nodes, Excerpt::Borders::kCopied);
  std::optional<PreparedLowering> taken = excerpt.lower_on(finding.backend, backends);
  PreparedLowering lowered =
      taken ? std::move(*taken)
            : lower(excerpt.graph(), backends,
                    {.backends = {finding.backend, std::string(kReferenceBackend)}, .weighs_transfers = false});
  const core::Model model{excerpt.graph(), {*lowered.lowering}, excerpt.inputs_from(finding.inputs), ""};
  write_program(options.reproducer, model);

  const Plan plan = load(std::move(lowered), backends);
  Inspector inspector(plan, backends, options.minimum_snr);
  Runner(plan).run(model.samples, &inspector);
  return inspector.departure().has_value();
}

}  // namespace

Verification verify(Program& model, std::span<const core::Tensor> inputs, const VerifyOptions& options) {
  core::Shapes shapes;
  for (const core::Tensor& input : inputs) shapes.push_back(input.type.shape);
  const std::shared_ptr<const Plan> plan = model.plan_for(shapes);
  const core::Graph& graph = plan->graph();
  core::check(!model.model().is_opaque(),
              "a file in a backend's own format has no graph for the reference backend to run");
  BackendSet backends = model.other_backends();
  backends.get(std::string(kReferenceBackend));

  // The reference backend has only one thread, so its two passes over the model go side by side.
  BackgroundJob<Tensors> reference(
      [&] { return run_on_reference(model.graph_at(shapes), *plan, copies_of(inputs), model.other_backends()); });
  Inspector inspector(*plan, backends, options.minimum_snr);
  const Tensors outputs = Runner(*plan).run(copies_of(inputs), &inspector);
  const Tensors expected = reference.get();

  Verification verification{.checked_nodes = inspector.checked_nodes(), .unchecked_nodes = inspector.unchecked_nodes()};
  bool has_wrong_output = false;
  const double fraction = is_coarse(*plan) ? std::numeric_limits<double>::infinity() : kModelTolerance;
  for (size_t index = 0; index < outputs.size(); ++index) {
    const auto [difference, is_off] =
        compare_as_a_model(graph[graph.outputs[index]], outputs[index], expected[index], fraction);
    has_wrong_output = has_wrong_output || (options.minimum_snr ? difference.snr < *options.minimum_snr : is_off);
    verification.outputs.push_back(difference);
  }
  verification.has_passed = !inspector.departure() && !has_wrong_output;
  const std::optional<Finding>& finding = inspector.departure() ? inspector.departure() : inspector.suspect();
  if (verification.has_passed || !finding) return verification;

  const std::vector<NodeInfo> nodes = describe_nodes(*plan->lowering);
  verification.departure = {finding->cause,
                            nodes[finding->nodes.end - 1],
                            {nodes.begin() + finding->nodes.begin, nodes.begin() + finding->nodes.end - 1},
                            finding->difference,
                            !options.reproducer.empty() && write_reproducer(*finding, graph, backends, options)};
  return verification;
}

}  // namespace ferrule::host
