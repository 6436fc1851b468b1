#pragma once

#include <vector>

#include "ferrule/plugin.hpp"
#include "kernels/operand.hpp"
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

inline constexpr DTypeSet kFloat32{DType::kFloat32};

void add_attention_visitors(std::vector<plugin::Visitor>& visitors);
void add_convolution_visitors(std::vector<plugin::Visitor>& visitors);
void add_elementwise_visitors(std::vector<plugin::Visitor>& visitors);
void add_matrix_visitors(std::vector<plugin::Visitor>& visitors);
void add_movement_visitors(std::vector<plugin::Visitor>& visitors);
void add_reduction_visitors(std::vector<plugin::Visitor>& visitors);
void add_scalar_visitors(std::vector<plugin::Visitor>& visitors);

/// A clamp, or a binary node other than a division, on int32 or int64.
void visit_index_arithmetic(Visit& visit, const Node& node);
void visit_integer_convolution(Visit& visit, const Node& node);
void visit_integer_product(Visit& visit, const Node& node);

/// Makes the visitor get integer nodes too.
inline plugin::Visitor with_integers(plugin::Visitor visitor) {
  visitor.quantized_dtypes = {DType::kInt8, DType::kUInt8};
  return visitor;
}

inline TensorView view_of(Value value, const DimOrder& order) {
  return TensorView::dense(value.dtype(), value.shape(), order);
}

/// The floats of an optional input, or null.
inline const float* floats_of(const std::optional<Input>& input, const Call& call) {
  return input ? call.input<float>(input->index) : nullptr;
}

}  // namespace ferrule::cpu
