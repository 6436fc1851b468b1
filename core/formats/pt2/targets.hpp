// Finds the operator behind the name that PyTorch gave a node.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "core/graph/operator.hpp"

namespace ferrule::core {

struct Target {
  const Operator* op = nullptr;
  std::string written_argument{};  ///< "self" for `add_`, "out" for `add.out`
  bool is_copy_of_view = false;    ///< as `slice_copy` is
};

/// Throws the reason if Ferrule has no such operator.
Target find_target(const std::string& name, const OperatorTable& custom_operators);

/// ATen's second names, each with the usual one: {"absolute", "abs"}.
std::span<const std::pair<std::string_view, std::string_view>> synonyms();

}  // namespace ferrule::core
