// The authority on which operators a file can hold is _SYM_OPS in torch/_export/serde/serialize.py.
#include "core/formats/pt2/numbers.hpp"

#include <algorithm>
#include <array>

#include "core/data/check.hpp"

namespace ferrule::core {
namespace {

struct NumberOperator {
  enum class Gives : uint8_t { kSame, kFloat, kInteger };

  std::string_view name;
  std::string_view target;
  Gives gives = Gives::kSame;
};

constexpr std::string_view kChoice = "torch.sym_ite";

constexpr auto kNumberOperators = std::to_array<NumberOperator>({
    {"_operator.add", "aten.add.Tensor"},
    {"_operator.and_", "aten.bitwise_and.Tensor"},
    {"_operator.eq", "aten.eq.Tensor"},
    {"_operator.floordiv", "aten.floor_divide.default"},
    {"_operator.ge", "aten.ge.Tensor"},
    {"_operator.gt", "aten.gt.Tensor"},
    {"_operator.le", "aten.le.Tensor"},
    {"_operator.lshift", "aten.bitwise_left_shift.Tensor"},
    {"_operator.lt", "aten.lt.Tensor"},
    {"_operator.mod", "aten.remainder.Tensor"},
    {"_operator.mul", "aten.mul.Tensor"},
    {"_operator.ne", "aten.ne.Tensor"},
    {"_operator.neg", "aten.neg.default"},
    {"_operator.or_", "aten.bitwise_or.Tensor"},
    {"_operator.pos", "aten.alias.default"},
    {"_operator.pow", "aten.pow.Tensor_Tensor"},
    {"_operator.rshift", "aten.bitwise_right_shift.Tensor"},
    {"_operator.sub", "aten.sub.Tensor"},
    {"_operator.truediv", "aten.div.Tensor", NumberOperator::Gives::kFloat},
    {"math.trunc", "aten.alias.default", NumberOperator::Gives::kInteger},
    {"torch._sym_sqrt", "aten.sqrt.default", NumberOperator::Gives::kFloat},
    {"torch.sym_float", "aten.alias.default", NumberOperator::Gives::kFloat},
    {"torch.sym_int", "aten.alias.default", NumberOperator::Gives::kInteger},
    {kChoice, "aten.where.self"},
    {"torch.sym_max", "aten.maximum.default"},
    {"torch.sym_min", "aten.minimum.default"},
    {"torch.sym_not", "aten.logical_not.default"},
    {"torch.sym_sqrt", "aten.sqrt.default", NumberOperator::Gives::kFloat},
});

const NumberOperator* find_number_operator(std::string_view name) {
  const auto* found = std::ranges::find(kNumberOperators, name, &NumberOperator::name);
  return found == kNumberOperators.end() ? nullptr : found;
}

}  // namespace

Traced as_number(Traced tensor) {
  return tensor.view({}).to(is_float(tensor.dtype()) ? DType::kFloat64 : DType::kInt64);
}

bool is_number_operator(std::string_view target) { return find_number_operator(target) != nullptr; }

Traced call_number_operator(Builder& builder, std::string_view target,
                            const std::map<std::string, Argument>& operands) {
  using enum NumberOperator::Gives;
  const NumberOperator& op = *find_number_operator(target);
  const auto is_real = [&](const auto& entry) {
    const auto* tensor = std::get_if<ValueId>(&entry.second);
    return tensor != nullptr ? is_float(builder[*tensor].dtype()) : std::holds_alternative<double>(entry.second);
  };
  // Left to PyTorch's promotion, a float and an integer would give float32.
  const DType dtype = op.gives == kFloat || std::ranges::any_of(operands, is_real) ? DType::kFloat64 : DType::kInt64;
  std::vector<Argument> arguments;
  arguments.reserve(operands.size());
  for (const auto& [name, operand] : operands) arguments.emplace_back(builder.tensor_of(operand, dtype));
  if (target == kChoice) {
    // By their names, the condition is first and the value for false is second.
    check(arguments.size() == 3, "needs a condition and two numbers");
    arguments = {builder.tensor_of(operands.begin()->second, DType::kBool), arguments[2], arguments[1]};
  }
  const Traced result = builder.call(op.target, std::move(arguments));
  return op.gives == kInteger ? result.to(DType::kInt64) : result;
}

}  // namespace ferrule::core
