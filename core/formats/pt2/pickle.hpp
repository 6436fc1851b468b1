#pragma once

#include <functional>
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

/// For a file that holds a tensor subclass: those of its attributes that are tensors. `check_class` gets its name
/// first. The other attributes may be objects of any class, and are passed over.
using ClassCheck = std::function<void(const std::string& name)>;
std::map<std::string, StoredTensor> read_saved_attributes(const Buffer& file, const ClassCheck& check_class);

}  // namespace ferrule::core
