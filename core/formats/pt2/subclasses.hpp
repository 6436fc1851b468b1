// Weights that are tensor subclasses, as torchao's quantize_ makes them. The graph does their arithmetic itself, and
// only takes their inner tensors out.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "core/formats/pt2/exported_program.hpp"
#include "core/formats/pt2/storage.hpp"

namespace ferrule::core {

/// The inner tensors in a subclass's torch.save file, by attribute. Throws, naming it, for a class that is not known.
std::map<std::string, StoredTensor> read_subclass(const Buffer& file);

/// Makes each inner tensor that the graph takes out a weight, at its owner's path and its attribute. `is_subclass` is
/// asked of paths.
void flatten_subclasses(ExportedProgram& program, const std::function<bool(const std::string&)>& is_subclass);

}  // namespace ferrule::core
