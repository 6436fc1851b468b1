// A mutation of a graph's JSON seldom gets past the first check of an operator's rule, so this calls the rules
// directly.
#pragma once

#include <string>
#include <string_view>

#include "core/program/model.hpp"

namespace ferrule::fuzz {

struct OperatorCall {
  core::Model model;
  std::string backend;
};

/// The first line names an operator. Each byte after it makes one choice, of which 0 is the plainest.
OperatorCall operator_call_of(std::string_view input);

/// 0, 1, 0, 2 and so on, which are also valid as indices.
core::Tensor small_numbers(const core::TensorType& type);

}  // namespace ferrule::fuzz
