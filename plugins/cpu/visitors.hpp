#pragma once

#include <vector>

#include "ferrule/plugin.hpp"
#include "kernels/operand.hpp"
#include "kernels/simd/compressed/extensions.hpp"
#include "kernels/simd/reduction.hpp"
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

// These are in loops/, which has what no Highway kernel does: other dtypes than float32, orders and indices.
void add_indexing_visitors(std::vector<plugin::Visitor>& visitors);
void add_map_visitors(std::vector<plugin::Visitor>& visitors);
void add_ordering_visitors(std::vector<plugin::Visitor>& visitors);
void add_picking_visitors(std::vector<plugin::Visitor>& visitors);
void add_sampling_visitors(std::vector<plugin::Visitor>& visitors);
/// Any element-wise primitive.
void visit_map(Visit& visit, const Node& node);
/// A sum, a maximum or a minimum over dims that lie together in this order.
void visit_plain_reduction(Visit& visit, const Node& node, const DimOrder& order, const DimOrder& result_order,
                           const simd::ReductionShape& shape);
/// aten.mm or aten.bmm whose right side has one column, which would fill no panel.
void visit_product_with_column(Visit& visit, const Node& node);
/// aten.bmm, in float64 or on integers.
void visit_plain_product(Visit& visit, const Node& node);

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
