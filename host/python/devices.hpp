// Tensors on devices, and how they cross DLPack.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "ferrule/ferrule.hpp"

namespace ferrule::python {

struct DeviceTensor {
  Tensor tensor;
  nanobind::ndarray<nanobind::ro> lender{};  ///< another library's tensor, if this one borrows its buffer
};

void bind_devices(nanobind::module_& module);

}  // namespace ferrule::python
