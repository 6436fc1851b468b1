#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/formats/pt2/storage.hpp"

namespace ferrule::core {

/// Returns the tensors in a torch.save file, flattened in order. The pickle is read as data: it may hold numbers,
/// strings, tuples, lists, dicts and tensors, and anything else is an error.
std::vector<Tensor> read_saved_tensors(const Buffer& file);

/// Likewise, for a file that holds a state_dict.
std::map<std::string, StoredTensor> read_saved_dictionary(const Buffer& file);

}  // namespace ferrule::core
