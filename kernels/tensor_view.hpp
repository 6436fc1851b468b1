// One strided view for every kernel. It allocates nothing, so kernels can reshape views while they run.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "ferrule/dim_order.hpp"
#include "ferrule/dtype.hpp"

namespace ferrule::kernels {

using Index = std::array<int64_t, FERRULE_MAX_RANK>;

struct TensorView {
  DType dtype = DType::kFloat32;
  int64_t rank = 0;
  Index shape{};
  Index strides{};     ///< in elements; 0 repeats one
  int64_t offset = 0;  ///< of the first element
  void* data = nullptr;

  static TensorView dense(DType dtype, std::span<const int64_t> shape, std::span<const int32_t> order) {
    TensorView view{dtype, std::ssize(shape)};
    std::ranges::copy(shape, view.shape.begin());
    std::ranges::copy(strides_of(shape, order), view.strides.begin());
    return view;
  }

  int64_t element_count() const {
    int64_t count = 1;
    for (int64_t dim = 0; dim < rank; ++dim) count *= shape[dim];
    return count;
  }

  bool is_in_c_order() const {
    int64_t stride = 1;
    for (int64_t dim = rank - 1; dim >= 0; stride *= shape[dim--]) {
      if (shape[dim] != 1 && strides[dim] != stride) return false;
    }
    return true;
  }

  int64_t offset_of(const Index& index) const {
    int64_t at = offset;
    for (int64_t dim = 0; dim < rank; ++dim) at += index[dim] * strides[dim];
    return at;
  }

  /// The first element. T must have the size of the dtype.
  template <class T>
  T* first() const {
    return static_cast<T*>(data) + offset;
  }

  /// These two convert from and to any dtype.
  template <class T>
  T get(const Index& index) const {
    return load_as<T>(dtype, data, offset_of(index));
  }
  template <class T>
  void set(const Index& index, T value) const {
    store_as(dtype, data, offset_of(index), value);
  }

  TensorView at(const void* buffer) const {
    TensorView view = *this;
    view.data = const_cast<void*>(buffer);  // One type serves inputs and outputs.
    return view;
  }

  TensorView broadcast_to(const TensorView& other) const {
    TensorView view{dtype, other.rank, other.shape, {}, offset, data};
    for (int64_t dim = 0; dim < rank; ++dim) view.strides[dim + other.rank - rank] = shape[dim] == 1 ? 0 : strides[dim];
    return view;
  }

  TensorView permuted(std::span<const int64_t> dims) const {
    TensorView view = *this;
    for (int64_t dim = 0; dim < rank; ++dim) {
      view.shape[dim] = shape[dims[dim]];
      view.strides[dim] = strides[dims[dim]];
    }
    return view;
  }

  TensorView sliced(int64_t dim, int64_t start, int64_t count, int64_t step = 1) const {
    TensorView view = *this;
    view.offset += start * strides[dim];
    view.shape[dim] = count;
    view.strides[dim] *= step;
    return view;
  }

  /// With a new dim of size 1.
  TensorView unsqueezed(int64_t dim) const {
    TensorView view = *this;
    std::copy(shape.begin() + dim, shape.begin() + rank, view.shape.begin() + dim + 1);
    std::copy(strides.begin() + dim, strides.begin() + rank, view.strides.begin() + dim + 1);
    view.shape[dim] = 1;
    ++view.rank;
    return view;
  }
};

/// Throws unless each of a list of indices is from 0 up to `size`.
inline void check_indices(const TensorView& indices, int64_t size) {
  const auto is_inside = [size](int64_t index) { return static_cast<uint64_t>(index) < static_cast<uint64_t>(size); };
  // Without a branch, so that it is vectorised: an index outside makes one of the two terms negative.
  const auto are_inside = [size, count = indices.shape[0]](const auto* list) {
    uint64_t signs = 0;
    for (int64_t at = 0; at < count; ++at) {
      const auto index = static_cast<uint64_t>(list[at]);
      signs |= index | (static_cast<uint64_t>(size - 1) - index);
    }
    return signs >> 63U == 0;
  };
  if (indices.strides[0] == 1 && ((indices.dtype == DType::kInt64 && are_inside(indices.first<int64_t>())) ||
                                  (indices.dtype == DType::kInt32 && are_inside(indices.first<int32_t>()))))
    return;
  for (int64_t position = 0; position < indices.shape[0]; ++position) {
    const int64_t at = position * indices.strides[0];
    const auto index = indices.dtype == DType::kInt64
                           ? indices.first<int64_t>()[at]
                           : load_as<int64_t>(indices.dtype, indices.data, indices.offset + at);
    if (!is_inside(index))
      throw Error("the index " + std::to_string(index) + " is out of range for a size of " + std::to_string(size));
  }
}

inline void check_indices(const int64_t* indices, int64_t count, int64_t size) {
  check_indices(TensorView{DType::kInt64, 1, {count}, {1}}.at(indices), size);
}

/// Calls the function with each index of the view, in C order.
template <class Function>
void for_each_index(const TensorView& view, const Function& function) {
  Index index{};
  for (int64_t left = view.element_count(); left > 0; --left) {
    function(index);
    for (int64_t dim = view.rank - 1; dim >= 0 && ++index[dim] == view.shape[dim]; --dim) index[dim] = 0;
  }
}

}  // namespace ferrule::kernels
