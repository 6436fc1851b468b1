// Between Python's arrays and Ferrule's tensors.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>
#include <vector>

#include "ferrule/ferrule.hpp"

namespace ferrule::python {

using Array = nanobind::ndarray<nanobind::ro, nanobind::device::cpu>;

nanobind::dlpack::dtype dlpack_dtype(DType dtype);
/// Throws if Ferrule has no such dtype.
DType dtype_of(nanobind::dlpack::dtype dtype, const TensorInfo& input);

template <class AnyArray>
bool is_in_c_order(const AnyArray& array) {
  int64_t stride = 1;
  for (size_t dim = array.ndim(); dim-- > 0;) {
    if (array.shape(dim) != 1 && array.stride(dim) != stride) return array.size() == 0;
    stride *= static_cast<int64_t>(array.shape(dim));
  }
  return true;
}

/// Holds the arrays of one call. Needs the GIL, but for `as_given` and `tensors`.
class Inputs {
 public:
  /// One object for each input: with DLPack or the buffer protocol in host memory, or a DeviceTensor.
  Inputs(const nanobind::list& objects, const std::vector<TensorInfo>& expected);

  /// Each borrows its array's memory if that is in C order, and is a copy otherwise.
  std::vector<Tensor> as_given() const;
  /// The same, with a copy of each that needs another dtype.
  std::vector<Tensor> tensors() const;

 private:
  void check_overlaps() const;

  std::vector<Array> arrays_;  ///< empty for an input on a device
  std::vector<std::optional<Tensor>> on_devices_;
  const std::vector<TensorInfo>* expected_;
};

/// NumPy has no bfloat16.
enum class BFloat16 : uint8_t { kAsFloat32, kAsInt16Bits };

/// NumPy arrays that share the tensors' memory. NumPy has no bfloat16, so that is copied to float32.
nanobind::list arrays_of(const std::vector<Tensor>& tensors, BFloat16 as = BFloat16::kAsFloat32);

}  // namespace ferrule::python
