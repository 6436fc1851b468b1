#include <range/v3/view/transform.hpp>
#include <utility>

#include "core/check.hpp"
#include "host/api/access.hpp"
#include "host/session.hpp"

namespace ferrule {

struct Runner::Impl {
  explicit Impl(Program shared)
      : program(std::move(shared)),
        session(Access::impl(program)->plan()),
        inputs(program.inputs().size()),
        outputs(program.outputs().size()) {}

  void bind(const char* role, const std::vector<TensorInfo>& expected, std::span<const Tensor> given,
            std::vector<host::Binding>& bindings) const {
    if (given.size() != expected.size()) {
      core::fail("the model has {} {}{} ({}), but got {}", expected.size(), role, expected.size() == 1 ? "" : "s",
                 fmt::join(expected | ranges::views::transform(&TensorInfo::name), ", "), given.size());
    }
    for (size_t index = 0; index < given.size(); ++index) {
      const auto& [name, dtype, shape] = expected[index];
      const auto& [type, data, owner] = *Access::impl(given[index]);
      if (type.dtype != dtype || type.shape != shape) {
        const bool is_dynamic = type.shape != shape && Access::impl(program)->model().has_dynamic_dims;
        core::fail("the {} {} must be {}{}, but is {}{}", role, name, dtype, shape, type.to_string(),
                   is_dynamic ? "; a model with dynamic dims runs only at the shapes it was exported with" : "");
      }
      bindings[index] = {data, owner.has_value()};
    }
  }

  Program program;
  host::Session session;
  std::vector<host::Binding> inputs;
  std::vector<host::Binding> outputs;
};

Runner::Runner(const Program& program) : impl_(std::make_unique<Impl>(program)) {}
Runner::Runner(Runner&& other) noexcept = default;
Runner& Runner::operator=(Runner&& other) noexcept = default;
Runner::~Runner() = default;

std::vector<Tensor> Runner::run(std::span<const Tensor> inputs) {
  std::vector<Tensor> outputs;
  for (const TensorInfo& output : impl_->program.outputs()) {
    outputs.push_back(Access::make_tensor(core::Tensor::allocate({output.dtype, output.shape})));
  }
  run(inputs, outputs);
  return outputs;
}

void Runner::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  impl_->bind("input", impl_->program.inputs(), inputs, impl_->inputs);
  impl_->bind("output", impl_->program.outputs(), outputs, impl_->outputs);
  impl_->session.run(impl_->inputs, impl_->outputs);
}

void Runner::reset() { impl_->session.reset(); }
void Runner::cancel() { impl_->session.cancel(); }

}  // namespace ferrule
