// Which of a call's tensors may share memory.
#pragma once

#include <span>

#include "access.hpp"

namespace ferrule {

inline host::Address address_of(const Tensor& tensor) { return Access::impl(tensor)->binding.address(); }

/// The graph reads every input as it was before the call, where PyTorch would see a write through the other name. And
/// of two results in the same memory, one would be lost.
void check_overlaps(const core::Graph& graph, std::span<const Tensor> inputs, std::span<const Tensor> outputs);
void check_are_apart(const core::Graph& graph, std::span<const Tensor> outputs);

}  // namespace ferrule
