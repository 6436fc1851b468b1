// The step runner of the backends that emulate a device: a list of kernel calls on tensors, with their memory planned.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ferrule/plugin/executable.hpp"
#include "ferrule/plugin/host.hpp"
#include "kernels/tensor_view.hpp"

namespace ferrule::kernels::steps {

using Shape = std::vector<int64_t>;

/// A view of a buffer that will exist when the steps run. Changing the view costs no step.
struct Operand {
  size_t buffer = 0;
  TensorView view;

  DType dtype() const { return view.dtype; }
  Shape shape() const { return {view.shape.begin(), view.shape.begin() + view.rank}; }
  Operand with(const TensorView& other) const { return {buffer, other}; }
};

using Views = std::span<const TensorView>;
using StepKernel = std::function<void(Views inputs, const TensorView& output)>;

class StepList {
 public:
  explicit StepList(plugin::Host host) : host_(host) {}

  plugin::Host host() const { return host_; }

  // These three are in C order.
  Operand input(size_t index, DType dtype, const Shape& shape);
  /// The elements must outlive the executable.
  Operand constant(const void* elements, DType dtype, const Shape& shape);
  Operand constant(std::span<const double> numbers, DType dtype, const Shape& shape);

  /// What a step's errors say of where they come from.
  struct Label {
    std::string text;
    std::optional<uint32_t> debug_handle;
  };

  /// For the steps that follow.
  void set_label(Label label) { label_ = std::move(label); }

  /// Adds a step that writes all of a new buffer, which `output` must view densely. If every input is constant, the
  /// step runs now and its result is constant: that is how weights get packed once.
  Operand add(const std::vector<Operand>& inputs, const TensorView& output, StepKernel kernel);

  /// Makes the operand, which must be the whole of its buffer, the next output of the executable.
  void give(const Operand& operand);

  /// For the owner of the constants' elements.
  void keep_alive(std::shared_ptr<const void> owner) { owner_ = std::move(owner); }

  plugin::Executable finish() &&;

 private:
  struct Buffer {
    enum class Home : uint8_t { kInput, kOutput, kConstant, kScratch };

    Home home;
    size_t size;
    size_t place = 0;  ///< the index in the call, or the offset in scratch
    std::shared_ptr<const void> constant{};
  };

  struct Step {
    std::vector<Operand> inputs;
    Operand output;
    StepKernel kernel;
    Label label;
  };

  Operand add_buffer(Buffer buffer, const TensorView& view);
  /// Returns the size of scratch.
  size_t plan_memory();

  plugin::Host host_;
  std::vector<Buffer> buffers_;
  std::vector<Step> steps_;
  std::shared_ptr<const void> owner_;
  Label label_;
  size_t folded_size_ = 0;
  size_t output_count_ = 0;
};

inline TensorView dense_view(DType dtype, const Shape& shape) {
  return TensorView::dense(dtype, shape, contiguous_order(shape.size()));
}

}  // namespace ferrule::kernels::steps
