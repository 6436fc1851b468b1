#include "core/formats/pt2/size_parser.hpp"

#include "support/expectations.hpp"

namespace ferrule::core {
namespace {

double value_of(std::string_view expression) {
  const SizeExpression six = SizeExpression::of(6);
  const auto size_of = [&](const std::string& input, int64_t dim) -> const SizeExpression& {
    EXPECT_EQ(std::pair(input, dim), (std::pair<std::string, int64_t>("pair_0_first", 1)));
    return six;
  };
  const SizeExpression size =
      parse_size(expression, {[](std::string_view name) -> size_t { return name == "s0" ? 0 : 1; }, size_of});
  size.validate(2);
  return size.at({7, std::nullopt});
}

TEST(SizeExpression, ReadsSymPy) {
  EXPECT_EQ(
      value_of("Add(FloorDiv(Mul(Integer(-1), Symbol('s0', positive=True, integer=True)), Integer(2)), Integer(1))"),
      -3);
  EXPECT_EQ(value_of("TruncToInt(Mul(Float('1.5', precision=53), ToFloat(Symbol('s0'))))"), 10);
  EXPECT_EQ(value_of("PythonMod(Integer(-1), Symbol('s0'))"), 6);
  EXPECT_EQ(
      value_of(
          "Piecewise(ExprCondPair(Integer(1), Equality(Symbol('s0'), Integer(1))), ExprCondPair(Integer(4), true))"),
      4);
  EXPECT_EQ(nearest_integer(value_of("Max(Integer(1), Integer(9223372036854775807), Integer(2))")), INT64_MAX);
}

TEST(SizeExpression, ReadsGuardsWithPythonsPrecedence) {
  EXPECT_EQ(value_of("1 + L['Pair'][0].first.size()[1] // 4 * 2 ** 3 - 2 - 1"), 6);
  EXPECT_EQ(value_of("not 1 > 2 and (0 or max(3, 4) != 3)"), 1);
  EXPECT_EQ(value_of("-2 ** 2"), -4);
  EXPECT_EQ(value_of("2 ** 3 ** 2"), 512);
  EXPECT_EQ(value_of("2 <= 7 <= 5"), 0);
  EXPECT_EQ(value_of("5 > 4 > 3"), 1);
  EXPECT_EQ(value_of("1 | 13 & 6 << 1 ^ 64 >> 1 + 1"), 29);
  EXPECT_EQ(value_of("(1 if 2 > 3 else 4 if 1 else 5) + 1"), 5);
}

TEST(SizeExpression, RefusesWhatItCannotEvaluate) {
  EXPECT_REFUSAL(value_of("Symbol('u0', integer=True)"), "nothing in the export defines");
  std::string nested = "1";
  for (int level = 0; level < 50; ++level) nested.insert(0, "0 < (").append(") < 2");
  EXPECT_REFUSAL(value_of(nested), "damaged");
  EXPECT_REFUSAL(value_of("Gamma(Integer(1))"), "Gamma");
  EXPECT_REFUSAL(value_of("Add(Integer(1), "), "damaged");
  EXPECT_REFUSAL(value_of(std::string(100'000, '(')), "the limit of 200 levels");
}

}  // namespace
}  // namespace ferrule::core
