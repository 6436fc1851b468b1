// One description for the four operators that multiply matrices.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "ferrule/plugin/node.hpp"

namespace ferrule::plugin {

inline constexpr std::array<const char*, 4> kMatrixProductTargets{"aten.linear.default", "aten.addmm.default",
                                                                  "aten.mm.default", "aten.bmm.default"};

/// In C order, `left` is [batch, rows, depth], `right` is [batch, depth, columns] and the result [batch, rows,
/// columns].
struct MatrixProduct {
  Value left;
  Value right;
  std::optional<Value> bias;  ///< one for each column
  bool is_right_transposed;   ///< `right` is [columns, depth], as linear's weight is

  struct Sizes {
    int64_t batch;
    int64_t rows;
    int64_t depth;
    int64_t columns;
  } sizes{};
};

inline MatrixProduct matrix_product_of(const Node& node) {
  MatrixProduct product = [&]() -> MatrixProduct {
    if (node.target() == "aten.linear.default")
      return {node.value("input"), node.value("weight"), node.optional_value("bias"), true};
    if (node.target() == "aten.addmm.default")
      return {node.value("mat1"), node.value("mat2"), node.value("self"), false};
    return {node.value("self"), node.value("mat2"), {}, false};
  }();
  const int64_t batch = product.right.rank() == 3 ? product.right.size(0) : 1;
  const int64_t columns = node.output().size(-1);
  product.sizes = {batch, node.output().element_count() / batch / columns, product.left.size(-1), columns};
  return product;
}

}  // namespace ferrule::plugin
