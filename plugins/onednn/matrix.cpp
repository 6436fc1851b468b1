#include "layer.hpp"
#include "visitors.hpp"

namespace ferrule::onednn {

void visit_matrix_product(plugin::Visit& visit, const plugin::Node& node) {
  const plugin::MatrixProduct product = matrix_product_of(node);
  const auto [batch, rows, depth, columns] = product.sizes;
  plugin::require(depth > 0, "it does not multiply empty matrices");
  const auto run = [&](const Problem& problem) {
    run_layer(visit, node,
              {problem, product.left, product.right, contiguous_order(product.right.rank()), product.bias,
               contiguous_order(node.output().rank())});
  };

  // oneDNN 2's matmul packs its weights in every call, so constant ones go in as a 1x1 convolution.
  if (product.right.is_constant() && batch == 1) {
    const DimOrder pixels = channels_last_order(4);
    const DimOrder weights = product.is_right_transposed ? DimOrder{0, 1, 2, 3} : DimOrder{1, 0, 2, 3};
    return run({Problem::Kind::kConvolution,
                View::dense({1, depth, 1, rows}, pixels),
                View::dense({columns, depth, 1, 1}, weights),
                View::dense({1, columns, 1, rows}, pixels),
                {{1, 1}, {0, 0}, {0, 0}, {0, 0}}});
  }
  const DimOrder plain = contiguous_order(3);
  run({Problem::Kind::kMatrixProduct, View::dense({batch, rows, depth}, plain),
       View::dense({batch, depth, columns}, product.is_right_transposed ? DimOrder{0, 2, 1} : plain),
       View::dense({batch, rows, columns}, plain)});
}

}  // namespace ferrule::onednn
