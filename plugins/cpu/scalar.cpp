// Element-wise operators without a vector kernel, such as those that make masks: a threaded loop for each dtype.
#include <algorithm>
#include <cmath>
#include <limits>

#include "float_step.hpp"
#include "kernels/simd/map.hpp"

namespace ferrule::cpu {
namespace {

template <class Out, class... In, class Function, size_t... Position>
void run_map(Visit& visit, const Node& node, Function function, std::index_sequence<Position...> /*operands*/) {
  const Output output(visit, node.output(), elementwise_order(node));
  const std::array inputs{Input(visit, Value(node.arguments()[Position]->value))...};
  const simd::StridedLoop<sizeof...(In) + 1> loop({output.view, inputs[Position].view.broadcast_to(output.view)...});
  run_on_floats(visit, node, {Value(node.arguments()[Position]->value)...}, node.output(),
                [=, host = visit.host()](const Call& call) {
                  simd::map<Out, In...>(host, loop, function, call.output<Out>(),
                                        call.input<simd::Stored<In>>(inputs[Position].index)...);
                });
}

/// Applies the function to the node's first arguments.
template <class Out, class... In, class Function>
void run_map(Visit& visit, const Node& node, Function function) {
  run_map<Out, In...>(visit, node, function, std::index_sequence_for<In...>());
}

/// Calls the function with a zero of the type that stands for one of kCommonDTypes.
template <class Function>
void in_common_type(DType dtype, const Function& function) {
  if (kUpToFloat32.contains(dtype)) return function(float{});
  if (dtype == DType::kInt64) return function(int64_t{});
  if (dtype == DType::kInt32) return function(int32_t{});
  function(bool{});
}

constexpr DTypeSet kCommonDTypes = kUpToFloat32 | DTypeSet{DType::kInt64, DType::kInt32, DType::kBool};

template <class Compare>
void visit_comparison(Visit& visit, const Node& node) {
  in_common_type(node.dtype(), [&]<class T>(T) { run_map<bool, T, T>(visit, node, Compare()); });
}

void visit_where(Visit& visit, const Node& node) {
  in_common_type(node.dtype(), [&]<class T>(T) {
    run_map<T, bool, T, T>(visit, node, [](bool is_left, T left, T right) { return is_left ? left : right; });
  });
}

template <class Out, class... In>
auto mapping(auto function) {
  return [=](Visit& visit, const Node& node) { run_map<Out, In...>(visit, node, function); };
}

}  // namespace

void visit_plain_cast(Visit& visit, const Node& node) {
  const Value self = node.value("self");
  visit.take(self, self.order());
  visit.give(node.output(), self.order());
  using Cast = void (*)(const void*, void*, int64_t, int64_t);
  const Cast cast = dispatch(node.output().dtype(), [&]<class To>(To) {
    return dispatch(self.dtype(), []<class From>(From) -> Cast {
      return [](const void* from, void* to, int64_t begin, int64_t end) {
        for (int64_t at = begin; at < end; ++at)
          static_cast<To*>(to)[at] = convert<To>(convert<From>(static_cast<const simd::Stored<From>*>(from)[at]));
      };
    });
  });
  visit.run([cast, host = visit.host(), count = self.element_count()](const Call& call) {
    host.parallel_for(count, simd::kGrain,
                      [&](int64_t begin, int64_t end) { cast(call.input(0), call.output(), begin, end); });
  });
}

void visit_index_arithmetic(Visit& visit, const Node& node) {
  const auto run = [&]<class T>(T) {
    using Wrapping = std::make_unsigned_t<T>;
    const std::string_view target = node.target();
    if (target == "aten.clamp.default") {
      return run_map<T, T>(
          visit, node,
          [low = node.number_or("min", std::numeric_limits<T>::min()),
           high = node.number_or("max", std::numeric_limits<T>::max())](T x) { return std::clamp(x, low, high); });
    }
    if (target == "aten.add.Tensor") return run_map<Wrapping, Wrapping, Wrapping>(visit, node, std::plus());
    if (target == "aten.sub.Tensor") return run_map<Wrapping, Wrapping, Wrapping>(visit, node, std::minus());
    if (target == "aten.mul.Tensor") return run_map<Wrapping, Wrapping, Wrapping>(visit, node, std::multiplies());
    run_map<T, T, T>(visit, node, [is_maximum = target == "aten.maximum.default"](T x, T y) {
      return is_maximum ? std::max(x, y) : std::min(x, y);
    });
  };
  node.dtype() == DType::kInt64 ? run(int64_t{}) : run(int32_t{});
}

void add_scalar_visitors(std::vector<plugin::Visitor>& visitors) {
  constexpr DTypeSet kBool{DType::kBool};
  const auto function = [](const char* target, float (*of)(float)) {
    return plugin::Visitor{target, kUpToFloat32, mapping<float, float>(of)};
  };
  visitors.insert(visitors.end(), {
                                      {"aten.where.self", kCommonDTypes, visit_where},
                                      {"aten.eq.Tensor", kCommonDTypes, visit_comparison<std::equal_to<>>},
                                      {"aten.ge.Tensor", kCommonDTypes, visit_comparison<std::greater_equal<>>},
                                      {"aten.gt.Tensor", kCommonDTypes, visit_comparison<std::greater<>>},
                                      {"aten.logical_and.default", kBool, mapping<bool, bool, bool>(std::bit_and())},
                                      {"aten.logical_or.default", kBool, mapping<bool, bool, bool>(std::bit_or())},
                                      {"aten.logical_not.default", kBool, mapping<bool, bool>(std::logical_not())},
                                      {"aten.pow.Tensor_Tensor", kUpToFloat32,
                                       mapping<float, float, float>([](float x, float y) { return std::pow(x, y); })},
                                      function("aten.cos.default", [](float x) { return std::cos(x); }),
                                      function("aten.sin.default", [](float x) { return std::sin(x); }),
                                      function("aten.log.default", [](float x) { return std::log(x); }),
                                      function("aten.log1p.default", [](float x) { return std::log1p(x); }),
                                      function("aten.expm1.default", [](float x) { return std::expm1(x); }),
                                  });
}

}  // namespace ferrule::cpu
