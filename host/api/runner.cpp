#include <array>
#include <atomic>
#include <functional>
#include <random>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/transform.hpp>
#include <utility>

#include "access.hpp"
#include "core/data/check.hpp"
#include "core/data/interrupt.hpp"
#include "fork_gate.hpp"
#include "host/inspect/profile.hpp"
#include "host/runtime/flow_runner.hpp"
#include "overlaps.hpp"
#include "turn.hpp"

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
    check_type(role, graph[ids[index]], Access::impl(given[index])->type);
    bindings[index] = Access::impl(given[index])->binding;
  }
}

}  // namespace

struct Runner::Impl {
  struct Cancelled : std::exception {};

  explicit Impl(Program shared)
      : program(std::move(shared)),
        runner(first_runner_of(*Access::impl(program))),
        inputs(program.inputs().size()),
        outputs(program.outputs().size()) {
    if (const auto& own = Access::impl(program)->model().flow)
      flow.emplace(*own, exported_graph(), runner, [this](const core::Variant& variant) { return plan_of(variant); });
    if (random_state() == nullptr) return;
    std::random_device entropy;
    seed(std::uniform_int_distribution<uint64_t>()(entropy));
  }

  static host::Runner first_runner_of(host::Program& program) {
    const ForkGate::Pass pass;
    if (!program.model().flow) return host::Runner(program.first_plan());
    program.load();
    return host::Runner(*program.model().flow);
  }

  const core::State* random_state() const {
    const core::Graph& graph = exported_graph();
    const auto found = std::ranges::find_if(graph.states, [&](const core::State& state) {
      return graph[state.input].name == core::kRandomState && state.initial.size() == 2 * sizeof(uint64_t);
    });
    return found == graph.states.end() ? nullptr : &*found;
  }

  void seed(uint64_t number) {
    const core::State* state = random_state();
    if (state == nullptr) return;
    host::States& states = runner.states();
    host::States::Buffers& buffers = states.buffers_of(exported_graph(), *state);
    const std::array<uint64_t, 2> start{number, 0};
    buffers.initial = core::Buffer::copy_of(std::as_bytes(std::span(start)));
    const bool was_half_updated = states.is_half_updated;
    states.write(buffers, host::on_host(buffers.initial.data()));
    states.is_half_updated = was_half_updated;
  }

  /// Also selects it, as making its contexts calls into plugins.
  std::shared_ptr<const host::Plan> plan_of(const core::Variant& variant) try {
    const std::function<void()> check = [&] {
      if (runner.is_cancelled()) throw Cancelled();
    };
    const core::InterruptScope scope(check);
    const ForkGate::Pass pass;
    runner.select(Access::impl(program)->plan_of(variant));
    return runner.shared_plan();
  } catch (const Cancelled&) {
    core::fail("the run was cancelled");
  }

  /// A whole call of a flow. The caller's `results` are only checked.
  std::vector<Tensor> run_flow(std::span<const Tensor> given, std::span<const Tensor> results = {},
                               host::Runner::Watcher* watcher = nullptr) {
    runner.is_cancelled() = false;
    check_count("input", program.inputs(), given);
    const core::Graph& graph = exported_graph();
    std::vector<host::FlowRunner::Input> bound;
    for (const Tensor& tensor : given) {
      const auto& input = *Access::impl(tensor);
      const core::Value& expected = graph[graph.inputs[bound.size()]];
      if (input.type.dtype != expected.type.dtype) check_type("input", expected, input.type);
      bound.push_back({input.type, input.binding});
    }
    check_overlaps(graph, given, results);
    std::vector<Tensor> made;
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the callers have checked
    for (core::Tensor& tensor : flow->run(bound, watcher)) made.push_back(Access::make_tensor(std::move(tensor)));
    return made;
  }

  void run_flow_into(std::span<const Tensor> given, std::span<const Tensor> results) {
    const std::vector<Tensor> made = run_flow(given, results);
    for (size_t index = 0; index < made.size(); ++index) {
      const core::TensorType& type = Access::impl(made[index])->type;
      core::check(type == Access::impl(results[index])->type,
                  "the output {} is {} in this call, but its tensor is {}; let the call make its own tensors",
                  program.outputs()[index].name, type.to_string(), Access::impl(results[index])->type.to_string());
    }
    for (size_t index = 0; index < made.size(); ++index)
      runner.queues().copy_now(address_of(made[index]), address_of(results[index]),
                               Access::impl(made[index])->type.byte_count());
  }

  /// Starts a call: selects the plan for these inputs, and returns its graph.
  const core::Graph& select(std::span<const Tensor> given) {
    runner.is_cancelled() = false;
    check_count("input", program.inputs(), given);
    host::Program& shared = *Access::impl(program);
    const auto start = host::Program::Clock::now();
    const auto fits = [&](const host::Plan& plan) {
      return std::ranges::equal(plan.graph().inputs, given, [&](core::ValueId input, const Tensor& tensor) {
        return plan.graph()[input].type.shape == tensor.shape();
      });
    };
    if (runner.select_recent(fits)) {
      shared.count_hit(start);
    } else if (shared.model().generic) {
      plan_of({given | ranges::views::transform(&Tensor::shape) | ranges::to<core::Shapes>});
    }
    return runner.plan().graph();
  }

