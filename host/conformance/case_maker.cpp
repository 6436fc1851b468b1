#include "host/conformance/case_maker.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/data/check.hpp"
#include "core/graph/quantization.hpp"
#include "core/passes/passes.hpp"
#include "host/conformance/driver/protocol.hpp"

namespace ferrule::conformance {
namespace {

using core::Shape;
using core::Traced;

constexpr std::array<Pattern, kThemeCount> kThemes{Pattern::kSmall,     Pattern::kOutliers, Pattern::kZeroRegion,
                                                   Pattern::kWhole,     Pattern::kSmall,    Pattern::kLargeMean,
                                                   Pattern::kNearRange, Pattern::kLoneNan};

int64_t draw_integer(Pattern pattern, DType dtype, std::mt19937_64& random) {
  if (dtype == DType::kBool) return static_cast<int64_t>(random() % 2);
  // Storing cuts these down to any value of the dtype.
  if (pattern == Pattern::kSpecial) return static_cast<int64_t>(random());
  const int64_t limit = pattern == Pattern::kLarge ? 100 : 4;
  return static_cast<int64_t>(random() % (2 * limit + 1)) - (dtype == DType::kUInt8 ? 0 : limit);
}

std::string text_of(const core::Graph& graph, const core::Argument& argument) {
  const auto text = [&]<class T>(const T& held) -> std::string {
    if constexpr (std::is_same_v<T, core::None>) {
      return "None";
    } else if constexpr (std::is_same_v<T, core::ValueId>) {
      return graph[held].name;
    } else if constexpr (std::is_same_v<T, core::ValueIds>) {
      std::vector<std::string> names(held.size());
      std::ranges::transform(held, names.begin(), [&](core::ValueId id) { return graph[id].name; });
      return fmt::format("[{}]", fmt::join(names, ", "));
    } else {
      return fmt::format("{}", held);
    }
  };
  return std::visit(text, argument);
}

std::string text_of(const core::TensorType& type, const core::Buffer& buffer) {
  constexpr int64_t kShown = 8;
  std::vector<double> numbers(static_cast<size_t>(std::min(core::element_count(type.shape), kShown)));
  for (int64_t index = 0; index < std::ssize(numbers); ++index)
    numbers[index] = load_as<double>(type.dtype, buffer.data(), index);
  return fmt::format("{} {{{:.4g}{}}}", type.to_string(), fmt::join(numbers, ", "),
                     core::element_count(type.shape) > kShown ? ", ..." : "");
}

}  // namespace

CaseMaker::CaseMaker(Choices& choices, const PluginInfo& subject, DType dtype, bool is_quantized)
    : choices_(&choices),
      subject_(&subject),
      dtype_(dtype),
      is_quantized_(is_quantized),
      theme_(kThemes[choices.below(kThemeCount)]) {
  case_.graph.origins.add({"case", "", ""});
}

int64_t CaseMaker::size(int64_t limit) {
  static constexpr std::array<int64_t, 19> kSizes{1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 31, 32, 33, 64, 65};
  return kSizes[choose().below(std::ranges::upper_bound(kSizes, std::max<int64_t>(limit, 1)) - kSizes.begin())];
}

Shape CaseMaker::shape(int64_t lowest_rank, int64_t highest_rank) {
  Shape shape(static_cast<size_t>(choose().between(lowest_rank, highest_rank)), 1);
  if (shape.empty()) return shape;
  // Sizes are drawn from any dim on, as the first ones drawn get most of the room.
  const int64_t first = choose().below(std::ssize(shape));
  const int64_t long_dims = choose().below(4) == 0 ? 1 : std::ssize(shape);
  for (int64_t dim = 0; dim < long_dims; ++dim) {
    shape[(first + dim) % std::ssize(shape)] =
        size(std::min<int64_t>(3000 / core::element_count(shape) >> (long_dims - dim - 1), 65));
  }
  // Large enough to be split between threads, or empty.
  if (!is_calm_ && choose().one_in(16)) shape[first] *= 40000 / core::element_count(shape) + 1;
  if (!is_calm_ && choose().one_in(12)) shape[first] = 0;
  return shape;
}

Shape CaseMaker::narrower(Shape shape) {
  if (!choose().flag()) return shape;
  shape.erase(shape.begin(), shape.begin() + choose().between(0, std::ssize(shape)));
  for (int64_t& size : shape) size = choose().flag() ? 1 : size;
  return shape;
}

DimOrder CaseMaker::order(size_t rank) {
  DimOrder dims = contiguous_order(rank);
  const int64_t kind = rank < 2 ? 0 : choose().below(4);
  if (kind == 2) return channels_last_order(rank);
  for (int64_t place = 0; kind == 3 && place < std::ssize(dims); ++place)
    std::swap(dims[place], dims[choose().between(place, std::ssize(dims) - 1)]);
  return dims;
}

Pattern CaseMaker::pattern_for(Numbers numbers) {
  if (numbers == Numbers::kPositive) return Pattern::kPositive;
  if (is_calm_) return Pattern::kSmall;
  if (numbers == Numbers::kSmall) return theme_ == Pattern::kWhole ? theme_ : Pattern::kSmall;
  if (numbers == Numbers::kFinite) return is_near_range() ? Pattern::kNearRoot : theme_;
  if (theme_ == Pattern::kLoneNan) return Pattern::kSpecial;
  if (theme_ != Pattern::kSmall) return theme_;
  return choose().among({Pattern::kSmall, Pattern::kHalves, Pattern::kLarge, Pattern::kSpecial});
}

CaseMaker::Fill CaseMaker::fill_with(Numbers numbers, DType dtype) {
  const Pattern pattern = pattern_for(numbers);
  // A backend that computes float32 in less is given only numbers that it can hold.
  const DType precision = dtype == DType::kFloat32 ? subject_->precision : dtype;
  return [=, may_be_nan = subject_->propagates_nan](const core::Tensor& tensor, std::mt19937_64& random) {
    if (is_float(dtype)) return fill_floats(tensor, pattern, precision, may_be_nan, random);
    for (int64_t index = 0, count = core::element_count(tensor.type.shape); index < count; ++index) {
      const int64_t number = draw_integer(pattern, dtype, random);
      store_as(dtype, tensor.buffer.mutable_data(), index, numbers == Numbers::kPositive ? std::abs(number) : number);
    }
  };
}

Traced CaseMaker::add(const core::TensorType& type, bool is_constant, const Fill& fill) {
  constexpr int64_t kLargest = 200000;
  core::check(core::element_count(type.shape) <= kLargest, "the case is too large");
  const DimOrder dims = order(type.shape.size());
  std::mt19937_64 random(static_cast<uint64_t>(choose().below(1000)) * 1000 + case_.graph.values.size());
  const auto filled = [&] {
    core::Tensor tensor = core::Tensor::allocate(type);
    fill(tensor, random);
    return tensor;
  };
  core::Graph& graph = case_.graph;
  if (is_constant) {
    const core::ValueId constant = graph.add_constant(fmt::format("constant_{}", graph.values.size()), filled());
    graph[constant].order = dims;
    return builder_[constant];
  }
  for (std::vector<core::Tensor>& set : case_.inputs) set.push_back(filled());
  const Traced value =
      builder_[graph.inputs.emplace_back(graph.add_value(fmt::format("input_{}", graph.inputs.size()), type))];
  if (same_layout(type.shape, dims, graph[value].order)) return value;
  return value.call(core::kReorder, {core::Ints(dims.begin(), dims.end())});
}

Traced CaseMaker::operand(const Shape& shape, Numbers numbers, std::optional<DType> dtype) {
  const bool is_constant = choose().flag();
  if (!is_quantized_ || dtype == DType::kBool)
    return add({dtype.value_or(dtype_), shape}, is_constant, fill_with(numbers, dtype.value_or(dtype_)));
  return dequantized(shape, numbers, is_constant);
}

Traced CaseMaker::constant(const Shape& shape, Numbers numbers, DType dtype) {
  return add({dtype, shape}, true,
             is_float(dtype) || numbers != Numbers::kAny ? fill_with(numbers, dtype)
                                                         : fill_quantized(lowest_of(dtype), highest_of(dtype)));
}

Traced CaseMaker::dequantized(const Shape& shape, Numbers numbers, bool is_constant) {
  const std::vector<core::Argument> quantization = activation_quantization();
  const int64_t low = numbers == Numbers::kPositive ? std::get<int64_t>(quantization[1]) + 1 : lowest_of(dtype_);
  return add({dtype_, shape}, is_constant, fill_quantized(low, highest_of(dtype_)))
      .call(core::kDequantize, quantization);
}

CaseMaker::Fill CaseMaker::fill_quantized(int64_t low, int64_t high) const {
  if (!is_near_range()) return fill_between(low, high);
  return [=](const core::Tensor& tensor, std::mt19937_64& random) {
    for (int64_t index = 0, count = core::element_count(tensor.type.shape); index < count; ++index)
      store_as(tensor.type.dtype, tensor.buffer.mutable_data(), index, random() % 2 == 0 ? low : high);
  };
}

CaseMaker::Fill CaseMaker::fill_between(int64_t low, int64_t high) {
  return [=](const core::Tensor& tensor, std::mt19937_64& random) {
    for (int64_t index = 0, count = core::element_count(tensor.type.shape); index < count; ++index) {
      store_as(tensor.type.dtype, tensor.buffer.mutable_data(), index,
               low + static_cast<int64_t>(random() % static_cast<uint64_t>(high - low + 1)));
    }
  };
}

std::vector<core::Argument> CaseMaker::activation_quantization() {
  // Quantizers give some operators one scale throughout.
  if (!last_quantization_.empty() && !choose().flag()) return last_quantization_;
  const int64_t low = lowest_of(dtype_);
  const int64_t count = highest_of(dtype_) - low + 1;
  const double span = choose().among({2.3, 7.1, 19.0, 0.8});
  const int64_t middle = low + count / 2;
  const int64_t zero_point = dtype_ == DType::kInt16 ? 0 : choose().among({middle, low, middle + 37});
  return last_quantization_ = {span / static_cast<double>(count), zero_point, low, highest_of(dtype_), dtype_};
}

Traced CaseMaker::quantize(Traced real) {
  std::vector<core::Argument> quantization = activation_quantization();
  // This is what a ReLU or a clamp behind the operator comes to.
  if (choose().one_in(3)) {
    quantization[2] = quantization[1];
    quantization[3] = highest_of(dtype_) - choose().among({0, 20});
  }
  return real.call(core::kQuantize, quantization);
}

Traced CaseMaker::weight(const Shape& shape, int64_t axis) {
  if (!is_quantized_)
    return add({dtype_, shape}, has_constant_weights_ || choose().flag(), fill_with(Numbers::kSmall, dtype_));
  const DType dtype = dtype_ == DType::kUInt8 && choose().flag() ? DType::kUInt8 : DType::kInt8;
  const int64_t low = lowest_of(dtype);
  // Models for CPUs whose byte products saturate have weights of seven bits.
  const int64_t margin = choose().one_in(4) ? 64 : 0;
  const Traced stored = add({dtype, shape}, has_constant_weights_ || !choose().one_in(5),
                            fill_quantized(low + margin, low + 255 - margin));
  // The sums should neither vanish nor saturate.
  const double scale =
      0.01 * std::sqrt(static_cast<double>(shape[axis]) / static_cast<double>(core::element_count(shape) + 1));
  if (choose().flag())
    return stored.call(core::kDequantize, {scale, low + choose().among({128, 128, 120}), low, low + 255, dtype});
  const core::Tensor scales = core::Tensor::allocate({DType::kFloat32, {shape[axis]}});
  const core::Tensor zero_points = core::Tensor::allocate({DType::kInt64, {shape[axis]}});
  for (int64_t channel = 0; channel < shape[axis]; ++channel) {
    store_as(DType::kFloat32, scales.buffer.mutable_data(), channel,
             scale * (1 + 0.3 * static_cast<double>(channel % 5)));
    store_as(DType::kInt64, zero_points.buffer.mutable_data(), channel, low + 128);
  }
  return stored.call(core::kDequantizePerChannel,
                     {builder_.constant(scales), builder_.constant(zero_points), axis, low, low + 255, dtype});
}

Traced CaseMaker::parameter(int64_t channels, Numbers numbers) {
  if (!is_quantized_) return operand({channels}, numbers);
  return add({DType::kFloat32, {channels}}, true, fill_with(numbers, DType::kFloat32));
}

core::Argument CaseMaker::optional_parameter(int64_t channels) {
  // A bias would cover a small error in a window of zeros.
  if (choose().below(3) == 0 || theme_ == Pattern::kZeroRegion) return core::None{};
  return parameter(channels);
}

Traced CaseMaker::input(const Shape& shape, Numbers numbers) {
  if (is_quantized_) return dequantized(shape, numbers, false);
  return add({dtype_, shape}, false, fill_with(numbers, dtype_));
}

core::Argument CaseMaker::optional_operand(const Shape& shape) {
  if (choose().below(3) == 0) return core::None{};
  return operand(shape, Numbers::kSmall);
}

Traced CaseMaker::indices(const Shape& shape, int64_t limit) {
  core::check(limit > 0, "there is nothing to index");
  const DType dtype = choose().among({DType::kInt64, DType::kInt32});
  return add({dtype, shape}, choose().flag(), fill_between(0, limit - 1));
}

Case CaseMaker::finish(const core::ValueIds& outputs, int depth) && {
  core::Graph& graph = case_.graph;
  for (const core::ValueId output : outputs) {
    const DimOrder plain = contiguous_order(graph[output].order.size());
    graph.outputs.push_back(graph[output].order == plain
                                ? output
                                : builder_[output].call(core::kReorder, {core::Ints(plain.begin(), plain.end())}));
  }
  remove_dead_code(graph);
  // With a handle each, a failure to lower one node bans no other.
  for (core::Node& node : graph.nodes) {
    node.debug_handle = static_cast<uint32_t>(graph.origins.size());
    graph.origins.add({graph.name_of(node), node.op->name, ""});
  }
  case_.depth = depth;
  return std::move(case_);
}

std::string describe(const Case& test) {
  const core::Graph& graph = test.graph;
  std::vector<std::string> lines;
  lines.reserve(graph.values.size() + 1);
  for (size_t index = 0; index < graph.inputs.size(); ++index) {
    const core::Tensor& input = test.inputs[0][index];
    lines.push_back(fmt::format("{} = {}", graph[graph.inputs[index]].name, text_of(input.type, input.buffer)));
  }
  for (const core::Value& value : graph.values) {
    if (!value.constant) continue;
    const std::string order = std::ranges::is_sorted(value.order) ? "" : fmt::format(" in the order {}", value.order);
    lines.push_back(fmt::format("{} = {}{}", value.name, text_of(value.type, *value.constant), order));
  }
  for (const core::Node& node : graph.nodes) {
    std::vector<std::string> arguments;
    arguments.reserve(node.arguments.size());
    for (size_t index = 0; index < node.arguments.size(); ++index) {
      arguments.push_back(fmt::format("{}={}", node.op->parameters[index].name, text_of(graph, node.arguments[index])));
    }
    lines.push_back(fmt::format("{} = {}({}) -> {}", text_of(graph, node.outputs.front()), node.op->name,
                                fmt::join(arguments, ", "), graph[node.outputs.front()].type.to_string()));
  }
  lines.push_back("return " + text_of(graph, graph.outputs));
  return fmt::to_string(fmt::join(lines, "\n"));
}

}  // namespace ferrule::conformance
