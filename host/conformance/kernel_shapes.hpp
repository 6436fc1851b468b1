// Backends choose kernels by shape, and the fast ones begin at sizes that a recipe's small random cases seldom reach.
#pragma once

#include <span>
#include <string_view>

#include "host/conformance/case_maker.hpp"

namespace ferrule::conformance {

/// A family of cases at the sizes of real networks, for a plugin that declares the operator.
struct KernelShape {
  std::string_view target;
  std::string_view name;
  core::Traced (*make)(CaseMaker& maker);
  int operators = 1;  ///< With more than one, it has no quantized form.
};

std::span<const KernelShape> kernel_shapes();

}  // namespace ferrule::conformance
