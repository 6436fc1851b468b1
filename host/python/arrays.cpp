#include "arrays.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <span>

#include "devices.hpp"
#include "host/inspect/presentation/text.hpp"

namespace ferrule::python {

namespace nb = nanobind;

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  Code code = is_float(dtype) ? Code::Float : Code::Int;
  if (dtype == DType::kBool) code = Code::Bool;
  if (dtype == DType::kUInt8) code = Code::UInt;
  if (dtype == DType::kBFloat16) code = Code::Bfloat;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

DType dtype_of(nb::dlpack::dtype dtype, const TensorInfo& input) {
  for (const DTypeInfo& known : kDTypeTable) {
    if (dlpack_dtype(known.dtype) == dtype) return known.dtype;
  }
  throw Error(
      fmt::format("the input {} must be {}, but has a dtype that Ferrule lacks", input.name, name_of(input.dtype)));
}

namespace {

bool is_dense(const Array& array) {
  return is_in_c_order(array) &&
         (array.size() == 0 || reinterpret_cast<uintptr_t>(array.data()) % array.itemsize() == 0);
}

/// Calls the function with the address of each element in C order. The elements need not be aligned.
template <class Function>
void for_each_element(const Array& array, const std::byte* first, const Function& function, size_t dim = 0) {
  if (array.ndim() == 0) return function(first);
  const int64_t step = array.stride(dim) * static_cast<int64_t>(array.itemsize());
  const bool is_innermost = dim + 1 == array.ndim();
  for (int64_t index = 0, count = array.shape_ptr()[dim]; index < count; ++index) {
    if (is_innermost) {
      function(first + index * step);
    } else {
      for_each_element(array, first + index * step, function, dim + 1);
    }
  }
}

const std::byte* start_of(const Array& array) { return static_cast<const std::byte*>(array.data()); }

/// Whether any element of the array lies in the memory of the dense one.
bool reaches_into(const Array& array, const Array& dense) {
  const auto meets = [begin = start_of(dense), end = start_of(dense) + dense.nbytes()](const std::byte* start,
                                                                                       size_t size) {
    return std::less()(start, end) && std::less()(begin, start + size);
  };
  if (array.size() == 0 || dense.size() == 0) return false;
  if (is_dense(array)) return meets(start_of(array), array.nbytes());
  bool reaches = false;
  for_each_element(array, start_of(array), [&, size = array.itemsize()](const std::byte* element) {
    reaches = reaches || meets(element, size);
  });
  return reaches;
}

Tensor tensor_of(const Array& array, const TensorInfo& input) {
  const DType dtype = dtype_of(array.dtype(), input);
  const std::vector<int64_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  if (array.size() > 0 && is_dense(array)) return Tensor::borrow(dtype, shape, const_cast<void*>(array.data()));
  Tensor copy(dtype, shape);
  dispatch(dtype, [&]<class T>(T) {
    auto* next = static_cast<std::byte*>(copy.data());
    for_each_element(array, start_of(array),
                     [&](const std::byte* element) { next = std::copy_n(element, sizeof(T), next); });
  });
  return copy;
}

}  // namespace

Inputs::Inputs(const nb::list& objects, const std::vector<TensorInfo>& expected) : expected_(&expected) {
  if (objects.size() != expected.size()) throw Error("the model's signature does not fit its inputs");
  for (const TensorInfo& input : expected) {
    const nb::handle object = objects[arrays_.size()];
    Array& array = arrays_.emplace_back();
    std::optional<Tensor>& on_device = on_devices_.emplace_back();
    if (nb::isinstance<DeviceTensor>(object)) {
      if (on_device.emplace(nb::cast<const DeviceTensor&>(object).tensor).dtype() != input.dtype && input.is_written)
        throw Error(
            fmt::format("the model writes to the input {}, so that must be {}", input.name, name_of(input.dtype)));
      continue;
    }
    if (!nb::try_cast(object, array, false) || (array.data() == nullptr && array.size() > 0)) {
      const std::string message =
          fmt::format("the input {} must be a NumPy array of numbers or a DLPack tensor on the CPU", input.name);
      throw nb::type_error(presentation::printable(message).c_str());
    }
    nb::ndarray<nb::device::cpu> writable;
    if (input.is_written &&
        !(nb::try_cast(object, writable, false) && is_dense(array) && dtype_of(array.dtype(), input) == input.dtype))
      throw Error(fmt::format("the model writes to the input {}, so that must be a writable {} array in C order",
                              input.name, name_of(input.dtype)));
  }
}

/// The runner checks this too, but cannot see where an input came from that is copied on its way there.
void Inputs::check_overlaps() const {
  const std::vector<TensorInfo>& inputs = *expected_;
  for (size_t written = 0; written < inputs.size(); ++written) {
    for (size_t other = 0; inputs[written].is_written && other < inputs.size(); ++other) {
      if (other != written && !on_devices_[other] && !on_devices_[written] &&
          reaches_into(arrays_[other], arrays_[written]))
        throw Error(fmt::format("the model writes to the input {}, so that must not share memory with the input {}",
                                inputs[written].name, inputs[other].name));
    }
  }
}

std::vector<Tensor> Inputs::as_given() const {
  std::vector<Tensor> tensors;
  tensors.reserve(arrays_.size());
  for (const std::optional<Tensor>& on_device : on_devices_)
    tensors.push_back(on_device ? *on_device : tensor_of(arrays_[tensors.size()], (*expected_)[tensors.size()]));
  return tensors;
}

std::vector<Tensor> Inputs::tensors() const {
  check_overlaps();
  std::vector<Tensor> tensors = as_given();
  for (size_t index = 0; index < tensors.size(); ++index)
    tensors[index] = tensors[index].fitted_to((*expected_)[index]);
  return tensors;
}

nb::list arrays_of(const std::vector<Tensor>& tensors, BFloat16 as) {
  nb::list arrays;
  for (const Tensor& tensor : tensors) {
    const auto* held = new Tensor(
        tensor.dtype() == DType::kBFloat16 && as == BFloat16::kAsFloat32 ? tensor.to(DType::kFloat32) : tensor);
    const nb::capsule owner(held, [](void* pointer) noexcept { delete static_cast<const Tensor*>(pointer); });
    const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
    arrays.append(
        nb::ndarray<nb::numpy>(held->data(), shape.size(), shape.data(), owner, nullptr,
                               dlpack_dtype(held->dtype() == DType::kBFloat16 ? DType::kInt16 : held->dtype())));
  }
  return arrays;
}

}  // namespace ferrule::python
