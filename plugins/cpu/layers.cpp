// Convolution and matrix products, with the bias, residual and activation behind them.
#include <algorithm>
#include <functional>

#include "kernels/simd/convolution.hpp"
#include "kernels/simd/copy.hpp"
#include "kernels/simd/depthwise.hpp"
#include "kernels/simd/product.hpp"
#include "visitors.hpp"

namespace ferrule::cpu {
namespace {

namespace simd = kernels::simd;
using kernels::TensorView;

/// Claims what follows the node, and gives the chain's result in the order asked for.
class Fused {
 public:
  Fused(Visit& visit, const Node& node, const std::optional<Value>& bias, const DimOrder& order)
      : Fused(visit, claim_epilogue(visit, node, [](const plugin::Activation&) { return true; }), bias, order) {}

  const Output& output() const { return output_; }
  simd::Finish finish(const Call& call) const {
    return {floats_of(bias_, call), floats_of(residual_, call), activation_};
  }

 private:
  Fused(Visit& visit, const plugin::Epilogue& epilogue, const std::optional<Value>& bias, const DimOrder& order)
      : output_(visit, epilogue.result, order), bias_(Input::optional(visit, bias)), activation_(epilogue.activation) {
    if (!epilogue.residual) return;
    residual_.emplace(visit, *epilogue.residual, order);
    visit.allow_reuse(epilogue.result, *epilogue.residual);
  }

  Output output_;
  std::optional<Input> bias_;
  std::optional<Input> residual_;
  std::optional<plugin::Activation> activation_;
};

/// Weights in a kernel's own layout: packed once if they are constant, else at the start of scratch in every run.
class Packed {
 public:
  using Pack = std::function<void(const void* weights, float* packed)>;

  Packed(Visit& visit, Value value, size_t input_index, const std::string& packing, size_t size, Pack pack)
      : input_index_(input_index), pack_(std::move(pack)) {
    if (!value.is_constant()) {
      scratch_floats_ = size / sizeof(float);
      return;
    }
    constant_ = static_cast<const float*>(visit.host().pack(
        value, packing, size, [&](void* packed) { pack_(value.constant<void>(), static_cast<float*>(packed)); }));
  }

  /// For simd::multiply. The view is of [groups, columns, depth...].
  static Packed panels(Visit& visit, Value value, size_t input_index, const TensorView& view) {
    std::string packing = "cpu panels of " + std::to_string(simd::panel_width());
    for (int64_t dim = 0; dim < view.rank; ++dim)
      packing += plugin::concatenate(' ', view.shape[dim], '*', view.strides[dim]);
    return {visit,
            value,
            input_index,
            packing,
            simd::packed_size(view),
            [view, host = visit.host()](const void* weights, float* packed) {
              simd::pack(host, view.at(weights), packed);
            }};
  }

  size_t scratch_floats() const { return scratch_floats_; }

  const float* in(const Call& call) const {
    if (constant_ != nullptr) return constant_;
    pack_(call.input(input_index_), call.scratch<float>());
    return call.scratch<float>();
  }

 private:
  size_t input_index_;
  Pack pack_;
  const float* constant_ = nullptr;
  size_t scratch_floats_ = 0;
};

void run_depthwise(Visit& visit, const Node& node, const Input& input, const Input& weight, const Fused& fused) {
  const Value value = node.value("weight");
  const TensorView layout = TensorView::dense(DType::kFloat32, value.shape(), DimOrder{1, 2, 3, 0});
  const auto reorder = [copy = simd::StridedCopy(weight.view, layout), host = visit.host()](
                           const void* from, float* to) { copy(host, from, to); };
  const Packed packed(visit, value, weight.index, "cpu depthwise", value.byte_count(), reorder);
  visit.run(
      [=, host = visit.host(), convolution = kernels::convolution_of(node)](const Call& call) {
        simd::convolve_depthwise(host, convolution, input.in(call), layout.at(packed.in(call)), fused.finish(call),
                                 fused.output().in(call));
      },
      packed.scratch_floats() * sizeof(float));
}

void visit_convolution(Visit& visit, const Node& node) {
  const kernels::Convolution convolution = kernels::convolution_of(node);
  plugin::require(convolution.axes.size() == 2 && !convolution.is_transposed,
                  "it has only 2-D convolution that is not transposed");
  const DimOrder order = channels_last_order(4);
  const Input input(visit, node.value("input"), order);
  const Input weight(visit, node.value("weight"));
  const Fused fused(visit, node, node.optional_value("bias"), order);
  if (visit.is_dry_run()) return;
  if (weight.view.shape[0] == convolution.groups && weight.view.shape[1] == 1)
    return run_depthwise(visit, node, input, weight, fused);

  const Packed packed =
      Packed::panels(visit, node.value("weight"), weight.index, simd::filters_of(convolution, weight.view));

  const int64_t top = convolution.axes[0].padding;
  const int64_t left = convolution.axes[1].padding;
  const kernels::Index& shape = input.view.shape;
  const TensorView image = TensorView::dense(
      DType::kFloat32, std::array{shape[0], shape[1], shape[2] + 2 * top, shape[3] + 2 * left}, order);
  const size_t padded_floats = top > 0 || left > 0 ? static_cast<size_t>(image.element_count()) : 0;
  const simd::StridedCopy copy_inside(input.view, image.sliced(2, top, shape[2]).sliced(3, left, shape[3]));
  visit.run(
      [=, host = visit.host(),
       product = simd::product_of(convolution, image, weight.view, fused.output().view)](const Call& call) {
        const auto* pixels = call.input<float>(input.index);
        if (padded_floats > 0) {
          float* padded = call.scratch<float>() + packed.scratch_floats();
          std::fill_n(padded, padded_floats, 0.0F);
          copy_inside(host, pixels, padded);
          pixels = padded;
        }
        simd::multiply(host, product, pixels, packed.in(call), fused.finish(call), call.output<float>());
      },
      (packed.scratch_floats() + padded_floats) * sizeof(float));
}

void visit_matrix_product(Visit& visit, const Node& node) {
  const plugin::MatrixProduct operands = matrix_product_of(node);
  const size_t left = visit.take(operands.left);
  const Input right(visit, operands.right);
  const Fused fused(visit, node, operands.bias, contiguous_order(node.output().rank()));
  if (visit.is_dry_run()) return;

  TensorView weights = right.view.rank == 3 ? right.view : right.view.unsqueezed(0);
  if (!operands.is_right_transposed) weights = weights.permuted(std::array<int64_t, 3>{0, 2, 1});
  const Packed packed = Packed::panels(visit, operands.right, right.index, weights);
  const auto [batch, rows, depth, columns] = operands.sizes;
  const simd::Product product = simd::product_of(batch, rows, depth, columns);
  visit.run(
      [=, host = visit.host()](const Call& call) {
        simd::multiply(host, product, call.input<float>(left), packed.in(call), fused.finish(call),
                       call.output<float>());
      },
      packed.scratch_floats() * sizeof(float));
}

}  // namespace

void add_layer_visitors(std::vector<plugin::Visitor>& visitors) {
  visitors.push_back({"aten.convolution.default", kFloat32, visit_convolution});
  for (const char* target : plugin::kMatrixProductTargets) visitors.push_back({target, kFloat32, visit_matrix_product});
}

}  // namespace ferrule::cpu
