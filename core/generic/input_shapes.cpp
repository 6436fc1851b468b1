#include "core/generic/input_shapes.hpp"

#include <algorithm>
#include <optional>

#include "core/data/check.hpp"

namespace ferrule::core {
namespace {

/// One dim of one input.
struct InputDim {
  size_t input;
  size_t dim;

  bool operator==(const InputDim&) const = default;
};

/// Works out the symbols from the inputs' shapes.
class Solver {
 public:
  explicit Solver(const GenericGraph& graph)
      : symbols(graph.symbols.size()), sources(graph.symbols.size()), graph_(graph) {}

  /// `shape_of(input)` may be null.
  template <class ShapeOf>
  void solve(const ShapeOf& shape_of) {
    for (bool has_bound = true; has_bound;) {
      has_bound = false;
      for (size_t input = 0; input < graph_.inputs.size(); ++input) {
        if (const Shape* shape = shape_of(input)) has_bound |= solve_input(input, *shape);
      }
    }
  }

  Symbols symbols;
  std::vector<std::optional<InputDim>> sources;  ///< the size that each symbol was taken from

 private:
  /// An input's size is a symbol, or linear in one that no other size gives away. Returns whether it bound any.
  bool solve_input(size_t input, const Shape& shape) {
    const GenericTensor& tensor = graph_[graph_.inputs[input].tensor];
    check(tensor.problem.empty(), "input {}: {}", tensor.name, tensor.problem);
    check(shape.size() == tensor.shape.size(), "the input {} must have {} dims, but has the shape {}", tensor.name,
          tensor.shape.size(), shape);
    bool has_bound = false;
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      const SizeExpression& size = graph_[tensor.shape[dim]];
      const std::optional<size_t> unknown = size.first_unknown(symbols);
      if (!unknown) continue;
      std::optional<double>& symbol = symbols[*unknown];
      symbol = 1;
      if (size.first_unknown(symbols)) {
        symbol.reset();
        continue;
      }
      const double at_one = size.at(symbols);
      symbol = 2;
      const double slope = size.at(symbols) - at_one;
      symbol = static_cast<double>(nearest_integer((static_cast<double>(shape[dim]) - at_one) / slope + 1));
      sources[*unknown] = {input, dim};
      has_bound = true;
    }
    return has_bound;
  }

  const GenericGraph& graph_;
};

/// The bounds of sizes that grow with each of their symbols.
class Ranges {
 public:
  explicit Ranges(const GenericGraph& graph) : zeros_(graph.symbols.size(), 0) {
    for (const auto& [minimum, maximum] : graph.symbols) {
      lowest_.emplace_back(static_cast<double>(minimum));
      highest_.emplace_back(static_cast<double>(maximum));
    }
  }

  /// PyTorch traces as if no size were 0 or 1, but lets those through where the size's own lower bound is at most 2.
  SymbolRange of(const SizeExpression& size) const {
    const int64_t low = nearest_integer(size.at(size.at(lowest_) > 2 ? lowest_ : zeros_));
    const int64_t high = nearest_integer(size.at(highest_));
    return {std::max<int64_t>(std::min(low, high), 0), std::max(low, high)};
  }

 private:
  Symbols zeros_;
  Symbols lowest_;
  Symbols highest_;
};

void check_size(const GenericGraph& graph, InputDim place, int64_t given, const Solver& solved, const Ranges& ranges) {
  const auto name_of = [&](InputDim dim) {
    const std::string& name = graph[graph.inputs[dim.input].tensor].name;
    return graph.inputs[dim.input].is_number ? "the input " + name
                                             : fmt::format("dim {} of the input {}", dim.dim, name);
  };
  const SizeExpression& size = graph[graph[graph.inputs[place.input].tensor].shape[place.dim]];
  const int64_t wanted = nearest_integer(size.at(solved.symbols));
  if (size.is_fixed()) {
    if (given != wanted) fail("{} is {}, but was exported with the fixed size {}", name_of(place), given, wanted);
    return;
  }
  const auto [minimum, maximum] = ranges.of(size);
  if (given < minimum) fail("{} is {}, but the model was exported for at least {}", name_of(place), given, minimum);
  if (given > maximum) fail("{} is {}, but the model was exported for at most {}", name_of(place), given, maximum);
  if (given == wanted) return;
  const std::optional<size_t> symbol = size.first_unknown(Symbols(graph.symbols.size()));
  const InputDim source = symbol ? solved.sources[*symbol].value_or(place) : place;
  check(source != place, "{} is {}, which the export does not allow; it allows {}", name_of(place), given, wanted);
  fail("{} is {}, but must be {} to fit {}", name_of(place), given, wanted, name_of(source));
}

}  // namespace

std::vector<std::vector<FreeDim>> free_dims_of(const GenericGraph& graph) {
  const Ranges ranges(graph);
  std::vector<std::vector<FreeDim>> all;
  for (const GenericInput& input : graph.inputs) {
    const SizeIds& shape = graph[input.tensor].shape;
    std::vector<FreeDim>& dims = all.emplace_back();
    for (size_t dim = 0; dim < shape.size() && !input.is_number; ++dim) {
      if (!graph[shape[dim]].is_fixed()) dims.push_back({dim, ranges.of(graph[shape[dim]])});
    }
  }
  return all;
}

bool has_free_dims(const GenericGraph& graph) {
  return std::ranges::any_of(graph.inputs, [&](const GenericInput& input) {
    return std::ranges::any_of(graph[input.tensor].shape, [&](SizeId size) { return !graph[size].is_fixed(); });
  });
}

Symbols bind_symbols(const GenericGraph& graph, const Shapes& shapes) {
  check(shapes.size() == graph.inputs.size(), "the model has {} inputs, but got {}", graph.inputs.size(),
        shapes.size());
  Solver solver(graph);
  solver.solve([&](size_t input) { return &shapes[input]; });
  const Ranges ranges(graph);
  for (size_t input = 0; input < shapes.size(); ++input) {
    for (size_t dim = 0; dim < shapes[input].size(); ++dim)
      check_size(graph, {input, dim}, shapes[input][dim], solver, ranges);
  }
  if (shapes == graph.exported_shapes) return solver.symbols;
  for (const auto& [holds, message] : graph.conditions) check(graph[holds].is_true_at(solver.symbols), "{}", message);
  return solver.symbols;
}

Shapes complete_shapes(const GenericGraph& graph, const std::map<size_t, Shape>& given) {
  Solver solver(graph);
  solver.solve([&](size_t input) { return given.contains(input) ? &given.at(input) : nullptr; });
  Solver exported(graph);
  exported.solve([&](size_t input) { return &graph.exported_shapes[input]; });
  for (size_t symbol = 0; symbol < graph.symbols.size(); ++symbol) {
    if (!solver.symbols[symbol]) solver.symbols[symbol] = exported.symbols[symbol];
  }
  Shapes shapes(graph.inputs.size());
  for (size_t input = 0; input < shapes.size(); ++input) {
    for (const SizeId size : graph[graph.inputs[input].tensor].shape)
      shapes[input].push_back(nearest_integer(graph[size].at(solver.symbols)));
  }
  for (const auto& [input, shape] : given) shapes[input] = shape;
  return shapes;
}

}  // namespace ferrule::core
