#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/generic/flow.hpp"
#include "host/runtime/runner.hpp"

namespace ferrule::host {

/// Runs the stages of a flow on one runner, and takes the decisions between them. What passes from one stage to the
/// next lies in host memory.
class FlowRunner {
 public:
  using PlanSource = std::function<std::shared_ptr<const Plan>(const core::Variant&)>;

  struct Input {
    core::TensorType type;
    Binding binding;
  };

  /// `border` is the flow's border_graph(). All three must outlive this object.
  FlowRunner(const core::Flow& flow, const core::Graph& border, Runner& runner, PlanSource plans);

  /// The inputs must have the model's dtypes. The results are new, and share no memory with each other.
  std::vector<core::Tensor> run(std::span<const Input> inputs, Runner::Watcher* watcher = nullptr);
  std::vector<core::Tensor> run(std::span<const core::Tensor> inputs, Runner::Watcher* watcher = nullptr);

 private:
  /// What a slot holds. Nothing writes to it once it is there.
  struct Held : Input {
    core::Buffer owner{};  ///< empty for the caller's input, and for a row of a scan
  };
  using Shared = std::shared_ptr<const Held>;
  using Tensors = std::vector<Shared>;

  /// A stage's last plan, which it mostly needs again.
  struct Recent {
    core::Variant variant;
    std::shared_ptr<const Plan> plan;
  };

  static Shared allocate(core::TensorType type);
  /// The tensor itself if it has memory of its own that is not taken, and else a copy.
  Shared owned(const Shared& tensor, bool is_taken = false);
  const Shared& get(core::Slot slot) const;
  Tensors get(const core::Slots& slots) const;
  void set(const core::Slots& slots, Tensors tensors);
  /// The one element of a tensor.
  template <class Number>
  Number element_of(const Held& tensor);
  void measure(const core::Measure& measure, const Held& tensor);
  void bind_symbols(std::span<const Input> inputs);

  Tensors run_block(size_t index, Tensors inputs);
  Tensors run_step(const core::FlowStep& step);
  Tensors run_stage(const core::FlowStep& step);
  Tensors run_scan(const core::FlowStep& step);
  std::vector<core::Tensor> deliver(std::span<const Input> inputs, const Tensors& outputs);

  std::optional<std::vector<core::Buffer>> back_up_states();
  void restore_states(const std::optional<std::vector<core::Buffer>>& backup);

  const core::Flow& flow_;
  const core::Graph& border_;
  Runner& runner_;
  PlanSource plans_;
  std::vector<Recent> recent_;  ///< for each stage
  core::Variant wanted_;
  std::vector<Binding> stage_inputs_;
  std::vector<Binding> stage_outputs_;
  std::optional<core::Shapes> last_shapes_;
  core::Symbols last_symbols_;  ///< those that the last shapes gave

  // These belong to the call that is running.
  Tensors slots_;
  core::Symbols symbols_;
  Runner::Watcher* watcher_ = nullptr;
  bool has_changed_state_ = false;
};

}  // namespace ferrule::host
