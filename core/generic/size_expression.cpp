#include "core/generic/size_expression.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <functional>
#include <numeric>
#include <optional>
#include <vector>

#include "core/data/check.hpp"
#include "core/data/limits.hpp"

namespace ferrule::core {
namespace {

/// With more than two arguments it is applied from left to right, and with one the second is 0.
struct Function {
  std::string_view names;  ///< SymPy's and Python's, each between spaces
  double (*apply)(double, double);
  bool is_unary = false;
};

constexpr double truth(bool holds) { return holds ? 1 : 0; }

template <class Operation>
double on_bits(double x, double y) {
  return static_cast<double>(Operation()(nearest_integer(x), nearest_integer(y)));
}

constexpr auto kFunctions = std::to_array<Function>({
    {" Add + ", [](double x, double y) { return x + y; }},
    {" - ", [](double x, double y) { return x - y; }},
    {" Mul * ", [](double x, double y) { return x * y; }},
    {" Rational FloatTrueDiv IntTrueDiv / ", [](double x, double y) { return x / y; }},
    {" FloorDiv CleanDiv // ", [](double x, double y) { return std::floor(x / y); }},
    {" CeilDiv ", [](double x, double y) { return std::ceil(x / y); }},
    {" Mod PythonMod % ", [](double x, double y) { return x - y * std::floor(x / y); }},
    {" Pow PowByNatural FloatPow ** ", [](double x, double y) { return std::pow(x, y); }},
    {" Max max torch.sym_max ", [](double x, double y) { return std::max(x, y); }},
    {" Min min torch.sym_min ", [](double x, double y) { return std::min(x, y); }},
    {" Equality == ", [](double x, double y) { return truth(x == y); }},
    {" Unequality != ", [](double x, double y) { return truth(x != y); }},
    {" LessThan <= ", [](double x, double y) { return truth(x <= y); }},
    {" GreaterThan >= ", [](double x, double y) { return truth(x >= y); }},
    {" StrictLessThan < ", [](double x, double y) { return truth(x < y); }},
    {" StrictGreaterThan > ", [](double x, double y) { return truth(x > y); }},
    {" And and ", [](double x, double y) { return truth(x != 0 && y != 0); }},
    {" Or or ", [](double x, double y) { return truth(x != 0 || y != 0); }},
    {" BitwiseFn_bitwise_and & ", on_bits<std::bit_and<>>},
    {" BitwiseFn_bitwise_or | ", on_bits<std::bit_or<>>},
    {" BitwiseFn_bitwise_xor ^ ", on_bits<std::bit_xor<>>},
    {" LShift << ", [](double x, double y) { return x * std::exp2(y); }},
    {" RShift >> ", [](double x, double y) { return std::floor(x / std::exp2(y)); }},
    // A branch of a Piecewise is NaN unless it applies.
    {" ExprCondPair ", [](double x, double y) { return y != 0 ? x : NAN; }},
    {" Piecewise ", [](double x, double y) { return std::isnan(x) ? y : x; }},
    {" Not ", [](double x, double) { return truth(x == 0); }, true},
    {" Integer Float Identity ToFloat float torch.sym_float ", [](double x, double) { return x; }, true},
    {" Abs abs ", [](double x, double) { return std::abs(x); }, true},
    {" floor FloorToInt math.floor ", [](double x, double) { return std::floor(x); }, true},
    {" ceiling CeilToInt math.ceil ", [](double x, double) { return std::ceil(x); }, true},
    {" TruncToInt TruncToFloat int math.trunc ", [](double x, double) { return std::trunc(x); }, true},
    {" RoundToInt round ", [](double x, double) { return std::nearbyint(x); }, true},
    {" OpaqueUnaryFn_sqrt math.sqrt torch._sym_sqrt ", [](double x, double) { return std::sqrt(x); }, true},
    {" OpaqueUnaryFn_log2 math.log2 ", [](double x, double) { return std::log2(x); }, true},
});

struct Infix {
  std::string_view sign;
  int precedence;
};

constexpr int kNotPrecedence = 3;
constexpr int kComparisonPrecedence = 4;
constexpr int kNegationPrecedence = 11;
/// A sign stands before any that it starts with.
constexpr auto kInfixes = std::to_array<Infix>(
    {{"or", 1}, {"and", 2}, {"<<", 8}, {">>", 8}, {"==", 4}, {"!=", 4},  {"<=", 4}, {">=", 4},  {"<", 4},  {">", 4},
     {"|", 5},  {"^", 6},   {"&", 7},  {"+", 9},  {"-", 9},  {"**", 12}, {"*", 10}, {"//", 10}, {"/", 10}, {"%", 10}});

double call(std::string_view name, const std::vector<double>& arguments) {
  const std::string word = fmt::format(" {} ", name);
  const auto* function =
      std::ranges::find_if(kFunctions, [&](const Function& row) { return row.names.find(word) != std::string::npos; });
  check(function != kFunctions.end() && !arguments.empty(), "sizes computed with {} are not supported", name);
  if (function->is_unary) return function->apply(arguments.front(), 0);
  return std::accumulate(arguments.begin() + 1, arguments.end(), arguments.front(), function->apply);
}

bool is_alphanumeric(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0; }

class Evaluation {
 public:
  Evaluation(std::string_view text, const Symbols& symbols) : rest_(text), symbols_(&symbols) {}

