// The element-wise functions that the shaders have, and chains of them.
#pragma once

#include "step.hpp"

namespace ferrule::vulkan {

/// As in functions.glsl. The activations stand in the order of plugin::Activation::Kind.
// clang-format off
enum class Function : uint8_t {
  kSame, kClamp, kLeakyRelu, kHardSwish, kHardSigmoid, kSigmoid, kSilu, kTanh, kGelu, kGeluTanh,
  kAbs, kNeg, kCeil, kFloor, kRound, kTrunc, kSin, kCos, kErf, kExp, kExpm1, kLog, kLog1p, kSqrt, kRsqrt, kReciprocal,
  kAdd, kSub, kMul, kDiv, kMaximum, kMinimum, kPow, kEq, kGe, kGt, kWhere, kAnd, kOr, kNot, kFmod,
};
// clang-format on

/// One function of a chain, which is applied to the running value.
struct Link {
  static constexpr uint32_t kRunningValue = 4;

  static Link of(const plugin::Activation& activation) {
    return {.function = static_cast<Function>(1 + static_cast<int>(activation.kind)),
            .low = activation.kind == plugin::Activation::Kind::kLeakyRelu ? activation.slope : activation.low,
            .high = activation.high};
  }

  Function function = Function::kSame;
  uint32_t other = 0;  ///< the input that is its second operand
  bool is_swapped = false;
  DType dtype = DType::kFloat32;  ///< of its result
  float low = 0;
  float high = 0;
};

/// The running value starts as the first input. There may be four inputs, which broadcast, and four links.
void add_chain(Step& step, const std::vector<Operand>& inputs, const std::vector<Link>& links, const Operand& result);

}  // namespace ferrule::vulkan
