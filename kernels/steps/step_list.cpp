#include "kernels/steps/step_list.hpp"

#include <algorithm>
#include <cstring>
#include <new>
#include <optional>
#include <utility>

#include "ferrule/plugin/scratch_layout.hpp"

namespace ferrule::kernels::steps {
namespace {

size_t byte_count(const TensorView& view) { return static_cast<size_t>(view.element_count()) * size_of(view.dtype); }

/// Aligned and padded, as the host's buffers are.
std::shared_ptr<void> allocate(size_t size) {
  static constexpr std::align_val_t kAlignment{FERRULE_ALIGNMENT};
  return {operator new(size + FERRULE_ALIGNMENT, kAlignment),
          [](void* memory) { operator delete(memory, kAlignment); }};
}

}  // namespace

Operand StepList::add_buffer(Buffer buffer, const TensorView& view) {
  buffers_.push_back(std::move(buffer));
  return {buffers_.size() - 1, view};
}

Operand StepList::input(size_t index, DType dtype, const Shape& shape) {
  const TensorView view = dense_view(dtype, shape);
  return add_buffer({Buffer::Home::kInput, byte_count(view), index}, view);
}

Operand StepList::constant(const void* elements, DType dtype, const Shape& shape) {
  const TensorView view = dense_view(dtype, shape);
  return add_buffer({Buffer::Home::kConstant, byte_count(view), 0, {std::shared_ptr<void>(), elements}}, view);
}

Operand StepList::constant(std::span<const double> numbers, DType dtype, const Shape& shape) {
  return add({}, dense_view(dtype, shape), [&](Views, const TensorView& output) {
    for (int64_t index = 0; index < output.element_count(); ++index)
      store_as(dtype, output.data, index, numbers[index]);
  });
}

Operand StepList::add(const std::vector<Operand>& inputs, const TensorView& output, StepKernel kernel) {
  const auto is_constant = [&](const Operand& input) { return buffers_[input.buffer].home == Buffer::Home::kConstant; };
  if (!std::ranges::all_of(inputs, is_constant)) {
    const Operand result = add_buffer({Buffer::Home::kScratch, byte_count(output)}, output);
    steps_.push_back({inputs, result, std::move(kernel), label_});
    return result;
  }
  std::vector<TensorView> views;
  views.reserve(inputs.size());
  for (const Operand& input : inputs) views.push_back(input.view.at(buffers_[input.buffer].constant.get()));
  host_.check_memory(folded_size_ += byte_count(output));
  const std::shared_ptr<void> memory = allocate(byte_count(output));
  kernel(views, output.at(memory.get()));
  return add_buffer({Buffer::Home::kConstant, byte_count(output), 0, memory}, output);
}

void StepList::give(const Operand& operand) {
  const size_t size = byte_count(operand.view);
  if (Buffer& buffer = buffers_[operand.buffer]; buffer.home == Buffer::Home::kScratch && buffer.size == size) {
    buffer = {Buffer::Home::kOutput, size, output_count_++};
    return;
  }
  const auto copy = [size](Views inputs, const TensorView& output) { std::memcpy(output.data, inputs[0].data, size); };
  steps_.push_back({{operand}, add_buffer({Buffer::Home::kOutput, size, output_count_++}, operand.view), copy, label_});
}

size_t StepList::plan_memory() {
  plugin::ScratchLayout scratch;
  std::vector<bool> is_read(buffers_.size());
  for (const Step& step : steps_) {
    for (const Operand& input : step.inputs) {
      is_read[input.buffer] = true;
      if (buffers_[input.buffer].home == Buffer::Home::kScratch) scratch.read(buffers_[input.buffer].place);
    }
    Buffer& output = buffers_[step.output.buffer];
    if (output.home == Buffer::Home::kScratch) output.place = scratch.write(output.size);
  }
  const size_t size = scratch.finish();
  for (size_t index = 0; index < buffers_.size(); ++index) {
    Buffer& buffer = buffers_[index];
    if (!is_read[index]) buffer.constant.reset();
    if (buffer.home == Buffer::Home::kScratch) buffer.place = scratch.offset_of(buffer.place);
  }
  return size;
}

plugin::Executable StepList::finish() && {
  const size_t scratch_size = plan_memory();
  const auto list = std::make_shared<const StepList>(std::move(*this));
  const auto run = [list, views = std::vector<TensorView>()](const plugin::Call& call) mutable {
    const auto bind = [&](const Operand& operand) {
      const Buffer& buffer = list->buffers_[operand.buffer];
      if (buffer.home == Buffer::Home::kInput) return operand.view.at(call.input(buffer.place));
      if (buffer.home == Buffer::Home::kOutput) return operand.view.at(call.output(buffer.place));
      if (buffer.home == Buffer::Home::kScratch) return operand.view.at(call.scratch<std::byte>() + buffer.place);
      return operand.view.at(buffer.constant.get());
    };
    for (const Step& step : list->steps_) {
      if (call.is_cancelled()) throw Error("the run was cancelled");
      views.resize(step.inputs.size());
      std::ranges::transform(step.inputs, views.begin(), bind);
      try {
        const auto work = [&] { step.kernel(views, bind(step.output)); };
        step.label.debug_handle ? call.timing(*step.label.debug_handle, work) : work();
      } catch (const Error& error) {
        const std::string message = step.label.text + ": " + error.what();
        if (step.label.debug_handle) throw NodeError(message, *step.label.debug_handle);
        throw Error(message);
      }
    }
  };
  return plugin::Executable::of(run, scratch_size);
}

}  // namespace ferrule::kernels::steps
