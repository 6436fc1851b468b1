// Lets a kernel that is written for a few element types serve all dtypes, by way of copies in scratch memory.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "ferrule/plugin.hpp"

namespace ferrule::kernels {

using CastRow = void (*)(const void* from, void* to, int64_t count);
/// Converts as PyTorch's casts do.
CastRow cast_between(DType from, DType to);

/// float32, float64 or int64: the first of those that holds every value of the dtype.
constexpr DType working_dtype(DType dtype) {
  if (!is_float(dtype)) return DType::kInt64;
  return dtype == DType::kFloat64 ? dtype : DType::kFloat32;
}

/// These call the function with a zero of the type of working_dtype().
template <class Function>
auto in_float_type(DType dtype, const Function& function) {
  return dtype == DType::kFloat64 ? function(double{}) : function(float{});
}

template <class Function>
auto in_working_type(DType dtype, const Function& function) {
  return is_float(dtype) ? in_float_type(dtype, function) : function(int64_t{});
}

/// How a kernel wants a tensor.
struct Form {
  /// In its working dtype, and in C order.
  Form(plugin::Value value) : Form(value, working_dtype(value.dtype())) {}
  Form(plugin::Value value, DType dtype) : Form(value, dtype, contiguous_order(value.rank())) {}
  Form(plugin::Value value, DType dtype, DimOrder order) : value(value), dtype(dtype), order(std::move(order)) {}

  plugin::Value value;
  DType dtype;
  DimOrder order;
};

struct TypedBuffers {
  template <class T>
  const T* input(size_t place) const {
    return static_cast<const T*>(inputs[place]);
  }
  template <class T>
  T* output() const {
    return static_cast<T*>(result);
  }
  template <class T>
  T* scratch() const {
    return static_cast<T*>(spare);
  }

  std::array<const void*, 4> inputs{};  ///< in the order of the forms
  void* result = nullptr;
  void* spare = nullptr;
};

using TypedKernel = std::function<void(const TypedBuffers&)>;

/// States the orders, and supplies the step.
void run_typed(plugin::Visit& visit, const std::vector<Form>& inputs, const Form& output, TypedKernel kernel,
               size_t scratch_size = 0);

/// A dense tensor as [outer, length, inner] around one dim.
struct Lanes {
  Lanes(plugin::Value value, const DimOrder& order, int64_t dim) : length(value.size(dim)) {
    int64_t* side = &outer;
    for (const int32_t other : order) {
      if (other == dim) side = &inner;
      if (other != dim) *side *= value.size(other);
    }
  }

  int64_t outer = 1;
  int64_t length;
  int64_t inner = 1;
};

}  // namespace ferrule::kernels
