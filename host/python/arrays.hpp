// Between Python's arrays and Ferrule's tensors.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <vector>

#include "ferrule/ferrule.hpp"

namespace ferrule::python {

using Array = nanobind::ndarray<nanobind::ro, nanobind::device::cpu>;

/// Holds the arrays of one call. Needs the GIL, but for `tensors`.
class Inputs {
 public:
  /// One object for each input, with DLPack or the buffer protocol.
  Inputs(const nanobind::list& objects, const std::vector<TensorInfo>& expected);

  /// Each borrows its array's memory if that is in C order and has the input's dtype, and is a copy otherwise.
  std::vector<Tensor> tensors() const;

 private:
  void check_overlaps() const;

  std::vector<Array> arrays_;
  const std::vector<TensorInfo>* expected_;
};

/// NumPy arrays that share the tensors' memory. NumPy has no bfloat16, so that is copied to float32.
nanobind::list arrays_of(const std::vector<Tensor>& tensors);

}  // namespace ferrule::python
