#include "pieces.hpp"

#include <algorithm>

namespace ferrule::onednn {
namespace {

/// Every dim that lies outside `dim` in memory must have size 1.
void narrow(View& view, size_t dim, int64_t begin, int64_t end) {
  for (size_t outer = 0; outer < dim; ++outer) {
    if (view.shape[outer] == 1 && view.strides[outer] >= view.shape[dim] * view.strides[dim])
      view.strides[outer] = (end - begin) * view.strides[dim];
  }
  view.shape[dim] = end - begin;
  view.offset += begin * view.strides[dim];
}

/// The outermost dim in which the input or the output has more than one element, leaving out the channels and the
/// depth.
size_t dim_to_cut(const Problem& problem) {
  const bool is_matrix = problem.kind == Problem::Kind::kMatrixProduct;
  const size_t last = is_matrix ? 1 : problem.output.shape.size() - 1;
  size_t dim = 0;
  while (dim < last && problem.input.shape[dim] == 1 && problem.output.shape[dim] == 1)
    dim += dim > 0 || is_matrix ? 1 : 2;
  return dim;
}

/// Narrows the input to the pixels that reach the output's from `begin` to `end`. Returns false if there are none, or
/// if the piece would need a padding below zero in front.
bool narrow_window(Problem& piece, size_t dim, int64_t begin, int64_t end) {
  const size_t axis = dim - 2;
  Window& window = piece.window;
  const int64_t stride = window.strides[axis];
  const int64_t padding = window.padding_before[axis];
  const int64_t taps = piece.weight.shape.end()[static_cast<ptrdiff_t>(axis) - std::ssize(window.strides)];
  const int64_t reach = (taps - 1) * (window.gaps[axis] + 1) + 1;
  int64_t first = 0;
  int64_t last = piece.input.shape[dim] - 1;
  if (piece.kind == Problem::Kind::kConvolution) {
    first = std::max(first, begin * stride - padding);
    last = std::min(last, (end - 1) * stride - padding + reach - 1);
    window.padding_before[axis] = first - (begin * stride - padding);
    window.padding_after[axis] = (end - 1) * stride - padding + reach - 1 - last;
  } else {
    first = std::max(first, (begin + padding - reach + stride) / stride);
    last = std::min(last, (end - 1 + padding) / stride);
    window.padding_before[axis] = begin + padding - first * stride;
    window.padding_after[axis] = last * stride + reach - padding - end;
  }
  narrow(piece.input, dim, first, last + 1);
  return first <= last && window.padding_before[axis] >= 0;
}

}  // namespace

std::vector<Problem> pieces_of(const Problem& whole, int64_t most) {
  const size_t dim = dim_to_cut(whole);
  const int64_t size = whole.output.shape[dim];
  // A transposed convolution is cut where the window of an input pixel starts, if it has no padding.
  const int64_t unit =
      dim > 1 && whole.kind == Problem::Kind::kTransposedConvolution ? whole.window.strides[dim - 2] : 1;
  const int64_t count = std::min(most, size / unit);
  if (count <= 1) return {whole};

  const auto start_of = [&](int64_t index) { return index < count ? size / unit * index / count * unit : size; };
  std::vector<Problem> pieces(count, whole);
  for (int64_t index = 0; index < count; ++index) {
    Problem& piece = pieces[index];
    const int64_t begin = start_of(index);
    const int64_t end = start_of(index + 1);
    narrow(piece.output, dim, begin, end);
    if (dim > 1) {
      if (!narrow_window(piece, dim, begin, end)) return {whole};
      continue;
    }
    narrow(piece.input, dim, begin, end);
    if (dim == 0 && whole.kind == Problem::Kind::kMatrixProduct) narrow(piece.weight, 0, begin, end);
  }
  return pieces;
}

}  // namespace ferrule::onednn
