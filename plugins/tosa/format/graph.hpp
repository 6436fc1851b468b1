// A TOSA graph in memory: what the visitors build, the file holds and the executor runs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ferrule/dtype.hpp"
#include "ferrule/plugin/status.hpp"
#include "tosa_generated.h"

namespace ferrule::tosa {

using wire::Op;
using wire::Type;
using Ints = std::vector<int64_t>;
using Bytes = std::vector<std::byte>;
using TensorId = size_t;

/// An operand that lists sizes is a constant tensor of the type SHAPE.
struct Tensor {
  std::string name;
  Type type = Type::UNKNOWN;
  Ints shape;
  bool is_constant = false;
  std::span<const std::byte> data{};  ///< as in the file
};

/// The attributes of all operators. Lists run from the outermost spatial axis in.
struct Attributes {
  Ints kernel{};
  Ints stride{};
  Ints dilation{};
  Ints pad{};   ///< before and after each axis
  Ints dims{};  ///< of TRANSPOSE
  int64_t axis = 0;
  Type accumulator = Type::UNKNOWN;
  double low = 0;
  double high = 0;
  bool ignores_nan = false;
  bool rounds = false;
  bool is_bilinear = false;
  bool scale32 = false;
  bool rounds_twice = false;
  bool per_channel = false;
  bool input_unsigned = false;
  bool output_unsigned = false;
};

struct Operation {
  Op op = Op::UNKNOWN;
  std::vector<TensorId> inputs;
  TensorId output = 0;
  Attributes attributes{};
  std::optional<uint32_t> debug_handle{};
};

/// Constants need no operation here, though they have one in the file.
struct Graph {
  std::deque<Tensor> tensors;
  std::vector<Operation> operations;  ///< in an order of execution
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;

  /// "CONV2D (conv1)"
  std::string describe(const Operation& operation) const;
};

/// Throws an Error, whose parts are streamed together, unless the rule holds.
template <class... Parts>
void rule(bool holds, const Parts&... broken) {
  if (!holds) throw Error(plugin::concatenate(broken...));
}

std::string name_of(Op op);
std::string name_of(Type type);
std::string text_of(const Ints& list);

constexpr bool is_float(Type type) { return type == Type::FP32 || type == Type::FP16 || type == Type::BF16; }
/// INT4 is held as int8, and INT48 and SHAPE as int64. Throws for the 8-bit floats.
DType dtype_of(Type type);
/// uint8 travels as INT8. Declines int64 and float64.
Type type_of(DType dtype);

int64_t element_count(std::span<const int64_t> shape);
size_t byte_count(Type type, int64_t count);

/// Between numbers and the elements of a file. A double holds every TOSA element exactly.
Bytes encode(Type type, std::span<const double> numbers);
std::vector<double> decode(Type type, std::span<const std::byte> data, int64_t count);

/// The elements of an integer constant. Throws if it is not a constant.
Ints integers_of(const Tensor& tensor);

}  // namespace ferrule::tosa
