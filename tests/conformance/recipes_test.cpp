#include "host/conformance/recipes.hpp"

#include <gtest/gtest.h>

#include "core/passes/passes.hpp"
#include "host/compiler/lowering.hpp"
#include "host/conformance/cases.hpp"
#include "host/inspect/error_bounds.hpp"
#include "support/graphs.hpp"

namespace ferrule::conformance {
namespace {

/// What `ferrule ops --signatures` says of each argument.
void expect_signature_holds(const core::Node& node) {
  constexpr std::array kTypes{"?",          "bool",  "int",     "float",  "str",
                              "ScalarType", "int[]", "float[]", "Tensor", "Tensor[]"};
  for (size_t position = 0; position < node.arguments.size(); ++position) {
    const std::string listed = node.op->parameters[position].type_for_visitors();
    const std::string actual = kTypes.at(node.arguments[position].index());
    const bool is_number = actual == "bool" || actual == "int" || actual == "float";
    EXPECT_TRUE(listed == actual || listed == actual + '?' || (actual == "?" && listed.ends_with('?')) ||
                (is_number && listed.starts_with("Scalar")))
        << node.op->name << ": " << listed << " is " << actual;
  }
}

TEST(Recipes, EveryOperatorThatABackendCanBeOfferedHasCasesThatReplay) {
  host::BackendSet backends(test::registry(), {});
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (const auto& [target, op] : core::builtin_operators()) {
    ASSERT_EQ(recipes().contains(target), op.kind != core::Operator::Kind::kSpelling) << target;
    if (!recipes().contains(target)) continue;
    const bool takes_integers = target.find("dequantize") != std::string::npos || target == "ferrule.lookup.default" ||
                                target == "aten.bitwise_and.Tensor" || target == "aten.div.Tensor_mode";
    const std::string group =
        target + (target.starts_with("aten.logical") || target == "aten.nonzero_static.default" ? "/bool"
                  : target == "ferrule.uniform.default"                                         ? "/int64"
                  : target == "ferrule.linear_algebra.default"                                  ? "/float64"
                  : target == "ferrule.unpack_int4.default"                                     ? "/uint8"
                  : takes_integers                                                              ? "/int8"
                                                                                                : "/float32");
    int made = 0;
    for (int draw = 0; draw < 100; ++draw) {
      Choices choices(random);
      const std::optional<Case> test = make_case(group, choices, {}, {});
      if (!test) continue;
      ++made;
      validate(test->graph);
      for (const core::Node& node : test->graph.nodes) expect_signature_holds(node);
      // Its decomposition must be fit for a program file too.
      validate(lower(test->graph, backends, {.backends = {"reference"}}).lowering->graph);
      core::Graph bounded = test->graph;
      EXPECT_NO_THROW(host::append_error_bounds(bounded, host::Rounding::of(DType::kFloat16), DType::kFloat16));
      Choices again(choices.made());
      EXPECT_EQ(describe(make_case(group, again, {}, {}).value_or(Case{})), describe(*test));
    }
    EXPECT_GE(made, 5) << group;
  }
}

}  // namespace
}  // namespace ferrule::conformance
