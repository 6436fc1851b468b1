// What convolutions and matrix products have in common: packed weights, and the bias, residual and activation behind.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <functional>
#include <optional>
#include <string>

#include "float_step.hpp"
#include "kernels/simd/product.hpp"

namespace ferrule::cpu {

inline plugin::Epilogue claim_whole_epilogue(Visit& visit, const Node& node) {
  return claim_epilogue(visit, node, [](const plugin::Activation&) { return true; });
}

/// result = activation(product + residual) * gate
struct ProductEpilogue : plugin::Epilogue {
  std::optional<Value> gate{};
};

/// For a result in C order: a view of it is the same bytes, and need not come between it and its epilogue.
inline ProductEpilogue claim_product_epilogue(Visit& visit, const Node& node) {
  std::optional<Node> next = visit.sole_user(node.output());
  const bool takes_view = next && next->target() == "aten.view.default" && visit.claim(*next);
  ProductEpilogue epilogue{claim_whole_epilogue(visit, takes_view ? *next : node)};
  next = visit.sole_user(epilogue.result);
  if (!epilogue.activation || epilogue.residual || !next || next->target() != "aten.mul.Tensor") return epilogue;
  const Value other = next->value(next->value("self") == epilogue.result ? "other" : "self");
  if (other == epilogue.result || other.shape() != epilogue.result.shape() || !visit.claim(*next)) return epilogue;
  epilogue.gate = other;
  epilogue.result = next->output();
  return epilogue;
}

/// Takes what an epilogue reads. The residual lies in `order`, as the result must.
class Finisher {
 public:
  Finisher(Visit& visit, const plugin::Epilogue& epilogue, const std::optional<Value>& bias, const DimOrder& order)
      : bias_(Input::optional(visit, bias)), activation_(epilogue.activation) {
    if (epilogue.residual) residual_.emplace(visit, *epilogue.residual, order);
  }
  Finisher(Visit& visit, const ProductEpilogue& epilogue, const std::optional<Value>& bias, const DimOrder& order)
      : Finisher(visit, static_cast<const plugin::Epilogue&>(epilogue), bias, order) {
    if (epilogue.gate) gate_.emplace(visit, *epilogue.gate, order);
  }

  simd::Finish in(const Call& call) const {
    return {floats_of(bias_, call), floats_of(residual_, call), activation_, floats_of(gate_, call)};
  }

 private:
  std::optional<Input> bias_;
  std::optional<Input> residual_;
  std::optional<Input> gate_;
  std::optional<plugin::Activation> activation_;
};

/// Gives the chain's result, which may take the residual's buffer.
inline void give_result(Visit& visit, const plugin::Epilogue& epilogue, const DimOrder& order) {
  visit.give(epilogue.result, order);
  if (epilogue.residual) visit.allow_reuse(epilogue.result, *epilogue.residual);
}

/// Tells apart the ways in which one constant can be viewed, for the name of a packing.
inline std::string layout_text(const TensorView& view) {
  const auto rank = static_cast<size_t>(view.rank);
  return fmt::format(" {} by {} for {}", fmt::join(std::span(view.shape).first(rank), "x"),
                     fmt::join(std::span(view.strides).first(rank), ","), simd::lane_count());
}

/// Weights as float32 in a kernel's own layout: packed once if they are constant, else at the start of scratch in every
/// run.
class Packed {
 public:
  using Pack = std::function<void(const float* weights, float* packed)>;

  Packed(Visit& visit, Value value, size_t input_index, const std::string& packing, size_t size, Pack pack)
      : input_index_(input_index), pack_(std::move(pack)) {
    if (!value.is_constant()) {
      scratch_floats_ = simd::in_whole_lines(static_cast<int64_t>(size / sizeof(float)));
      return;
    }
    constant_ = static_cast<const float*>(visit.host().pack(
        value, packing, size, [&](void* packed) { pack_(ConstantFloats(value).data(), static_cast<float*>(packed)); }));
  }

  /// For a simd::Multiplier. The view is of [groups, columns, depth...].
  static Packed panels(Visit& visit, Value value, size_t input_index, const TensorView& view) {
    return {visit,
            value,
            input_index,
            "cpu panels" + layout_text(view),
            simd::packed_size(view),
            [view, host = visit.host()](const float* weights, float* packed) {
              simd::pack(host, view.at(weights), packed);
            }};
  }

  size_t scratch_floats() const { return scratch_floats_; }

  const float* in(const Call& call) const {
    if (constant_ != nullptr) return constant_;
    pack_(call.input<float>(input_index_), call.scratch<float>());
    return call.scratch<float>();
  }

 private:
  size_t input_index_;
  Pack pack_;
  const float* constant_ = nullptr;
  size_t scratch_floats_ = 0;
};

/// A layer's weight as an operand for run_on_floats. A constant one is packed, so it is none.
inline std::optional<Value> unless_constant(Value weight) {
  return weight.is_constant() ? std::nullopt : std::optional(weight);
}

/// For a weight that has to be packed in every run.
inline double packing_cycles(Value weight) {
  return weight.is_constant() ? 0 : static_cast<double>(weight.element_count());
}

/// The right side of a matrix product as [groups, columns, depth].
inline TensorView right_side_of(const plugin::MatrixProduct& product) {
  TensorView view = view_of(product.right, product.right.order());
  if (view.rank == 2) view = view.unsqueezed(0);
  return product.is_right_transposed ? view : view.permuted(std::array<int64_t, 3>{0, 2, 1});
}

inline bool is_depthwise(const Node& convolution) {
  const Value weight = convolution.value("weight");
  return weight.rank() == 4 && weight.size(0) == convolution.integer("groups") && weight.size(1) == 1;
}

}  // namespace ferrule::cpu
