#include <atomic>
#include <functional>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/transform.hpp>
#include <utility>

#include "access.hpp"
#include "core/data/check.hpp"
#include "core/data/interrupt.hpp"
#include "fork_gate.hpp"
#include "host/inspect/profile.hpp"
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

host::Address address_of(const Tensor& tensor) { return Access::impl(tensor)->binding.address(); }

bool overlap(const Tensor& left, const Tensor& right) {
  return host::overlap(address_of(left), Access::impl(left)->type.byte_count(), address_of(right),
                       Access::impl(right)->type.byte_count());
}

/// The graph reads every input as it was before the call, where PyTorch would see a write through the other name. And
/// of two results in the same memory, one would be lost.
void check_overlaps(const core::Graph& graph, std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  for (const auto& [written, value] : graph.input_writes) {
    const std::string& name = graph[graph.inputs[written]].name;
    for (size_t other = 0; other < inputs.size(); ++other) {
      core::check(other == written || !overlap(inputs[written], inputs[other]),
                  "the model writes to the input {}, so that must not share memory with the input {}", name,
                  graph[graph.inputs[other]].name);
    }
    for (size_t output = 0; output < outputs.size(); ++output) {
      const bool is_same = graph.outputs[output] == value && address_of(outputs[output]) == address_of(inputs[written]);
      core::check(is_same || !overlap(inputs[written], outputs[output]),
                  "the model writes to the input {}, so that must not share memory with output {}", name, output);
    }
  }
}

void check_are_apart(const core::Graph& graph, std::span<const Tensor> outputs) {
  for (size_t second = 1; second < outputs.size(); ++second) {
    for (size_t first = 0; first < second; ++first) {
      const bool is_same =
          graph.outputs[first] == graph.outputs[second] && address_of(outputs[first]) == address_of(outputs[second]);
      core::check(is_same || !overlap(outputs[first], outputs[second]), "outputs {} and {} must not share memory",
                  first, second);
    }
  }
}

}  // namespace

struct Runner::Impl {
  struct Cancelled : std::exception {};

  explicit Impl(Program shared)
      : program(std::move(shared)),
        runner(first_runner_of(program)),
        inputs(program.inputs().size()),
        outputs(program.outputs().size()) {}

  static host::Runner first_runner_of(const Program& program) {
    const ForkGate::Pass pass;
    return host::Runner(Access::impl(program)->first_plan());
  }

  void select_from_program(std::span<const Tensor> given) try {
    const std::function<void()> check = [&] {
      if (runner.is_cancelled()) throw Cancelled();
    };
    const core::InterruptScope scope(check);
    const ForkGate::Pass pass;
    runner.select(
        Access::impl(program)->plan_for(given | ranges::views::transform(&Tensor::shape) | ranges::to<core::Shapes>));
  } catch (const Cancelled&) {
    core::fail("the run was cancelled");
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
      select_from_program(given);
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
      results.push_back(device != nullptr ? device->allocate(type.dtype, type.shape)
                                          : Access::make_tensor(core::Tensor::allocate(type)));
    }
    run_into(given, results);
    return results;
  }

  const core::Graph& exported_graph() const { return Access::impl(program)->model().graph; }

  Program program;
  host::Runner runner;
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
  impl_->select(inputs);
  return impl_->run(inputs);
}

std::vector<Tensor> Runner::run_to(const Device& device, std::span<const Tensor> inputs) {
  const Turn turn(impl_->is_busy);
  impl_->select(inputs);
  return impl_->run(inputs, &device);
}

void Runner::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  const Turn turn(impl_->is_busy);
  const core::Graph& graph = impl_->select(inputs);
  check_count("output", impl_->program.outputs(), outputs);
  check_are_apart(graph, outputs);
  impl_->run_into(inputs, outputs);
}

std::vector<StepProfile> Runner::profile(std::span<const Tensor> inputs, size_t calls) {
  const Turn turn(impl_->is_busy);
  impl_->select(inputs);
  const std::vector<Tensor> outputs = impl_->run(inputs);
  return host::profile(impl_->runner, impl_->inputs, impl_->outputs, calls);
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

void Runner::cancel() { impl_->runner.is_cancelled() = true; }

}  // namespace ferrule