  double whole() {
    const double value = expression(0);
    expect_that(rest_.empty());
    return value;
  }

 private:
  static void expect_that(bool holds) { check(holds, "a size expression is damaged or from an unknown PyTorch"); }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::string_view up_to(char end) {
    const std::string_view text = rest_.substr(0, rest_.find(end));
    expect_that(text.size() < rest_.size());
    rest_.remove_prefix(text.size() + 1);
    return text;
  }

  double expression(int precedence) {
    check(++depth_ <= kMaxExpressionDepth, "a size expression is past the limit of {} levels", kMaxExpressionDepth);
    double value = operand();
    std::optional<double> compared;  // In `a < b < c`, the second comparison starts from b.
    while (accept("")) {
      const auto* infix = std::ranges::find_if(kInfixes, [&](Infix row) { return rest_.starts_with(row.sign); });
      if (infix == kInfixes.end() || infix->precedence <= precedence) break;
      accept(infix->sign);
      // A power binds from the right.
      const double right = expression(infix->sign == "**" ? kNegationPrecedence : infix->precedence);
      const bool compares = infix->precedence == kComparisonPrecedence;
      value = compares && compared ? truth(value != 0 && call(infix->sign, {*compared, right}) != 0)
                                   : call(infix->sign, {value, right});
      compared = compares ? std::optional(right) : std::nullopt;
    }
    if (precedence == 0 && accept("if ")) {
      const bool holds = expression(0) != 0;
      expect_that(accept("else "));
      const double otherwise = expression(0);
      if (!holds) value = otherwise;
    }
    --depth_;
    return value;
  }

  double operand() {
    if (accept("not ")) return truth(expression(kNotPrecedence) == 0);
    if (accept("-")) return -expression(kNegationPrecedence);
    if (accept("(") || accept("'")) {
      const double value = expression(0);
      expect_that(accept(")") || accept("'"));
      return value;
    }
    if (accept("L[")) return input_size();
    if (accept("Symbol('")) {
      const std::string_view name = up_to('\'');
      up_to(')');
      return value_of(name);
    }
    if (accept("true") || accept("True")) return 1;
    if (accept("false") || accept("False")) return 0;
    if (accept("oo") || accept("int_oo")) return INFINITY;
    double number = 0;
    if (const auto [end, failure] = std::from_chars(rest_.begin(), rest_.end(), number); failure == std::errc()) {
      rest_.remove_prefix(end - rest_.begin());
      return number;
    }
    const std::string_view name = up_to('(');
    std::vector<double> arguments{expression(0)};
    while (accept(",")) {
      accept("precision=");
      arguments.push_back(expression(0));
    }
    expect_that(accept(")"));
    return call(name, arguments);
  }

  /// PyTorch names the input at `L['Pair'][0].first` pair_0_first.
  double input_size() {
    const std::string_view path = up_to('(');
    constexpr std::string_view kMethod = ".size";
    expect_that(path.ends_with(kMethod) && accept(")["));
    std::string name;
    for (const char letter : path.substr(0, path.size() - kMethod.size())) {
      if (letter != '\'' && letter != ']')
        name += is_alphanumeric(letter) ? static_cast<char>(std::tolower(letter)) : '_';
    }
    const int64_t dim = nearest_integer(expression(0));
    expect_that(accept("]"));
    return value_of(size_symbol(name, dim));
  }

  double value_of(std::string_view symbol) const {
    const auto found = symbols_->find(symbol);
    if (found == symbols_->end()) throw UnknownSymbol(std::string(symbol));
    return static_cast<double>(found->second);
  }

  std::string_view rest_;
  const Symbols* symbols_;
  int depth_ = 0;
};

}  // namespace

std::string size_symbol(std::string_view input, size_t dim) { return fmt::format("{}.size({})", input, dim); }

double evaluate(std::string_view expression, const Symbols& symbols) { return Evaluation(expression, symbols).whole(); }

int64_t nearest_integer(double number) {
  check(!std::isnan(number), "a size has no value at these input shapes");
  if (std::abs(number) < 0x1p63) return std::llround(number);
  return number < 0 ? INT64_MIN : INT64_MAX;
}

}  // namespace ferrule::core
