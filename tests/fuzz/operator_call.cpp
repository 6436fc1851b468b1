#include "fuzz/operator_call.hpp"

#include <array>
#include <cmath>

#include "core/data/check.hpp"
#include "core/operators/builder.hpp"

namespace ferrule::fuzz {
namespace {

using core::Argument;
using Type = core::Parameter::Type;

class Caller {
 public:
  Caller(core::Builder& builder, std::string_view choices) : builder_(&builder), choices_(choices) {}

  size_t below(size_t limit) {
    const size_t choice = choices_.empty() ? 0 : static_cast<uint8_t>(choices_.front()) % limit;
    choices_.remove_prefix(choices_.empty() ? 0 : 1);
    return choice;
  }

  template <class T>
  T among(std::initializer_list<T> options) {
    return options.begin()[below(options.size())];
  }

  Argument argument(const core::Parameter& parameter) {
    if ((parameter.default_value || parameter.is_optional) && below(2) == 0)
      return parameter.default_value.value_or(core::None{});
    switch (parameter.type) {
      case Type::kTensor: return tensor();
      case Type::kTensors: return list([&] { return below(8) == 7 ? core::kNoValue : tensor(); });
      case Type::kOperand: return below(2) == 0 ? tensor() : number();
      case Type::kScalar: return number();
      case Type::kBool: return below(2) == 1;
      case Type::kInt: return integer();
      case Type::kFloat: return real();
      case Type::kInts: return list([&] { return integer(); });
      case Type::kFloats: return list([&] { return real(); });
      case Type::kDType: return dtype();
      case Type::kString: break;
    }
    return among(
        {"sum",     "",      "mean",  "amax", "prod",  "same", "valid", "reflect", "circular",        "replicate",
         "tanh",    "floor", "trunc", "fro",  "ortho", "xy",   "ij,jk", "ii->i",   "...a,...b->b...", "a->aa",
         "ab->...c"});
  }

 private:
  template <class Make>
  auto list(const Make& make) -> std::vector<decltype(make())> {
    std::vector<decltype(make())> items(among({2, 1, 3, 4, 2, 1, 4, 0, 5, 6, 8, 9}));
    for (auto& item : items) item = make();
    return items;
  }

  int64_t large() {
    return among<int64_t>({255, 1 << 16, 1 << 22, INT32_MAX, int64_t{1} << 32, int64_t{1} << 39, INT64_MAX});
  }
  int64_t size() { return below(16) == 15 ? large() : among({2, 1, 3, 4, 2, 6, 8, 0}); }
  int64_t integer() {
    if (below(8) != 7) return among({1, 0, 2, -1, 3, 4, -2, -3});
    return below(2) == 0 ? large() : -large() - 1;
  }
  double real() { return among<double>({1, 0, 0.5, 2, -1, 1e-30, 1e9, -1e300, INFINITY, -INFINITY, NAN}); }
  Argument number() { return below(2) == 0 ? Argument(integer()) : real(); }
  DType dtype() {
    return below(2) == 0 ? among({DType::kFloat32, DType::kInt64}) : kDTypeTable[below(kDTypeTable.size())].dtype;
  }

  /// Most operators want tensors that are much like the one before.
  core::ValueId tensor() {
    core::Graph& graph = builder_->graph();
    if (below(3) == 2) last_.dtype = dtype();
    if (graph.values.empty() || below(2) == 1)
      last_.shape = below(8) == 7 ? core::Shape() : list([&] { return size(); });
    core::check_shape(last_.shape);
    if (below(3) == 2) return builder_->constant(small_numbers(last_));
    return graph.inputs.emplace_back(graph.add_value("input", last_));
  }

  core::Builder* builder_;
  std::string_view choices_;
  core::TensorType last_;
};

}  // namespace

OperatorCall operator_call_of(std::string_view input) {
  const size_t end = input.find('\n');
  const core::Operator* op = core::find_operator(input.substr(0, end));
  core::check(op != nullptr && end != std::string_view::npos, "there is no such operator");
  OperatorCall call;
  core::Graph& graph = call.model.graph;
  graph.origins.add({"call", op->name, ""});
  core::Builder builder(graph, 0, "call");
  Caller caller(builder, input.substr(end + 1));
  call.backend = caller.among({"cpu", "reference", "tosa", "mps", "xnnpack", "onednn"});
  builder.wants_all_results = caller.below(2) == 0;
  std::vector<Argument> arguments;
  arguments.reserve(op->parameters.size());
  for (const core::Parameter& parameter : op->parameters) arguments.push_back(caller.argument(parameter));
  graph.outputs = builder.call(*op, arguments);
  std::erase(graph.outputs, core::kNoValue);
  return call;
}

core::Tensor small_numbers(const core::TensorType& type) {
  core::Tensor tensor = core::Tensor::allocate(type);
  constexpr std::array kNumbers{0, 1, 0, 2, 1};
  for (int64_t at = 0, count = core::element_count(type.shape); at < count; ++at)
    store_as(type.dtype, tensor.buffer.mutable_data(), at, kNumbers[at % kNumbers.size()]);
  return tensor;
}

}  // namespace ferrule::fuzz
