#include "primitive.hpp"
#include "visitors.hpp"

namespace ferrule::onednn {

void visit_matrix_product(plugin::Visit& visit, const plugin::Node& node) {
  const plugin::MatrixProduct product = matrix_product_of(node);
  const auto [batch, rows, depth, columns] = product.sizes;
  plugin::require(depth > 0, "it does not multiply empty matrices");
  const size_t left = visit.take(product.left);
  const size_t right = visit.take(product.right);
  const DimOrder order = contiguous_order(node.output().rank());

  // oneDNN 2's matmul packs its weights in every call, so constant ones go in as a 1x1 convolution.
  if (product.right.is_constant() && batch == 1) {
    const DimOrder pixels = channels_last_order(4);
    const DimOrder weights = product.is_right_transposed ? DimOrder{0, 1, 2, 3} : DimOrder{1, 0, 2, 3};
    const Layer layer{Layer::Kind::kConvolution,
                      {product.left, left, dense({1, depth, 1, rows}, pixels)},
                      {product.right, right, dense({columns, depth, 1, 1}, weights)},
                      dense({1, columns, 1, rows}, pixels),
                      {{1, 1}, {0, 0}, {0, 0}, {0, 0}}};
    return run_layer(visit, claim_fusable(visit, node), layer, product.bias, order);
  }
  const DimOrder plain = contiguous_order(3);
  const Layer layer{
      Layer::Kind::kMatrixProduct,
      {product.left, left, dense({batch, rows, depth}, plain)},
      {product.right, right, dense({batch, depth, columns}, product.is_right_transposed ? DimOrder{0, 2, 1} : plain)},
      dense({batch, rows, columns}, plain)};
  run_layer(visit, claim_fusable(visit, node), layer, product.bias, order);
}

}  // namespace ferrule::onednn
