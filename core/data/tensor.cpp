#include "core/data/tensor.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <utility>

#include "core/data/check.hpp"

namespace ferrule::core {

void check_shape(std::span<const int64_t> shape) {
  check(shape.size() <= FERRULE_MAX_RANK, "a tensor has {} dims; the limit is {}", shape.size(), FERRULE_MAX_RANK);
  int64_t count = 1;
  for (const int64_t size : shape) {
    check(size >= 0, "the shape {} has a negative size", shape);
    check(size <= kMaxElements / count, "the shape {} is past the limit of 2^40 elements", shape);
    count *= std::max<int64_t>(size, 1);
  }
}

int64_t element_count(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

bool is_contiguous(std::span<const int64_t> shape, std::span<const int64_t> strides) {
  check(strides.size() == shape.size(), "the strides {} do not fit the shape {}", strides, shape);
  int64_t expected = 1;
  for (size_t dim = shape.size(); dim-- > 0;) {
    if (shape[dim] != 1 && strides[dim] != expected) return element_count(shape) == 0;
    expected *= shape[dim];
  }
  return true;
}

std::string TensorType::to_string() const { return fmt::format("{}{}", dtype, shape); }

Tensor Tensor::allocate(TensorType type, Buffer::Lifetime lifetime) {
  check_shape(type.shape);
  Buffer buffer = Buffer::allocate(type.byte_count(), lifetime);
  return {std::move(type), std::move(buffer)};
}

Tensor Tensor::gather(const Buffer& storage, TensorType type, std::span<const int64_t> strides, int64_t offset) {
  const Shape& shape = type.shape;
  check_shape(shape);
  check(strides.size() == shape.size(), "the strides {} do not fit the shape {}", strides, shape);
  const int64_t count = element_count(shape);
  if (count == 0) return allocate(std::move(type));

  const size_t width = size_of(type.dtype);
  const auto available = static_cast<int64_t>(storage.size() / width);
  bool fits = offset >= 0 && offset < available;
  int64_t last = offset;
  for (size_t dim = 0; fits && dim < shape.size(); ++dim) {
    if (shape[dim] == 1) continue;
    fits = strides[dim] >= 0 && strides[dim] <= (available - 1 - last) / (shape[dim] - 1);
    if (fits) last += strides[dim] * (shape[dim] - 1);
  }
  check(fits, "the data is truncated: {} bytes cannot hold {}", storage.size(), type.to_string());
  if (is_contiguous(shape, strides)) {
    return {type, storage.slice(static_cast<size_t>(offset) * width, type.byte_count()).aligned()};
  }

  Tensor result = allocate(type);
  Shape index(shape.size());
  for (size_t element = 0; std::cmp_less(element, count); ++element) {
    std::memcpy(result.buffer.mutable_data() + element * width, storage.data() + static_cast<size_t>(offset) * width,
                width);
    for (size_t dim = shape.size(); dim-- > 0;) {
      if (++index[dim] < shape[dim]) {
        offset += strides[dim];
        break;
      }
      offset -= strides[dim] * (shape[dim] - 1);
      index[dim] = 0;
    }
  }
  return result;
}

Tensor Tensor::to(DType dtype) const {
  Tensor result = allocate({dtype, type.shape});
  const int64_t count = element_count(type.shape);
  dispatch(type.dtype, [&]<class From>(From) {
    // A byte from a file may hold any number, which a C++ bool must not.
    using Raw = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;
    const auto* source = reinterpret_cast<const Raw*>(buffer.data());
    dispatch(dtype, [&]<class To>(To) {
      std::transform(source, source + count, reinterpret_cast<To*>(result.buffer.mutable_data()),
                     [](Raw number) { return convert<To>(convert<From>(number)); });
    });
  });
  return result;
}

}  // namespace ferrule::core