  /// These two run the plan that was selected.
  void run_into(std::span<const Tensor> given, std::span<const Tensor> results) {
    const core::Graph& graph = runner.plan().graph();
    bind("input", graph, graph.inputs, given, inputs);
    bind("output", graph, graph.outputs, results, outputs);
    check_overlaps(graph, given, results);
    runner.run(inputs, outputs);
  }

  std::vector<Tensor> run(std::span<const Tensor> given, const Device* device = nullptr) {
    const core::Graph& graph = runner.plan().graph();
    std::vector<Tensor> results;
    results.reserve(graph.outputs.size());
    for (const core::ValueId output : graph.outputs) {
      const core::TensorType& type = graph[output].type;
      results.push_back(device != nullptr
                            ? device->allocate(type.dtype, type.shape)
                            : Access::make_tensor(core::Tensor::allocate(type, core::Buffer::Lifetime::kOneCall)));
    }
    run_into(given, results);
    return results;
  }

  const core::Graph& exported_graph() const { return Access::impl(program)->model().graph; }

  Program program;
  host::Runner runner;
  std::optional<host::FlowRunner> flow;
  std::atomic<bool> is_busy = false;
  std::vector<host::Binding> inputs;
  std::vector<host::Binding> outputs;
};

Runner::Runner(const Program& program) : impl_(std::make_unique<Impl>(program)) {}
Runner::Runner(Runner&& other) noexcept = default;
Runner& Runner::operator=(Runner&& other) noexcept = default;
Runner::~Runner() = default;

std::vector<Tensor> Runner::run(std::span<const Tensor> inputs) {
  const Turn turn(impl_->is_busy);
  if (impl_->flow) return impl_->run_flow(inputs);
  impl_->select(inputs);
  return impl_->run(inputs);
}

std::vector<Tensor> Runner::run_to(const Device& device, std::span<const Tensor> inputs) {
  const Turn turn(impl_->is_busy);
  if (impl_->flow) {
    std::vector<Tensor> results = impl_->run_flow(inputs);
    for (Tensor& result : results) result = result.to(device);
    return results;
  }
  impl_->select(inputs);
  return impl_->run(inputs, &device);
}

void Runner::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  const Turn turn(impl_->is_busy);
  const core::Graph& graph = impl_->flow ? impl_->exported_graph() : impl_->select(inputs);
  check_count("output", impl_->program.outputs(), outputs);
  check_are_apart(graph, outputs);
  impl_->flow ? impl_->run_flow_into(inputs, outputs) : impl_->run_into(inputs, outputs);
}

std::vector<StepProfile> Runner::profile(std::span<const Tensor> inputs, size_t calls) {
  const Turn turn(impl_->is_busy);
  using Watcher = host::Runner::Watcher;
  if (impl_->flow) {
    impl_->run_flow(inputs);
    return host::profile([&](Watcher& watcher) { impl_->run_flow(inputs, {}, &watcher); }, calls);
  }
  impl_->select(inputs);
  const std::vector<Tensor> outputs = impl_->run(inputs);
  return host::profile([&](Watcher& watcher) { impl_->runner.run(impl_->inputs, impl_->outputs, &watcher); }, calls);
}

std::vector<Tensor> Runner::state() const {
  const Turn turn(impl_->is_busy);
  impl_->runner.states().check_is_whole();
  const core::Graph& graph = impl_->exported_graph();
  std::vector<Tensor> copies;
  copies.reserve(graph.states.size());
  host::States& states = impl_->runner.states();
  for (const core::State& state : graph.states)
    copies.push_back(
        Access::make_tensor(core::Tensor{graph[state.input].type, states.read(states.buffers_of(graph, state))}));
  return copies;
}

void Runner::set_state(std::span<const Tensor> state) {
  const Turn turn(impl_->is_busy);
  const core::Graph& graph = impl_->exported_graph();
  core::check(state.size() == graph.states.size(), "the model has {} states, not {}", graph.states.size(),
              state.size());
  for (size_t index = 0; index < state.size(); ++index)
    check_type("state", graph[graph.states[index].input], Access::impl(state[index])->type);
  host::States& states = impl_->runner.states();
  for (size_t index = 0; index < state.size(); ++index)
    states.write(states.buffers_of(graph, graph.states[index]), address_of(state[index]));
  states.is_half_updated = false;
}

void Runner::reset() {
  const Turn turn(impl_->is_busy);
  impl_->runner.states().reset();
}

void Runner::seed(uint64_t number) {
  const Turn turn(impl_->is_busy);
  impl_->seed(number);
}

void Runner::cancel() { impl_->runner.is_cancelled() = true; }

}  // namespace ferrule
