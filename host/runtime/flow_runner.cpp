#include "host/runtime/flow_runner.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "core/data/check.hpp"
#include "core/data/interrupt.hpp"
#include "core/generic/input_shapes.hpp"

namespace ferrule::host {
namespace {

using Kind = core::FlowStep::Kind;

constexpr std::string_view kMalformed = "the model's control flow is malformed";

}  // namespace

FlowRunner::FlowRunner(const core::Flow& flow, const core::Graph& border, Runner& runner, PlanSource plans)
    : flow_(flow),
      border_(border),
      runner_(runner),
      plans_(std::move(plans)),
      recent_(flow.stages.size()),
      slots_(flow.slot_count) {}

FlowRunner::Shared FlowRunner::allocate(core::TensorType type) {
  core::Tensor tensor = core::Tensor::allocate(std::move(type), core::Buffer::Lifetime::kOneCall);
  return std::make_shared<Held>(Held{{std::move(tensor.type), {tensor.buffer.mutable_data(), true}}, tensor.buffer});
}

const FlowRunner::Shared& FlowRunner::get(core::Slot slot) const {
  core::check(slots_[index_of(slot)] != nullptr, "{}", kMalformed);
  return slots_[index_of(slot)];
}

FlowRunner::Tensors FlowRunner::get(const core::Slots& slots) const {
  Tensors tensors;
  tensors.reserve(slots.size());
  for (const core::Slot slot : slots) tensors.push_back(get(slot));
  return tensors;
}

void FlowRunner::set(const core::Slots& slots, Tensors tensors) {
  for (size_t index = 0; index < slots.size(); ++index) {
    for (const core::Measure& entry : flow_.measures_of(slots[index])) measure(entry, *tensors[index]);
    slots_[index_of(slots[index])] = std::move(tensors[index]);
  }
}

template <class Number>
Number FlowRunner::element_of(const Held& tensor) {
  core::check(core::element_count(tensor.type.shape) == 1, "a condition or a number must have one element, but is {}",
              tensor.type.to_string());
  const DType dtype = tensor.type.dtype == DType::kBool ? DType::kUInt8 : tensor.type.dtype;
  if (tensor.binding.device == nullptr) return load_as<Number>(dtype, tensor.binding.data, 0);
  return load_as<Number>(dtype, runner_.queues().read(tensor.binding.address(), size_of(dtype)).data(), 0);
}

void FlowRunner::measure(const core::Measure& measure, const Held& tensor) {
  if (measure.dim != core::Measure::kContents) {
    core::check(measure.dim < std::ssize(tensor.type.shape),
                "the model reads a size of a tensor from which a squeeze dropped a dim of 1");
    symbols_[measure.symbol] = static_cast<double>(tensor.type.shape[measure.dim]);
    return;
  }
  const auto number = element_of<double>(tensor);
  core::check(is_float(tensor.type.dtype) || std::abs(number) < 0x1p53,
              "a number from item() is past the limit of 2^53");
  symbols_[measure.symbol] = number;
}

void FlowRunner::bind_symbols(std::span<const Input> inputs) {
  core::Shapes shapes;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const core::GenericInput& input = flow_.border.inputs[index];
    core::check(!input.is_number || inputs[index].type.shape.empty(), "the input {} must be one number, but is {}",
                flow_.border[input.tensor].name, inputs[index].type.to_string());
    shapes.push_back(input.is_number ? core::Shape{element_of<int64_t>({inputs[index]})} : inputs[index].type.shape);
  }
  if (shapes != last_shapes_) {
    last_symbols_ = core::bind_symbols(flow_.border, shapes);
    last_shapes_ = std::move(shapes);
  }
  symbols_ = last_symbols_;
}

FlowRunner::Tensors FlowRunner::run_block(size_t index, Tensors inputs) {
  runner_.stop_if_cancelled();
  core::check_interrupt();
  const core::Block& block = flow_.blocks[index];
  set(block.inputs, std::move(inputs));
  for (const core::FlowStep& step : block.steps) {
    set(step.outputs, run_step(step));
    for (const core::Slot slot : step.finished) slots_[index_of(slot)].reset();
  }
  return get(block.outputs);
}

FlowRunner::Tensors FlowRunner::run_step(const core::FlowStep& step) {
  if (step.kind == Kind::kStage) return run_stage(step);
  if (step.kind == Kind::kScan) return run_scan(step);
  if (step.kind == Kind::kBranch)
    return run_block(step.index + (element_of<double>(*get(step.inputs[0])) != 0 ? 0 : 1), {});
  Tensors carried = get(step.inputs);
  while (element_of<double>(*run_block(step.index, carried)[0]) != 0)
    carried = run_block(step.index + 1, std::move(carried));
  return carried;
}

FlowRunner::Tensors FlowRunner::run_stage(const core::FlowStep& step) {
  wanted_.stage = step.index;
  wanted_.shapes.resize(step.inputs.size());
  wanted_.dtypes.clear();
  stage_inputs_.clear();
  for (const core::Slot slot : step.inputs) {
    const Held& input = *get(slot);
    wanted_.shapes[stage_inputs_.size()] = input.type.shape;
    wanted_.dtypes.push_back(input.type.dtype);
    stage_inputs_.push_back(input.binding);
  }
  set_symbols(wanted_, flow_.stages[step.index], symbols_);
  Recent& recent = recent_[step.index];
  if (!recent.plan || recent.variant != wanted_) recent = {wanted_, plans_(wanted_)};
  runner_.select(recent.plan);

  const core::Graph& graph = recent.plan->graph();
  core::check(graph.input_writes.empty(), "{}", kMalformed);
  Tensors outputs;
  outputs.reserve(graph.outputs.size());
  stage_outputs_.clear();
  for (const core::ValueId output : graph.outputs)
    stage_outputs_.push_back(outputs.emplace_back(allocate(graph[output].type))->binding);
  runner_.run(stage_inputs_, stage_outputs_, watcher_);
  has_changed_state_ = has_changed_state_ || !graph.states.empty();
  return outputs;
}

