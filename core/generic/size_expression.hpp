// A number that follows from a model's free dims, such as `2 * s0 + 1`, in postfix form.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ferrule::core {

/// A .frl stores these codes, so new ones go at the end.
enum class SizeFunction : uint8_t {
  kNumber,
  kSymbol,
  // Of one argument.
  kNot,
  kNegate,
  kAbs,
  kFloor,
  kCeil,
  kTrunc,
  kRound,
  kSqrt,
  kLog2,
  // Of two.
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kCeilDivide,
  kModulo,
  kPower,
  kMaximum,
  kMinimum,
  kEqual,
  kUnequal,
  kAtMost,
  kAtLeast,
  kLess,
  kGreater,
  kAnd,
  kOr,
  kBitAnd,
  kBitOr,
  kBitXor,
  kShiftLeft,
  kShiftRight,
  kOnlyIf,     ///< the first if the second is true, and else NaN
  kOtherwise,  ///< the first unless it is NaN, and else the second
};

/// -1 if there is no such function.
int arity_of(SizeFunction function);

struct SizeTerm {
  SizeFunction function;
  double number = 0;  ///< of kNumber, or the index of a kSymbol
};

/// The value of each of a model's symbols. One that depends on a tensor's contents has none until that is computed.
using Symbols = std::vector<std::optional<double>>;

/// True is 1 and false 0. A double holds every size exactly.
struct SizeExpression {
  static SizeExpression of(double number) { return {{{SizeFunction::kNumber, number}}}; }

  bool is_fixed() const { return terms.size() == 1 && terms[0].function == SizeFunction::kNumber; }
  /// The symbol, if it is nothing else.
  std::optional<uint32_t> as_symbol() const {
    if (terms.size() != 1 || terms[0].function != SizeFunction::kSymbol) return {};
    return static_cast<uint32_t>(terms[0].number);
  }
  /// The first symbol in it that has no value.
  std::optional<size_t> first_unknown(const Symbols& symbols) const;
  /// Throws the problem, or if a symbol has no value.
  double at(const Symbols& symbols) const;
  /// False also if it has no value there.
  bool is_true_at(const Symbols& symbols) const;
  /// Throws unless it leaves one number, and reads only the first so many symbols.
  void validate(size_t symbol_count) const;

  std::vector<SizeTerm> terms;
  std::string problem{};  ///< why it could not be read, in which case it has no terms
};

/// The nearest integer that an int64 can hold.
int64_t nearest_integer(double number);

}  // namespace ferrule::core
