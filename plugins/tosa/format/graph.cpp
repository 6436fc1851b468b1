#include "format/graph.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

namespace ferrule::tosa {

std::string Graph::describe(const Operation& operation) const {
  return name_of(operation.op) + " (" + tensors[operation.output].name + ")";
}

std::string name_of(Op op) {
  return op <= Op::MAX ? wire::EnumNameOp(op) : fmt::format("operator {}", static_cast<uint32_t>(op));
}

std::string name_of(Type type) {
  return type <= Type::MAX ? wire::EnumNameType(type) : fmt::format("type {}", static_cast<uint32_t>(type));
}

std::string text_of(const Ints& list) { return fmt::to_string(list); }

DType dtype_of(Type type) {
  switch (type) {
    case Type::BOOL: return DType::kBool;
    case Type::INT4:
    case Type::INT8: return DType::kInt8;
    case Type::INT16: return DType::kInt16;
    case Type::INT32: return DType::kInt32;
    case Type::INT48:
    case Type::SHAPE: return DType::kInt64;
    case Type::FP32: return DType::kFloat32;
    case Type::FP16: return DType::kFloat16;
    case Type::BF16: return DType::kBFloat16;
    default: throw Error(name_of(type) + " is not supported");
  }
}

Type type_of(DType dtype) {
  for (const Type type : {Type::BOOL, Type::INT8, Type::INT16, Type::INT32, Type::FP32, Type::FP16, Type::BF16}) {
    if (dtype_of(type) == (dtype == DType::kUInt8 ? DType::kInt8 : dtype)) return type;
  }
  throw plugin::Declined(fmt::format("TOSA 1.0 has no {}", ferrule::name_of(dtype)));
}

int64_t element_count(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

size_t byte_count(Type type, int64_t count) {
  if (type == Type::INT4) return static_cast<size_t>((count + 1) / 2);
  return static_cast<size_t>(count) * (type == Type::INT48 ? 6 : size_of(dtype_of(type)));
}

Bytes encode(Type type, std::span<const double> numbers) {
  const size_t size = byte_count(type, 1);
  Bytes bytes(size * numbers.size());
  for (size_t index = 0; index < numbers.size(); ++index) {
    dispatch(dtype_of(type), [&]<class T>(T) {
      const T element = convert<T>(numbers[index]);
      std::memcpy(&bytes[index * size], &element, std::min(size, sizeof(element)));
    });
  }
  return bytes;
}

std::vector<double> decode(Type type, std::span<const std::byte> data, int64_t count) {
  rule(data.size() >= byte_count(type, count), "has ", data.size(), " bytes for ", count, " elements of ",
       name_of(type));
  const size_t size = byte_count(type, 1);
  std::vector<double> numbers(static_cast<size_t>(count));
  for (size_t index = 0; index < numbers.size(); ++index) {
    if (type == Type::INT4) {
      numbers[index] = static_cast<int8_t>(data[index / 2] << (index % 2 == 0 ? 4 : 0)) >> 4;
    } else if (is_float(type)) {
      alignas(float) std::array<std::byte, sizeof(float)> element{};
      std::memcpy(element.data(), &data[index * size], size);
      numbers[index] = load_as<double>(dtype_of(type), element.data(), 0);
    } else {
      // Into the top bytes, so that shifting down extends the sign.
      int64_t element = 0;
      std::memcpy(reinterpret_cast<std::byte*>(&element) + 8 - size, &data[index * size], size);
      numbers[index] = static_cast<double>(element >> (64 - 8 * size));
    }
  }
  return numbers;
}

Ints integers_of(const Tensor& tensor) {
  rule(tensor.is_constant, "the operand ", tensor.name, " must be a constant");
  Ints integers;
  for (const double number : decode(tensor.type, tensor.data, element_count(tensor.shape)))
    integers.push_back(convert<int64_t>(number));
  return integers;
}

}  // namespace ferrule::tosa
