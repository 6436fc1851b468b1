// Parses what PyTorch records of free sizes: SymPy's text, such as `Add(Symbol('s0'), Integer(1))`, and the Python of
// its guards, such as `L['x'].size()[0] % 2 == 0`.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "core/generic/size_expression.hpp"

namespace ferrule::core {

/// Says what the names in a text stand for. Each may throw.
struct SizeNames {
  std::function<size_t(std::string_view symbol)> index_of;
  /// PyTorch names the input at `L['Pair'][0].first` pair_0_first.
  std::function<const SizeExpression&(const std::string& input, int64_t dim)> size_of;
};

/// A text that cannot be read gives an expression with that problem, as the model may never need it.
SizeExpression parse_size(std::string_view text, const SizeNames& names);

}  // namespace ferrule::core
