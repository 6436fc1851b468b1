#include "host/inspect/verify.hpp"

#include <algorithm>
#include <limits>
#include <list>
#include <map>
#include <utility>

#include "core/data/check.hpp"
#include "core/data/progress.hpp"
#include "core/graph/quantization.hpp"
#include "core/program/program_file.hpp"
#include "host/inspect/background_job.hpp"
#include "host/inspect/difference.hpp"
#include "host/inspect/inspector.hpp"
#include "host/inspect/node_info.hpp"
#include "host/runtime/flow_runner.hpp"

namespace ferrule::host {
namespace {

using Tensors = std::vector<core::Tensor>;

Tensors copies_of(std::span<const core::Tensor> tensors) {
  Tensors copies;
  copies.reserve(tensors.size());
  for (const auto& [type, buffer] : tensors) copies.push_back({type, core::Buffer::copy_of(buffer.bytes())});
  return copies;
}

Tensors run_model(const Program& model, const Tensors& inputs, const FlowRunner::PlanSource& plans,
                  Runner::Watcher* watcher = nullptr) {
  if (const auto& flow = model.model().flow) {
    Runner runner(*flow);
    return FlowRunner(*flow, model.model().graph, runner, plans).run(inputs, watcher);
  }
  core::Variant variant;
  for (const core::Tensor& input : inputs) variant.shapes.push_back(input.type.shape);
  return Runner(plans(variant)).run(inputs, watcher);
}

/// A custom operator stays on the backend that has it.
Tensors run_on_reference(Program& model, const Tensors& inputs) {
  BackendSet backends = model.other_backends();
  return run_model(model, inputs, [&](const core::Variant& variant) {
    const core::Graph graph = model.graph_at(variant);
    std::vector<std::string> names{std::string(kReferenceBackend)};
    if (!has_reference(graph, {0, static_cast<uint32_t>(graph.nodes.size())})) {
      const std::shared_ptr<const Plan> subject = model.plan_of(variant);
      for (const Task& task : subject->tasks) {
        if (!has_reference(subject->graph(), task.nodes)) names.push_back(task.backend->name());
      }
    }
    return std::make_shared<const Plan>(load(lower(graph, backends, {.backends = names}), backends));
  });
}

/// An inspector for each plan that a call runs.
class Inspectors : public Runner::Watcher {
 public:
  struct Entry {
    std::shared_ptr<const Plan> plan;
    Inspector inspector;
  };

  Inspectors(BackendSet& backends, std::optional<double> minimum_snr)
      : backends_(backends), minimum_snr_(minimum_snr) {}

  std::shared_ptr<const Plan> add(std::shared_ptr<const Plan> plan) {
    if (!by_plan_.contains(plan.get()))
      by_plan_[plan.get()] = &entries.emplace_back(Entry{plan, Inspector(*plan, backends_, minimum_snr_)});
    return plan;
  }

  void before(Runner& runner, const Task& task) override {
    core::ProgressScope::report("verifying nodes", task.nodes.begin, runner.plan().graph().nodes.size());
    const core::ProgressScope silence(nullptr);
    if (departed == nullptr) by_plan_.at(&runner.plan())->inspector.before(runner, task);
  }

  void after(Runner& runner, const Task& task) override {
    const core::ProgressScope silence(nullptr);
    if (departed != nullptr) return;
    Entry& entry = *by_plan_.at(&runner.plan());
    entry.inspector.after(runner, task);
    if (entry.inspector.departure()) departed = &entry;
  }

  /// The one that departed, or else the one with the first excused node or the noisiest.
  const Entry* to_blame() const {
    const auto rank_of = [](const Entry& entry) {
      const std::optional<Finding>& suspect = entry.inspector.suspect();
      if (!suspect) return std::pair(2, 0.0);
      return suspect->cause == Departure::Cause::kRounding ? std::pair(1, suspect->difference.snr) : std::pair(0, 0.0);
    };
    return departed != nullptr || entries.empty() ? departed : &*std::ranges::min_element(entries, {}, rank_of);
  }

  std::list<Entry> entries;
  const Entry* departed = nullptr;

 private:
  BackendSet& backends_;
  std::optional<double> minimum_snr_;
  std::map<const Plan*, Entry*> by_plan_;
};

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

/// Where two counts differ, so do the shapes, and the difference is then that of their numbers of elements.
Comparison compare_outputs(core::Value value, const core::Tensor& actual, const core::Tensor& expected,
                           double fraction) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto count = [](const core::Tensor& tensor) {
    return static_cast<double>(core::element_count(tensor.type.shape));
  };
  if (actual.type != expected.type) return {{kInfinity, {}, count(actual), count(expected), -kInfinity}, true};
  value.type = actual.type;
  value.order = contiguous_order(value.type.shape.size());
  return compare_as_a_model(value, actual, expected, fraction);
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
  core::check(!model.model().is_opaque(),
              "a file in a backend's own format has no graph for the reference backend to run");
  BackendSet backends = model.other_backends();
  backends.get(std::string(kReferenceBackend));

  // The reference backend has only one thread, so its two passes over the model go side by side.
  BackgroundJob<Tensors> reference([&] { return run_on_reference(model, copies_of(inputs)); });
  Inspectors inspectors(backends, options.minimum_snr);
  const Tensors outputs = run_model(
      model, copies_of(inputs), [&](const core::Variant& variant) { return inspectors.add(model.plan_of(variant)); },
      &inspectors);
  core::ProgressScope::report("waiting for the reference backend");
  const Tensors expected = reference.get();

  Verification verification;
  double fraction = kModelTolerance;
  for (const auto& [plan, inspector] : inspectors.entries) {
    verification.checked_nodes += inspector.checked_nodes();
    verification.unchecked_nodes += inspector.unchecked_nodes();
    if (is_coarse(*plan)) fraction = std::numeric_limits<double>::infinity();
  }
  const core::Graph& border = model.model().flow ? model.border() : inspectors.entries.front().plan->graph();
  bool has_wrong_output = false;
  for (size_t index = 0; index < outputs.size(); ++index) {
    const auto [difference, is_off] =
        compare_outputs(border[border.outputs[index]], outputs[index], expected[index], fraction);
    has_wrong_output = has_wrong_output || (options.minimum_snr ? difference.snr < *options.minimum_snr : is_off);
    verification.outputs.push_back(difference);
  }
  verification.has_passed = inspectors.departed == nullptr && !has_wrong_output;
  const Inspectors::Entry* blamed = inspectors.to_blame();
  if (verification.has_passed || blamed == nullptr) return verification;
  const auto& [plan, inspector] = *blamed;
  const std::optional<Finding>& finding = inspector.departure() ? inspector.departure() : inspector.suspect();
  if (!finding) return verification;

  const std::vector<NodeInfo> nodes = describe_nodes(*plan->lowering);
  verification.departure = {
      finding->cause,
      nodes[finding->nodes.end - 1],
      {nodes.begin() + finding->nodes.begin, nodes.begin() + finding->nodes.end - 1},
      finding->difference,
      !options.reproducer.empty() && write_reproducer(*finding, plan->graph(), backends, options)};
  return verification;
}

}  // namespace ferrule::host
