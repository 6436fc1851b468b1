#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/data/buffer.hpp"
#include "core/data/limits.hpp"
#include "ferrule/dtype.hpp"

namespace ferrule::core {

using Shape = std::vector<int64_t>;
using Shapes = std::vector<Shape>;

/// Throws if the shape has a negative dim or is past the limits on rank and elements.
void check_shape(std::span<const int64_t> shape);
int64_t element_count(std::span<const int64_t> shape);

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;

  size_t byte_count() const { return static_cast<size_t>(element_count(shape)) * size_of(dtype); }
  /// "float32[1, 3]"
  std::string to_string() const;

  bool operator==(const TensorType&) const = default;
};

/// In C order, aligned and padded.
struct Tensor {
  TensorType type;
  Buffer buffer;

  static Tensor allocate(TensorType type, Buffer::Lifetime lifetime = Buffer::Lifetime::kLong);
  /// Reads the elements at `offset + sum(index * stride)`, all of which must lie in the storage. Shares the storage
  /// where it can.
  static Tensor gather(const Buffer& storage, TensorType type, std::span<const int64_t> strides, int64_t offset = 0);

  /// A copy with each element converted as `convert` does.
  Tensor to(DType dtype) const;
};

bool is_contiguous(std::span<const int64_t> shape, std::span<const int64_t> strides);

}  // namespace ferrule::core
