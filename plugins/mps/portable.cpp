#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>
#include <utility>

#include "executors.hpp"
#include "kernels/simd/reduction.hpp"
#include "kernels/steps/elementwise.hpp"
#include "kernels/steps/layers.hpp"
#include "kernels/steps/movement.hpp"

namespace ferrule::mps {
namespace {

namespace loops = kernels::reference;
namespace steps = kernels::steps;
using kernels::TensorView;
using steps::Operand;

/// Turns one node into steps. The result may have any dtype that holds it.
class NodeSteps {
 public:
  NodeSteps(steps::StepList& list, std::vector<Operand> inputs, const Ints& result)
      : list_(list), inputs_(std::move(inputs)), x_(inputs_.front()), result_(result) {}

  Operand run(const wire::KindUnion& kind) {
    switch (kind.type) {
      case Kind::HardTanh: return clamp(kind.AsHardTanh()->min_value, kind.AsHardTanh()->max_value);
      case Kind::ReLU: return clamp(0, HUGE_VAL);
      case Kind::LeakyReLU:
        return floats([slope = static_cast<float>(kind.AsLeakyReLU()->negative_slope)](float x) {
          return x > 0 ? x : x * slope;
        });
      case Kind::GELU: return gelu(kind.AsGELU()->approximate);
      case Kind::Softmax: return softmax(kind.AsSoftmax()->dim, false);
      case Kind::LogSoftmax: return softmax(kind.AsLogSoftmax()->dim, true);
      case Kind::Unary: return unary(kind.AsUnary()->function);
      case Kind::Binary: return binary(kind.AsBinary()->function);
      case Kind::Select: return select(list_, x_, inputs_[1], inputs_[2]);
      case Kind::Cast: return x_;
      case Kind::MatMul: return multiply_matrices(list_, x_, inputs_[1]);
      case Kind::Convolution: return convolution(*kind.AsConvolution());
      case Kind::Pool: return pooling(*kind.AsPool());
      case Kind::Resize:
        return resize(resize(converted(list_, x_, DType::kFloat32), 2, *kind.AsResize()), 3, *kind.AsResize());
      case Kind::BatchNorm: return batch_norm(kind.AsBatchNorm()->epsilon);
      case Kind::LayerNorm: return layer_norm(*kind.AsLayerNorm());
      case Kind::Reduce: return reduction(*kind.AsReduce());
      case Kind::CumulativeSum:
        return list_.add({x_}, steps::dense_view(x_.dtype(), result_),
                         [dim = kind.AsCumulativeSum()->dim](steps::Views from, const TensorView& to) {
                           loops::cumulative_sum(from[0], dim, to);
                         });
      case Kind::Reshape: return reshaped(list_, x_, result_);
      case Kind::Broadcast: return x_.with(x_.view.broadcast_to(steps::dense_view(x_.dtype(), result_)));
      case Kind::Transpose: return permuted(x_, kind.AsTranspose()->dims);
      case Kind::Slice:
        return x_.with(x_.view.sliced(kind.AsSlice()->dim, kind.AsSlice()->start, result_[kind.AsSlice()->dim],
                                      kind.AsSlice()->step));
      case Kind::Concat: return concatenate(list_, inputs_, kind.AsConcat()->dim);
      case Kind::Pad:
        return pad(list_, x_, scalar(list_, kind.AsPad()->value, x_.dtype()), kind.AsPad()->before, result_,
                   contiguous_order(result_.size()));
      case Kind::Gather: return pick(x_, kind.AsGather()->dim, inputs_[1]);
      case Kind::NONE: break;
    }
    throw Error("a node has no kind");
  }

 private:
  template <class Function>
  Operand floats(Function function) {
    return steps::map<float, float>(list_, {x_}, function);
  }
  Operand apply(float (*function)(float)) { return floats(function); }

  /// Integers are computed in 64 bits, and wrap to 32.
  template <class Function>
  Operand numbers(Function function) {
    const std::array operands{x_, inputs_.back()};
    using Result = std::conditional_t<std::is_same_v<decltype(function(0.0F, 0.0F)), bool>, bool, float>;
    if (is_float(x_.dtype())) return steps::map<Result, float, float>(list_, operands, function);
    return steps::map<int32_t, int32_t, int32_t>(list_, operands, [=](int64_t x, int64_t y) { return function(x, y); });
  }

  Operand clamp(double low, double high) {
    if (!is_float(x_.dtype()))
      return steps::map<double, double>(list_, {x_}, [=](double x) { return std::clamp(x, low, high); });
    return floats(
        [low = static_cast<float>(low), high = static_cast<float>(high)](float x) { return std::clamp(x, low, high); });
  }

