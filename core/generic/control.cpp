#include "core/generic/control.hpp"

#include <algorithm>
#include <vector>

#include "core/data/check.hpp"
#include "core/operators/builder.hpp"

namespace ferrule::core {
namespace {

const std::vector<Operator>& control_operators() {
  static const auto all = [] {
    std::vector<Operator> operators;
    for (const char* name : {"control.branch", "control.while", "control.scan", "control.enter", "control.yield",
                             "control.end", "control.measure"}) {
      operators.emplace_back(Operator::Kind::kSpelling, name, "Tensor[]? tensors, Tensor[]? rows, int symbol=0",
                             [](Call& /*call*/) -> Results { fail("control flow cannot stand here"); });
    }
    return operators;
  }();
  return all;
}

}  // namespace

const Operator& operator_of(Control control) { return control_operators()[static_cast<size_t>(control)]; }

std::optional<Control> control_of(const Operator* op) {
  const std::vector<Operator>& all = control_operators();
  const auto found = std::ranges::find(all, op, [](const Operator& entry) { return &entry; });
  return found == all.end() ? std::nullopt : std::optional(static_cast<Control>(found - all.begin()));
}

std::optional<Control> control_called(std::string_view name) {
  const auto found = std::ranges::find(control_operators(), name, &Operator::name);
  return found == control_operators().end() ? std::nullopt : control_of(&*found);
}

}  // namespace ferrule::core
