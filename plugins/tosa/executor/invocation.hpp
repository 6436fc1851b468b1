// One operation on its way to becoming steps. Each function returns its result in any dtype that holds it exactly.
#pragma once

#include <vector>

#include "format/graph.hpp"
#include "kernels/steps/elementwise.hpp"
#include "kernels/steps/movement.hpp"

namespace ferrule::tosa {

namespace steps = kernels::steps;
using steps::Operand;

struct Invocation {
  steps::StepList& list;
  const Graph& graph;
  const Operation& operation;
  std::vector<Operand> inputs;

  Op op() const { return operation.op; }
  const Attributes& attributes() const { return operation.attributes; }
  const Tensor& tensor(size_t index) const { return graph.tensors[operation.inputs[index]]; }
  const Tensor& result() const { return graph.tensors[operation.output]; }
  Ints integers(size_t index) const { return integers_of(tensor(index)); }
  int32_t integer(size_t index) const { return static_cast<int32_t>(integers(index).front()); }
};

Operand run_elementwise(const Invocation& call);
Operand run_rescale(const Invocation& call);

Operand run_convolution(const Invocation& call);
Operand run_matrix_product(const Invocation& call);
Operand run_pool(const Invocation& call);
Operand run_reduction(const Invocation& call);
Operand run_resize(const Invocation& call);

}  // namespace ferrule::tosa