  Operand gelu(wire::Approximation form) {
    if (form == wire::Approximation::none)
      return apply([](float x) { return x / 2 * (1 + std::erf(x / std::numbers::sqrt2_v<float>)); });
    return apply([](float x) {
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi_v<float>) * (x + 0.044715F * x * x * x)));
    });
  }

  Operand softmax(int64_t dim, bool is_log) {
    const Operand rows =
        in_order(list_, converted(list_, x_, DType::kFloat32), with_innermost(contiguous_order(result_.size()), dim));
    return list_.add({rows}, rows.view, [=, host = list_.host()](steps::Views from, const TensorView& to) {
      kernels::simd::softmax(host, is_log, to.element_count() / to.shape[dim], to.shape[dim], from[0].first<float>(),
                             to.first<float>());
    });
  }

  Operand unary(wire::UnaryFunction function) {
    using enum wire::UnaryFunction;
    switch (function) {
      case Absolute: return numbers([](auto x, auto) { return std::abs(x); });
      case Negative: return numbers([](auto x, auto) { return -x; });
      case Not: return steps::map<bool, bool>(list_, {x_}, std::logical_not());
      case Ceil: return apply([](float x) { return std::ceil(x); });
      case Floor: return apply([](float x) { return std::floor(x); });
      case Round: return apply([](float x) { return std::nearbyint(x); });
      case Truncate: return apply([](float x) { return std::trunc(x); });
      case Cos: return apply([](float x) { return std::cos(x); });
      case Sin: return apply([](float x) { return std::sin(x); });
      case Erf: return apply([](float x) { return std::erf(x); });
      case Exp: return apply([](float x) { return std::exp(x); });
      case Expm1: return apply([](float x) { return std::expm1(x); });
      case Log: return apply([](float x) { return std::log(x); });
      case Log1p: return apply([](float x) { return std::log1p(x); });
      case Sqrt: return apply([](float x) { return std::sqrt(x); });
      case Rsqrt: return apply([](float x) { return 1 / std::sqrt(x); });
      case Reciprocal: return apply([](float x) { return 1 / x; });
      case Sigmoid: return apply([](float x) { return 1 / (1 + std::exp(-x)); });
      case Tanh: return apply([](float x) { return std::tanh(x); });
    }
    throw Error("a function is unknown");
  }

  Operand binary(wire::BinaryFunction function) {
    using enum wire::BinaryFunction;
    switch (function) {
      case Add: return numbers(std::plus());
      case Subtract: return numbers(std::minus());
      case Multiply: return numbers(std::multiplies());
      case Maximum: return numbers([](auto x, auto y) { return loops::maximum(x, y); });
      case Minimum: return numbers([](auto x, auto y) { return loops::minimum(x, y); });
      case Divide: return map_floats(list_, std::divides(), x_, inputs_[1]);
      case Power: return map_floats(list_, [](float x, float y) { return std::pow(x, y); }, x_, inputs_[1]);
      case Equal: return numbers(std::equal_to());
      case NotEqual: return numbers(std::not_equal_to());
      case Greater: return numbers(std::greater());
      case GreaterEqual: return numbers(std::greater_equal());
      case Less: return numbers(std::less());
      case LessEqual: return numbers(std::less_equal());
      case And: return steps::map<bool, bool, bool>(list_, {x_, inputs_[1]}, std::logical_and());
      case Or: return steps::map<bool, bool, bool>(list_, {x_, inputs_[1]}, std::logical_or());
    }
    throw Error("a function is unknown");
  }

  Operand convolution(const wire::ConvolutionT& given) {
    kernels::Convolution geometry{{}, given.groups, given.transposed};
    for (size_t axis = 0; axis < 2; ++axis)
      geometry.axes.push_back({given.stride[axis], given.padding[axis], given.dilation[axis]});
    const Operand bias = inputs_.size() > 2
                             ? inputs_[2]
                             : list_.constant(std::vector<double>(result_[1]), DType::kFloat32, {result_[1]});
    return convolve(list_, geometry, x_, inputs_[1], bias, result_);
  }

  Operand pooling(const wire::PoolT& given) {
    const auto spans = [&](size_t axis) {
      return kernels::pool_spans({given.stride[axis], given.padding[axis], given.dilation[axis]}, given.kernel[axis],
                                 x_.view.shape[axis + 2], result_[axis + 2], false);
    };
    return pool(list_, {spans(0), spans(1), given.maximum, {}}, x_);
  }

  Operand pick(const Operand& values, int64_t dim, const Operand& indices) {
    Ints shape = values.shape();
    const Ints rows{element_count(std::span(shape).first(dim)), shape[dim],
                    element_count(std::span(shape).subspan(dim + 1))};
    shape[dim] = indices.view.shape[0];
    const Operand each =
        indices.with(indices.view.broadcast_to(steps::dense_view(DType::kInt32, {rows[0], shape[dim]})));
    return reshaped(list_, gather(list_, reshaped(list_, values, rows), each), shape);
  }

  Operand resize(const Operand& image, int64_t dim, const wire::ResizeT& given) {
    const int64_t count = result_[dim];
    if (image.view.shape[dim] == count) return image;
    const auto from = static_cast<double>(image.view.shape[dim]);
    const auto to = static_cast<double>(count);
    std::vector<double> below;
    std::vector<double> above;
    std::vector<double> shares;
    for (int64_t index = 0; index < count; ++index) {
      const auto pixel = static_cast<double>(index);
      const double at = given.align_corners ? pixel * (from - 1) / std::max(to - 1, 1.0)
                                            : std::clamp((pixel + 0.5) * from / to - 0.5, 0.0, from - 1);
      below.push_back(std::floor(given.bilinear ? at : at + 0.5));
      above.push_back(std::min(below.back() + 1, from - 1));
      shares.push_back(at - below.back());
    }
    const auto at = [&](const std::vector<double>& pixels) {
      return pick(image, dim, list_.constant(pixels, DType::kInt32, {count}));
    };
    if (!given.bilinear) return at(below);
    const Operand share = list_.constant(shares, DType::kFloat32, dim == 2 ? Ints{count, 1} : Ints{count});
    const Operand first = at(below);
    return map_floats(
        list_, [](float x, float y, float part) { return x * (1 - part) + y * part; }, first, at(above), share);
  }

  Operand batch_norm(float epsilon) {
    const auto normalize = [=](float x, float mean, float variance, float weight, float bias) {
      return (x - mean) / std::sqrt(variance + epsilon) * weight + bias;
    };
    return map_floats(list_, normalize, x_, inputs_[1], inputs_[2], inputs_[3], inputs_[4]);
  }

  Operand layer_norm(const wire::LayerNormT& given) {
    const int64_t length = element_count(std::span(result_).subspan(given.first_dim));
    const Operand rows = in_c_order(list_, converted(list_, x_, DType::kFloat32));
    const Operand normal =
        list_.add({rows}, rows.view,
                  [length, epsilon = given.epsilon, host = list_.host()](steps::Views from, const TensorView& to) {
                    kernels::simd::normalize(host, {length, epsilon, true, nullptr, nullptr},
                                             to.element_count() / length, from[0].first<float>(), to.first<float>());
                  });
    return map_floats(
        list_, [](float x, float weight, float bias) { return x * weight + bias; }, normal, inputs_[1], inputs_[2]);
  }

  Operand reduction(const wire::ReduceT& given) {
    using enum loops::Reduction;
    constexpr std::array kKinds{kSum, kSum, kMaximum, kMinimum, kIndexOfMaximum, kIndexOfMinimum};
    Operand reduced = is_float(x_.dtype()) ? converted(list_, x_, DType::kFloat32) : x_;
    for (const int64_t dim : given.dims)
      reduced = reduce(list_, kKinds.at(static_cast<size_t>(given.function)), reduced, dim);
    if (given.function != wire::Reduction::Mean) return reduced;
    const int64_t count = x_.view.element_count() / element_count(result_);
    return map_floats(list_, [count = static_cast<float>(count)](float sum) { return sum / count; }, reduced);
  }

  steps::StepList& list_;
  std::vector<Operand> inputs_;
  Operand x_;
  const Ints& result_;
};

}  // namespace

