#include <utility>

#include "access.hpp"
#include "core/data/check.hpp"

namespace ferrule {

Device::Device(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

const std::string& Device::name() const { return impl_->device->name; }
int32_t Device::dlpack_type() const { return impl_->device->abi.dlpack_type; }
int32_t Device::dlpack_index() const { return impl_->device->abi.dlpack_index; }
bool Device::operator==(const Device& other) const { return impl_->device == other.impl_->device; }

DeviceCounters Device::counters() const {
  const host::Device::Counters& counted = impl_->device->counters;
  return {counted.uploads,          counted.uploaded_bytes, counted.downloads,
          counted.downloaded_bytes, counted.copies,         counted.waits};
}

Tensor Device::allocate(DType dtype, std::vector<int64_t> shape) const {
  core::check_shape(shape);
  core::TensorType type{dtype, std::move(shape)};
  host::Memory memory = host::Memory::allocate(impl_->device, type.byte_count());
  const host::Binding binding{memory.address.bytes(), true, impl_->device};
  return Access::make_tensor(std::move(type), binding, *this, std::move(memory));
}

Tensor Device::borrow(DType dtype, std::vector<int64_t> shape, void* buffer, size_t offset) const {
  core::check_shape(shape);
  core::TensorType type{dtype, std::move(shape)};
  if (type.byte_count() == 0) return allocate(dtype, type.shape);  // Other libraries give those no buffer.
  core::check(buffer != nullptr, "a tensor's buffer must not be null");
  const size_t start = offset + (impl_->device->has_addresses() ? reinterpret_cast<uintptr_t>(buffer) : 0);
  core::check(start % size_of(dtype) == 0, "the memory is not aligned for {}", dtype);
  const size_t alignment = impl_->device->abi.alignment;
  const host::Binding binding{static_cast<std::byte*>(buffer),
                              start % alignment == 0 && type.byte_count() % alignment == 0, impl_->device, offset};
  return Access::make_tensor(std::move(type), binding, *this, {});
}

std::optional<intptr_t> Device::native_stream() const {
  return impl_->with_queues([&](host::Queues& queues) { return queues.native_stream(*impl_->device); });
}

void Device::wait() const {
  impl_->with_queues([&](host::Queues& queues) {
    queues.for_work(*impl_->device);
    queues.wait();
  });
}

std::optional<Device> Tensor::device() const { return impl_->device; }
void* Tensor::buffer() const { return impl_->device ? impl_->binding.data : nullptr; }
size_t Tensor::offset() const { return impl_->binding.offset; }
Tensor Tensor::to_host() const { return impl_->device ? Access::make_tensor(Access::as_core(*this)) : *this; }

Tensor Tensor::to(const Device& device) const {
  if (impl_->device == device) return *this;
  // The caller's true may be any byte but 0.
  const Tensor source = dtype() == DType::kBool ? to(DType::kBool) : to_host();
  Tensor copy = device.allocate(dtype(), shape());
  Access::impl(device)->with_queues([&](host::Queues& queues) {
    queues.copy_now(source.impl_->binding.address(), copy.impl_->binding.address(), impl_->type.byte_count());
  });
  return copy;
}

}  // namespace ferrule
