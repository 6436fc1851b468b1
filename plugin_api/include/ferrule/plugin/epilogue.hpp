// The chain that most backends fuse behind a convolution or a matrix product: an addition, then an activation.
#pragma once

#include <array>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>

#include "ferrule/plugin/elementwise.hpp"
#include "ferrule/plugin/node.hpp"
#include "ferrule/plugin/visit.hpp"

namespace ferrule::plugin {

struct Activation {
  enum class Kind : uint8_t { kClamp, kLeakyRelu, kHardSwish, kHardSigmoid, kSigmoid, kSilu, kTanh, kGelu, kGeluTanh };

  Kind kind = Kind::kClamp;
  float low = -std::numeric_limits<float>::infinity();  ///< kClamp is min(max(x, low), high)
  float high = std::numeric_limits<float>::infinity();
  float slope = 0;  ///< of kLeakyRelu
};

/// Reads a node as an activation of its argument `self`. ReLU and hardtanh come back as clamps.
inline std::optional<Activation> activation_of(const Node& node) {
  using Kind = Activation::Kind;

  constexpr std::array<std::pair<std::string_view, Kind>, 5> kPlain{{
      {"aten.hardswish.default", Kind::kHardSwish},
      {"aten.hardsigmoid.default", Kind::kHardSigmoid},
      {"aten.sigmoid.default", Kind::kSigmoid},
      {"aten.silu.default", Kind::kSilu},
      {"aten.tanh.default", Kind::kTanh},
  }};
  const std::string_view target = node.target();
  if (const auto bounds = clamp_bounds_of(node))
    return Activation{.low = static_cast<float>(bounds->first), .high = static_cast<float>(bounds->second)};
  if (target == "aten.leaky_relu.default") {
    return Activation{.kind = Kind::kLeakyRelu, .slope = node.number<float>("negative_slope")};
  }
  if (target == "aten.gelu.default") {
    return Activation{.kind = node.text("approximate") == "tanh" ? Kind::kGeluTanh : Kind::kGelu};
  }
  for (const auto& [name, kind] : kPlain) {
    if (name == target) return Activation{.kind = kind};
  }
  return {};
}

/// result = activation(head + residual)
struct Epilogue {
  Value result;
  std::optional<Value> residual;  ///< has the result's shape
  std::optional<Activation> activation;
};

/// Claims as much of the epilogue as follows `head`. `can_fuse` says which activations the backend has.
template <class Predicate>
Epilogue claim_epilogue(Visit& visit, const Node& head, const Predicate& can_fuse) {
  Epilogue epilogue{head.output(), {}, {}};
  std::optional<Node> next = visit.sole_user(epilogue.result);
  if (next && next->target() == "aten.add.Tensor") {
    const Value other = next->value(next->value("self") == epilogue.result ? "other" : "self");
    if (other == epilogue.result || other.shape() != epilogue.result.shape() || !visit.claim(*next)) return epilogue;
    epilogue.residual = other;
    epilogue.result = next->output();
    next = visit.sole_user(epilogue.result);
  }
  if (!next) return epilogue;
  if (const auto activation = activation_of(*next); activation && can_fuse(*activation) && visit.claim(*next)) {
    epilogue.activation = activation;
    epilogue.result = next->output();
  }
  return epilogue;
}

}  // namespace ferrule::plugin
