#include "core/formats/pt2/size_parser.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <map>
#include <span>

#include "core/data/check.hpp"
#include "core/data/limits.hpp"
#include "core/data/read_double.hpp"

namespace ferrule::core {
namespace {

using Function = SizeFunction;

/// By SymPy's name or Python's. A function of two takes any number of arguments, from left to right. kNumber marks
/// those that change no value.
Function function_called(std::string_view name) {
  using enum SizeFunction;
  static const std::vector<std::pair<Function, std::vector<std::string_view>>> rows{
      {kNumber, {"Integer", "Float", "Identity", "ToFloat", "float", "torch.sym_float"}},
      {kNot, {"Not"}},
      {kAbs, {"Abs", "abs"}},
      {kFloor, {"floor", "FloorToInt", "math.floor"}},
      {kCeil, {"ceiling", "CeilToInt", "math.ceil"}},
      {kTrunc, {"TruncToInt", "TruncToFloat", "int", "math.trunc"}},
      {kRound, {"RoundToInt", "round"}},
      {kSqrt, {"OpaqueUnaryFn_sqrt", "math.sqrt", "torch._sym_sqrt"}},
      {kLog2, {"OpaqueUnaryFn_log2", "math.log2"}},
      {kAdd, {"Add"}},
      {kMultiply, {"Mul"}},
      {kDivide, {"Rational", "FloatTrueDiv", "IntTrueDiv"}},
      {kFloorDivide, {"FloorDiv", "CleanDiv"}},
      {kCeilDivide, {"CeilDiv"}},
      {kModulo, {"Mod", "PythonMod"}},
      {kPower, {"Pow", "PowByNatural", "FloatPow"}},
      {kMaximum, {"Max", "max", "torch.sym_max"}},
      {kMinimum, {"Min", "min", "torch.sym_min"}},
      {kEqual, {"Equality"}},
      {kUnequal, {"Unequality"}},
      {kAtMost, {"LessThan"}},
      {kAtLeast, {"GreaterThan"}},
      {kLess, {"StrictLessThan"}},
      {kGreater, {"StrictGreaterThan"}},
      {kAnd, {"And"}},
      {kOr, {"Or"}},
      {kBitAnd, {"BitwiseFn_bitwise_and"}},
      {kBitOr, {"BitwiseFn_bitwise_or"}},
      {kBitXor, {"BitwiseFn_bitwise_xor"}},
      {kShiftLeft, {"LShift"}},
      {kShiftRight, {"RShift"}},
      {kOnlyIf, {"ExprCondPair"}},
      {kOtherwise, {"Piecewise"}},
  };
  for (const auto& [function, names] : rows) {
    if (std::ranges::count(names, name) > 0) return function;
  }
  fail("sizes computed with {} are not supported", name);
}

struct Infix {
  std::string_view sign;
  int precedence;
  Function function;
};

constexpr int kNotPrecedence = 3;
constexpr int kComparisonPrecedence = 4;
constexpr int kNegationPrecedence = 11;
/// A sign stands before any that it starts with.
constexpr auto kInfixes = std::to_array<Infix>({
    {"or", 1, Function::kOr},         {"and", 2, Function::kAnd},     {"<<", 8, Function::kShiftLeft},
    {">>", 8, Function::kShiftRight}, {"==", 4, Function::kEqual},    {"!=", 4, Function::kUnequal},
    {"<=", 4, Function::kAtMost},     {">=", 4, Function::kAtLeast},  {"<", 4, Function::kLess},
    {">", 4, Function::kGreater},     {"|", 5, Function::kBitOr},     {"^", 6, Function::kBitXor},
    {"&", 7, Function::kBitAnd},      {"+", 9, Function::kAdd},       {"-", 9, Function::kSubtract},
    {"**", 12, Function::kPower},     {"*", 10, Function::kMultiply}, {"//", 10, Function::kFloorDivide},
    {"/", 10, Function::kDivide},     {"%", 10, Function::kModulo},
});

class SizeParser {
 public:
  SizeParser(std::string_view text, const SizeNames& names)
      : rest_(text), most_terms_(2 * text.size()), names_(names) {}

