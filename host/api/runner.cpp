#include <list>
#include <range/v3/view/transform.hpp>
#include <utility>

#include "core/check.hpp"
#include "host/api/access.hpp"
#include "host/node_info.hpp"
#include "host/session.hpp"

namespace ferrule {

void check_count(const char* role, const std::vector<TensorInfo>& expected, std::span<const Tensor> given) {
  if (given.size() == expected.size()) return;
  core::fail("the model has {} {}{} ({}), but got {}", expected.size(), role, expected.size() == 1 ? "" : "s",
             fmt::join(expected | ranges::views::transform(&TensorInfo::name), ", "), given.size());
}

void check_type(const char* role, const core::Value& expected, const core::TensorType& given) {
  if (given != expected.type)
    core::fail("the {} {} must be {}, but is {}", role, expected.name, expected.type.to_string(), given.to_string());
}

namespace {

void bind(const char* role, const core::Graph& graph, const core::ValueIds& ids, std::span<const Tensor> given,
          std::vector<host::Binding>& bindings) {
  for (size_t index = 0; index < given.size(); ++index) {
    const auto& [type, data, owner] = *Access::impl(given[index]);
    check_type(role, graph[ids[index]], type);
    bindings[index] = {data, owner.has_value()};
  }
}

}  // namespace

struct Runner::Impl {
  /// Each holds an arena, so only the last few are kept.
  static constexpr size_t kKeptSessions = 4;

  struct Shaped {
    Shaped(std::shared_ptr<const host::Plan> shared, const std::shared_ptr<host::RunnerState>& state)
        : plan(std::move(shared)), session(*plan, state) {}

    std::shared_ptr<const host::Plan> plan;
    host::Session session;
  };

  explicit Impl(Program shared)
      : program(std::move(shared)), inputs(program.inputs().size()), outputs(program.outputs().size()) {
    host::CompiledModel& model = *Access::impl(program);
    sessions.emplace_front(model.plan_for(model.lowering()->graph.input_shapes()), state);
  }

  /// Brings the session for these inputs to the front, and returns its graph.
  const core::Graph& select(std::span<const Tensor> given) {
    check_count("input", program.inputs(), given);
    host::CompiledModel& model = *Access::impl(program);
    const auto found = std::ranges::find_if(sessions, [&](const Shaped& shaped) {
      const core::Graph& graph = shaped.plan->graph();
      return std::ranges::equal(graph.inputs, given, [&](core::ValueId input, const Tensor& tensor) {
        return graph[input].type.shape == tensor.shape();
      });
    });
    if (found != sessions.end()) {
      sessions.splice(sessions.begin(), sessions, found);
    } else if (model.model().source) {
      core::Shapes shapes;
      for (const Tensor& tensor : given) shapes.push_back(tensor.shape());
      sessions.emplace_front(model.plan_for(shapes), state);
      if (sessions.size() > kKeptSessions) sessions.pop_back();
    }
    return sessions.front().plan->graph();
  }

  Program program;
  std::shared_ptr<host::RunnerState> state = std::make_shared<host::RunnerState>();
  std::list<Shaped> sessions;  ///< the last used first
  std::vector<host::Binding> inputs;
  std::vector<host::Binding> outputs;
};

Runner::Runner(const Program& program) : impl_(std::make_unique<Impl>(program)) {}
Runner::Runner(Runner&& other) noexcept = default;
Runner& Runner::operator=(Runner&& other) noexcept = default;
Runner::~Runner() = default;

std::vector<Tensor> Runner::run(std::span<const Tensor> inputs) {
  const core::Graph& graph = impl_->select(inputs);
  std::vector<Tensor> outputs;
  outputs.reserve(graph.outputs.size());
  for (const core::ValueId output : graph.outputs)
    outputs.push_back(Access::make_tensor(core::Tensor::allocate(graph[output].type)));
  run(inputs, outputs);
  return outputs;
}

void Runner::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  const core::Graph& graph = impl_->select(inputs);
  bind("input", graph, graph.inputs, inputs, impl_->inputs);
  check_count("output", impl_->program.outputs(), outputs);
  bind("output", graph, graph.outputs, outputs, impl_->outputs);
  impl_->sessions.front().session.run(impl_->inputs, impl_->outputs);
}

std::vector<StepProfile> Runner::profile(std::span<const Tensor> inputs, size_t calls) {
  const std::vector<Tensor> outputs = run(inputs);
  auto& [plan, session] = impl_->sessions.front();
  const std::vector<NodeInfo> nodes = host::describe_nodes(*plan->lowering);
  std::vector<StepProfile> steps;
  steps.reserve(plan->tasks.size());
  for (const host::Task& task : plan->tasks)
    steps.push_back({{nodes.begin() + task.nodes.begin, nodes.begin() + task.nodes.end}, {}, {}});
  host::TaskTimer timer(*plan);
  const std::vector<host::Interval>& times = timer.times;
  const auto origin = host::Interval::Clock::now();
  for (size_t call = 0; call < calls; ++call) {
    session.run(impl_->inputs, impl_->outputs, &timer);
    for (size_t step = 0; step < steps.size(); ++step) {
      steps[step].starts.push_back(host::seconds_between(origin, times[step].start));
      steps[step].durations.push_back(host::seconds_between(times[step].start, times[step].end));
    }
  }
  return steps;
}

void Runner::reset() { impl_->state->reset(); }

void Runner::cancel() { impl_->state->is_cancelled = true; }

}  // namespace ferrule
