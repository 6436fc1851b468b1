// The insides of the public classes.
#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include "core/data/tensor.hpp"
#include "ferrule/ferrule.hpp"
#include "host/backends/options.hpp"
#include "host/backends/registry.hpp"
#include "host/program/program.hpp"
#include "host/runtime/runner.hpp"

namespace ferrule {

struct Device::Impl {
  explicit Impl(const host::Device& device) : device(&device) {}

  /// Calls the function with a queue for the caller's own copies.
  template <class Function>
  decltype(auto) with_queues(const Function& function) {
    const std::scoped_lock lock(mutex);
    return function(queues);
  }

  const host::Device* device;
  std::mutex mutex;
  host::Queues queues;
};

struct Tensor::Impl {
  core::TensorType type;
  host::Binding binding;
  std::optional<core::Buffer> buffer{};  ///< only if it has host memory of its own
  std::optional<Device> device{};
  host::Memory device_memory{};  ///< likewise
  bool is_complex = false;
};

struct Options::Impl : host::Options {};
struct Registry::Impl : host::Registry {
  using host::Registry::Registry;
};

struct Program::Impl : host::Program {
  using host::Program::Program;

  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::string signature;
  std::vector<Device> devices;
};

struct Access {
  template <class Handle>
  static const auto& impl(const Handle& handle) {
    return handle.impl_;
  }

  static Tensor make_tensor(Tensor::Impl impl) { return Tensor(std::make_shared<Tensor::Impl>(std::move(impl))); }
  /// The buffer must be on the heap.
  static Tensor make_tensor(core::Tensor tensor) {
    return make_tensor(Tensor::Impl{std::move(tensor.type), {tensor.buffer.mutable_data(), true}, tensor.buffer});
  }
  static Tensor make_tensor(core::TensorType type, host::Binding binding, const Device& device, host::Memory memory) {
    return make_tensor(Tensor::Impl{std::move(type), binding, {}, device, std::move(memory)});
  }

  /// Shares the elements, unless they are borrowed or on a device.
  static core::Tensor as_core(const Tensor& tensor) {
    const Tensor::Impl& impl = *tensor.impl_;
    if (impl.buffer) return {impl.type, *impl.buffer};
    const auto read = [&](host::Queues& queues) { return queues.read(impl.binding.address(), impl.type.byte_count()); };
    return {impl.type, impl.device ? impl.device->impl_->with_queues(read)
                                   : core::Buffer::copy_of({impl.binding.data, impl.type.byte_count()})};
  }

  static Device make_device(const host::Device& device) { return Device(std::make_shared<Device::Impl>(device)); }
  static Program make_program(core::Model model, const Registry& registry, const Options& options);
};

/// `role` is "input" or "output".
void check_count(const char* role, const std::vector<TensorInfo>& expected, std::span<const Tensor> given);
void check_type(const char* role, const core::Value& expected, const core::TensorType& given);

}  // namespace ferrule