FlowRunner::Tensors FlowRunner::run_scan(const core::FlowStep& step) {
  const core::Origin& origin = flow_.border.origins[step.debug_handle];
  const auto require = [&](bool holds, std::string_view what) {
    if (!holds) core::fail("node {}: {}", origin.describe(origin.name), what);
  };
  Tensors values = get(step.inputs);
  const Tensors wholes(values.begin() + step.carried, values.end());
  const int64_t length = wholes[0]->type.shape.empty() ? 0 : wholes[0]->type.shape[0];
  for (const Shared& whole : wholes)
    require(length > 0 && !whole->type.shape.empty() && whole->type.shape[0] == length,
            "a scan or a map needs at least one row, and as many in each tensor");

  Tensors stacked;
  for (int64_t row = 0; row < length; ++row) {
    values.resize(step.carried);
    for (const Shared& whole : wholes) {
      const core::TensorType type{whole->type.dtype, {whole->type.shape.begin() + 1, whole->type.shape.end()}};
      const Address start = whole->binding.address() + row * type.byte_count();
      values.push_back(std::make_shared<Held>(Held{{type, {start.bytes(), false, start.device, start.offset}}}));
    }
    values = run_block(step.index, std::move(values));
    for (size_t index = 0; index + step.carried < values.size(); ++index) {
      const Held& result = *values[index + step.carried];
      core::TensorType type = result.type;
      type.shape.insert(type.shape.begin(), length);
      if (row == 0) stacked.push_back(allocate(type));
      require(type == stacked[index]->type, "the results of its rows differ in shape");
      const size_t size = result.type.byte_count();
      runner_.queues().copy_now(result.binding.address(), stacked[index]->binding.address() + row * size, size);
    }
  }
  values.resize(step.carried);
  // A carried value may be a row, which does not keep its tensor alive.
  for (Shared& value : values) value = owned(value);
  values.insert(values.end(), stacked.begin(), stacked.end());
  return values;
}

FlowRunner::Shared FlowRunner::owned(const Shared& tensor, bool is_taken) {
  if (tensor->owner.data() != nullptr && !is_taken) return tensor;
  Shared copy = allocate(tensor->type);
  runner_.queues().copy_now(tensor->binding.address(), copy->binding.address(), tensor->type.byte_count());
  return copy;
}

std::vector<core::Tensor> FlowRunner::deliver(std::span<const Input> inputs, const Tensors& outputs) {
  std::vector<core::Tensor> results;
  std::set<const Held*> taken;
  for (const Shared& output : outputs) {
    core::check(output->type.dtype == border_[border_.outputs[results.size()]].type.dtype, "{}", kMalformed);
    results.push_back({output->type, owned(output, !taken.insert(output.get()).second)->owner});
  }
  // One input's new value may be another's old one.
  Tensors updates;
  for (const auto& [input, slot] : flow_.write_backs) {
    core::check(updates.emplace_back(owned(get(slot)))->type == inputs[input].type, "the input {} changes its type",
                border_[border_.inputs[input]].name);
  }
  for (size_t index = 0; index < updates.size(); ++index) {
    const Input& input = inputs[flow_.write_backs[index].input];
    runner_.queues().copy_now(updates[index]->binding.address(), input.binding.address(), input.type.byte_count());
  }
  return results;
}

/// A stage that fails undoes its own updates, but not those of the stages before it.
std::optional<std::vector<core::Buffer>> FlowRunner::back_up_states() {
  constexpr size_t kLargestBackup = size_t{256} << 10U;
  size_t bytes = 0;
  for (const core::State& state : border_.states) bytes += state.initial.size();
  if (bytes > kLargestBackup) return {};
  States& states = runner_.states();
  std::vector<core::Buffer> copies;
  copies.reserve(border_.states.size());
  for (const core::State& state : border_.states) copies.push_back(states.read(states.buffers_of(border_, state)));
  return copies;
}

void FlowRunner::restore_states(const std::optional<std::vector<core::Buffer>>& backup) {
  States& states = runner_.states();
  if (!has_changed_state_ && !states.is_half_updated) return;
  states.is_half_updated = true;
  if (!backup) return;
  for (size_t index = 0; index < backup->size(); ++index)
    states.write(states.buffers_of(border_, border_.states[index]), on_host((*backup)[index].data()));
  states.is_half_updated = false;
}

std::vector<core::Tensor> FlowRunner::run(std::span<const Input> inputs, Runner::Watcher* watcher) {
  runner_.states().check_is_whole();
  bind_symbols(inputs);
  const std::optional<std::vector<core::Buffer>> backup = back_up_states();
  watcher_ = watcher;
  has_changed_state_ = false;
  Tensors given;
  for (const Input& input : inputs) given.push_back(std::make_shared<Held>(Held{input}));
  try {
    std::vector<core::Tensor> results = deliver(inputs, run_block(0, std::move(given)));
    std::ranges::fill(slots_, nullptr);
    return results;
  } catch (...) {
    std::ranges::fill(slots_, nullptr);
    restore_states(backup);
    throw;
  }
}

std::vector<core::Tensor> FlowRunner::run(std::span<const core::Tensor> inputs, Runner::Watcher* watcher) {
  std::vector<Input> bound;
  for (const auto& [type, buffer] : inputs) bound.push_back({type, {buffer.mutable_data(), true}});
  return run(bound, watcher);
}

}  // namespace ferrule::host
