#pragma once

#include <vector>

#include "core/tensor.hpp"

namespace ferrule::core {

/// Returns the tensors in a torch.save file, flattened in order. The pickle is read as data: it may hold numbers,
/// strings, tuples, lists, dicts and tensors, and anything else is an error.
std::vector<Tensor> read_saved_tensors(const Buffer& file);

}  // namespace ferrule::core
