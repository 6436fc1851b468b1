// Matrix products of floats.
#include "multiplication.hpp"

namespace ferrule::cpu {
namespace {

/// The left side may lie in any order. Where the depth is not innermost it is slower to read, and is converted unless
/// few panels read it.
DimOrder order_for_left(const plugin::MatrixProduct& operands, const ProductEpilogue& epilogue) {
  constexpr int64_t kFewColumns = 64;
  const Value left = operands.left;
  if (epilogue.residual == left || epilogue.gate == left) return contiguous_order(left.rank());
  if (left == operands.right || operands.sizes.columns <= kFewColumns) return left.order();
  return with_innermost(left.order(), std::ssize(left.shape()) - 1);
}

simd::Product product_on(TensorView left, const plugin::MatrixProduct& operands) {
  const auto [batch, rows, depth, columns] = operands.sizes;
  simd::Product product = simd::product_of(batch, rows, depth, columns);
  if (left.is_in_c_order()) return product;
  if (operands.right.rank() == 3) {
    product.left_group_stride = left.strides[0];
    left.shape[0] = 1;
  }
  const int64_t depth_stride = left.strides[--left.rank];
  product.rows = left;
  product.segment_length = 1;
  product.segments.resize(depth);
  for (int64_t step = 0; step < depth; ++step) product.segments[step] = step * depth_stride;
  return product;
}

void visit_matrix_product(Visit& visit, const Node& node, const Settings& settings) {
  if (node.is_quantized()) return visit_integer_product(visit, node, settings);
  if (!kUpToFloat32.contains(node.dtype())) return visit_plain_product(visit, node);
  const plugin::MatrixProduct operands = matrix_product_of(node);
  if (constexpr int64_t kLong = 64; operands.sizes.columns == 1 && operands.sizes.depth >= kLong &&
                                    node.target().ends_with("mm.default") && !operands.bias &&
                                    !operands.right.is_constant())
    return visit_product_with_column(visit, node);
  const ProductEpilogue epilogue = claim_product_epilogue(visit, node);
  const DimOrder order = contiguous_order(epilogue.result.rank());

  const Input left(visit, operands.left, order_for_left(operands, epilogue));
  visit.take(operands.right, operands.right.order());
  const Finisher finisher(visit, epilogue, operands.bias, order);
  const simd::Product product = product_on(left.view, operands);
  give_result(visit, epilogue, order);
  visit.estimate(cycles_of(product, operands.right, settings));
  if (visit.is_dry_run()) return;

  const Multiplication multiply(visit, product, operands.right, right_side_of(operands), settings);
  run_on_floats(
      visit, node, {operands.left, unless_constant(operands.right), operands.bias, epilogue.residual, epilogue.gate},
      epilogue.result,
      [=](const Call& call) { multiply(call, call.input<float>(left.index), finisher.in(call), call.output<float>()); },
      multiply.scratch_floats() * sizeof(float));
}

}  // namespace

void add_matrix_visitors(std::vector<plugin::Visitor>& visitors, const Settings& settings) {
  for (const std::string target : plugin::kMatrixProductTargets) {
    const bool is_batched = target == "aten.bmm.default";
    const plugin::Visitor visitor{target, is_batched ? kNumbers : kUpToFloat32,
                                  with_settings(visit_matrix_product, settings)};
    visitors.push_back(is_batched ? visitor : with_integers(visitor));
  }
}

}  // namespace ferrule::cpu
