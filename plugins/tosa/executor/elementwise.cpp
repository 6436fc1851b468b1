// Element-wise operators. Where the specification leaves a result open, such as an overflow, integers wrap.
#include <algorithm>
#include <bit>
#include <cmath>

#include "executor/invocation.hpp"
#include "kernels/reference/kernels.hpp"

namespace ferrule::tosa {
namespace {

namespace loops = kernels::reference;

Operand float_function(const Invocation& call, float (*function)(float)) {
  return map_floats(call.list, function, call.inputs[0]);
}

/// The function gets int64s, and its result wraps to the result's type.
template <class Function>
Operand integer_function(const Invocation& call, Function function) {
  const auto wide = [=](int64_t x, int64_t y) { return function(x, y); };
  return steps::map<int32_t, int32_t, int32_t>(call.list, {call.inputs[0], call.inputs[call.inputs.size() > 1 ? 1 : 0]},
                                               wide);
}

template <class Function>
Operand arithmetic(const Invocation& call, Function function) {
  if (!is_float(call.tensor(0).type)) return integer_function(call, function);
  return map_floats(call.list, function, call.inputs[0], call.inputs[1]);
}

template <class Function>
Operand comparison(const Invocation& call, Function function) {
  const std::array operands{call.inputs[0], call.inputs[1]};
  return is_float(call.tensor(0).type) ? steps::map<bool, float, float>(call.list, operands, function)
                                       : steps::map<bool, int32_t, int32_t>(call.list, operands, function);
}

Operand run_extreme(const Invocation& call) {
  return arithmetic(
      call, [is_maximum = call.op() == Op::MAXIMUM, ignores_nan = call.attributes().ignores_nan](auto x, auto y) {
        if (ignores_nan && (std::isnan(x) || std::isnan(y))) return std::isnan(x) ? y : x;
        return is_maximum ? loops::maximum(x, y) : loops::minimum(x, y);
      });
}

Operand run_multiply(const Invocation& call) {
  const int32_t shift = call.integer(2);
  if (shift == 0) return arithmetic(call, std::multiplies());
  // Half is added after all but the last shift, where it cannot overflow.
  return integer_function(call, [=](int64_t x, int64_t y) { return ((x * y >> (shift - 1)) + 1) >> 1; });
}

Operand run_shift(const Invocation& call) {
  const auto bits = static_cast<int64_t>(8 * byte_count(call.result().type, 1));
  return integer_function(call, [=, op = call.op(), rounds = call.attributes().rounds](int64_t x, int64_t shift) {
    shift &= bits - 1;
    if (op == Op::LOGICAL_LEFT_SHIFT) return x << shift;
    if (op == Op::LOGICAL_RIGHT_SHIFT) return (x & ((int64_t{1} << bits) - 1)) >> shift;
    return (x >> shift) + (rounds && shift > 0 ? x >> (shift - 1) & 1 : 0);
  });
}

Operand run_clamp(const Invocation& call) {
  const Attributes& given = call.attributes();
  const auto in_type = [&]<class T>(T) {
    const auto clamp = [low = convert<T>(given.low), high = convert<T>(given.high),
                        ignores_nan = given.ignores_nan](T x) {
      if (std::is_floating_point_v<T> && ignores_nan && std::isnan(x)) return low;
      const T raised = x < low ? low : x;
      return raised > high ? high : raised;
    };
    return steps::map<T, T>(call.list, {call.inputs[0]}, clamp);
  };
  if (is_float(call.result().type)) return in_type(float{});
  return call.result().type == Type::INT8 ? in_type(int8_t{}) : in_type(int16_t{});
}

Operand run_negate(const Invocation& call) {
  if (is_float(call.result().type)) return map_floats(call.list, std::negate(), call.inputs[0]);
  const DType dtype = dtype_of(call.result().type);
  const auto negate = [zero_points = int64_t{call.integer(1)} + call.integer(2), low = lowest_of(dtype),
                       high = highest_of(dtype)](int64_t x) { return std::clamp(zero_points - x, low, high); };
  return steps::map<int32_t, int32_t>(call.list, {call.inputs[0]}, negate);
}

Operand run_table(const Invocation& call) {
  const Ints table = call.integers(1);
  if (call.result().type == Type::INT8) {
    std::array<int8_t, 256> entries{};
    std::ranges::transform(table, entries.begin(), convert<int8_t, int64_t>);
    return steps::map<int8_t, int8_t>(call.list, {call.inputs[0]}, [=](int8_t x) { return entries[x + 128]; });
  }
  std::array<int16_t, 513> entries{};
  std::ranges::transform(table, entries.begin(), convert<int16_t, int64_t>);
  return steps::map<int32_t, int16_t>(call.list, {call.inputs[0]}, [=](int16_t x) {
    const int place = (x + 32768) >> 7;
    return entries[place] * 128 + (entries[place + 1] - entries[place]) * (x & 127);
  });
}

Operand run_cast(const Invocation& call) {
  const DType dtype = dtype_of(call.result().type);
  if (!is_float(call.tensor(0).type) || !is_integer(dtype)) return call.inputs[0];
  const auto round = [low = static_cast<double>(lowest_of(dtype)), high = static_cast<double>(highest_of(dtype))](
                         double x) { return std::isnan(x) ? 0 : std::clamp(std::nearbyint(x), low, high); };
  return steps::map<int32_t, float>(call.list, {call.inputs[0]}, round);
}

}  // namespace

Operand run_elementwise(const Invocation& call) {
  switch (call.op()) {
    case Op::ERF: return float_function(call, [](float x) { return std::erf(x); });
    case Op::SIGMOID: return float_function(call, [](float x) { return 1 / (1 + std::exp(-x)); });
    case Op::TANH: return float_function(call, [](float x) { return std::tanh(x); });
    case Op::CEIL: return float_function(call, [](float x) { return std::ceil(x); });
    case Op::FLOOR: return float_function(call, [](float x) { return std::floor(x); });
    case Op::COS: return float_function(call, [](float x) { return std::cos(x); });
    case Op::SIN: return float_function(call, [](float x) { return std::sin(x); });
    case Op::EXP: return float_function(call, [](float x) { return std::exp(x); });
    case Op::LOG: return float_function(call, [](float x) { return std::log(x); });
    case Op::RECIPROCAL: return float_function(call, [](float x) { return 1 / x; });
    case Op::RSQRT: return float_function(call, [](float x) { return 1 / std::sqrt(x); });
    case Op::POW:
      return map_floats(call.list, [](float x, float y) { return std::pow(x, y); }, call.inputs[0], call.inputs[1]);
    case Op::ABS:
      if (is_float(call.result().type)) return float_function(call, [](float x) { return std::abs(x); });
      return integer_function(call, [](int64_t x, int64_t) { return std::abs(x); });

    case Op::ADD: return arithmetic(call, std::plus());
    case Op::SUB: return arithmetic(call, std::minus());
    case Op::MUL: return run_multiply(call);
    case Op::MAXIMUM:
    case Op::MINIMUM: return run_extreme(call);
    case Op::INTDIV: return integer_function(call, [](int64_t x, int64_t y) { return y == 0 ? 0 : x / y; });
    case Op::ARITHMETIC_RIGHT_SHIFT:
    case Op::LOGICAL_LEFT_SHIFT:
    case Op::LOGICAL_RIGHT_SHIFT: return run_shift(call);
    case Op::BITWISE_AND:
    case Op::LOGICAL_AND: return integer_function(call, std::bit_and());
    case Op::BITWISE_OR:
    case Op::LOGICAL_OR: return integer_function(call, std::bit_or());
    case Op::BITWISE_XOR:
    case Op::LOGICAL_XOR: return integer_function(call, std::bit_xor());
    case Op::BITWISE_NOT: return integer_function(call, [](int64_t x, int64_t) { return ~x; });
    case Op::LOGICAL_NOT: return steps::map<bool, bool>(call.list, {call.inputs[0]}, std::logical_not());
    case Op::CLZ:
      return integer_function(call, [](int64_t x, int64_t) { return std::countl_zero(static_cast<uint32_t>(x)); });

    case Op::EQUAL: return comparison(call, std::equal_to());
    case Op::GREATER: return comparison(call, std::greater());
    case Op::GREATER_EQUAL: return comparison(call, std::greater_equal());
    case Op::SELECT: return select(call.list, call.inputs[0], call.inputs[1], call.inputs[2]);
    case Op::CLAMP: return run_clamp(call);
    case Op::NEGATE: return run_negate(call);
    case Op::TABLE: return run_table(call);
    case Op::CAST: return run_cast(call);
    default: throw Error(name_of(call.op()) + " has no implementation");
  }
}

Operand run_rescale(const Invocation& call) {
  const Attributes& given = call.attributes();
  const DType dtype = dtype_of(call.result().type);
  const auto mask_for = [](bool is_unsigned, DType type) { return is_unsigned ? 2 * highest_of(type) + 1 : -1; };
  const int64_t input_mask = mask_for(given.input_unsigned, call.inputs[0].dtype());
  const int64_t output_mask = mask_for(given.output_unsigned, dtype);
  const auto rescale = [input_mask, input_zero = call.integer(3) & input_mask,
                        output_zero = call.integer(4) & output_mask, low = given.output_unsigned ? 0 : lowest_of(dtype),
                        high = given.output_unsigned ? output_mask : highest_of(dtype),
                        extra = int64_t{given.rounds_twice ? 1 << 30 : 0}](int64_t stored, int64_t multiplier,
                                                                           int64_t shift) {
    const int64_t value = (stored & input_mask) - input_zero;
    int64_t half = int64_t{1} << (shift - 1);
    if (extra != 0 && shift > 31) half += value < 0 ? -extra : extra;
    return std::clamp((loops::add(loops::multiply(value, multiplier), half) >> shift) + output_zero, low, high);
  };
  const auto factors = [&](size_t index) {
    return given.per_channel ? call.inputs[index] : reshaped(call.list, call.inputs[index], {});
  };
  const std::array operands{call.inputs[0], factors(1), factors(2)};
  if (call.tensor(0).type == Type::INT48)
    return steps::map<int32_t, int64_t, int32_t, int32_t>(call.list, operands, rescale);
  if (dtype == DType::kInt8) return steps::map<int8_t, int32_t, int32_t, int32_t>(call.list, operands, rescale);
  return steps::map<int32_t, int32_t, int32_t, int32_t>(call.list, operands, rescale);
}

}  // namespace ferrule::tosa
