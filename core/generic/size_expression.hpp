// Evaluates what PyTorch records of free sizes: SymPy's text, such as `Add(Symbol('s0'), Integer(1))`, and the Python
// of its guards, such as `L['x'].size()[0] % 2 == 0`.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "ferrule/error.hpp"

namespace ferrule::core {

using Symbols = std::map<std::string, int64_t, std::less<>>;

struct UnknownSymbol : Error {
  explicit UnknownSymbol(std::string name)
      : Error("sizes and numbers that depend on a tensor's contents are not supported"), symbol(std::move(name)) {}
  std::string symbol;
};

/// The symbol by which a guard reads one size of an input.
std::string size_symbol(std::string_view input, size_t dim);

/// True is 1 and false 0. A double holds every size exactly.
double evaluate(std::string_view expression, const Symbols& symbols);

/// The nearest integer that an int64 can hold.
int64_t nearest_integer(double number);

}  // namespace ferrule::core