plugin::Executable run_portably(plugin::Host host, const std::shared_ptr<const LoadedGraph>& loaded) {
  const Graph& graph = loaded->graph;
  steps::StepList list(host);
  std::vector<Operand> operands(graph.tensors.size());
  for (size_t id = 0; id < operands.size(); ++id) {
    if (loaded->constants[id] != nullptr)
      operands[id] = list.constant(loaded->constants[id], dtype_of(*graph.tensors[id]), graph.tensors[id]->shape);
  }
  for (size_t index = 0; const TensorId id : graph.inputs)
    operands[id] = list.input(index++, dtype_of(*graph.tensors[id]), graph.tensors[id]->shape);
  for (const auto& node : graph.nodes) {
    std::vector<Operand> inputs;
    for (const TensorId id : node->inputs) inputs.push_back(operands[id]);
    const Tensor& result = *graph.tensors[node->output];
    host.check_memory(byte_count(result));
    list.set_label({wire::EnumNameKind(node->kind.type), node->debug_handle});
    operands[node->output] =
        converted(list, NodeSteps(list, std::move(inputs), result.shape).run(node->kind), dtype_of(result));
  }
  for (const TensorId id : graph.outputs) list.give(in_c_order(list, operands[id]));
  list.keep_alive(loaded);
  return std::move(list).finish();
}

}  // namespace ferrule::mps
