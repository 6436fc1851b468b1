// Division that rounds, remainders, and the shifts that are such arithmetic on powers of two.
#include "core/operators/families.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

constexpr std::string_view kDivide = "aten.div.Tensor_mode";

Traced fmod(Traced left, Traced right) { return left.call("aten.fmod.Tensor", {right}); }

/// Whether the truncated quotient is one above the floored one.
Traced was_rounded_up(Traced rest, Traced divisor) { return differs(rest, 0) & differs(rest < 0, divisor < 0); }

/// Brings both operands to their promoted dtype, and 16-bit floats on to float32.
template <Traced (*Formula)(Traced, Traced), bool IsQuotient = false>
Results promoted(Call& call) {
  const DType dtype = operand_dtype(call);
  const Traced left = expect_number(call.builder().tensor_of(call["self"], dtype)).widened();
  const Traced right = call.builder().tensor_of(call["other"], IsQuotient ? factor_dtype(call, dtype) : dtype);
  return Formula(left, right.widened()).to(dtype);
}

Results on_numbers(Call& call) {
  const DType dtype = operand_dtype(call);
  const Shape shape = unify_operands(call, dtype);
  expect_number(call.self());
  return call.keep({dtype, shape});
}

Traced floored_remainder(Traced left, Traced right) {
  const Traced rest = fmod(left, right);
  return where(was_rounded_up(rest, right), rest + right, rest);
}

/// Floats go by the remainder, as Python's do: 1 // 0.1 is 9.
Traced floored_quotient(Traced left, Traced right) {
  const Traced rest = fmod(left, right);
  const Traced excess = was_rounded_up(rest, right).to(left.dtype());
  if (!is_float(left.dtype())) return left.call(kDivide, {right, "trunc"}) - excess;
  return where(equals(right, 0), left / right, ((left - rest) / right - excess).call("aten.round.default"));
}

Traced truncated_quotient(Traced left, Traced right) { return (left / right).call("aten.trunc.default"); }

/// Backends get integers, and the mode trunc. Dividing by zero is an error when the model runs.
Results divide(Call& call) {
  const std::string mode = call.get_or<std::string>("rounding_mode", "");
  if (mode == "floor") return promoted<floored_quotient, true>(call);
  check(mode.empty() || mode == "trunc", "there is no rounding mode called {}", mode);
  if (!mode.empty() && !is_float(operand_dtype(call))) return on_numbers(call);
  // Only by a single number does PyTorch truncate a quotient before it rounds it to 16 bits.
  const auto* divisor = std::get_if<ValueId>(&call["other"]);
  if (!mode.empty() && (divisor == nullptr || element_count(call.builder()[*divisor].shape()) == 1))
    return promoted<truncated_quotient, true>(call);
  const Traced quotient = call.builder().call("aten.div.Tensor", {call["self"], call["other"]});
  return mode.empty() ? quotient : quotient.call("aten.trunc.default");
}

Traced power_of_two(Traced exponent) { return exponent.builder().call("aten.pow.Tensor_Tensor", {2, exponent}); }

Traced shift_left(Traced bits, Traced count) { return bits * power_of_two(count); }

Traced shift_right(Traced bits, Traced count) {
  constexpr int kLongest = 62;
  const Traced places = count.to(DType::kInt64);
  const Traced shifted = floored_quotient(bits.to(DType::kInt64), power_of_two(clamp(places, 0, kLongest)));
  return where((places < 0) | (places > kLongest), where(bits < 0, -1, 0), shifted);
}

}  // namespace

std::vector<Row> division_operators() {
  constexpr const char* kBinary = "Operand self, Operand other";
  return {
      {kPrimitive, "aten.div.Tensor_mode", "Operand self, Operand other, str? rounding_mode", divide, kElementwise},
      {kPrimitive, "aten.fmod.Tensor", kBinary, on_numbers, kElementwise},
      {kSpelling, "aten.remainder.Tensor", kBinary, promoted<floored_remainder>},
      {kSpelling, "aten.floor_divide.default", kBinary, promoted<floored_quotient, true>},
      {kSpelling, "aten.bitwise_left_shift.Tensor", kBinary, promoted<shift_left>},
      {kSpelling, "aten.bitwise_right_shift.Tensor", kBinary, promoted<shift_right>},
  };
}

}  // namespace ferrule::core
