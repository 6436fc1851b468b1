#include "kernels/steps/movement.hpp"

#include <cstring>
#include <string>

#include "kernels/simd/copy.hpp"

namespace ferrule::kernels::steps {
namespace {

/// Copies each part into its window of a new buffer.
Operand assemble(StepList& steps, const std::vector<Operand>& parts, const std::vector<TensorView>& windows,
                 const TensorView& whole) {
  std::vector<simd::StridedCopy> copies;
  copies.reserve(parts.size());
  for (size_t part = 0; part < parts.size(); ++part) copies.emplace_back(parts[part].view, windows[part]);
  return steps.add(parts, whole, [copies, host = steps.host()](Views inputs, const TensorView& output) {
    for (size_t part = 0; part < copies.size(); ++part) copies[part](host, inputs[part].data, output.data);
  });
}

/// Calls `move(offset of the indexed row, offset of the pick, bytes in a row)` for each index.
template <class Move>
void for_each_pick(const TensorView& values, const TensorView& indices, const Move& move) {
  const int64_t count = values.shape[1];
  const size_t size = values.shape[2] * size_of(values.dtype);
  size_t pick = 0;
  for_each_index(indices, [&](const Index& place) {
    const auto index = indices.get<int64_t>(place);
    if (index < 0 || index >= count)
      throw Error("index " + std::to_string(index) + " is out of range for a size of " + std::to_string(count));
    move((place[0] * count + index) * size, pick++ * size, size);
  });
}

}  // namespace

Operand in_order(StepList& steps, const Operand& operand, const DimOrder& order) {
  const TensorView dense = TensorView::dense(operand.dtype(), operand.shape(), order);
  bool lies_so = operand.view.offset == 0;
  for (int64_t dim = 0; dim < dense.rank; ++dim)
    lies_so = lies_so && (dense.shape[dim] == 1 || dense.strides[dim] == operand.view.strides[dim]);
  return lies_so ? operand.with(dense) : assemble(steps, {operand}, {dense}, dense);
}

Operand in_c_order(StepList& steps, const Operand& operand) {
  return in_order(steps, operand, contiguous_order(operand.view.rank));
}

Operand reshaped(StepList& steps, const Operand& operand, const Shape& shape) {
  return in_c_order(steps, operand).with(dense_view(operand.dtype(), shape));
}

Operand reversed(const Operand& operand, int64_t dim) {
  const int64_t size = operand.view.shape[dim];
  return operand.with(operand.view.sliced(dim, size - 1, size, -1));
}

Operand concatenate(StepList& steps, const std::vector<Operand>& parts, int64_t dim) {
  Shape shape = parts.front().shape();
  shape[dim] = 0;
  for (const Operand& part : parts) shape[dim] += part.view.shape[dim];
  const TensorView whole = dense_view(parts.front().dtype(), shape);
  std::vector<TensorView> windows;
  int64_t start = 0;
  for (const Operand& part : parts) {
    windows.push_back(whole.sliced(dim, start, part.view.shape[dim]));
    start += part.view.shape[dim];
  }
  return assemble(steps, parts, windows, whole);
}

Operand pad(StepList& steps, const Operand& operand, const Operand& filler, const Shape& start, const Shape& shape,
            const DimOrder& order) {
  if (shape == operand.shape()) return in_order(steps, operand, order);
  const TensorView whole = TensorView::dense(operand.dtype(), shape, order);
  std::vector<Operand> parts;
  std::vector<TensorView> windows;
  TensorView inner = whole;
  for (int64_t dim = 0; dim < whole.rank; ++dim) {
    const int64_t end = start[dim] + operand.view.shape[dim];
    for (const TensorView& slab : {inner.sliced(dim, 0, start[dim]), inner.sliced(dim, end, shape[dim] - end)}) {
      if (slab.element_count() == 0) continue;
      parts.push_back(filler.with(filler.view.broadcast_to(slab)));
      windows.push_back(slab);
    }
    inner = inner.sliced(dim, start[dim], end - start[dim]);
  }
  parts.push_back(operand);
  windows.push_back(inner);
  return assemble(steps, parts, windows, whole);
}

Operand gather(StepList& steps, const Operand& values, const Operand& indices) {
  const TensorView result =
      dense_view(values.dtype(), {values.view.shape[0], indices.view.shape[1], values.view.shape[2]});
  return steps.add({in_c_order(steps, values), indices}, result, [](Views inputs, const TensorView& output) {
    for_each_pick(inputs[0], inputs[1], [&](size_t row, size_t pick, size_t size) {
      std::memcpy(output.first<std::byte>() + pick, inputs[0].first<std::byte>() + row, size);
    });
  });
}

Operand scatter(StepList& steps, const Operand& values, const Operand& indices, const Operand& rows) {
  const Operand source = in_c_order(steps, values);
  return steps.add({source, indices, in_c_order(steps, rows)}, source.view, [](Views inputs, const TensorView& output) {
    std::memcpy(output.data, inputs[0].data, output.element_count() * size_of(output.dtype));
    for_each_pick(output, inputs[1], [&](size_t row, size_t pick, size_t size) {
      std::memcpy(output.first<std::byte>() + row, inputs[2].first<std::byte>() + pick, size);
    });
  });
}

}  // namespace ferrule::kernels::steps
