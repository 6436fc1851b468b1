#pragma once

#include <vector>

#include "ferrule/plugin.hpp"
#include "kernels/operand.hpp"
#include "kernels/simd/compressed/extensions.hpp"
#include "kernels/simd/strided_loop.hpp"

namespace ferrule::cpu {

namespace simd = kernels::simd;
using kernels::Input;
using kernels::Output;
using kernels::TensorView;
using plugin::Call;
using plugin::Node;
using plugin::Value;
using plugin::Visit;

/// All of these are computed in float32.
inline constexpr DTypeSet kUpToFloat32{DType::kFloat32, DType::kFloat16, DType::kBFloat16};

/// What the options and the CPU allow products. No claim or dim order depends on it, so a stored program fits any.
struct Settings {
  simd::Extensions extensions;
  bool rounds_to_bfloat16 = false;  ///< the factors of float32 products
};

void add_attention_visitors(std::vector<plugin::Visitor>& visitors);
void add_convolution_visitors(std::vector<plugin::Visitor>& visitors, const Settings& settings);
void add_elementwise_visitors(std::vector<plugin::Visitor>& visitors);
void add_matrix_visitors(std::vector<plugin::Visitor>& visitors, const Settings& settings);
void add_movement_visitors(std::vector<plugin::Visitor>& visitors);
void add_quantized_linear_visitors(std::vector<plugin::Visitor>& visitors, const Settings& settings);
void add_reduction_visitors(std::vector<plugin::Visitor>& visitors);
void add_rotary_visitors(std::vector<plugin::Visitor>& visitors);
void add_scalar_visitors(std::vector<plugin::Visitor>& visitors);

/// A clamp, or a binary node other than a division, on int32 or int64.
void visit_index_arithmetic(Visit& visit, const Node& node);
/// A cast that float32 cannot carry: between integers, or from or to float64.
void visit_plain_cast(Visit& visit, const Node& node);
void visit_integer_convolution(Visit& visit, const Node& node, const Settings& settings);
void visit_integer_product(Visit& visit, const Node& node, const Settings& settings);

inline auto with_settings(void (*visitor)(Visit&, const Node&, const Settings&), const Settings& settings) {
  return [=](Visit& visit, const Node& node) { visitor(visit, node, settings); };
}

/// Makes the visitor get integer nodes too.
inline plugin::Visitor with_integers(plugin::Visitor visitor) {
  visitor.quantized_dtypes = {DType::kInt8, DType::kUInt8};
  return visitor;
}

inline TensorView view_of(Value value, const DimOrder& order) {
  return TensorView::dense(value.dtype(), value.shape(), order);
}

/// Of the value's float32 copy.
inline TensorView float_view_of(Value value, const DimOrder& order) {
  return TensorView::dense(DType::kFloat32, value.shape(), order);
}

/// The floats of an optional input, or null.
inline const float* floats_of(const std::optional<Input>& input, const Call& call) {
  return input ? call.input<float>(input->index) : nullptr;
}

}  // namespace ferrule::cpu
