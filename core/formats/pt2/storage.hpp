// Weights as an archive holds them: views of storages, which several may share.
#pragma once

#include <map>
#include <string>

#include "core/program/model.hpp"

namespace ferrule::core {

struct StoredTensor {
  Tensor gather() const { return Tensor::gather(storage, type, strides, offset); }

  std::string storage_name;
  Buffer storage;
  TensorType type;
  Ints strides;
  int64_t offset = 0;
  bool is_constant = false;  ///< True if it was saved among the constants, apart from the state_dict.
};

/// Each state gets memory of its own, so a write would not show in another weight that shares elements with it. Throws
/// if the model reads such a weight. The weights are by path, and all have been gathered, so they fit their storages.
void check_states_are_apart(const Model& model, const std::map<std::string, StoredTensor>& weights);

}  // namespace ferrule::core
