#include "core/generic/input_shapes.hpp"

#include <algorithm>
#include <optional>

#include "core/data/check.hpp"
#include "core/formats/pt2/guards.hpp"

namespace ferrule::core {
namespace {

/// The values of symbols, and the input's size that each was taken from.
struct Binding {
  Symbols symbols;
  std::map<std::string, std::string> sources;
};

std::optional<std::string> unknown_in(const Symbolic& size, const Symbols& symbols) {
  try {
    size.at(symbols);
    return {};
  } catch (const UnknownSymbol& error) {
    return error.symbol;
  }
}

std::string dim_of(const std::string& input, size_t dim) { return fmt::format("dim {} of the input {}", dim, input); }

/// An input's size is a symbol, or linear in one that no other size gives away. Returns whether it bound any.
bool solve(const ExportedProgram& program, const std::string& input, const Shape& shape, Binding& binding) {
  const std::vector<Symbolic>& sizes = program.tensor(input).shape;
  check(program.tensor(input).problem.empty(), "input {}: {}", input, program.tensor(input).problem);
  check(shape.size() == sizes.size(), "the input {} must have {} dims, but has the shape {}", input, sizes.size(),
        shape);
  bool has_bound = false;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    const std::optional<std::string> symbol = unknown_in(sizes[dim], binding.symbols);
    if (!symbol) continue;
    Symbols trial = binding.symbols;
    trial[*symbol] = 1;
    if (unknown_in(sizes[dim], trial)) continue;
    const double at_one = sizes[dim].at(trial);
    trial[*symbol] = 2;
    const double slope = sizes[dim].at(trial) - at_one;
    binding.symbols[*symbol] = nearest_integer((static_cast<double>(shape[dim]) - at_one) / slope + 1);
    binding.sources[*symbol] = dim_of(input, dim);
    has_bound = true;
  }
  return has_bound;
}

void solve_all(const ExportedProgram& program, const std::map<std::string, Shape>& shapes, Binding& binding) {
  for (bool has_bound = true; has_bound;) {
    has_bound = false;
    for (const std::string& input : program.inputs) {
      if (shapes.contains(input)) has_bound |= solve(program, input, shapes.at(input), binding);
    }
  }
}

std::map<std::string, Shape> by_name(const ExportedProgram& program, const Shapes& shapes) {
  check(shapes.size() == program.inputs.size(), "the model has {} inputs, but got {}", program.inputs.size(),
        shapes.size());
  std::map<std::string, Shape> named;
  for (size_t index = 0; index < shapes.size(); ++index) named[program.inputs[index]] = shapes[index];
  return named;
}

/// Of a size that grows with each of its symbols. PyTorch traces as if no size were 0 or 1, but lets those through
/// where the size's own lower bound is at most 2.
SymbolRange range_of(const ExportedProgram& program, const Symbolic& size) {
  Symbols zeros;
  Symbols lowest;
  Symbols highest;
  while (const std::optional<std::string> symbol = unknown_in(size, lowest)) {
    const SymbolRange range = program.ranges.contains(*symbol) ? program.ranges.at(*symbol) : SymbolRange{};
    zeros[*symbol] = 0;
    lowest[*symbol] = range.minimum;
    highest[*symbol] = range.maximum;
  }
  const int64_t low = nearest_integer(size.at(size.at(lowest) > 2 ? lowest : zeros));
  const int64_t high = nearest_integer(size.at(highest));
  return {std::max<int64_t>(std::min(low, high), 0), std::max(low, high)};
}

void check_size(const ExportedProgram& program, const Symbolic& size, int64_t given, const std::string& what,
                const Binding& binding) {
  const int64_t wanted = nearest_integer(size.at(binding.symbols));
  if (size.expression.empty()) {
    check(given == wanted, "{} is {}, but was exported with the fixed size {}", what, given, wanted);
    return;
  }
  const auto [minimum, maximum] = range_of(program, size);
  check(given >= minimum, "{} is {}, but the model was exported for at least {}", what, given, minimum);
  check(given <= maximum, "{} is {}, but the model was exported for at most {}", what, given, maximum);
  if (given == wanted) return;
  const auto bound = binding.sources.find(unknown_in(size, {}).value_or(""));
  const std::string& source = bound == binding.sources.end() ? what : bound->second;
  check(source != what, "{} is {}, which the export does not allow; it allows {}", what, given, wanted);
  fail("{} is {}, but must be {} to fit {}", what, given, wanted, source);
}

}  // namespace

std::vector<FreeDim> free_dims_of(const ExportedProgram& program, const std::string& input) {
  std::vector<FreeDim> dims;
  const std::vector<Symbolic>& sizes = program.tensor(input).shape;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (!sizes[dim].expression.empty()) dims.push_back({dim, range_of(program, sizes[dim])});
  }
  return dims;
}

Shapes example_shapes(const ExportedProgram& program) {
  Shapes shapes;
  for (const std::string& input : program.inputs) {
    Shape& shape = shapes.emplace_back();
    for (const Symbolic& size : program.tensor(input).shape) shape.push_back(nearest_integer(size.example));
  }
  return shapes;
}

Symbols bind_symbols(const ExportedProgram& program, const Shapes& shapes) {
  Binding binding;
  solve_all(program, by_name(program, shapes), binding);
  for (size_t index = 0; index < shapes.size(); ++index) {
    const std::string& input = program.inputs[index];
    for (size_t dim = 0; dim < shapes[index].size(); ++dim) {
      check_size(program, program.tensor(input).shape[dim], shapes[index][dim], dim_of(input, dim), binding);
    }
  }
  check_guards(program, shapes, example_shapes(program));
  return binding.symbols;
}

Shapes complete_shapes(const ExportedProgram& program, const std::map<std::string, Shape>& named) {
  Binding binding;
  solve_all(program, named, binding);
  Binding example;
  solve_all(program, by_name(program, example_shapes(program)), example);
  binding.symbols.merge(example.symbols);
  Shapes shapes;
  for (const std::string& input : program.inputs)
    shapes.push_back(named.contains(input) ? named.at(input)
                                           : integers_at(program.tensor(input).shape, binding.symbols));
  return shapes;
}

}  // namespace ferrule::core
