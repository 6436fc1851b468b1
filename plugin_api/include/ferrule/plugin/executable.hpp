// What runs: a prepared step or a loaded payload.
#pragma once

#include <cstddef>
#include <functional>
#include <utility>

#include "ferrule/plugin.h"
#include "ferrule/plugin/status.hpp"

namespace ferrule::plugin {

/// The buffers of one run.
class Call {
 public:
  explicit Call(const FerruleCall* call) : call_(call) {}

  template <class T = void>
  const T* input(size_t index) const {
    return static_cast<const T*>(call_->inputs[index]);
  }
  template <class T = void>
  T* output(size_t index = 0) const {
    return static_cast<T*>(call_->outputs[index]);
  }
  template <class T = void>
  T* scratch() const {
    return static_cast<T*>(call_->scratch);
  }
  bool is_cancelled() const { return call_->is_cancelled(call_) != 0; }
  const FerruleCall* abi() const { return call_; }

 private:
  const FerruleCall* call_;
};

/// Each runner has a kernel of its own, so what a kernel captures by value is never used by two calls at once.
using Kernel = std::function<void(const Call&)>;

struct Executable {
  std::function<Kernel()> make_kernel;  ///< called once per runner, perhaps from several threads at once
  size_t scratch_size = 0;

  /// Gives each runner a copy of the kernel.
  static Executable of(Kernel kernel, size_t scratch_size = 0) {
    return {[kernel = std::move(kernel)] { return kernel; }, scratch_size};
  }

  /// Hands this over to the host.
  void publish(FerruleExecutable& abi) && {
    abi.scratch_size = scratch_size;
    abi.state = new Executable(std::move(*this));
    abi.destroy = [](void* state) { delete static_cast<Executable*>(state); };
    abi.create_context = [](const void* state, void** context, FerruleError* error) {
      return guard(error, [&] { *context = new Kernel(static_cast<const Executable*>(state)->make_kernel()); });
    };
    abi.destroy_context = [](void* context) { delete static_cast<Kernel*>(context); };
    abi.run = [](const void*, void* context, const FerruleCall* call, FerruleError* error) {
      return guard(error, [&] { (*static_cast<Kernel*>(context))(Call(call)); });
    };
  }
};

}  // namespace ferrule::plugin
