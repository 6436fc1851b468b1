#include <cmath>
#include <utility>

#include "kernels/operand.hpp"
#include "kernels/reference/kernels.hpp"
#include "visitors.hpp"

namespace ferrule::reference {
namespace {

using kernels::Input;
using kernels::Output;
using plugin::Call;
using plugin::Node;
using plugin::Visit;
namespace loops = kernels::reference;

/// Applies the function to the node's first arguments, each read as a T and broadcast.
template <class T, size_t... Position, class Function>
void run_map(Visit& visit, const Node& node, std::index_sequence<Position...> /*operands*/, const Function& function) {
  const std::array inputs{Input(visit, plugin::Value(node.arguments()[Position]->value))...};
  const plugin::Value first(node.arguments()[0]->value);
  const Output output(visit, node.output(),
                      first.rank() == node.output().rank() ? first.order() : contiguous_order(node.output().rank()));
  visit.run([=](const Call& call) {
    loops::map<T>(output.in(call), function, inputs[Position].in(call).broadcast_to(output.view)...);
  });
}

/// The function must take both doubles and int64s.
template <size_t Count, class Function>
auto mapping(Function function) {
  return [=](Visit& visit, const Node& node) {
    loops::in_wide_type(node.dtype(),
                        [&]<class T>(T) { run_map<T>(visit, node, std::make_index_sequence<Count>(), function); });
  };
}

auto float_mapping(double (*function)(double)) {
  return [=](Visit& visit, const Node& node) { run_map<double>(visit, node, std::index_sequence<0>(), function); };
}

void visit_clamp(Visit& visit, const Node& node) {
  loops::in_wide_type(node.dtype(), [&]<class T>(T) {
    const auto bound = [&](const char* name) {
      return node.has(name) ? std::optional(node.number<T>(name)) : std::nullopt;
    };
    run_map<T>(visit, node, std::index_sequence<0>(), [low = bound("min"), high = bound("max")](T x) {
      if (low) x = loops::maximum(x, *low);
      return high ? loops::minimum(x, *high) : x;
    });
  });
}

template <class T>
T negate(T x) {
  return loops::multiply(x, T{-1});
}

double power(double base, double exponent) { return std::pow(base, exponent); }

int64_t power(int64_t base, int64_t exponent) {
  // The reciprocal truncates to 0 for every base but 1 and -1.
  if (exponent < 0 && base != 1 && base != -1) return 0;
  int64_t result = 1;
  for (; exponent != 0; exponent /= 2, base = loops::multiply(base, base)) {
    if (exponent % 2 != 0) result = loops::multiply(result, base);
  }
  return result;
}

int64_t quotient(int64_t dividend, int64_t divisor) {
  if (divisor == 0) throw Error("an integer was divided by zero");
  return divisor == -1 ? negate(dividend) : dividend / divisor;
}

double rest_of(double dividend, double divisor) { return std::fmod(dividend, divisor); }
int64_t rest_of(int64_t dividend, int64_t divisor) {
  return divisor == -1 ? 0 : dividend - quotient(dividend, divisor) * divisor;
}

template <class T>
auto binary_mapping(T (*function)(T, T)) {
  return [=](Visit& visit, const Node& node) { run_map<T>(visit, node, std::index_sequence<0, 1>(), function); };
}

}  // namespace

void add_elementwise_visitors(std::vector<plugin::Visitor>& visitors) {
  constexpr DTypeSet kBool{DType::kBool};
  visitors.insert(
      visitors.end(),
      {
          {"aten._to_copy.default", kAllDTypes, mapping<1>([](auto x) { return x; })},
          {"aten.abs.default", kNumbers, mapping<1>([](auto x) { return std::signbit(x) ? negate(x) : x; })},
          {"aten.neg.default", kNumbers, mapping<1>([](auto x) { return negate(x); })},
          {"aten.clamp.default", kNumbers, visit_clamp},

          {"aten.ceil.default", kFloats, float_mapping([](double x) { return std::ceil(x); })},
          {"aten.floor.default", kFloats, float_mapping([](double x) { return std::floor(x); })},
          {"aten.round.default", kFloats, float_mapping([](double x) { return std::nearbyint(x); })},
          {"aten.trunc.default", kFloats, float_mapping([](double x) { return std::trunc(x); })},
          {"aten.cos.default", kFloats, float_mapping([](double x) { return std::cos(x); })},
          {"aten.sin.default", kFloats, float_mapping([](double x) { return std::sin(x); })},
          {"aten.erf.default", kFloats, float_mapping([](double x) { return std::erf(x); })},
          {"aten.exp.default", kFloats, float_mapping([](double x) { return std::exp(x); })},
          {"aten.expm1.default", kFloats, float_mapping([](double x) { return std::expm1(x); })},
          {"aten.log.default", kFloats, float_mapping([](double x) { return std::log(x); })},
          {"aten.log1p.default", kFloats, float_mapping([](double x) { return std::log1p(x); })},
          {"aten.sigmoid.default", kFloats, float_mapping([](double x) { return 1 / (1 + std::exp(-x)); })},
          {"aten.sqrt.default", kFloats, float_mapping([](double x) { return std::sqrt(x); })},
          {"aten.tanh.default", kFloats, float_mapping([](double x) { return std::tanh(x); })},

          {"aten.add.Tensor", kNumbers, mapping<2>([](auto x, auto y) { return loops::add(x, y); })},
          {"aten.sub.Tensor", kNumbers, mapping<2>([](auto x, auto y) { return loops::add(x, negate(y)); })},
          {"aten.mul.Tensor", kNumbers, mapping<2>([](auto x, auto y) { return loops::multiply(x, y); })},
          {"aten.div.Tensor", kFloats,
           mapping<2>([](auto x, auto y) { return static_cast<double>(x) / static_cast<double>(y); })},
          {"aten.maximum.default", kNumbers, mapping<2>([](auto x, auto y) { return loops::maximum(x, y); })},
          {"aten.minimum.default", kNumbers, mapping<2>([](auto x, auto y) { return loops::minimum(x, y); })},
          {"aten.pow.Tensor_Tensor", kNumbers, mapping<2>([](auto x, auto y) { return power(x, y); })},

          {"aten.atan2.default", kFloats, binary_mapping<double>([](double y, double x) { return std::atan2(y, x); })},
          {"aten.div.Tensor_mode", kIntegers, binary_mapping(quotient)},
          {"aten.fmod.Tensor", kNumbers, mapping<2>([](auto x, auto y) { return rest_of(x, y); })},
          {"aten.bitwise_and.Tensor", kIntegers, binary_mapping<int64_t>([](int64_t x, int64_t y) { return x & y; })},
          {"aten.eq.Tensor", kAllDTypes, mapping<2>([](auto x, auto y) { return x == y; })},
          {"aten.ge.Tensor", kAllDTypes, mapping<2>([](auto x, auto y) { return x >= y; })},
          {"aten.gt.Tensor", kAllDTypes, mapping<2>([](auto x, auto y) { return x > y; })},
          {"aten.logical_and.default", kBool, mapping<2>([](auto x, auto y) { return x != 0 && y != 0; })},
          {"aten.logical_or.default", kBool, mapping<2>([](auto x, auto y) { return x != 0 || y != 0; })},
          {"aten.logical_not.default", kBool, mapping<1>([](auto x) { return x == 0; })},
          {"aten.where.self", kAllDTypes,
           mapping<3>([](auto condition, auto x, auto y) { return condition != 0 ? x : y; })},
      });
}

}  // namespace ferrule::reference
