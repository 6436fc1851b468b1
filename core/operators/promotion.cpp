#include "core/operators/promotion.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "core/data/check.hpp"

namespace ferrule::core {
namespace {

int category_of(DType dtype) { return is_float(dtype) ? 2 : static_cast<int>(is_integer(dtype)); }

}  // namespace

DType promote(DType left, DType right) {
  const auto [low, high] = std::minmax(left, right);
  if (low == DType::kUInt8 && high == DType::kInt8) return DType::kInt16;
  if (low == DType::kFloat16 && high == DType::kBFloat16) return DType::kFloat32;
  return high;
}

DType promoted_dtype(const Graph& graph, std::initializer_list<Argument> operands) {
  // Tensors with dims outrank 0-d tensors, which outrank numbers. A lower rank counts only with a higher category.
  std::array<std::optional<DType>, 3> by_rank;
  const auto add = [&](size_t rank, DType dtype) { by_rank[rank] = promote(by_rank[rank].value_or(dtype), dtype); };
  for (const Argument& operand : operands) {
    if (const auto* id = std::get_if<ValueId>(&operand))
      add(graph[*id].type.shape.empty() ? 1 : 0, graph[*id].type.dtype);
    if (std::holds_alternative<bool>(operand)) add(2, DType::kBool);
    if (std::holds_alternative<int64_t>(operand)) add(2, DType::kInt64);
    if (std::holds_alternative<double>(operand)) add(2, DType::kFloat32);
  }
  DType result = DType::kBool;
  for (const std::optional<DType>& dtype : by_rank) {
    if (dtype && category_of(*dtype) > category_of(result)) result = *dtype;
  }
  return result;
}

DType operand_dtype(Call& call) {
  return promoted_dtype(call.builder().graph(), {call.arguments()[0], call.arguments()[1]});
}

DType factor_dtype(Call& call, DType promoted) {
  if (!is_16_bit_float(promoted)) return promoted;
  const Argument& factor = call.arguments()[1];
  if (const auto* id = std::get_if<ValueId>(&factor)) {
    const Traced tensor = call.builder()[*id];
    return element_count(tensor.shape()) == 1 && tensor.dtype() != promoted ? DType::kFloat32 : promoted;
  }
  const double number = number_of(factor);
  const bool is_exact = dispatch(promoted, [&]<class T>(T) { return convert<double>(convert<T>(number)) == number; });
  return is_exact ? promoted : DType::kFloat32;
}

Shape broadcast_shapes(const Shape& left, const Shape& right) {
  Shape result = left.size() >= right.size() ? left : right;
  const Shape& other = left.size() >= right.size() ? right : left;
  auto size = result.rbegin();
  for (auto other_size = other.rbegin(); other_size != other.rend(); ++other_size, ++size) {
    check(*size == *other_size || *size == 1 || *other_size == 1, "the shapes {} and {} do not broadcast", left, right);
    if (*size == 1) *size = *other_size;
  }
  return result;
}

Shape unify_operands(Call& call, DType dtype, size_t first, size_t count) {
  Shape shape;
  for (Argument& operand : std::span(call.arguments()).subspan(first, count)) {
    const Traced tensor = call.builder().tensor_of(operand, dtype);
    operand = tensor;
    shape = broadcast_shapes(shape, tensor.shape());
  }
  return shape;
}

Traced expect_float(Traced tensor) {
  check(is_float(tensor.dtype()), "needs a float tensor, not {}", tensor.dtype());
  return tensor;
}

Traced expect_index_list(Traced index) {
  check(index.rank() <= 1 && (index.dtype() == DType::kInt64 || index.dtype() == DType::kInt32),
        "the index must be a list of int32 or int64, not {}", index.type().to_string());
  return index;
}

Traced expect_number(Traced tensor) {
  check(tensor.dtype() != DType::kBool, "does not take a bool tensor");
  return tensor;
}

}  // namespace ferrule::core
