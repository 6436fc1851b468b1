#include <utility>

#include "layer.hpp"
#include "visitors.hpp"

namespace ferrule::onednn {
namespace {

/// oneDNN wants [groups, outputs, inputs, ...], and no first dim if there is one group.
View weight_view(plugin::Value weight, int64_t groups, bool is_transposed) {
  Dims shape = weight.shape();
  Dims strides = strides_of(shape, weight.order());
  shape[0] /= groups;
  const int64_t group_stride = shape[0] * strides[0];
  if (is_transposed) {
    std::swap(shape[0], shape[1]);
    std::swap(strides[0], strides[1]);
  }
  if (groups > 1) {
    shape.insert(shape.begin(), groups);
    strides.insert(strides.begin(), group_stride);
  }
  return {shape, strides};
}

}  // namespace

void visit_convolution(plugin::Visit& visit, const plugin::Node& node) {
  const plugin::Value input = node.value("input");
  const plugin::Value weight = node.value("weight");
  const bool is_transposed = node.flag("transposed");
  Window window{node.integers("stride"), node.integers("dilation"), node.integers("padding"), node.integers("padding")};
  for (size_t axis = 0; axis < window.gaps.size(); ++axis) {
    const int64_t reach = (weight.size(axis + 2) - 1) * window.gaps[axis] + 1;
    const bool always_meets_input = window.padding_before[axis] < reach &&
                                    (window.padding_before[axis] == 0 || window.gaps[axis] <= input.size(axis + 2));
    // There, the AVX-512 kernels of version 2.6 can leave out the bias.
    plugin::require(is_transposed || always_meets_input, "a window may lie wholly in the padding");
    --window.gaps[axis];
    window.padding_after[axis] -= node.integers("output_padding")[axis];
  }
  const DimOrder order = channels_last_order(input.rank());
  const Problem problem{is_transposed ? Problem::Kind::kTransposedConvolution : Problem::Kind::kConvolution,
                        View::dense(input.shape(), order), weight_view(weight, node.integer("groups"), is_transposed),
                        View::dense(node.output().shape(), order), window};
  run_layer(visit, node, {problem, input, weight, weight.order(), node.optional_value("bias"), order});
}

}  // namespace ferrule::onednn
