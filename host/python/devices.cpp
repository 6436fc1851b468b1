#include "devices.hpp"

#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "arrays.hpp"
#include "interpreter.hpp"

namespace ferrule::python {

namespace nb = nanobind;

namespace {

DeviceTensor borrow(const Device& device, const nb::ndarray<nb::ro>& array, const std::string& name) {
  if (!is_in_c_order(array)) throw Error(fmt::format("the input {} is on a device, so it must be in C order", name));
  return {
      device.borrow(dtype_of(array.dtype(), {name, DType::kFloat32, {}}),
                    {array.shape_ptr(), array.shape_ptr() + array.ndim()}, array.data_handle(), array.byte_offset()),
      array};
}

/// An object with __dlpack__ that keeps the tensor alive.
nb::ndarray<nb::array_api> exporter_of(const Tensor& tensor, const Device& device) {
  const nb::capsule owner(new Tensor(tensor), [](void* held) noexcept { delete static_cast<const Tensor*>(held); });
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::ndarray<nb::array_api>(tensor.buffer(), shape.size(), shape.data(), owner, nullptr,
                                    dlpack_dtype(tensor.dtype()), device.dlpack_type(), device.dlpack_index(), 'C',
                                    tensor.offset());
}

}  // namespace

void bind_devices(nb::module_& module) {
  nb::class_<Device>(module, "Device")
      .def("name", &Device::name)
      .def("dlpack_device",
           [](const Device& device) { return nb::make_tuple(device.dlpack_type(), device.dlpack_index()); })
      .def("counters",
           [](const Device& device) {
             const DeviceCounters all = device.counters();
             return nb::make_tuple(all.uploads, all.uploaded_bytes, all.downloads, all.downloaded_bytes, all.copies,
                                   all.waits);
           })
      .def("native_stream", &Device::native_stream)
      .def("wait", [](const Device& device) { without_gil([&] { device.wait(); }); })
      .def("is_same", [](const Device& device, const Device& other) { return device == other; })
      .def("borrow", &borrow, nb::arg().noconvert(), nb::arg())
      .def("upload", [](const Device& device, const nb::list& array) {
        const std::vector<TensorInfo> any{{"to upload", DType::kFloat32, {}}};
        const Inputs inputs(array, any);
        return DeviceTensor{without_gil([&] { return inputs.as_given().front().to(device); })};
      });
  nb::class_<DeviceTensor>(module, "Tensor")
      .def_prop_ro("shape", [](const DeviceTensor& held) { return held.tensor.shape(); })
      .def("device", [](const DeviceTensor& held) { return held.tensor.device(); })
      .def("dtype", [](const DeviceTensor& held) { return name_of(held.tensor.dtype()); })
      .def("download",
           [](const DeviceTensor& held) { return arrays_of({without_gil([&] { return held.tensor.to_host(); })}); })
      .def("exporter", [](const DeviceTensor& held, const Device& device) { return exporter_of(held.tensor, device); });
}

}  // namespace ferrule::python
