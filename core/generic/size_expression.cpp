#include "core/generic/size_expression.hpp"

#include <algorithm>
#include <cmath>

#include "core/data/check.hpp"

namespace ferrule::core {
namespace {

constexpr double truth(bool holds) { return holds ? 1 : 0; }

/// A function of one argument ignores `y`.
double apply_function(SizeFunction function, double x, double y) {
  using enum SizeFunction;
  switch (function) {
    case kNumber:
    case kSymbol: break;
    case kNot: return truth(x == 0);
    case kNegate: return -x;
    case kAbs: return std::abs(x);
    case kFloor: return std::floor(x);
    case kCeil: return std::ceil(x);
    case kTrunc: return std::trunc(x);
    case kRound: return std::nearbyint(x);
    case kSqrt: return std::sqrt(x);
    case kLog2: return std::log2(x);
    case kAdd: return x + y;
    case kSubtract: return x - y;
    case kMultiply: return x * y;
    case kDivide: return x / y;
    case kFloorDivide: return std::floor(x / y);
    case kCeilDivide: return std::ceil(x / y);
    case kModulo: return x - y * std::floor(x / y);
    case kPower: return std::pow(x, y);
    case kMaximum: return std::max(x, y);
    case kMinimum: return std::min(x, y);
    case kEqual: return truth(x == y);
    case kUnequal: return truth(x != y);
    case kAtMost: return truth(x <= y);
    case kAtLeast: return truth(x >= y);
    case kLess: return truth(x < y);
    case kGreater: return truth(x > y);
    case kAnd: return truth(x != 0 && y != 0);
    case kOr: return truth(x != 0 || y != 0);
    case kBitAnd: return static_cast<double>(nearest_integer(x) & nearest_integer(y));
    case kBitOr: return static_cast<double>(nearest_integer(x) | nearest_integer(y));
    case kBitXor: return static_cast<double>(nearest_integer(x) ^ nearest_integer(y));
    case kShiftLeft: return x * std::exp2(y);
    case kShiftRight: return std::floor(x / std::exp2(y));
    case kOnlyIf: return y != 0 ? x : NAN;
    case kOtherwise: return std::isnan(x) ? y : x;
  }
  return NAN;
}

}  // namespace

int arity_of(SizeFunction function) {
  if (function > SizeFunction::kOtherwise) return -1;
  if (function >= SizeFunction::kAdd) return 2;
  return function >= SizeFunction::kNot ? 1 : 0;
}

std::optional<size_t> SizeExpression::first_unknown(const Symbols& symbols) const {
  for (const auto& [function, number] : terms) {
    if (function == SizeFunction::kSymbol && !symbols[static_cast<size_t>(number)]) return static_cast<size_t>(number);
  }
  return {};
}

double SizeExpression::at(const Symbols& symbols) const {
  if (is_fixed()) return terms[0].number;
  check(problem.empty(), "{}", problem);
  std::vector<double> stack;
  stack.reserve(terms.size());
  for (const auto& [function, number] : terms) {
    if (function == SizeFunction::kNumber) {
      stack.push_back(number);
    } else if (function == SizeFunction::kSymbol) {
      const std::optional<double>& value = symbols[static_cast<size_t>(number)];
      if (!value) fail("a size that nothing in the export defines is not supported");
      stack.push_back(*value);
    } else {
      const double last = stack.back();
      if (arity_of(function) == 2) stack.pop_back();
      stack.back() = apply_function(function, stack.back(), last);
    }
  }
  return stack.back();
}

bool SizeExpression::is_true_at(const Symbols& symbols) const try {
  const double value = at(symbols);
  return value != 0 && !std::isnan(value);
} catch (const Error&) {
  return false;
}

void SizeExpression::validate(size_t symbol_count) const {
  int64_t depth = 0;
  for (const auto& [function, number] : terms) {
    const int arity = arity_of(function);
    check(arity >= 0 && depth >= arity, "a size expression is malformed");
    check(function != SizeFunction::kSymbol || (number >= 0 && number < static_cast<double>(symbol_count)),
          "a size expression reads a symbol that is missing");
    depth += 1 - arity;
  }
  check(problem.empty() ? depth == 1 : terms.empty(), "a size expression is malformed");
}

int64_t nearest_integer(double number) {
  check(!std::isnan(number), "a size has no value at these input shapes");
  if (std::abs(number) < 0x1p63) return std::llround(number);
  return number < 0 ? INT64_MIN : INT64_MAX;
}

}  // namespace ferrule::core
