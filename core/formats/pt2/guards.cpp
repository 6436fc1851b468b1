#include "core/formats/pt2/guards.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <cmath>
#include <optional>
#include <set>

#include "core/data/check.hpp"

namespace ferrule::core {
namespace {

/// PyTorch names an input after its parameter in lower case, so `X` and `x` cannot be told apart.
bool has_distinct_names(const RecordedCall& call) {
  std::set<std::string> names;
  for (const std::string& name : call.names) names.insert(boost::to_lower_copy(name));
  return names.size() == call.names.size();
}

/// A guard reads an input by its parameter, or after `strict=True` by its place among all the arguments' leaves.
Symbols sizes_for_guards(const ExportedProgram& program, const Shapes& shapes) {
  Symbols sizes;
  const auto define = [&](const std::string& name, const Shape& shape) {
    for (size_t dim = 0; dim < shape.size(); ++dim) sizes.emplace(size_symbol(name, dim), shape[dim]);
  };
  if (has_distinct_names(program.call)) {
    for (size_t input = 0; input < shapes.size(); ++input) define(program.inputs[input], shapes[input]);
  }
  for (size_t leaf = 0, input = 0; leaf < program.call.inputs.size() && input < shapes.size(); ++leaf) {
    if (std::holds_alternative<TensorName>(program.call.inputs[leaf]))
      define(fmt::format("flat_args_{}", leaf), shapes[input++]);
  }
  return sizes;
}

std::optional<bool> truth_of(const std::string& guard, const Symbols& sizes) try {
  const double value = evaluate(guard, sizes);
  return std::isnan(value) ? std::nullopt : std::optional(value != 0);
} catch (const Error&) {
  return {};
}

/// Other guards are about fixed arguments, or about how the caller's tensor lay in memory, which changes no result.
bool is_about_sizes(std::string_view guard) {
  const auto has = [&](std::string_view text) { return guard.find(text) != std::string_view::npos; };
  return (has(".size(") || has(".shape[")) && !has(".stride(") && !has(".storage_offset(");
}

}  // namespace

void check_guards(const ExportedProgram& program, const Shapes& shapes, const Shapes& exported) {
  if (program.guards.empty() || shapes == exported) return;
  const Symbols sizes = sizes_for_guards(program, shapes);
  const Symbols exported_sizes = sizes_for_guards(program, exported);
  for (const std::string& guard : program.guards) {
    if (!is_about_sizes(guard)) continue;
    // Every guard held for the export's own call, so one that seems not to has been misread.
    check(truth_of(guard, exported_sizes) == true,
          "the model was exported only for inputs with {}, which Ferrule cannot evaluate, so it runs only at the "
          "shapes {}",
          guard, fmt::join(exported, ", "));
    check(truth_of(guard, sizes) == true, "the model was exported only for inputs with {}", guard);
  }
}

}  // namespace ferrule::core