  SizeExpression whole() && {
    expression(0);
    expect_that(rest_.empty());
    return {std::move(terms_)};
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

  void add(Function function, double number = 0) { terms_.push_back({function, number}); }

  /// Copies of copies could grow far beyond the text.
  void add_copy(std::span<const SizeTerm> terms) {
    expect_that(terms_.size() + terms.size() <= most_terms_);
    terms_.insert(terms_.end(), terms.begin(), terms.end());
  }

  void expression(int precedence) {
    check(++depth_ <= kMaxExpressionDepth, "a size expression is past the limit of {} levels", kMaxExpressionDepth);
    operand();
    std::vector<SizeTerm> compared;  // `a < b < c` means `a < b and b < c`.
    while (accept("")) {
      const auto* infix = std::ranges::find_if(kInfixes, [&](Infix row) { return rest_.starts_with(row.sign); });
      if (infix == kInfixes.end() || infix->precedence <= precedence) break;
      accept(infix->sign);
      const bool compares = infix->precedence == kComparisonPrecedence;
      const bool is_chained = compares && !compared.empty();
      if (is_chained) add_copy(compared);
      const auto right = std::ssize(terms_);
      // A power binds from the right.
      expression(infix->function == Function::kPower ? kNegationPrecedence : infix->precedence);
      compared.assign(compares ? terms_.begin() + right : terms_.end(), terms_.end());
      add(infix->function);
      if (is_chained) add(Function::kAnd);
    }
    if (precedence == 0 && accept("if ")) {
      expression(0);
      add(Function::kOnlyIf);
      expect_that(accept("else "));
      expression(0);
      add(Function::kOtherwise);
    }
    --depth_;
  }

  void operand() {
    if (accept("not ")) {
      expression(kNotPrecedence);
      return add(Function::kNot);
    }
    if (accept("-")) {
      expression(kNegationPrecedence);
      return add(Function::kNegate);
    }
    if (accept("(") || accept("'")) {
      expression(0);
      return expect_that(accept(")") || accept("'"));
    }
    if (accept("L[")) return input_size();
    if (accept("Symbol('")) {
      const std::string_view name = up_to('\'');
      up_to(')');
      return add(Function::kSymbol, static_cast<double>(names_.index_of(name)));
    }
    if (accept("true") || accept("True")) return add(Function::kNumber, 1);
    if (accept("false") || accept("False")) return add(Function::kNumber, 0);
    if (accept("oo") || accept("int_oo")) return add(Function::kNumber, INFINITY);
    if (const std::optional<double> number = read_double(rest_)) return add(Function::kNumber, *number);
    call(function_called(up_to('(')));
  }

  void call(Function function) {
    expression(0);
    if (arity_of(function) == 1) add(function);
    while (accept(",")) {
      if (accept("precision=")) {
        up_to(')');
        return;
      }
      expect_that(arity_of(function) == 2);
      expression(0);
      add(function);
    }
    expect_that(accept(")"));
  }

  /// An input without `.size()[dim]` is a number, which counts as its own dim 0.
  void input_size() {
    constexpr std::string_view kMethod = ".size(";
    size_t end = 0;
    for (bool is_quoted = false; end < rest_.size() && !rest_.substr(end).starts_with(kMethod); ++end) {
      is_quoted = is_quoted != (rest_[end] == '\'');
      if (!is_quoted && std::string_view(" (),+*/%-").find(rest_[end]) != std::string_view::npos) break;
    }
    const std::string_view path = rest_.substr(0, end);
    rest_.remove_prefix(path.size());
    std::string name;
    for (const char letter : path) {
      const auto code = static_cast<unsigned char>(letter);
      if (letter != '\'' && letter != ']')
        name += std::isalnum(code) != 0 ? static_cast<char>(std::tolower(code)) : '_';
    }
    int64_t dim = 0;
    if (accept(kMethod)) {
      expect_that(accept(")["));
      const std::string_view digits = up_to(']');
      expect_that(!digits.empty() && std::from_chars(digits.begin(), digits.end(), dim).ptr == digits.end());
    }
    const SizeExpression& size = names_.size_of(name, dim);
    check(size.problem.empty(), "{}", size.problem);
    add_copy(size.terms);
  }

  std::string_view rest_;
  size_t most_terms_;
  const SizeNames& names_;
  std::vector<SizeTerm> terms_;
  int depth_ = 0;
};

}  // namespace

SizeExpression parse_size(std::string_view text, const SizeNames& names) try {
  return SizeParser(text, names).whole();
} catch (const Error& error) {
  return {{}, error.what()};
}

}  // namespace ferrule::core
