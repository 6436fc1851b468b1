// Element-wise primitives in any dtype. A stretch of each operand is gathered and converted where it must be, so that
// each function needs only one loop for each of a few types.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>

#include "../visitors.hpp"
#include "kernels/general/typed_step.hpp"
#include "kernels/general/vectorized.hpp"
#include "kernels/reference/kernels.hpp"
#include "kernels/simd/convert.hpp"
#include "kernels/simd/functions.hpp"

namespace ferrule::cpu {
namespace {

using kernels::reference::maximum;
using kernels::reference::minimum;

constexpr int64_t kMapStretch = 1024;
using Stretch = std::array<int64_t, kMapStretch>;  ///< room for any dtype
using MapInputs = std::array<const void*, 3>;

struct MapLoop {
  /// Returns false if it would divide an integer by zero.
  std::function<bool(const MapInputs& inputs, void* output, int64_t count)> run;
  DType dtype;  ///< of its operands and its result, but for those that are bools
};

template <class T>
constexpr DType kDTypeOf = std::is_same_v<T, float>     ? DType::kFloat32
                           : std::is_same_v<T, double>  ? DType::kFloat64
                           : std::is_same_v<T, int64_t> ? DType::kInt64
                           : std::is_same_v<T, int32_t> ? DType::kInt32
                                                        : DType::kBool;

/// A bool is a uint8_t here. The function takes as many operands as it likes.
template <class T, class Out = T, bool IsVectorized = true, class Function>
MapLoop loop_of(Function function) {
  return {[=](const MapInputs& inputs, void* output, int64_t count) {
            const auto loop = [=, x = static_cast<const T*>(inputs[0]), y = static_cast<const T*>(inputs[1])] {
              for (int64_t at = 0; at < count; ++at) {
                if constexpr (std::is_invocable_v<Function, T>) {
                  static_cast<Out*>(output)[at] = static_cast<Out>(function(x[at]));
                } else {
                  static_cast<Out*>(output)[at] = static_cast<Out>(function(x[at], y[at]));
                }
              }
            };
            if constexpr (IsVectorized) {
              kernels::vectorized(loop);
            } else {
              loop();
            }
            return true;
          },
          kDTypeOf<T>};
}

template <class T>
MapLoop choice_loop() {
  return {[](const MapInputs& inputs, void* output, int64_t count) {
            kernels::vectorized([=, flags = static_cast<const uint8_t*>(inputs[0]),
                                 x = static_cast<const T*>(inputs[1]), y = static_cast<const T*>(inputs[2])] {
              for (int64_t at = 0; at < count; ++at) {
                const T chosen = x[at];
                const T otherwise = y[at];
                static_cast<T*>(output)[at] = flags[at] != 0 ? chosen : otherwise;
              }
            });
            return true;
          },
          kDTypeOf<T>};
}

MapLoop pair_loop(void (*kernel)(const float*, const float*, float*, int64_t)) {
  return {[=](const MapInputs& inputs, void* output, int64_t count) {
            kernel(static_cast<const float*>(inputs[0]), static_cast<const float*>(inputs[1]),
                   static_cast<float*>(output), count);
            return true;
          },
          DType::kFloat32};
}

/// In float64 the remainder of floats is exact, unless the quotient has too many digits.
void remainders_of(const float* x, const float* y, float* results, int64_t count) {
  kernels::vectorized([=] {
    for (int64_t at = 0; at < count; ++at) {
      const double quotient = static_cast<double>(x[at]) / y[at];
      const double whole =
          std::abs(quotient) < 0x1p24 ? std::trunc(quotient) : std::numeric_limits<double>::quiet_NaN();
      results[at] = std::copysign(static_cast<float>(x[at] - whole * y[at]), x[at]);
    }
  });
  for (int64_t at = 0; at < count; ++at) {
    if (std::isnan(results[at])) results[at] = std::fmod(x[at], y[at]);
  }
}

template <class T>
MapLoop float_loop(std::string_view name) {
  if constexpr (std::is_same_v<T, float>) {
    return pair_loop(name == "fmod" ? remainders_of : name == "pow" ? simd::raise : simd::angles_of);
  } else {
    static const std::map<std::string_view, double (*)(double)> of_one{
        {"ceil", ceil},
        {"floor", floor},
        {"round", nearbyint},
        {"trunc", trunc},
        {"cos", cos},
        {"sin", sin},
        {"erf", erf},
        {"exp", exp},
        {"expm1", expm1},
        {"log", log},
        {"log1p", log1p},
        {"tanh", tanh},
        {"sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }}};
    static const std::map<std::string_view, double (*)(double, double)> of_two{
        {"pow", pow}, {"atan2", atan2}, {"fmod", fmod}};
    if (name == "div") return loop_of<T>([](T x, T y) { return x / y; });
    if (name == "sqrt") return loop_of<T>([](T x) { return std::sqrt(x); });
    return of_one.contains(name) ? loop_of<T, T, false>(of_one.at(name)) : loop_of<T, T, false>(of_two.at(name));
  }
}

template <class T>
MapLoop integer_loop(std::string_view name) {
  using Bits = std::make_unsigned_t<T>;
  if (name == "bitwise_and") return loop_of<T>([](T x, T y) { return x & y; });
  if (name == "pow") {
    return loop_of<T, T, false>([](T base, T exponent) {
      // The reciprocal truncates to 0 for every base but 1 and -1.
      Bits result = exponent >= 0 || base == 1 || base == -1 ? 1 : 0;
      for (Bits factor = base; exponent != 0; exponent /= 2, factor *= factor) result *= exponent % 2 != 0 ? factor : 1;
      return result;
    });
  }
  MapLoop loop =
      name == "div"
          ? loop_of<T, T, false>([](T x, T y) { return y == -1 ? static_cast<T>(0 - static_cast<Bits>(x)) : x / y; })
          : loop_of<T, T, false>([](T x, T y) { return y == -1 ? 0 : x % y; });
  loop.run = [divide = loop.run](const MapInputs& inputs, void* output, int64_t count) {
    return std::count(static_cast<const T*>(inputs[1]), static_cast<const T*>(inputs[1]) + count, 0) == 0 &&
           divide(inputs, output, count);
  };
  return loop;
}

/// What float32 chains do is left out for floats.
template <class T>
MapLoop number_loop(const Node& node, std::string_view name) {
  if (name == "where") return choice_loop<T>();
  if (name == "eq") return loop_of<T, uint8_t>([](T x, T y) { return x == y; });
  if (name == "ge") return loop_of<T, uint8_t>([](T x, T y) { return x >= y; });
  if (name == "gt") return loop_of<T, uint8_t>([](T x, T y) { return x > y; });
  if constexpr (!std::is_same_v<T, float>) {
    using Limits = std::numeric_limits<T>;
    using Wrapping = std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;
    if (name == "add") return loop_of<T>([](Wrapping x, Wrapping y) { return x + y; });
    if (name == "sub") return loop_of<T>([](Wrapping x, Wrapping y) { return x - y; });
    if (name == "mul") return loop_of<T>([](Wrapping x, Wrapping y) { return x * y; });
    if (name == "neg") return loop_of<T>([](Wrapping x) { return -x; });
    if (name == "abs")
      return loop_of<T>([](T x) { return std::signbit(x) ? -static_cast<Wrapping>(x) : static_cast<Wrapping>(x); });
    if (name == "maximum") return loop_of<T>([](T x, T y) { return maximum(x, y); });
    if (name == "minimum") return loop_of<T>([](T x, T y) { return minimum(x, y); });
    if (name == "clamp") {
      return loop_of<T>([low = node.number_or<T>("min", Limits::has_infinity ? -Limits::infinity() : Limits::lowest()),
                         high = node.number_or<T>("max", Limits::has_infinity ? Limits::infinity() : Limits::max())](
                            T x) { return minimum(maximum(x, low), high); });
    }
  }
  if constexpr (std::is_integral_v<T>) {
    return integer_loop<T>(name);
  } else {
    return float_loop<T>(name);
  }
}

MapLoop loop_for(const Node& node) {
  std::string_view name = node.target().substr(node.target().find('.') + 1);
  name = name.substr(0, name.find('.'));
  const DType dtype = node.dtype();
  if (name == "_to_copy") {
    return {[cast = kernels::cast_between(dtype, node.output().dtype())](const MapInputs& inputs, void* output,
                                                                         int64_t count) {
              cast(inputs[0], output, count);
              return true;
            },
            dtype};
  }
  if (name == "logical_and")
    return loop_of<uint8_t>([](uint8_t x, uint8_t y) { return (x != 0 ? 1 : 0) & (y != 0 ? 1 : 0); });
  if (name == "logical_or") return loop_of<uint8_t>([](uint8_t x, uint8_t y) { return (x | y) != 0; });
  if (name == "logical_not") return loop_of<uint8_t>([](uint8_t x) { return x == 0; });
  if (dtype == DType::kFloat64) return number_loop<double>(node, name);
  if (is_float(dtype)) return number_loop<float>(node, name);
  return dtype == DType::kInt64 ? number_loop<int64_t>(node, name) : number_loop<int32_t>(node, name);
}

void convert_stretch(DType from, const void* input, DType to, void* output, int64_t count) {
  if (to == DType::kFloat32) return simd::to_floats(from, input, count, static_cast<float*>(output));
  if (from == DType::kFloat32) return simd::from_floats(to, static_cast<const float*>(input), count, output);
  kernels::cast_between(from, to)(input, output, count);
}

struct MapOperand {
  template <class Bits>
  void gather(const void* tensor, int64_t begin, int64_t end, void* stretch) const {
    auto* to = static_cast<std::byte*>(stretch);
    walk.for_each_row(begin, end, [&, stride = walk.dims[0].strides[1]](const auto& offsets, int64_t length) {
      const auto* const from = static_cast<const std::byte*>(tensor) + offsets[1] * sizeof(Bits);
      Bits bits;
      std::memcpy(&bits, from, sizeof(bits));
      if (stride == 1) std::memcpy(to, from, length * sizeof(Bits));
      std::byte* const row = to;
      for (int64_t at = 0; stride == 0 && at < length; ++at) std::memcpy(row + at * sizeof(Bits), &bits, sizeof(Bits));
      for (int64_t at = 0; stride > 1 && at < length; ++at)
        std::memcpy(row + at * sizeof(Bits), from + at * stride * sizeof(Bits), sizeof(Bits));
      to += length * sizeof(Bits);
    });
  }

  /// The elements for the output's from `begin` to `end`, which may lie in either spare stretch.
  const void* read(const Call& call, int64_t begin, int64_t end, std::array<Stretch, 2>& spare) const {
    const void* elements = call.input<std::byte>(index) + begin * size_of(dtype);
    if (walk.rank > 1 || walk.dims[0].strides[1] != 1) {
      const size_t size = size_of(dtype);
      const auto of_size = size == 1   ? &MapOperand::gather<uint8_t>
                           : size == 2 ? &MapOperand::gather<uint16_t>
                           : size == 4 ? &MapOperand::gather<uint32_t>
                                       : &MapOperand::gather<uint64_t>;
      (this->*of_size)(call.input(index), begin, end, spare[0].data());
      elements = spare[0].data();
    }
    if (wanted == dtype) return elements;
    convert_stretch(dtype, elements, wanted, spare[1].data(), end - begin);
    return spare[1].data();
  }

  size_t index;
  DType dtype;
  DType wanted;
  simd::StridedLoop<2> walk;  ///< over the output, then this
  bool is_single;
};

}  // namespace

void visit_map(Visit& visit, const Node& node) {
  const MapLoop loop = loop_for(node);
  const Output output(visit, node.output(), elementwise_order(node));
  const bool is_cast = node.target() == "aten._to_copy.default";
  const bool chooses = node.target() == "aten.where.self";
  std::vector<MapOperand> operands;
  for (const FerruleArgument* argument : node.arguments()) {
    if (argument->kind != FERRULE_ARGUMENT_TENSOR) continue;
    const Value value(argument->value);
    const Input input(visit, value);
    operands.push_back({input.index, value.dtype(), chooses && operands.empty() ? DType::kBool : loop.dtype,
                        simd::StridedLoop<2>({output.view, input.view.broadcast_to(output.view)}),
                        value.element_count() == 1});
  }
  const DType dtype = output.view.dtype;
  const DType made = is_cast || (dtype == DType::kBool && !chooses) ? dtype : loop.dtype;
  visit.run([=, host = visit.host(), total = node.output().element_count()](const Call& call) {
    std::atomic<bool> has_failed = false;
    host.parallel_for(total, simd::kGrain, [&](int64_t first, int64_t last) {
      alignas(64) std::array<std::array<Stretch, 2>, 4> spare;
      MapInputs inputs{};
      for (int64_t begin = first; begin < last; begin += kMapStretch) {
        const int64_t end = std::min(begin + kMapStretch, last);
        for (size_t side = 0; side < operands.size(); ++side) {
          if (begin == first || !operands[side].is_single)
            inputs[side] = operands[side].read(call, begin, end, spare[side]);
        }
        void* const place = call.output<std::byte>() + begin * size_of(dtype);
        if (!loop.run(inputs, made == dtype ? place : spare[3].data(), end - begin)) return void(has_failed = true);
        if (made != dtype) convert_stretch(made, spare[3].data(), dtype, place, end - begin);
      }
    });
    if (has_failed) throw Error("an integer was divided by zero");
  });
}

void add_map_visitors(std::vector<plugin::Visitor>& visitors) {
  for (const char* target : {"aten.where.self", "aten.eq.Tensor", "aten.ge.Tensor", "aten.gt.Tensor"})
    visitors.push_back({target, kAllDTypes, visit_map});
  for (const char* target : {"aten.logical_and.default", "aten.logical_or.default", "aten.logical_not.default"})
    visitors.push_back({target, {DType::kBool}, visit_map});
  for (const char* target : {"aten.pow.Tensor_Tensor", "aten.fmod.Tensor"})
    visitors.push_back({target, kNumbers, visit_map});
  for (const char* target : {"aten.div.Tensor_mode", "aten.bitwise_and.Tensor"})
    visitors.push_back({target, kIntegers, visit_map});
  visitors.push_back({"aten.atan2.default", kFloats, visit_map});
}

}  // namespace ferrule::cpu
