#pragma once

#include <map>
#include <string>
#include <vector>

#include "host/conformance/case_maker.hpp"

namespace ferrule::conformance {

/// How to call one operator on a given first operand.
struct Recipe {
  /// Returns the arguments. Draw each choice in a statement of its own or inside braces: the order in which a
  /// function's arguments are evaluated is unspecified, and a case must be the same with every compiler.
  std::vector<core::Argument> (*arguments)(CaseMaker& maker, core::Traced first);
  int64_t lowest_rank = 0;
  int64_t highest_rank = 5;
  Numbers numbers = Numbers::kAny;
  /// Whether a small error in an input stays small. Only such operators go into multi-node cases.
  bool is_smooth = true;
  /// Whether it is certain which results a NaN reaches. A resize may or may not read a pixel whose weight is 0.
  bool has_sharp_windows = true;
};

/// The arguments of a ferrule.quantized_linear whose weight has so many groups in each column.
std::vector<core::Argument> quantized_linear_on(CaseMaker& maker, core::Traced x, int64_t columns, int64_t groups);

/// By target, for every primitive and composite operator.
const std::map<std::string, Recipe, std::less<>>& recipes();

}  // namespace ferrule::conformance
